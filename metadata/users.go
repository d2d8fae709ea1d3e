package metadata

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/decide"
)

const (
	// maxUsers is how many users of SASL a group holds.
	maxUsers = 5000
	// maxUserName is in bytes.
	maxUserName = 255
)

// CheckUserName refuses a name that no user of SASL can have. Every certificate's principal has a '=',
// so no user can pass for one. Its error wraps kerr's.
func CheckUserName(name string) error {
	var flaw string
	switch {
	case name == "" || len(name) > maxUserName:
		flaw = fmt.Sprintf("a user's name has 1 to %d bytes", maxUserName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(c rune) bool { return !unicode.IsPrint(c) }) || name != strings.TrimSpace(name):
		flaw = "a user's name is printable text, with no space at either end"
	case strings.Contains(name, "="):
		flaw = "a user's name has no '=', which is kept for the names of certificates"
	case strings.HasPrefix(name, "User:"):
		flaw = "a user's name does not begin with User:, which ACLs add to it"
	case name == "*" || strings.EqualFold("User:"+name, auth.Anonymous):
		flaw = "the names * and ANONYMOUS have their own meanings in ACLs; choose another"
	default:
		return nil
	}
	return refusal{kerr.UnacceptableCredential, flaw}
}

// AlterUser sets some of a user's credentials, by mechanism, and deletes those that are nil: all or none.
// A user exists while it has one. The view shows the result on return. If ctx ends first, it may yet.
func (s *Store) AlterUser(ctx context.Context, name string, changes map[string]*decide.Credential) error {
	if err := CheckUserName(name); err != nil {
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
				return unchanged, refusal{kerr.ResourceNotFound, "the user has no credential for " + mechanism}
			}
		}
		switch {
		case maps.EqualFunc(old, next, decide.Credential.Same):
			return unchanged, nil
		case old == nil && countUsers(v) >= maxUsers:
			return unchanged, refusal{kerr.PolicyViolation, fmt.Sprintf("a cluster group holds at most %d users; delete one", maxUsers)}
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
