package copying_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/adopt"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/verify"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/internal/verdict"
)

// forward writes copies of records to the target, as MirrorMaker 2 does.
func (d *direction) forward(records ...*kgo.Record) {
	d.t.Helper()
	var copies []*kgo.Record
	for _, r := range records {
		copies = append(copies, &kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp})
	}
	d.target.Produce(copies...)
}

func (d *direction) planTakeover(topics ...string) *adopt.Plan {
	d.t.Helper()
	plan, err := adopt.NewPlan(d.t.Context(), d.pair, scope.Scope{}, adopt.Options{Topics: topics})
	if err != nil {
		d.t.Fatal(err)
	}
	return plan
}

func TestATakeoverCopiesOnlyWhatIsNewAndEchoesNothing(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 4)
	d.target.Create("orders", 4)
	transact(t, d.source, 20)
	skipping := kafka.Partition{Topic: "orders", Index: 2}
	d.source.Produce(spell(skipping, "a=1 b=2 c=3")...)
	d.target.Produce(spell(skipping, "a=1 c=3")...)
	raw, committed := d.source.Read(kafka.End, first), d.source.Read(kafka.Stable, second)
	d.forward(slices.Concat(raw[:len(raw)/2], raw[len(raw)/4:len(raw)*3/4], committed[:20], committed[5:12])...)
	left := [...]int{len(d.target.Read(kafka.End, first)), 27}

	// The workers are there first.
	stop := d.work()
	d.awaitFault(first, ledger.Occupied)
	plan := d.planTakeover()
	one, two := plan.Partitions[0], plan.Partitions[1]
	if one.Action != adopt.Adopt || one.Duplicates == 0 || one.Aborted == 0 || one.Twice != 0 || one.Copies+one.Duplicates+one.Aborted != int64(left[0]) ||
		two.Copies != 12 || two.Twice != 8 || int64(two.Resume.Source) != committed[12].Offset || plan.Partitions[2].Action != adopt.Refuse {
		t.Fatalf("the plan has %+v, %+v and %+v", one, two, plan.Partitions[2])
	}
	for range 2 {
		if err := plan.Apply(t.Context(), "test"); err != nil {
			t.Fatal(err)
		}
	}
	transact(t, d.source, 5)
	for i, p := range []kafka.Partition{first, second} {
		m, want, got := d.awaitCopied(p).Map(), d.source.Read(kafka.Stable, p), d.target.Read(kafka.End, p)
		if copied := int(plan.Partitions[i].Copies); len(got) != left[i]+len(want)-copied {
			t.Fatalf("%s had %d records, with %d of %d copied, and now has %d", p, left[i], copied, len(want), len(got))
		}
		for _, r := range want {
			at := slices.IndexFunc(got, func(g *kgo.Record) bool { return g.Offset == int64(m.Forward(stream.Offset(r.Offset))) })
			same := func(g *kgo.Record) bool {
				return string(g.Key) == string(r.Key) && string(g.Headers[0].Value) == string(r.Headers[0].Value) && g.Timestamp.Equal(r.Timestamp)
			}
			if at < 0 || !same(got[at]) || slices.ContainsFunc(got[at+1:], same) {
				t.Fatalf("%s: offset %d does not translate to its last copy", p, r.Offset)
			}
		}
	}
	d.requireVerdicts("same", "same", "differs", "same")
	if again := d.planTakeover("orders"); len(again.With(adopt.Mirrored)) != 3 || len(again.With(adopt.Adopt)) != 0 {
		t.Fatalf("a second plan has %+v", again.Partitions)
	}

	stop()
	before := len(d.source.Read(kafka.End, first))
	d.promote()
	back := d.reversed()
	back.work()
	d.target.Produce(spell(first, "new=1")...)
	if c, now := back.awaitCopied(first), len(d.source.Read(kafka.End, first)); now != before+1 || len(c.SourceTails)+len(c.TargetTails) > 0 {
		t.Fatalf("the old source went from %d records to %d, with the head %+v", before, now, c.Head)
	}
	if pass := d.verifyWith(verify.New(d.pair, scope.Scope{}), verdict.Options{}); pass.Partitions[0].Verdict != verdict.Same {
		t.Fatalf("in the other direction: %+v", pass.Partitions)
	}
}

// joinConnect has the target list a Connect group with members until the result is called.
func (d *direction) joinConnect(group string) (leave func()) {
	ctx, leave := context.WithCancel(d.t.Context())
	d.target.Fake.ControlKey(kmsg.ListGroups.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		d.target.Fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.ListGroupsResponse)
		resp.Groups = []kmsg.ListGroupsResponseGroup{{Group: group, ProtocolType: "connect", GroupState: "Stable"}}
		if ctx.Err() != nil {
			resp.Groups[0].GroupState = "Empty"
		}
		return resp, nil, true
	})
	return leave
}

func TestNothingIsSharedWithALiveMirrorMaker(t *testing.T) {
	d := fakes(t)
	const status, checkpoints = "mm2-status.east.internal", "east.checkpoints.internal"
	d.source.Create("orders", 1)
	for _, topic := range []string{"orders", "heartbeats", status, checkpoints} {
		d.target.Create(topic, 1)
	}
	d.source.Produce(spell(first, "a=1 b=2")...)
	d.target.Produce(spell(first, "a=1")...)
	writes := func(topic string) {
		d.target.Produce(&kgo.Record{Topic: status, Key: []byte("status-topic-" + topic + ":connector-MirrorSourceConnector"), Value: []byte("{}")})
	}
	refused := func(err error, why string) {
		t.Helper()
		if !errors.Is(err, adopt.ErrRunning) || !strings.Contains(err.Error(), why) {
			t.Fatalf("got %v; want a refusal with %q", err, why)
		}
	}
	planAgain := func() error {
		_, err := adopt.NewPlan(t.Context(), d.pair, scope.Scope{}, adopt.Options{})
		return err
	}

	for why, sign := range map[string]*kgo.Record{
		`heartbeats from "east"`: {Topic: "heartbeats", Key: []byte("\x00\x04east\x00\x04west")},
		checkpoints:              {Topic: checkpoints, Key: []byte("k")},
		"new records":            spell(first, "b=2")[0],
	} {
		plan := d.planTakeover()
		d.target.Produce(sign)
		refused(plan.Apply(t.Context(), "test"), why)
	}
	leave := d.joinConnect("east-mm2")
	refused(planAgain(), "east-mm2")
	writes("east.orders")
	if err := planAgain(); err != nil {
		t.Fatalf("a flow that writes other topics: %v", err)
	}
	writes("orders")
	refused(planAgain(), "east-mm2")
	refused(copying.Run(t.Context(), copying.Config{Source: d.source.Endpoint, Target: d.target.Endpoint, Logger: slog.New(slog.DiscardHandler), FromOrigin: true}), "topic orders")
	if err := d.pair.Target.Sync(t.Context()); !errors.Is(err, ledger.ErrNoLedger) {
		t.Fatalf("plans and refusals have left a ledger: %v", err)
	}

	leave()
	if err := d.planTakeover().Apply(t.Context(), "test"); err != nil {
		t.Fatal(err)
	}
	d.work()
	d.source.Produce(testkafka.Numbered(first, 0, 3)...)
	d.requireCopy(first)
}
