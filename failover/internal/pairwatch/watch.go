// Package pairwatch is a controller's work for a pair: it surveys the clusters, ends the moves that a command
// has left, and fails over if the policy says so.
//
// A pair's failover may always strand records, so it needs several sites to miss the active cluster, workers that
// were copying until then, and neither a pause nor a cool-down. The ledgers settle any race between controllers.
package pairwatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/failover/internal/announce"
	"github.com/holdfast/holdfast/failover/internal/detect"
	"github.com/holdfast/holdfast/failover/internal/pair"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	watchEvery = time.Second
	// missAfter is how long no broker of an active cluster must have answered before a site misses it.
	missAfter = 10 * time.Second
	// deputyAfter is how much longer a controller that is not elected waits. The elected one may not
	// reach the standby, and etcd may have lost its quorum with the active.
	deputyAfter = 10 * time.Second
	// copiedWithin is how shortly before the active fell silent the workers must have reached it.
	copiedWithin = 30 * time.Second
)

// Survey is one round of a [Watch].
type Survey struct {
	Status pair.Status
	Flows  []move.Flow
}

// Watch is one controller's work for a pair.
type Watch struct {
	Topology *regions.Topology
	Name     string
	Store    *metadata.Store
	Pair     *pair.Client
	Logger   *slog.Logger

	latest   atomic.Pointer[announce.Pair]
	surveyed atomic.Pointer[Survey]

	// silent is the active cluster that has not answered since a time.
	silent decide.Absence
	since  time.Time
	// trouble is the last reason for waiting that was logged.
	trouble string
}

// Latest is what to announce. It is nil until a ledger has been read.
func (w *Watch) Latest() *announce.Pair { return w.latest.Load() }

// Surveyed is nil until the first round has ended.
func (w *Watch) Surveyed() *Survey { return w.surveyed.Load() }

// Run works until ctx ends.
func (w *Watch) Run(ctx context.Context, detector *detect.Detector) {
	var tending sync.WaitGroup
	defer tending.Wait()
	tending.Go(func() { w.tend(ctx) })
	for pause := time.Duration(0); kafka.Pause(ctx, pause); {
		status, flows, err := w.Pair.Survey(ctx)
		w.surveyed.Store(&Survey{status, flows})
		if pause = watchEvery; err != nil {
			w.silent = decide.Absence{}
			detector.Miss(w.silent)
			w.publish(status, nil)
			continue
		}
		w.publish(status, &flows[0].Sight)
		if err := w.judge(ctx, flows, detector); err == nil {
			w.trouble = ""
		} else if err.Error() != w.trouble && ctx.Err() == nil {
			w.trouble = err.Error()
			w.Logger.Error("the controller cannot act", "reason", err, "see", "holdfast runbook kafka-failover")
		}
	}
}

// tend is for where no worker does it.
func (w *Watch) tend(ctx context.Context) {
	for kafka.Pause(ctx, watchEvery) {
		s, err := w.Pair.See(ctx, move.Glance)
		if err != nil {
			continue // Status reports it.
		}
		// A steward has the first turn, so that the two seldom do the same work.
		tender := move.Tender{Mover: *w.Pair.Mover(s, w.Name), Grace: 2 * move.Grace}
		_ = tender.Run(ctx, w.Logger) // A cluster has been replaced, and the next look connects anew.
	}
}

// publish never takes the announcements back to an earlier term, which is all that a former active knows.
func (w *Watch) publish(status pair.Status, s *move.Sight) {
	last := w.latest.Load()
	if s != nil && (last == nil || s.Reign.Term() >= last.Term) {
		if history, err := s.History(); err == nil {
			w.latest.Store(&announce.Pair{
				Active: status.Active, Term: s.Reign.Term(), Protected: status.Protected, History: history,
				Bootstrap: map[string]string{s.Source.Name: pair.BootstrapOf(s.Source), s.Target.Name: pair.BootstrapOf(s.Target)},
			})
		}
	} else if last != nil {
		unprotected := *last
		unprotected.Protected = false
		w.latest.Store(&unprotected)
	}
}

// unanswered is false for a cluster that refuses us, as one does when our credentials have expired.
func unanswered(err error) bool {
	var op *net.OpError
	if errors.As(err, &op) {
		return op.Op != "remote error" // That is an alert of TLS.
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF)
}

