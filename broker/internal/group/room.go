package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
)

// footprint is the bytes that a group's members take, or those of all a partition's groups.
type footprint struct{ members, assignments int }

// memberOverhead stands for what a member, or a promised id, takes besides its own bytes.
const memberOverhead = 256

func (f *footprint) add(p *profile) {
	f.members += memberOverhead + p.size()
	f.assignments += len(p.assignment)
}

// footprint counts the last record's members where those take more, since they stay until the next.
func (g *group) footprint() footprint {
	var present, recorded footprint
	for _, m := range g.members {
		present.add(&m.profile)
	}
	for id := range g.promised {
		present.members += memberOverhead + len(id)
	}
	if s := g.acknowledged; s != nil {
		for i := range s.members {
			recorded.add(&s.members[i])
		}
	}
	return footprint{max(present.members, recorded.members), max(present.assignments, recorded.assignments)}
}

// weighLocked brings the group's share of the partition's footprint up to date.
func (p *partition) weighLocked(e *entry) {
	now := e.group.footprint()
	p.held.members += now.members - e.held.members
	p.held.assignments += now.assignments - e.held.assignments
	e.held = now
}

// roomLocked refuses to go past the partition's limits with the group, and so many more offsets and
// bytes of their metadata.
func (p *partition) roomLocked(e *entry, offsets, metadata int) error {
	switch {
	case p.groups[e.id] == nil && len(p.groups) >= maxGroups:
		return p.fullLocked(e, "groups", maxGroups)
	case offsets > 0 && p.offsetCount+offsets > maxOffsets:
		return p.fullLocked(e, "offsets", maxOffsets)
	case metadata > 0 && p.metadataBytes+metadata > maxAllMetadataBytes:
		return p.fullLocked(e, "bytes of offsets' metadata", maxAllMetadataBytes)
	}
	return nil
}

// roomToJoinLocked always has room for a member that takes no more than it did.
func (p *partition) roomToJoinLocked(e *entry, joiner profile) error {
	more := memberOverhead + joiner.size()
	for _, m := range e.group.members {
		if joiner.replaces(m) {
			more = joiner.size() - m.size()
		}
	}
	if more > 0 && p.held.members+more > maxAllMemberBytes {
		return p.fullLocked(e, "bytes of members", maxAllMemberBytes)
	}
	return p.roomLocked(e, 0, 0)
}

// roomToAssignLocked always has room for assignments that take no more than the last.
func (p *partition) roomToAssignLocked(e *entry, assignments map[string][]byte) error {
	more := -e.held.assignments
	for _, m := range e.group.members {
		more += len(assignments[m.id])
	}
	if more > 0 && p.held.assignments+more > maxAllAssignmentBytes {
		return p.fullLocked(e, "bytes of assignments", maxAllAssignmentBytes)
	}
	return nil
}

func (p *partition) fullLocked(e *entry, of string, limit int) error {
	if !p.warnedFull {
		p.warnedFull = true
		p.logger.Warn("refusing to let groups grow: this partition of the offsets topic is full; reuse group ids, or delete groups",
			"group", e.id, "of", of, "limit", limit)
	}
	return kerr.PolicyViolation
}
