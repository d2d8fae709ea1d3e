package simulation

import (
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// ledger is what clients have been told of one partition.
type ledger struct {
	leaders []*leadership
	// given has every batch of messages that any leader has made visible.
	given batches
	// lossy lists the terms whose promotions were allowed to strand records of this partition.
	lossy []stream.Term
}

type leadership struct {
	seat             decide.Seat
	epoch            stream.Epoch
	inherited, shown batches
}

// owes reports whether a term must have all that an earlier one acknowledged.
func (l *ledger) owes(later, earlier stream.Term) bool {
	return !slices.ContainsFunc(l.lossy, func(t stream.Term) bool { return earlier < t && t <= later })
}

// acked is the longest prefix that has been made visible, and that the given term must have.
func (l *ledger) acked(term stream.Term) (longest batches) {
	for _, x := range l.leaders {
		if x.seat.Term <= term && l.owes(term, x.seat.Term) && len(x.shown) > len(longest) {
			longest = x.shown
		}
	}
	return longest
}

// promoted notes what the promises let a promotion strand. before is etcd just before it.
func (w *world) promoted(before decide.View, reign decide.Reign) {
	w.counts.promotions++
	if reign.Loss == decide.LossNone {
		w.counts.switchovers++
	}
	for c := range before.Copies(reign.Active) {
		forced := reign.Loss == decide.LossOutOfSync && (before.OutOfSync(c.Region, c.ID) || before.AsyncStandby(c.Region))
		if l, p := w.ledgers[c.ID], c.Topic.Protection; forced || p == decide.None || (p == decide.Async && reign.Loss != decide.LossNone) {
			l.lossy = append(l.lossy, reign.Term)
		}
	}
}

// skipped holds that only a partition whose records the term's promotion may have stranded gets a gap.
func (w *world) skipped(r *replica) {
	if w.counts.gaps++; !slices.Contains(w.ledgers[r.copy.ID].lossy, r.seat.Term) {
		w.fail("partition %d of %s skips offsets in term %d, which strands none of it", r.copy.ID.Index, r.copy.Topic.Name, r.seat.Term)
	}
}

func (w *world) began(r *replica) {
	l := w.ledgers[r.copy.ID]
	for _, other := range l.leaders {
		earlier := other.seat.Term < r.seat.Term || (other.seat.Term == r.seat.Term && other.seat.Fence < r.seat.Fence)
		if other.epoch == r.epoch() || earlier != (other.epoch < r.epoch()) {
			w.fail("epochs do not rise: %v has %d, and %v has %d", other.seat, other.epoch, r.seat, r.epoch())
		}
	}
	l.leaders = append(l.leaders, &leadership{seat: r.seat, epoch: r.epoch(), inherited: r.log.batches})
	w.checkLeaders(l)
}

func (w *world) shown(r *replica) {
	l, shown := w.ledgers[r.copy.ID], r.log.below(r.visible)
	w.trace("broker", r.b.id, "acknowledges", r.copy.Topic.Name, "below", r.visible)
	self := l.leaders[slices.IndexFunc(l.leaders, func(x *leadership) bool { return x.seat == r.seat })]
	for _, next := range shown[len(self.shown):] {
		if !next.inGap() && !slices.Contains(l.given, next) {
			w.give(l, next)
			w.checkBlocked(r, next)
		}
	}
	self.shown = shown
	w.checkLeaders(l)
	w.checkCopies()
	w.checkBounds(r.copy)
	for _, standby := range r.leader.Standbys() {
		w.checkHeld(r, standby)
	}
}

// give holds that offsets are never reused, and rise from term to term: a consumer that has read
// past a stranded record, and cannot tell, then skips nothing.
func (w *world) give(l *ledger, next record) {
	for _, old := range l.given {
		if old.end > next.base && next.end > old.base {
			w.fail("one offset has two messages: %v after %v", next, old)
		}
		if next.epoch > old.epoch && next.base < old.end {
			w.fail("offsets fall: %v after %v", next, old)
		}
	}
	l.given = append(l.given, next)
	w.counts.acked++
}

func (w *world) checkBlocked(r *replica, acked record) {
	if w.policy.Block && len(r.leader.Standbys()) > 0 && r.copy.Topic.Protection == decide.Sync && acked.epoch.Term() == r.seat.Term && w.held[acked.value] == bit(r.b.region) {
		w.fail("%v is acknowledged under the block policy, and no other region has ever had it", acked)
	}
}

// checkCut holds that a stranded record leaves a log only by being set aside (invariant 11).
func (w *world) checkCut(r *replica, cut decide.Cut) {
	l := w.ledgers[r.copy.ID]
	for _, gone := range r.log.between(cut.To, r.log.end()) {
		if !slices.Contains(l.given, gone) || slices.Contains(l.acked(r.seat.Term), gone) {
			continue
		}
		if !cut.SetAside {
			w.fail("broker %d deletes %v, which was acknowledged", r.b.id, gone)
		}
		// The deposed cluster may never return, so a standby that was ahead must offer its tail to salvage too.
		if tail := decide.DescribeTail(r.b.view, r.copy, r.b.id, r.log.describe().Last(), w.clock()); gone.epoch.Term() == r.seat.Term-1 && r.b.region != r.b.view.Reign().Active && !tail.MayHoldAck {
			w.fail("broker %d sets aside %v, which was acknowledged, as holding no ack", r.b.id, gone)
		}
	}
}

// checkLeaders holds that a leader begins with all that any earlier one ever acknowledges.
func (w *world) checkLeaders(l *ledger) {
	for _, later := range l.leaders {
		for _, earlier := range l.leaders {
			if earlier.epoch < later.epoch && l.owes(later.seat.Term, earlier.seat.Term) && !later.inherited.hasPrefix(earlier.shown) {
				w.fail("an ack is lost: %v acknowledged below %d, and %v began without that", earlier.seat, earlier.shown.end(), later.seat)
			}
		}
	}
}

// checkCopies holds that every replica that etcd would let lead, now or after a promotion, has every
// acknowledged record on disk. That finds a fault without waiting for the crash that would show it.
func (w *world) checkCopies() {
	v := w.view()
	for _, region := range v.Regions() {
		if v.AsyncStandby(region) {
			continue
		}
		for c := range v.Copies(region) {
			acked, standby := w.ledgers[c.ID].acked(v.Reign().Term), region != v.Reign().Active
			if standby && c.Topic.Protection != decide.Sync {
				acked = acked.transacted() // invariant 9
			}
			if len(acked) == 0 || (standby && v.OutOfSync(region, c.ID)) {
				continue
			}
			if len(c.ISR) < c.Topic.MinInSync {
				w.fail("%s counts as in sync with the ISR %v, and records have been acknowledged", region, c.ISR)
			}
			for _, m := range v.Intact(c, func(id stream.BrokerID) bool { return !w.brokers[id].lossUntold }) {
				if log := w.brokers[m.Broker].log(c.ID); !log.below(log.durable).hasPrefix(acked) {
					w.fail("broker %d of %s could lead %s, and has synced only %d of %d acknowledged records, or others",
						m.Broker, region, c.Topic.Name, log.durable, acked.end())
				}
			}
		}
	}
}

// checkHeld holds that a leader would clean nothing that the standby lacks (invariant 10), unless that
// has been promoted or has lost its copy since the leader's view.
func (w *world) checkHeld(r *replica, region string) {
	v := w.view()
	c := v.Copy(region, r.copy.Topic, r.copy.ID.Index)
	if c.Topic.Protection == decide.None || v.Reign().Term != r.seat.Term || c.Incarnation != r.b.view.Copy(region, c.Topic, c.ID.Index).Incarnation {
		return
	}
	held := r.log.below(r.leader.Held())
	for _, m := range v.Intact(c, func(id stream.BrokerID) bool { return !w.brokers[id].lossUntold }) {
		if !w.brokers[m.Broker].log(c.ID).hasPrefix(held) {
			w.fail("%s may be cleaned below %d, and broker %d lacks some of that", c.Topic.Name, held.end(), m.Broker)
		}
	}
}

// checkRecovery holds that service and protection return once the faults stop.
func (w *world) checkRecovery() {
	v := w.view()
	active := v.Reign().Active
	for _, standby := range v.Standbys() {
		if err := decide.InSync(v, standby, v.Live); err != nil {
			w.fail("%s does not come back into sync: %v", standby, err)
		}
	}
	for c := range v.Copies(active) {
		acked := w.ledgers[c.ID].acked(v.Reign().Term)
		if len(acked) == 0 || acked[len(acked)-1].value <= w.calmSerial {
			w.fail("%s takes no writes after the faults have stopped", c.Topic.Name)
		}
		for _, b := range w.brokers {
			r, want := b.replica(c.ID), acked
			if own := v.Copy(b.region, c.Topic, c.ID.Index); !v.Belongs(b.region) {
				if b.log(c.ID).end() > 0 {
					w.fail("broker %d keeps a log of %s, and its region is not in the group", b.id, c.Topic.Name)
				}
				continue
			} else if own.Move != nil {
				w.fail("%s does not finish moving in %s: %+v", c.Topic.Name, b.region, *own.Move)
			} else if !slices.Contains(own.Replicas, b.id) {
				if b.log(c.ID).end() > 0 {
					w.fail("broker %d keeps a log of %s, which has moved away", b.id, c.Topic.Name)
				}
				continue
			}
			if b.region != active && c.Topic.Protection == decide.None {
				want = nil
			}
			if !slices.Equal(r.log.batches, want) || len(v.Intact(r.copy, v.Live)) != 3 {
				w.fail("broker %d does not converge on %s: it ends at %d, not %d, and the ISR is %v", b.id, c.Topic.Name, r.log.end(), want.end(), r.copy.ISR)
			}
			if r.leader != nil && (!r.leader.Quiet() || !r.leader.Settled()) {
				w.fail("broker %d does not come to rest on %s", b.id, c.Topic.Name)
			}
			if gaps := r.log.describe().Gaps; r.leader != nil && r.active && !slices.Equal(gaps, v.Gaps(c.Topic, c.ID.Index)) {
				w.fail("etcd has the gaps %v for %s, whose log has %v", v.Gaps(c.Topic, c.ID.Index), c.Topic.Name, gaps)
			}
		}
	}
}
