package simulation

import (
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// ledger is what clients have been told of one partition.
type ledger struct {
	// acked is the longest prefix that any leader has made visible.
	acked   []record
	leaders []*leadership
}

type leadership struct {
	seat      decide.Seat
	epoch     stream.Epoch
	inherited []record
	visible   stream.Offset
}

func hasPrefix(log, prefix []record) bool {
	return len(log) >= len(prefix) && slices.Equal(log[:len(prefix)], prefix)
}

func (w *world) began(r *replica) {
	l := w.ledgers[r.copy.ID]
	for _, other := range l.leaders {
		earlier := other.seat.Term < r.seat.Term || (other.seat.Term == r.seat.Term && other.seat.Fence < r.seat.Fence)
		if other.epoch == r.epoch() || earlier != (other.epoch < r.epoch()) {
			w.fail("epochs do not rise: %v has %d, and %v has %d", other.seat, other.epoch, r.seat, r.epoch())
		}
	}
	l.leaders = append(l.leaders, &leadership{seat: r.seat, epoch: r.epoch(), inherited: r.log.records})
	w.checkLeaders(l)
}

func (w *world) shown(r *replica) {
	l, shown := w.ledgers[r.copy.ID], r.log.records[:r.visible]
	w.trace("broker", r.b.id, "acknowledges", r.copy.Topic.Name, "below", r.visible)
	if !hasPrefix(l.acked, shown) {
		if !hasPrefix(shown, l.acked) {
			w.fail("one offset has two messages: broker %d shows %v after %v", r.b.id, shown, l.acked)
		}
		w.counts.acked += len(shown) - len(l.acked)
		l.acked = shown
	}
	l.leaders[slices.IndexFunc(l.leaders, func(x *leadership) bool { return x.seat == r.seat })].visible = r.visible
	w.checkLeaders(l)
	w.checkCopies()
}

// checkLeaders holds that a leader begins with all that any earlier one ever acknowledges.
func (w *world) checkLeaders(l *ledger) {
	for _, later := range l.leaders {
		for _, earlier := range l.leaders {
			if earlier.epoch < later.epoch && !hasPrefix(later.inherited, l.acked[:earlier.visible]) {
				w.fail("an ack is lost: %v acknowledged below %d, and %v began without that", earlier.seat, earlier.visible, later.seat)
			}
		}
	}
}

// checkCopies holds that every replica that etcd would let lead, now or after a promotion, has every
// acknowledged record on disk. That finds a fault without waiting for the crash that would show it.
func (w *world) checkCopies() {
	v := w.view()
	for _, region := range regions {
		for c := range v.Copies(region) {
			acked := w.ledgers[c.ID].acked
			if len(acked) == 0 || (region != v.Reign().Active && v.OutOfSync(region, c.ID)) {
				continue
			}
			if len(c.ISR) < c.Topic.MinInSync {
				w.fail("%s counts as in sync with the ISR %v, and records have been acknowledged", region, c.ISR)
			}
			for _, m := range v.Intact(c, func(id stream.BrokerID) bool { return !w.brokers[id].lossUntold }) {
				if log := w.brokers[m.Broker].log(c.ID); !hasPrefix(log.records[:log.durable], acked) {
					w.fail("broker %d of %s could lead %s, and has synced only %d of %d acknowledged records, or others",
						m.Broker, region, c.Topic.Name, log.durable, len(acked))
				}
			}
		}
	}
}

// checkRecovery holds that service and protection return once the faults stop.
func (w *world) checkRecovery() {
	v := w.view()
	active := v.Reign().Active
	standby := regions[1-slices.Index(regions, active)]
	if decide.Lost(v, active, norm, v.Live) && decide.Protects(v, standby, v.Live) != nil {
		w.counts.stuck++ // Both clusters lost data. That is for a person to settle.
		return
	}
	if err := decide.Protects(v, standby, v.Live); err != nil {
		w.fail("%s does not come back into sync: %v", standby, err)
	}
	for c := range v.Copies(active) {
		acked := w.ledgers[c.ID].acked
		if len(acked) == 0 || acked[len(acked)-1].value <= w.calmSerial {
			w.fail("%s takes no writes after the faults have stopped", c.Topic.Name)
		}
		for _, b := range w.brokers {
			r := b.replica(c.ID)
			if !slices.Equal(r.log.records, acked) || len(v.Intact(r.copy, v.Live)) != 3 {
				w.fail("broker %d does not converge on %s: it has %d of %d records, and the ISR is %v", b.id, c.Topic.Name, r.log.end(), len(acked), r.copy.ISR)
			}
			if r.leader != nil && (!r.leader.Quiet() || !r.leader.Settled()) {
				w.fail("broker %d does not come to rest on %s", b.id, c.Topic.Name)
			}
		}
	}
}
