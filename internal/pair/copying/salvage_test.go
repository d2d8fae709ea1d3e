package copying_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/pair/salvage"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
)

var (
	salvaged = kafka.Partition{Topic: "orders.salvaged"}
	orders   = stranded.Selection{Topic: "orders"}
	tester   = stranded.Operator{Who: "tester"}
)

// eachKind runs a test from Holdfast to kfake, and the other way.
func eachKind(t *testing.T, test func(*testing.T, *direction)) {
	t.Parallel()
	for _, name := range []string{"from Holdfast", "to Holdfast"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			holdfast := testkafka.Reach(t, kafka.Endpoint{Name: "holdfast", Bootstrap: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Bootstrap()})
			d := newDirection(t, holdfast, testkafka.Start(t, "fake"))
			if name == "to Holdfast" {
				d = d.reversed()
			}
			test(t, d)
		})
	}
}

// strand mirrors ten records of orders, lets write add to the source, and promotes the target.
func (d *direction) strand(write func(), settings ...string) (back *direction) {
	d.source.Create("orders", 2, settings...)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	stop := d.work()
	d.awaitCopied(first)
	d.awaitCopied(second)
	stop()
	write()
	d.promote()
	return d.reversed()
}

func (d *direction) salvage() salvage.Pair {
	d.t.Helper()
	s, err := salvage.Open(d.t.Context(), d.pair, scope.Scope{})
	if err != nil {
		d.t.Fatal(err)
	}
	return s
}

// awaitRange returns the first range of a topic that passes a check.
func (d *direction) awaitRange(topic string, check func(stranded.Range) bool) (r stranded.Range) {
	d.t.Helper()
	testkafka.Await(d.t, func() error {
		report := d.salvage().Report(d.t.Context(), stranded.Selection{Topic: topic})
		if i := slices.IndexFunc(report.Ranges, check); i >= 0 {
			r = report.Ranges[i]
			return nil
		}
		return fmt.Errorf("the ranges of %s are %+v", topic, report)
	})
	return r
}

func protected(r stranded.Range) bool { return r.State == decide.SalvageProtected }

func noting(text string) func(stranded.Range) bool {
	return func(r stranded.Range) bool { return strings.Contains(r.Note, text) }
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value[:min(len(r.Value), 8)]))
	}
	return values
}

// requireValues reads aborted records too.
func requireValues(t *testing.T, c *testkafka.Cluster, p kafka.Partition, want ...[]*kgo.Record) {
	t.Helper()
	if got, want := valuesOf(c.Read(kafka.End, p)), valuesOf(slices.Concat(want...)); !slices.Equal(got, want) {
		t.Fatalf("%s of %s has %q, not %q", p, c.Name, got, want)
	}
}

func trimTo(t *testing.T, c *testkafka.Cluster, p kafka.Partition, at int64) {
	t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(p.Topic, p.Index, at, -1)
	if deleted, err := c.Admin.DeleteRecords(t.Context(), offsets); errors.Join(err, deleted.Error()) != nil {
		t.Fatal(err, deleted.Error())
	}
}

func keyed(pairs ...string) (records []*kgo.Record) {
	for i := 0; i < len(pairs); i += 2 {
		r := &kgo.Record{Topic: "orders", Key: []byte(pairs[i])}
		if pairs[i+1] != "" {
			r.Value = []byte(pairs[i+1])
		}
		records = append(records, r)
	}
	return records
}

// bulky takes several batches to salvage.
func bulky() []*kgo.Record {
	records := testkafka.Numbered(first, 10, 40)
	for _, r := range records {
		r.Value = append(r.Value, bytes.Repeat([]byte{' '}, 60<<10)...)
	}
	return records
}

