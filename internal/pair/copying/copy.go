// Package copying is a worker of a pair: it mirrors one direction between two clusters, either of which
// may be Apache Kafka, as an ordinary client of both.
//
// The workers share the pages of the target's ledger (share.go). Whoever has a lane's page copies its
// partitions, and whoever has the notes is the steward, and does its duties (duties.go). The sharing
// only spreads the work: a page's pen is what keeps two workers from both writing. All that a worker
// must remember is in the ledger.
package copying

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/adopt"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/serve"
)

const (
	// syncEvery is how often a worker reads the target's ledger, and learnEvery the source's reign.
	syncEvery  = 100 * time.Millisecond
	learnEvery = time.Second
	// startLimit bounds one try to reach both clusters and create the ledger.
	startLimit = 30 * time.Second
)

// Config is one direction between two clusters, either of which may be Apache Kafka.
type Config struct {
	Source, Target kafka.Endpoint
	Scope          scope.Scope
	// Name is the worker's, for the ledger and the log.
	Name   string
	Logger *slog.Logger
	// Standing makes the worker wait for clusters that are down, and for its source to become active.
	// Without it, either is an error at the start.
	Standing bool
	// FromOrigin lets the worker make its source active, if nothing has been mirrored between the two.
	FromOrigin bool
	// Watch, if set, runs beside the work until its context ends, and again after each reconnection.
	Watch func(context.Context, func() Progress) error
	// Meter, if set, measures the work.
	Meter *Meter
}

// Run mirrors the topics whose seat is at the source until ctx ends, and then returns nil. Any number
// of workers may do so at once, and they share the work.
func Run(ctx context.Context, cfg Config) error {
	cfg.Meter = cmp.Or(cfg.Meter, new(Meter))
	var last string
	for started := false; ; {
		pair, err := connect(ctx, cfg)
		if err == nil {
			started = true
			cfg.Logger.Info("mirroring", "from", pair.Source.Name, "to", pair.Target.Name)
			err = work(ctx, cfg, pair)
			pair.Close()
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ledger.ErrLoop), errors.Is(err, ledger.ErrRenamed), !cfg.Standing && !started:
			return err
		case err.Error() != last:
			last = err.Error()
			cfg.Logger.Warn("mirroring waits", "reason", err)
		}
		if !kafka.Pause(ctx, learnEvery) {
			return nil
		}
	}
}

var errUnfounded = errors.New("nothing has been mirrored in the other direction yet")

func connect(ctx context.Context, cfg Config) (ledger.Pair, error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	pair, err := ledger.Connect(ctx, cfg.Source, cfg.Target)
	if err != nil {
		return pair, err
	}
	if err := found(ctx, cfg, pair); err != nil {
		pair.Close()
		return pair, err
	}
	return pair, nil
}

func found(ctx context.Context, cfg Config, pair ledger.Pair) error {
	// Found reports a cluster that cannot be read, where that matters.
	reign, _, _ := pair.Reign(ctx)
	switch {
	case reign.Origin == "" && !cfg.FromOrigin:
		return errUnfounded
	case reign.Origin != "" && !cfg.Standing && !reign.Leads(pair.Source.Self):
		return fmt.Errorf("%w: %s is the standby of %s in term %d, and would send its records back; mirror in the other direction, or switch over first",
			ledger.ErrLoop, pair.Source.Name, pair.Target.Name, reign.Term())
	}
	if err := adopt.RefuseRunning(ctx, pair, reign, cfg.Scope); err != nil {
		return err
	}
	if _, err := pair.Found(ctx, cfg.Name, cfg.Scope.Names); err != nil {
		return err
	}
	// Configured workers change their patterns one at a time, and so differ for a while.
	if err := pair.Target.Sync(ctx); err != nil || cfg.Standing {
		return err
	}
	return refuseRival(ctx, pair.Target, cfg.Scope)
}

// work returns when ctx ends, or when the pair must be connected anew.
func work(ctx context.Context, cfg Config, pair ledger.Pair) error {
	cfg.Meter.target.Store(pair.Target)
	defer cfg.Meter.target.Store(nil)
	survey := lane.NewSurvey(pair)
	return serve.Together(ctx,
		survey.Run,
		func(ctx context.Context) error {
			if cfg.Watch == nil {
				return nil
			}
			return cfg.Watch(ctx, func() Progress { return progressOf(pair.Target, cfg.Meter.copied.Load()) })
		},
		func(ctx context.Context) error {
			return repeat(ctx, cfg.Logger, syncEvery, func() error { return pair.Target.Sync(ctx) })
		},
		func(ctx context.Context) error {
			return repeat(ctx, cfg.Logger, learnEvery, func() error { return learn(ctx, pair, cfg.Name) })
		},
		func(ctx context.Context) error {
			return share(ctx, pair.Target, cfg.Logger, func(ctx context.Context, page ledger.Page) error {
				if page == ledger.Notes {
					return steward(ctx, cfg, pair)
				}
				return lane.Run(ctx, lane.Config{Pair: pair, Page: page, Survey: survey, Copied: &cfg.Meter.copied, Worker: cfg.Name, Logger: cfg.Logger})
			})
		})
}

// learn brings a promotion of the source into the target's ledger.
func learn(ctx context.Context, pair ledger.Pair, who string) error {
	reign, sourceErr, targetErr := pair.Reign(ctx)
	if errors.Is(sourceErr, ledger.ErrLoop) || errors.Is(sourceErr, ledger.ErrReplaced) {
		return sourceErr
	}
	if targetErr != nil || reign.Origin == "" {
		return targetErr
	}
	return pair.Target.Learn(ctx, who, reign)
}

// repeat logs each new error of a step, and returns one that no repeat can mend.
func repeat(ctx context.Context, logger *slog.Logger, every time.Duration, step func() error) error {
	for last := ""; kafka.Pause(ctx, every); {
		switch err := step(); {
		case err == nil:
			last = ""
		case errors.Is(err, ledger.ErrLoop), errors.Is(err, ledger.ErrReplaced), errors.Is(err, ledger.ErrNoLedger):
			return err
		case err.Error() != last && ctx.Err() == nil:
			last = err.Error()
			logger.Warn("the ledger cannot be read", "reason", err)
		}
	}
	return nil
}
