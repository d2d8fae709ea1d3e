package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// replaceTimeout bounds the requests of one attempt.
const replaceTimeout = 3 * time.Second

// replace makes one attempt to join under a new id, through the members at these client addresses.
// An attempt keeps nothing from the one before, so a crash at any step does no harm.
func (m *member) replace(ctx context.Context, endpoints []string) (*server, error) {
	ctx, cancel := context.WithTimeout(ctx, replaceTimeout)
	defer cancel()
	var clients []*clientv3.Client
	for _, endpoint := range endpoints {
		client, err := m.dial(endpoint)
		if err != nil {
			return nil, err
		}
		defer client.Close()
		// A member that is cut off from the rest is of no use, and must not hold up the others.
		if _, err := listMembers(ctx, client); err == nil {
			clients = append(clients, client)
		}
	}
	if len(clients) == 0 {
		return nil, errors.New("none of them has a quorum")
	}
	added, err := m.changeID(ctx, clients[0])
	if err != nil {
		return nil, err
	}
	// etcd takes its id from the first peer that answers. A linearizable read makes each apply the
	// change first, so that none hands out the old id.
	for _, client := range clients {
		if _, err := listMembers(ctx, client); err != nil {
			return nil, err
		}
	}

	var peers []string
	for _, peer := range added.Members {
		name := fmt.Sprintf("%x", peer.ID) // one that has not started has no name
		if peer.ID == added.Member.ID {
			name = m.Name
		}
		for _, address := range peer.PeerURLs {
			peers = append(peers, name+"="+address)
		}
	}
	s, err := m.start(peers, "")
	if err == nil && uint64(s.etcd.Server.MemberID()) != added.Member.ID {
		s.stop()
		err = errors.New("a member that lags behind handed out a removed id")
	}
	if err != nil {
		return nil, errors.Join(err, m.folder.discardEtcd())
	}
	m.log.Info("this etcd member had no data, and has joined under a new id", "id", s.etcd.Server.MemberID().String())
	return s, nil
}

// changeID removes even an id that seems never to have started: etcd marks a member as started
// only after it may already have voted.
func (m *member) changeID(ctx context.Context, client *clientv3.Client) (*clientv3.MemberAddResponse, error) {
	list, err := listMembers(ctx, client)
	if err != nil {
		return nil, err
	}
	peerURL := m.url(m.Peer).String()
	voters := 0
	for _, old := range list.Members {
		if old.Name == m.Name || slices.Contains(old.PeerURLs, peerURL) {
			if _, err := client.MemberRemove(ctx, old.ID); err != nil {
				return nil, fmt.Errorf("remove the old id: %w", err)
			}
		} else if !old.IsLearner {
			voters++
		}
	}
	add := client.MemberAdd
	if voters%2 == 1 {
		// One more voter raises the quorum, so it must not count before it has caught up.
		add = client.MemberAddAsLearner
	}
	// etcd refuses this until the others have been connected for 5 s.
	added, err := add(ctx, []string{peerURL})
	if err != nil {
		return nil, fmt.Errorf("add a new id: %w", err)
	}
	return added, nil
}

// listMembers is linearizable.
func listMembers(ctx context.Context, client *clientv3.Client) (*clientv3.MemberListResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, replaceTimeout/3)
	defer cancel()
	return client.MemberList(ctx)
}

// becomeVoter returns once a member that joined as a learner has caught up and votes, or has stopped.
func (s *server) becomeVoter(ctx context.Context) {
	etcd := s.etcd.Server
	// Until it is ready it may not have applied its own joining.
	select {
	case <-etcd.ReadyNotify():
	case <-etcd.StoppingNotify():
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		if self := etcd.Cluster().Member(etcd.MemberID()); self == nil || !self.IsLearner {
			return
		}
		asking, cancel := context.WithTimeout(ctx, replaceTimeout)
		_, _ = etcd.PromoteMember(asking, uint64(etcd.MemberID())) // It is refused until it has caught up.
		cancel()
		select {
		case <-etcd.StoppingNotify():
			return
		case <-time.After(maxPause):
		}
	}
}
