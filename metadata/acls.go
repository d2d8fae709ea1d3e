package metadata

import (
	"context"
	"fmt"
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
	return s.changeACLs(ctx, func(v *View) (add, _ []acl.Binding) {
		return slices.DeleteFunc(slices.Clone(bindings), v.HasACL), nil
	})
}

// DeleteACLs removes the ACLs that match, and lists them. If ctx ends first, some may be gone or yet go.
// Those that deny go last.
func (s *Store) DeleteACLs(ctx context.Context, matches func(acl.Binding) bool) ([]acl.Binding, error) {
	// A write may land unheard, so what was removed is all that was ever found.
	judged, found := map[acl.Binding]bool{}, []acl.Binding(nil)
	err := s.changeACLs(ctx, func(v *View) (_, remove []acl.Binding) {
		for b := range v.ACLs() {
			doomed, seen := judged[b]
			if !seen {
				if doomed = matches(b); doomed {
					found = append(found, b)
				}
				judged[b] = doomed
			}
			if doomed {
				remove = append(remove, b)
			}
		}
		slices.SortFunc(remove, func(a, b acl.Binding) int { return acl.DenialsFirst(b, a) })
		return nil, remove
	})
	return found, err
}

// changeACLs writes until nothing is left of a plan, which either adds or removes.
func (s *Store) changeACLs(ctx context.Context, plan func(*View) (add, remove []acl.Binding)) error {
	for more := true; more; {
		err := s.update(ctx, func(v *View) (decide.Write, error) {
			add, remove := plan(v)
			if v.ACLCount()+len(add) > maxACLs {
				return stillSo(v.Same(decide.ACLTallyKey)), ErrTooManyACLs
			}
			more = len(add)+len(remove) > aclsPerWrite
			return decide.ChangeACLs(v.View, add[:min(len(add), aclsPerWrite)], remove[:min(len(remove), aclsPerWrite)]), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
