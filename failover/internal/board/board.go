// Package board words a group's state for the on-call page, which package page serves.
//
// It words the status that every other route gives, so the page never disagrees with a command. A page is green
// only if nothing waits for a person.
package board

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/failover/internal/latest"
	"github.com/holdfast/holdfast/failover/internal/page"
	"github.com/holdfast/holdfast/failover/internal/pairwatch"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/failover/internal/trend"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// maxEvents is how much of the history the page shows.
const maxEvents = 20

// Board is what one controller puts on the page.
type Board struct {
	topology *regions.Topology
	name     string
	store    *metadata.Store
	latest   *latest.Answers
	// watch is nil unless the group is a pair.
	watch  *pairwatch.Watch
	trend  *trend.Recorder
	topics *latest.Shared[page.Listing[page.Topic]]
	groups *latest.Shared[page.Listing[page.Group]]
	// lag is the last that watchLag measured.
	lag atomic.Pointer[int64]
}

// New works until ctx ends. watch is nil unless the group is a pair.
func New(ctx context.Context, g *reach.Group, name string, answers *latest.Answers, watch *pairwatch.Watch) *Board {
	b := &Board{topology: g.Topology, name: name, store: g.Store, latest: answers, watch: watch}
	standing, topics := b.standing, b.listTopics
	if watch != nil {
		standing, topics = (&pairMeter{watch: watch}).standing, b.listPairTopics
	}
	b.trend, b.topics, b.groups = trend.New(b.topology, standing), latest.Share(ctx, latest.StatusReuse, topics), latest.Share(ctx, latest.StatusReuse, b.listGroups)
	return b
}

// Overview is part of [page.Source].
func (b *Board) Overview(ctx context.Context) (o page.Overview, err error) {
	var history []page.Event
	if b.watch != nil {
		s, err := b.latest.PairStatus.Await(ctx)
		if err != nil {
			return o, err
		}
		o, history = pairOverview(b.topology, s), b.pairEvents()
	} else {
		s, err := b.latest.Status.Await(ctx)
		if err != nil {
			return o, err
		}
		entries := b.store.View().History()
		o, history = overview(b.topology, s, entries), events(entries)
	}
	o.Earlier = max(len(history)-maxEvents, 0)
	o.History = history[o.Earlier:]
	slices.Reverse(o.History)
	for _, c := range b.topology.Controllers() {
		o.Controllers = append(o.Controllers, page.Controller{Name: c.Name, Address: page.Address(b.topology, c), Self: c.Name == b.name})
	}
	o.Samples, o.SampleSeconds, o.Now = b.trend.Samples(), trend.Every.Seconds(), time.Now().UTC()
	return o, nil
}

// Topics is part of [page.Source].
func (b *Board) Topics(ctx context.Context) (page.Listing[page.Topic], error) {
	return b.topics.ForSearch(ctx)
}

// Groups is part of [page.Source].
func (b *Board) Groups(ctx context.Context) (page.Listing[page.Group], error) {
	return b.groups.ForSearch(ctx)
}

func events(entries []decide.Entry) []page.Event {
	all := make([]page.Event, len(entries))
	for i, e := range entries {
		if all[i].Entry = e; e.Stranding == nil {
			continue
		}
		all[i].Cost = nothingStranded
		if n := e.Stranding.Partitions; n > 0 {
			all[i].Cost = fmt.Sprintf("Records of %s may be stranded in %s.", tally.HowMany(n, "partition"), e.From)
		}
		if n := e.Stranding.Unmirrored; n > 0 {
			all[i].Cost += fmt.Sprintf(" Not mirrored, and so emptied: %s.", tally.HowMany(n, "partition"))
		}
	}
	return all
}
