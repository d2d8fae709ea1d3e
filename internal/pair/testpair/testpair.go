// Package testpair runs workers between two clusters under test, and promotes either, for the tests of the duties.
package testpair

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/settings"
	"github.com/holdfast/holdfast/internal/testkafka"
)

// Way is one direction of a pair.
type Way struct {
	ledger.Pair
	Scope scope.Scope
	t     *testing.T
}

// Found makes the source active. The workers reach each cluster as the test does here.
func Found(t *testing.T, source, target *testkafka.Cluster, s scope.Scope) Way {
	t.Helper()
	pair, err := ledger.Connect(t.Context(), source.Endpoint, target.Endpoint)
	Must(t, err)
	t.Cleanup(pair.Close)
	_, err = pair.Found(t.Context(), "test", s.Names)
	Must(t, err)
	return Way{pair, s, t}
}

// Must ends the test at an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Back is the other direction.
func (w Way) Back() Way { return Way{w.Reversed(), w.Scope, w.t} }

// Work runs a worker until stop is called or the test ends.
func (w Way) Work() (stop func()) {
	return testkafka.Go(w.t, func(ctx context.Context, logger *slog.Logger) error {
		return copying.Run(ctx, copying.Config{
			Source: w.Source.Endpoint, Target: w.Target.Endpoint, Scope: w.Scope, Name: "to-" + w.Target.Name, Logger: logger, Standing: true,
		})
	})
}

// Duty runs one duty alone, with connections of its own, until stop is called or the test ends.
func (w Way) Duty(follow func(context.Context, ledger.Steward) error) (stop func()) {
	w.t.Helper()
	pair, err := ledger.Connect(w.t.Context(), w.Source.Endpoint, w.Target.Endpoint)
	Must(w.t, err)
	w.t.Cleanup(pair.Close)
	pen, err := pair.Target.Take(w.t.Context(), pair.Target.Cluster, ledger.Notes, "steward")
	Must(w.t, err)
	return testkafka.Go(w.t, func(ctx context.Context, logger *slog.Logger) error {
		if err := follow(ctx, ledger.Steward{Pair: pair, Scope: w.Scope, Pen: pen, Worker: "steward", Logger: logger}); ctx.Err() == nil {
			return err
		}
		return nil
	})
}

// Promote makes the target active for some topics, or for all, and does not tell the source.
func (w Way) Promote(topics ...string) {
	w.t.Helper()
	ctx, l := w.t.Context(), w.Target
	reign, _, err := w.Reign(ctx)
	Must(w.t, err)
	reign = reign.Promote(l.Self, topics...)
	Must(w.t, l.Learn(ctx, "test", reign))
	Must(w.t, lane.Seal(ctx, l, "test"))
	_, err = settings.Release(ctx, l)
	Must(w.t, err)
	Must(w.t, fence.Lift(ctx, l, "test", func(topic string) bool { return reign.Seat(l.Self, topic).Active == l.Self }))
}

// Await waits until a record of the target's ledger is as wanted, and returns it.
func Await[T any](w Way, table ledger.Table[T], name string, wanted func(T) bool) (found T) {
	w.t.Helper()
	testkafka.Await(w.t, func() error {
		if err := w.Target.Sync(w.t.Context()); err != nil {
			return err
		}
		value, err := table.Get(w.Target, name)
		if value == nil || !wanted(*value) {
			return fmt.Errorf("%s %q of %s is %+v (%w)", table, name, w.Target.Name, value, err)
		}
		found = *value
		return nil
	})
	return found
}

// Ready waits until a topic of the target is, and returns its note.
func (w Way) Ready(topic string) ledger.Topic {
	w.t.Helper()
	return Await(w, ledger.Topics, topic, func(n ledger.Topic) bool { return n.Ready && n.Problem == "" })
}
