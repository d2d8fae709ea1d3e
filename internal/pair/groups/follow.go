// Package groups keeps the consumer groups of a pair's target at the records where they are in its source.
// It leaves alone a group that has members in the target, and it commits in transactions, so that a
// promotion can fence it.
package groups

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// rest is the pause between passes or, while groups move, from the start of one to that of the next.
	rest = 200 * time.Millisecond
	// sweepEvery is how often the target is asked about groups that have not moved in the source, which
	// brings back offsets that it has expired. A commit that was refused is tried again as often.
	sweepEvery = 5 * time.Second
	// patience is how long the answer to a GroupPass waits for exceptions that may pass by themselves.
	patience = 3 * time.Second
	// renewEvery keeps the transactional id from expiring.
	renewEvery = time.Hour
	// rewordEvery limits the writes for a problem that lasts, since an error's text may vary.
	rewordEvery = time.Minute
)

// follower is what lasts from one pass to the next.
type follower struct {
	ledger.Steward
	// source and target are connections of our own, so that thousands of groups hold up no other duty.
	source, target *kafka.Cluster
	committer      committer

	marks, reverse marks
	// reverseTerm is the term in which the other direction's marks were read.
	reverseTerm stream.Term
	// routes are by the source's partitions, as of term.
	routes map[kafka.Partition]*route
	term   stream.Term
	// groups are those that the last pass found on mirrored topics.
	groups           map[string]*group
	swept, committed time.Time

	note     *ledger.GroupsNote
	reworded time.Time
	// answered is the token of the last GroupPass that has its answer. asked is one that has not, since askedAt.
	answered, asked string
	askedAt         time.Time
}

// Follow is the steward's duty. It returns when ctx ends or the pen is lost.
func Follow(ctx context.Context, s ledger.Steward) error {
	f := &follower{Steward: s}
	clusters := make([]*kafka.Cluster, 0, 2+connections)
	for i := range cap(clusters) {
		endpoint := s.Target.Endpoint
		if i == 0 {
			endpoint = s.Source.Endpoint
		}
		c, err := kafka.Open(endpoint)
		if err != nil {
			return err
		}
		defer c.Close()
		clusters = append(clusters, c)
	}
	f.source, f.target = clusters[0], clusters[1]
	f.committer = committer{target: f.target, pool: clusters[2:], id: s.Target.GroupsID()}
	for {
		began := time.Now()
		err := f.step(ctx)
		pause := rest
		if err == nil && f.committed.After(began) {
			pause -= time.Since(began)
		}
		// To be fenced is no problem: the next pass takes the id again, and then reads of any promotion.
		if err != nil && ctx.Err() == nil && !errors.Is(err, ledger.ErrPenLost) && !kafka.Fenced(err) {
			err = f.complain(ctx, err)
		}
		if errors.Is(err, ledger.ErrPenLost) {
			return err
		}
		if !kafka.Pause(ctx, pause) {
			return ctx.Err()
		}
	}
}

// load reads what earlier stewards have left.
func (f *follower) load() error {
	answer, err := f.Target.GroupsAnswer()
	if err != nil {
		return err
	}
	if answer != nil {
		f.answered = answer.Token
	}
	if f.note, err = f.Target.Groups(); err != nil {
		return err
	}
	stored, err := readMarks(f.Target)
	if err == nil {
		f.marks = stored
	}
	return err
}

// step makes one pass, and notes how it went.
func (f *follower) step(ctx context.Context) error {
	if f.marks.all == nil {
		if err := f.load(); err != nil {
			return err
		}
	}
	// The request is read first, so the whole pass comes after it.
	request, err := f.Target.GroupPass()
	if err != nil {
		return err
	}
	if request != nil && request.Token == f.answered {
		request = nil
	}
	if request != nil && request.Token != f.asked {
		f.asked, f.askedAt = request.Token, time.Now()
	}
	p := &pass{follower: f, final: request != nil, findings: findings{map[finding]bool{}, map[string]bool{}}}
	if err := p.run(ctx); err != nil {
		return err
	}

	note := ledger.GroupsNote{Groups: len(f.groups)}
	note.Exceptions, note.Unlisted = p.list(func(one finding) bool { return one.reason != ledger.GroupAhead && one.reason != ledger.GroupPending })
	if p.incomplete != nil {
		note.Problem = p.incomplete.Error()
	}
	if err := f.publish(ctx, note); err != nil || request == nil || p.incomplete != nil {
		return err
	}
	return p.answer(ctx, *request)
}

func (p *pass) answer(ctx context.Context, request ledger.GroupPass) error {
	for topic := range p.unsure {
		if about(request.Topics, topic) && time.Since(p.askedAt) < patience {
			return nil
		}
	}
	// The promotion may come before another pass, and the other direction will read the marks.
	if err := p.marks.store(ctx, p.Pen); err != nil {
		return err
	}
	note := ledger.GroupsNote{Token: request.Token}
	for _, g := range p.groups {
		if g.reads(request.Topics) {
			note.Groups++
		}
	}
	note.Exceptions, note.Unlisted = p.list(func(one finding) bool { return about(request.Topics, one.topic) })
	p.answered = request.Token
	return p.Pen.Write(ctx, note.Record())
}

// complain keeps the last exceptions beside the problem.
func (f *follower) complain(ctx context.Context, problem error) error {
	var note ledger.GroupsNote
	if f.note != nil {
		note = *f.note
	}
	note.Problem = problem.Error()
	return f.publish(ctx, note)
}

func (f *follower) publish(ctx context.Context, note ledger.GroupsNote) error {
	if f.note != nil && f.note.Problem != "" && note.Problem != "" && time.Since(f.reworded) < rewordEvery {
		note.Problem = f.note.Problem
	}
	if reflect.DeepEqual(f.note, &note) {
		return nil
	}
	if note.Problem != "" && (f.note == nil || f.note.Problem != note.Problem) {
		f.reworded = time.Now()
		f.Logger.Warn("groups do not follow", "source", f.Source.Name, "target", f.Target.Name, "problem", note.Problem)
	}
	f.note = &note
	return f.Pen.Write(ctx, note.Record())
}
