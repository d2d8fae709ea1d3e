package route

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// atlas is a view, and the links that were open at the time. It never changes.
type atlas struct {
	*metadata.View
	peers map[stream.BrokerID]*peer
	// home answers what any broker can. All of a gateway's clients have the same, for as long as it
	// is fit, so that each reads what any has written. It is nil only if there are no peers.
	home *peer
	// redrawn is closed once there is a later atlas.
	redrawn chan struct{}
}

// redraw publishes an atlas of the latest view, after any change to the links.
func (r *Router) redraw(change func(map[stream.BrokerID]*peer)) *atlas {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.atlas.Load()
	a := &atlas{View: r.cfg.Store.View(), peers: old.peers, redrawn: make(chan struct{})}
	if change != nil {
		a.peers = maps.Clone(old.peers)
		change(a.peers)
	}
	a.home = a.chooseHome(r.cfg.Name, old.home)
	r.atlas.Store(a)
	close(old.redrawn)
	return a
}

func (a *atlas) chooseHome(gateway string, present *peer) (best *peer) {
	weight := func(p *peer) uint64 { return decide.Rendezvous(gateway, stream.Partition{Index: int32(p.id)}) }
	for _, p := range a.peers {
		if best == nil || a.fitness(p) > a.fitness(best) || a.fitness(p) == a.fitness(best) && weight(p) > weight(best) {
			best = p
		}
	}
	if present != nil && a.peers[present.id] == present && a.fitness(present) == a.fitness(best) {
		return present
	}
	return best
}

// fitness ranks a broker that is not live last, since its own view may have stuck.
func (a *atlas) fitness(p *peer) int {
	switch b := a.Broker(p.id); {
	case !b.Live:
		return 0
	case b.Leaving:
		return 1
	case p.Region != a.Active():
		return 2
	}
	return 3
}

// partition is one as clients name it.
type partition struct {
	topic string
	index int32
}

// place is where to ask about a partition.
type place struct {
	// peer is nil while there is no leader, or no link to it.
	peer *peer
	// known is false for a partition that the view lacks. Home then says why, if the ACLs let it.
	known bool
	topic stream.TopicID
	epoch stream.Epoch
}

func (a *atlas) locate(p partition) place {
	topic := a.Topic(p.topic)
	if topic == nil || p.index < 0 || int(p.index) >= topic.Partitions() {
		return place{peer: a.home, epoch: stream.NoEpoch}
	}
	c := a.Copy(a.Active(), topic, p.index)
	at := place{known: true, topic: topic.ID, epoch: c.Epoch(a.Term())}
	if a.Led(c, a.Live) {
		at.peer = a.peers[c.Leader.Broker]
	}
	return at
}

// coordinator takes the offsets topic for a group, and the transactions topic for a transactional id.
func (a *atlas) coordinator(topic, key string) *peer {
	t := a.Topic(topic)
	if t == nil {
		return a.home
	}
	return a.locate(partition{topic, stream.PartitionFor(key, t.Partitions())}).peer
}

// fence is the leader epoch to send in place of a client's. An old one would only cost the client a refresh, for offsets are
// never reused (invariant 8). One that is ahead of the view is kept: a deposed leader must not call its offset out of range.
func (at place) fence(epoch int32) int32 {
	if stream.Epoch(epoch) > at.epoch {
		return epoch
	}
	return int32(stream.NoEpoch)
}

// notLeading reports whether a code says only that the broker does not lead the partition, or not yet.
func (r *Router) notLeading(at place, code int16) bool {
	switch code {
	case kerr.NotLeaderForPartition.Code, kerr.LeaderNotAvailable.Code, kerr.OffsetNotAvailable.Code:
		return true
	case kerr.UnknownTopicOrPartition.Code:
		return at.known && r.cfg.Store.Reachable() // One of the two views is about to catch up.
	}
	return false
}

// notCoordinating lists the codes on which any client would send its request again.
func notCoordinating(code int16) bool {
	return code == kerr.NotCoordinator.Code || code == kerr.CoordinatorNotAvailable.Code || code == kerr.CoordinatorLoadInProgress.Code
}
