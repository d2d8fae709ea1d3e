package replica

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/checksum"
)

var errAnswerFull = errors.New("the answer is full")

// keySummer gathers one answer by key.
type keySummer struct {
	q      checksum.Question
	answer checksum.Answer
	// records and expanded count what has been read, in the share or not.
	records, expanded int
	scratch           []byte
}

// sumKeys lists the records that a read_committed consumer would get, so the answer does not depend on
// whether compaction has yet taken them out of their transactions.
func (r *replica) sumKeys(q checksum.Question, of checksum.Log) (checksum.Answer, error) {
	s := keySummer{q: q, answer: checksum.Answer{End: q.From}}
	bounds := Bounds{Start: of.Start, Stable: of.Stable, End: of.Committed}
	var err error
	for err == nil && s.answer.End < q.To {
		err = s.readOn(r, bounds)
	}
	if err != nil && !errors.Is(err, errAnswerFull) {
		return s.answer, err
	}
	sum := sha256.Sum256(s.answer.Entries)
	if s.answer.Sum = hex.EncodeToString(sum[:]); !q.List {
		s.answer.Entries = nil
	}
	return s.answer, nil
}

func (s *keySummer) readOn(r *replica, bounds Bounds) error {
	found, aborted, err := r.readCommitted(bounds, s.answer.End, frameBytes)
	if err != nil {
		return err
	}
	defer found.Close()
	batches, err := found.Bytes()
	if err == nil && len(batches) == 0 {
		s.answer.End = s.q.To // Only a filler can reach across the stable offset.
	}
	for err == nil && len(batches) > 0 && s.answer.End < s.q.To {
		var h batch.Header
		if h, err = batch.Check(batches); err != nil {
			return err
		}
		if s.answer.Bytes >= checksum.MaxBytes {
			return errAnswerFull
		}
		covers := func(a log.Aborted) bool {
			return a.ProducerID == h.ProducerID && a.First <= h.Base && h.Base < a.Marker
		}
		if h.Records > 0 && !h.EndsTransaction() && (!h.Transactional() || !slices.ContainsFunc(aborted, covers)) {
			err = batch.Records(batches, func(r batch.Record) error { return s.add(h, r) })
		}
		if s.answer.Bytes += int64(h.Size); err == nil {
			s.answer.End, batches = min(h.End(), s.q.To), batches[h.Size:]
		}
	}
	return err
}

func (s *keySummer) add(h batch.Header, r batch.Record) error {
	if r.Offset < s.answer.End || r.Offset >= s.q.To {
		return nil
	}
	if s.records == checksum.MaxEntries || s.expanded >= checksum.MaxBytes {
		s.answer.End = r.Offset
		return errAnswerFull
	}
	s.records, s.expanded = s.records+1, s.expanded+len(r.Key)+len(r.Value)+r.Headers.Size()

	b := appendField(s.scratch[:0], r.Key)
	if r.Key == nil {
		b = binary.AppendVarint(b, int64(r.Offset))
	}
	key := sha256.Sum256(b)
	if e := (checksum.Entry{Key: checksum.Key(key[:]), Offset: r.Offset, Void: r.Key == nil || r.Value == nil}); s.q.Keys.Has(e.Key) {
		for _, n := range [...]int64{int64(h.Epoch), h.ProducerID, int64(h.ProducerEpoch), r.Timestamp} {
			b = binary.AppendVarint(b, n)
		}
		b = appendField(b, r.Value)
		for name, value := range r.Headers.All() {
			b = appendField(appendField(b, []byte(name)), value)
		}
		sum := sha256.Sum256(b)
		e.Sum = binary.BigEndian.Uint64(sum[:])
		s.answer.Entries = s.answer.Entries.With(e)
	}
	s.scratch = b
	return nil
}

func appendField(b, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(b, -1)
	}
	return append(binary.AppendVarint(b, int64(len(field))), field...)
}