func TestATailsCommittedRecordsAreSalvagedOnceAndReplayed(t *testing.T) {
	eachKind(t, func(t *testing.T, d *direction) {
		plain, late := testkafka.Numbered(first, 10, 15), testkafka.Numbered(first, 20, 23)
		plain[0].Headers, plain[0].Timestamp, plain[1].Key = []kgo.RecordHeader{{Key: "own", Value: []byte("1")}}, time.UnixMilli(1000), nil
		app := d.source.NewClient(kgo.TransactionalID("app"))
		back := d.strand(func() {
			d.source.Produce(plain...)
			if err := errors.Join(
				app.BeginTransaction(), app.ProduceSync(t.Context(), testkafka.Numbered(first, 15, 20)...).FirstErr(), app.EndTransaction(t.Context(), kgo.TryAbort),
				app.BeginTransaction(), app.ProduceSync(t.Context(), late...).FirstErr(), app.EndTransaction(t.Context(), kgo.TryCommit),
			); err != nil {
				t.Fatal(err)
			}
			d.source.Commit("ahead", first, 13)
			d.source.Commit("behind", first, 10)
		})
		newer := testkafka.Numbered(first, 100, 103)
		d.target.Produce(newer...)
		d.target.Commit("ahead", first, 5)
		if unknown := d.salvage().Report(t.Context(), orders).Unknown; len(unknown) != 1 {
			t.Fatalf("before failback, the report says %q", unknown)
		}
		back.work()
		r := d.awaitRange("orders", protected)
		if want := []decide.Reader{{Group: "ahead", Offset: 13}}; r.Count != 8 || r.Copies.Aborted != 5 || r.Pair.Lost+r.Pair.Compacted != 0 || !slices.Equal(r.Readers.Groups, want) {
			t.Fatalf("the range is %+v, with %+v, %+v and %+v", r, r.Copies, r.Pair, r.Readers)
		}
		tail := slices.Concat(plain, late)
		for _, c := range []*testkafka.Cluster{d.source, d.target} {
			requireValues(t, c, salvaged, tail)
			for i, got := range c.Read(kafka.End, salvaged) {
				want, origin := tail[i], map[string]string{}
				for _, h := range got.Headers[len(want.Headers):] {
					origin[strings.TrimPrefix(h.Key, "holdfast.origin.")] = string(h.Value)
				}
				delete(origin, "epoch")
				if !reflect.DeepEqual(got.Key, want.Key) || got.Timestamp.UnixMilli() != want.Timestamp.UnixMilli() || (i == 0 && got.Headers[0].Key != "own") ||
					!maps.Equal(origin, map[string]string{
						"topic_id": r.TopicID.String(), "topic": "orders", "partition": "0", "offset": fmt.Sprint(want.Offset), "term": "2", "region": d.source.Name, "producer": "none",
					}) {
					t.Fatalf("the copy of %+v is %+v, from %v", want, got, origin)
				}
			}
		}

		plan, err := d.salvage().PlanReplay(t.Context(), orders)
		if err != nil || plan.Write != 8 || plan.Uncommitted != 5 || !maps.Equal(plan.Twice, map[string]int64{d.source.Name: 8}) {
			t.Fatalf("the plan is %+v, %v", plan, err)
		}
		reseed := d.reseed("orders")
		if len(reseed.OnlyStandby) != 1 || reseed.OnlyStandby[0].Why != "salvaged" || reseed.Lost() != 0 {
			t.Fatalf("the reseed was %+v", reseed)
		}
		for _, want := range [][2]int64{{8, 0}, {0, 8}} {
			if done, err := d.salvage().Replay(t.Context(), orders, tester); err != nil || [2]int64{done.Write, done.Back} != want || len(done.Twice) > 0 {
				t.Fatalf("the replay did %+v, %v", done, err)
			}
		}
		requireValues(t, d.target, first, testkafka.Numbered(first, 0, 10), newer, tail)
		back.requireCopy(first)
		if report := d.salvage().Report(t.Context(), stranded.Selection{}); len(report.Ranges) != 1 || len(report.Unknown) > 0 || report.Ranges[0].Replayed.Records != 8 {
			t.Fatalf("in the end the report is %+v", report)
		}
	})
}

