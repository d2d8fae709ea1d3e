package promote

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/failover/internal/balance"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// rebuildEvery is the most often that a cluster is searched for the replicas of a broker that is gone.
	rebuildEvery = 5 * time.Second
	// recordLimit bounds the wait for the history, which holds up the loop.
	recordLimit = 2 * time.Second
)

// absences is since when this controller has seen each session of a broker down.
type absences struct {
	since map[decide.Member]time.Time
	next  time.Time
}

// watch is for every controller, so that a new elected one does not begin the wait again.
func (a *absences) watch(v *metadata.View, t *regions.Topology, now time.Time) {
	before := a.since
	a.since = make(map[decide.Member]time.Time)
	for _, b := range t.Brokers() {
		if m := sessionOf(v, stream.BrokerID(b.ID)); !v.Live(m.Broker) {
			if a.since[m] = before[m]; before[m].IsZero() {
				a.since[m] = now
			}
		}
	}
}

func sessionOf(v *metadata.View, id stream.BrokerID) decide.Member {
	return decide.Member{Broker: id, Session: v.Broker(id).Session}
}

// rebuild moves the replicas of a broker that has been down for the policy's delay, as far as others can take them.
func (c *Controller) rebuild(ctx context.Context, v *metadata.View, now time.Time) error {
	after := c.Topology.Policy.Topics.RebuildAfter
	if now.Before(c.absences.next) {
		return nil
	}
	overdue := func(id stream.BrokerID) bool {
		since, down := c.absences.since[sessionOf(v, id)]
		return down && now.Sub(since) >= after
	}
	for _, cluster := range c.Topology.Clusters() {
		if !slices.ContainsFunc(cluster.Brokers, func(b regions.Broker) bool { return overdue(stream.BrokerID(b.ID)) }) {
			continue
		}
		c.absences.next = now.Add(min(rebuildEvery, after))
		gone, writes := planRebuild(v, cluster, overdue)
		if len(writes) == 0 {
			continue
		}
		if err := c.Store.Apply(ctx, writes...); err != nil {
			return err
		}
		recording, cancel := context.WithTimeout(ctx, recordLimit)
		defer cancel()
		return c.Store.Record(recording, decide.Entry{
			At: now, Action: decide.ActionRebuild, Who: c.Name, Why: fmt.Sprintf("broker %d has been down for %v", gone, after),
			Detail: fmt.Sprintf("%d of its replicas move to other brokers of %s", len(writes), cluster.Name),
		})
	}
	return nil
}

// planRebuild does nothing while a second broker with replicas is down. That is more likely an outage that
// will end, and the rest may not have room for it all.
func planRebuild(v *metadata.View, cluster regions.Region, overdue decide.Alive) (gone stream.BrokerID, writes []decide.Write) {
	layout := balance.LayoutOf(v.View, cluster, func(id stream.BrokerID) bool { return overdue(id) || v.Posting(id).Drained })
	var down []stream.BrokerID
	for _, c := range layout.Copies {
		for _, id := range c.Goal() {
			if !v.Live(id) && !slices.Contains(down, id) {
				down = append(down, id)
			}
		}
	}
	if len(down) != 1 || !overdue(down[0]) {
		return stream.NoBroker, nil
	}
	for i, placed := range balance.Evacuate(layout.Holders, layout.Holdings) {
		c, to := layout.Copies[i], stream.BrokerIDs(placed)
		if !slices.Contains(decide.Without(c.Goal(), to), down[0]) || !decide.Rebuildable(v.View, c) {
			continue
		}
		var rate int64
		if c.Move != nil {
			rate = c.Move.Rate
		}
		if w, err := decide.Reassign(v.View, c, to, rate); err == nil {
			w.Guards = append(w.Guards, v.Same(decide.ElectedKey), v.Same(decide.BrokerKey(down[0])))
			writes = append(writes, w)
		}
	}
	return down[0], writes
}
