package tier

import (
	"context"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/stream"
)

// OffsetForTime finds the first record of a span whose timestamp is at least the given one. It downloads only
// blocks that have such a record. Like MaxTimestamp it waits for them, and returns ErrPending if ctx ends first.
func (s *Shelf) OffsetForTime(ctx context.Context, h stream.History, within log.Span, timestamp int64) (first log.Found, found bool, err error) {
	err = s.search(ctx, h, within,
		func(largest int64, _ bool) bool { return !found && largest >= timestamp },
		func(c *log.Chunk, part log.Span) error {
			return c.Records(part, timestamp, func(r log.Found) bool {
				if found = r.Timestamp >= timestamp; found {
					first = r
				}
				return !found
			})
		})
	return first, found, err
}

// MaxTimestamp is the largest of a span, or least if that is larger.
func (s *Shelf) MaxTimestamp(ctx context.Context, h stream.History, within log.Span, least int64) (int64, error) {
	err := s.search(ctx, h, within,
		func(largest int64, whole bool) bool {
			if whole {
				least = max(least, largest)
			}
			return largest > least
		},
		func(c *log.Chunk, part log.Span) error {
			return c.Records(part, least, func(r log.Found) bool {
				least = max(least, r.Timestamp)
				return true
			})
		})
	return least, err
}

// search visits the blocks of a span in order. enter is asked about each object and then each of its blocks,
// with its largest timestamp and whether all of it is within the span.
func (s *Shelf) search(ctx context.Context, h stream.History, within log.Span, enter func(largest int64, whole bool) bool, visit func(*log.Chunk, log.Span) error) error {
	return s.Await(ctx, func() error {
		for within.Base < within.End {
			p, err := s.locate(h, within)
			if err != nil {
				return err
			}
			if !enter(p.of.MaxTimestamp, p.Span == p.of.Span) {
				within.Base = p.End
				continue
			}
			c, err := s.contents(p.of)
			if err != nil {
				return err
			}
			for i := blockAt(c, p.Base); within.Base < p.End; i++ {
				b := c.Blocks[i]
				part := log.Span{Base: within.Base, End: min(b.End, p.End)}
				if enter(b.MaxTimestamp, part == b.Span) {
					if err := s.visit(blockOf(p.of, c, i), part, visit); err != nil {
						return err
					}
				}
				within.Base = part.End
			}
		}
		return nil
	})
}

func (s *Shelf) visit(block part, within log.Span, visit func(*log.Chunk, log.Span) error) error {
	e, err := s.pin(block)
	if err != nil {
		return err
	}
	defer s.t.cache.unpin(e, true)
	s.t.searches <- struct{}{}
	defer func() { <-s.t.searches }()
	return failure(visit(e.value.(*log.Chunk), within))
}
