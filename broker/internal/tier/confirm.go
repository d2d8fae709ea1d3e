package tier

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/stream"
)

// Confirm is how far this broker has itself seen that the store has a span of a log. It never waits: if that is
// short of the span's end, it starts a listing for a later call. A leader's word is not enough for a follower to
// delete its files, since the two may not reach the same store: a folder may be each host's own, or not be mounted.
func (s *Shelf) Confirm(h stream.History, within log.Span) stream.Offset {
	s.mu.Lock()
	defer s.mu.Unlock()
	reached := s.catalog.reach(h, within.Base)
	if reached < within.End && !s.confirming && !time.Now().Before(s.confirmAt) {
		s.confirming = true
		s.t.download(func(ctx context.Context) { s.confirm(ctx, h, within) })
	}
	return min(reached, within.End)
}

func (s *Shelf) confirm(ctx context.Context, h stream.History, within log.Span) {
	err := s.list(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirming = false
	switch reached := s.catalog.reach(h, within.Base); {
	case err != nil:
		s.confirmAt = time.Now().Add(retryAfter)
	case reached >= within.End:
		s.confirmPause = 0
	default:
		// One miss may be retention's doing.
		if s.confirmPause == firstPause {
			s.t.cfg.Logger.Error("keeping segments that the leader has offloaded, since this broker's object store lacks them; "+
				"check that all the cluster's brokers reach the same one", "prefix", s.prefix, "offset", reached)
		}
		s.confirmPause = min(max(2*s.confirmPause, firstPause), lastPause)
		s.confirmAt = time.Now().Add(s.confirmPause)
	}
}
