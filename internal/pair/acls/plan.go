package acls

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/scope"
)

// sides is what a pass has read.
type sides struct {
	way
	// from and to are the source's and the target's ACLs, without those of fences.
	from, to acl.Set
	// worker is our principal in the target, and workerThere in the source. Either may be unknown.
	worker, workerThere string
	known               memory
}

// plan is what makes the target's ACLs follow.
type plan struct {
	create, revoke []acl.Binding
	// memory holds before and after the changes.
	memory memory
	shared int
	// skipped has the reason for each ACL that is not created.
	skipped map[acl.Binding]string
}

// ours reports the workers' own rights, which differ between the clusters and must outlast any revocation.
func (s sides) ours(b acl.Binding) bool {
	return b.Principal == s.worker || b.Principal == s.workerThere
}

func (s sides) compare() plan {
	p := plan{memory: memory{}, skipped: map[acl.Binding]string{}}
	present := map[acl.Binding]bool{}
	for pattern, bindings := range s.from {
		for _, there := range s.across(pattern) {
			wanted := s.owns(there) && s.takes(there)
			for _, b := range bindings {
				if b.Pattern = there; present[b] || s.ours(b) {
					continue
				}
				switch present[b] = true; {
				case !s.owns(there) && s.known[markOf(b)]:
					// Its topic has moved. The other direction needs this mark to tell a revocation from an ACL of its own.
					p.memory[markOf(b)] = true
				case !wanted:
				case s.to.Has(b):
					p.shared, p.memory[markOf(b)] = p.shared+1, true
				case s.echoes(b):
					p.shared++
				default:
					p.create = append(p.create, b)
				}
			}
		}
	}
	for b := range s.to.All {
		if k := markOf(b); s.known[k] {
			if p.memory[k] = true; !present[b] && s.owns(b.Pattern) && !s.ours(b) {
				p.revoke = append(p.revoke, b)
			}
		}
	}
	return p
}

// echoes reports whether the source has an ACL only because a wider one of the target was copied to it.
func (s sides) echoes(b acl.Binding) bool {
	if b.Kind != kmsg.ACLResourceTypeTopic || !b.Single() || len(s.reign.Names.Renamed) == 0 {
		return false
	}
	name, _ := s.reign.Across(s.target, b.Name)
	return slices.ContainsFunc(s.to.Covering(b.Pattern), func(wider acl.Binding) bool {
		like := b
		like.Pattern = wider.Pattern
		return like == wider && slices.Contains(s.reversed().across(wider.Pattern), acl.Topic(name))
	})
}

// standing is how the target treats the worker.
type standing int

const (
	// super users cannot be locked out.
	super standing = iota
	// granted is a worker that has only what ACLs allow it.
	granted
	// tolerated is one that may also use whatever has no ACL, until that gets its first.
	tolerated
)

// binds reports whether a denial could stop the worker.
func (s sides) binds(b acl.Binding) bool {
	if !b.Deny || b.Principal != acl.Everyone {
		return false
	}
	return s.needs(b.Pattern, b.Operation)
}

// needs reports whether the worker may need an operation on some of what a pattern matches.
func (s sides) needs(p acl.Pattern, op kmsg.ACLOperation) bool {
	if p.Kind == kmsg.ACLResourceTypeTransactionalId {
		return p.Covers(acl.Pattern{Kind: p.Kind, Name: scope.OwnPrefix, Prefixed: true})
	}
	return op != kmsg.ACLOperationDelete
}

// closes reports whether an ACL would be the first on something that the worker needs.
func (s sides) closes(b acl.Binding) bool {
	return s.needs(b.Pattern, kmsg.ACLOperationAll) && len(s.to.Covering(b.Pattern)) == 0
}

// bares reports whether a revocation would take a right that the worker has only as one of everyone.
func (s sides) bares(b acl.Binding) bool {
	return !b.Deny && b.Principal == acl.Everyone && s.worker != "" && s.needs(b.Pattern, b.Operation) &&
		!slices.ContainsFunc(s.to.Covering(b.Pattern), func(own acl.Binding) bool {
			return !own.Deny && own.Principal == s.worker && own.Concerns(b.Operation)
		})
}

// risky reports whether the plan depends on the worker's standing.
func (s sides) risky(p plan) bool {
	return slices.ContainsFunc(p.create, s.binds) || slices.ContainsFunc(p.create, s.closes) || slices.ContainsFunc(p.revoke, s.bares)
}

// protect changes the plan so that the worker keeps the rights that it has, and gains none.
func (s sides) protect(p *plan, st standing) {
	grants := acl.Set{}
	p.create = slices.DeleteFunc(p.create, func(b acl.Binding) bool {
		switch {
		case st == super:
		case s.binds(b):
			p.skipped[b] = "it would stop the workers too; add it after a promotion, or make them super users"
		case st != tolerated || !s.closes(b):
		case s.worker == "":
			p.skipped[b] = "it would end the workers' access, which rests on allow.everyone.if.no.acl.found; set the region's principal"
		default:
			grants.Add(acl.Allow(s.worker, kmsg.ACLOperationAll, b.Pattern))
		}
		return p.skipped[b] != ""
	})
	for _, b := range p.revoke {
		if st != super && s.bares(b) {
			b.Principal = s.worker
			p.create = append(p.create, b)
		}
	}
	p.create = slices.AppendSeq(p.create, grants.All)
	for _, b := range p.create {
		// A right that the worker has from now on in place of everyone's is for good.
		if b.Principal != s.worker || grants.Has(b) {
			p.memory[markOf(b)] = true
		}
	}
	// A grant that came with a pattern's first ACL goes after its last, or it would keep everyone else out.
	for pattern, bindings := range s.to {
		if b := bindings[0]; len(bindings) == 1 && b.Principal == s.worker && s.known[markOf(b)] && s.owns(pattern) && s.idle(pattern, p.create) {
			p.revoke = append(p.revoke, b)
		}
	}
}

// idle reports whether the worker's grant on a pattern keeps nothing open to it that another ACL closes.
func (s sides) idle(pattern acl.Pattern, creating []acl.Binding) bool {
	closing := func(b acl.Binding) bool {
		return b.Principal != s.worker && (pattern.Covers(b.Pattern) || b.Covers(pattern)) && !s.to.Has(acl.Allow(s.worker, kmsg.ACLOperationAll, b.Pattern))
	}
	for b := range s.to.All {
		if closing(b) {
			return false
		}
	}
	return !slices.ContainsFunc(creating, func(b acl.Binding) bool { return b.Pattern == pattern || closing(b) })
}

// steps orders the changes so that nobody is allowed more on the way than before or after, and the worker never less.
func (s sides) steps(p plan) (steps [5][]acl.Binding) {
	for _, b := range p.create {
		switch {
		case b.Principal == s.worker:
			steps[keepRights] = append(steps[keepRights], b)
		case b.Deny:
			steps[addDenials] = append(steps[addDenials], b)
		default:
			steps[addGrants] = append(steps[addGrants], b)
		}
	}
	for _, b := range p.revoke {
		if b.Deny {
			steps[dropDenials] = append(steps[dropDenials], b)
		} else {
			steps[dropGrants] = append(steps[dropGrants], b)
		}
	}
	for _, step := range steps {
		slices.SortFunc(step, func(a, b acl.Binding) int {
			return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Principal, b.Principal))
		})
	}
	return steps
}

// The steps, in order.
const (
	keepRights = iota
	addDenials
	addGrants
	dropGrants
	dropDenials
)
