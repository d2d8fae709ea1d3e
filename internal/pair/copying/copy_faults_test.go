package copying_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
)

// takeLane fences a partition's worker and leaves its plans open, as a crash does. The worker takes the lane again.
func (d *direction) takeLane(p kafka.Partition) {
	d.t.Helper()
	l := d.pair.Target
	if err := l.Hold(d.t.Context(), ledger.LaneOf(p), "test", func(*ledger.Pen) error { return nil }); err != nil {
		d.t.Fatal(err)
	}
}

// leaveOpenPlan rewrites a head, as a worker that died would have left it. No worker may run.
func (d *direction) leaveOpenPlan(h ledger.Head) {
	d.t.Helper()
	h.Plan = offsetmap.Spans{{From: h.Done.Source, To: offsetmap.Endless}}
	if err := d.pair.Target.Hold(d.t.Context(), ledger.LaneOf(h.Partition), "test", func(pen *ledger.Pen) error {
		return pen.Write(d.t.Context(), h.Record())
	}); err != nil {
		d.t.Fatal(err)
	}
}

func TestTheCopyAndItsMapAreExactThroughRandomFailures(t *testing.T) {
	d := fakes(t)
	random := rand.New(rand.NewPCG(7, 7))
	keyed := kafka.Partition{Topic: "keyed"}
	partitions := []kafka.Partition{first, second, keyed}
	d.source.Create("orders", 2)
	d.source.Create(keyed.Topic, 1, "cleanup.policy", "compact")
	d.work()
	for _, p := range partitions {
		d.awaitCopied(p)
	}

	// committed has the source's offset of each value that was ever committed to the compacted topic.
	committed, values := map[string]int64{}, 0
	write := func(producer *kgo.Client) (records []*kgo.Record) {
		for range 1 + random.IntN(40) {
			p := partitions[random.IntN(len(partitions))]
			values++
			records = append(records, &kgo.Record{Topic: p.Topic, Partition: p.Index, Key: fmt.Append(nil, random.IntN(60)), Value: fmt.Appendf(nil, "%0100d", values)})
		}
		if err := producer.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
		return records
	}
	keep := func(records []*kgo.Record) {
		for _, r := range records {
			committed[string(r.Value)] = r.Offset
		}
	}
	var failures []*kfake.FaultHandle
	inject := func(c *testkafka.Cluster, key kmsg.Key, topic string, errs ...*kerr.Error) {
		failures = append(failures, c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: errs[random.IntN(len(errs))], Count: 1 + random.IntN(2)}))
	}
	plain := d.source.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression()))
	transactional := d.source.NewClient(kgo.TransactionalID("a"), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for round := range 60 {
		if err := transactional.BeginTransaction(); err != nil {
			t.Fatal(err)
		}
		pending, commit := write(transactional), random.IntN(3) > 0
		keep(write(plain))
		if err := transactional.EndTransaction(t.Context(), kgo.TransactionEndTry(commit)); err != nil {
			t.Fatal(err)
		}
		if commit {
			keep(pending)
		}
		switch p := partitions[random.IntN(len(partitions))]; random.IntN(10) {
		case 0, 1:
			// kfake appends the batch before it answers with a timeout.
			inject(d.target, kmsg.Produce, p.Topic, kerr.RequestTimedOut, kerr.RequestTimedOut, kerr.NotEnoughReplicas)
		case 2:
			inject(d.target, kmsg.Produce, d.pair.Target.Topic(), kerr.RequestTimedOut, kerr.NotLeaderForPartition)
		case 3:
			inject(d.source, kmsg.Fetch, p.Topic, kerr.NotLeaderForPartition, kerr.KafkaStorageError)
		case 4:
			inject(d.target, kmsg.Fetch, p.Topic, kerr.NotLeaderForPartition, kerr.KafkaStorageError)
		case 5:
			d.source.Fake.ShufflePartitionLeaders()
		case 6:
			d.target.Fake.ShufflePartitionLeaders()
		case 7:
			d.source.Fake.Compact()
		case 8, 9:
			d.takeLane(p)
		}
		// Otherwise the writes could be over before a lane has been taken again.
		if round%20 == 19 {
			for _, p := range partitions {
				d.awaitCopied(p)
			}
		}
	}
	last := &kgo.Record{Topic: keyed.Topic, Key: []byte("last"), Value: []byte("last")}
	d.source.Produce(last)
	keep([]*kgo.Record{last})
	for _, p := range partitions {
		d.awaitCopied(p)
	}
	hits := 0
	for _, f := range failures {
		hits += f.Hits()
		f.Remove()
	}
	d.requireCopy(first)
	d.requireCopy(second)

	// The target has all that compaction has left, and may have what was copied before it was cleaned away.
	m, copied, before := d.awaitCopied(keyed).Map(), map[string]bool{}, int64(-1)
	for _, r := range d.target.Read(kafka.End, keyed) {
		at, known := committed[string(r.Value)]
		if !known || at <= before {
			t.Fatalf("offset %d has a record that is aborted, repeated or out of order: %s", r.Offset, r.Value)
		}
		if there, back := m.Forward(stream.Offset(at)), m.Backward(stream.Offset(r.Offset)); int64(there) != r.Offset || int64(back) != at {
			t.Fatalf("offsets %d and %d have one record, but translate to %d and %d", at, r.Offset, there, back)
		}
		copied[string(r.Value)], before = true, at
	}
	left := d.source.Read(kafka.Stable, keyed)
	for _, r := range left {
		if !copied[string(r.Value)] {
			t.Fatalf("the record at source offset %d was skipped", r.Offset)
		}
	}
	if hits == 0 || len(left) >= len(copied) {
		t.Fatalf("%d requests failed, and compaction left %d of %d records", hits, len(left), len(copied))
	}
}