func TestAZombiesLateBatchOfCopiesIsRefused(t *testing.T) {
	d, tail := fakes(t), bulky()
	back := d.strand(func() { d.source.Produce(tail...) })
	zombie, batches := newSnare(), 0
	zombie.set(func(request []byte) bool {
		if isProduce(request) && bytes.Contains(request, []byte("holdfast.origin.topic")) {
			batches++
		}
		return batches == 2
	})
	source, target := back.source.Endpoint, back.target.Endpoint
	source.Options, target.Options = []kgo.Opt{zombie.option()}, []kgo.Opt{zombie.option()}
	frozen, kill := context.WithCancel(t.Context())
	wait := testkafka.Go(t, func(_ context.Context, logger *slog.Logger) error {
		return copying.Run(frozen, copying.Config{Source: source, Target: target, Name: "zombie", Logger: logger, Standing: true})
	})
	release := sync.OnceFunc(func() { close(zombie.open) })
	t.Cleanup(release)
	<-zombie.held
	kill()

	// The next worker's first batch meets a broker that dies.
	var failed atomic.Bool
	d.target.Fake.ControlKey(kmsg.Produce.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		d.target.Fake.KeepControl()
		if bytes.Contains(req.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records, []byte("holdfast.origin.topic")) && !failed.Swap(true) {
			return nil, errors.New("killed"), true
		}
		return nil, nil, false
	})
	back.work()
	d.awaitRange("orders", protected)
	release()
	wait()
	if !failed.Load() {
		t.Fatal("the second worker wrote nothing")
	}
	requireValues(t, d.target, salvaged, tail)
}

func TestASalvageThatAPromotionOvertakesIsFinishedInTheNewActive(t *testing.T) {
	d, tail := fakes(t), bulky()
	back := d.strand(func() { d.source.Produce(tail...) })
	// West takes two batches of copies, and east gets none of them.
	refuse := func(c *testkafka.Cluster, after int64) (lift func()) {
		var seen atomic.Int64
		var lifted atomic.Bool
		c.Fake.ControlKey(kmsg.Produce.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			c.Fake.KeepControl()
			copies := func(t kmsg.ProduceRequestTopic) bool {
				return bytes.Contains(t.Partitions[0].Records, []byte("holdfast.origin.topic"))
			}
			if !lifted.Load() && slices.ContainsFunc(req.(*kmsg.ProduceRequest).Topics, copies) && seen.Add(1) > after {
				return nil, errors.New("cut"), true
			}
			return nil, nil, false
		})
		return func() { lifted.Store(true) }
	}
	liftWest, liftEast := refuse(d.target, 2), refuse(d.source, 0)
	stop := back.work()
	back.awaitHead(salvaged, func(c *ledger.Copy) bool { return c.SourceEnd > 12 })
	stop()
	liftWest()
	liftEast()
	partial := len(d.target.Read(kafka.End, salvaged))
	if partial == 0 || partial >= len(tail) {
		t.Fatalf("%d records were salvaged before the promotion", partial)
	}
	back.promote()
	d.work()
	d.awaitRange("orders", func(r stranded.Range) bool { return protected(r) && r.Count == 30 && r.Pair.SalvagedIn == "east" })
	d.awaitRange(salvaged.Topic, func(r stranded.Range) bool { return protected(r) && r.Count == int64(partial) })
	requireValues(t, d.source, salvaged, tail)
	if _, err := d.source.Locate(t.Context(), kafka.Partition{Topic: "orders.salvaged.salvaged"}); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.Fatalf("the copies were salvaged again: %v", err)
	}
	if plan, err := d.salvage().PlanReplay(t.Context(), orders); err != nil || !maps.Equal(plan.Twice, map[string]int64{"east": 30}) {
		t.Fatalf("the plan to replay into the tail's own cluster is %+v, %v", plan, err)
	}
}

