package acls

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/ledger"
)

// buckets is how many records share the memory, so that one change rewrites little of it.
const buckets = 64

// remembered is on the Notes page, by bucket. A value is marks of 8 bytes, big-endian and in order.
var remembered = ledger.Table[[]byte]("acl-marks")

// mark stands for an ACL, as the ledger's cluster spells it.
type mark uint64

func markOf(b acl.Binding) mark {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %t %d %t %q %q %q", b.Kind, b.Prefixed, b.Operation, b.Deny, b.Name, b.Principal, b.Host))
	return mark(binary.BigEndian.Uint64(sum[:]))
}

// memory is the ACLs that were copied to a cluster, or that both clusters had. No other is ever revoked.
type memory map[mark]bool

func recall(l *ledger.Ledger) (memory, error) {
	all, err := remembered.All(l)
	m := memory{}
	for _, marks := range all {
		for rest := *marks; len(rest) >= 8; rest = rest[8:] {
			m[mark(binary.BigEndian.Uint64(rest))] = true
		}
	}
	return m, err
}

// changesFrom has a group for each bucket that differs.
func (m memory) changesFrom(old memory) (groups [][]ledger.Record) {
	changed := map[mark][]byte{}
	for _, pair := range [][2]memory{{m, old}, {old, m}} {
		for k := range pair[0] {
			if !pair[1][k] {
				changed[k%buckets] = []byte{}
			}
		}
	}
	if len(changed) == 0 {
		return nil
	}
	for _, k := range slices.Sorted(maps.Keys(m)) {
		if marks, stale := changed[k%buckets]; stale {
			changed[k%buckets] = binary.BigEndian.AppendUint64(marks, uint64(k))
		}
	}
	for bucket, marks := range changed {
		groups = append(groups, []ledger.Record{remembered.Put(fmt.Sprint(bucket), marks)})
	}
	return groups
}
