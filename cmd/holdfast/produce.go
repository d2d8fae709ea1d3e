package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxLineBytes leaves out the line's ending.
	maxLineBytes = 1 << 20
	// batchOverhead lets the longest line fit in a batch.
	batchOverhead = 1 << 10
	// maxUnackedBytes bounds how far reading runs ahead of the acknowledgements.
	maxUnackedBytes = 32 << 20
)

func produceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "produce TOPIC < FILE",
		Short: "Send each line of standard input as a record",
		Long: `Send each line of standard input as a record. A line ends in LF or CRLF, and holds at most 1 MiB.

The exit status is 0 only if every line was acknowledged. The first bad line stops the input; those
before it are still sent.`,
		Example: "  echo 'alice:hello' | holdfast produce greetings --key-separator :",
		Args:    oneArgument("topic name"),
	}
	separator := cmd.Flags().StringP("key-separator", "K", "", "what comes before the first `text` in a line is its key")
	timeout := cmd.Flags().Duration("timeout", time.Minute, "give up on a record that is not acknowledged in this time")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout < time.Second {
			return usagef("--timeout must be at least 1s")
		}
		if err := requireTopic(cmd, args[0]); err != nil {
			return err
		}
		client, err := connect(cmd, kgo.DefaultProduceTopic(args[0]),
			kgo.ProducerBatchMaxBytes(maxLineBytes+batchOverhead), kgo.MaxBufferedBytes(maxUnackedBytes),
			kgo.AllowIdempotentProduceCancellation())
		if err != nil {
			return err
		}
		defer client.Close()
		acked, err := produce(cmd.Context(), client, os.Stdin, []byte(*separator), *timeout)
		if err != nil {
			return fmt.Errorf("%w\nrecords acknowledged: %d", err, acked)
		}
		fmt.Fprintf(os.Stderr, "Records acknowledged: %d\n", acked)
		return nil
	}
	return cmd
}

// outcome tallies a producer's answers.
type outcome struct {
	mu            sync.Mutex
	acked, failed int
	firstLine     int
	firstErr      error
}

func (o *outcome) add(line int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.acked++
		return
	}
	if o.failed++; o.failed == 1 || line < o.firstLine {
		o.firstLine, o.firstErr = line, err
	}
}

func produce(ctx context.Context, client *kgo.Client, input io.Reader, separator []byte, timeout time.Duration) (acked int, err error) {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	// Reading has a goroutine because nothing can interrupt it.
	records, readErr := make(chan *kgo.Record, 64), make(chan error, 1)
	go func() {
		readErr <- readRecords(reading, input, separator, records)
		close(records)
	}()

	// An interrupt ends the input, but what was read is still delivered.
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSending()
	late := fmt.Errorf("no answer came within %v; see `holdfast status`", timeout)
	var o outcome
	var unanswered sync.WaitGroup
	for line := 1; reading.Err() == nil; line++ {
		var record *kgo.Record
		select {
		case record = <-records:
		case <-reading.Done():
		}
		if record == nil {
			break
		}
		unanswered.Add(1)
		answer := func(err error) {
			defer unanswered.Done()
			if o.add(line, err); err != nil {
				stopReading()
			}
		}
		// The client's own timeout does not count while a request waits for the broker's answer.
		deadline := time.AfterFunc(timeout, func() {
			answer(late)
			stopSending()
		})
		client.Produce(sending, record, func(_ *kgo.Record, err error) {
			if deadline.Stop() {
				answer(err)
			}
		})
	}
	unanswered.Wait()

	switch {
	case o.failed > 0:
		return o.acked, fmt.Errorf("line %d was not acknowledged: %w\nrecords not acknowledged, which may or may not be in the log: %d", o.firstLine, o.firstErr, o.failed)
	case ctx.Err() != nil:
		return o.acked, errors.New("interrupted before the end of the input")
	}
	return o.acked, <-readErr
}

func readRecords(ctx context.Context, input io.Reader, separator []byte, records chan<- *kgo.Record) error {
	lines := bufio.NewScanner(input)
	lines.Buffer(make([]byte, 64<<10), maxLineBytes+len("\r\n"))
	for n := 1; ; n++ {
		more := lines.Scan()
		switch {
		case errors.Is(lines.Err(), bufio.ErrTooLong) || len(lines.Bytes()) > maxLineBytes:
			return fmt.Errorf("line %d is over the limit of %d bytes; split it", n, maxLineBytes)
		case lines.Err() != nil:
			return fmt.Errorf("read line %d: %w", n, lines.Err())
		case !more:
			return nil
		}
		record := &kgo.Record{Value: bytes.Clone(lines.Bytes())}
		if len(separator) > 0 {
			var found bool
			if record.Key, record.Value, found = bytes.Cut(record.Value, separator); !found {
				return fmt.Errorf("line %d has no %q; give every line a key, or leave out --key-separator", n, separator)
			}
		}
		select {
		case records <- record:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
