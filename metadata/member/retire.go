package member

import (
	"context"
	"net"
	"net/url"
	"slices"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

// listed has the name and the peer URL of every member in this one's file. One that has not started has no name.
func (m *member) listed() (listed []string) {
	for _, other := range m.topology.EtcdMembers() {
		listed = append(listed, other.Name, m.url(other.Peer).String())
	}
	return listed
}

func lists(listed []string, peer *membership.Member) bool {
	return slices.ContainsFunc(listed, func(entry string) bool { return entry == peer.Name || slices.Contains(peer.PeerURLs, entry) })
}

// mayRetire is whether a member that this file lacks may be removed: no member that answers lists it, and
// those are a majority. One wrong file then removes nobody.
func mayRetire(peer *membership.Member, all []*membership.Member, reports map[string]report) bool {
	agreed := 1
	for _, other := range all {
		if r, answered := reports[other.Name]; answered && lists(r.Listed, peer) {
			return false
		} else if answered {
			agreed++
		}
	}
	return 2*agreed > len(all)
}

// retireUnlisted removes from the cluster the members that are stopped and have left the configuration,
// so that they no longer count towards its size. It returns when ctx ends.
func (m *member) retireUnlisted(ctx context.Context, s *server) {
	etcd := s.etcd.Server
	for ctx.Err() == nil {
		changed, listed, all := m.topology.Changed(), m.listed(), etcd.Cluster().Members()
		var again <-chan time.Time
		for _, peer := range all {
			if lists(listed, peer) {
				continue
			}
			again = time.After(followEvery)
			if etcd.Leader() != etcd.MemberID() || listening(ctx, peer) || !mayRetire(peer, all, m.survey(ctx)) {
				continue
			}
			asking, cancel := context.WithTimeout(ctx, replaceTimeout)
			_, err := etcd.RemoveMember(asking, uint64(peer.ID))
			if cancel(); err == nil {
				m.log.Info("removed a member of etcd that is stopped, and no longer in the configuration", "member", peer.Name, "members", len(all)-1)
			}
			break
		}
		select {
		case <-again:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// listening keeps a file that was cut short on every host from costing a healthy member its place.
func listening(ctx context.Context, peer *membership.Member) bool {
	return slices.ContainsFunc(peer.ClientURLs, func(address string) bool {
		u, err := url.Parse(address)
		if err != nil {
			return false
		}
		socket, err := (&net.Dialer{Timeout: reportTimeout}).DialContext(ctx, "tcp", u.Host)
		return err == nil && socket.Close() == nil
	})
}
