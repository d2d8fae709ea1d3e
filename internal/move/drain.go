package move

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// The source's logs and groups must stand still so long before a promotion. A fence reaches the
	// brokers one by one, and without one there is only the operator's word.
	stillFenced, stillUnfenced = 500 * time.Millisecond, 2 * time.Second
	roundPause                 = 50 * time.Millisecond
)

// notYet is why a switchover waits. Any other error rolls it back at once.
type notYet struct{ error }

func waitf(format string, args ...any) error { return notYet{fmt.Errorf(format, args...)} }

// passing turns an error that may pass by itself into a wait.
func passing(err error) error {
	if err == nil || errors.Is(err, errEnded) || errors.Is(err, errBarred) || !kafka.Passing(err) {
		return err
	}
	return notYet{err}
}

// Chooser matches whole names against a pattern. The empty one takes all.
func Chooser(pattern string) (func(name string) bool, error) {
	if pattern == "" {
		return func(string) bool { return true }, nil
	}
	whole, err := scope.Whole(pattern)
	if err != nil {
		return nil, err
	}
	return whole.MatchString, nil
}

// drain is one carrier's memory of a switchover's rounds.
type drain struct {
	*Mover
	id             int64
	topics, groups func(string) bool
	// fenced has the source's topics to which this carrier has applied the fence.
	fenced map[string]bool
	// backlog has the source's ends as this carrier first saw them. It is waited for until halfTime.
	backlog  map[kafka.Partition]stream.Offset
	halfTime time.Time
	// state is a digest of the source's log ends and groups' offsets, as they have been since still.
	state string
	still time.Time
}

// switchOver returns once the operation is decided, by anyone, or else why it must be rolled back.
func (m *Mover) switchOver(interrupt context.Context, id int64, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(interrupt, timeout)
	defer cancel()
	op, err := m.advance(ctx, id, func(op *ledger.Operation) ([]ledger.Record, error) {
		if deadline, _ := ctx.Deadline(); deadline.After(op.Deadline) {
			op.Deadline = deadline
		}
		return nil, pending(op)
	})
	if err != nil {
		return err
	}
	d := drain{Mover: m, id: id, fenced: map[string]bool{}, backlog: map[kafka.Partition]stream.Offset{}, halfTime: time.Now().Add(timeout / 2)}
	if d.topics, err = Chooser(op.TopicPattern); err != nil {
		return err
	}
	if d.groups, err = Chooser(op.GroupPattern); err != nil {
		return err
	}
	var reason error
	for {
		err := d.round(ctx)
		// A round that the deadline cut short says less than the one before.
		if ctx.Err() == nil || reason == nil {
			reason = err
		}
		switch {
		case err == nil:
			return errEnded
		case interrupt.Err() != nil:
			return errors.New("the command was interrupted")
		case ctx.Err() != nil:
			return fmt.Errorf("after %v, %w", timeout, reason)
		case !errors.As(err, new(notYet)):
			return err
		}
		kafka.Pause(ctx, roundPause)
	}
}