func TestADivergenceIsShownUntilItIsAccepted(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	d.work()
	d.awaitCopied(first)
	// kfake never truncates, so this answers once as a leader does whose log has other records from offset 6 on.
	d.source.Fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		req := r.(*kmsg.FetchRequest)
		asked := req.Topics[0]
		if asked.Partitions[0].LastFetchedEpoch < 0 {
			return nil, nil, false
		}
		resp, p := req.ResponseKind().(*kmsg.FetchResponse), kmsg.NewFetchResponseTopicPartition()
		p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = asked.Partitions[0].LastFetchedEpoch, 6
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return resp, nil, true
	})
	lost := offsetmap.Span{From: 6, To: 10}
	if f := d.awaitFault(first, ledger.Diverged); f.Offsets != lost {
		t.Fatalf("the fault is %+v", f)
	}
	d.source.Produce(testkafka.Numbered(first, 10, 12)...)
	d.awaitHead(first, func(c *ledger.Copy) bool { return c.SourceEnd == 12 && c.Done.Source == 10 && c.Fault != nil })
	if err := lane.Accept(t.Context(), d.pair.Target, "test", []kafka.Partition{first}); err != nil {
		t.Fatal(err)
	}
	c, got := d.awaitCopied(first), d.target.Read(kafka.End, first)
	if len(got) != 16 || string(got[10].Value) != "6" || len(c.TargetTails) != 1 || c.TargetTails[0].From != lost.From || int64(c.TargetTails[0].To) > got[10].Offset {
		t.Fatalf("the target has %d records, and the head %#v", len(got), c.Head)
	}
	want := offsetmap.Runs{{Length: 6}, {Source: 6, Target: stream.Offset(got[10].Offset), Length: 6}}
	if runs := slices.Collect(c.Map().All()); !slices.Equal(runs, want) {
		t.Fatalf("the map is %v, not %v", runs, want)
	}
}

func TestAFormerActiveGetsBackTheCopiedRecordsThatItLost(t *testing.T) {
	d := fakes(t)
	back := d.strand(func() {})
	// kfake never truncates, so this answers as a leader does whose log has other records from offset 6 on.
	d.source.Fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		d.source.Fake.KeepControl()
		req := r.(*kmsg.FetchRequest)
		asked := req.Topics[0]
		if p := asked.Partitions[0]; p.LastFetchedEpoch < 0 || p.FetchOffset != 10 {
			return nil, nil, false
		}
		resp, p := req.ResponseKind().(*kmsg.FetchResponse), kmsg.NewFetchResponseTopicPartition()
		p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = asked.Partitions[0].LastFetchedEpoch, 6
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return resp, nil, true
	})
	back.work()
	m := back.awaitCopied(first).Map()
	want := offsetmap.Runs{{Length: 6}, {Source: 6, Target: 10, Length: 4}}
	if runs := slices.Collect(m.All()); !slices.Equal(runs, want) || !slices.Equal(m.TargetTails, []offsetmap.Span{{From: 6, To: 10}}) {
		t.Fatalf("the map is %v, with the tails %v", runs, m.TargetTails)
	}
}

