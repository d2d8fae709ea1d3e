package simulation

import (
	"errors"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// reassign moves a region's replicas at random, or cancels their moves, and now and then changes its mind.
func (w *world) reassign(region string) {
	c := w.controllers[0]
	for p := range c.view.Copies(region) {
		to := w.anyReplicas(slices.Index(regions, region))
		if p.Move != nil && w.chance(0.3) {
			to = p.Home()
		}
		if write, err := decide.Reassign(c.view, p, to, 0); err == nil {
			w.submit(&c.watcher, write)
		}
	}
	if w.stormy() && w.chance(0.6) {
		w.after(w.upTo(linkTimeout), func() { w.reassign(region) })
	}
}

func (w *world) anyReplicas(region int) (replicas []stream.BrokerID) {
	for _, i := range w.rng.Perm(clusterSize)[:norm.Replicas] {
		replicas = append(replicas, stream.BrokerID(clusterSize*region+i))
	}
	return replicas
}

// discard deletes the log of a partition that the broker's view has elsewhere.
func (b *broker) discard(c decide.Copy) {
	if r := b.replica(c.ID); r != nil {
		r.resign()
		b.replicas = slices.DeleteFunc(b.replicas, func(other *replica) bool { return other == r })
	}
	log := b.log(c.ID)
	cut, known := decide.Discard(b.view, c, log.describe().History)
	if !known || log.end() == 0 {
		return
	}
	b.w.trace("broker", b.id, "discards", c.Topic.Name, "up to", log.end(), cut)
	l := b.w.ledgers[c.ID]
	for _, gone := range log.batches {
		kept := cut.SetAside && gone.end > cut.To
		if !kept && slices.Contains(l.given, gone) && gone.epoch.Term() < b.view.Reign().Term && l.stranded(gone, b.view.Reign().Term) {
			b.w.fail("broker %d discards %v, which was acknowledged and is stranded", b.id, gone)
		}
	}
	log.cut(0)
	b.w.checkCopies()
}

// stranded reports whether a term's leaders began without a record, and a gap hides its offsets.
func (l *ledger) stranded(r record, term stream.Term) bool {
	return slices.ContainsFunc(l.leaders, func(x *leadership) bool {
		return x.seat.Term == term && !slices.Contains(x.inherited, r)
	})
}

func TestAMoveEndsOnlyOnceTheNewReplicaIsInTheISR(t *testing.T) {
	s := newTrio(t)
	to := []stream.BrokerID{3, 1, 2}
	if _, err := decide.Reassign(s.view(), s.copy("east"), to, 0); !errors.Is(err, decide.ErrBadReplicas) {
		t.Fatalf("a move to a broker that is not running: %v", err)
	}
	s.register(3, 1)
	begin, err := decide.Reassign(s.view(), s.copy("east"), to, 0)
	s.lands(s.wanted(begin, err == nil))
	s.shutOut("a late copy of the move", begin)
	fence, l := s.copy("east").Fence, s.followed()
	for _, id := range []stream.BrokerID{0, 2} {
		l.FollowerAt(s.member(id), 10, 0)
	}
	if _, early := l.Propose(0); early || l.Committed() != 10 || !s.copy("east").Filling(3) {
		t.Fatal("a replica that is behind must neither end the move nor hold up commits")
	}
	l.FollowerAt(s.member(3), 10, 0)
	for range 2 { // It joins the ISR, and is then elected.
		s.lands(s.wanted(l.Propose(0)))
		if c := s.copy("east"); c.Move != nil {
			l.Observe(s.view(), c, 0)
		}
	}
	if c := s.copy("east"); !slices.Equal(c.Replicas, to) || c.Leader != s.member(3) || len(c.ISR) != 3 || c.Move != nil || c.Fence != fence+1 {
		t.Fatalf("the record is %+v", c.Partition)
	}
}
