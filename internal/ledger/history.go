package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/stream"
)

// Entry is one promotion or operator's action in a pair's history, on the Control page. It is written to
// one cluster and copied to the other, so two that were written while the clusters were apart may share a
// Seq. Operation is never 0, and tells them apart.
type Entry struct {
	decide.Entry
	// Topics are those that moved alone, by their names in the origin.
	Topics []string `json:"topics,omitempty"`
	// Lost is set for a promotion that may have stranded records.
	Lost *Loss `json:"lost,omitempty"`
}

// Loss is what a source is known to have, and its target to lack. It counts offsets, as lag does.
type Loss struct {
	AtLeast int64 `json:"at_least_records"`
	// AsOf is the time of the oldest measurement, and nil if there is none.
	AsOf *time.Time `json:"as_of"`
	// Partitions counts those at risk, and Unmeasured those of them of which nothing can be counted.
	Partitions int `json:"partitions"`
	Unmeasured int `json:"unmeasured"`
	// Behind lists the partitions that lack something or are unmeasured, the worst first.
	Behind []Shortfall `json:"behind"`
}

// Shortfall is one partition's part of a Loss, by the source's name and offsets.
type Shortfall struct {
	kafka.Partition
	// AtLeast and AsOf are nil if the partition is unmeasured.
	AtLeast *int64     `json:"at_least_records"`
	AsOf    *time.Time `json:"as_of"`
	// First is the first offset that is not copied.
	First stream.Offset `json:"first_offset"`
}

var entries = Table[Entry]("entry")

// Record stores the entry, in an Edit.
func (e Entry) Record() Record {
	e.Entry = e.Bounded()
	return entries.Put(fmt.Sprint(e.Operation), e)
}

// Delete undoes Record.
func (e Entry) Delete() Record { return entries.Delete(fmt.Sprint(e.Operation)) }

// Entry is nil if the history has none of that operation.
func (l *Ledger) Entry(operation int64) (*Entry, error) { return entries.Get(l, fmt.Sprint(operation)) }

// History merges the ledgers' entries, oldest first.
func History(ledgers ...*Ledger) ([]Entry, error) {
	merged := map[string]Entry{}
	for _, l := range ledgers {
		all, err := entries.All(l)
		if err != nil {
			return nil, err
		}
		for name, e := range all {
			if known, twice := merged[name]; !twice || known.Outcome == decide.Proving {
				merged[name] = *e
			}
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Term, b.Term), cmp.Compare(a.Seq, b.Seq), a.At.Compare(b.At))
	}), nil
}
