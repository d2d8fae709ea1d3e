package move

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// pulseLimit is how old a page's pulse may be while its writer counts as alive.
	pulseLimit = 6 * time.Second
	// maxShortfalls is how many partitions a Loss lists.
	maxShortfalls = 1000
)

// Flow is how far the topics that are active in a sight's source are copied to its target.
type Flow struct {
	Sight
	Topics     []Topic
	Partitions []Progress
	// LeftOut names the source's topics that are not mirrored.
	LeftOut []string
	// Pulses has those of the target's pages, if they have ever been written.
	Pulses map[ledger.Page]*ledger.Pulse
}

// Topic is one of a Flow.
type Topic struct {
	// Home is its name in the origin.
	Home, Source, Target string
	// Note is nil until the steward has seen this very topic in this term.
	Note *ledger.Topic
}

// Progress is one partition of a Flow, by its name in the source.
type Progress struct {
	kafka.Partition
	Target kafka.Partition
	// Head is nil until a lane has taken up this very partition in this term.
	Head *ledger.Head
	// Next is the first offset that is not copied.
	Next stream.Offset
	// End is the source's, as of AsOf. It is unknown if that is zero.
	End  stream.Offset
	AsOf time.Time
	// Unasked is why the source did not give its end. End is then the last that a lane saw.
	Unasked error
}

// Behind counts the offsets that are not copied, if End is known.
func (p Progress) Behind() int64 { return int64(max(p.End-p.Next, 0)) }

// Doubtful reports whether the target may lack more than Behind counts, since the head tells of records
// that it has lost, or of another topic.
func (p Progress) Doubtful() bool {
	return p.Head != nil && p.Head.Fault != nil && slices.Contains([]ledger.Cause{ledger.Shrunk, ledger.Recreated, ledger.Reseeding}, p.Head.Fault.Cause)
}

// Measure asks the source how far its logs go. With only, it leaves out the topics that this refuses.
func (s Sight) Measure(ctx context.Context, in scope.Scope, only func(home string) bool) (Flow, error) {
	f := Flow{Sight: s, Pulses: map[ledger.Page]*ledger.Pulse{}}
	notes, heads, err := f.readTarget()
	if err != nil {
		return f, err
	}
	counts := s.sourceTopics(notes)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		home, named := s.Reign.Home(s.Source.Self, name)
		seat := s.Reign.Seat(s.Source.Self, name)
		target, _ := s.Reign.Across(s.Source.Self, name)
		back, _ := s.Reign.Across(s.Target.Self, target)
		switch {
		case !(scope.Scope{}).TakesTopic(name), seat.Active != s.Source.Self:
			continue
		case !named || back != name || !in.TakesTopic(home):
			f.LeftOut = append(f.LeftOut, name)
			continue
		case only != nil && !only(home):
			continue
		}
		t := Topic{Home: home, Source: name, Target: target}
		present := func(term stream.Term, id stream.TopicID) bool {
			now, listed := s.Source.Layout.Topics[name]
			return term == seat.Term && (!listed || id == now.ID)
		}
		if note := notes[t.Target]; note != nil && present(note.Term, note.SourceID) {
			t.Note = note
		}
		f.Topics = append(f.Topics, t)
		for i := range int32(counts[name]) {
			p := Progress{Partition: kafka.Partition{Topic: name, Index: i}, Target: kafka.Partition{Topic: t.Target, Index: i}}
			if h := heads[p.Target]; h != nil && ((present(h.Term, h.SourceID) && !h.Returning) || (h.Fault != nil && !h.Sealed)) {
				p.Head = h
			}
			f.Partitions = append(f.Partitions, p)
		}
	}
	return f, f.measure(ctx)
}

// sourceTopics counts the partitions of each. Those of a source that is down are as the target knows them.
func (s Sight) sourceTopics(notes map[string]*ledger.Topic) map[string]int {
	counts := map[string]int{}
	if s.Source.Down == nil {
		for name, t := range s.Source.Layout.Topics {
			counts[name] = len(t.Leaders)
		}
		// A source leaves out what we may not describe. Only a topic that was deleted ceases to be ready.
		for _, note := range notes {
			if _, listed := counts[note.Source]; !listed && note.Ready {
				counts[note.Source] = int(note.Partitions)
			}
		}
		return counts
	}
	// A former active has the topics before any worker has copied to it.
	for name, t := range s.Target.Layout.Topics {
		if across, named := s.Reign.Across(s.Target.Self, name); named && (scope.Scope{}).TakesTopic(name) && s.Reign.Seat(s.Target.Self, name).Term > 1 {
			counts[across] = len(t.Leaders)
		}
	}
	for _, note := range notes {
		counts[note.Source] = max(counts[note.Source], int(note.Partitions))
	}
	return counts
}

// Homes names the flow's topics as the origin does.
func (f Flow) Homes() (homes []string) {
	for _, t := range f.Topics {
		homes = append(homes, t.Home)
	}
	return homes
}

// Sources names them as the source does.
func (f Flow) Sources() (names []string) {
	for _, t := range f.Topics {
		names = append(names, t.Source)
	}
	return names
}

