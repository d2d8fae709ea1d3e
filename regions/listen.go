package regions

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Server is any process of the group, with all that it listens on. Its Node points into the topology.
type Server struct {
	*Node
	// Role is the command that runs it: broker, mirror, controller or etcd.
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
	for _, r := range t.Regions {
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
		if hosts = append(hosts, host); Loopback(l.Address) {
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

// Loopback reports whether only this host can reach a listener on host:port. No host means loopback.
func Loopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host) // A name gives the zero address.
	return err == nil && (host == "" || strings.EqualFold(host, "localhost") || ip.IsLoopback())
}

func (v *validator) listeners(t *Topology) {
	for _, s := range t.Servers() {
		if at := &s.Listen; *at != "" {
			if *at = strings.Trim(*at, "[]"); !validHost(*at) {
				v.report(at, `listen %q is not a host; write one with no port, such as 0.0.0.0 or "::", or give host:port under http_listen and its like`, *at)
			}
		}
		for _, l := range s.Listeners {
			host, digits, err := net.SplitHostPort(*l.override)
			if port, _ := strconv.ParseUint(digits, 10, 17); *l.override != "" && (err != nil || port == 0 || port > 65535 || (host != "" && !validHost(host))) {
				v.report(l.override, `%s_listen %q is not host:port; write it as "0.0.0.0:9092" or "[::]:9092"`, l.Key, *l.override)
			}
		}
	}
}

func validHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || (len(host) <= maxHostBytes && hostName.MatchString(host))
}

func unspecified(host string) bool {
	ip, _ := netip.ParseAddr(host) // A name gives the zero address.
	return ip.Unmap().IsUnspecified()
}

// unbracket takes an IPv6 address out of its brackets.
func unbracket(host string) string {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		return host[1 : len(host)-1]
	}
	return host
}
