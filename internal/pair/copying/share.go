package copying

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/lane"
)

const (
	// sessionTimeout is the least that Kafka allows by default. So long a dead worker's pages wait.
	sessionTimeout = 6 * time.Second
	heartbeatEvery = 500 * time.Millisecond
	// retakeAfter lets a worker that has lost a pen hear whether the page is still its own, and lets a
	// command that has taken the pen finish.
	retakeAfter = 2 * heartbeatEvery
	leaveLimit  = 2 * time.Second
)

// share works the pages of a ledger that a consumer group gives this worker, until ctx ends. The group
// only spreads the work: the pens keep it safe where two think that a page is theirs.
func share(ctx context.Context, l *ledger.Ledger, logger *slog.Logger, work func(context.Context, ledger.Page) error) error {
	h := holdings{work: work, logger: logger, held: map[ledger.Page]holding{}}
	release := func(_ context.Context, _ *kgo.Client, pages map[string][]int32) { h.release(pages[l.Topic()]) }
	member, err := kafka.Open(l.Endpoint,
		kgo.ConsumerGroup(l.Topic()), kgo.ConsumeTopics(l.Topic()), kgo.DisableAutoCommit(), kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatEvery), kgo.RebalanceTimeout(sessionTimeout),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, pages map[string][]int32) { h.take(ctx, pages[l.Topic()]) }),
		kgo.OnPartitionsRevoked(release), kgo.OnPartitionsLost(release))
	if err != nil {
		return err
	}
	defer member.Close()
	member.Client.PauseFetchTopics(l.Topic())
	for last := ""; ctx.Err() == nil; {
		if err := member.Client.PollFetches(ctx).Err(); err != nil && ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			logger.Warn("the workers' group cannot be joined", "group", l.Topic(), "cluster", l.Name, "reason", err)
		}
	}
	h.working.Wait()
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveLimit)
	defer cancel()
	// If that fails, the others take over when the session ends.
	_ = member.Client.LeaveGroupContext(leaving)
	return nil
}

type holdings struct {
	work    func(context.Context, ledger.Page) error
	logger  *slog.Logger
	mu      sync.Mutex
	held    map[ledger.Page]holding
	working sync.WaitGroup
}

type holding struct {
	stop context.CancelFunc
	done chan struct{}
}

func (h *holdings) take(ctx context.Context, pages []int32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, index := range pages {
		page := ledger.Page(index)
		if _, held := h.held[page]; held || ctx.Err() != nil || (page >= ledger.Lanes && page != ledger.Notes) {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		done := make(chan struct{})
		h.held[page] = holding{stop, done}
		h.working.Go(func() {
			defer close(done)
			h.keep(ctx, page)
		})
	}
}

func (h *holdings) keep(ctx context.Context, page ledger.Page) {
	for last := ""; ; {
		err, pause := h.work(ctx, page), retakeAfter
		switch {
		case err == nil || ctx.Err() != nil:
		case errors.Is(err, lane.ErrRestart):
			pause = kafka.RetryAfter
			h.logger.Info("taking a page again", "page", page, "reason", err)
		case kafka.Fenced(err):
		case err.Error() != last:
			last = err.Error()
			h.logger.Warn("a page of the ledger cannot be worked", "page", page, "reason", err)
		}
		if !kafka.Pause(ctx, pause) {
			return
		}
	}
}

// release returns once the pages' work has stopped.
func (h *holdings) release(pages []int32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var stopped []holding
	for _, index := range pages {
		if one, held := h.held[ledger.Page(index)]; held {
			one.stop()
			stopped = append(stopped, one)
			delete(h.held, ledger.Page(index))
		}
	}
	for _, one := range stopped {
		<-one.done
	}
}
