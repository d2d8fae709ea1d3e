package decide

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
)

// ACLTally counts the ACLs. Every request to change them compares it and puts it, even one that finds
// nothing to do. So a write that timed out cannot land after a later request has undone it.
type ACLTally struct {
	Count int `json:"count"`
}

// aclKey holds an [acl.Binding]. It is a digest, for the ACL's texts are a client's.
func aclKey(b acl.Binding) Key {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %t %d %t %x %x %x", b.Kind, b.Prefixed, b.Operation, b.Deny, b.Name, b.Principal, b.Host))
	return ACLsPrefix + Key(hex.EncodeToString(sum[:16]))
}

// ACLs yields them all, in no useful order.
func (v View) ACLs() iter.Seq[acl.Binding] {
	return func(yield func(acl.Binding) bool) {
		for r := range v.Under(ACLsPrefix) {
			if !yield(r.Value.(acl.Binding)) {
				return
			}
		}
	}
}

// HasACL looks for exactly that one.
func (v View) HasACL(b acl.Binding) bool { return v.Get(aclKey(b)).Revision != 0 }

// ACLCount is how many there are.
func (v View) ACLCount() int { return get[ACLTally](v, ACLTallyKey).Count }

// ACLsChanged is a revision since which the ACLs have stayed the same.
func (v View) ACLsChanged() stream.Revision { return v.Get(ACLTallyKey).Revision }

// ChangeACLs adds ACLs that the view lacks, and removes some that it has. None may be given twice.
func ChangeACLs(v View, add, remove []acl.Binding) Write {
	var w Write
	w.guard(v.Same(ACLTallyKey))
	w.put(ACLTallyKey, ACLTally{v.ACLCount() + len(add) - len(remove)})
	for _, b := range add {
		w.put(aclKey(b), b)
	}
	for _, b := range remove {
		w.delete(aclKey(b))
	}
	return w
}
