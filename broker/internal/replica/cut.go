package replica

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// inlineTailBytes is the most that is copied aside under the replica's mutex. Whole links and the
// loop of proposals wait for that mutex.
const inlineTailBytes = 256 << 10

// errCopying refuses a cut until its tail has been copied. The caller asks again.
var errCopying = fmt.Errorf("its tail is being set aside, so this is %w", decide.ErrStale)

func (r *replica) cutLocked(cut decide.Cut) error {
	end := r.log.End()
	if cut.To == end {
		return nil
	}
	if r.copying {
		return errCopying
	}
	if r.copy.Topic.Name == stream.CanaryTopic {
		cut.SetAside = false // Nobody wants its records back.
	}
	if cut.SetAside && r.log.Uncopied(cut.To) > inlineTailBytes {
		return r.beginCopyLocked(cut.To)
	}
	if l := r.leader; l != nil {
		for _, f := range l.feeds {
			f.closeLocked()
		}
		defer func() {
			l.state.Rewind(r.log.Durable(), r.log.End(), r.m.now())
			l.marks, l.offloaded = stream.Marks{Start: r.log.Start()}, 0
			l.routeLocked()
		}()
	}
	if !cut.SetAside {
		return r.log.Truncate(cut.To)
	}
	tail := decide.DescribeTail(r.view.View, r.copy, r.m.self.Broker, r.log.History().Last(), time.Now())
	if err := r.log.SetAside(cut.To, tail); err != nil {
		return err
	}
	r.m.cfg.Logger.Info("set a tail aside", "topic", r.copy.Topic.Name, "partition", r.id.Index, "from", cut.To, "to", end,
		"may_hold_ack", tail.MayHoldAck)
	return nil
}

// beginCopyLocked copies a tail in the background, or returns why the last attempt failed. The copy
// does not change the log, so it does no harm if the cut is no longer due afterwards.
func (r *replica) beginCopyLocked(from stream.Offset) error {
	if err := r.copyErr; err != nil {
		r.copyErr = nil
		return err
	}
	r.copying = true
	r.m.background.Go(func() {
		r.m.copySlot <- struct{}{}
		err := r.log.CopyTail(from)
		<-r.m.copySlot
		r.mu.Lock()
		defer r.mu.Unlock()
		r.copying, r.copyErr = false, err
	})
	return errCopying
}
