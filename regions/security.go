package regions

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/hostname"
	"github.com/holdfast/holdfast/internal/issuer"
	"github.com/holdfast/holdfast/internal/trust"
)

// maxCommonName is X.509's own limit.
const maxCommonName = 64

// notCommonName matches a principal, a whole subject, a wildcard, and what cannot be printed.
var notCommonName = regexp.MustCompile(`(?i)^user:|\bCN=|^\*$|\pC`)

// Security puts TLS on every address, and has every request authenticated and authorized. Its files are
// relative to the configuration, and absolute once loaded.
type Security struct {
	// Certificates is the folder that has NAME.pem and NAME.key for this host's servers and users.
	Certificates string `yaml:"certificates"`
	// CAFile has the authorities that sign servers. It defaults to ca.pem in Certificates.
	CAFile string `yaml:"ca_file,omitempty"`
	// UsersCAFile has those that sign people and applications. It defaults to users-ca.pem there.
	UsersCAFile string `yaml:"users_ca_file,omitempty"`
	// Operators and Readers are the common names of users' certificates. To Kafka's protocol an
	// operator is a super user, and a reader may describe everything.
	Operators []string `yaml:"operators,omitempty"`
	Readers   []string `yaml:"readers,omitempty"`
	// SuperUsers are principals, such as User:alice, that no ACL binds. Kafka calls it super.users.
	SuperUsers []string `yaml:"super_users,omitempty"`
	// OpenProbes lets anyone ask /healthz and /readyz, as a load balancer must.
	OpenProbes bool `yaml:"open_probes,omitempty"`
	// EtcdCAFile signs the external etcd's servers, and EtcdCertFile is what to show them. They default
	// to CAFile, and to each server's own certificate.
	EtcdCAFile   string `yaml:"etcd_ca_file,omitempty"`
	EtcdCertFile string `yaml:"etcd_cert_file,omitempty"`
}

func (v *validator) security(t *Topology) {
	s := t.Security
	if s == nil {
		v.unsecured(t)
		return
	}
	if t.Insecure {
		v.report(&t.Insecure, "the file has both security and `insecure: true`; remove one")
	}
	v.certificateFiles(t)
	v.roles(s)
	taken := slices.Concat([]string{trust.Admin}, s.Operators, s.Readers)
	for _, server := range t.Servers() {
		if issuer.AuthorityName(server.Name) || slices.ContainsFunc(taken, func(user string) bool { return strings.EqualFold(server.Name, user) }) {
			v.report(&server.Name, "%q is also the name of an authority or a user, whose certificate would have the same file; choose another", server.Name)
		}
	}
	for i, principal := range s.SuperUsers {
		name, typed := strings.CutPrefix(principal, "User:")
		switch at := &s.SuperUsers[i]; {
		case !typed || name == "" || name == "*" || strings.Contains(name, "User:") || strings.ContainsFunc(name, unicode.IsControl):
			v.report(at, `super user %q is not one principal; write it as User:alice, or in quotes as "User:CN=alice,O=Example"`, principal)
		case slices.Contains(s.SuperUsers[:i], principal):
			v.report(at, "super user %q is listed twice; remove one", principal)
		}
	}
}

func (v *validator) certificateFiles(t *Topology) {
	s := t.Security
	given := v.require(&s.Certificates, "security", "certs")
	for _, at := range []*string{&s.Certificates, &s.CAFile, &s.UsersCAFile, &s.EtcdCAFile, &s.EtcdCertFile} {
		v.file(at)
	}
	if servers, users := s.authorities(); filepath.Clean(servers) == filepath.Clean(users) {
		at := &s.UsersCAFile
		if *at == "" {
			at = &s.CAFile
		}
		v.report(at, "one file has both the servers' and the users' authority, so a user could pass for a server; give ca_file and users_ca_file an authority each")
	}
	for _, at := range []*string{&s.EtcdCAFile, &s.EtcdCertFile} {
		if *at != "" && len(t.ExternalEtcd) == 0 && !v.origins[&t.ExternalEtcd].broken {
			v.report(at, "%s is only for an external etcd; remove it, since embedded members use the group's certificates", v.origins[at].key)
		}
	}
	for _, server := range t.Servers() {
		if given && server.DataDir != "" && within(filepath.Clean(s.Certificates), server.DataDir) {
			v.report(&s.Certificates, "certificates is within the data_dir of %s, and would be wiped with it; move one of them", server.Name)
		}
	}
}

// roles allows any name that another authority's certificate may have, and not only those that are safe in a file's.
func (v *validator) roles(s *Security) {
	if o := v.origins[&s.Operators]; o.given && len(s.Operators) == 0 {
		v.report(&s.Operators, "operators is empty, so nobody could move the active region; name one, or leave it out to get %s", trust.Admin)
	}
	for _, names := range [][]string{s.Operators, s.Readers} {
		for i, name := range names {
			switch at := &names[i]; {
			case notCommonName.MatchString(name) || utf8.RuneCountInString(name) > maxCommonName:
				v.report(at, "%q is not a certificate's common name; write only what follows CN=, such as alice, in up to %d characters", name, maxCommonName)
			case issuer.AuthorityName(name):
				v.report(at, "%q is also the name of an authority, whose certificate would have the same file; choose another", name)
			case len(s.Operators) == 0 && strings.EqualFold(name, trust.Admin):
				v.report(at, "%s is the operator, since the file names no other; list `operators:`, or give the reader another name", trust.Admin)
			default:
				v.unique(at, "operator or reader", name)
			}
		}
	}
	if len(s.Operators) == 0 {
		s.Operators = []string{trust.Admin}
	}
}

// unsecured refuses the first listener beyond loopback: the remedy is the same for all.
func (v *validator) unsecured(t *Topology) {
	if t.Insecure || v.origins[&t.Security].broken || v.origins[&t.Insecure].broken {
		return
	}
	for _, server := range t.Servers() {
		for _, l := range server.Listeners {
			if v.sound(server, l) && !hostname.Loopback(l.Listen) {
				v.report(server.boundBy(l), "%s would listen on %s, beyond loopback, for anyone and in plain text; add `security:` as `holdfast init` writes it, or say `insecure: true`",
					server.Name, l.Listen)
				return
			}
		}
	}
}

func (s *Security) folder() trust.Folder { return trust.Folder(s.Certificates) }

func (s *Security) authorities() (servers, users string) {
	return cmp.Or(s.CAFile, s.folder().Certificate(trust.ServersAuthority)), cmp.Or(s.UsersCAFile, s.folder().Certificate(trust.UsersAuthority))
}
