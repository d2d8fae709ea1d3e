package verify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

const (
	// busyPause is the wait for a broker that is busy with someone else's checksums.
	busyPause = 20 * time.Millisecond
	// tieredSumLimit outlasts a broker's own patience with its object store, for each block of one sum.
	tieredSumLimit = 2 * time.Minute
)

// summer is a broker, with this verifier's calls to it.
type summer struct {
	regions.Broker
	as    *trust.Identity
	calls chan struct{}
	// silent is set once a call of this round has timed out. Each partition would otherwise wait in turn.
	silent atomic.Bool
	// tiered is set once it has described a log whose sums may wait for the object store.
	tiered atomic.Bool
}

func newSummer(b regions.Broker, as *trust.Identity) *summer {
	return &summer{Broker: b, as: as, calls: make(chan struct{}, checksum.MaxCalls)}
}

func (s *summer) limit(q checksum.Question) time.Duration {
	if q.From < q.To && s.tiered.Load() {
		return tieredSumLimit
	}
	return askLimit
}

func (s *summer) ask(ctx context.Context, q checksum.Question) (answer checksum.Answer, err error) {
	s.calls <- struct{}{}
	defer func() { <-s.calls }()
	if s.silent.Load() {
		return answer, fmt.Errorf("%s has stopped answering", s.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, s.limit(q))
	defer cancel()
	for {
		err = serve.Ask(ctx, s.as, s.HTTP, checksum.Path, q, &answer)
		if refusal, ok := errors.AsType[*serve.Refusal](err); !ok || refusal.Status != http.StatusTooManyRequests {
			break
		}
		time.Sleep(busyPause)
	}
	switch {
	case err != nil:
		if ctx.Err() != nil {
			s.silent.Store(true)
		}
		return answer, fmt.Errorf("%s: %w", s.Name, err)
	case answer.Corrupt:
		return answer, corruptBatch{s.Name, answer.End}
	case answer.Trimmed:
		return answer, errChanged
	case q.From == q.To && answer.Log == nil, q.From < q.To && (answer.Sum == "" || answer.End <= q.From):
		return answer, fmt.Errorf("%s gave no checksum; run the same release everywhere", s.Name)
	case answer.Log != nil && answer.Log.Tiered:
		s.tiered.Store(true)
	}
	return answer, nil
}

type corruptBatch struct {
	broker string
	offset stream.Offset
}

func (c corruptBatch) Error() string {
	return fmt.Sprintf("%s cannot read its batch at offset %d", c.broker, c.offset)
}
