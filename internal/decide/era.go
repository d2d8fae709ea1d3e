package decide

import (
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// Era is the metadata since one recovery of etcd (invariant 13). The zero one is the group's first.
// Each has keys of its own, so no write, watch or revision of one can be taken for another's.
type Era struct {
	// Term is the era's first. It orders eras.
	Term stream.Term `json:"term"`
	// ID tells apart two recoveries that knew nothing of each other.
	ID string `json:"id"`
}

// String is empty for the first era.
func (e Era) String() string {
	if e == (Era{}) {
		return ""
	}
	return fmt.Sprintf("%d-%s", e.Term, e.ID)
}

// Lineage lists the recoveries that the metadata has come through, oldest first.
type Lineage []Era

// Lineage is empty unless etcd has been recovered.
func (v View) Lineage() Lineage { return get[Lineage](v, LineageKey) }

// Last is the era of the metadata.
func (l Lineage) Last() Era {
	if len(l) == 0 {
		return Era{}
	}
	return l[len(l)-1]
}

// Extends reports whether l began as earlier did. If neither of two extends the other, their logs
// may have the same epochs for different records, and must never meet.
func (l Lineage) Extends(earlier Lineage) bool {
	return len(l) >= len(earlier) && slices.Equal(l[:len(earlier)], earlier)
}
