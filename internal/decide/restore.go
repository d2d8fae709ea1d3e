package decide

import (
	"reflect"

	"github.com/holdfast/holdfast/internal/acl"
)

// What may come back from a snapshot. It says who led, who was in sync and which offsets were used,
// and any of that may have changed since, so none of it ever returns (invariant 13). Only what people
// have set up does, into a group that is current, and only where that has nothing under the key.

// ActionRestore is a restore's action in the history.
const ActionRestore = "restore"

// Restorable lists the prefixes that may come back, in the order to write them: a user last, after all that binds it.
var Restorable = []Key{QuotasPrefix, ACLsPrefix, TopicsPrefix, UsersPrefix}

// Compare sorts a snapshot's records under a prefix: those that v lacks, and those that it has otherwise.
func Compare(v, snapshot View, prefix Key) (lacking, changed []Record, same int) {
	for r := range snapshot.Under(prefix) {
		switch now := v.Get(r.Key); {
		case now.Revision == 0:
			lacking = append(lacking, r)
		case reflect.DeepEqual(now.Value, r.Value):
			same++
		default:
			changed = append(changed, r)
		}
	}
	return lacking, changed, same
}

// DenialsFirst orders records so that no ACL allows for a moment what a later one denies.
func DenialsFirst(records []Record) []Record {
	var denials, rest []Record
	for _, r := range records {
		if b, _ := r.Value.(acl.Binding); b.Deny {
			denials = append(denials, r)
		} else {
			rest = append(rest, r)
		}
	}
	return append(denials, rest...)
}

// PutBack creates those of the records, all of one kind, that v lacks. It is not for topics, which need new ids.
func PutBack(v View, records []Record) (w Write) {
	var bindings []acl.Binding
	for _, r := range records {
		switch b, isACL := r.Value.(acl.Binding); {
		case v.Get(r.Key).Revision != 0:
		case isACL:
			bindings = append(bindings, b)
		default:
			w.guard(Guard{Key: r.Key})
			w.put(r.Key, r.Value)
		}
	}
	if len(bindings) > 0 {
		return ChangeACLs(v, bindings, nil)
	}
	if len(w.Changes) > 0 {
		w.once(v) // Or a late copy could undo a revocation.
	}
	return w
}
