package metadata

import (
	"context"
	"net"
	"sync"
)

// MemberHealth is what one member of etcd says of itself.
type MemberHealth struct {
	Endpoint string
	// Healthy means that it votes, has no alarm, and has just served a read of this group's present
	// era with a quorum behind it.
	Healthy bool
	Leader  bool
}

// Members asks every member at once, until ctx ends. The order is that of the configuration.
func (s *Store) Members(ctx context.Context) []MemberHealth {
	endpoints, h := s.topology.EtcdEndpoints(), holdingOf(s.View())
	members := make([]MemberHealth, len(endpoints))
	var asking sync.WaitGroup
	for i, endpoint := range endpoints {
		asking.Go(func() {
			if s.Relayed() {
				members[i] = s.relay.health(ctx, endpoint, h)
			} else if member := at(s.etcd.all(), endpoint); member != nil {
				members[i] = s.health(ctx, member, h)
			}
		})
	}
	asking.Wait()
	return members
}

func (s *Store) health(ctx context.Context, member *endpoint, h holding) MemberHealth {
	health := MemberHealth{Endpoint: member.address}
	// etcd's client waits out its deadline even on a port that refuses it.
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", member.address)
	if err != nil {
		return health
	}
	socket.Close()
	seen, _, err := s.look(ctx, member, h.era, quorum)
	// A store that does not run has no other way to hear of a later era, if old members answer first.
	if err != nil || s.meet(seen.era) != nil || !seen.holds(h.era, h.cluster) {
		return health
	}
	if status, err := member.Status(ctx, "http://"+member.address); err == nil {
		health.Healthy = !status.IsLearner && len(status.Errors) == 0
		health.Leader = status.Leader == status.Header.MemberId
	}
	return health
}
