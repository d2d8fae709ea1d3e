package replica

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// storePatience is how long a checksum waits for one read of the object store.
const storePatience = 10 * time.Second

var errOtherLeader = errors.New("it does not lead the partition in that term and election")

// Checksum answers for a partition that this broker leads. It reads without the replica's mutex, so it
// holds up no append.
func (m *Manager) Checksum(q checksum.Question) (checksum.Answer, error) {
	r := m.existing(stream.Partition{Topic: q.Topic, Index: q.Index})
	if r == nil {
		return checksum.Answer{}, errOtherLeader
	}
	l, described, err := r.describe(decide.Seat{Term: q.Term, Fence: q.Fence})
	switch {
	case err != nil:
		return checksum.Answer{}, err
	case q.From == q.To:
		return checksum.Answer{Log: &described}, nil
	case q.From < 0 || q.From > q.To || q.To > described.Committed:
		return checksum.Answer{}, fmt.Errorf("it has committed offsets %d to %d, and was asked for %d to %d", described.Start, described.Committed, q.From, q.To)
	case q.From < described.Start:
		return checksum.Answer{Trimmed: true}, nil
	case q.Keys != nil && q.To > described.Stable:
		return checksum.Answer{}, fmt.Errorf("a transaction is open from offset %d, and it was asked for the keys up to %d", described.Stable, q.To)
	}
	var answer checksum.Answer
	if q.Keys != nil {
		answer, err = r.sumKeys(q, described)
	} else {
		answer, err = r.sum(q, described.Committed)
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return checksum.Answer{Trimmed: true}, l.still(nil)
	}
	if errors.Is(err, log.ErrCorrupt) {
		// That stands even if the repair has already ended the leadership.
		return checksum.Answer{End: answer.End, Corrupt: true}, nil
	}
	return answer, l.still(err)
}

func (r *replica) describe(seat decide.Seat) (*Leader, checksum.Log, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.observeLocked(); r.leader == nil || r.leader.state.Opening() || r.view.Seat(r.copy) != seat {
		return nil, checksum.Log{}, errOtherLeader
	}
	l := r.leader
	described := checksum.Log{Start: r.log.Start(), Committed: l.state.Committed(), History: r.log.History(), Gaps: r.log.Gaps(), Tiered: r.cleaning.Tiered}
	described.Stable = r.log.Stable(described.Committed)
	// Until then its log would pass for a shorter one, and so for one that has been compared in full.
	if _, inherited := described.History.EndOf(l.epoch - 1); l.active && described.Committed < inherited {
		return nil, checksum.Log{}, errors.New("it has yet to learn from its followers what is committed")
	}
	return l, described, nil
}

func (r *replica) sum(q checksum.Question, committed stream.Offset) (checksum.Answer, error) {
	answer, hash := checksum.Answer{End: q.From}, sha256.New()
	full := func() bool {
		return answer.End >= q.To || answer.Bytes >= checksum.MaxBytes || (q.Records && answer.Bytes > 0)
	}
	for !full() {
		batches, err := r.readToSum(answer.End, q.To, committed)
		for err == nil && len(batches) > 0 && !full() {
			var h batch.Header
			if h, err = batch.ParseHeader(batches); err != nil || h.Size > len(batches) {
				return answer, fmt.Errorf("the log changed at offset %d while it was read", answer.End)
			}
			summed := batches[:h.Size]
			if q.Records {
				// The rest of the header follows from all the records, and would hide which one differs.
				fmt.Fprintln(hash, h.Base, h.Epoch, h.ProducerID, h.ProducerEpoch, h.BaseSequence, h.FirstTimestamp)
				if summed, err = batch.FirstRecords(summed, int64(q.To-h.Base)); err != nil {
					return answer, fmt.Errorf("%w: %w", log.ErrCorrupt, err)
				}
			}
			hash.Write(summed)
			answer.Thinned, answer.Transactional = answer.Thinned || h.Thinned(), answer.Transactional || h.Transactional()
			answer.End, answer.Bytes, batches = h.End(), answer.Bytes+int64(h.Size), batches[h.Size:]
		}
		if err != nil {
			return answer, err
		}
	}
	answer.Sum = hex.EncodeToString(hash.Sum(nil))
	return answer, nil
}

// readToSum returns at least the batch that holds from, even if that ends above to.
func (r *replica) readToSum(from, to, committed stream.Offset) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	found, err := r.awaitRead(ctx, from, to, frameBytes)
	if err == nil && found.Len() == 0 {
		found, err = r.awaitRead(ctx, from, committed, 1)
	}
	defer found.Close()
	switch {
	case err != nil:
		return nil, err
	case found.Len() == 0:
		return nil, fmt.Errorf("the log was cut at offset %d while it was read", from)
	}
	return found.Bytes()
}
