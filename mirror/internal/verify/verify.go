// Package verify compares a group's active logs with each standby's, by checksums that the leaders
// compute, so that no record crosses between the regions. It changes nothing.
//
// Logs are compared batch by batch (batches.go), by each key's latest value where compaction has
// rewritten them (keys.go), and then by where they start (starts.go). A verdict is final only if a view
// that was read afterwards shows that those who answered were still the leaders.
package verify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/verdict"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// comparedAtOnce is how many partitions are compared at a time.
	comparedAtOnce = 16
	// compareAgainAfter is the pause before the partitions that are not settled get another look.
	compareAgainAfter = 200 * time.Millisecond
	// askLimit is how long etcd, or a broker, has to answer.
	askLimit = 5 * time.Second
)

// Verifier makes one pass at a time, and remembers what it has found equal.
type Verifier struct {
	topology *regions.Topology
	store    *metadata.Store
	brokers  map[stream.BrokerID]*summer
	known    map[copyOf]*agreement
}

// copyOf is a partition of the nth standby. Which region that is may change with a promotion.
type copyOf struct {
	id  stream.Partition
	nth int
}

// agreement is how far a partition is known to be equal. A promotion or a new incarnation voids it.
type agreement struct {
	standby     string
	term        stream.Term
	incarnation stream.Incarnation
	end         stream.Offset
	// goal is what the active had committed at this pass's first look, or -1.
	goal  stream.Offset
	bytes int64
	// start is where the active started at that look. The standby has been linked, and below
	// trimDue, since trimDueSince.
	start, trimDue stream.Offset
	trimDueSince   time.Time
}

var errNoStandby = errors.New("the group has one cluster, so there is no standby to compare it with")

// New connects on first use.
func New(t *regions.Topology) (*Verifier, error) {
	if len(t.Clusters()) < 2 {
		return nil, errNoStandby
	}
	store, err := metadata.Open(t, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	v := &Verifier{topology: t, store: store, brokers: make(map[stream.BrokerID]*summer)}
	for _, b := range t.Brokers() {
		v.brokers[stream.BrokerID(b.ID)] = newSummer(b, t.Identity())
	}
	return v, nil
}

// Close ends the connections to etcd.
func (v *Verifier) Close() { v.store.Close() }

// Verify makes one pass. The error is for one that could not be made, and that has not passed.
func (v *Verifier) Verify(ctx context.Context, o verdict.Options) (verdict.Verification, error) {
	report := verdict.Verification{Full: !o.OnlyNew || v.known == nil, Partitions: []verdict.Comparison{}}
	view, err := v.read(ctx)
	if err != nil {
		return report, err
	}
	pending, err := v.begin(view, o)
	if err != nil {
		return report, err
	}
	all := slices.Clone(pending)
	for deadline := (time.Time{}); ; {
		v.compareAll(ctx, view, standbysIn(view, o), pending)
		// Only now can it be known that those who answered were still the leaders.
		if view, err = v.read(ctx); err != nil {
			return report, err
		}
		pending = slices.DeleteFunc(pending, func(p *partition) bool { return p.settle(view) })
		if deadline.IsZero() {
			deadline = time.Now().Add(o.Wait)
		}
		if len(pending) == 0 || !time.Now().Before(deadline) {
			break
		}
		select {
		case <-time.After(compareAgainAfter):
		case <-ctx.Done():
			return report, ctx.Err()
		}
	}

	report.Passed, report.Active, report.Standby, report.Term = true, view.Active(), strings.Join(standbysIn(view, o), ","), int(view.Term())
	for _, p := range all {
		if view.TopicByID(p.id.Topic) == nil && len(o.Topics) == 0 {
			continue // It was deleted meanwhile, and nobody asked for it.
		}
		report.Partitions = append(report.Partitions, p.Comparison)
		report.Passed, report.Bytes = report.Passed && !p.Verdict.Fails(), report.Bytes+p.known.bytes
	}
	return report, nil
}

func (v *Verifier) read(ctx context.Context) (*metadata.View, error) {
	asking, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	switch err := v.store.Refresh(asking); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, fmt.Errorf("etcd does not say who leads (%w); see holdfast runbook etcd-quorum-loss", err)
	case v.store.View().Term() == 0:
		return nil, errors.New("no controller has founded the group yet; see holdfast status")
	}
	return v.store.View(), nil
}

func standbysIn(view *metadata.View, o verdict.Options) []string {
	return slices.DeleteFunc(view.Standbys(), func(standby string) bool { return o.Standby != "" && standby != o.Standby })
}

// begin lists the pass's partitions, and forgets all others.
func (v *Verifier) begin(view *metadata.View, o verdict.Options) ([]*partition, error) {
	for _, name := range o.Topics {
		if view.Topic(name) == nil {
			return nil, fmt.Errorf("there is no topic %q; see holdfast topic list", name)
		}
	}
	standbys := standbysIn(view, o)
	if len(view.Standbys()) == 0 {
		return nil, errNoStandby
	} else if len(standbys) == 0 {
		return nil, fmt.Errorf("%q is no standby; choose %s", o.Standby, strings.Join(view.Standbys(), " or "))
	}
	var partitions []*partition
	known := make(map[copyOf]*agreement)
	for c := range view.Copies(view.Active()) {
		if !slices.Contains(o.Topics, c.Topic.Name) && (len(o.Topics) > 0 || c.Topic.Name == stream.CanaryTopic) {
			continue
		}
		for nth := range standbys {
			key := copyOf{c.ID, nth}
			a := v.known[key]
			if a == nil || !o.OnlyNew {
				a = new(agreement)
			}
			a.goal, a.bytes, known[key] = -1, 0, a
			partitions = append(partitions, &partition{Comparison: verdict.Comparison{Topic: c.Topic.Name, Partition: c.ID.Index}, id: c.ID, nth: nth, known: a, brokers: v.brokers})
		}
	}
	v.known = known
	return partitions, nil
}

func (v *Verifier) compareAll(ctx context.Context, view *metadata.View, standbys []string, partitions []*partition) {
	for _, b := range v.brokers {
		b.silent.Store(false)
	}
	actives, theirs := v.measure(ctx, view.Active()), make([]map[stream.Partition]measure.Partition, len(standbys))
	for nth, standby := range standbys {
		theirs[nth] = v.measure(ctx, standby)
	}
	var comparing errgroup.Group
	comparing.SetLimit(comparedAtOnce)
	for _, p := range partitions {
		t := view.TopicByID(p.id.Topic)
		if len(standbys) > 1 {
			p.Standby = standbys[p.nth]
		}
		switch {
		case p.nth >= len(standbys):
			p.conclude(verdict.Unchecked, "its region is no standby any more")
		case t == nil:
			p.conclude(verdict.Unchecked, "the topic was deleted")
		case t.Protection == decide.None:
			p.conclude(verdict.NotMirrored, "")
		default:
			p.look(view, t, standbys[p.nth])
			comparing.Go(func() error { p.compare(ctx, actives[p.id], theirs[p.nth][p.id]); return nil })
		}
	}
	_ = comparing.Wait() // Each error is in its verdict.
}

// measure spares the calls for partitions that have nothing new, and those to brokers that are silent.
func (v *Verifier) measure(ctx context.Context, region string) map[stream.Partition]measure.Partition {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	var addresses []string
	for _, b := range v.brokers {
		if b.Region == region {
			addresses = append(addresses, b.HTTP)
		}
	}
	return measure.Cluster(ctx, v.topology.Identity(), addresses)
}
