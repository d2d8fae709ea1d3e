package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/settings"
)

// maxCompared bounds the topics whose settings one pass reads. The others take turns.
const maxCompared = 500

// inTurn is the topics that have changed, and then those that have waited longest.
func (p *pass) inTurn(topics []*topic) []*topic {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t *topic) bool {
		if t.note.Term != t.before.Term || t.note.TargetID != t.before.TargetID || t.note.Partitions != t.before.Partitions || t.note.Fence != t.before.Fence {
			delete(p.compared, t.name)
		}
		return time.Since(p.compared[t.name]) < passEvery/2
	})
	slices.SortStableFunc(topics, func(a, b *topic) int { return p.compared[a.name].Compare(p.compared[b.name]) })
	if len(topics) > maxCompared {
		p.hurry = p.hurry || p.compared[topics[maxCompared].name].IsZero()
		return topics[:maxCompared]
	}
	return topics
}

func (p *pass) describeSources(ctx context.Context, topics []*topic) {
	var names []string
	for _, t := range topics {
		names = append(names, t.note.Source)
	}
	described := settings.Describe(ctx, p.Source.Client, names)
	for _, t := range topics {
		t.original = new(described[t.note.Source])
	}
}

// configure makes the settings of some topics follow, and then says whether each is ready.
func (p *pass) configure(ctx context.Context, topics []*topic) error {
	topics = p.inTurn(topics)
	p.describeSources(ctx, topics)
	var names []string
	for _, t := range topics {
		names = append(names, t.name)
	}
	copies := settings.Describe(ctx, p.Target.Client, names)
	p.inherit(ctx, topics)
	decisions, edits := map[string]settings.Decision{}, map[string]settings.Edits{}
	for _, t := range topics {
		d, decided := p.decide(t, copies[t.name])
		if p.compared[t.name] = time.Now(); !decided {
			continue
		}
		decisions[t.name] = d
		due := maps.Clone(d.Edits)
		maps.DeleteFunc(due, func(name string, value *string) bool { return p.refused[edit(t.name, name, value)].err != nil })
		if len(due) > 0 {
			edits[t.name] = due
		}
	}
	if err := p.alter(ctx, edits); err != nil {
		return err
	}
	for _, t := range topics {
		if d, decided := decisions[t.name]; decided {
			p.judge(t, d)
		}
	}
	return nil
}

// inherit tells a former active which settings both clusters had when it was the source, so that it
// follows a removal that it slept through.
func (p *pass) inherit(ctx context.Context, topics []*topic) {
	turned := func(t *topic) bool { return t.note.Term > 1 && p.compared[t.name].IsZero() && !t.note.Ready }
	if !slices.ContainsFunc(topics, turned) || p.Source.Sync(ctx, ledger.Notes) != nil {
		return
	}
	for _, t := range topics {
		if theirs, _ := ledger.Topics.Get(p.Source, t.note.Source); theirs != nil && turned(t) && theirs.SourceID == t.to.ID {
			t.note.Followed = theirs.Followed
		}
	}
}

// decide leaves the note as it is after an error that may pass.
func (p *pass) decide(t *topic, target settings.Described) (d settings.Decision, decided bool) {
	source := t.original.Set
	switch {
	case target.Err != nil && !kafka.Passing(target.Err):
		t.note.Ready = false
		t.note.Problem = fmt.Sprintf("%s does not show the settings of %s; allow DescribeConfigs on it: %v", p.Target.Name, t.name, target.Err)
		return d, false
	case target.Err != nil, t.original.Err != nil && kafka.Passing(t.original.Err):
		return d, false
	case t.original.Err != nil:
		source = nil
	}
	d = settings.Decide(source, target.Set, p.Scope.Configs, settings.Memory{Withheld: t.note.Withheld, Followed: t.note.Followed})
	if t.note.Withheld, t.note.Followed = d.Withheld, d.Followed; len(d.Withheld) == 0 {
		t.note.Withheld = nil
	}
	return d, true
}

func edit(topic, name string, value *string) change {
	if value == nil {
		return change{topic, "the removal of " + name}
	}
	return change{topic, name + "=" + *value}
}

