package lane

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

var errUnsettled = errors.New("its last worker cannot be fenced")

func copiesOf(l *ledger.Ledger, page ledger.Page) (copies []*ledger.Copy, err error) {
	heads, err := l.Heads()
	if err != nil {
		return nil, err
	}
	for _, h := range heads {
		if ledger.LaneOf(h.Partition) != page {
			continue
		}
		c, err := l.Copy(h.Partition)
		if err != nil {
			return nil, err
		}
		if c != nil {
			copies = append(copies, c)
		}
	}
	return copies, nil
}

// closePlans fences the writers of open plans, and credits what they wrote. Any that it cannot close stay
// open, and its error then wraps errUnsettled.
func closePlans(ctx context.Context, l *ledger.Ledger, pen *ledger.Pen, all []*progress) error {
	open, topics := []*progress{}, map[string]bool{}
	for _, p := range all {
		if len(p.Plan) > 0 {
			open, topics[p.Topic] = append(open, p), true
		}
	}
	if len(open) == 0 {
		return nil
	}
	layout, err := l.Layout(ctx, slices.Collect(maps.Keys(topics))...)
	if err != nil {
		return err
	}
	var inquiries []inquiry
	var whose []*progress
	var unsettled []error
	for _, p := range open {
		switch at, err := layout.Find(p.Partition); {
		case errors.Is(err, kerr.UnknownTopicOrPartition), err == nil && at.ID != p.TargetID:
			p.Plan = nil
		case err != nil:
			unsettled = append(unsettled, fmt.Errorf("%s of %s: %w: %w", p.Partition, l.Name, errUnsettled, err))
		default:
			inquiries, whose = append(inquiries, inquiry{Head: p.Head, fence: true}), append(whose, p)
		}
	}
	findings, err := look(ctx, l.Cluster, pen.Writer, inquiries)
	if err != nil {
		return err
	}
	for i, p := range whose {
		if err := findings[i].err; err != nil {
			unsettled = append(unsettled, fmt.Errorf("%s of %s: %w: %w", p.Partition, l.Name, errUnsettled, err))
			continue
		}
		p.settle(findings[i], false)
		p.Plan = nil
	}
	return errors.Join(unsettled...)
}

// endsLimit is how long a promotion waits for partitions that do not tell their ends.
const endsLimit = 2 * time.Second

// noticeShrunk is the last look at whether the logs reach Done. Markers and applications' records would
// then fill the place of lost ones, and pass for their copies, so the heads that it returns are stored first.
func noticeShrunk(ctx context.Context, l *ledger.Ledger, all []*progress) (groups [][]ledger.Record) {
	ctx, cancel := context.WithTimeout(ctx, endsLimit)
	defer cancel()
	var partitions []kafka.Partition
	for _, p := range all {
		partitions = append(partitions, p.Partition)
	}
	ends := l.Offsets(ctx, kafka.End, partitions...)
	for _, p := range all {
		if end := ends[p.Partition]; p.Series != 0 && end.Err == nil && end.Offset < p.Done.Target {
			p.notice(shrunk(p.Partition, offsetmap.Span{From: end.Offset, To: p.Done.Target}))
			groups = append(groups, p.records(p.Plan)...)
		}
	}
	return groups
}

// sealPage ends the copying of the page's partitions for which the ledger's cluster is now active.
func sealPage(ctx context.Context, l *ledger.Ledger, pen *ledger.Pen, page ledger.Page) error {
	reign, err := l.Reign()
	if err != nil {
		return err
	}
	copies, err := copiesOf(l, page)
	if err != nil {
		return err
	}
	var due []*progress
	for _, c := range copies {
		if !c.Sealed && reign.Seat(l.Self, c.Topic).Active == l.Self {
			due = append(due, new(resume(*c)))
		}
	}
	if err := pen.WriteGroups(ctx, noticeShrunk(ctx, l, due)...); err != nil {
		return err
	}
	unsettled := closePlans(ctx, l, pen, due)
	if unsettled != nil && !errors.Is(unsettled, errUnsettled) {
		return unsettled
	}
	var groups [][]ledger.Record
	for _, p := range due {
		if len(p.Plan) > 0 {
			continue
		}
		// Applications may write here now, and the other faults are of a direction that has ended.
		p.mend(ledger.Foreign, ledger.Unreadable, ledger.Refused, ledger.Trimmed)
		p.Sealed, p.Returning = true, false
		groups = append(groups, p.records(nil)...)
	}
	return errors.Join(pen.WriteGroups(ctx, groups...), unsettled)
}

