package link

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

const (
	firstRedial = 20 * time.Millisecond
	lastRedial  = 500 * time.Millisecond
)

// Keep calls use, which opens a link and returns when it breaks, again and again until ctx ends.
// A peer that is down is the controllers' news, so only a refusal is logged, and only once.
func Keep(ctx context.Context, logger *slog.Logger, use func() error) {
	pause, told := firstRedial, false
	for ctx.Err() == nil {
		began := time.Now()
		err := use()
		if errors.Is(err, ErrRefused) && !told {
			logger.Error("cannot open a link", "error", err)
			told = true
		}
		if time.Since(began) > lastRedial {
			pause, told = firstRedial, false
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		pause = min(2*pause, lastRedial)
	}
}