// alter stores the notes first, since they may be the only memory of what it overwrites.
func (p *pass) alter(ctx context.Context, edits map[string]settings.Edits) error {
	if len(edits) == 0 {
		return nil
	}
	if err := p.store(ctx); err != nil {
		return err
	}
	if _, err := p.dropPromoted(ctx, edits); err != nil {
		return err
	}
	failed, timely := settings.Alter(ctx, p.Target.Cluster, edits), map[string]settings.Edits{}
	for topic, some := range edits {
		for name, value := range some {
			if err := failed[topic][name]; err != nil {
				p.refused[edit(topic, name, value)] = refusal{err, time.Now()}
			} else if name == settings.TimestampType {
				timely[topic] = settings.Edits{name: value}
			}
		}
	}
	// A promotion that came meanwhile may have released the settings before they were withheld.
	promoted, err := p.dropPromoted(ctx, edits)
	released := map[string]settings.Edits{}
	for _, topic := range promoted {
		released[topic] = p.notes[topic].Withheld
		delete(timely, topic)
	}
	for topic, errs := range settings.Alter(ctx, p.Target.Cluster, released) {
		p.Logger.Warn("a promoted topic lacks settings that were withheld from it", "topic", topic, "errors", errs)
	}
	// A leader that has yet to learn of the change would stamp the first copied records with its own time.
	return errors.Join(err, settings.Await(ctx, p.Target.Cluster, timely))
}

// dropPromoted reads the reign anew, and takes out the topics whose seat has come to the target.
func (p *pass) dropPromoted(ctx context.Context, edits map[string]settings.Edits) (promoted []string, err error) {
	if err := kafka.Persist(ctx, func() error { return p.Target.Sync(ctx, ledger.Control) }); err != nil {
		return nil, err
	}
	reign, err := p.Target.Reign()
	for name := range edits {
		if reign.Seat(p.Target.Self, name).Active == p.Target.Self {
			promoted = append(promoted, name)
			delete(edits, name)
		}
	}
	return promoted, err
}

// judge writes into the note what came of a decision.
func (p *pass) judge(t *topic, d settings.Decision) {
	n, from, to := t.note, len(t.from.Leaders), len(t.to.Leaders)
	n.Ready, n.Differs = n.Term == 1 || n.Fence != "", d.Differs
	var problems []string
	if t.barred {
		problems = append(problems, fmt.Sprintf("%s stays fenced, because no ACL of %s lets %s write to it; allow Write on it", t.name, p.Target.Name, p.Target.Principal))
	} else if c := p.closed[t.name]; !n.Ready && p.trouble != nil && (c == nil || !c.failed) {
		problems = append(problems, fmt.Sprintf("%s waits for its fence in %s", t.name, p.Target.Name))
	}
	if t.original.Err != nil {
		n.Differs = append(n.Differs, fmt.Sprintf("no setting follows, because %s does not show them; allow DescribeConfigs on %s", p.Source.Name, n.Source))
	}
	for _, name := range slices.Sorted(maps.Keys(d.Edits)) {
		c := edit(t.name, name, d.Edits[name])
		err := p.refused[c].err
		if err == nil {
			n.Followed = d.Landed(name)
			continue
		}
		line := fmt.Sprintf("%s refuses %s: %v", p.Target.Name, c.what, err)
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			line = fmt.Sprintf("%s refuses %s; allow AlterConfigs on %s", p.Target.Name, c.what, t.name)
		}
		if n.Differs = append(n.Differs, line); name == settings.TimestampType {
			n.Ready, problems = false, append(problems, "copied records would lose their timestamps: "+line)
		}
	}
	if r, refused := p.refused[change{t.name, growth}]; refused && to < from {
		problems = append(problems, fmt.Sprintf("%s does not grow %s; allow Alter on it, or give it %d partitions: %v", p.Target.Name, t.name, from, r.err))
	}
	if to > from {
		n.Differs = append(n.Differs, fmt.Sprintf("it has %d partitions, and %d in the source, so keys would go to other partitions", to, from))
	}
	if t.to.Replicas < t.from.Replicas {
		n.Differs = append(n.Differs, fmt.Sprintf("its replication factor is %d, and %d in the source", t.to.Replicas, t.from.Replicas))
	}
	n.Problem = strings.Join(problems, "; ")
}
