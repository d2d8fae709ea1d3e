package decide

import (
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// Elect returns the write that gives a copy a leader, if it needs one and can have one.
func Elect(v View, c Copy) (Write, bool) {
	reign := v.Reign()
	region, belongs := reign.Region(c.Region)
	// The copy of a region that was added begins an incarnation of which no leader has heard (invariant 8).
	anew := c.Entry != region.Entry
	if !belongs || (v.Led(c, v.Live) && !anew) || c.Topic.Replicas[c.Region] == nil {
		return Write{}, false
	}
	if anew && c.Revision != 0 {
		c.Placed, c.Move, c.Unfit, c.Replicas = nil, nil, Member{}, c.Topic.Replicas[c.Region][c.ID.Index]
	}
	var w Write
	record, active := c.Partition, c.Region == reign.Active
	candidates := v.Intact(c, v.Live)
	switch {
	case len(candidates) > 0 && !anew:
		record.ISR = padded(slices.Clone(candidates), intactFirst(v, c), c.Topic.MinInSync)
	case c.Revision == 0 || (!active && (anew || resettable(v, c))):
		// Any replica may lead a log that has never been written, or that will be copied anew.
		if candidates = liveReplicas(v, c); len(candidates) < c.Topic.MinInSync {
			return Write{}, false
		}
		record.ISR = padded(slices.Clone(candidates), nil, 0)
		if c.Revision != 0 || anew {
			record.Incarnation, record.Reset, record.Entry = record.Incarnation+1, reign.Term, region.Entry
		}
		if c.Revision != 0 && c.Topic.Protection != None {
			w.put(ExceptionKey(c.Region, c.ID), Exception{Reason: ReasonReset})
			if !v.OutOfSync(c.Region, c.ID) {
				w.tell(EventDropped, append(c.attrs(), "standby", c.Region, "reason", ReasonReset, "see", "holdfast runbook standby-loss")...)
			}
		}
	default:
		// No unclean election: an active partition with no intact replica is not an empty log.
		return Write{}, false
	}

	return seat(v, c, w, record, candidates)
}

// seat completes the write that makes one of the candidates the leader.
func seat(v View, c Copy, w Write, record Partition, candidates []Member) (Write, bool) {
	record.Leader, record.Yield = preferred(v, c, candidates), false
	record.Fence++
	if reign := v.Reign(); c.Region == reign.Active {
		if record.Term != reign.Term {
			record.Term, record.Elections = reign.Term, 0
		}
		if record.Elections++; record.Elections > stream.MaxElections {
			return Write{}, false
		}
	}
	w.guard(v.Same(ReignKey), v.Same(TopicKey(c.Topic.Name)), v.Same(c.key()), v.Same(BrokerKey(record.Leader.Broker)))
	w.put(c.key(), record)
	return w, true
}

// resettable reports whether a standby's copy, none of whose intact replicas is live, is better
// copied anew than waited for. One that is in sync may be the last copy, so it is waited for.
func resettable(v View, c Copy) bool {
	return c.Topic.Protection == None || v.OutOfSync(c.Region, c.ID) || len(v.Intact(c, everyone)) == 0
}

func everyone(stream.BrokerID) bool { return true }

func intactFirst(v View, c Copy) []Member { return append(v.Intact(c, everyone), c.ISR...) }

func liveReplicas(v View, c Copy) []Member {
	var members []Member
	for _, id := range c.Replicas {
		if b := v.Broker(id); b.Live {
			members = append(members, Member{Broker: id, Session: b.Session})
		}
	}
	return members
}

// preferred is the candidate that placement put first, in its present session. Those that are leaving come last.
func preferred(v View, c Copy, candidates []Member) Member {
	rank := func(m Member) int {
		if v.Broker(m.Broker).Leaving {
			return len(c.Replicas) + slices.Index(c.Replicas, m.Broker)
		}
		return slices.Index(c.Replicas, m.Broker)
	}
	best := slices.MinFunc(candidates, func(a, b Member) int { return rank(a) - rank(b) })
	return Member{Broker: best.Broker, Session: v.Broker(best.Broker).Session}
}
