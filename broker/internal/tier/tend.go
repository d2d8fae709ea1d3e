package tier

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// relistEvery is how soon a leader finds what a deposed one uploaded late, or what the store has lost.
	relistEvery = 15 * time.Minute
	// A partition's turn ends after so many uploads, and so many deletions.
	uploadsPerTurn, deletionsPerTurn = 4, 256
	// After a failed upload the pause doubles between these, for each attempt reads a whole segment.
	firstPause, lastPause = time.Second, 30 * time.Second
)

// Duty is what the leader of a cluster's copy may do with its objects. All of it was true at one moment.
type Duty struct {
	Log     *log.Log
	History stream.History
	Cuts    log.Cuts
	// Stored is where the log's files begin, or where it starts if that is higher.
	Start, Stored stream.Offset
	// Upload is an offset below which the records are committed and their transactions decided.
	Upload stream.Offset
	// Expired is a start that no election can take back.
	Expired stream.Offset
	// Salvaged reports whether records that are not in the log are needed no longer (invariant 11).
	Salvaged func(stream.Run) bool
}

// Standing is what a leader last found.
type Standing struct {
	// Offloaded is how far the store has the log. A replica may delete its files below that.
	Offloaded stream.Offset
	// Bytes is the size of the objects, and Backlog that of the sealed segments that are due to join them.
	Bytes, Backlog int64
	// Missing is set if some offloaded records are in no object.
	Missing bool
}

// steward belongs to the caller of Tend.
type steward struct {
	// doubtful is set after a failure. A listing then comes first: it fails cheaply, and shows what has landed.
	doubtful bool
	pause    time.Duration
	retryAt  time.Time
}

// Standing is zero until Tend has run.
func (s *Shelf) Standing() Standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.standing
}

// Tend uploads sealed segments, and deletes the objects that nobody needs. It reports whether it left work
// that could be done at once. What fails is counted and logged, and left to a later call. Calls must not overlap.
func (s *Shelf) Tend(ctx context.Context, d Duty) (more bool) {
	defer s.review(d)
	if _, listedAt := s.known(); s.steward.doubtful || time.Since(listedAt) >= relistEvery {
		if s.list(ctx) != nil {
			return false
		}
	}
	moreUploads, uploadErr := s.upload(ctx, d)
	moreDeletions, deleteErr := s.collect(ctx, d)
	s.steward.doubtful = uploadErr != nil || deleteErr != nil
	return moreUploads || moreDeletions
}

func (s *Shelf) upload(ctx context.Context, d Duty) (more bool, err error) {
	if time.Now().Before(s.steward.retryAt) {
		return false, nil
	}
	for range uploadsPerTurn {
		c, _ := s.known()
		parcel, err := d.Log.Pack(c.reach(d.History, d.Stored), d.Upload, d.Cuts)
		if parcel != nil {
			err = s.put(ctx, parcel)
		}
		if err != nil {
			s.steward.pause = min(max(2*s.steward.pause, firstPause), lastPause)
			s.steward.retryAt = time.Now().Add(s.steward.pause)
			return false, err
		}
		if s.steward.pause = 0; parcel == nil {
			return false, nil
		}
	}
	return true, nil
}

func (s *Shelf) put(ctx context.Context, parcel *log.Parcel) error {
	defer parcel.Close()
	size := parcel.Bytes + parcel.SummaryBytes
	if err := s.t.cfg.Store.Put(ctx, s.prefix+parcel.Name(), parcel, size); err != nil {
		return s.t.note(metrics.StorePut, err)
	}
	s.t.cfg.Metrics.Uploaded.Add(float64(size))
	s.revise(func(all []log.Object) []log.Object { return append(all, parcel.Object) })
	return nil
}

// spent reports whether neither the log nor a tail can ask for any record of an object. A part that is not
// in the history may be stranded, or may be ahead of a standby that is being copied anew.
func (d Duty) spent(o log.Object) bool {
	end := shared(d.History, o)
	return (end == o.Base || end <= d.Expired) && (end == o.End || d.Salvaged(stream.Run{Epoch: o.Epoch, From: end, To: o.End}))
}

func (s *Shelf) collect(ctx context.Context, d Duty) (more bool, err error) {
	c, _ := s.known()
	due := slices.Clone(c.redundant)
	for _, o := range c.objects {
		if d.spent(o) {
			due = append(due, o)
		}
	}
	gone := map[log.Object]bool{}
	for _, o := range due[:min(len(due), deletionsPerTurn)] {
		if err = s.t.delete(ctx, s.prefix+o.Name()); err != nil {
			break
		}
		gone[o] = true
	}
	if len(gone) > 0 {
		s.revise(func(all []log.Object) []log.Object {
			return slices.DeleteFunc(all, func(o log.Object) bool { return gone[o] })
		})
	}
	return err == nil && len(due) > len(gone), err
}

// review goes on above a hole, for nothing would be gained if the disks filled too.
func (s *Shelf) review(d Duty) {
	c, listedAt := s.known()
	reached := c.reach(d.History, d.Start)
	now := Standing{Offloaded: c.reach(d.History, d.Stored), Missing: !listedAt.IsZero() && reached < d.Stored}
	for _, o := range c.objects {
		now.Bytes += o.Bytes + o.SummaryBytes
	}
	for _, o := range d.Log.Outlines() {
		if o.Sealed && now.Offloaded < o.End && o.End <= d.Upload {
			now.Backlog += o.Bytes
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Missing && !s.standing.Missing {
		s.t.cfg.Logger.Error("the object store lacks records that were offloaded to it; see docs/tiering.md", "prefix", s.prefix, "offset", reached)
	}
	s.standing = now
}

// Outlines describes the objects that have a span of a log, as if they were its segments.
func (s *Shelf) Outlines(h stream.History, within log.Span) (outlines []log.Outline, listed bool) {
	c, listedAt := s.known()
	for p := range c.pieces(h, within) {
		outlines = append(outlines, log.Outline{
			Span: p.Span, Bytes: p.bytes(), FirstTimestamp: -1, MaxTimestamp: p.of.MaxTimestamp, Hollow: p.of.Hollow(), Sealed: true,
		})
	}
	return outlines, !listedAt.IsZero()
}
