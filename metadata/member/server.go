package member

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/internal/etcddial"
)

const (
	heartbeat       = 200 * time.Millisecond
	electionTimeout = time.Second
	// history is how far back a watch can resume. One that is further behind has to read afresh.
	history = 5 * time.Minute
	// commitInterval is how often etcd writes its database. Durability comes from the write-ahead
	// log, so a long interval only saves wake-ups and syncs.
	commitInterval = time.Second
	// maxLearners lets one member grow to five. etcd reads it only as it starts.
	maxLearners = 4
	// handOverTimeout is how long a leader that stops tries to spare the others an election.
	handOverTimeout = 500 * time.Millisecond
)

// server is a started etcd.
type server struct {
	name, dataDir string
	etcd          *embed.Etcd
	grpc          atomic.Pointer[grpc.Server] // nil until etcd serves clients
	stopping      atomic.Bool
}

func (m *member) url(address string) *url.URL {
	if m.topology.Security != nil {
		return &url.URL{Scheme: "https", Host: address}
	}
	return &url.URL{Scheme: "http", Host: address}
}

// dial makes a client of one member.
func (m *member) dial(address string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints: []string{"http://" + address}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{etcddial.As(m.topology.Identity())},
	})
}

// start founds a cluster if it is given a token, and otherwise joins the peers'. With a log on
// disk, etcd ignores both.
func (m *member) start(peers []string, token string) (*server, error) {
	s := &server{name: m.Name, dataDir: m.DataDir}
	c := embed.NewConfig()
	c.Name, c.Dir = m.Name, m.folder.etcdDir()
	c.ListenClientUrls = []url.URL{*m.url(m.listenClient)}
	c.ListenPeerUrls = []url.URL{*m.url(m.listenPeer)}
	c.AdvertiseClientUrls = []url.URL{*m.url(m.Client)}
	c.AdvertisePeerUrls = []url.URL{*m.url(m.Peer)}
	var err error
	if m.copies != nil {
		if c.ClientTLSInfo, err = m.copies.write(); err != nil {
			return nil, fmt.Errorf("start etcd member %s: %w", m.Name, err)
		}
		c.PeerTLSInfo = c.ClientTLSInfo
	}
	c.InitialCluster = strings.Join(peers, ",")
	c.ClusterState = embed.ClusterStateFlagExisting
	if token != "" {
		c.ClusterState, c.InitialClusterToken = embed.ClusterStateFlagNew, token
	}
	c.TickMs = uint(heartbeat.Milliseconds())
	c.ElectionMs = uint(electionTimeout.Milliseconds())
	c.PreVote = true
	c.MaxLearners = max(len(m.others()), maxLearners)
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModePeriodic, history.String()
	c.QuotaBackendBytes = m.limits.quota
	c.BackendBatchInterval = commitInterval
	c.EnableGRPCGateway = false
	c.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.admitCall), grpc.ChainStreamInterceptor(s.admitStream)}
	c.ServiceRegister = s.grpc.Store
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(errorCore{log: m.log, stopping: &s.stopping, mismatched: new(atomic.Bool)}))

	if s.etcd, err = embed.StartEtcd(c); err != nil {
		return nil, fmt.Errorf("start etcd member %s on %s: %w", m.Name, m.DataDir, err)
	}
	return s, nil
}

// With TLS, gRPC goes on taking calls while its Stop waits for them all to end, and clients open each
// watch again at once. So a member that is stopping refuses them itself.
var errStopping = status.Error(codes.Unavailable, "this member of etcd is stopping")

func (s *server) admitCall(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if s.stopping.Load() {
		return nil, errStopping
	}
	return handle(ctx, req)
}

func (s *server) admitStream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if s.stopping.Load() {
		return errStopping
	}
	return handle(service, stream)
}

// wait returns nil when ctx ends, or else why etcd stopped.
func (s *server) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-s.etcd.Err():
		select {
		case <-s.etcd.Server.StoppingNotify():
		default:
			return fmt.Errorf("etcd member %s stopped serving: %w", s.name, err)
		}
	case <-s.etcd.Server.StoppingNotify():
	}
	return fmt.Errorf("etcd member %s has stopped itself, as one does when the cluster has removed its id; move %s away and start it again, and it will replace itself",
		s.name, s.dataDir)
}

// stop does not use etcd's graceful path, which waits 7 s for watches that never end, and as long
// again for a hand-over when there is no quorum.
func (s *server) stop() {
	s.stopping.Store(true)
	timer := time.AfterFunc(handOverTimeout, s.etcd.Server.HardStop)
	_ = s.etcd.Server.TryTransferLeadershipOnShutdown() // if it fails, the others hold an election
	timer.Stop()
	if g := s.grpc.Load(); g != nil {
		g.Stop()
	}
	s.etcd.Server.HardStop()
	s.etcd.Close()
}
