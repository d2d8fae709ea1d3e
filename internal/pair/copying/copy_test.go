package copying_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
)

var (
	first  = kafka.Partition{Topic: "orders", Index: 0}
	second = kafka.Partition{Topic: "orders", Index: 1}
)

// transact interleaves two producers' transactions over both partitions, and aborts a third of them.
func transact(t *testing.T, c *testkafka.Cluster, rounds int) {
	random := rand.New(rand.NewPCG(1, uint64(rounds)))
	producers := []*kgo.Client{c.NewClient(kgo.TransactionalID("a")), c.NewClient(kgo.TransactionalID("b"), kgo.ProducerBatchCompression(kgo.ZstdCompression()))}
	for round := range rounds {
		for i, producer := range producers {
			records := testkafka.Numbered(kafka.Partition{Topic: "orders", Index: random.Int32N(2)}, 0, 1+random.IntN(20))
			for _, r := range records {
				r.Headers = []kgo.RecordHeader{{Key: "by", Value: fmt.Append(nil, i, round)}, {Key: "none"}}
			}
			if err := errors.Join(producer.BeginTransaction(), producer.ProduceSync(t.Context(), records...).FirstErr()); err != nil {
				t.Fatal(err)
			}
		}
		for _, producer := range producers {
			if err := producer.EndTransaction(t.Context(), random.IntN(3) > 0); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestCommittedRecordsAreCopiedOnceThroughHandovers(t *testing.T) {
	holdfast := func(t *testing.T) *testkafka.Cluster {
		return testkafka.Reach(t, kafka.Endpoint{Name: "holdfast", Bootstrap: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Bootstrap()})
	}
	fake := func(t *testing.T) *testkafka.Cluster { return testkafka.Start(t, "fake") }
	for name, ends := range map[string][2]func(*testing.T) *testkafka.Cluster{"from Holdfast": {holdfast, fake}, "to Holdfast": {fake, holdfast}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDirection(t, ends[0](t), ends[1](t))
			d.source.Create("orders", 2)
			transact(t, d.source, 10)
			stop := d.work()
			d.awaitCopied(first)
			d.work()
			transact(t, d.source, 11)
			stop()
			transact(t, d.source, 12)
			// Taking the lanes leaves plans open, as a crash does.
			if err := lane.Seal(t.Context(), d.pair.Target, "test"); err != nil {
				t.Fatal(err)
			}
			transact(t, d.source, 13)
			d.requireCopy(first)
			d.requireCopy(second)
		})
	}
}

func TestCompressedBatchesKeepTheirBytesAndRecordsTheirTimes(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	stamped := kafka.Partition{Topic: "stamped"}
	d.source.Create(stamped.Topic, 1, "message.timestamp.type", "LogAppendTime")
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		records := slices.Concat(testkafka.Numbered(first, 0, 50), testkafka.Numbered(stamped, 0, 50))
		for i, r := range records {
			r.Value, r.Timestamp = bytes.Repeat(r.Value, 200), time.Now().Add(-time.Duration(i)*time.Minute)
		}
		producer := d.source.NewClient(kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(50*time.Millisecond))
		if err := producer.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	d.work()
	d.requireCopy(first)
	d.requireCopy(stamped)
	compressed := func(c *testkafka.Cluster) (bodies [][]byte) {
		if err := c.Scan(t.Context(), kafka.End, first, 0, c.Edge(kafka.End, first), func(b kafka.Batch) error {
			if b.Codec() != batch.None {
				bodies = append(bodies, b.Bytes[batch.HeaderSize:])
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		return bodies
	}
	if want, got := compressed(d.source), compressed(d.target); len(want) < 4 || !slices.EqualFunc(want, got, bytes.Equal) {
		t.Fatalf("the source has %d compressed batches, and the target %d, or with other bytes", len(want), len(got))
	}
}

func TestACrowdOfTinyBatchesIsJoined(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	producers := []*kgo.Client{
		d.source.NewClient(kgo.ProducerBatchCompression(kgo.Lz4Compression())), d.source.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression())),
	}
	for i, r := range testkafka.Numbered(first, 0, 400) {
		r.Value = bytes.Repeat(r.Value, 200)
		if err := producers[i%2].ProduceSync(t.Context(), r).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	d.work()
	d.requireCopy(first)
	var codecs []batch.Codec
	if err := d.target.Scan(t.Context(), kafka.End, first, 0, 400, func(b kafka.Batch) error {
		codecs = append(codecs, b.Codec())
		return nil
	}); err != nil || !slices.Equal(codecs, []batch.Codec{batch.LZ4}) {
		t.Fatalf("the target's batches have the codecs %v, %v", codecs, err)
	}
}

// frozen returns once a worker has frozen with record 10 on its way to the target, and its plan open.
func frozen(d *direction) (wake func()) {
	d.source.Create("orders", 1)
	s := newSnare()
	stop := d.work(s.option())
	wake = func() {
		close(s.open)
		stop()
	}
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	d.awaitCopied(first)
	s.set(func(request []byte) bool { return isProduce(request) && bytes.Contains(request, []byte("late")) })
	d.source.Produce(&kgo.Record{Topic: "orders", Value: []byte("late")})
	<-s.held
	return wake
}

func TestAFrozenWorkersBatchIsRefusedOnceAnotherHasItsLane(t *testing.T) {
	d := fakes(t)
	wake := frozen(d)
	d.work()
	d.awaitCopied(first)
	wake()
	d.source.Produce(testkafka.Numbered(first, 11, 20)...)
	d.requireCopy(first)
}

func TestNoWorkerCopiesAfterAPromotion(t *testing.T) {
	t.Parallel()
	// Unlike kfake, and like Kafka, Holdfast knows a producer's epoch only from each partition's own log.
	west := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	d := newDirection(t, testkafka.Start(t, "east"), testkafka.Reach(t, kafka.Endpoint{Name: "west", Bootstrap: west.Bootstrap()}))
	wake := frozen(d)
	d.promote()
	wake()
	d.work()
	testkafka.Await(t, func() error {
		err := d.pair.Target.Sync(t.Context())
		if pulse, _ := d.pair.Target.Pulse(ledger.LaneOf(first)); pulse == nil || pulse.SourceSeen.IsZero() {
			return errors.Join(errors.New("the new worker has not taken the lane"), err)
		}
		return nil
	})
	if got := d.target.Read(kafka.End, first); len(got) != 10 {
		t.Fatalf("the promoted cluster has %d records, and had 10", len(got))
	}
	d.awaitHead(first, func(c *ledger.Copy) bool { return c.Sealed && c.Done.Source == 10 })
}

func TestFailbackCopiesOnlyWhatIsNewAndMapsEveryTerm(t *testing.T) {
	d := fakes(t)
	back := d.reversed()
	d.source.Create("orders", 2)
	transact(t, d.source, 5)
	stop := d.work()
	cut := d.awaitCopied(first).Done
	stop()
	d.source.Produce(testkafka.Numbered(first, 100, 105)...)
	before := d.source.Read(kafka.Stable, first)
	d.promote()
	fresh := testkafka.Numbered(first, 200, 210)
	d.target.Produce(fresh...)
	d.work()
	back.work()
	c := back.awaitCopied(first)
	after := d.source.Read(kafka.Stable, first)
	if len(after) != len(before)+len(fresh) || string(after[len(before)].Value) != "200" {
		t.Fatalf("the old source had %d records, and has %d", len(before), len(after))
	}
	tail := offsetmap.Span{From: cut.Source, To: cut.Source + 5}
	if len(c.TargetTails) != 1 || c.TargetTails[0].Span != tail {
		t.Fatalf("the tails are %v, not %v", c.TargetTails, tail)
	}
	if m := c.Map(); int64(m.Forward(0)) != before[0].Offset || m.Forward(cut.Target) != tail.From || m.Forward(cut.Target+1) != tail.To+1 {
		t.Fatalf("the map is %v", slices.Collect(m.All()))
	}

	back.promote()
	d.source.Produce(testkafka.Numbered(first, 300, 303)...)
	c = d.awaitCopied(first)
	if got, want := len(d.target.Read(kafka.End, first)), len(after)-5+3; got != want || len(c.TargetTails) != 0 || len(c.SourceTails) != 1 {
		t.Fatalf("the standby has %d records, not %d, and the head %#v", got, want, c.Head)
	}
}

func TestABatchWithNoAnswerIsWrittenOnce(t *testing.T) {
	// kfake appends the batch before it answers with a timeout, and not before the others.
	for _, err := range []*kerr.Error{kerr.RequestTimedOut, kerr.NotLeaderForPartition, kerr.NotEnoughReplicasAfterAppend} {
		t.Run(err.Message, func(t *testing.T) {
			d := fakes(t)
			d.source.Create("orders", 1)
			for i := range 5 {
				records := testkafka.Numbered(first, i*100, i*100+100)
				for _, r := range records {
					r.Value = bytes.Repeat(r.Value, 20)
				}
				d.source.Produce(records...)
			}
			failure := d.target.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "orders", Err: err, Count: 2})
			d.work()
			d.requireCopy(first)
			if failure.Hits() != 2 {
				t.Fatalf("%d requests failed", failure.Hits())
			}
		})
	}
}

func TestARecordThatIsTooLargeStopsOnlyItsPartition(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 2)
	d.target.Create("orders", 2, "max.message.bytes", "5000")
	records := slices.Concat(testkafka.Numbered(first, 0, 20), testkafka.Numbered(second, 0, 2000))
	records[7].Value = make([]byte, 9000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(records[7].Value)
	d.source.Produce(records...)
	d.work()
	if f := d.awaitFault(first, ledger.Refused); !strings.Contains(f.Message, "offset 7 ") || !strings.Contains(f.Message, "is 5000;") {
		t.Fatal(f.Message)
	}
	d.requireCopy(second)
	if _, err := d.target.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("20000")}}, "orders"); err != nil {
		t.Fatal(err)
	}
	d.requireCopy(first)
}

