package replica

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
)

// The active leader alone moves a partition's marks. They pass down its streams, and through the
// standby's leader to that one's followers. Each replica cleans its own files, within them.

// Cleanable is one replica, as a cleaner needs it.
type Cleanable struct {
	Partition stream.Partition
	Topic     *decide.Topic
	Cleaning  decide.Cleaning
	Log       *log.Log
	// Marks hold for as long as the log's Cuts stay the same. Held and Clean are 0 unless the topic
	// is compacted.
	Marks stream.Marks
	Cuts  log.Cuts
	// Leader is nil unless this broker leads the partition in the active cluster.
	Leader *Leader

	r *replica
}

// Cleanables yields the replicas that have records. On its way it brings each one's marks up to date,
// and tells its peers of any change.
func (m *Manager) Cleanables(yield func(Cleanable) bool) {
	for _, r := range m.all() {
		if r.log.End() == 0 {
			continue
		}
		if c, ok := r.cleanable(); ok && !yield(c) {
			return
		}
	}
}

func (r *replica) cleanable() (Cleanable, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.observeLocked(); r.retired || r.copying || r.leader != nil && r.leader.state.Opening() {
		return Cleanable{}, false
	}
	c := Cleanable{Partition: r.id, Topic: r.copy.Topic, Cleaning: r.cleaning, Log: r.log, r: r}
	_, c.Cuts = r.log.Cleaning()
	if l := r.leader; l != nil && l.active {
		l.reviewMarksLocked()
		c.Marks, c.Leader = l.marks, l
	} else if in := r.intake; in != nil && !in.ended {
		in.scheduleLocked()
		c.Marks = in.marks
	}
	if r.leader != nil {
		c.Marks.Offloaded = r.leader.offloaded
	}
	// A replica that is catching up does not have all that the marks speak of.
	c.Marks.Held = r.log.Stable(min(c.Marks.Held, r.log.Durable()))
	c.Marks.Clean = min(c.Marks.Clean, c.Marks.Held)
	return c, true
}

func (l *Leader) reviewMarksLocked() {
	r, before := l.r, l.marks
	if l.marks.Held, l.marks.Clean = 0, 0; r.cleaning.Compact {
		l.marks.Held, l.marks.Clean = r.log.Stable(l.state.Held()), r.cleanLocked()
	}
	// A peer starts higher if an earlier leader's trim did not reach this one.
	for _, f := range l.feeds {
		if f.has.Start > l.marks.Start && f.has.Start <= l.state.HeldInSync() {
			_ = l.trimLocked(f.has.Start) // The next review tries again.
		}
	}
	if l.marks != before {
		l.stepLocked()
	}
}

// cleanLocked is how far this replica and all that it feeds have compacted. One that is away counts
// as 0, in the ISR or not: it may come back with a value that only a tombstone can take from it.
func (r *replica) cleanLocked() stream.Offset {
	if !r.cleaning.Compact {
		return 0
	}
	own, _ := r.log.Cleaning()
	if r.leader != nil {
		for _, f := range r.leader.feeds {
			if f.standby == "" || r.copy.Topic.Protection != decide.None {
				own.Clean = min(own.Clean, f.has.Clean)
			}
		}
	}
	return own.Clean
}

// startedLocked is the start that is durable here and with every peer that is waited for.
func (r *replica) startedLocked() stream.Offset {
	start := r.log.DurableStart()
	if r.leader != nil {
		for _, f := range r.leader.feeds {
			if f.awaitedLocked() {
				start = min(start, f.has.Start)
			}
		}
	}
	return start
}

func (l *Leader) trimLocked(to stream.Offset) error {
	if err := l.r.log.Trim(to); err != nil {
		return storageError(err)
	}
	l.marks.Start = l.r.log.Start()
	l.stepLocked()
	return nil
}

// Outrun is offsets that retention has deleted before a standby confirmed them.
type Outrun struct {
	Standby string
	log.Span
}

// Expire starts the log at an offset, for retention, or as near to it as invariant 10 allows. If
// pressed, standbys that are out of sync do not hold it back, and it returns what they may now never get.
func (l *Leader) Expire(to stream.Offset, pressed bool) (outrun []Outrun, err error) {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	if l.ended {
		return nil, kerr.NotLeaderForPartition
	}
	start, held := l.marks.Start, l.state.Held()
	if to = min(to, l.state.HeldInSync()); !pressed {
		to = min(to, held)
	}
	// A gap goes only with a record after it. A consumer that waits at its start has missed nothing,
	// and must not be told that it is out of range.
	gaps := l.r.log.Gaps()
	for _, g := range slices.Backward(gaps) {
		if g.From < to && to <= g.To {
			to = g.From
		}
	}
	if to <= start {
		return nil, nil
	}
	if err := l.trimLocked(to); err != nil {
		return nil, err
	}
	for _, region := range l.state.Standbys() {
		if has := l.state.Lag(region, l.r.m.now()).Confirmed; to > max(held, has) && l.state.CatchingUp(region) {
			outrun = append(outrun, Outrun{region, log.Span{Base: max(start, has), End: to}})
		}
	}
	return outrun, nil
}

// Trim starts the log at a visible offset, because a user asks for it. It returns the start, once no
// election and no promotion of a standby that is in sync can bring back a record below it.
func (l *Leader) Trim(ctx context.Context, to stream.Offset) (stream.Offset, error) {
	r := l.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := l.awaitLocked(ctx, l.state.Settled); err != nil {
		return 0, err
	}
	if to < 0 || to > l.announced {
		return 0, fmt.Errorf("offset %d is outside a log that ends at %d: %w", to, l.announced, kerr.OffsetOutOfRange)
	}
	if err := l.awaitLocked(ctx, func() bool { return l.state.HeldInSync() >= to }); err != nil {
		return 0, err
	}
	if err := l.trimLocked(to); err != nil {
		return 0, err
	}
	if err := l.awaitLocked(ctx, func() bool { return r.startedLocked() >= to }); err != nil {
		return 0, err
	}
	return r.startedLocked(), nil
}

// teller sends a feed's marks, which need no room.
type teller struct{ *feed }

func (t teller) send(p *peerLink) error {
	r := t.leader.r
	r.mu.Lock()
	if !t.telling || t.link.peerLink != p {
		r.mu.Unlock()
		return nil
	}
	if t.telling = false; !t.open {
		r.mu.Unlock()
		return nil
	}
	t.told = t.marksLocked()
	m := link.Message{Kind: link.Marks, Partition: r.id, Stream: t.stream, Marks: t.told}
	r.mu.Unlock()
	return p.conn.Send(m)
}

// followMarksLocked trims the log to its source's start, as far as it has come, and passes the marks on.
func (in *intake) followMarksLocked() error {
	r := in.r
	if to := min(in.marks.Start, r.log.End()); to > r.log.Start() {
		if err := r.log.Trim(to); err != nil {
			return err
		}
	}
	if l := r.leader; l != nil {
		if marks := (stream.Marks{Start: r.log.Start(), Held: in.marks.Held, Clean: in.marks.Clean}); marks != l.marks {
			l.marks = marks
			l.stepLocked()
		}
	}
	return nil
}