// judge fails over if that is due, and otherwise says why an active that is gone is not replaced.
func (w *Watch) judge(ctx context.Context, flows []move.Flow, detector *detect.Detector) error {
	i := slices.IndexFunc(flows, func(f move.Flow) bool { return unanswered(f.Source.Down) })
	var silent, missed decide.Absence
	if i >= 0 {
		silent = decide.Absence{Cluster: flows[i].Source.Self, Term: flows[i].Reign.Term()}
	}
	if silent != w.silent {
		w.silent, w.since = silent, flows[0].At
	}
	if time.Since(w.since) >= missAfter {
		missed = silent
	}
	detector.Miss(missed)
	if missed == (decide.Absence{}) {
		return nil
	}
	f := flows[i]
	if err := w.hindrance(f); err != nil {
		return fmt.Errorf("%s does not answer, and %w", f.Source.Name, err)
	}
	if reports, _ := detector.Reports(); !reports.Gone(missed) {
		return fmt.Errorf("%s does not answer here, but too few other sites miss it", f.Source.Name)
	}
	if w.Store.View().Elected() != w.Name && time.Since(w.since) < missAfter+deputyAfter {
		return nil
	}
	m := w.Pair.Mover(f.Sight, w.Name)
	id, err := m.Force(ctx, f, ledger.Operation{Action: decide.ActionAutomatic, Who: w.Name, Why: "two or more sites miss " + f.Source.Name, Term: missed.Term}, w.allowed)
	if id == 0 || err != nil {
		return err
	}
	entry, err := m.Carry(ctx, id, decide.ProofLimit)
	if entry != nil {
		w.Logger.Warn("failed over", "from", entry.From, "to", entry.To, "term", entry.Term, "outcome", entry.Outcome)
	}
	return err
}

// hindrance is why the loss of a flow's source is left to a person, if it is.
func (w *Watch) hindrance(f move.Flow) error {
	policy := w.Topology.Policy.Failover
	switch {
	case policy.FromKafka != regions.Automatic:
		return errors.New("a failover waits for a person, since failover.from_kafka is manual")
	case policy.StrandAsync == regions.Never:
		return errors.New("a failover waits for a person, since failover.strand_async is never")
	case !f.Target.Kept:
		return fmt.Errorf("%s cannot take over", f.Target.Name)
	case f.Target.Hold != nil && f.Target.Hold.State == ledger.HandedOver:
		// Only a person's failover outranks that promotion. Ours would share its term.
		return fmt.Errorf("a failover waits for a person, since a switchover may have promoted %s", f.Source.Name)
	case len(f.Partitions) == 0:
		return fmt.Errorf("a failover waits for a person, since no topic was being copied to %s", f.Target.Name)
	}
	if doubtful := pair.Doubtful(f); len(doubtful) > 0 {
		return fmt.Errorf("a failover waits for a person, since %s has no sound copy of %s", f.Target.Name, doubtful[0])
	}
	for _, p := range f.Partitions {
		switch {
		case p.Head == nil || p.Head.Series == 0 || (p.Head.Fault != nil && p.Head.Fault.Since.Before(w.since.Add(-copiedWithin))):
			return fmt.Errorf("a failover waits for a person, since %s was not being copied", p.Partition)
		case w.since.Sub(p.AsOf) > copiedWithin:
			return fmt.Errorf("a failover waits for a person, since no worker knows how far %s is behind", p.Partition)
		case p.Head.Fault == nil && f.At.Sub(p.AsOf) < missAfter/2:
			return errors.New("yet a worker still reaches it")
		}
	}
	return w.allowed(f.Sight)
}

// allowed is asked again within the promotion's edit, so that a pause either comes first or comes too late.
func (w *Watch) allowed(s move.Sight) error {
	pause, pauseErr := s.Pause()
	history, err := s.History()
	switch {
	case pauseErr != nil || err != nil:
		return errors.Join(pauseErr, err)
	case s.Source.Down == nil:
		return errors.New("yet it has just come back")
	case pause != nil:
		return fmt.Errorf("automatic failover was paused by %s", pause.Who)
	}
	for _, e := range history {
		if until := e.At.Add(w.Topology.Policy.Failover.CoolDown); e.Stranding != nil && time.Now().Before(until) {
			return fmt.Errorf("the cool-down lasts until %s", until.UTC().Format(time.TimeOnly+"Z"))
		}
	}
	return nil
}