func TestADeniedPartitionShowsItsCauseAndItsLag(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 2)
	denial := d.source.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "orders", Partitions: []int32{0}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	d.work()
	d.awaitFault(first, ledger.Unreadable)
	d.source.Produce(slices.Concat(testkafka.Numbered(first, 0, 30), testkafka.Numbered(second, 0, 30))...)
	d.awaitHead(first, func(c *ledger.Copy) bool { return c.SourceEnd == 30 && c.Done.Source == 0 && c.Fault != nil })
	d.requireCopy(second)
	denial.Remove()
	d.requireCopy(first)
}

func TestTrimmedRecordsAreReportedBeforeCopyingGoesOn(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 100)...)
	stop := d.work()
	d.awaitCopied(first)
	stop()
	d.source.Produce(testkafka.Numbered(first, 100, 600)...)
	if _, err := d.source.Admin.DeleteRecords(t.Context(), kadm.Offsets{"orders": {0: {Topic: "orders", At: 500}}}); err != nil {
		t.Fatal(err)
	}
	d.work()
	lost := offsetmap.Span{From: 100, To: 500}
	if f := d.awaitFault(first, ledger.Trimmed); f.Offsets != lost || !strings.Contains(f.Message, "100 to 499") {
		t.Fatalf("the fault is %+v", f)
	}
	if err := lane.Accept(t.Context(), d.pair.Target, "test", []kafka.Partition{first}); err != nil {
		t.Fatal(err)
	}
	c := d.awaitCopied(first)
	if got := d.target.Read(kafka.End, first); len(got) != 200 || string(got[100].Value) != "500" || !slices.Equal(c.Lost, []offsetmap.Span{lost}) {
		t.Fatalf("the target has %d records, and %v are lost", len(got), c.Lost)
	}
}