func TestWhatWasNeverMirroredIsSalvagedAndWhatExpiredIsReported(t *testing.T) {
	d := fakes(t)
	added, fresh, secret := kafka.Partition{Topic: "orders", Index: 2}, kafka.Partition{Topic: "fresh"}, kafka.Partition{Topic: "secret"}
	twin := kafka.Partition{Topic: "twin"}
	back := d.strand(func() {
		d.source.Create(fresh.Topic, 1)
		d.source.Create(secret.Topic, 1)
		if _, err := d.source.Admin.UpdatePartitions(t.Context(), 3, "orders"); err != nil {
			t.Fatal(err)
		}
		d.source.Produce(slices.Concat(testkafka.Numbered(first, 10, 20), testkafka.Numbered(second, 0, 4), testkafka.Numbered(added, 0, 3),
			testkafka.Numbered(fresh, 0, 5), testkafka.Numbered(secret, 0, 5))...)
		trimTo(t, d.source, first, 16)
		trimTo(t, d.source, second, 4)
		trimTo(t, d.source, added, 1)
		d.source.Create(twin.Topic, 1)
		d.source.Produce(testkafka.Numbered(twin, 0, 5)...)
		trimTo(t, d.source, twin, 2)
	})
	d.target.Create(twin.Topic, 1)
	s := scope.Scope{Topics: scope.Filter{Exclude: []*regexp.Regexp{regexp.MustCompile(`^(secret|fresh\.salvaged)$`)}}}
	testkafka.Go(t, func(ctx context.Context, logger *slog.Logger) error {
		return copying.Run(ctx, copying.Config{Source: back.source.Endpoint, Target: back.target.Endpoint, Scope: s, Name: "worker", Logger: logger, Standing: true})
	})
	d.awaitRange("orders", func(r stranded.Range) bool { return r.Index == 2 && protected(r) && r.Pair.Lost == 1 })
	d.awaitRange(twin.Topic, func(r stranded.Range) bool { return r.Count == 3 && r.Pair.Lost == 2 })
	requireValues(t, d.target, kafka.Partition{Topic: salvaged.Topic, Index: 2}, testkafka.Numbered(added, 1, 3))
	d.awaitRange("fresh", func(r stranded.Range) bool { return r.Count == 5 && r.Pair.Unmirrored })
	d.source.Produce(testkafka.Numbered(fresh, 5, 8)...)
	d.awaitRange("fresh", func(r stranded.Range) bool {
		return r.Count == 8 && r.From == 0 && r.State == decide.SalvageCopied
	})
	requireValues(t, d.target, kafka.Partition{Topic: "fresh.salvaged"}, testkafka.Numbered(fresh, 0, 8))
	if _, err := d.target.Locate(t.Context(), kafka.Partition{Topic: "secret.salvaged"}); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.Fatalf("a topic that is left out was salvaged: %v", err)
	}
	if _, err := d.salvage().PlanReplay(t.Context(), stranded.Selection{Topic: "fresh"}); err == nil || !strings.Contains(err.Error(), "create it") {
		t.Fatalf("a replay into no topic gave %v", err)
	}

	part := d.awaitRange("orders", func(r stranded.Range) bool { return r.Index == 0 && protected(r) })
	whole := d.awaitRange("orders", func(r stranded.Range) bool { return r.Index == 1 && r.State == ledger.SalvageLost })
	if part.Count != 4 || part.Pair.Lost != 6 || whole.Pair.Lost != 4 || !part.Discardable() || !strings.Contains(whole.Pair.Trouble, "deleted before") {
		t.Fatalf("the trimmed ranges are %+v and %+v", part.Pair, whole.Pair)
	}
	if _, err := d.salvage().Discard(t.Context(), []stranded.Range{part, whole}, tester); err != nil {
		t.Fatal(err)
	}
	for _, r := range d.salvage().Report(t.Context(), orders).Ranges {
		if (r.Pair.Trouble != "") != (r.Index == 2) || (r.Index == 0 && !protected(r)) {
			t.Fatalf("after the discard a range is %+v, %+v", r, r.Pair)
		}
	}
}

func TestKeysThatLastInATailAreReportedAndNoReplayOverridesANewerValue(t *testing.T) {
	d := fakes(t)
	back := d.strand(func() { d.source.Produce(keyed("1", "stranded", "2", "stranded", "3", "stranded")...) }, "cleanup.policy", "compact")
	d.target.Produce(keyed("1", "newer", "2", "", "4", "newer")...)
	back.work()
	named := func(r stranded.Range) (text string) {
		for _, k := range r.Pair.Keys {
			text += fmt.Sprintf("%s:%t ", k.Key, k.Stale)
		}
		return text
	}
	d.awaitRange("orders", func(r stranded.Range) bool { return named(r) == "3:false " && r.Pair.Trouble == "" })

	// A producer of the old active flushes at last, after the newer value has been copied.
	back.awaitCopied(first)
	d.source.Produce(keyed("4", "late", "5", "late")...)
	back.awaitFault(first, ledger.Foreign)
	d.accept("orders")
	d.awaitRange("orders", func(r stranded.Range) bool {
		return named(r) == "4:true 5:false " && strings.Contains(r.Pair.Trouble, "override newer")
	})
	if done, err := d.salvage().Replay(t.Context(), orders, tester); err != nil || done.Write != 2 || done.HeldBack != 3 {
		t.Fatalf("the replay did %+v, %v", done, err)
	}
	d.target.Produce(keyed("4", "newest")...)
	testkafka.Await(t, func() error {
		all, err := d.salvage().Salvages()
		if len(all) != 2 || all[0].Done.Keys+all[1].Done.Keys > 0 || all[1].Trouble() != "" {
			return fmt.Errorf("the ranges are %+v, %w", all, err)
		}
		return nil
	})
	for _, c := range []*testkafka.Cluster{d.source, d.target} {
		last := map[string]string{}
		for _, r := range c.Read(kafka.Stable, first) {
			last[string(r.Key)] = string(r.Value)
		}
		if got, want := []string{last["1"], last["2"], last["3"], last["4"], last["5"]}, []string{"newer", "", "stranded", "newest", "late"}; !slices.Equal(got, want) {
			t.Fatalf("%s has %q", c.Name, got)
		}
	}
}

