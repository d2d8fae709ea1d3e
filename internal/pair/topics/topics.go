// Package topics is the steward's duty to give the target each topic of the source, with its partitions and
// settings, and to fence a target that was active before. All that the next steward needs is in the ledger.
package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/settings"
)

const (
	passEvery = time.Second
	// hurryEvery is the pause between passes while a topic is on its way to being ready.
	hurryEvery = 100 * time.Millisecond
	// retryRefusedAfter is how long a change that the target refused is left alone.
	retryRefusedAfter = 5 * time.Second
	// maxListed bounds a list in the duty's note.
	maxListed = 100
)

// duty is what outlives a pass. None of it is needed by the next steward.
type duty struct {
	ledger.Steward
	// refused has the changes that are left alone for now.
	refused map[change]refusal
	// compared is when each topic's settings last were, by its name in the target.
	compared map[string]time.Time
	fencing
}

// change is a request about a topic of the target.
type change struct{ topic, what string }

type refusal struct {
	err error
	at  time.Time
}

// pass is one look at both clusters.
type pass struct {
	*duty
	reign          ledger.Reign
	source, target kafka.Layout
	// stored is the ledger's notes, and notes what they are to be.
	stored  map[string]*ledger.Topic
	notes   map[string]*ledger.Topic
	summary ledger.TopicsNote
	// hurry means that the next pass will find more to do.
	hurry bool
}

// topic is one that the source has, and that is mirrored to the target.
type topic struct {
	// name is the target's.
	name     string
	from, to kafka.Topic
	note     *ledger.Topic
	// before is the stored note, or the zero one.
	before ledger.Topic
	// original is the source's settings, if this pass has asked for them.
	original *settings.Described
	// barred means that the fence stays shut, since we could not write even without it.
	barred bool
}

// Follow returns when ctx ends or the pen is lost.
func Follow(ctx context.Context, s ledger.Steward) error {
	d := &duty{Steward: s, refused: map[change]refusal{}, compared: map[string]time.Time{}}
	for {
		p := &pass{duty: d}
		err := p.run(ctx)
		if ctx.Err() == nil && !errors.Is(err, ledger.ErrPenLost) {
			err = p.conclude(ctx, err)
		}
		if errors.Is(err, ledger.ErrPenLost) {
			return err
		}
		pause := passEvery
		if p.hurry && err == nil {
			pause = hurryEvery
		}
		if !kafka.Pause(ctx, pause) {
			return ctx.Err()
		}
	}
}

func (p *pass) run(ctx context.Context) (err error) {
	maps.DeleteFunc(p.refused, func(_ change, r refusal) bool { return time.Since(r.at) > retryRefusedAfter })
	if err := errors.Join(p.Pen.Sync(ctx), p.Target.Sync(ctx, ledger.Control)); err != nil {
		return err
	}
	if p.reign, err = p.Target.Reign(); err != nil {
		return err
	}
	if p.stored, err = ledger.Topics.All(p.Target); err != nil {
		return err
	}
	p.keepNotes()
	if !p.reign.Leads(p.Source.Self) {
		p.fencing = fencing{}
		return nil
	}
	if p.target, err = layoutOf(ctx, p.Target); err != nil {
		return err
	}
	// The fence does not wait for the source, which may be down.
	p.shut(ctx)
	if p.source, err = layoutOf(ctx, p.Source); err != nil {
		return err
	}
	topics, err := p.match()
	if err != nil {
		return err
	}
	err = p.create(ctx, topics)
	topics = slices.DeleteFunc(topics, func(t *topic) bool { return len(t.to.Leaders) == 0 })
	p.admit(ctx, topics)
	return errors.Join(err, p.grow(ctx, topics), p.configure(ctx, topics), p.explainMissing(ctx), p.liftDeleted(ctx))
}

func layoutOf(ctx context.Context, l *ledger.Ledger) (kafka.Layout, error) {
	layout, err := l.WholeLayout(ctx)
	if err == nil && layout.ClusterID != l.Self {
		err = fmt.Errorf("%s was cluster %q and is now %q: %w", l.Name, l.Self, layout.ClusterID, ledger.ErrReplaced)
	}
	return layout, err
}

// inScope and follows take a topic's name in the target.
func (p *pass) inScope(name string) bool {
	home, named := p.reign.Home(p.Target.Self, name)
	return named && p.Scope.TakesTopic(home)
}

func (p *pass) follows(name string) bool {
	return p.inScope(name) && p.reign.Seat(p.Target.Self, name).Active == p.Source.Self
}

// keepNotes begins with the stored notes, but for those of topics that have left the scope.
func (p *pass) keepNotes() {
	p.notes = make(map[string]*ledger.Topic, len(p.stored))
	for name, stored := range p.stored {
		if note := *stored; p.inScope(name) {
			note.Ready = note.Ready && p.follows(name)
			p.notes[name] = &note
		}
	}
	maps.DeleteFunc(p.compared, func(name string, _ time.Time) bool { return p.notes[name] == nil })
}

