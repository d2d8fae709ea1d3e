package operate

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
)

// PauseResult is the state of automatic failover after Pause or Resume.
type PauseResult struct {
	Paused bool `json:"paused"`
	// Changed is false if it was so already.
	Changed bool `json:"changed"`
	// Pause is the one that stands, or the one that was ended.
	Pause *decide.Pause `json:"pause,omitempty"`
}

// Pause holds back automatic promotion until Resume. A pause that stands is left as it is.
func Pause(ctx context.Context, g *reach.Group, who, why string) (PauseResult, error) {
	if g.Store.Relayed() {
		return requestPause(ctx, g, pausePath, why)
	}
	return beginPause(ctx, g, who, pauseRequest{Reason: why})
}

func beginPause(ctx context.Context, g *reach.Group, who string, q pauseRequest) (result PauseResult, err error) {
	own := decide.Pause{Who: who, Why: q.Reason, At: time.Now()}
	err = changePause(ctx, g, func(v *metadata.View, p decide.Pause, paused bool) *decide.Write {
		if paused {
			result = PauseResult{Paused: true, Changed: p.At.Equal(own.At), Pause: &p}
		} else if !q.overtaken(v) {
			return new(decide.BeginPause(v.View, own))
		}
		return nil
	})
	if err == nil && !result.Paused {
		err = errors.New("automatic failover has been resumed meanwhile, and is not paused; see `holdfast history`, and run the command again")
	}
	return result, err
}

// Resume ends the pause, if there is one. A promotion that was held back follows at once.
func Resume(ctx context.Context, g *reach.Group, who, why string) (PauseResult, error) {
	if g.Store.Relayed() {
		return requestPause(ctx, g, resumePath, why)
	}
	return endPause(ctx, g, who, pauseRequest{Reason: why})
}

func endPause(ctx context.Context, g *reach.Group, who string, q pauseRequest) (result PauseResult, err error) {
	err = changePause(ctx, g, func(v *metadata.View, p decide.Pause, paused bool) *decide.Write {
		// A pause that someone has begun since is not the one that was meant.
		if result.Paused = paused; !paused || q.overtaken(v) || (result.Changed && !p.At.Equal(result.Pause.At)) {
			return nil
		}
		result.Changed, result.Pause = true, &p
		return new(decide.EndPause(v.View, who, q.Reason, time.Now()))
	})
	return result, err
}

func changePause(ctx context.Context, g *reach.Group, next func(*metadata.View, decide.Pause, bool) *decide.Write) error {
	if _, err := g.Current(ctx); err != nil {
		return err
	}
	return g.Watching(ctx, func(ctx context.Context) error {
		return g.WriteUntil(ctx, func(v *metadata.View) (*decide.Write, error) {
			p, paused := v.Pause()
			return next(v, p, paused), nil
		})
	})
}
