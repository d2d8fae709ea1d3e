package doctor

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/hostname"
	"github.com/holdfast/holdfast/internal/textfile"
	"github.com/holdfast/holdfast/internal/vitals"
)

func beyondLoopback(address string) bool { return !hostname.Loopback(address) }

// judgeSettings finds what the file leaves open. Each was someone's choice, so only an open secret is a failure.
func (e *exam) judgeSettings() {
	t := e.topology
	var open []string
	for _, s := range t.Servers() {
		for _, l := range s.Listeners {
			if beyondLoopback(l.Listen) || beyondLoopback(l.Address) {
				open = append(open, l.Address)
			}
		}
	}
	const remedy = "add `security: {certificates: certs}` in place of any `insecure`, and run `holdfast certificate init`"
	switch {
	case t.Security != nil:
		e.ok(Security, t.Group, "every address has TLS, and every request is authenticated")
	case len(open) > 0:
		e.add(Warning, Security, t.Group, remedy, "there is no security: whoever reaches %s or %d other addresses can read, write and fail over", open[0], len(open)-1)
	case t.Insecure:
		e.add(Warning, Security, t.Group, "remove it", "`insecure: true` is not needed, and would let a later edit open the group unnoticed")
	default:
		e.ok(Security, t.Group, "there is no security, and only this machine can connect")
	}
	if t.Security == nil && slices.ContainsFunc(t.ExternalEtcd, beyondLoopback) {
		e.add(Warning, Security, "external_etcd", remedy, "the group's state crosses the network in plain text")
	}
	for _, w := range t.Webhooks {
		// Its path may be a secret.
		if u, err := url.Parse(w.URL); err == nil && u.Scheme == "http" && beyondLoopback(net.JoinHostPort(u.Hostname(), "80")) {
			e.add(Warning, Security, u.Host, "use https", "this webhook's announcements cross the network in plain text")
		}
		e.judgeSecret(w.SecretFile)
	}
	for _, c := range e.kafkas {
		e.judgeAccess(c)
	}
}

func (e *exam) judgeAccess(c kafkaCluster) {
	switch secured := c.credentials.TLS; {
	case c.unread != nil:
		return
	case secured == nil && slices.ContainsFunc(c.Bootstrap, beyondLoopback):
		e.add(Warning, Security, c.Name, "use a listener with TLS", "its records, and any login, cross the network in plain text")
	case secured != nil && secured.SkipVerify:
		e.add(Warning, Security, c.Name, "give its authority, and verify", "its brokers' certificates are not verified, so anyone on the way can pass for them")
	case secured != nil && secured.AnyName:
		e.add(Warning, Security, c.Name, "set ssl.endpoint.identification.algorithm=https", "any certificate of its authority passes for a broker's, whatever it names")
	}
	if c.SASL != nil {
		e.judgeSecret(c.SASL.PasswordFile)
	}
	if c.TLS != nil {
		e.judgeSecret(cmp.Or(c.TLS.KeyFile, c.TLS.CertFile))
	}
	// A properties file may hold only the names of variables.
	if login := c.credentials.Login; login != nil && login.Password != "" {
		if data, err := textfile.Read(c.Properties); err == nil && strings.Contains(textfile.Decode(data), string(login.Password)) {
			e.judgeSecret(c.Properties)
		}
	}
}

func (e *exam) judgeSecret(file string) {
	if vitals.Exposed(file) {
		e.add(Failure, Security, file, "close it with `chmod o-rw`", "this secret is open to every user of this machine")
	}
}
