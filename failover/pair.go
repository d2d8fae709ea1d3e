package failover

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/regions"
)

type (
	// PairEntry is one promotion or operator's action in a pair's history.
	PairEntry = ledger.Entry
	// Loss is what a pair's standby is known to lack.
	Loss = ledger.Loss
)

// Pair is Client for a group in which either cluster is Apache Kafka. It reads and writes the clusters'
// ledgers, so it needs neither etcd nor a controller. It is safe for concurrent use.
type Pair struct {
	topology      *regions.Topology
	origin, other kafka.Endpoint
	scope         scope.Scope
	// own is nil unless the file has controllers.
	own *Client

	mu      sync.Mutex
	ledgers *ledger.Pair
}

// NewPair connects on first use.
func NewPair(t *regions.Topology) (*Pair, error) {
	p, err := newPair(t, nil)
	if err == nil && len(t.Controllers()) > 0 {
		p.own, err = NewClient(t)
	}
	return p, err
}

func newPair(t *regions.Topology, own *Client) (*Pair, error) {
	origin, other, s, err := t.Pair()
	return &Pair{topology: t, origin: origin, other: other, scope: s, own: own}, err
}

// Close ends the connections.
func (p *Pair) Close() {
	p.disconnect()
	if p.own != nil {
		p.own.Close()
	}
}

func (p *Pair) disconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ledgers != nil {
		p.ledgers.Close()
		p.ledgers = nil
	}
}

func (p *Pair) connect(ctx context.Context) (ledger.Pair, error) {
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

// see fails unless the pair is founded. Its sight leaves the region that is active for all but the topics
// that have moved alone.
func (p *Pair) see(ctx context.Context, look func(context.Context, ledger.Pair) move.Sight) (move.Sight, error) {
	ledgers, err := p.connect(ctx)
	if err != nil {
		return move.Sight{}, err
	}
	s := look(ctx, ledgers)
	if errors.Is(errors.Join(s.Source.Unread, s.Target.Unread), ledger.ErrReplaced) {
		p.disconnect() // The next look learns the new cluster's id.
	}
	if err := s.Founded(); err != nil {
		return s, err
	}
	return s.From(s.Reign.All.Active), nil
}

func (p *Pair) mover(s move.Sight, who string) *move.Mover {
	return &move.Mover{Pair: s.Pair(), Scope: p.scope, Who: who, Seal: lane.Seal}
}

func bootstrapOf(s *move.Side) string { return strings.Join(s.Bootstrap, ",") }

// History lists the promotions and operators' actions that the clusters keep, oldest first. If one does
// not answer, unheard says why, and the list is the other's.
func (p *Pair) History(ctx context.Context) (entries []PairEntry, unheard, err error) {
	s, err := p.see(ctx, move.Glance)
	if err != nil {
		return nil, nil, err
	}
	entries, err = s.History()
	return append([]PairEntry{}, entries...), errors.Join(s.Source.Err(), s.Target.Err()), err
}

// Pause holds back automatic promotion until Resume. A pause that stands is left as it is.
func (p *Pair) Pause(ctx context.Context, who, why string) (PauseResult, error) {
	before, now, err := p.setPause(ctx, true, who, why)
	return PauseResult{Paused: now != nil, Changed: before == nil, Pause: now}, err
}

// Resume ends the pause, if there is one.
func (p *Pair) Resume(ctx context.Context, who, why string) (PauseResult, error) {
	before, now, err := p.setPause(ctx, false, who, why)
	return PauseResult{Paused: now != nil, Changed: before != nil, Pause: before}, err
}

func (p *Pair) setPause(ctx context.Context, paused bool, who, why string) (before, now *decide.Pause, err error) {
	s, err := p.see(ctx, move.Glance)
	if err != nil {
		return nil, nil, err
	}
	if before, err = s.SetPause(ctx, paused, who, why); err != nil {
		return nil, nil, err
	}
	now, err = s.Pause()
	return before, now, err
}
