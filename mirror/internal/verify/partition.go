package verify

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/verdict"
	"github.com/holdfast/holdfast/metadata"
)

// maxTries is how often a comparison goes on at once after errChanged.
const maxTries = 4

// errChanged says that retention or compaction has overtaken a comparison.
var errChanged = errors.New("a log changed while it was compared")

// partition is the two regions' copies of one partition, during one pass.
type partition struct {
	verdict.Comparison
	id      stream.Partition
	known   *agreement
	brokers map[stream.BrokerID]*summer
	// nth says which of the pass's standbys it is about.
	nth int

	// As the view had them at the latest look.
	term            stream.Term
	active, standby decide.Copy
	outOfSync       bool
	// mayConverge is set with a verdict of Differs that a later look may lift: a new leader takes over a
	// start that only the standby had been told of.
	mayConverge bool
	// maxSuspects replaces the constant, unless it is 0.
	maxSuspects int
}

func (p *partition) look(view *metadata.View, t *decide.Topic, standby string) {
	p.term, p.outOfSync = view.Term(), view.OutOfSync(standby, p.id)
	p.active, p.standby = view.Copy(view.Active(), t, p.id.Index), view.Copy(standby, t, p.id.Index)
	if p.known.standby != standby || p.known.term != p.term || p.known.incarnation != p.standby.Incarnation {
		*p.known = agreement{standby: standby, term: p.term, incarnation: p.standby.Incarnation, goal: -1}
	}
}

func (p *partition) conclude(v verdict.Verdict, format string, args ...any) {
	p.Verdict, p.Offset, p.Detail, p.mayConverge = v, int64(p.known.end), fmt.Sprintf(format, args...), false
}

// settle takes a view that was read after the comparison, and reports whether the verdict is final.
func (p *partition) settle(view *metadata.View) bool {
	t := view.TopicByID(p.id.Topic)
	if t == nil || p.Verdict == verdict.NotMirrored || p.Verdict == verdict.Corrupt {
		return true
	}
	// A leader that has been deposed, and does not know it, may hold less than the standby.
	deposed := func(c decide.Copy) bool { return view.Copy(c.Region, t, p.id.Index).Fence != c.Fence }
	if p.Verdict == verdict.Differs && (view.Term() != p.term || deposed(p.active) || deposed(p.standby)) {
		p.conclude(verdict.Unchecked, "its leader changed while it was compared")
	}
	return p.Verdict == verdict.Same || p.Verdict == verdict.Differs && !p.mayConverge
}

// compare gives the partition a verdict. It takes what each leader has just said of itself, if anything.
func (p *partition) compare(ctx context.Context, active, standby measure.Partition) {
	idle := active.Start == standby.Start
	for _, side := range []struct {
		decide.Copy
		measured measure.Partition
	}{{p.active, active}, {p.standby, standby}} {
		if side.measured.Term != p.term || side.measured.Fence != side.Fence {
			p.conclude(verdict.Unchecked, "no leader in %s answers", side.Region)
			return
		}
		idle = idle && side.measured.End == p.known.end
	}
	if idle {
		p.conclude(verdict.Same, "")
		return
	}
	// What an incarnation has confirmed it never gives up, and a new one is out of sync.
	var inSync measure.Standby
	for _, s := range active.Standbys {
		if s.Region == p.standby.Region && s.Known && !p.outOfSync {
			inSync = s
		}
	}
	err := errChanged
	for try := 0; try < maxTries && errors.Is(err, errChanged); try++ {
		err = p.compareLogs(ctx, inSync)
	}
	if difference, ok := errors.AsType[keyDifference](err); ok {
		p.conclude(verdict.Differs, "%v", difference)
		p.Offset = int64(difference.offset)
	} else if corrupt, ok := errors.AsType[corruptBatch](err); ok {
		p.conclude(verdict.Corrupt, "%v", corrupt)
	} else if err != nil {
		p.conclude(verdict.Unchecked, "%v", err)
	}
}

