package regions

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/issuer"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/valid"
)

// As is the topology for a command, which goes by a certificate's file: by default the admin's.
func (t *Topology) As(certificate string) (*Topology, error) {
	if t.Security == nil {
		return t, nil
	}
	as := t.with(cmp.Or(certificate, t.Security.folder().Certificate(trust.Admin)), nil)
	if _, err := as.identity.Self(); err != nil {
		return nil, valid.Errorf("%v; name your certificate with --cert or HOLDFAST_CERT", err)
	}
	return as, nil
}

// AsServer is the topology for one of its servers, which goes by the certificate in its name, unless
// [Topology.As] has given it another file.
func (t *Topology) AsServer(name string, logger *slog.Logger) (*Topology, error) {
	i := slices.IndexFunc(t.Servers(), func(s Server) bool { return s.Name == name })
	if t.Security == nil || i < 0 {
		return t, nil // The role's own lookup says which names there are.
	}
	certificate := t.Security.folder().Certificate(name)
	if t.identity != nil {
		certificate = t.identity.Certificate
	}
	as := t.with(certificate, logger)
	self, err := as.identity.Self()
	if err == nil && (self.Role != trust.Member || self.Name != name) {
		err = fmt.Errorf("%s is for %s", certificate, self)
	}
	if err != nil {
		return nil, valid.Errorf("%v; give %s a certificate in its own name, signed by the servers' authority", err, name)
	}
	return as, nil
}

func (t *Topology) with(certificate string, logger *slog.Logger) *Topology {
	s, as := t.Security, *t
	c := trust.Config{
		Certificate: certificate, Operators: s.Operators, Readers: s.Readers, OpenProbes: s.OpenProbes, Logger: logger,
	}
	c.ServersAuthority, c.UsersAuthority = s.authorities()
	c.Members = follow.Derived(t, func(now *Topology, _ []string) []string { return now.serverNames() })
	as.identity = trust.New(c)
	return &as
}

// Identity is who this process is to the group's servers. It is nil only without security.
func (t *Topology) Identity() *trust.Identity {
	if t.Security != nil && t.identity == nil {
		return t.with(t.Security.folder().Certificate(trust.Admin), nil).identity
	}
	return t.identity
}

// EtcdIdentity is who this process is to etcd.
func (t *Topology) EtcdIdentity() *trust.Identity {
	own := t.Identity()
	if own == nil || len(t.ExternalEtcd) == 0 {
		return own
	}
	return own.Outward(t.Security.EtcdCAFile, t.Security.EtcdCertFile)
}

// KafkaOptions let a franz-go client reach the group's own brokers as this process.
func (t *Topology) KafkaOptions(more ...kgo.Opt) []kgo.Opt {
	if id := t.Identity(); id != nil {
		return append([]kgo.Opt{kgo.Dialer(id.DialNetwork)}, more...)
	}
	return more
}

// Issuer signs the group's certificates. The topology must have Security.
func (t *Topology) Issuer() issuer.Issuer {
	s, servers := t.Security, map[string][]string{}
	for _, server := range t.Servers() {
		servers[server.Name] = server.Hosts()
	}
	return issuer.Issuer{
		Group: t.Group, Folder: s.folder(), CAFile: s.CAFile, UsersCAFile: s.UsersCAFile,
		Users: slices.Concat(s.Operators, s.Readers), Servers: servers,
	}
}
