package tier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// readAhead is how many blocks are downloaded beyond the one that is being read.
	readAhead = 4
	// roomEvery is how often a read looks for room in a cache that has none.
	roomEvery = 100 * time.Millisecond
)

// part is bytes of an object, and how to verify them and make them a value for the cache.
type part struct {
	of             log.Object
	position, size int64
	decode         func([]byte) (any, error)
}

func (s *Shelf) summaryOf(o log.Object) part {
	return part{o, o.Bytes, o.SummaryBytes, func(b []byte) (any, error) { return o.Open(s.partition, b) }}
}

func blockOf(o log.Object, c *log.Contents, i int) part {
	return part{o, c.Blocks[i].Position, c.Blocks[i].Bytes, func(b []byte) (any, error) { return c.Load(i, b) }}
}

func (s *Shelf) keyOf(p part) string {
	return s.prefix + p.of.Name() + "@" + strconv.FormatInt(p.position, 10)
}

// pin returns a part's entry, or else sees to it that the shelf is woken.
func (s *Shelf) pin(p part) (*entry, error) {
	e, fresh, err := s.t.cache.pin(s.keyOf(p), p.size, s)
	if fresh {
		s.load(e, p)
	} else if e == nil {
		s.wakeAfter(roomEvery)
	}
	return e, err
}

func (s *Shelf) load(e *entry, p part) {
	s.t.download(func(ctx context.Context) {
		var value any
		key, data := s.prefix+p.of.Name(), make([]byte, p.size)
		err := s.t.cfg.Store.Get(ctx, key, p.position, data)
		switch {
		case err == nil:
			s.t.cfg.Metrics.Downloaded.Add(float64(p.size))
			if value, err = p.decode(data); err != nil {
				err = fmt.Errorf("object %s: %w", key, err)
			}
		case errors.Is(err, objects.ErrNotFound):
			// It has expired, or another has its records. If neither, the next read finds them missing.
			s.revise(func(all []log.Object) []log.Object {
				return slices.DeleteFunc(all, func(o log.Object) bool { return o == p.of })
			})
			s.t.cache.fill(e, nil, failure(err))
			return
		case errors.Is(err, objects.ErrShort):
			err = fmt.Errorf("%w: %w", log.ErrCorrupt, err)
		}
		s.t.cache.fill(e, value, failure(s.t.note(metrics.StoreGet, err)))
	})
}

func (s *Shelf) contents(o log.Object) (*log.Contents, error) {
	e, err := s.pin(s.summaryOf(o))
	if err != nil {
		return nil, err
	}
	defer s.t.cache.unpin(e, false)
	return e.value.(*log.Contents), nil
}

func blockAt(c *log.Contents, offset stream.Offset) int {
	return sort.Search(len(c.Blocks), func(i int) bool { return c.Blocks[i].End > offset })
}

// Read is a log's Read, of the offloaded records of the log that has this history. It never waits: the
// error is ErrPending, or wraps ErrFailed. Every byte has been verified.
func (s *Shelf) Read(h stream.History, from, limit stream.Offset, maxBytes int) (found log.Range, err error) {
	defer func() {
		if errors.Is(err, ErrFailed) {
			s.wakeAfter(retryAfter)
		}
	}()
	p, err := s.locate(h, log.Span{Base: from, End: h.End})
	if err != nil {
		return found, err
	}
	c, err := s.contents(p.of)
	if err != nil {
		return found, err
	}
	i := blockAt(c, from)
	e, err := s.pin(blockOf(p.of, c, i))
	if !errors.Is(err, ErrFailed) {
		s.lookAhead(h, p, c, i+1)
	}
	if err != nil {
		return found, err
	}
	finished := false
	found, err = e.value.(*log.Chunk).Read(from, min(limit, p.End), maxBytes, func() { s.t.cache.unpin(e, finished) })
	finished = found.End() == min(c.Blocks[i].End, p.End)
	return found, failure(err)
}

// lookAhead downloads what a reader who goes on will want, as far as the next object's summary.
func (s *Shelf) lookAhead(h stream.History, p piece, c *log.Contents, next int) {
	expect := func(p part) {
		if e := s.t.cache.expect(s.keyOf(p), p.size); e != nil {
			s.load(e, p)
		}
	}
	for i := next; i < next+readAhead; i++ {
		if i == len(c.Blocks) || c.Blocks[i].Base >= p.End {
			catalog, _ := s.known()
			if after, found := catalog.find(h, log.Span{Base: p.End, End: h.End}); found {
				expect(s.summaryOf(after.of))
			}
			return
		}
		expect(blockOf(p.of, c, i))
	}
}
