package door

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

// complaints logs why a server closes connections, at a rate that clients cannot raise.
type complaints struct {
	// kinds are rationed apart, so that a flood of one hides no other. The rest share the last ration.
	kinds []error

	mu      sync.Mutex
	rations []ration
}

type ration struct {
	limiter  *rate.Limiter
	unlogged int
}

func newComplaints(more []error) *complaints {
	kinds := append([]error{errLogin, errHandshake, errLoginTooOld, errCrowdedOut, errFull, errIdle, errHoarding, errObstructs, wire.ErrProtocol}, more...)
	return &complaints{kinds: kinds, rations: make([]ration, len(kinds)+1)}
}

// kindOf is an index of kinds, or their number.
func (cs *complaints) kindOf(reason error) (kind int) {
	for kind < len(cs.kinds) && !errors.Is(reason, cs.kinds[kind]) {
		kind++
	}
	return kind
}

func (cs *complaints) log(logger *slog.Logger, c *Conn, reason error) {
	cs.mu.Lock()
	r := &cs.rations[cs.kindOf(reason)]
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
