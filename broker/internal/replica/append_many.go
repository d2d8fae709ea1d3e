package replica

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// ErrMustWait says that nothing was appended, because [Leader.Produce] would have waited.
var ErrMustWait = errors.New("the batch must wait")

// Produced is a validated batch for [Leader.ProduceAll], which sets Span and Err as Produce returns them.
type Produced struct {
	Header  batch.Header
	Records []byte
	Span    log.Span
	Err     error
}

// ProduceAll is Produce for batches of different connections, with one write and one step for as many
// as it can. It never waits, and goes on after a batch that it refuses. scratch is a buffer to use again.
func (l *Leader) ProduceAll(batches []*Produced, scratch *[]byte) {
	r := l.r
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.m.now()
	// joined have passed every check. They are of different producers, and none is part of a transaction,
	// so that none's check depends on another's append.
	joined, records := make([]*Produced, 0, len(batches)), int64(0)
	write := func() {
		l.writeLocked(joined, scratch, now)
		joined, records = joined[:0], 0
	}
	for _, o := range batches {
		h := o.Header
		if len(joined) > 0 {
			again := h.ProducerID >= 0 && slices.ContainsFunc(joined, func(j *Produced) bool { return j.Header.ProducerID == h.ProducerID })
			// Room takes more than the bound for one large batch, which may pass it.
			together := records + int64(h.Records)
			if again || h.Transactional() || together > min(r.copy.Topic.MaxStranded, maxJoinedRecords) || !l.fitsLocked(int32(together), now) {
				write()
			}
		}
		var duplicate bool
		if len(joined) == 0 && !l.fitsLocked(h.Records, now) {
			o.Err = ErrMustWait
		} else if l.state.Closing() {
			o.Err = kerr.NotLeaderForPartition
		} else if o.Span, duplicate, o.Err = l.checkLocked(h, log.Unverified); duplicate {
			r.m.cfg.Metrics.Retried()
		} else if o.Err == nil {
			if joined, records = append(joined, o), records+int64(h.Records); h.Transactional() {
				write()
			}
		}
	}
	write()
}

// maxJoinedRecords keeps a sum of batches' counts within an int32.
const maxJoinedRecords = 1 << 30

// writeLocked appends all of the batches, or none.
func (l *Leader) writeLocked(joined []*Produced, scratch *[]byte, now decide.Tick) {
	if len(joined) == 0 {
		return
	}
	end, all := l.r.log.End(), joined[0].Records
	for _, o := range joined {
		batch.Stamp(o.Records, end, l.epoch)
		o.Span = log.Span{Base: end, End: end + stream.Offset(o.Header.LastOffsetDelta) + 1}
		end = o.Span.End
	}
	if len(joined) > 1 {
		all = (*scratch)[:0]
		for _, o := range joined {
			all = append(all, o.Records...)
		}
		*scratch = all
	}
	err := error(kerr.NotEnoughReplicas)
	if l.state.Writable(now) {
		err = storageError(l.grownLocked(l.r.log.Append(all), joined[0].Header.Transactional()))
	}
	for _, o := range joined {
		if o.Err = err; err != nil {
			o.Span = log.Span{}
		} else {
			l.timing.add(o.Span.End, now)
		}
	}
}
