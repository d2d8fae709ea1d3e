package replica

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// Each cluster's leader offloads to its own region's store, and tells its followers how far. Any replica
// reads from there what is below its origin.

var errNoStore = fmt.Errorf("%w: this broker's region has no object_store in its configuration", tier.ErrFailed)

// shelf lasts for one seat, so a new leader lists the objects afresh.
func (r *replica) shelf() (*tier.Shelf, error) {
	if r.m.cfg.Tier == nil {
		return nil, errNoStore
	}
	for {
		if s := r.objects.Load(); s != nil {
			return s, nil
		}
		r.objects.CompareAndSwap(nil, r.m.cfg.Tier.Shelf(r.id, r.downloaded))
	}
}

// downloaded follows a read of the shelf that gave nothing.
func (r *replica) downloaded() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.downloads++
	r.wakeWatchersLocked()
	if r.leader != nil {
		r.leader.stepLocked()
	}
}

// readEither is the log's Read, over both tiers. It never waits for the store: see [tier.Shelf.Read].
func (r *replica) readEither(from, limit stream.Offset, maxBytes int) (log.Range, error) {
	found, err := r.log.Read(from, limit, maxBytes)
	if !errors.Is(err, kerr.OffsetOutOfRange) || !r.isOffloaded(from) {
		return found, err
	}
	s, err := r.shelf()
	if err == nil {
		found, err = s.Read(r.log.History(), from, limit, maxBytes)
	}
	if err != nil && from < r.log.Start() {
		return found, kerr.OffsetOutOfRange // Retention has just deleted it.
	}
	return found, err
}

func (r *replica) isOffloaded(offset stream.Offset) bool {
	offloaded := r.log.Offloaded()
	return offloaded.Base <= offset && offset < offloaded.End
}

// awaitRead is readEither for a caller that holds up nobody else.
func (r *replica) awaitRead(ctx context.Context, from, limit stream.Offset, maxBytes int) (log.Range, error) {
	found, err := r.readEither(from, limit, maxBytes)
	if !errors.Is(err, tier.ErrPending) {
		return found, err
	}
	s, err := r.shelf()
	if err == nil {
		err = s.Await(ctx, func() (err error) {
			found, err = r.readEither(from, limit, maxBytes)
			return err
		})
	}
	return found, err
}

// readBelowOrigin is for a peer whose log ends below this one's files. A follower shares the store, and is
// seeded where they begin. A standby has its own, so it is sent all from the log's start on.
func (f *feed) readBelowOrigin(from, limit stream.Offset, maxBytes int) (batches log.Range, seed []byte, end stream.Offset, err error) {
	r := f.leader.r
	if f.standby == "" {
		seed, end, err = r.log.Seed()
		return batches, seed, end, err
	}
	offloaded := r.log.Offloaded()
	if end = offloaded.End; offloaded.Base < offloaded.End {
		if batches, err = r.readEither(max(from, offloaded.Base), limit, maxBytes); err != nil || batches.Base() <= from {
			return batches, nil, batches.End(), err
		}
		end = batches.Base()
		batches.Close()
	}
	seed, err = r.log.SeedAt(end)
	return log.Range{}, seed, end, err
}

// Confirm is how far, up to an offset, this broker has seen that the store has the records of its files.
func (c Cleanable) Confirm(to stream.Offset) stream.Offset {
	s, err := c.r.shelf()
	if err != nil {
		return 0
	}
	return s.Confirm(c.Log.History(), log.Span{Base: max(c.Log.Start(), c.Log.Origin()), End: to})
}

// SetPressed says whether the disk is short of space.
func (m *Manager) SetPressed(pressed bool) { m.pressed.Store(pressed) }

