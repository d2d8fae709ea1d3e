package clients

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const sendInterval = 100 * time.Millisecond

// padding makes every record worth compressing. Most clients send one that is not as it is.
var padding = strings.Repeat("holdfast", 40)

// traffic is one client that writes to a topic and reads it in a group of the same name. Partition
// n gets its records in codec n.
type traffic struct {
	client
	driver     driver
	journal    *journal
	topic      string
	partitions int32
	// stop ends the sends.
	stop func()

	mu sync.Mutex
	// rounds has the time at which each round began, of one record to each partition.
	rounds []time.Time
}

func valueOf(partition int32, round int) string {
	return fmt.Sprintf("%d-%d-%s", partition, round, padding)
}

func roundOf(value string) (round int) {
	if _, err := fmt.Sscanf(value, "%d-%d-", new(int), &round); err != nil {
		return -1
	}
	return round
}

func startTraffic(t testing.TB, c client, bootstrap []string, tuned bool, topic string, partitions int) *traffic {
	j := newJournal()
	tr := &traffic{client: c, driver: c.start(t, j, bootstrap, tuned, c.as), journal: j, topic: topic, partitions: int32(partitions)}
	must(t, tr.driver.join(topic, topic))
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for round := 0; ctx.Err() == nil; round++ {
			tr.mu.Lock()
			tr.rounds = append(tr.rounds, time.Now())
			tr.mu.Unlock()
			for p := range tr.partitions {
				if err := tr.driver.send(topic, p, codecs[p], valueOf(p, round)); err != nil {
					j.failed(err)
				}
			}
			time.Sleep(sendInterval)
		}
	})
	tr.stop = func() { cancel(); sending.Wait() }
	t.Cleanup(tr.stop)
	return tr
}

// resumed says how long after a moment every partition had a record that was sent since then
// acknowledged, and how long until it had one read. Each is zero until that has happened.
func (tr *traffic) resumed(since time.Time) (writes, reads time.Duration) {
	tr.mu.Lock()
	rounds := tr.rounds
	tr.mu.Unlock()
	acked, read := map[int32]time.Time{}, map[int32]time.Time{}
	for round := len(rounds) - 1; round >= 0 && rounds[round].After(since); round-- {
		for p := range tr.partitions {
			if a, ok := tr.journal.ackOf(valueOf(p, round)); ok {
				acked[p] = a.when
			}
		}
	}
	for _, r := range tr.journal.readBy(tr.topic) {
		if round := roundOf(r.value); read[r.partition].IsZero() && round >= 0 && round < len(rounds) && rounds[round].After(since) {
			read[r.partition] = r.when
		}
	}
	slowest := func(times map[int32]time.Time) (d time.Duration) {
		for p := range tr.partitions {
			if times[p].IsZero() {
				return 0
			}
			d = max(d, times[p].Sub(since))
		}
		return d
	}
	return slowest(acked), slowest(read)
}

func (tr *traffic) flowsSince(since time.Time) error {
	if writes, reads := tr.resumed(since); writes == 0 || reads == 0 {
		return errors.Join(fmt.Errorf("%s has stalled (writes go on: %t)", tr.topic, writes > 0), tr.journal.err())
	}
	return nil
}

// outlives requires that the client goes on after a fault, and then finishes it.
func (tr *traffic) outlives(t testing.TB, fault time.Time, c cluster) {
	until(t, func() error { return tr.flowsSince(fault) })
	tr.finish(t, c)
	writes, reads := tr.resumed(fault)
	t.Logf("%d records; writes resumed after %.1f s, and reads after %.1f s", len(tr.rounds)*int(tr.partitions), writes.Seconds(), reads.Seconds())
}

// finish stops the client, and checks what it reported against what the topic holds.
func (tr *traffic) finish(t testing.TB, c cluster) {
	tr.stop()
	must(t, tr.driver.flush())
	must(t, tr.journal.err())
	log := c.contents(t, tr.topic)
	until(t, func() error { return tr.checkReads(log) })
	must(t, tr.checkWrites(log))
	for p, end := range c.ends(t, tr.topic)[tr.topic] {
		until(t, func() error { return c.hasCommitted(t.Context(), tr.topic, tr.topic, position{p, end.At}) })
	}
	must(t, tr.driver.leave(tr.topic))
	must(t, tr.checkReads(log))
	must(t, tr.journal.err())
}

// checkWrites demands an ack for every send, and its record where the ack said, in the right codec.
func (tr *traffic) checkWrites(log []*kgo.Record) error {
	held := map[position]string{}
	for _, r := range log {
		if codec := r.Attrs.CompressionType(); int32(codec) != r.Partition {
			return fmt.Errorf("%v is in codec %s, not %s", recordOf(r), codecs[codec], codecs[r.Partition])
		}
		if tr.idempotent && string(r.Value) != valueOf(r.Partition, int(r.Offset)) {
			return fmt.Errorf("%v is a duplicate or out of order", recordOf(r))
		}
		held[position{r.Partition, r.Offset}] = string(r.Value)
	}
	for p := range tr.partitions {
		if err := tr.checkAcks(p, held); err != nil {
			return err
		}
	}
	return nil
}

// checkAcks demands that the offsets that a partition acknowledged hold what was sent to it, each value once.
func (tr *traffic) checkAcks(p int32, held map[position]string) error {
	// Without idempotence a retry may land after a later send, so the order does not tell which value an ack is for.
	paired := tr.idempotent || !tr.terse
	found := map[string]bool{}
	for round := range tr.rounds {
		value := valueOf(p, round)
		a, ok := tr.journal.ackOf(value)
		if !ok {
			return fmt.Errorf("%.16q was never acknowledged", value)
		}
		at := position{p, a.offset}
		if paired && held[at] != value {
			return fmt.Errorf("%v was acknowledged, but %.16q is there", record{at, value}, held[at])
		}
		found[held[at]] = true
	}
	for round := range tr.rounds {
		if value := valueOf(p, round); !found[value] {
			return fmt.Errorf("%.16q is at none of the offsets that were acknowledged", value)
		}
	}
	return nil
}

// checkReads lets a consumer go back, as it does when it joins again, but never jump ahead.
func (tr *traffic) checkReads(log []*kgo.Record) error {
	held := map[position]string{}
	for _, r := range log {
		held[position{r.Partition, r.Offset}] = string(r.Value)
	}
	reached := map[int32]int64{}
	for _, r := range tr.journal.readBy(tr.topic) {
		if held[r.position] != r.value {
			return fmt.Errorf("it read %v, but %.16q is there", r.record, held[r.position])
		}
		if r.offset > reached[r.partition] {
			return fmt.Errorf("it skipped from offset %d to %v", reached[r.partition], r.record)
		}
		reached[r.partition] = max(reached[r.partition], r.offset+1)
	}
	for _, r := range log {
		if r.Offset >= reached[r.Partition] {
			return fmt.Errorf("it has not read %v", recordOf(r))
		}
	}
	return nil
}
