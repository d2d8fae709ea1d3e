package pair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/scope"
)

// switchover is the readiness check. What would only make it time out, with the producers fenced
// meanwhile, is a blocker.
func (p *Plan) switchover(ctx context.Context, f move.Flow, moves func(group string) bool) error {
	if trouble := unworked(f); trouble != "" {
		p.block("%s; start one with `holdfast mirror`", trouble)
	}
	for _, t := range f.Topics {
		if t.Note != nil && !t.Note.Ready && t.Note.Problem != "" {
			p.block("topic %s: %s", t.Source, t.Note.Problem)
		} else if trouble := t.Trouble(); trouble != "" {
			p.warn("topic %s: %s", t.Source, trouble)
		}
	}
	for _, part := range f.Partitions {
		if part.Head != nil && part.Head.Fault != nil {
			p.block("%s has stopped (%s): %s", part.Partition, part.Head.Fault.Cause, part.Head.Fault.Message)
		}
	}
	if open, err := f.OpenTransactions(ctx); err != nil {
		p.block("%v", err)
	} else if len(open) > 0 {
		p.warn("transactions are open in %d partitions, such as %s; each must end within the timeout", len(open), open[0])
	}
	for _, lacking := range f.LackingRights(ctx) {
		p.block("%s", lacking)
	}
	if err := p.groups(ctx, f, moves); err != nil {
		p.block("%v", err)
	}
	if !f.Reversed().Worked() {
		p.warn("no worker is ready to copy from %s to %s, so nothing protects %[1]s until one runs", p.To, p.From)
	}
	switch fenced, err := fence.Plan(ctx, f.Source.Ledger, f.Sources()); {
	case err == nil:
		p.Warnings = append(p.Warnings, fenced.Warnings...)
	case errors.Is(err, fence.ErrNoAuthorizer), !kafka.Passing(err) && p.move.ProducersStopped:
		p.Unfenced, p.operation.Unfenced = oneLine("%v", err), true
	case kafka.Passing(err):
		p.block("%v", err)
	default:
		p.block("%s cannot be fenced: %v; or stop its producers, and add --producers-stopped", p.From, err)
	}
	if len(p.Blockers) > 0 {
		p.State = PlanNotReady
		return fmt.Errorf("the pair is not ready for a switchover: %s", p.Blockers[0])
	}
	if p.Unfenced != "" && !p.move.ProducersStopped {
		p.State = PlanNeedsStop
	}
	return nil
}

func (p *Plan) groups(ctx context.Context, f move.Flow, moves func(string) bool) error {
	groups, err := f.Groups(ctx, func(name string) bool { return !strings.HasPrefix(name, scope.OwnPrefix) })
	if err != nil {
		return err
	}
	there, err := f.Target.ListGroups(ctx)
	if err != nil {
		return err
	}
	var left, stuck []string
	for _, g := range groups {
		quoted := fmt.Sprintf("%q", g.Name)
		if !moves(g.Name) {
			left = append(left, quoted)
			continue
		}
		if p.Groups = append(p.Groups, g.Name); g.Live {
			p.LiveGroups = append(p.LiveGroups, g.Name)
		}
		if twin, listed := there[g.Name]; listed && twin.Live() {
			stuck = append(stuck, quoted)
		}
		if len(g.Elsewhere) > 0 {
			p.warn("group %s also reads %s, which will not be active in %s", quoted, named(g.Elsewhere), p.To)
		}
	}
	if len(left) > 0 {
		p.warn("these groups read topics that move, but are not chosen, and get no more records in %s: %s", p.From, named(left))
	}
	trouble, override := p.block, "; --allow-replay goes on without"
	if p.move.AllowReplay {
		trouble, override = p.warn, ""
	}
	if len(stuck) > 0 {
		trouble("these groups have members in %s, so their offsets cannot land until those stop: %s%s", p.To, named(stuck), override)
	}
	if !f.Target.Kept {
		return nil
	}
	note, err := f.Target.Groups()
	if note == nil {
		return err
	}
	for _, e := range note.Exceptions {
		moving := len(e.Topics) == 0 || slices.ContainsFunc(f.Topics, func(t move.Topic) bool { return slices.Contains(e.Topics, t.Target) })
		switch {
		case !moving || !moves(e.Group) || e.Reason == ledger.GroupLive:
		case e.Reason == ledger.GroupDenied:
			trouble("group %q: %s%s", e.Group, e.Message, override)
		default:
			p.warn("group %q: %s", e.Group, e.Message)
		}
	}
	return nil
}
