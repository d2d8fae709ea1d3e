package failover

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
)

// History lists the promotions and operators' actions that etcd keeps, oldest first.
func (c *Client) History(ctx context.Context) ([]Entry, error) {
	v, err := c.current(ctx)
	if err != nil {
		return nil, err
	}
	return append([]Entry{}, v.History()...), nil
}

// PauseResult is the state of automatic failover after Pause or Resume.
type PauseResult struct {
	Paused bool `json:"paused"`
	// Changed is false if it was so already.
	Changed bool `json:"changed"`
	// Pause is the one that stands, or the one that was ended.
	Pause *decide.Pause `json:"pause,omitempty"`
}

// Pause holds back automatic promotion until Resume. A pause that stands is left as it is.
func (c *Client) Pause(ctx context.Context, who, why string) (PauseResult, error) {
	if c.store.Relayed() {
		return c.requestPause(ctx, pausePath, why)
	}
	return c.pause(ctx, who, pauseRequest{Reason: why})
}

func (c *Client) pause(ctx context.Context, who string, q pauseRequest) (result PauseResult, err error) {
	own := decide.Pause{Who: who, Why: q.Reason, At: time.Now()}
	err = c.changePause(ctx, func(v *metadata.View, p decide.Pause, paused bool) *decide.Write {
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
func (c *Client) Resume(ctx context.Context, who, why string) (PauseResult, error) {
	if c.store.Relayed() {
		return c.requestPause(ctx, resumePath, why)
	}
	return c.resume(ctx, who, pauseRequest{Reason: why})
}

func (c *Client) resume(ctx context.Context, who string, q pauseRequest) (result PauseResult, err error) {
	err = c.changePause(ctx, func(v *metadata.View, p decide.Pause, paused bool) *decide.Write {
		// A pause that someone has begun since is not the one that was meant.
		if result.Paused = paused; !paused || q.overtaken(v) || (result.Changed && !p.At.Equal(result.Pause.At)) {
			return nil
		}
		result.Changed, result.Pause = true, &p
		return new(decide.EndPause(v.View, who, q.Reason, time.Now()))
	})
	return result, err
}

func (c *Client) changePause(ctx context.Context, next func(*metadata.View, decide.Pause, bool) *decide.Write) error {
	if _, err := c.current(ctx); err != nil {
		return err
	}
	return c.watching(ctx, func(ctx context.Context) error {
		return c.writeUntil(ctx, func(v *metadata.View) (*decide.Write, error) {
			p, paused := v.Pause()
			return next(v, p, paused), nil
		})
	})
}
