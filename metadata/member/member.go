// Package member runs one member of the embedded etcd.
//
// Raft is safe only while a member remembers its votes and its log. So a member whose folder is
// empty must never run under an id that has run before, and must not found a new cluster while
// another member holds the old one. It decides from what the others report over HTTP:
//
//   - Each empty folder gets a random ticket, which is spent when etcd first runs there.
//   - When every member answers and none holds data, one of them (the founder) writes down all
//     their tickets as the roster, and starts a cluster whose ids derive from that roster.
//   - A member that finds its own unspent ticket in a roster has never run, and takes its place.
//   - Any other empty member is new, or has been wiped. It has the cluster remove any old id and give it a new
//     one, which takes a quorum of the rest.
//   - Until one of these applies, it waits.
//
// A member leaves once it is stopped and the others' files lack it: see retire.go.
// Only a person can have a member give up its cluster and found one alone: see [Reset].
package member

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/datadir"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
	"github.com/holdfast/holdfast/regions"
)

// stopTimeout bounds Run's return. It matters only when etcd, as it starts, is waiting for a peer
// that has gone silent, which nothing can interrupt. The folder stays locked until etcd has let go.
const stopTimeout = 3 * time.Second

// Config says which member to run.
type Config struct {
	Topology *regions.Topology
	Name     string
	// Logger defaults to slog.Default. etcd's own messages, but for its errors, come at debug level.
	Logger *slog.Logger

	limits limits
}

type member struct {
	regions.EtcdMember
	topology *regions.Topology
	group    string
	log      *slog.Logger

	// etcd listens only on IP addresses, so these are where it binds, resolved.
	listenClient, listenPeer string

	limits limits
	folder *folder
	copies *copies // nil without security

	report    atomic.Pointer[report]
	wantsTurn atomic.Bool
	// restarting is set from when it wants to start etcd again until that serves.
	restarting atomic.Bool
	// serving is set while etcd runs.
	serving atomic.Pointer[server]
}

func newMember(c Config) (*member, error) {
	self, err := c.Topology.EtcdMember(c.Name)
	if err != nil {
		return nil, err
	}
	if c.Logger == nil {
		c.Logger = slog.Default()
	}
	t, err := c.Topology.AsServer(c.Name, c.Logger)
	if err != nil {
		return nil, err
	}
	m := &member{EtcdMember: self, topology: t, group: c.Topology.Group, log: c.Logger, limits: cmp.Or(c.limits, standardLimits)}
	if id := t.Identity(); id != nil {
		m.copies = &copies{id: id, folder: filepath.Join(self.DataDir, "tls")}
	}
	return m, nil
}

func (m *member) others() []regions.EtcdMember {
	return slices.DeleteFunc(m.topology.EtcdMembers(), func(other regions.EtcdMember) bool { return other.Name == m.Name })
}

// Run serves until ctx ends, and then returns nil.
func Run(ctx context.Context, c Config) error {
	m, err := newMember(c)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- m.run(ctx) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(stopTimeout):
		return nil
	}
}

func (m *member) run(ctx context.Context) error {
	dir, err := datadir.Open(m.DataDir, m.group, m.Name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if m.copies != nil {
		defer m.copies.remove() //nolint:errcheck // The next start removes them too.
	}
	if err := m.checkPorts(); err != nil {
		return err
	}
	if m.folder, err = openFolder(m.DataDir); err != nil {
		return err
	}
	// A request is for a member that is running. One that was left here must not act at some later start.
	if _, err := takeResetRequest(m.DataDir); err != nil {
		return err
	}
	m.publish(false)
	ln, err := serve.Listen("etcd member "+m.Name+"'s http address", m.topology.Bind(m.Name, m.HTTP))
	if err != nil {
		return err
	}

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		return serve.HTTP(ctx, ln, m.topology.Identity(), serve.Routes{
			"GET " + reportPath: serve.For(trust.Member, http.HandlerFunc(m.serveReport)),
			serve.MetricsPath:   m.topology.Vitals(m.Name).Metrics().WithGlobal(), // etcd registers its metrics globally
			vitals.Pattern:      m.topology.Vitals(m.Name).Route(),
			serve.ReadyPath:     serve.Ready(m.ready),
		})
	})
	tasks.Go(func() error {
		for {
			reset, err := m.untilReset(ctx, m.live)
			if errors.Is(err, errNewAuthority) || errors.Is(err, errNewServers) {
				m.log.Info("starting etcd again", "because", err)
				m.publish(false)
				continue
			}
			if !reset || err != nil {
				return err
			}
			if err := m.startOver(); err != nil {
				return err
			}
		}
	})
	return tasks.Wait()
}

// live takes part in a cluster until ctx ends.
func (m *member) live(ctx context.Context) error {
	s, err := m.enter(ctx)
	if s == nil {
		return err
	}
	defer s.stop()
	if err := cmp.Or(m.folder.spendTicket(), m.checkScheme(s)); err != nil {
		return err
	}
	m.publish(true)
	m.serving.Store(s)
	defer m.serving.Store(nil)
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return s.wait(ctx) })
	tasks.Go(func() error { return m.followCertificates(ctx, s) })
	tasks.Go(func() error {
		s.becomeVoter(ctx)
		tasks.Go(func() error { m.retireUnlisted(ctx, s); return nil })
		m.keepUp(ctx, s)
		return nil
	})
	return tasks.Wait()
}

// checkPorts refuses a port in use before any waiting. It cannot keep the ports: etcd opens its
// own listeners, and its peers would hang on one that is open but unserved.
func (m *member) checkPorts() (err error) {
	check := func(what, address string) (string, error) {
		ln, err := serve.Listen("etcd member "+m.Name+"'s "+what+" address", m.topology.Bind(m.Name, address))
		if err != nil {
			return "", err
		}
		return ln.Addr().String(), ln.Close()
	}
	if m.listenClient, err = check("client", m.Client); err != nil {
		return err
	}
	m.listenPeer, err = check("peer", m.Peer)
	return err
}
