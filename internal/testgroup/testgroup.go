// Package testgroup runs a cluster group inside a test: real servers, sockets, disks and etcd,
// each server stoppable by name. The drills in package chaos do the same with processes.
package testgroup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/broker"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/failover/gateway"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata/member"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

// Patience bounds every wait. It is there to end a test that hangs, not to measure one.
const Patience = time.Minute

// Options shape a group. Its servers are named east-broker-1, east-mirror-1, east-controller and
// so on, likewise for west, then witness-controller, and "etcd" for the one member.
type Options struct {
	// Regions is 1 (east), 2 (and west) or 3 (and south, with site witness-2). With 0, only etcd is started.
	Regions int
	// Brokers is the size of each cluster.
	Brokers int
	// Mirrors is the number of workers in each region. It defaults to 2.
	Mirrors int
	// Gateways is the number of them, all at the witness site: witness-gateway-1 and so on.
	Gateways int
	// EtcdAtEachSite runs east-etcd, west-etcd, witness-etcd and so on in place of the one.
	EtcdAtEachSite bool
	// StandbyTimeout defaults to the policy's own default.
	StandbyTimeout time.Duration
	// ScrubEvery does too.
	ScrubEvery time.Duration
	// CleanEvery defaults to an hour, so that a slow test keeps its records whatever their timestamps.
	CleanEvery time.Duration
	// Tiered gives each cluster a folder for its object store.
	Tiered bool
	// Secure gives the group certificates, with "admin" for its operator and "viewer" for its reader.
	Secure bool
	// OnlyEtcd leaves the other servers for the test to run.
	OnlyEtcd bool
	// Unlisted servers are left out of the configuration until [Group.List] adds them.
	Unlisted []string
	// Adjust, if set, changes the validated topology before any server starts.
	Adjust func(*regions.Topology)
}

// Group is a running cluster group, which stops when its test ends.
type Group struct {
	Topology *regions.Topology

	// whole has the unlisted servers too.
	whole    *regions.Topology
	unlisted []string

	t       testing.TB
	client  *failover.Client
	servers map[string]server
	running map[string]*process
	logs    logs
}

type process struct {
	topology          *regions.Topology
	cancel            func()
	shutdown, stopped chan struct{}
}

// shutdownKey gives a broker or a gateway its Config.Shutdown.
type shutdownKey struct{}

type server struct {
	run     func(context.Context, *regions.Topology, *slog.Logger) error
	dataDir string
}

