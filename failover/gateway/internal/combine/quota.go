package combine

// Brokers charge a client's quota, and tell the throttle in their acks. The gateway then leaves that
// client unread, as a broker would. Since it learns of a debt only from an ack, it lets a client with a
// quota have just one second of its rate unanswered, and just one request while it is being throttled.

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// recheckEvery is how soon a wait ends once its quota has changed.
	recheckEvery = time.Second
	// Clients of earlier versions do not hold back by themselves, so their answers are delayed.
	firstPromptVersion = 6
)

// standing is a connection's with its quota.
type standing struct {
	// allowance is what view allows clientID. A change of it ends a throttle.
	view      *metadata.View
	clientID  string
	allowance decide.Allowance

	mutedUntil time.Time
	// throttled and inTurn are of the last ack.
	throttled, inTurn bool
}

// chargedLocked takes what an ack says of the quota.
func (s *Session) chargedLocked(r *request, ack *forward.Ack, now time.Time) {
	if s.inTurn, s.throttled = ack.InTurn, ack.Throttle > 0; !s.throttled {
		return
	}
	until := now.Add(ack.Throttle)
	if until.After(r.mutedUntil) {
		r.mutedUntil = until
	}
	if until.After(s.mutedUntil) {
		s.mutedUntil = until
	}
}

// rateLocked is 0 if no quota applies.
func (s *Session) rateLocked(clientID string) int64 {
	if view := s.c.cfg.Store.View(); view != s.view || clientID != s.clientID {
		var allowed decide.Allowance
		// Without security everyone has a member's role.
		if s.caller.Role != trust.Member || s.c.cfg.Topology.Security == nil {
			allowed = view.Allowance(decide.Produced, strings.TrimPrefix(s.caller.Principal, "User:"), clientID)
		}
		if clientID == s.clientID && allowed != s.allowance {
			s.mutedUntil, s.throttled = time.Time{}, false
		}
		s.view, s.clientID, s.allowance, s.inTurn = view, clientID, allowed, s.inTurn && allowed == s.allowance
	}
	return s.allowance.Rate
}

// awaitTurn returns when the connection may have one more request unanswered.
func (s *Session) awaitTurn(ctx context.Context, r *request) error {
	for {
		s.c.mu.Lock()
		room := int64(math.MaxInt64)
		if rate := s.rateLocked(r.clientID); s.throttled {
			room = 0
		} else if rate > 0 {
			room = rate
		}
		if r.unheard {
			room = min(room, maxCopiedOfOne)
		}
		muted, fits := time.Until(s.mutedUntil), s.weight == 0 || int64(s.weight+r.weight) <= room
		r.inTurn = s.inTurn && s.weight == 0
		s.c.mu.Unlock()
		if muted <= 0 && fits {
			return nil
		} else if muted <= 0 {
			muted = recheckEvery
		}
		select {
		case <-s.answered:
		case <-time.After(min(muted, recheckEvery)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// announce returns an answer's throttle time, and first waits that long unless its version is prompt.
func (s *Session) announce(ctx context.Context, r *request, version int16) (millis int32) {
	if r.mutedUntil.IsZero() {
		return 0
	}
	throttle := max(time.Until(r.mutedUntil), 0)
	for left := throttle; left > 0 && version < firstPromptVersion && ctx.Err() == nil; {
		select {
		case <-time.After(min(left, recheckEvery)):
		case <-ctx.Done():
		}
		s.c.mu.Lock()
		s.rateLocked(s.clientID)
		left = min(time.Until(r.mutedUntil), time.Until(s.mutedUntil))
		s.c.mu.Unlock()
	}
	return int32((throttle + time.Millisecond - 1) / time.Millisecond)
}
