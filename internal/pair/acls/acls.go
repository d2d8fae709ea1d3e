// Package acls is the steward's duty to make the target's ACLs for mirrored topics, groups and transactional ids
// follow the source's. All that the next steward needs is in the ledger.
package acls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	passEvery = time.Second
	// retryRefusedAfter is how long a change that the target refused is left alone.
	retryRefusedAfter = 5 * time.Second
	// maxListed bounds the lines of the note.
	maxListed = 20
)

// duty is what outlives a pass. None of it is needed by the next steward.
type duty struct {
	ledger.Steward
	// inherited is the term in which the other direction's memory was last read.
	inherited stream.Term
	// super is nil until it matters, for finding out takes two writes.
	super *bool
	// refused has the changes that are left alone since refusedAt.
	refused   acl.Failures
	refusedAt time.Time
	// tried has the ACLs that the last pass was to create.
	tried map[acl.Binding]bool
}

// Follow returns when ctx ends or the pen is lost.
func Follow(ctx context.Context, s ledger.Steward) error {
	d := &duty{Steward: s, inherited: 1}
	for {
		note, err := d.pass(ctx)
		if ctx.Err() == nil && !errors.Is(err, ledger.ErrPenLost) {
			err = d.tell(ctx, note, err)
		}
		if errors.Is(err, ledger.ErrPenLost) {
			return err
		}
		if !kafka.Pause(ctx, passEvery) {
			return ctx.Err()
		}
	}
}

// tell stores the note if it has changed.
func (d *duty) tell(ctx context.Context, note ledger.ACLsNote, failure error) error {
	old, err := ledger.ACLsDuty.Get(d.Target, "")
	switch {
	case err != nil:
		return err
	case failure != nil && old != nil && old.Problem != "" && kafka.Passing(failure):
		// A network's errors differ at each try, and are not worth a write each.
		return nil
	case failure != nil:
		if note.Problem = failure.Error(); errors.Is(failure, kerr.ClusterAuthorizationFailed) {
			note.Problem += " To do without ACLs, give --no-acls, or acls: off in the file."
		}
	}
	if old != nil && reflect.DeepEqual(*old, note) {
		return nil
	}
	if note.Problem != "" {
		d.Logger.Warn("ACLs do not follow the source", "problem", note.Problem)
	}
	if err := d.Pen.Write(ctx, ledger.ACLsDuty.Put("", note)); err != nil {
		return err
	}
	return d.Pen.Sync(ctx)
}

func (d *duty) pass(ctx context.Context) (note ledger.ACLsNote, err error) {
	if d.Scope.NoACLs {
		return ledger.ACLsNote{Off: "copying them is turned off"}, nil
	}
	if err := d.Pen.Sync(ctx); err != nil {
		return note, err
	}
	s := sides{way: way{scope: d.Scope, source: d.Source.Self, target: d.Target.Self}, worker: d.Target.Principal, workerThere: d.Source.Principal}
	if s.reign, err = d.Target.Reign(); err != nil || !s.reign.Leads(s.source) {
		return note, err
	}
	from, sourceErr := fence.ACLs(ctx, d.Source)
	if errors.Is(sourceErr, acl.ErrNoAuthorizer) {
		return ledger.ACLsNote{Off: sourceErr.Error()}, nil
	}
	to, err := fence.ACLs(ctx, d.Target)
	if errors.Is(err, acl.ErrNoAuthorizer) {
		s.from = from.Others
		note = ledger.ACLsNote{Off: err.Error(), Missing: len(s.compare().create)}
		if note.Missing > 0 {
			note.Differs = []string{fmt.Sprintf("%d ACLs of %s have no counterpart, so any client of %s may do anything", note.Missing, d.Source.Name, d.Target.Name)}
		}
		return note, nil
	}
	if err = cmp.Or(sourceErr, err); err != nil {
		return note, err
	}
	// Listing has synced the Control page, so this is the reign of after both listings.
	if s.reign, err = d.Target.Reign(); err != nil {
		return note, err
	}
	stored, err := recall(d.Target)
	if err != nil {
		return note, err
	}
	s.from, s.to, s.known = from.Others, to.Others, maps.Clone(stored)
	inherited := d.inherit(ctx, s)
	p := s.compare()
	standing, err := d.standing(ctx, s, p, to)
	if err != nil {
		return note, err
	}
	s.protect(&p, standing)
	d.forgetUnlanded(s, p)
	if changes := p.memory.changesFrom(stored); len(changes) > 0 {
		if err := d.Pen.WriteGroups(ctx, changes...); err != nil {
			return note, err
		}
	}
	d.inherited = inherited
	return d.apply(ctx, s, p, to.Fence)
}

