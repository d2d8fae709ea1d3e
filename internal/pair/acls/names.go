package acls

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
)

// way is one direction of a pair, by the clusters' ids.
type way struct {
	reign          ledger.Reign
	scope          scope.Scope
	source, target string
}

func (w way) reversed() way { return way{w.reign, w.scope, w.target, w.source} }

// owns reports whether a pattern of the target follows the source. One topic's goes with that topic, and any
// other with the pair as a whole, so each is written in one direction only.
func (w way) owns(p acl.Pattern) bool {
	if p.Kind == kmsg.ACLResourceTypeTopic && p.Single() {
		return w.reign.Seat(w.target, p.Name).Active == w.source
	}
	return w.reign.All.Active == w.source
}

// across lists the patterns of the target that stand for one of the source.
func (w way) across(p acl.Pattern) (patterns []acl.Pattern) {
	switch {
	case strings.HasPrefix(p.Name, scope.OwnPrefix):
		return nil
	case p.Kind == kmsg.ACLResourceTypeGroup, p.Kind == kmsg.ACLResourceTypeTransactionalId:
		return []acl.Pattern{p}
	case p.Kind != kmsg.ACLResourceTypeTopic:
		return nil
	case p.Single():
		name, named := w.reign.Across(w.source, p.Name)
		if back, _ := w.reign.Across(w.target, name); !named || back != p.Name {
			return nil
		}
		return []acl.Pattern{acl.Topic(name)}
	}
	wide, reaches := w.widely(p)
	if reaches {
		patterns = append(patterns, wide)
	}
	// A renamed topic may be out of the pattern's reach there.
	for home, away := range w.reign.Names.Renamed {
		here, there := acl.Topic(home), acl.Topic(away)
		if w.source != w.reign.Origin {
			here, there = there, here
		}
		if p.Covers(here) && (!reaches || !wide.Covers(there)) {
			patterns = append(patterns, there)
		}
	}
	return patterns
}

// widely carries a wildcard or a prefix of topics over Names.Prefix.
func (w way) widely(p acl.Pattern) (acl.Pattern, bool) {
	mirrored := acl.Pattern{Kind: p.Kind, Name: w.reign.Names.Prefix, Prefixed: true}
	switch {
	case mirrored.Name == "":
	case w.source == w.reign.Origin && !p.Prefixed:
		p = mirrored
	case w.source == w.reign.Origin:
		p.Name = mirrored.Name + p.Name
	case p.Covers(mirrored):
		p = acl.Topic(acl.Wildcard)
	case mirrored.Covers(p):
		p.Name = p.Name[len(mirrored.Name):]
	default:
		return p, false
	}
	return p, true
}

// takes reports whether a pattern of the target is about anything that is mirrored.
func (w way) takes(p acl.Pattern) bool {
	switch {
	case p.Kind == kmsg.ACLResourceTypeGroup && p.Single():
		return w.scope.TakesGroup(p.Name)
	case p.Kind == kmsg.ACLResourceTypeGroup:
		return !p.Prefixed || mayTake(w.scope.Groups, p.Name)
	case p.Kind != kmsg.ACLResourceTypeTopic:
		return true
	case p.Single():
		home, named := w.reign.Home(w.target, p.Name)
		return named && w.scope.TakesTopic(home)
	}
	if w.target != w.reign.Origin {
		p, _ = w.reversed().widely(p)
	}
	return !p.Prefixed || (!strings.HasPrefix(p.Name, "__") && mayTake(w.scope.Topics, p.Name))
}

// mayTake reports whether a filter could take a name that begins so.
func mayTake(f scope.Filter, prefix string) bool {
	// What excludes so unlikely an ending excludes them all.
	excluded := !scope.Filter{Exclude: f.Exclude}.Takes(prefix + "\x00~\x00")
	return !excluded && (len(f.Include) == 0 || slices.ContainsFunc(f.Include, func(r *regexp.Regexp) bool { return mayBegin(r, prefix) }))
}

// mayBegin runs a pattern's automaton over the prefix, and reports whether any state is left.
func mayBegin(r *regexp.Regexp, prefix string) bool {
	tree, err := syntax.Parse(r.String(), syntax.Perl)
	if err != nil {
		return true
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return true
	}
	var enter func(states map[uint32]bool, at uint32)
	enter = func(states map[uint32]bool, at uint32) {
		if states[at] {
			return
		}
		switch states[at] = true; program.Inst[at].Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			enter(states, program.Inst[at].Arg)
			enter(states, program.Inst[at].Out)
		case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
			enter(states, program.Inst[at].Out)
		}
	}
	states := map[uint32]bool{}
	enter(states, uint32(program.Start))
	for _, c := range prefix {
		next := map[uint32]bool{}
		for at := range states {
			if i := &program.Inst[at]; i.Op >= syntax.InstRune && i.MatchRune(c) {
				enter(next, i.Out)
			}
		}
		states = next
	}
	return len(states) > 0
}