func TestAForeignWriteStopsItsPartition(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 2)
	d.work()
	d.source.Produce(slices.Concat(testkafka.Numbered(first, 0, 5), testkafka.Numbered(second, 0, 5))...)
	d.awaitCopied(first)
	d.awaitCopied(second)
	// One partition is idle, and the other's next batch lands after the stranger's.
	d.target.Produce(slices.Concat(testkafka.Numbered(first, 100, 102), testkafka.Numbered(second, 100, 102))...)
	d.source.Produce(testkafka.Numbered(second, 5, 8)...)
	strange := offsetmap.Span{From: 5, To: 7}
	for _, p := range []kafka.Partition{first, second} {
		if f := d.awaitFault(p, ledger.Foreign); f.Offsets != strange {
			t.Fatalf("%s has the fault %+v", p, f)
		}
	}
	if err := lane.Accept(t.Context(), d.pair.Target, "test", []kafka.Partition{first, second}); err != nil {
		t.Fatal(err)
	}
	d.source.Produce(slices.Concat(testkafka.Numbered(first, 5, 10), testkafka.Numbered(second, 8, 10))...)
	for _, p := range []kafka.Partition{first, second} {
		c, got := d.awaitCopied(p), d.target.Read(kafka.End, p)
		if len(got) != 12 || len(c.TargetTails) != 1 || c.TargetTails[0].From != strange.From || int64(c.Map().Forward(9)) != got[11].Offset {
			t.Fatalf("%s has %d records, and the head %#v", p, len(got), c.Head)
		}
	}
}

