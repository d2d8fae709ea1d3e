package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// peers knows the open links on which this broker is the source.
type peers struct {
	mu sync.RWMutex
	// sinks has one link for a follower, and one through each live worker for a standby's broker.
	sinks   map[stream.BrokerID][]*sourceLink
	changed chan struct{}
	// bridged has, by region, when one of its brokers last spoke, as a Tick. A link alone proves
	// nothing: the worker at its other end may reach no further.
	bridged map[string]*atomic.Int64
}

// pick returns the link for a partition's stream to a broker, or nil. The links themselves say
// which workers are live, so a handover needs no word from etcd.
func (p *peers) pick(sink stream.BrokerID, id stream.Partition) *sourceLink {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var best *sourceLink
	var highest uint64
	for _, out := range p.sinks[sink] {
		// Of two links from one worker, the later is the one that it still uses.
		if weight := decide.Rendezvous(out.conn.Peer.From, id); weight >= highest {
			best, highest = out, weight
		}
	}
	return best
}

func (p *peers) set(out *sourceLink, open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sink := out.conn.Peer.Broker
	if open {
		p.sinks[sink] = append(p.sinks[sink], out)
	} else {
		p.sinks[sink] = slices.DeleteFunc(p.sinks[sink], func(other *sourceLink) bool { return other == out })
	}
	signal(p.changed)
}

func (p *peers) lastHeard(region string) *atomic.Int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bridged == nil {
		p.bridged = make(map[string]*atomic.Int64)
	}
	if p.bridged[region] == nil {
		p.bridged[region] = new(atomic.Int64)
	}
	return p.bridged[region]
}

// Unbridged reports whether this broker is out of touch with the regions that would tell it of a promotion.
func (m *Manager) Unbridged() bool {
	return decide.Unbridged(m.cfg.Metadata.View().View, m.cfg.Self.Region, func(region string) bool {
		last := decide.Tick(m.peers.lastHeard(region).Load())
		return last != 0 && m.now()-last < link.SilentLimit
	})
}

// Serve runs a link that another process opened, until it breaks.
func (m *Manager) Serve(conn *link.Conn) {
	peer := conn.Peer
	brokers := m.cfg.Topology.Brokers()
	i := slices.IndexFunc(brokers, func(b regions.Broker) bool { return stream.BrokerID(b.ID) == peer.Broker })
	bridge := i >= 0 && brokers[i].Region != m.cfg.Self.Region
	p := newPeerLink(conn)
	if bridge {
		last := m.peers.lastHeard(brokers[i].Region)
		p.heard = func() { last.Store(int64(m.now())) }
	}
	// The dialling end opens a broken link again, so how it broke is of no use here.
	switch {
	case peer.Role == link.Source && i >= 0:
		_ = m.beSink(p)
	case peer.Role == link.Sink && bridge:
		_ = m.beSource(m.newSourceLink(p, true))
	}
}

// neighbours are the other brokers of this cluster.
func (m *Manager) neighbours() []regions.Broker {
	return slices.DeleteFunc(m.cfg.Topology.Brokers(), func(b regions.Broker) bool { return b.Region != m.cfg.Self.Region || b.ID == m.cfg.Self.ID })
}

// keepLinkTo keeps a link open to another broker of this cluster, for all that it follows here.
func (m *Manager) keepLinkTo(ctx context.Context, b regions.Broker) {
	hello := m.cfg.Hello
	hello.To, hello.Role = b.Name, link.Source
	link.Keep(ctx, m.cfg.Logger, func() error {
		conn, err := link.Dial(ctx, m.cfg.Topology.Identity(), b.Link, hello)
		if err != nil {
			return err
		}
		defer context.AfterFunc(ctx, conn.Close)()
		return m.beSource(m.newSourceLink(newPeerLink(conn), false))
	})
}

func (m *Manager) beSource(out *sourceLink) error {
	m.peers.set(out, true)
	defer m.peers.set(out, false)
	return out.run(func(answer link.Message) {
		if answer.Kind == link.Receipt {
			out.received(answer.Bytes)
		} else if r := m.existing(answer.Partition); r != nil {
			r.answered(out, answer)
		}
	})
}

func (m *Manager) beSink(in *peerLink) error {
	defer m.wakeReadersOf(in)
	var unreported receipts
	return in.run(func(message link.Message) {
		if bytes, due := unreported.read(message.Kind, len(message.Data)); due {
			in.enqueue(note{Kind: link.Receipt, Bytes: bytes})
		}
		if message.Kind == link.Receipt {
			return
		}
		switch r := m.find(message.Partition); {
		case message.Kind != link.Offer && r != nil:
			if message.Kind == link.Append || message.Kind == link.Seed || message.Kind == link.Marks {
				r.took(in, message)
			}
		case message.Kind == link.Offer:
			err := decide.ErrStale
			if r != nil {
				err = r.offered(in, message)
			}
			if err == nil {
				return
			}
			if !errors.Is(err, decide.ErrStale) && !log.Reported(err) {
				m.cfg.Logger.Error("cannot take a stream", "partition", message.Partition, "source", in.conn.Peer.Broker, "error", err)
			}
			in.enqueue(refusal(message.Partition, message.Stream, err))
		}
	})
}
