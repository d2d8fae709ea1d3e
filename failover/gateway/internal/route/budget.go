package route

import (
	"context"
	"math/bits"
	"sync/atomic"

	buffers "github.com/libp2p/go-buffer-pool"
	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/internal/wire"
)

const (
	// maxRecordBytes is the budget for fetched records, until their client has them.
	maxRecordBytes = 128 << 20
	// maxAnswerBytes is the budget for other answers, until they are decoded.
	maxAnswerBytes = 32 << 20
)

// budget bounds the bytes of large answers. One that finds no room stays unread, and its stream holds the broker back.
type budget struct {
	size          int64
	free          *semaphore.Weighted
	used, waiting atomic.Int64
}

func newBudget(size int64) *budget { return &budget{size: size, free: semaphore.NewWeighted(size)} }

// spent reports whether an answer waits for room.
func (b *budget) spent() bool { return b.waiting.Load() > 0 }

func (b *budget) tight() bool { return b.used.Load() > b.size/2 }

// room holds one answer.
type room struct {
	bytes   []byte
	of      *budget
	charged int64
	reused  bool
}

// take lets a small answer pass for nothing, and one that exceeds the budget pass alone. With reuse, the bytes must not
// be touched after the release.
func (b *budget) take(ctx context.Context, size int, reuse bool) (*room, error) {
	r := &room{of: b}
	if size > wire.SmallBytes {
		if r.reused, r.charged = reuse, int64(size); reuse {
			r.charged = 1 << bits.Len(uint(size-1))
		}
		if r.charged = min(r.charged, b.size); !b.free.TryAcquire(r.charged) {
			b.waiting.Add(1)
			defer b.waiting.Add(-1)
			if err := b.free.Acquire(ctx, r.charged); err != nil {
				return nil, err
			}
		}
		b.used.Add(r.charged)
	}
	if r.reused {
		r.bytes = buffers.Get(size)
	} else {
		r.bytes = make([]byte, size)
	}
	return r, nil
}

// release is called at most once. A nil room holds nothing.
func (r *room) release() {
	if r == nil || r.charged == 0 {
		return
	}
	if r.reused {
		buffers.Put(r.bytes)
	}
	r.of.used.Add(-r.charged)
	r.of.free.Release(r.charged)
}
