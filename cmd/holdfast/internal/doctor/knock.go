package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/holdfast/holdfast/regions"
)

// knock is what one address did when it was dialled.
type knock struct {
	address string
	// fault is empty if it answered.
	fault, remedy string
	// chain is what it presented, and is not verified.
	chain []*x509.Certificate
}

// knockAt shows no certificate and sends no request, so it can knock where only members may enter.
func knockAt(ctx context.Context, address string, secure bool) knock {
	k := knock{address: address}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		k.fault, k.remedy = whyNoConnection(err)
		return k
	}
	defer conn.Close()
	if !secure {
		return k
	}
	err = tls.Client(conn, &tls.Config{
		MinVersion: tls.VersionTLS12, ServerName: hostOf(address),
		InsecureSkipVerify: true, // It is judged afterwards, so that a finding can say what it was.
		VerifyConnection:   func(s tls.ConnectionState) error { k.chain = s.PeerCertificates; return nil },
	}).HandshakeContext(ctx)
	switch {
	case len(k.chain) > 0:
	case ctx.Err() != nil:
		k.fault, k.remedy = "accepts connections, and says nothing", silentRemedy
	case errors.As(err, new(tls.RecordHeaderError)), errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		k.fault, k.remedy = "does not speak TLS", "restart the server on this file, which has `security:`, or find what else has the port"
	default:
		k.fault, k.remedy = "fails TLS's handshake: "+err.Error(), "read the server's log, or find what else has the port"
	}
	return k
}

const silentRemedy = "see whether the server is stopped, overloaded or still starting, or give --timeout longer"

func whyNoConnection(err error) (fault, remedy string) {
	var timeout net.Error
	switch {
	case errors.As(err, new(*net.DNSError)):
		return "has a name that does not resolve", "correct the host, or this machine's DNS"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "refuses connections", "start the server; if it is running, check its `listen` and the firewall"
	case errors.As(err, &timeout) && timeout.Timeout():
		return "does not answer", "check that the host is up, and that no firewall drops the port"
	}
	if errno := syscall.Errno(0); errors.As(err, &errno) {
		err = errno // The layers around it only repeat the address.
	}
	return "cannot be dialled: " + err.Error(), "check that the host is up, and the route to it from here"
}

func knockAll(ctx context.Context, addresses []string, secure bool) []knock {
	knocks := make([]knock, len(addresses))
	var knocking sync.WaitGroup
	for i, address := range addresses {
		knocking.Go(func() { knocks[i] = knockAt(ctx, address, secure) })
	}
	knocking.Wait()
	return knocks
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // It has been validated.
	return host
}

// hosts has the IP addresses of each host that resolves.
type hosts map[string][]netip.Addr

func hostsOf(t *regions.Topology) (all []string) {
	for _, r := range t.Regions {
		all = append(all, siteHosts(t, r)...)
	}
	for _, address := range t.ExternalEtcd {
		all = append(all, hostOf(address))
	}
	return all
}

func siteHosts(t *regions.Topology, r regions.Region) (all []string) {
	for _, address := range r.Bootstrap {
		all = append(all, hostOf(address))
	}
	for _, s := range t.Servers() {
		for _, l := range s.Listeners {
			if s.Region == r.Name {
				all = append(all, hostOf(l.Address))
			}
		}
	}
	return all
}

func resolve(ctx context.Context, names []string) hosts {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	found := make([][]netip.Addr, len(names))
	var resolving sync.WaitGroup
	for i, name := range names {
		resolving.Go(func() { found[i], _ = net.DefaultResolver.LookupNetIP(ctx, "ip", name) }) // A knock tells of a failure.
	}
	resolving.Wait()
	h := hosts{}
	for i, name := range names {
		for _, ip := range found[i] {
			h[name] = append(h[name], ip.Unmap())
		}
	}
	return h
}

// same reports whether two hosts have a name or an IP address in common.
func (h hosts) same(a, b string) bool {
	return a == b || slices.ContainsFunc(h[a], func(ip netip.Addr) bool { return slices.Contains(h[b], ip) })
}

func (h hosts) loopback(host string) bool { return slices.ContainsFunc(h[host], netip.Addr.IsLoopback) }

// here reports whether a host is this machine.
func (h hosts) here(host string) bool {
	own, _ := net.InterfaceAddrs() // Without them, only loopback is known to be here.
	return h.loopback(host) || slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && slices.Contains(h[host], prefix.Addr())
	})
}
