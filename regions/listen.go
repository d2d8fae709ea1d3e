package regions

import (
	"net"
	"slices"
	"strconv"

	"github.com/holdfast/holdfast/internal/hostname"
)

// Server is any process of the group, with all that it listens on. Its Node points into the topology.
type Server struct {
	*Node
	// Role is the command that runs it: broker, mirror, gateway, controller or etcd.
	Role      string
	Listeners []Listener
	DataDir   string
}

// Listener is one of a server's addresses.
type Listener struct {
	// Key is its name in the file.
	Key string
	// Address is what others dial, and Listen is what the server binds.
	Address, Listen string

	at, override *string
}

// Servers lists every process of the group.
func (t *Topology) Servers() []Server {
	var all []Server
	add := func(role string, n *Node, dataDir string, listeners ...Listener) {
		listeners = append(listeners, Listener{Key: "http", at: &n.HTTP, override: &n.HTTPListen})
		for i := range listeners {
			l := &listeners[i]
			l.Address, l.Listen = *l.at, n.bind(*l.at, *l.override)
		}
		all = append(all, Server{Node: n, Role: role, Listeners: listeners, DataDir: dataDir})
	}
	for _, r := range t.Sites() {
		if m := r.Etcd; m != nil {
			add("etcd", &m.Node, m.DataDir,
				Listener{Key: "client", at: &m.Client, override: &m.ClientListen}, Listener{Key: "peer", at: &m.Peer, override: &m.PeerListen})
		}
		for i := range r.Brokers {
			b := &r.Brokers[i]
			add("broker", &b.Node, b.DataDir,
				Listener{Key: "address", at: &b.Address, override: &b.AddressListen}, Listener{Key: "link", at: &b.Link, override: &b.LinkListen})
		}
		for i := range r.Mirrors {
			add("mirror", &r.Mirrors[i].Node, "")
		}
		for i := range r.Gateways {
			g := &r.Gateways[i]
			add("gateway", &g.Node, "", Listener{Key: "address", at: &g.Address, override: &g.AddressListen})
		}
		if c := r.Controller; c != nil {
			add("controller", &c.Node, "", Listener{Key: "link", at: &c.Link, override: &c.LinkListen})
		}
	}
	return all
}

// Hosts are those at which the server is dialled, and which its certificate must name.
func (s Server) Hosts() []string {
	var hosts []string
	for _, l := range s.Listeners {
		host, _, _ := net.SplitHostPort(l.Address) // It has been validated.
		if hosts = append(hosts, hostname.Certified(host)); hostname.Loopback(l.Address) {
			hosts = append(hosts, "localhost")
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// Bind is where the named server listens for what is dialled at one of its addresses.
func (t *Topology) Bind(name, address string) string {
	for _, s := range t.Servers() {
		for _, l := range s.Listeners {
			if s.Name == name && l.Address == address {
				return l.Listen
			}
		}
	}
	return address
}

func (n *Node) bind(address, override string) string {
	_, port, err := net.SplitHostPort(address)
	switch {
	case override != "":
		return override
	case n.Listen != "" && err == nil:
		return net.JoinHostPort(n.Listen, port)
	}
	return address
}

// listeners puts each host to bind in its plain form, and refuses two binds that cannot both succeed.
func (v *validator) listeners(t *Topology) {
	for _, s := range t.Servers() {
		if at := &s.Listen; *at != "" {
			if host := hostname.Unbracket(*at); hostname.Valid(host) {
				*at = hostname.Plain(host)
			} else {
				v.report(at, `listen %q is not a host; write one with no port, such as 0.0.0.0 or "::", or give host:port under http_listen and its like`, *at)
			}
		}
		for _, l := range s.Listeners {
			host, digits, _ := net.SplitHostPort(*l.override) // Without a port, there are no digits.
			if port, err := strconv.ParseUint(digits, 10, 16); err == nil && port > 0 && (host == "" || hostname.Valid(host)) {
				*l.override = net.JoinHostPort(hostname.Plain(host), strconv.FormatUint(port, 10))
			} else if *l.override != "" {
				v.report(l.override, `%s_listen %q is not host:port; write it as "0.0.0.0:9092" or "[::]:9092"`, l.Key, *l.override)
			}
		}
	}
	type port struct{ machine, digits string }
	bound := map[port][]binding{}
	for _, s := range t.Servers() {
		for _, l := range s.Listeners {
			if !v.sound(s, l) {
				continue
			}
			host, digits, _ := net.SplitHostPort(l.Listen)
			at, b := port{s.machine(), digits}, binding{s, l, host}
			if i := slices.IndexFunc(bound[at], b.clashes); i >= 0 {
				other := bound[at][i]
				v.report(s.boundBy(l), "%s would listen on %s, and on the same host %s has %s for its %s, on line %d; choose another port",
					s.Name, l.Listen, other.server.Name, other.Listen, other.Key, v.origins[other.server.boundBy(other.Listener)].line)
				continue
			}
			bound[at] = append(bound[at], b)
		}
	}
}

// binding is a listener among those that have one port of one machine.
type binding struct {
	server Server
	Listener
	host string
}

func (b binding) clashes(other binding) bool {
	_, port, _ := net.SplitHostPort(b.Address)
	_, otherPort, _ := net.SplitHostPort(other.Address)
	// Containers each bind the same port of their own, and their host publishes them on different ones.
	if hostname.Unspecified(b.host) && hostname.Unspecified(other.host) && b.server.Node != other.server.Node && port != otherPort {
		return false
	}
	return b.host == other.host || hostname.Unspecified(b.host) || hostname.Unspecified(other.host)
}

// sound says whether a listener is made of values that have no problem.
func (v *validator) sound(s Server, l Listener) bool {
	return l.Address != "" && !v.origins[l.at].broken && !v.origins[s.boundBy(l)].broken
}

// boundBy is the value that says where a listener binds.
func (s Server) boundBy(l Listener) *string {
	switch {
	case *l.override != "":
		return l.override
	case s.Listen != "":
		return &s.Listen
	}
	return l.at
}

// machine goes by the address that the other servers dial, since one host may front many brokers for their clients.
func (s Server) machine() string {
	i := slices.IndexFunc(s.Listeners, func(l Listener) bool { return l.Key != "address" && l.Key != "client" })
	host, _, _ := net.SplitHostPort(s.Listeners[i].Address)
	return hostname.Machine(host)
}