func TestRecordsOfAnotherTopicAreNeverMixedIn(t *testing.T) {
	d := fakes(t)
	taken := kafka.Partition{Topic: "taken"}
	for _, c := range []*testkafka.Cluster{d.source, d.target} {
		c.Create(taken.Topic, 1)
		c.Produce(testkafka.Numbered(taken, 0, 3)...)
	}
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 1000)...)
	stop := d.work()
	d.awaitCopied(first)
	stop()
	if _, err := d.source.Admin.DeleteTopic(t.Context(), "orders"); err != nil {
		t.Fatal(err)
	}
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 5000, 6500)...)
	d.work()
	d.awaitFault(first, ledger.Recreated)
	d.awaitFault(taken, ledger.Occupied)
	if old, other := d.target.Read(kafka.End, first), d.target.Read(kafka.End, taken); len(old) != 1000 || len(other) != 3 {
		t.Fatalf("the target has %d and %d records", len(old), len(other))
	}
	if _, err := d.target.Admin.DeleteTopics(t.Context(), "orders", taken.Topic); err != nil {
		t.Fatal(err)
	}
	d.requireCopy(first)
	d.requireCopy(taken)
}

func TestLoopsAndRivalsAreRefused(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.work()
	d.awaitCopied(first)
	copyOnce := func(source, target *testkafka.Cluster, s scope.Scope) error {
		ctx, cancel := context.WithTimeout(t.Context(), testkafka.Patience)
		defer cancel()
		// Identity comes from the cluster's id, whatever it is called and whichever broker is named.
		other := kafka.Endpoint{Name: "elsewhere", Bootstrap: target.Bootstrap[1:2]}
		return copying.Run(ctx, copying.Config{Source: source.Endpoint, Target: other, Scope: s, Logger: slog.New(slog.DiscardHandler), FromOrigin: true})
	}
	if err := copyOnce(d.source, d.source, scope.Scope{}); !errors.Is(err, ledger.ErrLoop) {
		t.Errorf("to itself: %v", err)
	}
	if err := copyOnce(d.target, d.source, scope.Scope{}); !errors.Is(err, ledger.ErrLoop) {
		t.Errorf("back again: %v", err)
	}
	if err := copyOnce(d.source, d.target, scope.Scope{Names: scope.Names{Prefix: "east."}}); !errors.Is(err, ledger.ErrRenamed) {
		t.Errorf("under other names: %v", err)
	}
	narrow := scope.Scope{Topics: scope.Filter{Include: []*regexp.Regexp{regexp.MustCompile("^clicks$")}}}
	if err := copyOnce(d.source, d.target, narrow); err == nil || !strings.Contains(err.Error(), "other patterns") {
		t.Errorf("with other patterns: %v", err)
	}
}