// describe asks the standby first, so all that it has taken from the active is in the active's answer.
func (p *partition) describe(ctx context.Context) (active, standby *checksum.Log, err error) {
	second, err := p.ask(ctx, p.standby, checksum.Question{})
	if err != nil {
		return nil, nil, err
	}
	first, err := p.ask(ctx, p.active, checksum.Question{})
	return first.Log, second.Log, err
}

// compareLogs takes what the active says of the standby, if that is in sync.
func (p *partition) compareLogs(ctx context.Context, inSync measure.Standby) error {
	active, standby, err := p.describe(ctx)
	if err != nil {
		return err
	}
	known, confirmed := p.known, inSync.Confirmed
	if known.goal < 0 {
		known.goal, known.start = active.Committed, active.Start
	}
	// Above what their epochs share, the standby may cut its log at any moment.
	shared := active.History.Shared(standby.History)
	known.end = min(max(known.end, active.Start, standby.Start), shared)
	for limit := min(shared, active.Committed, standby.Committed); known.end < limit; {
		equal, end, err := p.advance(ctx, limit)
		if err == nil && !equal {
			if err = p.bisect(ctx, min(end, limit)); !errors.Is(err, errCompacted) {
				return err
			}
			if stable := min(limit, active.Stable, standby.Stable); known.end < stable {
				err = p.compareKeys(ctx, stable)
			} else if err = errChanged; p.outOfSync && standby.Committed < active.Stable {
				break // The standby has yet to get the marker that the active has compacted by.
			}
		}
		if err != nil {
			return err
		}
	}

	switch theirs := standby.History; {
	case shared < theirs.End && p.outOfSync && theirs.Last().Term() < p.term:
		p.conclude(verdict.HasTail, "%s has yet to set aside %d records of an earlier term, from offset %d", p.standby.Region, standby.Gaps.Records(shared, theirs.End), shared)
	case shared < theirs.End && shared == active.History.End:
		p.conclude(verdict.Differs, "%s has records from there on, and %s has none", p.standby.Region, p.active.Region)
		p.Offset = int64(shared)
	case shared < theirs.End:
		p.conclude(verdict.Differs, "its epoch is %d in %s, and %d in %s", active.History.At(shared), p.active.Region, theirs.At(shared), p.standby.Region)
		p.Offset = int64(shared)
	case theirs.End < confirmed:
		p.conclude(verdict.Differs, "%s is in sync, but lacks %d records that it has confirmed", p.standby.Region, active.Gaps.Records(theirs.End, confirmed))
		p.Offset = int64(theirs.End)
	case p.compareStarts(active, standby, inSync.Linked):
	case known.end < known.goal:
		p.conclude(verdict.Behind, "%s lacks %d records", p.standby.Region, active.Gaps.Records(known.end, active.Committed))
	default:
		p.conclude(verdict.Same, "")
	}
	return nil
}

func (p *partition) leaders() string {
	return fmt.Sprintf("%s and %s", p.brokers[p.active.Leader.Broker].Name, p.brokers[p.standby.Leader.Broker].Name)
}

func (p *partition) askBoth(ctx context.Context, q checksum.Question) (active, standby checksum.Answer, err error) {
	var asking errgroup.Group
	asking.Go(func() (err error) { active, err = p.ask(ctx, p.active, q); return err })
	asking.Go(func() (err error) { standby, err = p.ask(ctx, p.standby, q); return err })
	err = asking.Wait()
	return active, standby, err
}

func (p *partition) ask(ctx context.Context, c decide.Copy, q checksum.Question) (checksum.Answer, error) {
	leader, ok := p.brokers[c.Leader.Broker]
	if !ok {
		return checksum.Answer{}, fmt.Errorf("its leader, broker %d, is not in the configuration", c.Leader.Broker)
	}
	q.Topic, q.Index, q.Term, q.Fence = p.id.Topic, p.id.Index, p.term, c.Fence
	return leader.ask(ctx, q)
}
