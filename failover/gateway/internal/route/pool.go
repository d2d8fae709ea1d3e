package route

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

const (
	// A node's id comes from its address, so it stays as others are added. It is far below the ids that
	// Java gives to coordinators.
	firstNodeID, nodeIDs = 1_000_000, 1_000_000
	// probeEvery is short because some clients give up on a dead leader after three tries, 100 ms apart.
	probeEvery = 200 * time.Millisecond
)

// node is what clients take for a broker: the gateways of this site that have one address.
type node struct {
	id, port            int32
	address, host, rack string
	self                bool
	// ready counts its gateways that are.
	ready atomic.Int32
	// missed is set while some client may have been told of the pool without it.
	missed atomic.Bool
}

// nodes is never empty.
type nodes []*node

// site is the nodes of one list of servers.
type site struct {
	all    nodes
	self   *node
	probed []probed
}

// probed is one of a node's gateways.
type probed struct {
	node *node
	http string
}

// pool is this site's nodes.
type pool struct {
	topology *regions.Topology
	site     func() site
	// returns counts the times that a node which was missed has become ready.
	returns atomic.Uint64
}

func newPool(t *regions.Topology, name string) *pool {
	return &pool{topology: t, site: follow.Derived(t, func(now *regions.Topology, last site) site { return last.next(now, name) })}
}

// next keeps the nodes that are still listed, with their ids and what is known of them.
func (s site) next(t *regions.Topology, name string) (next site) {
	self, _ := t.Gateway(name) // The gateway has found itself already.
	gateways := slices.DeleteFunc(t.Gateways(), func(g regions.Gateway) bool { return g.Region != self.Region })
	slices.SortStableFunc(gateways, func(a, b regions.Gateway) int { return strings.Compare(a.Address, b.Address) })
	taken, kept := make(map[int32]bool), make(map[string]*node)
	for _, b := range t.Brokers() {
		taken[b.ID] = true
	}
	for _, n := range s.all {
		taken[n.id], kept[n.address] = true, n
	}
	for i, g := range gateways {
		if i == 0 || g.Address != gateways[i-1].Address {
			n := kept[g.Address]
			if n == nil {
				n = newNode(g, taken)
				n.self = g.Address == self.Address
				n.missed.Store(s.all != nil)
			}
			next.all = append(next.all, n)
		}
		n := next.all[len(next.all)-1]
		if next.probed = append(next.probed, probed{n, g.HTTP}); n.self {
			next.self = n
		}
	}
	if len(next.all) == 1 {
		next.probed = nil // It is named whatever its state.
	}
	return next
}

func newNode(g regions.Gateway, taken map[int32]bool) *node {
	// The topology has been validated.
	host, port, _ := net.SplitHostPort(g.Address)
	number, _ := strconv.ParseUint(port, 10, 16)
	key := keyOf(g.Address)
	id := firstNodeID + int32(binary.BigEndian.Uint32(key[:])%nodeIDs)
	for taken[id] {
		id++
	}
	taken[id] = true
	return &node{id: id, port: int32(number), address: g.Address, host: host, rack: g.Zone}
}

// run probes every gateway, this one too, so that all see the same. One that drains is not ready, and so leaves the pool.
func (p *pool) run(ctx context.Context) {
	caller := serve.NewCaller(p.topology.Identity())
	defer caller.Close()
	follow.Each(ctx, p.topology, func() []probed { return p.site().probed }, func(ctx context.Context, g probed) { p.watch(ctx, caller, g.node, g.http) })
}

func (p *pool) watch(ctx context.Context, caller *serve.Caller, n *node, address string) {
	counted := int32(0)
	defer func() { n.ready.Add(-counted) }()
	for ctx.Err() == nil {
		ready := int32(0)
		if probe(ctx, caller, address) == nil {
			ready = 1
		}
		if all := n.ready.Add(ready - counted); all == 0 && counted > 0 {
			n.missed.Store(true)
		} else if all > 0 && n.missed.Swap(false) {
			p.returns.Add(1)
		}
		counted = ready
		select {
		case <-time.After(time.Until(time.Now().Truncate(probeEvery).Add(probeEvery))):
		case <-ctx.Done():
		}
	}
}

func probe(ctx context.Context, caller *serve.Caller, address string) error {
	ctx, cancel := context.WithTimeout(ctx, link.SilentLimit)
	defer cancel()
	body, err := caller.Open(ctx, address, serve.ReadyPath, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body) // Only then is the connection kept.
	return err
}

// live lists the nodes that are ready, or else this one: its client has reached it, at least.
func (p *pool) live() nodes {
	s := p.site()
	ready := slices.DeleteFunc(slices.Clone(s.all), func(n *node) bool {
		absent := n.ready.Load() == 0
		if absent {
			n.missed.Store(true)
		}
		return absent
	})
	if len(ready) == 0 {
		return nodes{s.self}
	}
	return ready
}

// named is nil if no node has that id.
func (p *pool) named(id string) *node {
	for _, n := range p.site().all {
		if strconv.Itoa(int(n.id)) == id {
			return n
		}
	}
	return nil
}

// keyOf stands for a topic's id, which early versions of Metadata lack, or for any other name.
func keyOf(name string) stream.TopicID {
	sum := sha256.Sum256([]byte(name))
	return stream.TopicID(sum[:len(stream.TopicID{})])
}

// heaviest gives a key to a node. When one comes or goes, only its own keys move.
func (ns nodes) heaviest(key stream.Partition) *node {
	best, most := ns[0], uint64(0)
	if len(ns) > 1 {
		for _, n := range ns {
			if weight := decide.Rendezvous(n.address, key); weight > most {
				best, most = n, weight
			}
		}
	}
	return best
}

func (ns nodes) coordinator(name string) *node {
	return ns.heaviest(stream.Partition{Topic: keyOf(name)})
}

func (ns nodes) controller() *node { return ns.coordinator("") }
