package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/failover/internal/page"
	"github.com/holdfast/holdfast/failover/internal/trend"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// maxEvents is how much of the history the page shows.
	maxEvents = 20
	// typingPatience is how long a search waits for a fresh table before the last one will do.
	typingPatience = 200 * time.Millisecond
)

var errNoAnswer = errors.New("the controller has not found out yet; try again shortly")

// PageAddresses lists where the controllers serve the on-call page.
func PageAddresses(t *regions.Topology) []string {
	var addresses []string
	for _, c := range t.Controllers() {
		addresses = append(addresses, page.Address(t, c))
	}
	return addresses
}

// board is what a controller puts on the page. It words the status that every other route gives.
type board struct {
	topology *regions.Topology
	name     string
	store    *metadata.Store
	latest   *latest
	// watch is nil unless the group is a pair.
	watch  *pairWatch
	trend  *trend.Recorder
	topics *shared[page.Listing[page.Topic]]
	groups *shared[page.Listing[page.Group]]
	// lag is the last that watchLag measured.
	lag atomic.Pointer[int64]
}

func newBoard(ctx context.Context, watch *pairWatch, latest *latest) *board {
	b := &board{topology: watch.Topology, name: watch.Name, store: watch.store, latest: latest}
	standing, topics := b.standing, b.listTopics
	if watch.pair != nil {
		b.watch = watch
		standing, topics = (&pairMeter{watch: watch}).standing, b.listPairTopics
	}
	b.trend, b.topics, b.groups = trend.New(b.topology, standing), share(ctx, statusReuse, topics), share(ctx, statusReuse, b.listGroups)
	return b
}

func (b *board) routes() serve.Routes { return page.Routes(b.topology, b) }

func (b *board) Overview(ctx context.Context) (o page.Overview, err error) {
	var history []page.Event
	if b.watch != nil {
		s, err := b.latest.pairStatus.await(ctx)
		if err != nil {
			return o, err
		}
		o, history = pairOverview(b.topology, s), b.pairEvents()
	} else {
		s, err := b.latest.status.await(ctx)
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

func (b *board) Topics(ctx context.Context) (page.Listing[page.Topic], error) {
	return b.topics.promptly(ctx)
}

func (b *board) Groups(ctx context.Context) (page.Listing[page.Group], error) {
	return b.groups.promptly(ctx)
}

func (s *shared[T]) promptly(ctx context.Context) (T, error) {
	briefly, cancel := context.WithTimeout(ctx, typingPatience)
	defer cancel()
	if value, err := s.await(briefly); err == nil {
		return value, nil
	}
	return s.await(ctx)
}

func (s *shared[T]) await(ctx context.Context) (value T, err error) {
	if found := s.get(ctx); found != nil {
		return *found, nil
	}
	return value, errNoAnswer
}

func events(entries []Entry) []page.Event {
	all := make([]page.Event, len(entries))
	for i, e := range entries {
		if all[i].Entry = e; e.Stranding == nil {
			continue
		}
		all[i].Cost = nothingStranded
		if n := e.Stranding.Partitions; n > 0 {
			all[i].Cost = fmt.Sprintf("Records of %s may be stranded in %s.", howMany(n, "partition"), e.From)
		}
		if n := e.Stranding.Unmirrored; n > 0 {
			all[i].Cost += fmt.Sprintf(" Not mirrored, and so emptied: %s.", howMany(n, "partition"))
		}
	}
	return all
}