// owedLocked is 0, or the end of a segment that a standby's leader must upload to make room on its disk. It counts
// only what an upload can take now, so more records are never needed to end the wait.
func (r *replica) owedLocked() stream.Offset {
	l := r.leader
	if l == nil || !r.m.pressed.Load() || !r.cleaning.Tiered || r.cleaning.CopyDisabled {
		return 0
	}
	uploaded, stable := max(l.offloaded, r.log.Start(), r.log.Origin()), r.log.Stable(l.state.Committed())
	for _, o := range r.log.Outlines() {
		if o.Sealed && uploaded < o.End && o.End <= stable {
			return o.End
		}
	}
	return 0
}

// outrunsUploadsLocked holds back offloaded records from a standby that has no room for them, for a log may be far
// larger than any disk. What the leader has on its own disk is never held back, so no ack waits for a store.
func (f *feed) outrunsUploadsLocked() bool {
	return f.standby != "" && f.has.Offloaded > 0 && !f.awaitedLocked() && f.next < f.leader.r.log.Origin()
}

// searchBoth repeats a search of the offloaded records and the files until none has passed from one to the other meanwhile.
func (l *Leader) searchBoth(search func(s *tier.Shelf, offloaded log.Span, limit stream.Offset) error) error {
	for {
		var s *tier.Shelf
		var err error
		limit, offloaded := l.Bounds().Visible, l.r.log.Offloaded()
		if offloaded.Base < offloaded.End {
			s, err = l.r.shelf()
		}
		if err == nil {
			err = search(s, log.Span{Base: offloaded.Base, End: min(offloaded.End, limit)}, limit)
		}
		if now := l.r.log.Offloaded(); now == offloaded || now.Base == now.End && s == nil {
			return l.still(storageError(err))
		}
	}
}

// OffsetForTime finds the first visible record whose timestamp is at least the given one. If the store has
// not answered when ctx ends, the error wraps tier.ErrPending.
func (l *Leader) OffsetForTime(ctx context.Context, timestamp int64) (found log.Found, ok bool, err error) {
	err = l.searchBoth(func(s *tier.Shelf, offloaded log.Span, limit stream.Offset) (err error) {
		if s != nil {
			if found, ok, err = s.OffsetForTime(ctx, l.r.log.History(), offloaded, timestamp); ok || err != nil {
				return err
			}
		}
		found, ok, err = l.r.log.OffsetForTime(timestamp, limit)
		return err
	})
	return found, ok, err
}

// MaxTimestamp finds the first visible record with the highest timestamp, in the same way.
func (l *Leader) MaxTimestamp(ctx context.Context) (found log.Found, ok bool, err error) {
	err = l.searchBoth(func(s *tier.Shelf, offloaded log.Span, limit stream.Offset) (err error) {
		if found, ok, err = l.r.log.MaxTimestamp(limit); s == nil || err != nil {
			return err
		}
		h, largest := l.r.log.History(), int64(math.MinInt64)
		if ok {
			largest = found.Timestamp
		}
		if largest, err = s.MaxTimestamp(ctx, h, offloaded, largest); err != nil {
			return err
		}
		earlier, there, err := s.OffsetForTime(ctx, h, offloaded, largest)
		if there {
			found, ok = earlier, true
		}
		return err
	})
	return found, ok, err
}

// Tiers says where the leader's files begin, and how far the store has the log. Neither is below its start.
// The second is 0 unless the topic is tiered.
func (l *Leader) Tiers() (local, uploaded stream.Offset) {
	r := l.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if local = max(r.log.Start(), r.log.Origin()); r.cleaning.Tiered {
		uploaded = max(local, l.offloaded)
	}
	return local, uploaded
}

// OffloadedOutlines describes the records below the leader's files. It is false until the store has said.
func (l *Leader) OffloadedOutlines() ([]log.Outline, bool) {
	offloaded := l.r.log.Offloaded()
	if offloaded.Base == offloaded.End {
		return nil, true
	}
	s, err := l.r.shelf()
	if err != nil {
		return nil, false
	}
	return s.Outlines(l.r.log.History(), offloaded)
}

