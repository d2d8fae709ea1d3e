package clients

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var eagerCompaction = []string{"cleanup.policy=compact", "segment.ms=1000", "min.cleanable.dirty.ratio=0.01"}

// holed has the keys of each batch. Compaction leaves only the last x, so the log begins with a hole,
// and has a batch that lost its first and last records, and two in a row that lost all.
var holed = []string{"xx", "xaxbx", "xx", "xx", "c", "xx", "x"}

// specimen is a topic that is awkward to read.
type specimen struct {
	topic string
	// want is what a consumer of committed records gets.
	want []record
	// starts are the offsets from which to read every partition. From 0, the group has no offsets.
	starts []int64
	// aborted is set if there are markers and aborted records.
	aborted bool
	// emptied is set if compaction leaves batches without records.
	emptied bool
}

// writeBatch sends a record for each letter of keys. They are old enough for their segment to be sealed.
func writeBatch(t *testing.T, producer *kgo.Client, topic string, partition int32, keys string) (written []record) {
	var records []*kgo.Record
	for _, key := range strings.Split(keys, "") {
		records = append(records, &kgo.Record{
			Topic: topic, Partition: partition, Key: []byte(key), Value: []byte(key + padding), Timestamp: time.Now().Add(-time.Minute),
		})
	}
	must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	for _, r := range records {
		written = append(written, recordOf(r))
	}
	return written
}

// seal writes a late record, at which Apache Kafka begins a segment. Only those before it are compacted.
func seal(t *testing.T, producer *kgo.Client, topic string, partition int32) record {
	r := &kgo.Record{Topic: topic, Partition: partition, Key: []byte("last"), Value: []byte("last"), Timestamp: time.Now().Add(2 * time.Second)}
	must(t, producer.ProduceSync(t.Context(), r).FirstErr())
	return recordOf(r)
}

// compacted writes holed to a partition for each codec. Compaction keeps the last batch of an
// idempotent producer, even with no records, so there each batch has a producer of its own.
func compacted(t *testing.T, c cluster, topic string, idempotent bool) specimen {
	c.create(t, topic, len(codecs), eagerCompaction...)
	s := specimen{topic: topic, starts: []int64{0, 6, 8}, emptied: idempotent}
	for p, codec := range codecs {
		options := []kgo.Opt{kgo.ProducerBatchCompression(franzCodecs[codec])}
		if !idempotent {
			options = append(options, kgo.DisableIdempotentWrite())
		}
		for i, keys := range holed {
			for _, r := range writeBatch(t, c.open(t, options...), topic, int32(p), keys) {
				if r.value[0] != 'x' || i == len(holed)-1 {
					s.want = append(s.want, r)
				}
			}
		}
		s.want = append(s.want, seal(t, c.open(t), topic, int32(p)))
	}
	return s
}

// interleaved has two producers commit and abort among each other's records, and plain ones.
func interleaved(t *testing.T, c cluster, topic string, settings ...string) specimen {
	c.create(t, topic, 1, settings...)
	s := specimen{topic: topic, starts: []int64{0, 1, 4}, aborted: true, emptied: len(settings) > 0}
	plain, one, two := c.open(t), c.open(t, kgo.TransactionalID(topic+"-1")), c.open(t, kgo.TransactionalID(topic+"-2"))
	write := func(producer *kgo.Client, keys string) []record { return writeBatch(t, producer, topic, 0, keys) }
	for _, keys := range []string{"abcd", "efgh"} {
		must(t, errors.Join(one.BeginTransaction(), two.BeginTransaction()))
		write(one, "xx")
		s.want = append(s.want, write(two, keys[:2])...)
		write(one, "x")
		s.want = append(s.want, write(plain, keys[2:3])...)
		must(t, one.EndTransaction(t.Context(), kgo.TryAbort))
		s.want = append(s.want, write(two, keys[3:])...)
		must(t, two.EndTransaction(t.Context(), kgo.TryCommit))
		one, two = two, one
	}
	until(t, func() error { // Markers may follow the answer to EndTxn.
		stable, err := c.admin.ListCommittedOffsets(t.Context(), topic)
		if got, end := stable[topic][0].Offset, c.ends(t, topic)[topic][0].At; err == nil && got != end {
			err = fmt.Errorf("%s is stable up to %d of %d", topic, got, end)
		}
		return err
	})
	s.want = append(s.want, seal(t, plain, topic, 0))
	return s
}

