package verify

import (
	"time"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/verdict"
)

// trimLimit is how long a standby that is in sync may take to follow the active's start. A link that is
// silent breaks sooner.
const trimLimit = 5 * time.Second

// compareStarts gives its verdict to logs that are otherwise the same, as far as both have come. It
// reports false if they start at the same offset. The standby was described first.
func (p *partition) compareStarts(active, standby *checksum.Log, linked bool) bool {
	known := p.known
	undeleted := min(known.start, standby.History.End)
	if standby.Start >= known.trimDue || !linked {
		known.trimDue, known.trimDueSince = undeleted, time.Now()
	}
	switch {
	case standby.Start > active.Start:
		p.conclude(verdict.Differs, "%s lacks all from there up to its start at %d", p.standby.Region, standby.Start)
		p.Offset, p.mayConverge = int64(active.Start), true
	case standby.Start >= undeleted:
		return false
	case time.Since(known.trimDueSince) > trimLimit:
		p.conclude(verdict.Differs, "%s is in sync, but keeps all from there up to %d, which %s has deleted", p.standby.Region, undeleted, p.active.Region)
		p.Offset = int64(standby.Start)
	default:
		p.conclude(verdict.Behind, "%s has yet to delete the offsets from %d up to %d", p.standby.Region, standby.Start, undeleted)
	}
	return true
}
