package tier

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/stream"
)

// Shelf is one partition's objects, as one replica knows them. It lists them when it first needs to.
type Shelf struct {
	t         *Tier
	partition stream.Partition
	prefix    string
	wake      func()

	// revising is held through a listing, so that its result undoes no later change to the catalog.
	revising sync.Mutex
	steward  steward

	mu       sync.Mutex
	catalog  catalog
	listedAt time.Time
	// listing is set while a read waits for one. missed is why that did not help, as of missedAt.
	listing  bool
	missed   error
	missedAt time.Time
	// change is closed at the next wake, and waking is set while a timer will cause one.
	change   chan struct{}
	waking   bool
	standing Standing
	// confirming is set during a listing for Confirm, and the next waits for confirmAt.
	confirming   bool
	confirmAt    time.Time
	confirmPause time.Duration
}

// Shelf makes no request. wake is called, under no lock, when a read that gave nothing is worth repeating.
func (t *Tier) Shelf(p stream.Partition, wake func()) *Shelf {
	return &Shelf{t: t, partition: p, prefix: t.prefix(p), wake: wake, change: make(chan struct{})}
}

func (s *Shelf) known() (c catalog, listedAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.catalog, s.listedAt
}

// list passes over the names that it does not know, which a later release may have written.
func (s *Shelf) list(ctx context.Context) error {
	s.revising.Lock()
	defer s.revising.Unlock()
	listed, err := s.t.list(ctx, s.prefix)
	if err != nil {
		return err
	}
	var all []log.Object
	for _, l := range listed {
		if o, ok := log.ParseObject(strings.TrimPrefix(l.Key, s.prefix), l.Size); ok {
			all = append(all, o)
		}
	}
	c := newCatalog(all)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catalog, s.listedAt = c, time.Now()
	return nil
}

// revise follows a change that this shelf has made to the store.
func (s *Shelf) revise(change func([]log.Object) []log.Object) {
	s.revising.Lock()
	defer s.revising.Unlock()
	c, _ := s.known()
	c = newCatalog(change(c.all()))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catalog = c
}

// locate finds the piece that begins at a span's base. If it knows none, it lists the objects again.
func (s *Shelf) locate(h stream.History, within log.Span) (piece, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, found := s.catalog.find(h, within)
	switch {
	case found:
		return p, nil
	case s.missed != nil && time.Since(s.missedAt) < retryAfter:
		return p, s.missed
	case !s.listing:
		s.listing = true
		s.t.download(func(ctx context.Context) { s.lookFor(ctx, h, within) })
	}
	return p, ErrPending
}

func (s *Shelf) lookFor(ctx context.Context, h stream.History, within log.Span) {
	err := s.list(ctx)
	s.mu.Lock()
	if _, found := s.catalog.find(h, within); !found && err == nil {
		err = fmt.Errorf("%w: no object under %s has offset %d of epoch %d", log.ErrCorrupt, s.prefix, within.Base, h.At(within.Base))
	}
	s.listing, s.missed, s.missedAt = false, failure(err), time.Now()
	s.mu.Unlock()
	s.changed()
}

func failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrFailed, err)
}

func (s *Shelf) changed() {
	s.mu.Lock()
	close(s.change)
	s.change = make(chan struct{})
	s.mu.Unlock()
	s.wake()
}

func (s *Shelf) wakeAfter(pause time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waking {
		return
	}
	s.waking = true
	time.AfterFunc(pause, func() {
		s.mu.Lock()
		s.waking = false
		s.mu.Unlock()
		s.changed()
	})
}

// Await repeats a read of this shelf for as long as it is pending. That is still its error if ctx ends first.
func (s *Shelf) Await(ctx context.Context, read func() error) error {
	for {
		s.mu.Lock()
		change := s.change
		s.mu.Unlock()
		err := read()
		if !errors.Is(err, ErrPending) {
			return err
		}
		select {
		case <-change:
		case <-ctx.Done():
			return err
		case <-s.t.ctx.Done():
			return err
		}
	}
}
