package simulation

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// What a person may do, at any moment and on a stale view.

// promotion is of the drain's target or, without one, of either standby.
func (w *world) promotion(v decide.View, loss decide.Loss) (decide.Write, error) {
	target := v.Drain().To
	if standbys := v.Standbys(); len(standbys) == 1 {
		target = standbys[0]
	} else if loss != decide.LossNone {
		target = w.anyStandby(v)
	}
	return decide.Promote(v, decide.Promotion{Target: target, Loss: loss, At: w.clock()}, v.Live)
}

func (w *world) force() {
	if c := w.controllers[0]; c.view.Reign().Term > 0 {
		if write, err := w.promotion(c.view, decide.LossOutOfSync); err == nil {
			w.submit(&c.watcher, write)
		}
	}
}

// switchOver begins a drain, tries to promote until the given time, and then rolls back.
func (w *world) switchOver(until decide.Tick) {
	if w.view().Drain().ID != 0 || len(w.view().Standbys()) == 0 {
		return
	}
	drain, c := decide.Drain{ID: w.next(), To: w.anyStandby(w.view())}, w.controllers[0]
	w.commit(decide.Write{Changes: []decide.Change{{Key: decide.DrainKey, Value: drain}}})
	var try func()
	try = func() {
		switch {
		case w.view().Drain() != drain:
		case w.now >= until:
			w.commit(decide.Write{Changes: []decide.Change{{Key: decide.DrainKey}}})
		default:
			if c.view.Drain() == drain {
				if write, err := w.promotion(c.view, decide.LossNone); err == nil {
					w.submit(&c.watcher, write)
				}
			}
			w.produce()
			w.after(w.upTo(time.Second), try)
		}
	}
	try()
}

func (w *world) alter() {
	c := w.controllers[0]
	if topics := c.view.Topics(); len(topics) > 0 {
		t := topics[w.rng.IntN(len(topics))]
		if write, err := decide.AlterTopic(c.view, t, decide.Settings{Mirroring: w.anyMirroring(), MinInSync: 1 + w.rng.IntN(3)}); err == nil {
			w.submit(&c.watcher, write)
		}
	}
}

func (w *world) addPartition() {
	c := w.controllers[0]
	if topics := c.view.Topics(); len(topics) > 0 && topics[0].Partitions() < maxPartitions {
		w.submit(&c.watcher, decide.AddPartitions(c.view, topics[0], w.oneMore(topics[0].Replicas)))
	}
}

func (w *world) anyMirroring() decide.Mirroring {
	m := decide.Mirroring{Protection: decide.Sync, MaxStranded: 1 << w.rng.IntN(7)}
	if w.operated {
		m.Protection = []decide.Protection{decide.Sync, decide.Async, decide.Async, decide.None}[w.rng.IntN(4)]
		m.MaxLag = time.Duration(w.rng.IntN(2)) * time.Second
	}
	return m
}

// rescue forces a promotion where the controller rightly will not: the active has lost data for
// good, and no standby protects it. If there is none at all, it adds one first.
func (w *world) rescue() {
	v := w.view()
	active := v.Reign().Active
	if !decide.Lost(v, active, norm, func(stream.BrokerID) bool { return true }) || decide.Protected(v, v.Live) {
		return
	}
	if w.counts.rescues++; len(v.Standbys()) == 0 {
		w.regroup(w.regions[(slices.Index(regions, active)+1)%len(w.regions)])
		w.runUntil(w.now + calm/4)
	}
	w.force()
}