// Start returns once the group is healthy.
func Start(t testing.TB, o Options) *Group {
	t.Helper()
	topology, err := regions.Parse(layout(t, o), filepath.Join(t.TempDir(), "holdfast.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	storage := &topology.Policy.Storage
	storage.CleanEvery = cmp.Or(o.CleanEvery, time.Hour)
	storage.KeepFreePercent = 1 // A test must not depend on how full the machine's disk is.
	storage.JournalMB = 8       // It is written out at every start.
	// Most tests count records and partitions, or need a group that is idle.
	topology.Policy.Canary.Disabled = true
	if o.Adjust != nil {
		o.Adjust(topology)
	}
	if o.Secure {
		if err := topology.Issuer().Found(); err != nil {
			t.Fatal(err)
		}
	}
	g := &Group{Topology: topology, whole: topology, unlisted: slices.Clone(o.Unlisted), t: t, servers: serversOf(topology), running: make(map[string]*process)}
	if len(o.Unlisted) > 0 {
		g.Topology = topology.Without(o.Unlisted...)
	}
	g.connect()
	t.Cleanup(func() {
		g.client.Close()
		for _, c := range topology.Controllers() {
			g.Stop(c.Name) // First, so that the end is not taken for a failure.
		}
		for name := range g.servers {
			g.Stop(name)
		}
	})
	for _, m := range g.Topology.EtcdMembers() {
		g.Run(m.Name)
	}
	if o.Regions > 0 && !o.OnlyEtcd {
		for _, s := range g.Topology.Servers() {
			g.Run(s.Name)
		}
		g.AwaitHealth()
	}
	return g
}

func serversOf(t *regions.Topology) map[string]server {
	servers := make(map[string]server)
	for _, b := range t.Brokers() {
		servers[b.Name] = server{dataDir: b.DataDir, run: func(ctx context.Context, t *regions.Topology, logger *slog.Logger) error {
			return broker.Run(ctx, broker.Config{Topology: t, Name: b.Name, Logger: logger, Shutdown: ctx.Value(shutdownKey{}).(chan struct{})})
		}}
	}
	for _, m := range t.Mirrors() {
		servers[m.Name] = server{run: func(ctx context.Context, t *regions.Topology, logger *slog.Logger) error {
			return mirror.Run(ctx, mirror.Config{Topology: t, Name: m.Name, Logger: logger})
		}}
	}
	for _, gw := range t.Gateways() {
		servers[gw.Name] = server{run: func(ctx context.Context, t *regions.Topology, logger *slog.Logger) error {
			return gateway.Run(ctx, gateway.Config{Topology: t, Name: gw.Name, Logger: logger, Shutdown: ctx.Value(shutdownKey{}).(chan struct{})})
		}}
	}
	for _, c := range t.Controllers() {
		servers[c.Name] = server{run: func(ctx context.Context, t *regions.Topology, logger *slog.Logger) error {
			return failover.Run(ctx, failover.Config{Topology: t, Name: c.Name, Logger: logger})
		}}
	}
	for _, m := range t.EtcdMembers() {
		servers[m.Name] = server{dataDir: m.DataDir, run: func(ctx context.Context, t *regions.Topology, logger *slog.Logger) error {
			return member.Run(ctx, member.Config{Topology: t, Name: m.Name, Logger: logger})
		}}
	}
	return servers
}

// As is the topology for a client that has the certificate of a server or a user. One is issued to a user
// who has none. Without security, all are the same.
func (g *Group) As(name string) *regions.Topology {
	g.t.Helper()
	if g.Topology.Security == nil {
		return g.Topology
	}
	folder := trust.Folder(g.Topology.Security.Certificates)
	if _, err := os.Stat(folder.Certificate(name)); err != nil {
		if err := folder.IssueUser(name, trust.Lifetime); err != nil {
			g.t.Fatal(err)
		}
	}
	as, err := g.Topology.As(folder.Certificate(name))
	if err != nil {
		g.t.Fatal(err)
	}
	return as
}

// Bootstrap lists the Kafka addresses of all brokers, east's first.
func (g *Group) Bootstrap() []string {
	var addresses []string
	for _, b := range g.Topology.Brokers() {
		addresses = append(addresses, b.Address)
	}
	return addresses
}

// Gateways lists the Kafka addresses of the gateways.
func (g *Group) Gateways() []string {
	var addresses []string
	for _, gw := range g.Topology.Gateways() {
		addresses = append(addresses, gw.Address)
	}
	return addresses
}

// Run starts those of the servers that are not running. One that fails, fails the test.
func (g *Group) Run(names ...string) {
	for _, name := range names {
		s := g.server(name)
		if g.running[name] != nil {
			continue
		}
		p := &process{topology: g.Topology.Following(name), shutdown: make(chan struct{}), stopped: make(chan struct{})}
		ctx, cancel := context.WithCancel(context.WithValue(context.Background(), shutdownKey{}, p.shutdown))
		p.cancel, g.running[name] = cancel, p
		go func() {
			defer close(p.stopped)
			if err := s.run(ctx, p.topology, slog.New(slog.NewTextHandler(io.MultiWriter(&g.logs, g.t.Output()), nil)).With("server", name)); err != nil {
				g.t.Errorf("%s: %v", name, err)
			}
		}()
	}
}

// Running reports whether a server has been started, and not stopped since.
func (g *Group) Running(name string) bool { return g.running[name] != nil }

// Stop ends servers, one after another, and keeps their data. To the others it is a crash.
func (g *Group) Stop(names ...string) {
	for _, name := range names {
		g.server(name)
		if p := g.running[name]; p != nil {
			p.cancel()
			<-p.stopped
			delete(g.running, name)
		}
	}
}

// ShutDown ends running brokers or gateways as SIGTERM does, all at once.
func (g *Group) ShutDown(names ...string) {
	for _, name := range names {
		close(g.running[name].shutdown)
	}
	for _, name := range names {
		select {
		case <-g.running[name].stopped:
		case <-time.After(Patience):
			g.t.Errorf("%s does not shut down", name)
		}
	}
	g.Stop(names...)
}

// Wipe stops servers and deletes their data.
func (g *Group) Wipe(names ...string) {
	g.Stop(names...)
	for _, name := range names {
		if err := os.RemoveAll(g.server(name).dataDir); err != nil {
			g.t.Fatal(err)
		}
	}
}

func (g *Group) server(name string) server {
	s, ok := g.servers[name]
	if !ok {
		panic(fmt.Sprintf("the group has no server named %q", name))
	}
	return s
}

// Await returns the first status that satisfies the condition.
func (g *Group) Await(what string, condition func(failover.Status) bool) failover.Status {
	g.t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(25 * time.Millisecond) {
		status, _ := g.client.Status(context.Background()) // Its error is among the problems.
		if condition(status) {
			return status
		}
		if time.Now().After(deadline) {
			g.t.Fatalf("gave up waiting for %s: %+v", what, status)
		}
	}
}

// AwaitHealth waits until every server is up, every ISR is full and any standby is in sync.
func (g *Group) AwaitHealth() failover.Status {
	g.t.Helper()
	return g.Await("health", func(s failover.Status) bool { return s.Healthy })
}