// round checks everything anew, in order, and promotes the target if nothing is left to wait for. The
// ledgers are read before the source, so what they say has landed is held against a later state.
func (d *drain) round(ctx context.Context) error {
	s := Look(ctx, d.Pair)
	op := s.Target.Operation
	switch {
	case s.Target.Err() != nil:
		return notYet{s.Target.Err()}
	case op == nil || op.ID != d.id || pending(op) != nil:
		return errEnded
	case s.Source.Err() != nil:
		return notYet{s.Source.Err()}
	case s.Reign.Term() != op.Term:
		return fmt.Errorf("another promotion came first, and began term %d", s.Reign.Term())
	case s.Source.Operation != nil && s.Source.Operation.ID < op.ID:
		// Of two that were submitted at once in opposite directions, one gives way.
		return BusyError(s.Source.Operation, s.Source.Name)
	case s.Source.Operation != nil:
		return notYet{BusyError(s.Source.Operation, s.Source.Name)}
	}
	d.tell(op.Steps)
	f, err := s.Measure(ctx, d.Scope, d.topics)
	if err != nil {
		return err
	}
	if op.TopicPattern != "" && len(f.Topics) == 0 {
		return errors.New("no topic is left to move")
	}
	if !op.Unfenced {
		if err := d.caughtUp(ctx, f); err != nil {
			return err
		}
		if changed, err := d.hold(ctx, f, op); err != nil {
			return passing(err)
		} else if changed {
			return waitf("%s has only just been fenced", s.Source.Name)
		}
	}
	if err := d.reach(ctx, op, decide.StepDraining); err != nil {
		return passing(err)
	}
	if err := f.drained(ctx); err != nil {
		return d.blameProducers(op, f, err)
	}
	state, err := d.settled(ctx, f, op)
	if err != nil {
		return err
	}
	if state != d.state {
		first := d.state == ""
		if d.state, d.still = state, time.Now(); !first {
			return waitf("the log ends or groups' offsets of %s do not stand still; stop its producers and consumers", s.Source.Name)
		}
	}
	if err := d.reach(ctx, op, StepDrained); err != nil {
		return passing(err)
	}
	still := stillFenced
	if op.Unfenced {
		still = stillUnfenced
	}
	if err := d.landed(ctx, f, op); err != nil || s.At.Sub(d.still) < still {
		return d.blameProducers(op, f, cmp.Or(err, waitf("the log ends of %s have not stood still for %v", s.Source.Name, still)))
	}
	if err := d.reach(ctx, op, StepGroupsLanded); err != nil {
		return passing(err)
	}
	if err := d.stillFenced(ctx, f, op); err != nil {
		return err
	}
	return passing(d.promoteDrained(ctx, f, op))
}

// caughtUp holds the fence back until the target has what the source had at first. So neither a backlog
// nor a transaction that hangs keeps the producers out. Workers that cannot catch up under the load get
// the second half of the time without it.
func (d *drain) caughtUp(ctx context.Context, f Flow) error {
	if f.Source.Hold != nil {
		return nil
	}
	f.Partitions = slices.Clone(f.Partitions)
	for i := range f.Partitions {
		p := &f.Partitions[i]
		if _, seen := d.backlog[p.Partition]; !seen && p.Unasked == nil {
			d.backlog[p.Partition] = p.End
		}
		if p.End = max(d.backlog[p.Partition], p.Next); time.Now().After(d.halfTime) {
			p.Next = p.End
		}
	}
	return f.drained(ctx)
}

// blameProducers adds the likeliest cause to a wait, if nothing but the operator's word stops the producers.
func (d *drain) blameProducers(op *ledger.Operation, f Flow, err error) error {
	if !op.Unfenced || !errors.As(err, new(notYet)) {
		return err
	}
	return waitf("%w; %s is not fenced, so check that its producers have stopped", err, f.Source.Name)
}

// OpenTransactions lists the partitions in which one is. It asks after the flow's ends were measured.
func (f Flow) OpenTransactions(ctx context.Context) (open []kafka.Partition, err error) {
	stable := f.Edges(ctx, kafka.Stable)
	for _, p := range f.Partitions {
		if err := cmp.Or(p.Unasked, stable[p.Partition].Err); err != nil {
			return nil, fmt.Errorf("%s of %s does not answer: %w", p.Partition, f.Source.Name, err)
		}
		if stable[p.Partition].Offset < p.End {
			open = append(open, p.Partition)
		}
	}
	return open, nil
}

// drained is nil if the target has every committed record, and no transaction is open.
func (f Flow) drained(ctx context.Context) error {
	for _, t := range f.Topics {
		if err := f.Source.Layout.Topics[t.Source].Err; err != nil {
			return waitf("topic %s of %s cannot be described: %w", t.Source, f.Source.Name, err)
		}
		if t.Note == nil || !t.Note.Ready {
			return waitf("topic %s is not set up in %s: %s", t.Target, f.Target.Name, t.Trouble())
		}
	}
	open, err := f.OpenTransactions(ctx)
	if err != nil {
		return notYet{err}
	}
	if len(open) > 0 {
		return waitf("a transaction is still open in %s", open[0])
	}
	for _, p := range f.Partitions {
		switch {
		case p.Head == nil:
			return waitf("no worker has taken up %s", p.Partition)
		case p.Head.Fault != nil && (p.Head.Fault.Cause == ledger.Unreadable || p.Head.Fault.Cause == ledger.Refused):
			return waitf("%s has stopped: %s", p.Partition, p.Head.Fault.Message)
		case p.Head.Fault != nil:
			return fmt.Errorf("%s has stopped: %s", p.Partition, p.Head.Fault.Message)
		case p.Next != p.End:
			return waitf("%s is copied up to offset %d of %d", p.Partition, p.Next, p.End)
		}
	}
	return nil
}

