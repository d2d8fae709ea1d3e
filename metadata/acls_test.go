package metadata_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
)

func everyACL(acl.Binding) bool { return true }

func TestACLs(t *testing.T) {
	f := newFixture(t)
	s, _ := f.open()
	one := []acl.Binding{acl.Allow("User:alice", kmsg.ACLOperationRead, acl.Topic("orders"))}
	want := func(what string, n int) {
		t.Helper()
		if v := s.View(); len(slices.Collect(v.ACLs())) != n || v.ACLCount() != n {
			t.Fatalf("%s there are %d ACLs, counted as %d; want %d", what, len(slices.Collect(v.ACLs())), v.ACLCount(), n)
		}
	}
	remove := func(n int) {
		t.Helper()
		removed, err := s.DeleteACLs(f.ctx, everyACL)
		if f.check(err); len(removed) != n {
			t.Fatalf("%d ACLs were removed, want %d", len(removed), n)
		}
	}

	// The revocation finds nothing, for the grant is still on its way.
	f.check(s.CreateACLs(f.ctx, nil))
	late := decide.ChangeACLs(s.View().View, one, nil)
	remove(0)
	f.check(s.Apply(f.ctx, late))
	want("after a late grant", 0)

	f.check(s.CreateACLs(f.ctx, slices.Concat(one, one)))
	late = decide.ChangeACLs(s.View().View, nil, one)
	f.check(s.CreateACLs(f.ctx, one))
	f.check(s.Apply(f.ctx, late))
	want("after a late removal", 1)

	// JSON spells each of these bytes with six.
	var large []acl.Binding
	for i := range 250 {
		b := acl.Allow("User:"+strings.Repeat("<", 507), kmsg.ACLOperationRead, acl.Group(fmt.Sprintf("%s%04d", strings.Repeat("<", 1020), i)))
		b.Host = strings.Repeat("<", 255)
		f.check(b.Check())
		large = append(large, b)
	}
	f.check(s.CreateACLs(f.ctx, large))
	want("after the largest ACLs", 251)
	remove(251)
	want("after removing all", 0)

	f.check(s.Apply(f.ctx, decide.Write{Changes: []decide.Change{{Key: decide.ACLTallyKey, Value: decide.ACLTally{Count: 50_000 - 249}}}}))
	if err := s.CreateACLs(f.ctx, large); !errors.Is(err, metadata.ErrTooManyACLs) || slices.ContainsFunc(large, s.View().HasACL) {
		t.Errorf("one ACL too many: %v", err)
	}
	f.check(s.CreateACLs(f.ctx, large[1:]))
}
