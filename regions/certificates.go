package regions

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
)

// Certificate describes a file in the folder of certificates.
type Certificate struct {
	File    string    `json:"file"`
	For     string    `json:"for"`
	Expires time.Time `json:"expires"`
}

// IssueCertificates founds the authorities, and signs for every server, operator and reader.
func (t *Topology) IssueCertificates() error {
	if err := t.Security.folder().Found(t.Group); err != nil {
		return err
	}
	names := slices.Concat(t.Security.Operators, t.Security.Readers)
	for _, server := range t.Servers() {
		names = append(names, server.Name)
	}
	_, err := t.Issue(names, nil, trust.Lifetime)
	return err
}

// Issue writes, or replaces, a certificate for each name.
func (t *Topology) Issue(names, hosts []string, lifetime time.Duration) (issued []Certificate, err error) {
	for _, name := range names {
		if !validName(name) || strings.EqualFold(name, trust.ServersAuthority) || strings.EqualFold(name, trust.UsersAuthority) {
			return nil, invalidError(fmt.Sprintf("%q cannot name a certificate's file; use %s, and no authority's name", name, nameRule))
		}
	}
	folder, servers := t.Security.folder(), t.Servers()
	for _, name := range names {
		all := hosts
		if i := slices.IndexFunc(servers, func(s Server) bool { return s.Name == name }); i >= 0 {
			all = slices.Concat(servers[i].Hosts(), hosts)
		}
		c := Certificate{File: folder.Certificate(name), For: "a user", Expires: time.Now().Add(lifetime)}
		if len(all) == 0 {
			err = folder.IssueUser(name, lifetime)
		} else {
			c.For, err = "a server at "+strings.Join(all, ", "), folder.IssueServer(name, all, lifetime)
		}
		if err != nil {
			break
		}
		issued = append(issued, c)
	}
	return issued, err
}