// bytesFromLocked is about the size of a leader's log from an offset on, over both tiers.
func (r *replica) bytesFromLocked(offset stream.Offset) int64 {
	bytes := r.log.BytesFrom(offset)
	if s, offloaded := r.objects.Load(), r.log.Offloaded(); s != nil && offset < offloaded.End {
		outlines, _ := s.Outlines(r.log.History(), log.Span{Base: max(offset, offloaded.Base), End: offloaded.End})
		for _, o := range outlines {
			bytes += o.Bytes
		}
	}
	return bytes
}

// Tiered yields the leaderships, active or not, of the partitions that may have objects. An empty log has some if
// all of it was stranded. A topic that is not tiered has some if a recovery of etcd has undone the setting.
func (m *Manager) Tiered(yield func(*Leader) bool) {
	v := m.cfg.Metadata.View()
	for _, r := range m.all() {
		r.mu.Lock()
		l, tiered := r.leader, r.cleaning.Tiered
		r.mu.Unlock()
		offloaded := r.log.Offloaded()
		tiered = tiered || offloaded.Base < offloaded.End || r.objects.Load() != nil
		if l != nil && tiered && (r.log.End() > 0 || len(v.Stranded(r.id)) > 0) && !yield(l) {
			return
		}
	}
}

// Tend gives the partition's objects a turn, as [tier.Shelf.Tend] does, and tells the followers how far they reach.
func (l *Leader) Tend(ctx context.Context) (more bool) {
	r := l.r
	s, duty, ok := l.duty()
	if !ok {
		return false
	}
	more = s.Tend(ctx, duty)
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, cuts := r.log.Cleaning(); !l.ended && cuts == duty.Cuts {
		l.offloaded = s.Standing().Offloaded
		l.stepLocked()
	}
	return more
}

func (l *Leader) duty() (*tier.Shelf, tier.Duty, bool) {
	r := l.r
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observeLocked()
	s, err := r.shelf()
	if err != nil || l.ended || r.copying || l.state.Opening() {
		return nil, tier.Duty{}, false
	}
	view, topic := r.m.cfg.Metadata.View(), r.copy.Topic
	d := tier.Duty{
		Log: r.log, History: r.log.History(), Expired: r.startedLocked(),
		Salvaged: func(run stream.Run) bool {
			return decide.Salvaged(view.View, topic, r.id.Index, run) && !tailNeeded(view.Stranded(r.id), run)
		},
	}
	offloaded := r.log.Offloaded()
	d.Start = r.log.Start()
	d.Stored = max(d.Start, offloaded.End)
	_, d.Cuts = r.log.Cleaning()
	switch {
	case !r.cleaning.Tiered || r.cleaning.CopyDisabled:
	case l.active:
		// So a standby that is in sync never waits for the store, and every object holds only what was shown.
		d.Upload = r.log.Stable(l.state.HeldInSync())
	default:
		d.Upload = r.log.Stable(l.state.Committed())
	}
	return s, d, true
}

// tailNeeded reports whether a promotion that stranded some of a run has any range that is not settled. Its objects
// then stay, as a tail's file does: the run may have the markers of that range's transactions.
func tailNeeded(ranges []decide.Stranded, run stream.Run) bool {
	return slices.ContainsFunc(ranges, func(own decide.Stranded) bool {
		return own.Overlaps(run) && slices.ContainsFunc(ranges, func(r decide.Stranded) bool { return r.Term == own.Term && !r.Settled() })
	})
}

// TierStanding adds up what the leaders last found, and counts those that found records missing.
func (m *Manager) TierStanding() (bytes, backlog int64, missing int) {
	for l := range m.Tiered {
		if s := l.r.objects.Load(); s != nil {
			found := s.Standing()
			if bytes, backlog = bytes+found.Bytes, backlog+found.Backlog; found.Missing {
				missing++
			}
		}
	}
	return bytes, backlog, missing
}