func TestABatchWhoseAnswerIsLostIsNotReplayedTwice(t *testing.T) {
	d, tail := fakes(t), bulky()
	back := d.strand(func() { d.source.Produce(tail...) })
	stop := back.work()
	d.awaitRange("orders", protected)
	stop()
	// The second batch lands, and its sender sees a broken connection.
	var batches atomic.Int64
	west := d.target.As("", kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &deaf{Conn: conn, after: func(request []byte) bool {
			return isProduce(request) && bytes.Contains(request, []byte("holdfast.origin.topic")) && batches.Add(1) == 2
		}}, err
	}))
	done, err := newDirection(t, d.source, west).salvage().Replay(t.Context(), orders, tester)
	if err != nil || done.Write != 30 || batches.Load() < 3 {
		t.Fatalf("the replay did %+v in %d batches, %v", done, batches.Load(), err)
	}
	requireValues(t, d.target, first, testkafka.Numbered(first, 0, 10), tail)
}

// deaf is a connection that drops the answer to a request.
type deaf struct {
	net.Conn
	after   func(request []byte) bool
	dropped atomic.Bool
}

func (c *deaf) Write(request []byte) (int, error) {
	c.dropped.Store(c.after(request))
	return c.Conn.Write(request)
}

func (c *deaf) Read(answer []byte) (int, error) {
	n, err := c.Conn.Read(answer)
	if c.dropped.Load() {
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

func TestCopiesWhoseTailHasExpiredAreSalvagedFromTheOldSalvagedTopic(t *testing.T) {
	d, tail := fakes(t), testkafka.Numbered(first, 10, 20)
	back := d.strand(func() { d.source.Produce(tail...) })
	var promoted atomic.Bool
	d.source.Fake.ControlKey(kmsg.CreateTopics.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		d.source.Fake.KeepControl()
		if topics := req.(*kmsg.CreateTopicsRequest).Topics; topics[0].Topic == salvaged.Topic && !promoted.Load() {
			return req.ResponseKind(), nil, true
		}
		return nil, nil, false
	})
	stop := back.work()
	d.awaitRange("orders", func(r stranded.Range) bool { return r.State == decide.SalvageCopied })
	stop()
	back.promote()
	promoted.Store(true)
	trimTo(t, d.source, first, 20)
	d.work()
	if r := d.awaitRange("orders", protected); r.Count != 10 || r.Pair.Lost != 0 || r.Pair.SalvagedIn != "east" {
		t.Fatalf("the range is %+v, %+v", r, r.Pair)
	}
	requireValues(t, d.source, salvaged, tail)
}

func TestTheTailOfATopicThatMovedAloneGoesWhereItsSalvagedTopicIsActive(t *testing.T) {
	d, tail := fakes(t), testkafka.Numbered(first, 10, 20)
	d.source.Create("orders", 1)
	stop := d.work()
	d.awaitCopied(first)
	stop()
	d.source.Produce(tail...)
	l := d.pair.Target
	if err := errors.Join(l.Edit(t.Context(), "test", func() ([]ledger.Record, error) {
		reign, err := l.Reign()
		return []ledger.Record{reign.Promote(l.Self, "orders").Record()}, err
	}), lane.Seal(t.Context(), l, "test")); err != nil {
		t.Fatal(err)
	}
	d.work()
	d.reversed().work()
	if r := d.awaitRange("orders", protected); r.Pair.SalvagedIn != "east" {
		t.Fatalf("the range is %+v, %+v", r, r.Pair)
	}
	requireValues(t, d.source, salvaged, tail)
	d.requireCopy(salvaged)
}
