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
	members := make([]MemberHealth, len(s.etcd.all))
	var asking sync.WaitGroup
	for i, member := range s.etcd.all {
		members[i].Endpoint = member.address
		asking.Go(func() {
			// etcd's client waits out its deadline even on a port that refuses it.
			socket, err := new(net.Dialer).DialContext(ctx, "tcp", member.address)
			if err != nil {
				return
			}
			socket.Close()
			v := s.View()
			seen, _, err := s.look(ctx, member, v.Era(), quorum)
			// A store that does not run has no other way to hear of a later era, if old members answer first.
			if err != nil || s.meet(seen.era) != nil || !seen.holds(v.Era(), v.ClusterID()) {
				return
			}
			if status, err := member.Status(ctx, "http://"+member.address); err == nil {
				members[i].Healthy = !status.IsLearner && len(status.Errors) == 0
				members[i].Leader = status.Leader == status.Header.MemberId
			}
		})
	}
	asking.Wait()
	return members
}
