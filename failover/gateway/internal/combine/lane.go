package combine

// All of this file needs the Combiner's mutex.

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/forward"
)

// entry is a batch in its lane.
type entry struct {
	forward.Batch
	request *request
	header  batch.Header
	answer  *kmsg.ProduceResponseTopicPartition
	// flying is set while it is on a link, unanswered.
	flying bool
	// inDoubt is set once some sending of it may have been written.
	inDoubt bool
	// refused is what it must be answered with, once its run has ended.
	refused *refusal
}

// lane is the unanswered batches of one connection to one partition, oldest first.
type lane struct {
	session   *Session
	partition *partition
	entries   []*entry
	// sent counts the first of entries, which have been sent in run. That is nil if none is flying.
	sent int
	run  *run
	// inLine is set while the partition lists it as having more to send.
	inLine bool
}

// run is a lane's time on one link.
type run struct {
	id   forward.RunID
	pipe *pipe
	// lane is nil once it has stopped waiting for the answers.
	lane           *lane
	flying, weight int
	// halted is set once a batch may have to be sent again. No later one may be sent before it.
	halted bool
}

func (s *Session) laneLocked(key partitionKey, now time.Time) *lane {
	l := s.lanes[key]
	if l == nil {
		l = &lane{session: s, partition: s.c.partitionLocked(key, now)}
		s.lanes[key], l.partition.lanes[l] = l, struct{}{}
	}
	return l
}

func (l *lane) add(e *entry, now time.Time) {
	l.entries = append(l.entries, e)
	l.partition.queued += e.Weight()
	l.lineUp()
	l.partition.send(now)
}

// awaited reports whether the client waits for the answer to any of its batches.
func (l *lane) awaited() bool {
	return slices.ContainsFunc(l.entries, func(e *entry) bool { return !e.request.unheard })
}

func (l *lane) lineUp() {
	if !l.inLine && l.sent < len(l.entries) {
		l.inLine, l.partition.line = true, append(l.partition.line, l)
	}
}

// sendNext reports false if the lane has nothing to send, or must first have more answers.
func (l *lane) sendNext(to *pipe, now time.Time) bool {
	p := l.partition
	if l.sent == len(l.entries) {
		return false
	}
	if l.run == nil {
		p.c.lastRun++
		l.run = &run{id: p.c.lastRun, pipe: to, lane: l}
	} else if l.run.halted || l.run.pipe != to || l.run.weight+p.flying >= to.room() {
		return false
	}
	e := l.entries[l.sent]
	l.sent++
	l.run.flying++
	e.flying, l.run.weight, p.flying = true, l.run.weight+e.Weight(), p.flying+e.Weight()
	to.send(l.run, e, now)
	return true
}

// answered takes the ack of a flying batch, which the run no longer counts.
func (l *lane) answered(e *entry, ack *forward.Ack, now time.Time) {
	s, p := l.session, l.partition
	e.flying, p.flying = false, p.flying-e.Weight()
	if ack.Fate != forward.Unwritten {
		s.chargedLocked(e.request, ack, now)
	}
	switch {
	case ack.Fate == forward.Unwritten:
		p.backOff()
	case ack.Fate == forward.Unknown:
		e.lost()
	case ack.Code == 0:
		p.progressed, p.pause = now, 0
		e.answer.BaseOffset, e.answer.LogStartOffset, e.answer.LogAppendTime = int64(ack.Base), int64(ack.LogStart), ack.AppendTime
		l.remove(e)
		e.request.releaseLocked()
	case ack.Fate == forward.Refused || e.inDoubt:
		e.refused, l.run.halted = &refusal{ack.Code, ack.Message}, true
	default:
		l.remove(e)
		s.refuseLocked(e, &refusal{ack.Code, ack.Message})
	}
	if l.run.flying == 0 {
		l.endRun()
	} else {
		l.lineUp()
	}
}

// lost notes that a batch may or may not have been written. A leader tells only an idempotent one from
// its duplicate, so for any other the choice is its producer's.
func (e *entry) lost() {
	if e.inDoubt = true; e.header.ProducerID < 0 {
		e.refused = errInDoubt
	}
}

func (l *lane) remove(e *entry) {
	if i := slices.Index(l.entries, e); i == 0 {
		l.entries[0], l.entries = nil, l.entries[1:]
	} else {
		l.entries = slices.Delete(l.entries, i, i+1)
	}
	l.sent--
	l.partition.queued -= e.Weight()
}

// abandon stops waiting for the run's answers. The lane must then end the run.
func (l *lane) abandon() {
	if l.run == nil {
		return
	}
	for _, e := range l.entries[:l.sent] {
		if e.flying {
			e.flying = false
			e.lost()
		}
	}
	l.partition.flying -= l.run.weight
	l.run.lane = nil
}

// endRun readies what is left to be sent again, up to the first batch that is refused. All behind that
// are refused too, or they would overtake its producer's retry.
func (l *lane) endRun() {
	s, p := l.session, l.partition
	if first := slices.IndexFunc(l.entries, func(e *entry) bool { return e.refused != nil }); first >= 0 {
		cause := l.entries[first].refused
		if l.entries[first].inDoubt {
			cause = errInDoubt // Its own error may be one that is not retried.
		}
		for _, e := range slices.Backward(l.entries[first:]) { // A producer's hold is that of its latest.
			if e.refused == nil {
				e.refused = cause
			}
			p.queued -= e.Weight()
			s.refuseLocked(e, e.refused)
		}
		l.entries = slices.Delete(l.entries, first, len(l.entries))
	}
	if again := min(l.sent, len(l.entries)); again > 0 {
		s.c.resent.Add(float64(again))
	}
	l.run, l.sent = nil, 0
	if l.lineUp(); len(l.entries) == 0 {
		delete(s.lanes, p.key)
		p.forget(l)
	}
}

// giveUp fails all of the lane's batches.
func (l *lane) giveUp(why *refusal) {
	l.abandon()
	if oldest := l.entries[0]; oldest.refused == nil {
		oldest.refused = why
	}
	l.endRun()
}