// match lists the topics to look after, in order, and brings what the layouts say into their notes.
func (p *pass) match() ([]*topic, error) {
	recreated, err := p.recreated()
	if err != nil {
		return nil, err
	}
	var topics []*topic
	for _, source := range slices.Sorted(maps.Keys(p.source.Topics)) {
		from := p.source.Topics[source]
		name, named := p.reign.Across(p.Source.Self, source)
		if back, _ := p.reign.Across(p.Target.Self, name); named && back != source {
			if home, _ := p.reign.Home(p.Source.Self, source); p.Scope.TakesTopic(home) && len(p.summary.Clashing) < maxListed {
				p.summary.Clashing = append(p.summary.Clashing, source)
			}
			continue
		}
		if !named || from.Internal || len(from.Leaders) == 0 || !p.follows(name) {
			continue
		}
		t := &topic{name: name, from: from, to: p.target.Topics[name], note: p.notes[name]}
		if t.note == nil {
			t.note = &ledger.Topic{}
			p.notes[name] = t.note
		}
		t.before = *t.note
		n := t.note
		n.Source, n.SourceID, n.TargetID, n.Term = source, from.ID, t.to.ID, p.reign.Seat(p.Target.Self, name).Term
		if recreated[name] && n.Term == t.before.Term && (n.Term == 1 || n.Fence != "") {
			// The copy may be all that is left of the old topic, so it gets neither the new one's partitions nor its
			// retention. It is ready only for the lanes to raise their faults.
			n.Ready, n.Partitions = true, min(n.Partitions, int32(len(from.Leaders)))
			n.Problem = fmt.Sprintf("%s was deleted and created again in %s; to copy the new topic in place of the old, run holdfast mirror reseed", source, p.Source.Name)
			continue
		}
		if n.Term != t.before.Term || n.TargetID != t.before.TargetID {
			n.Fence = ""
		}
		if n.Term != t.before.Term || n.SourceID != t.before.SourceID || n.TargetID != t.before.TargetID {
			n.Ready = false
		}
		if n.Partitions = int32(min(len(from.Leaders), len(t.to.Leaders))); n.Partitions == 0 {
			n.Ready = false
		}
		topics = append(topics, t)
	}
	return topics, nil
}

// recreated has the target's topics that hold the records of an earlier source topic of the same name.
func (p *pass) recreated() (map[string]bool, error) {
	heads, err := p.Target.Heads()
	names := map[string]bool{}
	for _, h := range heads {
		other := h.Series != 0 && h.SourceID != p.source.Topics[h.Source].ID
		current := h.TargetID == p.target.Topics[h.Topic].ID && h.Term == p.reign.Seat(p.Target.Self, h.Topic).Term
		if current && (other || (h.Fault != nil && h.Fault.Cause == ledger.Recreated)) {
			names[h.Topic] = true
		}
	}
	return names, err
}

// explainMissing asks by name for the topics that the source no longer lists, since it hides those that we may not describe.
func (p *pass) explainMissing(ctx context.Context) error {
	var missing []string
	for name, n := range p.notes {
		if _, listed := p.source.Topics[n.Source]; !listed && p.follows(name) {
			missing = append(missing, n.Source)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	asked, err := p.Source.Layout(ctx, missing...)
	if err != nil {
		return err
	}
	forgotten, err := ledger.Forgotten.All(p.Target)
	if err != nil {
		return err
	}
	for name, n := range p.notes {
		switch err := asked.Topics[n.Source].Err; {
		case !p.follows(name):
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			n.Problem = fmt.Sprintf("%s denies access to %s; allow Describe and Read on it: %v", p.Source.Name, n.Source, err)
		case !errors.Is(err, kerr.UnknownTopicOrPartition):
		case len(p.target.Topics[name].Leaders) == 0, forgotten[p.target.Topics[name].ID.String()] != nil:
			delete(p.notes, name)
		default:
			n.Ready = false
			n.Problem = fmt.Sprintf("%s was deleted in %s; its copy is kept: delete %s in %s, or keep it with holdfast mirror accept", n.Source, p.Source.Name, name, p.Target.Name)
		}
	}
	return nil
}

// store writes the notes that have changed.
func (p *pass) store(ctx context.Context) error {
	var groups [][]ledger.Record
	for name := range p.stored {
		if p.notes[name] == nil {
			groups = append(groups, []ledger.Record{ledger.Topics.Delete(name)})
			delete(p.stored, name)
		}
	}
	for name, n := range p.notes {
		if old := p.stored[name]; old == nil || !reflect.DeepEqual(n, old) {
			if n.Problem != "" && (old == nil || old.Problem != n.Problem) {
				p.Logger.Warn("a topic does not follow its source", "topic", name, "problem", n.Problem)
			}
			p.stored[name] = new(*n)
			groups = append(groups, []ledger.Record{ledger.Topics.Put(name, *n)})
		}
	}
	if len(groups) == 0 {
		return nil
	}
	return p.Pen.WriteGroups(ctx, groups...)
}

// conclude stores what the pass has found, as far as it came.
func (p *pass) conclude(ctx context.Context, failure error) error {
	if p.notes != nil {
		if err := p.store(ctx); err != nil {
			return err
		}
	}
	old, err := ledger.TopicsDuty.Get(p.Target, "")
	if err != nil {
		return err
	}
	if p.trouble != nil {
		p.summary.FenceProblem = p.trouble.Error()
	}
	if failure != nil {
		// A network's errors differ at each try, and are not worth a write each.
		if old != nil && old.Problem != "" && kafka.Passing(failure) && old.FenceProblem == p.summary.FenceProblem {
			return failure
		}
		p.summary.Problem = failure.Error()
	}
	if old != nil && reflect.DeepEqual(*old, p.summary) {
		return failure
	}
	if failure != nil {
		p.Logger.Warn("topics cannot follow the source", "error", failure)
	}
	return errors.Join(failure, p.Pen.Write(ctx, ledger.TopicsDuty.Put("", p.summary)))
}
