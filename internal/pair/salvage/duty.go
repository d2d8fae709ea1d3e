package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stranded"
)

const (
	lookEvery = 200 * time.Millisecond
	// searchEvery is how often the clusters are searched for partitions that were never mirrored, and a
	// compacted one for later values.
	searchEvery = 2 * time.Second
	// A range that fails is tried again after twice as long each time, within these.
	firstPairRetry, lastPairRetry = 250 * time.Millisecond, 15 * time.Second
)

// Follow is the steward's duty: it salvages the ranges of each topic whose active cluster is the source.
// It returns when ctx ends or the pen is lost.
func Follow(ctx context.Context, s ledger.Steward) error {
	p := Pair{Pair: s.Pair, Scope: s.Scope}
	// Groups wait for a tail to be noted, so that does not wait for another's copying.
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return p.keepNoting(ctx, s) })
	both.Go(func() error {
		d := duty{Pair: p, pen: s.Pen, log: s.Logger, tries: map[string]*try{}}
		return repeat(ctx, s.Logger, d.pass)
	})
	return both.Wait()
}

// repeat logs each new failure once.
func repeat(ctx context.Context, log *slog.Logger, pass func(context.Context) error) error {
	for pause, logged := lookEvery, ""; kafka.Pause(ctx, pause); {
		switch err := pass(ctx); {
		case errors.Is(err, ledger.ErrPenLost):
			return err
		case err == nil:
			pause, logged = lookEvery, ""
		case ctx.Err() == nil:
			if pause = min(2*pause, searchEvery); err.Error() != logged {
				logged = err.Error()
				log.Warn("salvage is held up", "error", err)
			}
		}
	}
	return ctx.Err()
}

func (p Pair) keepNoting(ctx context.Context, s ledger.Steward) error {
	var searched time.Time
	return repeat(ctx, s.Logger, func(ctx context.Context) error {
		heads, err := p.Target.Heads()
		if err = errors.Join(err, p.learn()); err != nil || !p.Reign.Leads(p.Source.Self) {
			return err
		}
		unnoted := func(h *ledger.Head) bool { return !h.Sealed && !p.Target.TailsNoted(h) }
		if !slices.ContainsFunc(heads, unnoted) && (p.Reign.Term() < 2 || time.Since(searched) < searchEvery) {
			return nil
		}
		searched = time.Now()
		return p.note(ctx, s.Pen)
	})
}

type duty struct {
	Pair
	pen   *ledger.Pen
	log   *slog.Logger
	tries map[string]*try
}

// try is what a steward keeps between its looks at one range. It only saves work.
type try struct {
	wait time.Duration
	due  time.Time
	keys *lasting
}

func (d *duty) pass(ctx context.Context) error {
	if own, err := ledger.Strandings.All(d.Target); len(own) == 0 {
		return err
	}
	all, err := d.Salvages()
	if err = errors.Join(err, d.learn()); err != nil {
		return err
	}
	for _, s := range all {
		seat := d.seat(d.home(s.Stranded))
		if !s.Noted || seat.Active != d.Source.Self {
			continue
		}
		done := s.Done
		if unsettled(s) {
			t := cmp.Or(d.tries[s.Name()], new(try))
			if d.tries[s.Name()] = t; time.Now().Before(t.due) {
				continue
			}
			if done, err = d.advance(ctx, s, t); ctx.Err() != nil {
				return nil
			} else if done.Term, done.Note = seat.Term, ""; err != nil {
				t.wait = min(max(2*t.wait, firstPairRetry), lastPairRetry)
				done.Note, t.due = err.Error(), time.Now().Add(t.wait)
			}
		} else {
			delete(d.tries, s.Name())
		}
		if err := d.store(ctx, s, done); err != nil {
			return err
		}
	}
	return nil
}

func unsettled(s ledger.Salvage) bool {
	switch state := s.State(); {
	case state == decide.SalvageDiscarded:
		return false
	case state == decide.SalvageFound, s.Done.Keys > 0, s.Done.Note != "":
		return true
	default:
		return state == decide.SalvageCopied && !s.Done.Unmirrored
	}
}

// store also gives this ledger what the other's steward has done, so that either cluster tells of it.
func (d *duty) store(ctx context.Context, s ledger.Salvage, done ledger.Salvaging) error {
	stored, err := ledger.Salvagings.Get(d.Target, s.Name())
	if err != nil || (stored != nil && *stored == done) || done.Term == 0 {
		return err
	}
	if done.Next == s.To && s.Done.Next < s.To {
		d.log.Info("salvaged a tail", "topic", s.Topic, "partition", s.Index, "from", s.From, "to", s.To, "records", done.Records, "lost", done.Lost, "into", done.Topic)
	}
	if err := d.pen.Write(ctx, ledger.Salvagings.Put(s.Name(), done)); err != nil {
		return err
	}
	return d.pen.Sync(ctx)
}

