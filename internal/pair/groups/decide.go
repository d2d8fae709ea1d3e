package groups

import (
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/stream"
)

// none is the offset of a group that has committed nothing.
const none stream.Offset = -1

// mark is the last time that a group had the same position in both clusters, as the ledger of the
// cluster that followed has it. The zero one is no mark.
type mark struct {
	Term stream.Term `json:"term"`
	// Read is the offset in the cluster that led, and Wrote its translation.
	Read  stream.Offset `json:"read"`
	Wrote stream.Offset `json:"wrote"`
	// Before is what Wrote replaces, if that was ours too, until the commit is known to have landed.
	// Otherwise it is none.
	Before stream.Offset `json:"before"`
}

// gave reports whether mirroring left the follower at this offset.
func (m mark) gave(offset stream.Offset) bool {
	return m.Term > 0 && (offset == m.Wrote || offset == m.Before)
}

// facts are about one group in one partition.
type facts struct {
	term stream.Term
	// source is the source's offset, and wanted its translation.
	source stream.Offset
	wanted kafka.Commit
	// held is what the target has, and next where the first record at or after it is.
	held kafka.Commit
	next stream.Offset
	// stranded means that held is among records that only the target has, or just after them.
	stranded bool
	// own is this direction's mark, and reverse that of the other.
	own, reverse mark
}

type verdict int

const (
	// agreed needs no commit.
	agreed verdict = iota
	move
	// The rest leave the target's position alone.
	keepStranded
	keepOwn
)

// decide says what becomes of the target's position, and gives the mark to store before any commit.
func decide(f facts) (verdict, mark) {
	// After a change of direction, the later mark is the other direction's.
	turned := f.reverse.Term > f.own.Term
	ours := f.own.gave(f.held.Offset)
	if turned {
		ours = f.held.Offset == f.reverse.Read
	}
	next := mark{f.term, f.source, f.wanted.Offset, none}
	switch {
	case f.held == f.wanted:
		return agreed, next
	case f.held.Offset == none, f.next == f.wanted.Offset, f.held.Offset == f.wanted.Offset:
		// No record lies between the two.
	case f.stranded && f.wanted.Offset < f.held.Offset:
		return keepStranded, f.own
	case turned && f.reverse.gave(f.source):
		// The source has only what this cluster gave it, which may have been stale, clamped or raised.
		return keepOwn, f.own
	case f.wanted.Offset < f.held.Offset && !ours:
		return keepOwn, f.own
	}
	if ours {
		next.Before = f.held.Offset
	}
	return move, next
}
