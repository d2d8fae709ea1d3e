package copying

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/pair/acls"
	"github.com/holdfast/holdfast/internal/pair/groups"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/pair/salvage"
	"github.com/holdfast/holdfast/internal/pair/thin"
	"github.com/holdfast/holdfast/internal/pair/topics"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/serve"
)

// duties are the steward's. Each returns when its ctx ends or the pen is lost.
var duties = []func(context.Context, ledger.Steward) error{
	pulse,
	topics.Follow,
	acls.Follow,
	groups.Follow,
	thin.Follow,
	move.Duty(lane.Seal),
	salvage.Follow,
}

const pulseEvery = time.Second

// scopes has, on the Notes page, what the steward mirrors.
var scopes = ledger.Table[string]("scope")

func describe(s scope.Scope) string {
	return fmt.Sprintf("topics %v but %v, groups %v but %v", s.Topics.Include, s.Topics.Exclude, s.Groups.Include, s.Groups.Exclude)
}

// steward takes the Notes page, and does the duties until it loses that.
func steward(ctx context.Context, cfg Config, pair ledger.Pair) error {
	pen, err := pair.Target.Take(ctx, pair.Target.Cluster, ledger.Notes, cfg.Name)
	if err != nil {
		return err
	}
	if err := pen.Write(ctx, scopes.Put("", describe(cfg.Scope))); err != nil {
		return err
	}
	s := ledger.Steward{Pair: pair, Scope: cfg.Scope, Pen: pen, Worker: cfg.Name, Logger: cfg.Logger}
	var parts []func(context.Context) error
	for _, duty := range duties {
		parts = append(parts, func(ctx context.Context) error { return duty(ctx, s) })
	}
	return serve.Together(ctx, parts...)
}

// pulse shows that the steward lives, and so finds out when it has been replaced.
func pulse(ctx context.Context, s ledger.Steward) error {
	for kafka.Pause(ctx, pulseEvery) {
		if err := s.Pen.Write(ctx, s.Pen.Pulse(time.Time{}, "")); err != nil {
			return err
		}
	}
	return nil
}

// refuseRival fails if a live steward mirrors other topics or groups, for only one steward's choice counts.
func refuseRival(ctx context.Context, l *ledger.Ledger, own scope.Scope) error {
	theirs, err := scopes.Get(l, "")
	before, pulseErr := l.Pulse(ledger.Notes)
	if theirs == nil || before == nil || *theirs == describe(own) {
		return errors.Join(err, pulseErr)
	}
	kafka.Pause(ctx, 3*pulseEvery)
	if err := l.Sync(ctx, ledger.Notes); err != nil {
		return err
	}
	after, err := l.Pulse(ledger.Notes)
	if after == nil || after.At.Equal(before.At) {
		return err
	}
	return fmt.Errorf("worker %s already mirrors to %s with other patterns (%s); stop it, or give all workers patterns that cover both", after.Worker, l.Name, *theirs)
}
