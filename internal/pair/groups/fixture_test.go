package groups_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
)

var orders, clicks = kafka.Partition{Topic: "orders"}, kafka.Partition{Topic: "clicks"}

// direction is a source and a target. Records are numbered, so positions are compared by what they read next.
type direction struct {
	*testing.T
	source, target *testkafka.Cluster
	pair           ledger.Pair
	scope          scope.Scope
	gate           *testkafka.Gate
}

func fake(t *testing.T, name string) *testkafka.Cluster { return testkafka.Start(t, name) }

func holdfast(t *testing.T, name string) *testkafka.Cluster {
	return testkafka.Reach(t, kafka.Endpoint{Name: name, Bootstrap: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Bootstrap()})
}

// between has topic orders in the source.
func between(t *testing.T, source, target func(*testing.T, string) *testkafka.Cluster) *direction {
	t.Parallel()
	d := &direction{T: t, source: source(t, "east"), target: target(t, "west"), gate: &testkafka.Gate{}}
	var err error
	if d.pair, err = ledger.Connect(t.Context(), d.source.Endpoint, d.target.Endpoint); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.pair.Close)
	d.source.Create(orders.Topic, 1)
	return d
}

func (d *direction) reversed() *direction {
	return &direction{d.T, d.target, d.source, d.pair.Reversed(), d.scope, &testkafka.Gate{}}
}

func (d *direction) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *direction) work() (stop func()) {
	target := d.target.Endpoint
	target.Options = []kgo.Opt{d.gate.Option()}
	return testkafka.Go(d.T, func(ctx context.Context, logger *slog.Logger) error {
		return copying.Run(ctx, copying.Config{
			Source: d.source.Endpoint, Target: target, Scope: d.scope, Name: "worker", Logger: logger, Standing: true, FromOrigin: true,
		})
	})
}

// fill writes numbered records to the source in transactions of ten, with an aborted one after each, so
// that no two offsets agree for long.
func (d *direction) fill(p kafka.Partition, from, to int) {
	d.Helper()
	producer := d.source.NewClient(kgo.TransactionalID("filler"))
	defer producer.Close()
	write := func(records []*kgo.Record, commit kgo.TransactionEndTry) {
		d.must(producer.BeginTransaction())
		d.must(producer.ProduceSync(d.Context(), records...).FirstErr())
		d.must(producer.EndTransaction(d.Context(), commit))
	}
	for ; from < to; from += 10 {
		write(testkafka.Numbered(p, from, min(from+10, to)), kgo.TryCommit)
		write(testkafka.Numbered(p, -3, 0), kgo.TryAbort)
	}
}

// at is the offset of a numbered record, once the cluster has it.
func at(t *testing.T, c *testkafka.Cluster, p kafka.Partition, number int) (offset stream.Offset) {
	t.Helper()
	testkafka.Await(t, func() error {
		records := c.Read(kafka.Stable, p)
		i := slices.IndexFunc(records, func(r *kgo.Record) bool { return string(r.Value) == fmt.Sprint(number) })
		if i < 0 {
			return fmt.Errorf("%s of %s lacks record %d", p, c.Name, number)
		}
		offset = stream.Offset(records[i].Offset)
		return nil
	})
	return offset
}

// put makes a record the next of a group in the source.
func (d *direction) put(group string, p kafka.Partition, number int) {
	d.Helper()
	d.source.Commit(group, p, at(d.T, d.source, p, number))
}

// await waits until a record is the next of a group in the target.
func (d *direction) await(group string, p kafka.Partition, number int) {
	d.Helper()
	d.target.AwaitCommitted(group, p, at(d.T, d.target, p, number))
}

// stays holds that a whole pass leaves a group before a record of the target, and for which reasons.
func (d *direction) stays(group string, p kafka.Partition, number int, reasons ...ledger.GroupReason) {
	d.Helper()
	var got []ledger.GroupReason
	for _, e := range d.land(p.Topic).Exceptions {
		if e.Group == group {
			got = append(got, e.Reason)
		}
	}
	if offset, want := d.target.Committed(group, p), at(d.T, d.target, p, number); offset != want || !slices.Equal(got, reasons) {
		d.Fatalf("group %s is at %d with exceptions %v, not at %d with %v", group, offset, got, want, reasons)
	}
}

func (d *direction) land(topics ...string) ledger.GroupsNote {
	d.Helper()
	return testkafka.LandGroups(d.T, d.pair.Target, topics...)
}

func (d *direction) awaitNote(check func(ledger.GroupsNote) bool) (note *ledger.GroupsNote) {
	d.Helper()
	testkafka.Await(d.T, func() (err error) {
		if err = d.pair.Target.Sync(d.Context()); err != nil {
			return err
		}
		if note, err = d.pair.Target.Groups(); note == nil || !check(*note) {
			return fmt.Errorf("the note is %+v, %w", note, err)
		}
		return nil
	})
	return note
}

// awaitCopied takes a partition of the target.
func (d *direction) awaitCopied(p kafka.Partition) {
	d.Helper()
	testkafka.Await(d.T, func() error {
		if err := d.pair.Target.Sync(d.Context()); err != nil {
			return err
		}
		c, err := d.pair.Target.Copy(p)
		if c == nil || c.Series == 0 || c.Sealed || c.Returning || c.Done.Source != d.source.Edge(kafka.End, kafka.Partition{Topic: c.Source, Index: p.Index}) {
			return fmt.Errorf("%s has the head %+v, %w", p, c, err)
		}
		return nil
	})
}

func (d *direction) promote(topics ...string) {
	d.Helper()
	l := d.pair.Target
	d.must(l.Edit(d.Context(), "test", func() ([]ledger.Record, error) {
		reign, err := l.Reign()
		return []ledger.Record{reign.Promote(l.Self, topics...).Record()}, err
	}))
	d.must(lane.Seal(d.Context(), l, "test"))
}
