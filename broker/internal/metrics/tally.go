package metrics

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

// Tally is a share of the counters that every request adds to. It is safe for concurrent use.
type Tally struct {
	broker *Broker

	records, bytes, fetched, reread atomic.Uint64
	ack, localCommit, standbyWait   histogram

	apis [kmsg.MaxKey + 1]struct {
		answered   histogram
		unanswered atomic.Uint64
	}
}

// Answered counts a request, the batches that it acknowledges, and the errors in its answer.
func (t *Tally) Answered(resp kmsg.Response, took time.Duration, acks int) {
	if Off.Load() {
		return
	}
	key := resp.Key()
	if t.apis[key].answered.observe(took, 1); acks > 0 {
		t.ack.observe(took, uint64(acks))
	}
	if !flawless(resp) {
		eachError(resp, func(code int16) { t.broker.Refused(key, code) })
	}
}

// Forwarded is Answered for one batch from a gateway, but for its error. first says that it stands for its request.
func (t *Tally) Forwarded(took time.Duration, first, acked bool) {
	if Off.Load() {
		return
	}
	if first {
		t.apis[kmsg.Produce].answered.observe(took, 1)
	}
	if acked {
		t.ack.observe(took, 1)
	}
}

// Unanswered counts a request that gets no answer, of an API that the broker serves.
func (t *Tally) Unanswered(key int16) { t.apis[key].unanswered.Add(1) }

// Produced counts a batch that was acknowledged, or appended for a producer that wants no ack.
func (t *Tally) Produced(records int32, bytes int) {
	if !Off.Load() {
		t.records.Add(uint64(records))
		t.bytes.Add(uint64(bytes))
	}
}

// Shown takes the two waits of a batch that has become visible.
func (t *Tally) Shown(localCommit, standbyWait time.Duration) {
	t.localCommit.observe(localCommit, 1)
	t.standbyWait.observe(standbyWait, 1)
}

// Fetched counts batches that are sent to a consumer. Their offsets must not span a gap.
func (t *Tally) Fetched(to Reader, p stream.Partition, base, end stream.Offset, bytes int) {
	t.fetched.Add(uint64(bytes))
	if again := t.broker.sent.add(to, p, base, end); again > 0 {
		t.reread.Add(uint64(again))
	}
}
