package api

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/wire"
)

// Of each kind of complaint, this many are logged at once, and then one in each interval.
const (
	complaintBurst    = 20
	complaintInterval = 5 * time.Second
)

// complaintKinds are rationed apart, so that a flood of one hides no other. The rest share a ration.
var complaintKinds = [...]error{
	errLogin, errHandshake, errLoginTooOld, errCrowdedOut, errFull, errIdle, errHoarding, errObstructs, errOverQuota, wire.ErrProtocol,
}

// complaints logs why the broker closes connections, at a rate that clients cannot raise.
type complaints struct {
	mu      sync.Mutex
	rations [len(complaintKinds) + 1]struct {
		limiter  *rate.Limiter
		unlogged int
	}
}

// kindOf is an index of complaintKinds, or its length.
func kindOf(reason error) (kind int) {
	for kind < len(complaintKinds) && !errors.Is(reason, complaintKinds[kind]) {
		kind++
	}
	return kind
}

func (cs *complaints) log(logger *slog.Logger, c *conn, reason error) {
	cs.mu.Lock()
	r := &cs.rations[kindOf(reason)]
	if r.limiter == nil {
		r.limiter = rate.NewLimiter(rate.Every(complaintInterval), complaintBurst)
	}
	allowed, unlogged := r.limiter.Allow(), r.unlogged
	if r.unlogged++; allowed {
		r.unlogged = 0
	}
	cs.mu.Unlock()
	if !allowed {
		return
	}
	attrs := []any{"client", c.raw.RemoteAddr(), "error", reason}
	if unlogged > 0 {
		attrs = append(attrs, "unlogged", unlogged)
	}
	logger.Warn("closing a client's connection", attrs...)
}
