package groups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/stream"
)

// maxGroups bounds a pass.
const maxGroups = 100_000

// group is one of the source's.
type group struct {
	// wants is by the target's partitions.
	wants map[kafka.Partition]want
	// settled means that the target was seen to have all of wants.
	settled bool
	// refused is what the target said of the last commit, by topic. None is tried before the next sweep.
	refused map[string]error
}

// want is a position in the source, and its translation.
type want struct {
	from   kafka.Partition
	source stream.Offset
	kafka.Commit
}

func (g *group) reads(topics []string) bool {
	for p := range g.wants {
		if about(topics, p.Topic) {
			return true
		}
	}
	return len(topics) == 0
}

// pass goes over every group once.
type pass struct {
	*follower
	findings
	// final answers a GroupPass.
	final bool
	// blind means that the source could not be read, so only what the target lacks is committed.
	blind bool
	// incomplete is why groups may have been missed.
	incomplete error
}

func (p *pass) run(ctx context.Context) error {
	reign, err := p.Target.Reign()
	if err != nil {
		return err
	}
	if !reign.Leads(p.Source.Self) {
		p.groups, p.routes = nil, nil
		return nil
	}
	// The id is taken before the reign is read. A promotion does the opposite, so either this pass
	// sees the new reign, or its commits are fenced.
	if err := p.committer.take(ctx); err != nil {
		return err
	}
	read, err := p.readSource(ctx)
	if err != nil {
		return errors.Join(err, p.restore(ctx))
	}
	if err := p.Target.Sync(ctx); err != nil {
		return err
	}
	if reign, err = p.Target.Reign(); err != nil {
		return err
	}
	if err := p.readReverse(ctx, reign.Term()); err != nil {
		return err
	}
	routes, err := p.findRoutes(ctx, reign, read)
	if err != nil {
		return err
	}
	p.routes, p.term = routes, reign.Term()
	sweep := p.final || time.Since(p.swept) > sweepEvery
	p.translate(read, sweep)
	if sweep {
		p.prune(ctx)
		p.swept = time.Now()
	}
	return p.settle(ctx)
}

// restore brings back offsets that the target expires while the source is down, as the last pass had them.
func (p *pass) restore(ctx context.Context) error {
	if time.Since(p.swept) < sweepEvery {
		return nil
	}
	p.swept, p.blind = time.Now(), true
	if err := p.Target.Sync(ctx, ledger.Control); err != nil {
		return err
	}
	if reign, err := p.Target.Reign(); err != nil || reign.Term() != p.term {
		return err
	}
	var topics []string
	for _, r := range p.routes {
		topics = append(topics, r.target.Topic)
	}
	slices.Sort(topics)
	layout, err := p.target.Layout(ctx, slices.Compact(topics)...)
	if err != nil {
		return err
	}
	for _, g := range p.groups {
		g.settled = false
		maps.DeleteFunc(g.wants, func(at kafka.Partition, w want) bool { return layout.Topics[at.Topic].ID != p.routes[w.from].targetID })
	}
	return p.settle(ctx)
}

// readSource has the commits of every group in scope.
func (p *pass) readSource(ctx context.Context) (map[string]kafka.Commits, error) {
	listed, err := p.source.ListGroups(ctx)
	if p.incomplete = err; err != nil && len(listed) == 0 {
		return nil, err
	}
	// A list leaves out, with no error, the groups of a coordinator that is moving.
	for name := range p.groups {
		if _, found := listed[name]; !found {
			listed[name] = kafka.Group{}
		}
	}
	var names []string
	for name, g := range listed {
		switch {
		case !p.Scope.TakesGroup(name):
		case g.Type == "share":
			p.add(name, "", ledger.GroupUnmapped, "it is a share group, whose state is not mirrored; exclude it, and set its start offsets by hand")
		default:
			names = append(names, name)
		}
	}
	if len(names) > maxGroups {
		return nil, fmt.Errorf("%s has %d groups, and at most %d can follow; exclude some", p.Source.Name, len(names), maxGroups)
	}
	// A group that always has a transaction open has no stable offsets, and must follow all the same.
	var stable map[string]kafka.Commits
	if p.final {
		stable = p.source.Commits(ctx, kafka.Stable, names...)
	}
	read := p.source.Commits(ctx, kafka.End, names...)
	for name, s := range stable {
		if c := read[name]; c.Err == nil && (s.Err != nil || s.Unknown != nil) {
			read[name] = kafka.Commits{At: c.At, Unknown: s.Unknown, Err: s.Err}
		}
	}
	return read, nil
}

// readReverse reads the marks that the source got while it followed this cluster.
func (p *pass) readReverse(ctx context.Context, term stream.Term) error {
	if term == 1 || term == p.reverseTerm {
		return nil
	}
	// Without them less is known to be ours, so a source that has no ledger, or hides it, stops nothing.
	if err := p.Source.Sync(ctx, ledger.Notes); err != nil && kafka.Passing(err) && !errors.Is(err, ledger.ErrNoLedger) {
		return err
	}
	reverse, err := readMarks(p.Source)
	if err == nil {
		p.reverse, p.reverseTerm = reverse, term
	}
	return err
}

// translate replaces the last pass's groups.
func (p *pass) translate(read map[string]kafka.Commits, sweep bool) {
	groups := make(map[string]*group, len(p.groups))
	for name, commits := range read {
		g, last := &group{wants: map[kafka.Partition]want{}}, p.groups[name]
		if commits.Err != nil {
			p.fail(name, "", fmt.Errorf("read its offsets in %s: %w", p.Source.Name, commits.Err))
			groups[name] = g
		}
		for from, err := range commits.Unknown {
			if r := p.routes[from]; r != nil {
				p.fail(name, r.target.Topic, fmt.Errorf("read its offsets in %s: %w", p.Source.Name, err))
			}
		}
		for from, commit := range commits.At {
			r := p.routes[from]
			if r == nil {
				continue
			}
			groups[name] = g
			offset, err := r.translate(commit.Offset)
			if err != nil {
				p.fail(name, r.target.Topic, err)
				continue
			}
			if commit.Offset > r.offsets.End.Source {
				p.add(name, r.target.Topic, ledger.GroupAhead, "it has read past what is copied, and waits at the end of that")
			}
			g.wants[r.target] = want{from, commit.Offset, kafka.Commit{Offset: offset, Metadata: commit.Metadata}}
		}
		if last != nil && !sweep {
			g.settled, g.refused = last.settled && maps.Equal(last.wants, g.wants), last.refused
		}
	}
	p.groups = groups
}

// prune forgets the marks of offsets that neither cluster has. While the target has one, a group that
// is deleted in the source and starts again is a rewind.
func (p *pass) prune(ctx context.Context) {
	orphans := map[marksKey]bool{}
	for k := range p.marks.all {
		if g := p.groups[k.group]; g == nil || !g.reads([]string{k.topic}) {
			orphans[k] = true
		}
	}
	names := map[string]bool{}
	for k := range orphans {
		names[k.group] = true
	}
	held := p.target.Commits(ctx, kafka.End, slices.Collect(maps.Keys(names))...)
	for name, commits := range held {
		for at := range commits.At {
			delete(orphans, marksKey{at.Topic, name})
		}
	}
	for k := range orphans {
		if commits := held[k.group]; commits.Err == nil && commits.Unknown == nil {
			p.marks.forget(k)
		}
	}
}