// forgetUnlanded keeps an ACL that the target did not take out of the memory until it has. After a promotion,
// its absence would pass for a revocation, and the former active would lose it.
func (d *duty) forgetUnlanded(s sides, p plan) {
	tried := map[acl.Binding]bool{}
	for _, b := range p.create {
		if tried[b] = true; d.tried[b] && !s.ours(b) {
			delete(p.memory, markOf(b))
		}
	}
	d.tried = tried
}

// inherit adds what the source remembers from when it was the target, so that a former active follows the
// revocations that it slept through. It returns the term for which that is done.
func (d *duty) inherit(ctx context.Context, s sides) stream.Term {
	if s.reign.Term() == d.inherited || d.Source.Sync(ctx, ledger.Notes) != nil {
		return d.inherited
	}
	theirs, err := recall(d.Source)
	if err != nil {
		return d.inherited
	}
	for b := range s.to.All {
		// A wider pattern may stand for single topics as well, which come last.
		if there := s.reversed().across(b.Pattern); len(there) > 0 && there[0].Single() == b.Single() && s.owns(b.Pattern) && !s.ours(b) {
			copied := b
			if copied.Pattern = there[0]; theirs[markOf(copied)] {
				s.known[markOf(b)] = true
			}
		}
	}
	return s.reign.Term()
}

// standing asks the target only if the plan depends on the answer.
func (d *duty) standing(ctx context.Context, s sides, p plan, to fence.Split) (standing, error) {
	if !s.risky(p) {
		return granted, nil
	}
	if d.super == nil {
		if err := acl.MayChange(ctx, d.Target.Cluster); err != nil {
			return granted, err
		}
		is, err := acl.Super(ctx, d.Target.Cluster)
		if err != nil {
			return granted, err
		}
		d.super = &is
	}
	if *d.super {
		return super, nil
	}
	// A fence covers only single topics, and none of them is the one that is asked about.
	if may, err := acl.MayUseBare(ctx, d.Target.Cluster, to.Others); !may {
		return granted, err
	}
	return tolerated, nil
}

// apply goes past an ACL that the target refuses, unless a later step relies on it.
func (d *duty) apply(ctx context.Context, s sides, p plan, fenced acl.Set) (ledger.ACLsNote, error) {
	if time.Since(d.refusedAt) > retryRefusedAfter {
		d.refused = acl.Failures{}
	}
	failed := acl.Failures{}
	for step, bindings := range s.steps(p) {
		var due []acl.Binding
		for _, b := range bindings {
			if err := d.refused[b]; err != nil {
				failed[b] = err
			} else {
				due = append(due, b)
			}
		}
		change := acl.Create
		if step >= dropGrants {
			change = acl.Delete
		} else if err := fence.Cede(ctx, d.Target, d.Worker, slices.DeleteFunc(slices.Clone(due), func(b acl.Binding) bool { return !fenced.Has(b) })...); err != nil {
			return ledger.ACLsNote{}, err
		}
		for b, err := range change(ctx, d.Target.Cluster, due...) {
			if kafka.Passing(err) {
				return ledger.ACLsNote{}, fmt.Errorf("change the ACLs of %s: %w", d.Target.Name, err)
			}
			failed[b], d.refused[b], d.refusedAt = err, err, time.Now()
		}
		if len(due) > 0 {
			d.Logger.Info("ACLs follow the source", "removed", step >= dropGrants, "count", len(due), "first", due[0].String())
		}
		if step == keepRights && len(failed) > 0 {
			return ledger.ACLsNote{}, fmt.Errorf("keep the workers' own rights in %s: %w", d.Target.Name, failed[slices.MinFunc(slices.Collect(maps.Keys(failed)), byText)])
		}
	}
	return s.report(p, failed), nil
}

func byText(a, b acl.Binding) int { return strings.Compare(a.String(), b.String()) }

func (s sides) report(p plan, failed acl.Failures) ledger.ACLsNote {
	note := ledger.ACLsNote{Shared: p.shared, Missing: len(p.skipped)}
	for b, why := range p.skipped {
		note.Differs = append(note.Differs, fmt.Sprintf("not copied: %s: %s", b, why))
	}
	for _, b := range p.create {
		if err := failed[b]; err != nil {
			note.Missing, note.Differs = note.Missing+1, append(note.Differs, fmt.Sprintf("not copied: %s: %v", b, err))
		} else if !s.ours(b) {
			note.Shared++
		}
	}
	for _, b := range p.revoke {
		if err := failed[b]; err != nil {
			note.Differs = append(note.Differs, fmt.Sprintf("not revoked: %s: %v", b, err))
		}
	}
	slices.Sort(note.Differs)
	if note.Differs = note.Differs[:min(len(note.Differs), maxListed)]; len(failed) > 0 {
		note.Problem = fmt.Sprintf("%d changes were refused: %v", len(failed), failed[slices.MinFunc(slices.Collect(maps.Keys(failed)), byText)])
	}
	return note
}
