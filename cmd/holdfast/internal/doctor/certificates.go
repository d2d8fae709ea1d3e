package doctor

import (
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
)

// notice is how long before its end a certificate is due, or the last third of a shorter life.
const notice = 30 * 24 * time.Hour

const (
	issueRemedy     = "issue it again, as with `holdfast certificate issue NAME`, and copy the certificate and its key to where they are used"
	authorityRemedy = "copy the authority's file here, or replace the authority as docs/security.md says"
	foreignRemedy   = "renew it with the authority that signed it"
	exposedRemedy   = "close it with `chmod o-rw`, and issue a new one if anyone else can log in there"
	exposedHere     = "this key is open to every user of this machine"
)

func expiresSoon(c *x509.Certificate) bool {
	return time.Until(c.NotAfter) < min(notice, c.NotAfter.Sub(c.NotBefore)/3)
}

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

func outOfDate(c *x509.Certificate) string {
	switch now := time.Now(); {
	case now.After(c.NotAfter):
		return "it expired on " + moment(c.NotAfter)
	case now.Before(c.NotBefore):
		return "by this machine's clock it is not valid until " + moment(c.NotBefore)
	}
	return ""
}

func verify(chain, roots []*x509.Certificate, at time.Time, usage x509.ExtKeyUsage) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, c := range roots {
		options.Roots.AddCert(c)
	}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(options)
	return err
}

// signedBy holds for a certificate that has expired, too.
func signedBy(chain, roots []*x509.Certificate) bool {
	at := time.Now()
	if chain[0].NotAfter.Before(at) {
		at = chain[0].NotAfter
	}
	return verify(chain, roots, at, x509.ExtKeyUsageAny) == nil
}

// flawOf is why a chain would be refused at one of the hosts, or for one of the usages. Without roots
// it judges the rest.
func flawOf(chain, roots []*x509.Certificate, hosts []string, usages ...x509.ExtKeyUsage) string {
	if flaw := outOfDate(chain[0]); flaw != "" {
		return flaw
	}
	for _, usage := range usages {
		var invalid x509.CertificateInvalidError
		switch err := verify(chain, roots, time.Now(), usage); {
		case err == nil || len(roots) == 0:
		case errors.As(err, new(x509.UnknownAuthorityError)):
			return fmt.Sprintf("its signer, %.64q, is not the authority that this machine has for it", chain[0].Issuer.CommonName)
		case errors.As(err, &invalid) && invalid.Reason == x509.IncompatibleUsage && usage == x509.ExtKeyUsageClientAuth:
			return "its extended key usage lacks clientAuth"
		default:
			return err.Error()
		}
	}
	for _, host := range hosts {
		if chain[0].VerifyHostname(host) != nil {
			return "it does not name the host " + host
		}
	}
	return ""
}

// judgePresented reports whether the certificate at an address would be accepted.
func (e *exam) judgePresented(subject string, k knock, roots []*x509.Certificate, usages ...x509.ExtKeyUsage) bool {
	// An intermediate may end first.
	first := slices.MinFunc(k.chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	flaw := flawOf(k.chain, roots, []string{hostOf(k.address)}, usages...)
	switch {
	case flaw != "":
		e.add(Failure, Certificates, subject, issueRemedy, "the certificate that it presents is refused: %s", flaw)
	case len(roots) == 0:
		e.add(Warning, Certificates, subject, "run this where the authority's file is", "nothing here can tell who signed the certificate that it presents")
	case expiresSoon(first):
		e.add(Warning, Certificates, subject, issueRemedy, "the certificate that it presents expires on %s", moment(first.NotAfter))
	default:
		e.ok(Certificates, subject, "the certificate that it presents is good until %s", moment(first.NotAfter))
	}
	return flaw == ""
}

// judgeFiles is of the certificates on this machine.
func (e *exam) judgeFiles() {
	if e.topology.Security == nil {
		return
	}
	inventory := Inventory(e.topology)
	for _, c := range inventory {
		e.judgeFile(c)
	}
	for _, v := range e.visits {
		file := e.identityOf(v.Name).Certificate
		if v.down() && e.hosts.here(v.host()) && !slices.ContainsFunc(inventory, func(c Certificate) bool { return c.File == file && c.keyFile != "" }) {
			e.add(Warning, Certificates, v.Name, "copy them here, unless the server gets another with --cert", "its host is this machine, which lacks %s or its key", file)
		}
	}
	var keys []string
	for _, authority := range []string{trust.ServersAuthority, trust.UsersAuthority} {
		keys = append(keys, filepath.Join(e.topology.Security.Certificates, trust.PrivateFolder, authority+".key"))
	}
	if !e.unknown {
		keys = append(keys, trust.KeyFile(e.topology.Identity().Certificate))
	}
	for _, key := range keys {
		if vitals.Exposed(key) {
			e.add(Failure, Certificates, key, exposedRemedy, exposedHere)
		}
	}
	if slices.ContainsFunc(e.authorities.servers, func(c *x509.Certificate) bool { return slices.ContainsFunc(e.authorities.users, c.Equal) }) {
		e.add(Failure, Certificates, "authorities", "give ca_file and users_ca_file an authority each",
			"one authority signs both servers and users, so a user could pass for a server")
	}
}

func (e *exam) judgeFile(c Certificate) {
	level, remedy := Warning, issueRemedy
	// A running server's own certificate is judged as it presents it, and the file here may be only a copy.
	unseen := slices.ContainsFunc(e.visits, func(v *visit) bool { return v.Name == stem(c.File) && v.down() })
	id := e.topology.Identity()
	switch c.Kind {
	case kindAuthority:
		remedy = authorityRemedy
	case kindOther:
		remedy = foreignRemedy
	}
	// An authority that has expired matters once something that it signed is refused.
	if unseen || c.Expires.IsZero() && (c.File == id.ServersAuthority || c.File == id.UsersAuthority) {
		level = Failure
	}
	switch {
	case c.Problem != "":
		e.add(level, Certificates, c.File, remedy, "%s", c.Problem)
	case c.Soon:
		e.add(Warning, Certificates, c.File, remedy, "%.64q expires on %s", c.Name, moment(c.Expires))
	default:
		e.ok(Certificates, c.File, "%.64q is good until %s", c.Name, moment(c.Expires))
	}
	// A server that runs on this machine tells of its own key.
	told := slices.ContainsFunc(e.visits, func(v *visit) bool { return v.Name == stem(c.File) && v.vitals != nil && e.hosts.here(v.host()) })
	if c.keyFile != "" && !told && vitals.Exposed(c.keyFile) {
		e.add(Failure, Certificates, c.keyFile, exposedRemedy, exposedHere)
	}
}
