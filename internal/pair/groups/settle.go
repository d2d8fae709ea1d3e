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

// plan is what a pass would do to one group.
type plan struct {
	group string
	steps []step
	// kept has the topics in which a position is left alone.
	kept map[string]verdict
}

// step is a commit in one partition.
type step struct {
	*route
	held stream.Offset
	to   kafka.Commit
	mark mark
}

// settle brings the groups to what they want.
func (p *pass) settle(ctx context.Context) error {
	var names []string
	for name, g := range p.groups {
		if !g.settled && len(g.wants) > 0 {
			names = append(names, name)
		}
	}
	plans := map[string]plan{}
	for name, held := range p.target.Commits(ctx, kafka.Stable, names...) {
		if held.Err != nil {
			p.fail(name, "", fmt.Errorf("read its offsets in %s: %w", p.Target.Name, held.Err))
		} else if one := p.plan(name, held); len(one.steps)+len(one.kept) > 0 {
			plans[name] = one
		} else {
			p.groups[name].settled = held.Unknown == nil && !p.blind
		}
	}
	var moves []plan
	for name, state := range p.target.DescribeGroups(ctx, slices.Collect(maps.Keys(plans))...) {
		if one := p.admit(plans[name], state); len(one.steps) > 0 {
			moves = append(moves, one)
		}
	}
	if len(moves) == 0 {
		return p.marks.store(ctx, p.Pen)
	}
	for some := range slices.Chunk(moves, groupsPerTransaction) {
		if err := p.carry(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

// carry makes one transaction. That it has landed is stored with the next marks.
func (p *pass) carry(ctx context.Context, moves []plan) error {
	// A mark is stored before its commit, so that no crash leaves an offset of ours that looks like the group's own.
	for _, m := range moves {
		for _, s := range m.steps {
			p.marks.set(m.group, s.route, s.mark)
		}
	}
	if err := p.marks.store(ctx, p.Pen); err != nil {
		return err
	}
	refused, err := p.committer.commit(ctx, moves)
	for name, topics := range refused {
		g := p.groups[name]
		maps.Copy(topics, g.refused)
		g.refused = topics
		p.listRefusals(name)
	}
	if errors.Is(err, errInterrupted) {
		// The other groups go on, and the next pass leaves out the one that was in the way.
		for _, m := range moves {
			for _, s := range m.steps {
				p.add(m.group, s.target.Topic, ledger.GroupPending, "its commit was aborted, for %v", err)
				p.unsure[s.target.Topic] = true
			}
		}
		return nil
	}
	if err != nil {
		return err
	}
	p.committed = time.Now()
	for _, m := range moves {
		for _, s := range m.steps {
			if refused[m.group][s.target.Topic] == nil {
				s.mark.Before = none
				p.marks.set(m.group, s.route, s.mark)
			}
		}
	}
	return nil
}

// plan decides each partition of a group, and marks those that agree.
func (p *pass) plan(name string, held kafka.Commits) plan {
	one := plan{group: name, kept: map[string]verdict{}}
	for at, w := range p.groups[name].wants {
		if err := held.Unknown[at]; err != nil {
			p.fail(name, at.Topic, fmt.Errorf("read its offsets in %s: %w", p.Target.Name, err))
			continue
		}
		r := p.routes[w.from]
		f := facts{
			term: r.term, source: w.source, wanted: w.Commit, held: kafka.Commit{Offset: none}, next: none,
			own:     p.marks.get(marksKey{at.Topic, name}, at.Index, r.sourceID, r.targetID),
			reverse: p.reverse.get(marksKey{w.from.Topic, name}, at.Index, r.targetID, r.sourceID),
		}
		if commit, has := held.At[at]; has && p.blind {
			continue
		} else if has {
			f.held, f.next, f.stranded = commit, commit.Offset, r.stranded(commit.Offset)
			// It costs two more translations, and matters only just after a change of direction.
			if commit.Offset < w.Offset && f.reverse.Term > f.own.Term {
				f.next = r.next(commit.Offset)
			}
		}
		switch v, m := decide(f); v {
		case agreed:
			p.marks.set(name, r, m)
		case move:
			one.steps = append(one.steps, step{r, f.held.Offset, w.Commit, m})
		default:
			one.kept[at.Topic] = max(v, one.kept[at.Topic])
		}
	}
	return one
}

// admit leaves a plan the steps that may be tried, and lists what stands in the way of the rest.
func (p *pass) admit(one plan, state kafka.Group) plan {
	name := one.group
	if state.Err != nil {
		p.fail(name, "", fmt.Errorf("describe it in %s: %w", p.Target.Name, state.Err))
		return plan{}
	}
	if state.Live() {
		topics := maps.Clone(one.kept)
		for _, s := range one.steps {
			topics[s.target.Topic] = move
		}
		for topic := range topics {
			p.add(name, topic, ledger.GroupLive, "it has members in %s, so it is not moved; stop them, and it follows again", p.Target.Name)
		}
		return plan{}
	}
	for topic, v := range one.kept {
		if v == keepStranded {
			p.add(name, topic, ledger.GroupKept, "it has read stranded records in %s, and stays there until it reads on in %s", p.Target.Name, p.Source.Name)
		} else {
			p.add(name, topic, ledger.GroupKept, "it has a position of its own in %s, which stays until it is passed in %s; delete its offsets in %[1]s to have it follow now",
				p.Target.Name, p.Source.Name)
		}
	}
	p.listRefusals(name)
	refused := p.groups[name].refused
	one.steps = slices.DeleteFunc(one.steps, func(s step) bool { return refused[s.target.Topic] != nil })
	return one
}

func (p *pass) listRefusals(name string) {
	for topic, err := range p.groups[name].refused {
		p.fail(name, topic, fmt.Errorf("commit its offsets in %s: %w", p.Target.Name, err))
	}
}