// advance takes a range as far as it can. What it returns holds even beside an error.
func (d *duty) advance(ctx context.Context, s ledger.Salvage, t *try) (ledger.Salvaging, error) {
	home := d.home(s.Stranded)
	active := d.From(d.seat(d.salvagedSeat(home)).Active)
	// A promotion may have stranded copies that were not protected, and they are then made again.
	overtaken := s.State() == decide.SalvageCopied && !s.Done.Unmirrored && s.Done.Cluster != active.Source.Self
	if s.State() == decide.SalvageFound || overtaken {
		done, err := d.republish(ctx, s, active.Source)
		if err != nil {
			return s.Done, err
		}
		s.Done, t.keys = done, nil
	}
	if s.State() == decide.SalvageCopied && !s.Done.Unmirrored {
		var err error
		if s.Done.Protected, err = d.protected(ctx, s, active); err != nil {
			return s.Done, err
		}
	}
	if t.keys == nil || t.keys.of != s.To {
		keys, err := d.lastingKeys(ctx, s)
		if err != nil {
			return s.Done, err
		}
		t.keys = keys
	} else if err := t.keys.catchUp(ctx); err != nil {
		return s.Done, err
	}
	if s.Done.Keys, s.Done.StaleKeys = t.keys.count(); s.Done.Keys > 0 {
		t.due = time.Now().Add(searchEvery)
	}
	t.wait = 0
	return s.Done, nil
}

// protected reports whether the lanes have copied a range's copies.
func (d *duty) protected(ctx context.Context, s ledger.Salvage, active ledger.Pair) (bool, error) {
	name, _ := d.Reign.Across(s.Done.Cluster, s.Done.Topic)
	mirrored := kafka.Partition{Topic: name, Index: s.Index}
	if active.Target != d.Target {
		if err := syncIfAny(ctx, active.Target, ledger.LaneOf(mirrored)); err != nil {
			return false, err
		}
	}
	c, err := active.Target.Copy(mirrored)
	return c != nil && c.SourceID == s.Done.TopicID && c.Done.Source >= s.Done.At.To, err
}

// republish sees to it that a cluster's salvaged topic has each record of a range that can still be read.
func (d *duty) republish(ctx context.Context, s ledger.Salvage, in *ledger.Ledger) (ledger.Salvaging, error) {
	home, before := d.home(s.Stranded), s.Done
	done := ledger.Salvaging{Next: s.To, Unmirrored: !d.Scope.TakesTopic(d.salvagedHome(home))}
	a := &appender{purpose: "salvage", allowed: func(ctx context.Context) error { return d.writable(ctx, in, d.salvagedSeat(home)) }}
	// The topic is created only for a record.
	open := func(at place, err error) error {
		if err != nil {
			return err
		}
		config, err := settingsOf(ctx, in, at.Topic)
		if err == nil && config.compacted {
			err = fmt.Errorf("%s is compacted, which would drop some of the copies: set its cleanup.policy to delete", at.Topic)
		}
		if err = cmp.Or(err, sealed(ctx, at)); err != nil {
			return err
		}
		a.place, a.limit = at, config.messageBytes
		return a.catchUp(ctx)
	}
	if err := a.allowed(ctx); err != nil {
		return done, err
	}
	if err := open(locate(ctx, in, kafka.Partition{Topic: d.NameIn(in.Self, d.salvagedHome(home)), Index: s.Index})); err != nil && !errors.Is(err, errGone) {
		return done, err
	}
	// A range that has grown goes on where it was, since its beginning may have expired, and its copies too.
	at := passage{next: s.From}
	if before.Next > s.From && before.Next < s.To && (before.Cluster == in.Self || before.Protected || before.Unmirrored || before.Records == 0) {
		at = passage{next: before.Next, trimmed: before.Lost, compacted: before.Compacted, aborted: before.Aborted}
		done.Records = before.Records
		if before.TopicID == a.id {
			a.span = before.At
		} else if before.Records > 0 {
			a.span = offsetmap.Span{To: a.read.next}
		}
	}
	first, read := at.next, int64(0)
	err := d.readTail(ctx, s.Stranded, &at, func(r stranded.Record) error {
		if a.in == nil {
			if err := open(d.salvagedPartition(ctx, s.Stranded, in)); err != nil {
				return err
			}
		}
		read++
		return a.add(ctx, r)
	})
	switch {
	case errors.Is(err, errGone) && errors.Is(d.tail(s.Stranded).check(ctx), errGone):
		at.trimmed += int64(s.To - at.next)
		err = a.flush(ctx)
	case err == nil || errors.Is(err, kafka.ErrOpenTransaction):
		err = cmp.Or(a.flush(ctx), err)
	}
	if err = cmp.Or(err, a.tooLarge); err != nil {
		return done, err
	}
	// What can no longer be read may have been copied by an earlier try.
	var earlier int64
	if c := a.copies[s.TopicID].Within(first, s.To); c.Records > read {
		earlier = c.Records - read
		a.widen(c.From, c.To)
	}
	done.Records, done.Aborted = done.Records+read+earlier, at.aborted
	done.Lost, done.Compacted = max(at.trimmed-earlier, 0), max(at.compacted-max(earlier-at.trimmed, 0), 0)
	if before.Next == s.To {
		if done.Records < before.Records {
			return done, fmt.Errorf("%d of the copies are only in %s of %s, until that topic's own tail is salvaged",
				before.Records-done.Records, before.Topic, d.From(before.Cluster).Source.Name)
		}
		done.Aborted, done.Compacted, done.Lost = before.Aborted, before.Compacted, before.Lost
	}
	if done.Records > 0 {
		done.Cluster, done.Topic, done.TopicID, done.At = in.Self, a.Topic, a.id, a.span
	}
	return done, nil
}