func TestARefusedPartitionRecoversFromARefusedSequence(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	denial := d.target.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "orders", Err: kerr.InvalidRecord, Count: -1})
	d.work()
	writer := d.awaitHead(first, func(c *ledger.Copy) bool { return c.Fault != nil && c.Fault.Cause == ledger.Refused }).Writer
	// Only a new epoch starts a sequence anew.
	d.target.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "orders", Err: kerr.OutOfOrderSequenceNumber, Count: -1, When: func(r kmsg.Request) bool {
		h, err := batch.ParseHeader(r.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records)
		return err == nil && writer.Wrote(h)
	}})
	denial.Remove()
	d.requireCopy(first)
}

func TestAMarkerDoesNotHideALostRecord(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	stop := d.work()
	d.awaitCopied(first)
	stop()
	// The head says that record 10 was acknowledged, and the target lacks it.
	h := d.awaitCopied(first).Head
	d.source.Produce(testkafka.Numbered(first, 10, 11)...)
	h.Done = offsetmap.Position{Source: 11, Target: h.Done.Target + 1}
	d.leaveOpenPlan(h)
	d.work()
	d.awaitFault(first, ledger.Shrunk)
}

func TestAPlanOutlivesADeposedLeadersShortEnd(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	stop := d.work()
	h := d.awaitCopied(first).Head
	d.source.Produce(testkafka.Numbered(first, 10, 20)...)
	d.awaitCopied(first)
	stop()
	// The worker died before it could store that the second batch had landed.
	d.leaveOpenPlan(h)
	var healed atomic.Bool
	d.target.Fake.ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		d.target.Fake.KeepControl()
		req := r.(*kmsg.ListOffsetsRequest)
		if healed.Load() || len(req.Topics) != 1 || req.Topics[0].Topic != "orders" {
			return nil, nil, false
		}
		resp, p := req.ResponseKind().(*kmsg.ListOffsetsResponse), kmsg.NewListOffsetsResponseTopicPartition()
		p.Offset = 0
		resp.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: "orders", Partitions: []kmsg.ListOffsetsResponseTopicPartition{p}}}
		return resp, nil, true
	})
	d.work()
	d.awaitFault(first, ledger.Shrunk)
	healed.Store(true)
	d.requireCopy(first)
}

func TestAMarkerThatCannotLandStopsOnlyItsPartition(t *testing.T) {
	d := fakes(t)
	neighbour := kafka.Partition{Topic: "orders", Index: ledger.Lanes}
	d.source.Create("orders", ledger.Lanes+1)
	stop := d.work()
	d.awaitCopied(first)
	d.awaitCopied(neighbour)
	stop()
	d.leaveOpenPlan(d.awaitCopied(first).Head)
	// So Kafka answers while a marker of the last transaction waits for a partition with too few replicas in sync.
	busy := d.target.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.AddPartitionsToTxn}, Err: kerr.ConcurrentTransactions, Count: -1})
	d.work()
	for _, p := range []kafka.Partition{first, neighbour} {
		d.source.Produce(testkafka.Numbered(p, 0, 10)...)
	}
	d.requireCopy(neighbour)
	if busy.Remove(); busy.Hits() == 0 {
		t.Fatal("no marker was asked for")
	}
	d.requireCopy(first)
}

func TestAPromotionNoticesRecordsThatTheStandbyHasLost(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	stop := d.work()
	d.awaitCopied(first)
	stop()
	// The head says that record 10 was acknowledged, the target lacks it, and no worker has looked.
	h := d.awaitCopied(first).Head
	d.source.Produce(testkafka.Numbered(first, 10, 11)...)
	h.Done, h.Plan = offsetmap.Position{Source: 11, Target: h.Done.Target + 1}, nil
	if err := d.pair.Target.Hold(t.Context(), ledger.LaneOf(first), "test", func(pen *ledger.Pen) error {
		return pen.Write(t.Context(), h.Record())
	}); err != nil {
		t.Fatal(err)
	}
	d.promote()
	if c := d.awaitHead(first, func(c *ledger.Copy) bool { return c.Sealed }); c.Fault == nil || c.Fault.Cause != ledger.Shrunk {
		t.Fatalf("the sealed head has the fault %+v", c.Fault)
	}
	d.target.Produce(testkafka.Numbered(first, 100, 110)...)
	back := d.reversed()
	back.work()
	back.awaitFault(first, ledger.Shrunk)
}
