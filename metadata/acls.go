package metadata

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
)

const (
	maxACLs = 50_000
	// aclsPerWrite keeps a write under etcd's limits of 128 operations and 1.5 MiB, however its texts are escaped.
	aclsPerWrite = 100
)

// ErrTooManyACLs refuses all of a call's ACLs, unless another call took the room meanwhile.
var ErrTooManyACLs = fmt.Errorf("a cluster group holds at most %d ACLs; remove some, or use prefixes", maxACLs)

// CreateACLs adds those that are missing, which the view shows on return. If ctx ends first, some may be
// there or yet appear. Those that deny go first, so that no step allows more than the end does.
func (s *Store) CreateACLs(ctx context.Context, bindings []acl.Binding) error {
	bindings = slices.Compact(slices.SortedFunc(slices.Values(bindings), acl.DenialsFirst))
	return s.changeACLs(ctx, true, func(v *View) []acl.Binding { return slices.DeleteFunc(slices.Clone(bindings), v.HasACL) })
}

// DeleteACLs removes the ACLs that match, and lists them. If ctx ends first, some may be gone or yet go.
// Those that deny go last.
func (s *Store) DeleteACLs(ctx context.Context, matches func(acl.Binding) bool) ([]acl.Binding, error) {
	// A write may land unheard, so what was removed is all that any plan had.
	found := map[acl.Binding]bool{}
	err := s.changeACLs(ctx, false, func(v *View) (doomed []acl.Binding) {
		for b := range v.ACLs() {
			if found[b] || matches(b) {
				doomed, found[b] = append(doomed, b), true
			}
		}
		slices.SortFunc(doomed, func(a, b acl.Binding) int { return acl.DenialsFirst(b, a) })
		return doomed
	})
	return slices.SortedFunc(maps.Keys(found), acl.Compare), err
}

// changeACLs adds or removes what a plan lists, in order. It plans again until a write has landed, which
// shows that the plan's view was current.
func (s *Store) changeACLs(ctx context.Context, add bool, plan func(*View) []acl.Binding) error {
	var left []acl.Binding
	for first := true; first || len(left) > 0; first = false {
		err := s.update(ctx, func(v *View) (decide.Write, error) {
			if first {
				left = plan(v)
			}
			step := slices.DeleteFunc(slices.Clone(left[:min(len(left), aclsPerWrite)]), func(b acl.Binding) bool { return v.HasACL(b) == add })
			switch later := max(len(left)-aclsPerWrite, 0); {
			case !add:
				return decide.ChangeACLs(v.View, nil, step), nil
			case v.ACLCount()+len(step)+later > maxACLs:
				return stillSo(v.Same(decide.ACLTallyKey)), ErrTooManyACLs
			}
			return decide.ChangeACLs(v.View, step, nil), nil
		})
		if err != nil {
			return err
		}
		left = left[min(len(left), aclsPerWrite):]
	}
	return nil
}
