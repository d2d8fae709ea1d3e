package lane

import (
	"errors"
	"slices"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// patience is how long an error that may pass goes on before it is shown as a fault.
	patience = 10 * time.Second
	// breakerTimeout is the pause before a faulted partition is tried again.
	breakerTimeout = 3 * time.Second
	// idleAfter is how long a plan stays open after the last append. Only an open one costs a marker
	// when its worker dies.
	idleAfter = 3 * time.Second
)

// route is where one of a partition's two logs is, or why that is unknown.
type route struct {
	kafka.Address
	err error
}

// partition belongs to its lane's loop.
type partition struct {
	progress
	// note is nil unless the partition is to be copied.
	note           *ledger.Topic
	source, target route

	// queue has the pieces from Done up to next. The first may be on its way.
	queue  []piece
	queued int
	next   stream.Offset
	epoch  stream.Epoch

	fetching, sending, looking bool
	// draining holds fetches back until the queue is empty.
	draining bool
	// saving means that a head is on its way with the plan promising. Either plan may be the stored one.
	saving    bool
	promising offsetmap.Spans

	// unfenced means that the plan is an earlier writer's, which may still append.
	unfenced bool
	// doubt means that a batch had no answer and may yet land, so the plan must not change.
	doubt bool
	// disordered means that the target has refused the sequence.
	disordered bool
	mustLook   bool
	landed     *stretch

	// since is when the head was begun or loaded. What was measured before may be of another topic.
	since, appended, lookedAt time.Time
	// failed is the time of the last error, and failing that of the first since the last success.
	failed, failing time.Time
	breaker         *gobreaker.CircuitBreaker[struct{}]
	reported        ledger.Cause
}

// begun reports whether the head is that of the note's term and topics.
func (p *partition) begun() bool {
	return p.note != nil && p.Series != 0 && p.Term == p.note.Term && p.SourceID == p.note.SourceID && p.TargetID == p.note.TargetID
}

// copying reports whether records may be fetched and appended.
func (p *partition) copying(l *lane) bool {
	return p.begun() && !p.waitsForOperator() && !p.unfenced && !p.mustLook && !p.looking && p.source.err == nil && p.target.err == nil && p.mayTry(l)
}

func (p *partition) waitsForOperator() bool {
	return p.Fault != nil && !p.has(ledger.Unreadable, ledger.Refused, ledger.Trimmed)
}

// mayTry is false behind an open breaker, and after an error until both layouts are newer than it: the
// leader may have moved, or the topic may be another.
func (p *partition) mayTry(l *lane) bool {
	return p.mayTryTarget(l) && l.source.Asked.After(p.failed) && p.source.err == nil
}

func (p *partition) mayTryTarget(l *lane) bool {
	return (p.breaker == nil || p.breaker.State() != gobreaker.StateOpen) && l.target.Asked.After(p.failed) && p.target.err == nil
}

// rewind drops what was fetched.
func (p *partition) rewind() {
	p.queue, p.queued, p.next, p.epoch = nil, 0, p.Done.Source, p.Epoch
}

// fail takes an error, which becomes the fault at once unless it may pass.
func (p *partition) fail(l *lane, err error, f ledger.Fault) {
	l.Survey.hurry()
	if p.failed = time.Now(); p.failing.IsZero() {
		p.failing = p.failed
	}
	if !kafka.Passing(err) || p.failed.Sub(p.failing) > patience {
		p.stop(f)
	}
}

// stop opens the breaker. A fault that waits for an operator is not hidden by one that may pass.
func (p *partition) stop(f ledger.Fault) {
	if p.Fault == nil || p.has(ledger.Unreadable, ledger.Refused) || (f.Cause != ledger.Unreadable && f.Cause != ledger.Refused) {
		p.setFault(f)
	}
	p.trip()
}

var errFault = errors.New("the partition has a fault")

func (p *partition) trip() {
	if p.breaker == nil {
		p.breaker = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
			Timeout: breakerTimeout, ReadyToTrip: func(gobreaker.Counts) bool { return true },
		})
	}
	// The breaker only has to hear of the failure.
	_, _ = p.breaker.Execute(func() (struct{}, error) { return struct{}{}, errFault })
}

// succeed ends the faults that a step has disproved.
func (p *partition) succeed(causes ...ledger.Cause) {
	if p.mend(causes...); p.Fault == nil {
		p.failing, p.breaker = time.Time{}, nil
	}
}

// covered reports whether the first piece may be appended, whichever plan is the stored one.
func (p *partition) covered() bool {
	offsets := p.queue[0].offsets
	return p.Plan.Begins(offsets) && (!p.saving || p.promising.Begins(offsets))
}

// plan is the one to store next. It has no end where that is a fair guess, so that records without
// holes between them need no write to the ledger before their own.
func (p *partition) plan(stopping bool) (plan offsetmap.Spans) {
	switch {
	case p.unfenced || p.doubt:
		return p.Plan
	case !p.sending && (stopping || (len(p.queue) == 0 && time.Since(p.appended) > idleAfter)):
		return nil
	}
	for _, piece := range p.queue {
		if len(plan) >= maxSpans {
			return plan
		}
		for _, s := range piece.offsets {
			plan = plan.With(s)
		}
	}
	return plan.With(offsetmap.Span{From: p.next, To: offsetmap.Endless})
}

// halve splits the first piece.
func (p *partition) halve() error {
	halves, err := p.queue[0].halves()
	if err == nil {
		p.queued += len(halves[0].bytes) + len(halves[1].bytes) - len(p.queue[0].bytes)
		p.queue = slices.Replace(p.queue, 0, 1, halves...)
	}
	return err
}

// catchUp moves Done over the markers and aborted records that follow the last piece.
func (p *partition) catchUp() {
	if len(p.queue) == 0 && !p.doubt && p.next > p.Done.Source {
		p.Done.Source, p.Epoch, p.dirty = p.next, p.epoch, true
		p.SourceEnd = max(p.SourceEnd, p.next)
	}
}

// advance keeps the plan that is on its way in step with the stored one.
func (p *partition) advance(count int64) {
	_, p.promising = p.promising.Split(count)
	p.doubt, p.disordered, p.appended = false, false, time.Now()
}
