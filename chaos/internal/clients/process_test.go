//go:build compat

package clients

// The drivers in testdata take the bootstrap list and then settings, as name=value, for arguments.
// JAVA_ACCESS and LIBRDKAFKA_ACCESS name the files of an access, unless they are empty.
// They read one command a line, which is a method of driver, and answer all but send with "done":
//
//	send TOPIC PARTITION CODEC VALUE
//	flush
//	join GROUP TOPIC
//	leave GROUP
//	transact TOPIC VALUE OFFSET commit|abort
//
// At any time they may print what is for the journal:
//
//	acked VALUE OFFSET
//	read GROUP PARTITION OFFSET VALUE
//	failed REASON

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// process is a running program whose output is read line by line.
type process struct {
	cmd   *exec.Cmd
	input io.WriteCloser
	// ended is closed once all its output is read. Then err is its exit status.
	ended chan struct{}
	err   error
}

// keptLines is how much of its standard error a program shows when a test fails.
const keptLines = 30

// startProcess hands each line to the function for its stream. What stderr does not take is kept.
func startProcess(t testing.TB, name string, cmd *exec.Cmd, stdout func(string), stderr func(string) bool) (*process, error) {
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	complaints, errErr := cmd.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr, cmd.Start()); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, input: input, ended: make(chan struct{})}
	var last []string
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			stdout(lines.Text())
		}
	})
	reading.Go(func() {
		for lines := bufio.NewScanner(complaints); lines.Scan(); {
			if stderr == nil || !stderr(lines.Text()) {
				last = append(last[max(len(last)-keptLines+1, 0):], lines.Text())
			}
		}
	})
	go func() {
		reading.Wait()
		p.err = cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		if <-p.ended; t.Failed() && len(last) > 0 {
			t.Logf("the last words of %s:\n%s", name, strings.Join(last, "\n"))
		}
	})
	return p, nil
}

func (p *process) wait() error {
	select {
	case <-p.ended:
		return p.err
	case <-time.After(patience):
		return fmt.Errorf("%s has not ended after %v", p.cmd, patience)
	}
}

type lineDriver struct {
	*process
	done chan struct{}
}

// scripted starts a driver in testdata with one of the functions of package peers.
func scripted(run func(testing.TB, string, ...string) *exec.Cmd, script string, settings []string) func(testing.TB, *journal, []string, bool, access) driver {
	return func(t testing.TB, j *journal, bootstrap []string, tuned bool, as access) driver {
		args := []string{strings.Join(bootstrap, ",")}
		if tuned {
			args = append(args, settings...)
		}
		d := lineDriver{done: make(chan struct{}, 1)}
		cmd := run(t, "testdata/"+script, args...)
		cmd.Env = append(cmd.Environ(), "JAVA_ACCESS="+as.java, "LIBRDKAFKA_ACCESS="+as.librdkafka)
		var err error
		d.process, err = startProcess(t, script, cmd, func(line string) {
			if line == "done" {
				d.done <- struct{}{}
				return
			}
			j.hear(line)
		}, nil)
		must(t, err)
		return d
	}
}

// hear takes a line of a driver. Any that is not an ack or a read is a failure.
func (j *journal) hear(line string) {
	var group string
	var r record
	if _, err := fmt.Sscanf(line, "acked %s %d", &r.value, &r.offset); err == nil {
		j.acked(r.value, r.offset)
	} else if _, err := fmt.Sscanf(line, "read %s %d %d %s", &group, &r.partition, &r.offset, &r.value); err == nil {
		j.read(group, r.partition, r.offset, r.value)
	} else {
		j.failed(line)
	}
}

func (d lineDriver) call(words ...any) error {
	if _, err := fmt.Fprintln(d.input, words...); err != nil {
		return err
	}
	select {
	case <-d.done:
		return nil
	case <-d.ended:
		return fmt.Errorf("the driver ended in %v: %w", words, d.err)
	case <-time.After(patience):
		return fmt.Errorf("the driver has not done %v after %v", words, patience)
	}
}

func (d lineDriver) send(topic string, partition int32, codec, value string) error {
	_, err := fmt.Fprintln(d.input, "send", topic, partition, codec, value)
	return err
}

func (d lineDriver) flush() error                   { return d.call("flush") }
func (d lineDriver) join(group, topic string) error { return d.call("join", group, topic) }
func (d lineDriver) leave(group string) error       { return d.call("leave", group) }

func (d lineDriver) transact(topic, value string, offset int64, commit bool) error {
	if commit {
		return d.call("transact", topic, value, offset, "commit")
	}
	return d.call("transact", topic, value, offset, "abort")
}