// Trouble says why a topic is not ready, or does not follow its source.
func (t Topic) Trouble() string {
	switch {
	case t.Note == nil:
		return "no worker has seen it in this term"
	case !t.Note.Ready:
		return cmp.Or(t.Note.Problem, "a worker is setting it up")
	}
	return t.Note.Problem
}

// settled digests the source's state, once no group that moves has anything left to commit.
func (d *drain) settled(ctx context.Context, f Flow, op *ledger.Operation) (string, error) {
	groups, err := f.Groups(ctx, d.moves)
	if err != nil {
		return "", passing(err)
	}
	digest := sha256.New()
	fmt.Fprintln(digest, op.ID)
	for _, p := range f.Partitions {
		fmt.Fprintln(digest, p.Partition, f.Source.Layout.Topics[p.Topic].ID, p.End)
	}
	for _, g := range groups {
		if op.AllowReplay && (g.Live || g.Pending) {
			continue
		}
		if g.Pending {
			return "", waitf("an open transaction has offsets of group %q", g.Name)
		}
		if g.Live {
			if p, err := f.unread(g); err != nil {
				return "", err
			} else if p != nil {
				return "", waitf("group %q is live in %s, and has not committed all of %s; stop it, or add --allow-replay", g.Name, f.Source.Name, p)
			}
		}
		for _, p := range slices.SortedFunc(maps.Keys(g.Offsets), kafka.Partition.Compare) {
			if g.Offsets[p] >= 0 {
				fmt.Fprintf(digest, "%q %v %d\n", g.Name, p, g.Offsets[p])
			}
		}
	}
	return fmt.Sprintf("%.12x", digest.Sum(nil)), nil
}

func (d *drain) moves(group string) bool { return d.Scope.TakesGroup(group) && d.groups(group) }

// landed is nil once the steward has gone over the groups in the source's present state. The request's
// token begins with that state, so two carriers that see the same share one request.
func (d *drain) landed(ctx context.Context, f Flow, op *ledger.Operation) error {
	asked, err := d.Target.GroupPass()
	answer, answerErr := d.Target.GroupsAnswer()
	note, noteErr := d.Target.Groups()
	if err := errors.Join(err, answerErr, noteErr); err != nil {
		return err
	}
	reason := fmt.Errorf("no worker has landed the groups' offsets in %s", d.Target.Name)
	if note != nil && note.Problem != "" {
		reason = fmt.Errorf("%w: %s", reason, note.Problem)
	}
	if asked != nil && strings.HasPrefix(asked.Token, d.state) {
		if answer == nil || answer.Token != asked.Token {
			return notYet{cmp.Or(d.refusal(answer, op), reason)}
		}
		if reason = d.refusal(answer, op); reason == nil {
			return nil
		}
	}
	pass := ledger.GroupPass{Token: d.state + rand.Text()}
	for _, t := range f.Topics {
		if op.TopicPattern != "" {
			pass.Topics = append(pass.Topics, t.Target)
		}
	}
	if _, err := d.advance(ctx, op.ID, func(op *ledger.Operation) ([]ledger.Record, error) {
		now, err := d.Target.GroupPass()
		if now != nil && (asked == nil || now.Token != asked.Token) {
			return nil, pending(op)
		}
		return []ledger.Record{pass.Record()}, cmp.Or(err, pending(op))
	}); err != nil {
		return passing(err)
	}
	return notYet{reason}
}

// refusal is why an answer about the present state does not let the groups move, if it does not.
func (d *drain) refusal(answer *ledger.GroupsNote, op *ledger.Operation) error {
	if answer == nil || !strings.HasPrefix(answer.Token, d.state) || op.AllowReplay {
		return nil
	}
	for _, e := range answer.Exceptions {
		if d.moves(e.Group) && e.Reason != ledger.GroupKept {
			return fmt.Errorf("group %q has not landed, and --allow-replay goes on without it: %s", e.Group, e.Message)
		}
	}
	if answer.Unlisted > 0 {
		return fmt.Errorf("%d more groups may not have landed, and --allow-replay goes on without them", answer.Unlisted)
	}
	return nil
}
