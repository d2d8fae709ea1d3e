package regions

import (
	"strings"
	"time"
)

const (
	maxGateways   = 100 // of a site
	defaultLinger = time.Millisecond
	maxLinger     = 100 * time.Millisecond
)

// Gateway is a Kafka-protocol proxy in front of the group's clusters. It may be at any site.
type Gateway struct {
	Node `yaml:",inline"`
	// Address is the host:port for Kafka clients. Gateways behind one load balancer all have its address.
	Address       string `yaml:"address"`
	AddressListen string `yaml:"address_listen,omitempty"`
}

// GatewayPolicy governs every gateway.
type GatewayPolicy struct {
	// Linger is the longest that a produce request waits for others to the same broker. It defaults to 1ms.
	Linger time.Duration `yaml:"linger"`

	// none tells a linger of zero from one that is left to its default.
	none bool `yaml:"-"`
}

// NoLinger is the policy of `linger: 0s`.
func NoLinger() GatewayPolicy { return GatewayPolicy{none: true} }

// IsZero has [Topology.Marshal] leave out only a policy that was never set.
func (p GatewayPolicy) IsZero() bool { return p == GatewayPolicy{} }

// Gateways lists the gateways of all sites.
func (t *Topology) Gateways() []Gateway {
	var all []Gateway
	for _, r := range t.Sites() {
		all = append(all, r.Gateways...)
	}
	return all
}

// Gateway finds a gateway by name.
func (t *Topology) Gateway(name string) (Gateway, error) { return find("gateway", name, t.Gateways()) }

// gateways lets those of one site share an address, which is then spelt one way. Nothing else may have it.
func (v *validator) gateways(r *Region) {
	if len(r.Gateways) > maxGateways {
		v.report(&r.Gateways, "region %q has %d gateways; list at most %d", r.Name, len(r.Gateways), maxGateways)
		return
	}
	shared := map[string]string{}
	for i := range r.Gateways {
		g := &r.Gateways[i]
		if v.hostPort(&g.Address, v.node(&g.Node, "gateway", r)) == "" {
			continue
		}
		if first, ok := shared[strings.ToLower(g.Address)]; ok {
			g.Address = first
		} else {
			shared[strings.ToLower(g.Address)] = g.Address
			v.unique(&g.Address, "address", g.Address)
		}
	}
}

func (v *validator) linger(p *GatewayPolicy) {
	switch at := &p.Linger; {
	case !v.origins[at].given:
		*at = defaultLinger
	case *at < 0 || *at > maxLinger:
		v.report(at, "gateway.linger %v is out of range; use 0s to %v", *at, maxLinger)
	case *at == 0:
		*p = NoLinger()
	}
}
