// Package detect finds out who is alive. Each controller probes every broker and every other
// controller, and tells those what it sees, so that no verdict rests on one site's network.
package detect

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Detector is one controller's eyes.
type Detector struct {
	topology *regions.Topology
	store    *metadata.Store
	hello    link.Hello

	mu sync.Mutex
	// brokers and controllers say whether each is up. One that is absent is unknown.
	brokers     map[decide.Member]bool
	controllers map[string]bool
	reports     map[string]decide.Report
	breakers    map[string]*breaker
	missed      decide.Absence
	changed     chan struct{}
}

// New returns the named controller's detector. The store's view must show a founded group.
func New(t *regions.Topology, name string, store *metadata.Store) *Detector {
	return &Detector{
		topology:    t,
		store:       store,
		hello:       link.Hello{Cluster: store.View().ClusterID(), Era: store.View().Era().String(), From: name, Role: link.Probe, Broker: stream.NoBroker},
		brokers:     make(map[decide.Member]bool),
		controllers: make(map[string]bool),
		reports:     make(map[string]decide.Report),
		breakers:    make(map[string]*breaker),
		changed:     make(chan struct{}),
	}
}

// Run probes, and answers the other controllers' probes on ln, until ctx ends.
func (d *Detector) Run(ctx context.Context, ln net.Listener, logger *slog.Logger) {
	var probes sync.WaitGroup
	defer probes.Wait()
	probes.Go(func() { follow.Each(ctx, d.topology, d.topology.Brokers, d.watchBroker) })
	probes.Go(func() { follow.Each(ctx, d.topology, d.others, d.watchController) })
	link.Serve(ctx, ln, d.topology.Identity(), d.hello, logger, func(conn *link.Conn) { d.report(ctx, conn) })
}

func (d *Detector) others() []regions.Controller {
	return slices.DeleteFunc(d.topology.Controllers(), func(c regions.Controller) bool { return c.Name == d.hello.From })
}

// forget leaves nothing of a server that is no longer probed.
func (d *Detector) forget(name string) {
	d.update(func() { delete(d.controllers, name); delete(d.reports, name); delete(d.breakers, name) })
}

// Reports has this controller's report and that of each other that answers, by name. The channel
// is closed when they change.
func (d *Detector) Reports() (decide.Reports, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	own := decide.Report{ReachesEtcd: d.store.Reachable(), Missed: d.missed}
	for broker, up := range d.brokers {
		if up {
			own.Up = append(own.Up, broker)
		} else {
			own.Down = append(own.Down, broker)
		}
	}
	for name, up := range d.controllers {
		if !up {
			own.DownControllers = append(own.DownControllers, name)
		}
	}
	// In a fixed order, so that a report that says the same reads the same.
	byID := func(a, b decide.Member) int { return int(a.Broker - b.Broker) }
	slices.SortFunc(own.Up, byID)
	slices.SortFunc(own.Down, byID)
	slices.Sort(own.DownControllers)

	reports := maps.Clone(d.reports)
	reports[d.hello.From] = own
	return reports, d.changed
}

// Miss tells the other controllers which cluster of a pair this one misses. The zero Absence is none.
func (d *Detector) Miss(a decide.Absence) {
	d.mu.Lock()
	same := d.missed == a
	d.mu.Unlock()
	if !same {
		d.update(func() { d.missed = a })
	}
}

func (d *Detector) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	close(d.changed)
	d.changed = make(chan struct{})
}

// watchBroker probes each session of a broker afresh, as it appears in the view.
func (d *Detector) watchBroker(ctx context.Context, b regions.Broker) {
	hello := d.hello
	hello.To = b.Name
	defer d.forget(b.Name)
	for ctx.Err() == nil {
		id := stream.BrokerID(b.ID)
		m := decide.Member{Broker: id, Session: d.store.View().Broker(id).Session}
		var known, wasUp bool
		see := func(up bool) {
			if !known || up != wasUp {
				known, wasUp = true, up
				d.update(func() { d.brokers[m] = up })
			}
		}
		var lag viewLag
		session, end := context.WithCancel(ctx)
		var probing sync.WaitGroup
		probing.Go(func() {
			probe{
				as:      d.topology.Identity(),
				address: b.Link,
				hello:   hello,
				breaker: d.newBreaker(b.Name),
				meant:   func(peer link.Hello) bool { return peer.Session == m.Session },
				up: func(beat link.Message) {
					if !d.store.Reachable() {
						lag = viewLag{} // Nobody can catch up while etcd is away.
					}
					see(!lag.stuck(beat.Revision, d.store.View().Changed(), time.Now()))
				},
				down: func() { see(false) },
			}.run(session)
		})
		_, _ = d.store.Wait(ctx, func(v *metadata.View) bool { return v.Broker(id).Session != m.Session }) // The loop checks ctx.
		end()
		probing.Wait()
		d.update(func() { delete(d.brokers, m) })
	}
}

func (d *Detector) watchController(ctx context.Context, c regions.Controller) {
	hello := d.hello
	hello.To = c.Name
	defer d.forget(c.Name)
	var down bool
	probe{
		as:      d.topology.Identity(),
		address: c.Link,
		hello:   hello,
		breaker: d.newBreaker(c.Name),
		up: func(m link.Message) {
			var report decide.Report
			if m.Kind == link.Report && json.Unmarshal(m.Data, &report) == nil {
				down = false
				d.update(func() { d.controllers[c.Name], d.reports[c.Name] = true, report })
			}
		},
		down: func() {
			if !down {
				down = true
				d.update(func() { d.controllers[c.Name] = false; delete(d.reports, c.Name) })
			}
		},
	}.run(ctx)
}

// report sends this controller's report whenever it changes, and heartbeats in between.
func (d *Detector) report(ctx context.Context, conn *link.Conn) {
	var sent []byte
	for beat := true; ctx.Err() == nil; {
		reports, changed := d.Reports()
		data, err := json.Marshal(reports[d.hello.From])
		switch {
		case err != nil:
		case !slices.Equal(data, sent):
			sent, err = data, conn.Tell(link.Message{Kind: link.Report, Data: data})
		case beat:
			err = conn.Tell(link.Message{Kind: link.Heartbeat})
		}
		if err != nil {
			return
		}
		select {
		case <-changed:
			beat = false
		case <-time.After(link.NextBeat()):
			beat = true
		case <-ctx.Done():
		}
	}
}
