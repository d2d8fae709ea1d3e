// Package api serves Kafka's protocol to clients. Each request has a file, numbered by its key, and
// a row in table.go.
//
// A handler runs on its connection's reader, so requests take effect in their order. The reply that it
// returns runs on the writer, and does the waiting. A batch is acknowledged only once package replica
// says so, and one that may have been written never gets an error that says it was not.
package api

import (
	"log/slog"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/door"
	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Config is what a Server serves from.
type Config struct {
	Topology     *regions.Topology
	Self         regions.Broker
	Metadata     *metadata.Store
	Replicas     *replica.Manager
	Groups       *group.Coordinator
	Transactions *transaction.Coordinator
	Metrics      *metrics.Broker
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Server answers Kafka clients on behalf of one broker.
type Server struct {
	*door.Server
	cfg       Config
	routes    [kmsg.MaxKey + 1]route
	endpoints func() []endpoint
	sessions  fetchSessions
	quotas    quotas
	inlets    inlets
	acls      aclCache
	census    atomic.Pointer[census]

	descriptions atomic.Pointer[descriptions]
}

// New makes a server. It starts nothing.
func New(cfg Config) *Server {
	if cfg.Logger == nil {
		cfg.Logger = slog.Default()
	}
	s := &Server{cfg: cfg, routes: table(), endpoints: follow.Derived(cfg.Topology, endpointsOf)}
	s.Server = door.New(door.Config{
		Identity:   cfg.Topology.Identity(),
		View:       func() decide.View { return cfg.Metadata.View().View },
		Open:       s.open,
		Complaints: []error{errOverQuota},
		Logger:     cfg.Logger,
	})
	return s
}
