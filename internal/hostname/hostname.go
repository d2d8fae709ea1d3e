// Package hostname checks hosts and spells each one way. It goes by their text alone, and never asks DNS,
// so every machine reads a configuration alike.
package hostname

import (
	"net"
	"net/netip"
	"regexp"
	"strings"
)

const (
	loopback     = "127.0.0.1"
	maxHostBytes = 253
)

// The last label has a letter, so that a mistyped IP address does not pass for a name.
var hostName = regexp.MustCompile(`^([\w-]+\.)*[\w-]*[A-Za-z][\w-]*\.?$`)

// Valid reports whether a host is an IP address or a DNS name.
func Valid(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || (len(host) <= maxHostBytes && hostName.MatchString(host))
}

// Plain spells each IP address one way. It takes localhost for 127.0.0.1, since a server binds only one of a name's addresses.
func Plain(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String()
	} else if host == "" || strings.EqualFold(host, "localhost") {
		return loopback
	}
	return host
}

// Certified spells a host as a certificate does.
func Certified(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// Machine is the same for two hosts that are plainly one machine.
func Machine(host string) string {
	if Loopback(net.JoinHostPort(host, "1")) {
		return loopback
	}
	return Certified(host)
}

// Unspecified reports whether a host is one such as 0.0.0.0, which can be bound but not dialled.
func Unspecified(host string) bool {
	ip, _ := netip.ParseAddr(host) // A name gives the zero address.
	return ip.Unmap().IsUnspecified()
}

// Unbracket takes an IPv6 address out of its brackets.
func Unbracket(host string) string {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		return host[1 : len(host)-1]
	}
	return host
}

// Loopback reports whether only this host can reach a listener on host:port. No host means loopback.
func Loopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host) // A name gives the zero address.
	return err == nil && (host == "" || strings.EqualFold(host, "localhost") || ip.IsLoopback())
}
