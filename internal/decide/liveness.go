package decide

import (
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// Report is what one site's controller sees.
type Report struct {
	// Up and Down name sessions, so that what was seen of a dead broker is not held against its
	// successor. One that is in neither list is unknown.
	Up              []Member `json:"up"`
	Down            []Member `json:"down"`
	DownControllers []string `json:"down_controllers"`
	ReachesEtcd     bool     `json:"reaches_etcd"`
	// Missed is set while an active cluster of a pair has long been silent.
	Missed Absence `json:"missed,omitzero"`
}

// Absence is a cluster of a pair, by its id, that is active in a term and does not answer.
type Absence struct {
	Cluster string      `json:"cluster"`
	Term    stream.Term `json:"term"`
}

// Reports has a Report from each controller that answers, by its name.
type Reports map[string]Report

// Deserted reports whether a controller can no longer act: it says so, or most sites find it down.
func (s Reports) Deserted(controller string) bool {
	if own, answers := s[controller]; answers {
		return !own.ReachesEtcd
	}
	down := 0
	for _, site := range s {
		if slices.Contains(site.DownControllers, controller) {
			down++
		}
	}
	return 2*down > len(s)
}

// Isolated reports whether a controller hears no other and misses most brokers. The fault is then
// more likely its own, and it had better leave everything alone. Brokers that have never registered
// do not count, so that the last site can run on its own after a recovery.
func (s Reports) Isolated(controller string) bool {
	missed := 0
	for _, m := range s[controller].Down {
		if m.Session != 0 {
			missed++
		}
	}
	return len(s) == 1 && missed > len(s[controller].Up)
}

// sitesToAgree is how many sites must find a broker dead before that counts against its cluster.
const sitesToAgree = 2

// Gone reports whether enough sites miss a pair's cluster, and most of those that answer.
func (s Reports) Gone(a Absence) bool {
	sites := 0
	for _, site := range s {
		if site.Missed == a {
			sites++
		}
	}
	return sites >= sitesToAgree && 2*sites > len(s)
}

func (s Reports) count(v View, id stream.BrokerID) (up, down int) {
	m := Member{Broker: id, Session: v.Broker(id).Session}
	for _, site := range s {
		if slices.Contains(site.Up, m) {
			up++
		} else if slices.Contains(site.Down, m) {
			down++
		}
	}
	return up, down
}

// Surely counts a broker alive only if it is live and some site reaches it now.
func (s Reports) Surely(v View) Alive {
	return remembered(func(id stream.BrokerID) bool {
		up, _ := s.count(v, id)
		return v.Live(id) && up > 0
	})
}

// Possibly counts a broker alive unless it is not live and several sites fail to reach it now.
func (s Reports) Possibly(v View) Alive {
	return remembered(func(id stream.BrokerID) bool {
		_, down := s.count(v, id)
		return v.Live(id) || down < sitesToAgree
	})
}

func remembered(alive Alive) Alive {
	known := make(map[stream.BrokerID]bool)
	return func(id stream.BrokerID) bool {
		answer, ok := known[id]
		if !ok {
			answer = alive(id)
			known[id] = answer
		}
		return answer
	}
}

// Liveness returns the write that brings a broker's record into line with most sites' probes.
func Liveness(v View, s Reports, id stream.BrokerID) (Write, bool) {
	b := v.Broker(id)
	up, down := s.count(v, id)
	var w Write
	switch {
	case b.Live && 2*down > len(s):
		w.tell(EventDown, "broker", id, "sites", down)
	case !b.Live && b.Session != 0 && up > 0 && 2*up >= len(s):
		w.tell("broker is back", "broker", id, "sites", up)
	default:
		return Write{}, false
	}
	b.Live = !b.Live
	w.guard(v.Same(BrokerKey(id)))
	w.put(BrokerKey(id), b)
	return w, true
}

// Norm is the replication that the policy gives a topic. One that survives fewer failures, by its
// owner's choice, does not bring down its cluster.
type Norm struct{ Replicas, MinInSync int }

// Lost reports whether a cluster cannot commit writes, and no election would change that. Waiting
// on a standby is no part of it (invariant 4).
func Lost(v View, region string, norm Norm, alive Alive) bool {
	for c := range v.Copies(region) {
		if c.Factor() < norm.Replicas {
			continue
		}
		left := 0
		for _, id := range c.Replicas {
			if alive(id) && !c.Filling(id) {
				left++
			}
		}
		if left < min(c.Topic.MinInSync, norm.MinInSync) || (c.Revision != 0 && len(v.Intact(c, alive)) == 0) {
			return true
		}
	}
	return false
}
