package lane

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// Nothing more is fetched for a partition, or for its lane, that has so much waiting.
	maxQueuedBytes     = 1 << 20
	maxLaneQueuedBytes = 16 << 20
	// Nor for one with so many pieces, so that tiny batches gather in the source, and can be joined.
	maxQueuedPieces = minCrowd
	// A fetch waits longWait for a record, or shortWait if it leaves out a partition that will soon want one.
	longWait  = 500 * time.Millisecond
	shortWait = 10 * time.Millisecond
)

// catch is the outcome of a fetch for one partition.
type catch struct {
	haul
	stable stream.Offset
	err    error
	// gone, if set, has the source's edges, which leave out the offset that was wanted.
	gone *offsetmap.Span
}

// startFetches keeps one fetch on its way to each of the source's leaders.
func (l *lane) startFetches() {
	queued := 0
	wanting, hurried := map[stream.BrokerID][]*partition{}, map[stream.BrokerID]bool{}
	for _, p := range l.order {
		queued += p.queued
		switch broker := p.source.Broker; {
		case l.fetching[broker] || p.fetching || !p.copying(l) || (p.draining && len(p.queue) > 0):
		case p.queued >= maxQueuedBytes, len(p.queue) >= maxQueuedPieces:
			hurried[broker] = true
		default:
			wanting[broker] = append(wanting[broker], p)
		}
	}
	if queued >= maxLaneQueuedBytes {
		return
	}
	for broker, whose := range wanting {
		// A broker fills its answer from the first partitions, so each gets its turn to be first.
		first := rand.N(len(whose))
		whose = slices.Concat(whose[first:], whose[:first])
		wants, wait := make([]kafka.Want, len(whose)), longWait
		for i, p := range whose {
			p.fetching, p.draining, wants[i] = true, false, kafka.Want{Address: p.source.Address, From: p.next, After: p.epoch}
		}
		if l.fetching[broker] = true; hurried[broker] {
			wait = shortWait
		}
		crowd := crowdAt(l.roundTrip)
		l.spawn(func(ctx context.Context) func() {
			catches := fetch(ctx, l.from, wait, crowd, wants)
			return func() {
				delete(l.fetching, broker)
				for i, p := range whose {
					p.fetching = false
					// A fetch by name could be of a new topic, which only a fresh layout rules out.
					if p.next == wants[i].From && p.copying(l) && l.source.fresh() {
						l.fetched(p, catches[i])
					}
				}
			}
		})
	}
}

func fetch(ctx context.Context, c *kafka.Cluster, wait time.Duration, crowd int, wants []kafka.Want) []catch {
	catches := make([]catch, len(wants))
	var outside []kafka.Partition
	for i, f := range c.Fetch(ctx, kafka.Stable, wait, wants...) {
		catch := &catches[i]
		switch catch.stable, catch.err = f.Stable, f.Err; {
		case errors.Is(f.Err, kerr.OffsetOutOfRange):
			outside = append(outside, wants[i].Partition)
		case f.Err != nil:
		case f.Diverged != nil:
			catch.gone = &offsetmap.Span{To: min(*f.Diverged, wants[i].From-1)}
		default:
			catch.haul, catch.err = cut(wants[i], f, crowd)
		}
	}
	starts, ends := c.Offsets(ctx, kafka.Start, outside...), c.Offsets(ctx, kafka.End, outside...)
	for i, w := range wants {
		start, asked := starts[w.Partition]
		end := ends[w.Partition]
		if asked && cmp.Or(start.Err, end.Err) == nil && (w.From < start.Offset || w.From > end.Offset) {
			catches[i].gone = &offsetmap.Span{From: start.Offset, To: end.Offset}
		}
	}
	return catches
}

func (l *lane) fetched(p *partition, c catch) {
	switch {
	case (c.gone != nil || c.err != nil) && c.next <= p.next && len(p.queue) > 0:
		// What was fetched is copied first, so that a fault begins at Done.
		p.draining = true
		return
	case c.gone != nil && p.next < c.gone.From:
		p.stop(trimmed(p.Partition, offsetmap.Span{From: p.next, To: c.gone.From}))
		return
	case c.gone != nil:
		p.stop(diverged(p.Partition, offsetmap.Span{From: c.gone.To, To: p.next}))
		return
	case c.err != nil && c.next <= p.next:
		p.fail(l, c.err, unreadable(p.next, c.err))
		return
	}
	for _, piece := range c.pieces {
		p.queue, p.queued = append(p.queue, piece), p.queued+len(piece.bytes)
	}
	p.next, p.epoch = c.next, c.epoch
	p.see(c.stable)
	p.catchUp()
	if p.mend(ledger.Unreadable, ledger.Trimmed); len(p.queue) == 0 {
		p.succeed(ledger.Refused)
		l.restartIf(p.doubt && p.next > p.Plan[0].From, "the source has compacted away a batch that is in doubt")
	}
}

// see takes a stable offset of the source.
func (p *partition) see(stable stream.Offset) {
	if stable > p.SourceEnd {
		p.SourceEnd, p.dirty = stable, true
	}
}
