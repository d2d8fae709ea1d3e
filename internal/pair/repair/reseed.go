package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/pair/salvage"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

// A topic's deletion is sent within deleteLimit of the last look at the reign, and the standby is not
// promoted for barFor. The difference is room for the request, and for clocks that differ.
const deleteLimit, barFor = 5 * time.Second, 15 * time.Second

// Reseed deletes the standby's topic, which a worker then copies afresh. It stops the partitions first, so that
// nothing is written from an old position. After a crash they stay stopped until it is run again.
func (p Pair) Reseed(ctx context.Context, plan Reseed, by stranded.Operator) (done Reseed, err error) {
	t, done, err := p.replan(ctx, plan)
	if err != nil {
		return done, fmt.Errorf("nothing was changed: %w", err)
	}
	detail := fmt.Sprintf("topic %q in %s, with %d records that only it had", done.Topic, done.Standby, done.Lost())
	if err := p.Record(ctx, by, actionReseed, stranded.Begun, detail); err != nil {
		return done, err
	}
	// Settling the partitions may bring a foreign write to light.
	if err = t.stop(ctx, by.Who); err == nil {
		t, done, err = p.replan(ctx, plan)
	}
	if err == nil {
		err = t.remove(ctx, by.Who)
	}
	if err != nil {
		return done, fmt.Errorf("%w; %s may be stopped now: run the command again, or go on without a reseed with holdfast mirror accept %[2]s", err, plan.Topic)
	}
	return done, p.Record(ctx, by, actionReseed, decide.Done, detail)
}

// replan fails unless the topic that the operator agreed to delete may still be.
func (p Pair) replan(ctx context.Context, agreed Reseed) (t topic, now Reseed, err error) {
	if p.Pair, err = salvage.Open(ctx, p.Pair.Pair, p.Scope); err != nil {
		return t, now, err
	}
	if t, err = p.look(ctx, agreed.home); err != nil {
		return t, now, err
	}
	switch {
	case t.Target.Name != agreed.Standby:
		return t, now, fmt.Errorf("%s is active for %s now, and only a standby's topic is reseeded", agreed.Standby, agreed.Topic)
	case t.to.ID != agreed.TopicID:
		return t, now, fmt.Errorf("%s in %s is no longer the topic of the plan", agreed.Topic, agreed.Standby)
	case t.sourceErr == nil && !t.deleted() && t.from.ID != agreed.sourceID:
		return t, now, fmt.Errorf("%s in %s is no longer the topic of the plan", t.source, agreed.Active)
	}
	now, err = p.planReseed(ctx, t)
	return t, now, err
}

// stop fences the workers in the topic's partitions, and keeps the next ones and the groups out of them.
func (t topic) stop(ctx context.Context, who string) error {
	ctx, cancel := context.WithTimeout(ctx, amendLimit)
	defer cancel()
	err := lane.Amend(ctx, t.Target, who, partitionsOf(t.target, len(t.to.Leaders)), func(at kafka.Partition, c *ledger.Copy) (*ledger.Copy, error) {
		if c == nil || c.TargetID != t.to.ID {
			c = &ledger.Copy{Head: ledger.Head{Partition: at, Source: t.source, SourceID: t.from.ID, TargetID: t.to.ID, Term: t.seat.Term, Epoch: stream.NoEpoch}}
		}
		if c.Fault != nil && (c.Fault.Cause == ledger.Foreign || c.Fault.Cause == ledger.Diverged) && c.SourceID == t.from.ID {
			return nil, t.unexamined(at)
		}
		if !needsReseed(c.Fault) {
			c.Fault = &ledger.Fault{Cause: ledger.Reseeding, Since: time.Now(), Message: fmt.Sprintf(
				"%s has begun a reseed; if it has ended early, run `holdfast mirror reseed %s` again, or call it off with `holdfast mirror accept %[2]s`", who, t.target)}
		}
		return c, nil
	})
	if err == nil {
		_, err = t.Target.NewWriter(ctx, t.Target.GroupsID())
	}
	return err
}

// remove deletes the topic by its id, so that a request that is late or repeated spares the new one. The
// cluster drops the groups' offsets in it, and the steward gives them new ones.
func (t topic) remove(ctx context.Context, who string) error {
	var deadline time.Time
	editing, cancel := context.WithTimeout(ctx, amendLimit)
	defer cancel()
	if err := t.Target.Edit(editing, who, func() ([]ledger.Record, error) {
		now := time.Now()
		deadline = now.Add(deleteLimit)
		return []ledger.Record{ledger.Reseeds.Put(t.target, now.Add(barFor))}, t.standing()
	}); err != nil {
		return err
	}
	deleting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.TimeoutMillis = int32(deleteLimit.Milliseconds())
	req.TopicNames, req.Topics = []string{t.target}, []kmsg.DeleteTopicsRequestTopic{{TopicID: t.to.ID}}
	resp, err := req.RequestWith(deleting, t.Target.Client)
	if err == nil && len(resp.Topics) != 1 {
		err = errors.New("the answer leaves it out")
	} else if err == nil {
		err = kafka.Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}
	if errors.Is(err, kerr.UnknownTopicID) {
		err = nil // The answer to an earlier try was lost.
	}
	// A deletion whose fate is unknown keeps its bar, which runs out.
	if err == nil || !kafka.Passing(err) {
		_ = t.Target.Edit(editing, who, func() ([]ledger.Record, error) { return []ledger.Record{ledger.Reseeds.Delete(t.target)}, nil })
	}
	if err != nil {
		return fmt.Errorf("delete %s in %s: %w", t.target, t.Target.Name, err)
	}
	return nil
}
