// Package pair is status, plans, moves and pauses for a group in which either cluster is Apache Kafka.
//
// It reads and writes the clusters' ledgers, so it needs neither etcd nor a controller, and works while either
// cluster answers. It judges and plans; package move carries out what changes the active cluster.
package pair

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/failover/internal/operate"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/regions"
)

// Client reaches the two clusters. It is safe for concurrent use.
type Client struct {
	topology      *regions.Topology
	origin, other kafka.Endpoint
	scope         scope.Scope
	// own is nil unless the file has controllers.
	own *reach.Group

	mu      sync.Mutex
	ledgers *ledger.Pair
}

// New connects on first use. own reaches the file's controllers and etcd, and is nil if it has none.
func New(t *regions.Topology, own *reach.Group) (*Client, error) {
	origin, other, s, err := t.Pair()
	return &Client{topology: t, origin: origin, other: other, scope: s, own: own}, err
}

// Disconnect ends the connections to the clusters. The next use makes new ones.
func (p *Client) Disconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ledgers != nil {
		p.ledgers.Close()
		p.ledgers = nil
	}
}

// Connect gives the ledgers, with the first cluster of the configuration as Source.
func (p *Client) Connect(ctx context.Context) (ledger.Pair, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ledgers == nil {
		ledgers, err := ledger.Connect(ctx, p.origin, p.other)
		if err != nil {
			return ledgers, err
		}
		p.ledgers = &ledgers
	}
	return *p.ledgers, nil
}

// See fails unless the pair is founded. Its sight leaves the region that is active for all but the topics
// that have moved alone.
func (p *Client) See(ctx context.Context, look func(context.Context, ledger.Pair) move.Sight) (move.Sight, error) {
	ledgers, err := p.Connect(ctx)
	if err != nil {
		return move.Sight{}, err
	}
	s := look(ctx, ledgers)
	if errors.Is(errors.Join(s.Source.Unread, s.Target.Unread), ledger.ErrReplaced) {
		p.Disconnect() // The next look learns the new cluster's id.
	}
	if err := s.Founded(); err != nil {
		return s, err
	}
	return s.From(s.Reign.All.Active), nil
}

// Mover acts on what a sight shows, in the name of who.
func (p *Client) Mover(s move.Sight, who string) *move.Mover {
	return &move.Mover{Pair: s.Pair(), Scope: p.scope, Who: who, Seal: lane.Seal}
}

// KnownCluster refuses a name that is neither empty nor one of the two.
func (p *Client) KnownCluster(name string) error {
	if name == "" || name == p.origin.Name || name == p.other.Name {
		return nil
	}
	return reach.Invalid("no cluster is named %.100q; choose %s or %s", name, p.origin.Name, p.other.Name)
}

// BootstrapOf lists a cluster's addresses, separated by commas.
func BootstrapOf(s *move.Side) string { return strings.Join(s.Bootstrap, ",") }

// History lists the promotions and operators' actions that the clusters keep, oldest first. If one does
// not answer, unheard says why, and the list is the other's.
func (p *Client) History(ctx context.Context) (entries []ledger.Entry, unheard, err error) {
	s, err := p.See(ctx, move.Glance)
	if err != nil {
		return nil, nil, err
	}
	entries, err = s.History()
	return append([]ledger.Entry{}, entries...), errors.Join(s.Source.Err(), s.Target.Err()), err
}

// Pause holds back automatic promotion until Resume. A pause that stands is left as it is.
func (p *Client) Pause(ctx context.Context, who, why string) (operate.PauseResult, error) {
	before, now, err := p.setPause(ctx, true, who, why)
	return operate.PauseResult{Paused: now != nil, Changed: before == nil, Pause: now}, err
}

// Resume ends the pause, if there is one.
func (p *Client) Resume(ctx context.Context, who, why string) (operate.PauseResult, error) {
	before, now, err := p.setPause(ctx, false, who, why)
	return operate.PauseResult{Paused: now != nil, Changed: before != nil, Pause: before}, err
}

func (p *Client) setPause(ctx context.Context, paused bool, who, why string) (before, now *decide.Pause, err error) {
	s, err := p.See(ctx, move.Glance)
	if err != nil {
		return nil, nil, err
	}
	if before, err = s.SetPause(ctx, paused, who, why); err != nil {
		return nil, nil, err
	}
	now, err = s.Pause()
	return before, now, err
}