func (f *Flow) readTarget() (notes map[string]*ledger.Topic, heads map[kafka.Partition]*ledger.Head, err error) {
	if !f.Target.Kept {
		return nil, nil, nil
	}
	for page := range ledger.Notes + 1 {
		if f.Pulses[page], err = f.Target.Pulse(page); err != nil {
			return nil, nil, err
		}
	}
	notes, notesErr := ledger.Topics.All(f.Target.Ledger)
	heads, err = f.Target.heads()
	return notes, heads, errors.Join(notesErr, err)
}

func (s *Side) heads() (map[kafka.Partition]*ledger.Head, error) {
	if !s.Kept {
		return nil, nil
	}
	list, err := s.Heads()
	heads := make(map[kafka.Partition]*ledger.Head, len(list))
	for _, h := range list {
		heads[h.Partition] = h
	}
	return heads, err
}

// Edges asks the source for an edge of each partition.
func (f Flow) Edges(ctx context.Context, edge kafka.Edge) map[kafka.Partition]kafka.Listed {
	if f.Source.Down != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	partitions := make([]kafka.Partition, len(f.Partitions))
	for i, p := range f.Partitions {
		partitions[i] = p.Partition
	}
	return f.Source.Offsets(ctx, edge, partitions...)
}

func (f *Flow) measure(ctx context.Context) error {
	asked, ends := time.Now(), f.Edges(ctx, kafka.End)
	var starts map[kafka.Partition]kafka.Listed
	if slices.ContainsFunc(f.Partitions, func(p Progress) bool { return p.Head == nil || p.Head.Series == 0 }) {
		starts = f.Edges(ctx, kafka.Start)
	}
	sealed, err := f.Source.heads()
	for i := range f.Partitions {
		p := &f.Partitions[i]
		p.Unasked = cmp.Or(f.Source.Down, ends[p.Partition].Err)
		mapped := p.Head != nil && p.Head.Series != 0
		if mapped {
			p.Next = p.Head.Done.Source
		} else if p.Unasked = cmp.Or(p.Unasked, starts[p.Partition].Err); p.Unasked == nil {
			p.Next = starts[p.Partition].Offset
			// What the source got from the target will not be copied back.
			if h := sealed[p.Partition]; h != nil && h.TargetID == f.Source.Layout.Topics[p.Topic].ID {
				p.Next = max(p.Next, h.Done.Target)
			}
		}
		switch pulse := f.Pulses[ledger.LaneOf(p.Target)]; {
		case f.Target.Err() != nil:
		case p.Unasked == nil:
			p.End, p.AsOf = ends[p.Partition].Offset, asked
		case !mapped:
		case p.Head.Fault != nil:
			// A lane may have stopped asking about it then.
			p.End, p.AsOf = p.Head.SourceEnd, p.Head.Fault.Since
		case pulse != nil:
			p.End, p.AsOf = p.Head.SourceEnd, pulse.SourceSeen
		}
	}
	return err
}

// Alive reports whether a worker holds one of the target's pages.
func (f Flow) Alive(page ledger.Page) bool {
	pulse := f.Pulses[page]
	return pulse != nil && f.At.Sub(pulse.At) < pulseLimit
}

// Unheld lists the lanes that have partitions and no live worker.
func (f Flow) Unheld() (lanes []ledger.Page) {
	for _, p := range f.Partitions {
		if lane := ledger.LaneOf(p.Target); !f.Alive(lane) && !slices.Contains(lanes, lane) {
			lanes = append(lanes, lane)
		}
	}
	slices.Sort(lanes)
	return lanes
}

// Served counts the partitions whose leader in the source has answered.
func (f Flow) Served() (n int) {
	for _, p := range f.Partitions {
		if p.Unasked == nil {
			n++
		}
	}
	return n
}

// Loss is what a promotion of the target would strand.
func (f Flow) Loss() ledger.Loss {
	loss := ledger.Loss{Partitions: len(f.Partitions), Behind: []ledger.Shortfall{}}
	for _, p := range f.Partitions {
		short := ledger.Shortfall{Partition: p.Partition, First: p.Next}
		if (p.AsOf.IsZero() || p.Doubtful()) && p.Behind() == 0 {
			loss.Unmeasured++
			loss.Behind = append(loss.Behind, short)
			continue
		}
		if !p.AsOf.IsZero() {
			if short.AsOf = new(p.AsOf.UTC()); loss.AsOf == nil || p.AsOf.Before(*loss.AsOf) {
				loss.AsOf = short.AsOf
			}
		}
		if short.AtLeast = new(p.Behind()); p.Behind() > 0 {
			loss.AtLeast += p.Behind()
			loss.Behind = append(loss.Behind, short)
		}
	}
	figure := func(s ledger.Shortfall) int64 { return *cmp.Or(s.AtLeast, new(int64)) }
	slices.SortStableFunc(loss.Behind, func(a, b ledger.Shortfall) int { return cmp.Compare(figure(b), figure(a)) })
	loss.Behind = loss.Behind[:min(len(loss.Behind), maxShortfalls)]
	return loss
}
