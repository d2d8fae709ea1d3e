package lane

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
)

const (
	surveyEvery = time.Second
	// staleAfter is the age at which a layout no longer vouches for a topic's id.
	staleAfter = 5 * time.Second
)

// Survey keeps asking both clusters about the mirrored topics, for all of a worker's lanes.
type Survey struct {
	pair           ledger.Pair
	source, target side
}

type side struct {
	layout atomic.Pointer[layout]
	edges  atomic.Pointer[edges]
	hurry  chan struct{}
}

// layout is the last that a cluster gave, with the error of any later try.
type layout struct {
	kafka.Layout
	err error
}

func (l *layout) fresh() bool { return time.Since(l.Asked) < staleAfter }

// edges are the logs' ends, stable in the source, and the target's starts.
type edges struct {
	asked        time.Time
	starts, ends map[kafka.Partition]kafka.Listed
}

// NewSurvey knows nothing until it is Run.
func NewSurvey(pair ledger.Pair) *Survey {
	s := &Survey{pair: pair}
	for _, side := range []*side{&s.source, &s.target} {
		side.hurry = make(chan struct{}, 1)
		side.layout.Store(&layout{})
		side.edges.Store(&edges{})
	}
	return s
}

// Run works until ctx ends. Nothing that it asks waits for anything else, so a dead broker delays little.
func (s *Survey) Run(ctx context.Context) error {
	var asking sync.WaitGroup
	asking.Go(func() { s.follow(ctx, &s.source, s.pair.Source.Cluster) })
	asking.Go(func() { s.follow(ctx, &s.target, s.pair.Target.Cluster) })
	asking.Go(func() {
		for kafka.Pause(ctx, surveyEvery) {
			s.source.edges.Store(&edges{asked: time.Now(), ends: s.pair.Source.Offsets(ctx, kafka.Stable, s.source.led()...)})
		}
	})
	asking.Go(func() {
		for target := s.pair.Target; kafka.Pause(ctx, surveyEvery); {
			all := s.target.led()
			s.target.edges.Store(&edges{time.Now(), target.Offsets(ctx, kafka.Start, all...), target.Offsets(ctx, kafka.End, all...)})
		}
	})
	asking.Wait()
	return nil
}

// hurry has both layouts asked for again soon.
func (s *Survey) hurry() {
	for _, side := range []*side{&s.source, &s.target} {
		select {
		case side.hurry <- struct{}{}:
		default:
		}
	}
}

func (s *Survey) follow(ctx context.Context, side *side, c *kafka.Cluster) {
	for {
		next, err := c.Layout(ctx, s.topics(side == &s.source)...)
		if err != nil {
			next = side.layout.Load().Layout
		}
		side.layout.Store(&layout{next, err})
		if !kafka.Pause(ctx, kafka.RetryAfter) {
			return
		}
		select {
		case <-ctx.Done():
		case <-side.hurry:
		case <-time.After(surveyEvery):
		}
	}
}

// topics are those of the notes and the heads, by the source's names or the target's.
func (s *Survey) topics(ofSource bool) (names []string) {
	// The lanes report a ledger that cannot be read.
	notes, _ := ledger.Topics.All(s.pair.Target)
	heads, _ := s.pair.Target.Heads()
	sources := map[string]string{}
	for _, h := range heads {
		sources[h.Topic] = h.Source
	}
	for name, note := range notes {
		sources[name] = note.Source
	}
	for name, source := range sources {
		if ofSource {
			name = source
		}
		names = append(names, name)
	}
	return names
}

// led lists the partitions that have a leader.
func (s *side) led() (all []kafka.Partition) {
	for name, t := range s.layout.Load().Topics {
		for i, leader := range t.Leaders {
			if leader.Broker >= 0 {
				all = append(all, kafka.Partition{Topic: name, Index: int32(i)})
			}
		}
	}
	return all
}