// Seal completes a promotion whose reign is in the ledger: once it has returned, no worker can copy a
// record or move a group of the promoted topics, and their heads are final. It is safe to repeat.
func Seal(ctx context.Context, l *ledger.Ledger, who string) error {
	var sealing errgroup.Group
	sealing.Go(func() error {
		_, err := l.NewWriter(ctx, l.GroupsID())
		return err
	})
	for page := range ledger.Page(ledger.Lanes) {
		sealing.Go(func() error {
			return kafka.Persist(ctx, func() error {
				return l.Hold(ctx, page, who, func(pen *ledger.Pen) error { return sealPage(ctx, l, pen, page) })
			})
		})
	}
	return sealing.Wait()
}

// Amend changes heads, whether or not workers run: it takes their lanes for a moment. Edit gets each head
// with its plan closed, or nil, and may be called again. It returns the head to store, or nil to have
// none. One of series 0 gets a new series with its Stored chunks, unless it has only a fault.
func Amend(ctx context.Context, l *ledger.Ledger, who string, partitions []kafka.Partition, edit func(kafka.Partition, *ledger.Copy) (*ledger.Copy, error)) error {
	lanes := map[ledger.Page][]kafka.Partition{}
	for _, p := range partitions {
		lanes[ledger.LaneOf(p)] = append(lanes[ledger.LaneOf(p)], p)
	}
	for page, partitions := range lanes {
		if err := l.Hold(ctx, page, who, func(pen *ledger.Pen) error { return amendPage(ctx, l, pen, partitions, edit) }); err != nil {
			return err
		}
	}
	return nil
}

func amendPage(ctx context.Context, l *ledger.Ledger, pen *ledger.Pen, partitions []kafka.Partition, edit func(kafka.Partition, *ledger.Copy) (*ledger.Copy, error)) error {
	known := map[kafka.Partition]*progress{}
	for _, p := range partitions {
		c, err := l.Copy(p)
		if err != nil {
			return err
		}
		if c != nil {
			known[p] = new(resume(*c))
		}
	}
	if err := closePlans(ctx, l, pen, slices.Collect(maps.Values(known))); err != nil {
		return err
	}
	var groups [][]ledger.Record
	for _, p := range partitions {
		var old, mine *ledger.Copy
		if known[p] != nil {
			old, mine = known[p].current(), known[p].current()
			mine.Stored = slices.Clone(mine.Stored)
		}
		switch c, err := edit(p, mine); {
		case err != nil:
			return err
		case c != nil:
			groups = append(groups, new(replace(old, *c)).records(nil)...)
		case old != nil:
			groups = append(groups, old.Forget()...)
		}
	}
	return pen.WriteGroups(ctx, groups...)
}

// Accept lets partitions go on past a Trimmed, Foreign or Diverged fault, or calls off a reseed. It leaves
// other faults as they are.
func Accept(ctx context.Context, l *ledger.Ledger, who string, partitions []kafka.Partition) error {
	return Amend(ctx, l, who, partitions, func(_ kafka.Partition, c *ledger.Copy) (*ledger.Copy, error) {
		if c == nil || c.Fault == nil {
			return c, nil
		}
		return accept(*c), nil
	})
}

func accept(c ledger.Copy) *ledger.Copy {
	p, offsets := resume(c), c.Fault.Offsets
	switch c.Fault.Cause {
	case ledger.Trimmed:
		if p.Done.Source < offsets.To {
			p.Lost = remember(p.Lost, offsetmap.Span{From: p.Done.Source, To: offsets.To})
			p.Done.Source, p.Epoch, p.SourceEnd = offsets.To, stream.NoEpoch, max(p.SourceEnd, offsets.To)
		}
	case ledger.Foreign:
		if p.Done.Target < offsets.To {
			p.setAside(offsetmap.Span{From: p.Done.Target, To: offsets.To})
		}
	case ledger.Diverged:
		// The copies of what the source lost are now records that only the target has.
		chunks, end := c.Map().Before(offsets.From)
		p.Series, p.Stored, p.recent = 0, chunks, nil
		p.SourceTails = slices.DeleteFunc(slices.Clone(p.SourceTails), func(t ledger.Tail) bool { return t.From >= offsets.From })
		p.Done.Source, p.Epoch, p.SourceEnd = offsets.From, stream.NoEpoch, offsets.From
		p.setAsideAllBut(end)
	case ledger.Reseeding:
		if c.Series == 0 {
			return nil
		}
	default:
		return &c
	}
	p.Fault = nil
	return p.current()
}

// setAsideAllBut makes tails of what the target has from an offset up to Done, but for the tails there.
func (p *progress) setAsideAllBut(from stream.Offset) {
	end, tails := p.Done.Target, p.TargetTails
	p.TargetTails = nil
	for _, t := range tails {
		if from < t.From {
			p.setAside(offsetmap.Span{From: from, To: t.From})
		}
		p.TargetTails, from = remember(p.TargetTails, t), max(from, t.To)
	}
	if from < end {
		p.setAside(offsetmap.Span{From: from, To: end})
	}
	p.Done.Target = end
}