func (s specimen) awaitCompaction(t *testing.T, c cluster) {
	until(t, func() error {
		left := slices.DeleteFunc(c.contents(t, s.topic), func(r *kgo.Record) bool { return r.Attrs.IsControl() })
		if len(left) != len(s.want) {
			return fmt.Errorf("%s has %d records, and compaction should leave %d", s.topic, len(left), len(s.want))
		}
		return nil
	})
}

// reading has every client read compacted topics and transactions to their ends, and run transactions.
func reading(t *testing.T, c cluster, clients []client) {
	specimens := []specimen{
		compacted(t, c, "holes", false), compacted(t, c, "emptied", true), interleaved(t, c, "compacted-transactions", eagerCompaction...),
	}
	for _, s := range specimens {
		s.awaitCompaction(t, c)
	}
	specimens = append(specimens, interleaved(t, c, "transactions"))

	forEach(t, clients, func(t *testing.T, cl client) {
		j := newJournal()
		d := cl.start(t, j, c.bootstrap, true, cl.as)
		for _, s := range specimens {
			if !c.apache || !s.emptied || !cl.fragile {
				t.Run(s.topic, func(t *testing.T) { s.read(t, c, cl, d, j) })
			}
		}
		if cl.commits {
			t.Run("transacts", func(t *testing.T) { transacts(t, c, cl, d) })
		}
		must(t, j.err())
	})
}

func (s specimen) read(t *testing.T, c cluster, cl client, d driver, j *journal) {
	group := func(start int64) string { return fmt.Sprint(cl.name, "-", s.topic, "-", start) }
	for _, start := range s.starts {
		if start > 0 {
			var offsets kadm.Offsets
			for _, r := range s.want {
				offsets.AddOffset(s.topic, r.partition, start, -1)
			}
			must(t, c.admin.CommitAllOffsets(t.Context(), group(start), offsets))
		}
		must(t, d.join(group(start), s.topic))
	}
	for _, start := range s.starts {
		want := slices.DeleteFunc(slices.Clone(s.want), func(r record) bool { return r.offset < start })
		until(t, func() error {
			var got []record
			for _, r := range j.readBy(group(start)) {
				if !cl.blind || !s.aborted || slices.Contains(s.want, r.record) {
					got = append(got, r.record)
				}
			}
			slices.SortStableFunc(got, func(a, b record) int { return cmp.Compare(a.partition, b.partition) })
			if !slices.Equal(got, want) {
				return fmt.Errorf("from offset %d it read\n%v, not\n%v", start, got, want)
			}
			return nil
		})
	}
	for _, start := range s.starts {
		must(t, d.leave(group(start)))
	}
}

// transacts has a client commit, abort if it can, and commit again.
func transacts(t *testing.T, c cluster, cl client, d driver) {
	topic := cl.name + "-transactions"
	c.create(t, topic, 1)
	var want []string
	for i, commit := range []bool{true, !cl.aborts, true} {
		value := fmt.Sprint("transaction-", i)
		must(t, d.transact(topic, value, int64(100+i), commit))
		if commit {
			want = append(want, value)
		}
		if offset := int64(100 + i); cl.sendsOffsets {
			if !commit {
				offset--
			}
			until(t, func() error { return c.hasCommitted(t.Context(), topic, topic, position{0, offset}) })
		}
	}
	until(t, func() error {
		if end := c.ends(t, topic)[topic][0].At; end != 6 {
			return fmt.Errorf("three records and three markers end at offset %d", end)
		}
		return nil
	})
	var got []string
	for _, r := range c.contents(t, topic, kgo.FetchIsolationLevel(kgo.ReadCommitted())) {
		if !r.Attrs.IsControl() {
			got = append(got, string(r.Value))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the topic has %q committed, not %q", got, want)
	}
}
