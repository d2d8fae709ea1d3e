package member

import (
	"strings"

	"github.com/holdfast/holdfast/regions"
)

// plan is what an empty member should do. One field is set.
type plan struct {
	found   roster   // start as one of this roster's members
	replace []string // get a new id through these client addresses
	waitFor string
}

// decide is the rule in the package's comment. It does no I/O.
func decide(self regions.EtcdMember, ticket string, others []regions.EtcdMember, reports map[string]report) plan {
	var silent, starting, running []string
	founder, tickets, enrolled := self, roster{self.Name: ticket}, false
	for _, other := range others {
		r, answered := reports[other.Name]
		switch mine := r.Roster[self.Name] == ticket; {
		case !answered:
			silent = append(silent, other.Name+" ("+other.HTTP+")")
		case mine && r.Running:
			return plan{found: r.Roster}
		case r.Running:
			running = append(running, other.Client)
		case !r.Empty:
			starting = append(starting, other.Name)
			enrolled = enrolled || mine
		}
		tickets[other.Name] = r.Ticket
		// A starting etcd asks its peers in this order, and stalls on one that is starting too. With
		// the first already running, nobody does.
		if other.Peer < founder.Peer {
			founder = other
		}
	}
	switch {
	case len(running) > 0 && !enrolled:
		return plan{replace: running}
	case len(starting) > 0:
		return plan{waitFor: strings.Join(starting, " and ") + " to start"}
	case len(silent) > 0:
		return plan{waitFor: strings.Join(silent, " and ") + " to answer, since any of the others may hold the data"}
	case founder.Name != self.Name:
		return plan{waitFor: founder.Name + " to found the cluster"}
	}
	return plan{found: tickets}
}
