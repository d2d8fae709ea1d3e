package metadata

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/valid"
)

// maxUsers is how many users of SASL a group holds.
const maxUsers = 5000

// AlterUser sets some of a user's credentials, by mechanism, and deletes those that are nil: all or none.
// A user exists while it has one. The view shows the result on return. If ctx ends first, it may yet.
func (s *Store) AlterUser(ctx context.Context, name string, changes map[string]*decide.Credential) error {
	if err := valid.UserName(name); err != nil {
		return err
	}
	tried := false
	return s.update(ctx, func(v *View) (decide.Write, error) {
		old, next := v.User(name).Credentials, make(map[string]decide.Credential)
		unchanged := stillSo(v.Same(decide.UserKey(name)))
		maps.Copy(next, old)
		for mechanism, credential := range changes {
			if credential != nil {
				next[mechanism] = *credential
			} else if _, had := old[mechanism]; had || tried {
				delete(next, mechanism)
			} else {
				return unchanged, valid.Refuse(kerr.ResourceNotFound, "the user has no credential for "+mechanism)
			}
		}
		switch {
		case maps.EqualFunc(old, next, decide.Credential.Same):
			return unchanged, nil
		case old == nil && countUsers(v) >= maxUsers:
			return unchanged, valid.Refuse(kerr.PolicyViolation, fmt.Sprintf("a cluster group holds at most %d users; delete one", maxUsers))
		}
		tried = true
		return decide.SetUser(v.View, name, next, []byte(rand.Text())), nil
	})
}

func countUsers(v *View) (n int) {
	for range v.Users() {
		n++
	}
	return n
}
