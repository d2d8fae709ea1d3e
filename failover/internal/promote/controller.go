// Package promote is the controller's loop: it takes over when the elected controller is gone and,
// while elected, writes what package decide plans, from elections up to the promotion of a region.
package promote

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/failover/internal/detect"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/failpoint"
	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// The loop acts on every new view and report. These are for what only time changes.
	troubledPause = time.Second
	healthyPause  = 5 * time.Second
	// takeOverPause slows two controllers that cannot see each other, and so keep taking over.
	takeOverPause = 2 * time.Second
	// writesPerLook keeps thousands of elections from holding up the answer to a loss that comes meanwhile.
	writesPerLook = 1024
)

// Controller is one site's controller.
type Controller struct {
	Topology *regions.Topology
	Name     string
	Store    *metadata.Store
	Detector *detect.Detector
	Logger   *slog.Logger

	planner     decide.Controller
	absences    absences
	electedLast time.Time
	// outdated is closed once the reports of the present step have changed, and wrote is set once that has written.
	outdated <-chan struct{}
	wrote    bool
	// trouble is the last thing that was logged as wrong, so that it is said once.
	trouble string
	// outOfSync has the standbys that had an exception in the last view.
	outOfSync map[string]bool
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	policy := c.Topology.Policy
	c.planner = decide.Controller{
		Name: c.Name, Block: policy.OnStandbyLoss == regions.Block, NeverStrand: policy.Failover.StrandAsync == regions.Never,
		Norm:     decide.Norm{Replicas: policy.Topics.ReplicationFactor, MinInSync: policy.Topics.MinInSyncReplicas},
		CoolDown: policy.Failover.CoolDown, PreferAfter: policy.Topics.PreferredLeaderAfter, Started: time.Now(),
	}
	clusters := follow.Derived(c.Topology, func(t *regions.Topology, _ []decide.Cluster) []decide.Cluster { return reach.Clusters(t) })
	c.outOfSync = make(map[string]bool)
	var proving sync.WaitGroup
	defer proving.Wait()
	proving.Go(func() { c.prove(ctx) })
	for ctx.Err() == nil {
		v := c.Store.View()
		c.planner.Clusters = clusters()
		reports, changed := c.Detector.Reports()
		c.outdated, c.wrote = changed, false
		pause := c.step(ctx, v, reports)
		if c.wrote && c.Store.View() != v {
			continue
		}
		waiting, cancel := context.WithTimeout(ctx, max(pause, v.Rest()))
		c.Store.AwaitChange(waiting, v, changed)
		cancel()
	}
}

// step does what the view and the reports call for, and says how soon to look again regardless.
func (c *Controller) step(ctx context.Context, v *metadata.View, reports decide.Reports) time.Duration {
	c.planner.Watch(v.View, reports)
	c.noteReturns(v)
	c.absences.watch(v, c.Topology, time.Now())
	if len(c.Topology.Controllers()) > 1 && reports.Isolated(c.Name) {
		return healthyPause
	}
	if elected := v.Elected(); elected != c.Name {
		known := slices.ContainsFunc(c.Topology.Controllers(), func(other regions.Controller) bool { return other.Name == elected })
		if known && !reports.Deserted(elected) {
			return healthyPause
		}
		if time.Since(c.electedLast) >= takeOverPause {
			c.note(ctx, c.apply(ctx, decide.TakeOver(v.View, c.Name)))
			if c.Store.View().Elected() == c.Name {
				c.electedLast = time.Now()
			}
		}
		return metadata.RetryAfter
	}
	if len(c.planner.Clusters) == 0 {
		return healthyPause
	}
	if spec, missing := MissingInternal(v); missing {
		// The canary's comes first, so that no topic appears after a new group has said that it is ready.
		if c.Topology.HasCanary() && v.Topic(stream.CanaryTopic) == nil {
			spec = canarySpec(c.Topology)
		}
		c.note(ctx, c.createInternal(ctx, v, spec))
		return metadata.RetryAfter
	}

	c.planner.Place = metadata.Placement{View: v}.Placer(c.Topology)
	writes, stuck := c.planner.Plan(v.View, reports, time.Now())
	if len(writes) == 0 {
		if stuck == nil && c.calm(v) {
			stuck = c.tendCanary(ctx, v)
		}
		if stuck == nil {
			stuck = c.rebuild(ctx, v, time.Now())
		}
		c.note(ctx, stuck)
		if _, operating := v.Operation(); operating {
			return metadata.RetryAfter // It has a deadline.
		}
		if stuck != nil || len(reports[c.Name].Down) > 0 {
			return troubledPause
		}
		return min(healthyPause, c.planner.PreferAfter)
	}
	// The writes are safe from any controller. This only keeps a deposed one's old probes from acting.
	for i := range writes {
		writes[i].Guards = append(writes[i].Guards, v.Same(decide.ElectedKey))
	}
	if err := c.apply(ctx, writes...); err != nil {
		c.note(ctx, err)
	}
	return metadata.RetryAfter
}

// noteReturns ends the story of a failover or a drop. No write does, since each leader admits its own partitions.
func (c *Controller) noteReturns(v *metadata.View) {
	for _, region := range v.Regions() {
		_, excepted := v.AnyException(region)
		standby := region != v.Active()
		if c.outOfSync[region] && standby && !excepted && v.Elected() == c.Name {
			c.Logger.Info("standby is in sync again", "standby", region, "term", v.Term())
		}
		c.outOfSync[region] = standby && excepted
	}
}

// crashPoints has, by a write's event, the failpoints before and after it.
var crashPoints = map[string]struct{ before, after string }{
	decide.EventElected:  {after: failpoint.AfterTakeOver},
	decide.EventDown:     {failpoint.BeforeMarkDown, failpoint.AfterMarkDown},
	decide.EventPromoted: {failpoint.BeforePromotion, failpoint.AfterPromotion},
	decide.EventItemized: {before: failpoint.WhileItemizing},
}

func (c *Controller) apply(ctx context.Context, writes ...decide.Write) error {
	points := crashPoints[writes[0].Event]
	failpoint.Crash(c.Name, points.before)
	defer failpoint.Crash(c.Name, points.after)
	c.wrote = true
	for some := range slices.Chunk(writes, writesPerLook) {
		if err := c.Store.Apply(ctx, some...); err != nil {
			return err
		}
		select {
		case <-c.outdated:
			return nil // The next step plans the rest, if they are still due.
		default:
		}
	}
	return nil
}

func (c *Controller) createInternal(ctx context.Context, v *metadata.View, spec metadata.TopicSpec) error {
	topic, err := metadata.NewTopic(c.Topology, spec)
	if err != nil {
		return err
	}
	return c.Store.Apply(ctx, decide.CreateTopic(v.View, &topic))
}

func (c *Controller) note(ctx context.Context, err error) {
	switch {
	case err == nil:
		c.trouble = ""
	case err.Error() != c.trouble && ctx.Err() == nil:
		c.trouble = err.Error()
		c.Logger.Error("the controller cannot act", "reason", err, "see", runbookFor(err))
	}
}

func runbookFor(trouble error) string {
	switch {
	case errors.Is(trouble, metadata.ErrUnavailable):
		return "holdfast runbook etcd-quorum-loss"
	case errors.Is(trouble, decide.ErrOutOfSync), errors.Is(trouble, decide.ErrNeverStrand):
		return "holdfast runbook forced-failover"
	}
	return "holdfast runbook zone-loss"
}
