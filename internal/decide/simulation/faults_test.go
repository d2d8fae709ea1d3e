package simulation

import (
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// controller runs the real planner on probes that lag, and sometimes lie.
type controller struct {
	watcher
	w       *world
	planner decide.Controller
	awake   bool
}

func (c *controller) wake() { c.wakeIn(c.w.upTo(200 * time.Millisecond)) }

func (c *controller) wakeIn(d time.Duration) {
	if !c.awake {
		c.awake = true
		c.w.after(d, c.step)
	}
}

func (c *controller) step() {
	w, v := c.w, c.view
	if c.awake = false; v.Revision() == 0 {
		return
	}
	if !w.stormy() {
		c.planner.PreferAfter = 0 // So that the run comes to rest.
	}
	var seen decide.Report
	for _, b := range w.brokers {
		m := decide.Member{Broker: b.id, Session: v.Broker(b.id).Session}
		if b.session != 0 && b.session == m.Session && w.now >= max(b.isolatedUntil, b.slanderedUntil) {
			seen.Up = append(seen.Up, m)
		} else {
			seen.Down = append(seen.Down, m)
		}
	}
	reports := decide.Reports{"one site": seen, "another": seen}
	c.planner.Watch(v, reports)
	writes, stuck := c.planner.Plan(v, reports, w.clock())
	for _, write := range writes {
		w.submit(&c.watcher, write)
	}
	if len(writes) > 0 || stuck != nil || w.now < 20*time.Second {
		c.wakeIn(w.upTo(2 * time.Second))
	}
}

// A fault lasts until the given time, or is undone then.
type fault struct {
	name string
	do   func(w *world, victims []*broker, until decide.Tick)
}

var faults = []fault{
	{"crash", each(func(b *broker, until decide.Tick) { b.crash(); b.w.at(until, b.start) })},
	{"shut down", each(func(b *broker, until decide.Tick) {
		if write, ok := decide.Leave(b.view, b.self()); ok && b.session != 0 {
			b.w.submit(&b.watcher, write)
			b.w.at((b.w.now+until)/2, func() { b.crash(); b.w.at(until, b.start) })
		}
	})},
	{"wipe", each(func(b *broker, until decide.Tick) { b.wipe(); b.w.at(until, b.start) })},
	{"damage", each(func(b *broker, until decide.Tick) {
		if len(b.replicas) > 0 {
			b.damage(b.replicas[0].copy.ID)
			b.w.at(until, b.start)
		}
	})},
	{"isolate", each(func(b *broker, until decide.Tick) { b.isolatedUntil = until })},
	{"blind", each(func(b *broker, until decide.Tick) { b.blindUntil = until })},
	{"slander", each(func(b *broker, until decide.Tick) { b.slanderedUntil = until })},
	{"depose unawares", each(func(b *broker, until decide.Tick) { b.slanderedUntil, b.blindUntil = until, until })},
	{"cut the WAN", func(w *world, _ []*broker, until decide.Tick) {
		for pair := range w.wanCutUntil {
			if len(w.regions) == 2 || w.chance(0.6) {
				w.wanCutUntil[pair] = until
			}
		}
	}},
	{"stop etcd", func(w *world, _ []*broker, until decide.Tick) { w.etcdAwayUntil = until }},
	{"delay a controller", func(w *world, _ []*broker, until decide.Tick) { w.controllers[0].blindUntil = until }},
	{"add a partition", func(w *world, _ []*broker, _ decide.Tick) { w.addPartition() }},
	{"create a topic", func(w *world, _ []*broker, _ decide.Tick) {
		if len(w.view().Topics()) < 2 {
			w.createTopic()
		}
	}},
}

var operations = []fault{
	{"force a promotion", func(w *world, _ []*broker, _ decide.Tick) { w.force() }},
	{"switch over", func(w *world, _ []*broker, until decide.Tick) { w.switchOver(until) }},
	{"alter a topic", func(w *world, _ []*broker, _ decide.Tick) { w.alter() }},
}

func each(do func(*broker, decide.Tick)) func(*world, []*broker, decide.Tick) {
	return func(_ *world, victims []*broker, until decide.Tick) {
		for _, b := range victims {
			do(b, until)
		}
	}
}

// plan schedules this run's faults, drawn from some of the kinds, and its producers.
func (w *world) plan() {
	kinds := w.rng.Perm(len(faults))[:2+w.rng.IntN(len(faults)-1)]
	moving := w.chance(0.4)
	for range 3 + w.rng.IntN(20) {
		w.at(time.Duration(w.rng.Int64N(int64(storm))), func() {
			fault, victims, until := faults[kinds[w.rng.IntN(len(kinds))]], []*broker{w.anyBroker()}, w.now+w.upTo(16*time.Second)
			if w.operated && w.chance(0.4) {
				fault = operations[w.rng.IntN(len(operations))]
			}
			if w.regrouped && w.chance(0.25) {
				w.regroup(victims[0].region)
			}
			if moving && w.chance(0.5) {
				w.reassign(victims[0].region)
			}
			if w.chance(0.35) {
				victims = w.anyRegion()
			}
			w.trace("fault:", fault.name, len(victims), "from broker", victims[0].id, "until", until)
			w.counts.faults++
			w.produce() // So that something is in flight.
			w.after(w.upTo(60*time.Millisecond), func() {
				fault.do(w, victims, max(until, w.now))
				w.linksChanged()
				w.at(max(until, w.now), w.linksChanged)
			})
		})
	}
	for range 80 {
		w.at(time.Duration(w.rng.Int64N(int64(storm))), w.produce)
	}
}

// produce writes to every broker that believes it leads: some client may believe so too.
func (w *world) produce() {
	for _, b := range w.brokers {
		for _, r := range b.replicas {
			if r.leader == nil || !r.active || !r.leader.Writable(w.now) {
				continue
			}
			// Some writers, as the group coordinator, do not ask for room.
			if records := 1 + w.rng.Int32N(3); r.leader.Room(records, w.now) || w.chance(0.2) {
				next := record{base: r.log.end(), end: r.log.end() + stream.Offset(records), epoch: r.epoch(), value: w.next()}
				if next.transactional = r.copy.Topic.Protection != decide.None && w.chance(0.05); next.transactional {
					r.leader.Transacted(next.end)
				}
				r.append(next)
			}
			r.step()
		}
	}
}
