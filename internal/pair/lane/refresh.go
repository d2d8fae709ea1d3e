package lane

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/stream"
)

var (
	errUnsurveyed = errors.New("the cluster has not been asked about the topic lately")
	errOtherTopic = errors.New("the topic has a new id")
)

// refresh takes in the ledger and the survey as they stand.
func (l *lane) refresh() error {
	reign, err := l.Target.Reign()
	if err != nil {
		return err
	}
	pulse, err := l.Target.Pulse(l.Page)
	if err != nil {
		return err
	}
	if pulse == nil || pulse.Writer != l.pen.Writer.Producer {
		return kerr.ProducerFenced
	}
	notes, err := ledger.Topics.All(l.Target)
	if err != nil {
		return err
	}
	for topic, note := range notes {
		if seat := reign.Seat(l.Target.Self, topic); !note.Ready || seat != (ledger.Seat{Active: l.Source.Self, Term: note.Term}) {
			delete(notes, topic)
			continue
		}
		l.admit(topic, note)
	}
	l.source, l.target = l.Survey.source.layout.Load(), l.Survey.target.layout.Load()
	sources, targets := l.Survey.source.edges.Load(), l.Survey.target.edges.Load()
	for _, p := range l.order {
		if p.note = notes[p.Topic]; p.note != nil && p.Index >= p.note.Partitions {
			p.note = nil
		}
		l.restartIf(p.Series != 0 && !p.Sealed && !p.unfenced && reign.Seat(l.Target.Self, p.Topic).Active == l.Target.Self, "the target has been promoted")
		l.locate(p)
		if p.begun() {
			p.measure(sources, targets)
		}
	}
	if l.problem = ""; !l.source.fresh() && l.source.err != nil {
		l.problem = l.source.err.Error()
	} else if l.source.fresh() && sources.measured() {
		l.sourceSeen = sources.asked
	}
	return nil
}

// admit makes a place for each of a topic's partitions that is this lane's.
func (l *lane) admit(topic string, note *ledger.Topic) {
	for index := range note.Partitions {
		p := kafka.Partition{Topic: topic, Index: index}
		if _, known := l.places[p]; !known && ledger.LaneOf(p) == l.Page {
			l.put(&partition{progress: resume(ledger.Copy{Head: ledger.Head{Partition: p, Source: note.Source, Epoch: stream.NoEpoch}})})
		}
	}
}

// locate finds the leaders. A topic with another id than the note's waits for the steward.
func (l *lane) locate(p *partition) {
	// A queue that is not going to be sent would count against the lane's limit for good.
	if !p.begun() && !p.sending {
		p.rewind()
	}
	if p.note == nil {
		p.source.err = errUnsurveyed
		p.target = l.route(l.target, p.Partition, p.TargetID)
		return
	}
	p.source = l.route(l.source, kafka.Partition{Topic: p.note.Source, Index: p.Index}, p.note.SourceID)
	p.target = l.route(l.target, p.Partition, p.note.TargetID)
	switch waiting := func(r route) bool { return r.err == nil || errors.Is(r.err, errUnsurveyed) }; {
	case p.sending || time.Since(p.failed) < surveyEvery:
	case !waiting(p.source):
		p.rewind()
		p.fail(l, p.source.err, unreadable(p.Done.Source, p.source.err))
	case !waiting(p.target):
		p.rewind()
		p.fail(l, p.target.err, refused(p.Done.Source, p.target.err))
	}
}

func (l *lane) route(in *layout, p kafka.Partition, id stream.TopicID) route {
	if _, asked := in.Topics[p.Topic]; !asked || !in.fresh() {
		l.Survey.hurry()
		return route{err: errUnsurveyed}
	}
	at, err := in.Find(p)
	if err == nil && at.ID != id {
		err = fmt.Errorf("%w: %s", errOtherTopic, at.ID)
	}
	return route{at, err}
}

// measure notes the source's end, and notices a target that is not as the head says.
func (p *partition) measure(sources, targets *edges) {
	if end, listed := sources.ends[p.source.Partition]; listed && end.Err == nil && p.source.err == nil && sources.asked.After(p.since) {
		p.see(end.Offset)
	}
	if p.target.err != nil || !targets.asked.After(p.since) {
		return
	}
	if start, listed := targets.starts[p.Partition]; listed && start.Err == nil {
		p.prune(start.Offset)
	}
	known := p.Done.Target
	if p.has(ledger.Foreign) {
		known = max(known, p.Fault.Offsets.To)
	}
	end, listed := targets.ends[p.Partition]
	settled := !p.sending && !p.doubt && !p.looking && targets.asked.After(p.appended) && targets.asked.After(p.lookedAt)
	if listed && end.Err == nil && end.Offset != known && settled && !p.has(ledger.Shrunk, ledger.Reseeding) {
		p.mustLook = true
	}
}

// measured reports whether the cluster answered for any partition.
func (e *edges) measured() bool {
	for _, end := range e.ends {
		if end.Err == nil {
			return true
		}
	}
	return len(e.ends) == 0 && !e.asked.IsZero()
}
