//go:build compat

package clients

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/chaos/internal/peers"
)

// kcatBlock is how much input kcat reads before it sends any. It passes over empty lines.
const kcatBlock = 1024

// kcatDriver runs a kcat for each producer, consumer and transaction.
type kcatDriver struct {
	t         testing.TB
	journal   *journal
	args      []string
	producers map[string]*kcatProducer
	consumers map[string]*process
}

type kcatProducer struct {
	*process
	mu sync.Mutex
	// waiting has the values without an outcome. kcat reports no values, and keeps their order only if it is idempotent.
	waiting []string
}

func startKcat(t testing.TB, j *journal, bootstrap []string, tuned bool, as access) driver {
	// Without -E, kcat itself gives up at a broken connection.
	args := []string{"-E", "-m", "30"}
	if as.librdkafka != "" {
		args = append(args, "-F", as.librdkafka)
	}
	args = append(args, "-b", strings.Join(bootstrap, ","))
	if tuned {
		for _, setting := range librdkafkaSettings {
			args = append(args, "-X", setting)
		}
	}
	return &kcatDriver{t, j, args, map[string]*kcatProducer{}, map[string]*process{}}
}

func (d *kcatDriver) start(stderr func(string) bool, args ...string) (*process, error) {
	return startProcess(d.t, "kcat "+strings.Join(args, " "), peers.Kcat(d.t, slices.Concat(d.args, args)...), d.journal.hear, stderr)
}

func (d *kcatDriver) send(topic string, partition int32, codec, value string) (err error) {
	p := d.producers[codec]
	if p == nil {
		p = &kcatProducer{}
		report := func(line string) bool { return p.report(d.journal, line) }
		if p.process, err = d.start(report, "-P", "-vv", "-t", topic, "-p", fmt.Sprint(partition), "-X", "compression.codec="+codec); err != nil {
			return err
		}
		d.producers[codec] = p
	}
	p.mu.Lock()
	p.waiting = append(p.waiting, value)
	p.mu.Unlock()
	_, err = io.WriteString(p.input, value+strings.Repeat("\n", kcatBlock))
	return err
}

func (p *kcatProducer) report(j *journal, line string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	var at position
	if _, err := fmt.Sscanf(line, "%% Message delivered to partition %d (offset %d)", &at.partition, &at.offset); err == nil {
		j.acked(p.waiting[0], at.offset)
	} else if strings.HasPrefix(line, "% Delivery failed") {
		j.failed(line)
	} else {
		return false
	}
	p.waiting = p.waiting[1:]
	return true
}

func (d *kcatDriver) flush() (err error) {
	for _, p := range d.producers {
		err = errors.Join(err, p.input.Close(), p.wait())
	}
	return err
}

func (d *kcatDriver) join(group, topic string) (err error) {
	d.consumers[group], err = d.start(nil, "-u", "-q", "-X", "auto.offset.reset=earliest", "-f", "read "+group+` %p %o %s\n`, "-G", group, topic)
	return err
}

func (d *kcatDriver) leave(group string) error {
	p := d.consumers[group]
	return errors.Join(p.cmd.Process.Signal(os.Interrupt), p.wait())
}

func (d *kcatDriver) transact(topic, value string, _ int64, commit bool) error {
	if !commit {
		return errors.ErrUnsupported
	}
	p, err := d.start(nil, "-P", "-t", topic, "-p", "0", "-X", "transactional.id="+topic)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(p.input, value)
	return errors.Join(err, p.input.Close(), p.wait())
}
