package stranded

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// maxKeys bounds the memory that the replay of a compacted partition takes, to about 500 MB.
const maxKeys = 5_000_000

// NewestByKey holds, for each stranded key of a compacted partition, when its newest value in the log
// was first written. A replayed value counts as of its origin.
type NewestByKey struct {
	committed moments
	// open has the same for each producer's open transaction, which counts until it aborts.
	open map[int64]moments
}

type moments map[[16]byte]moment

// NewNewestByKey expects no key yet.
func NewNewestByKey() NewestByKey { return NewestByKey{make(moments), make(map[int64]moments)} }

func (ms moments) note(key [16]byte, m moment) {
	if m.after(ms[key]) {
		ms[key] = m
	}
}

type moment struct {
	epoch  stream.Epoch
	offset stream.Offset
}

func (m moment) after(other moment) bool {
	return cmp.Or(cmp.Compare(m.epoch, other.epoch), cmp.Compare(m.offset, other.offset)) > 0
}

// Digest stands for a key in memory.
func Digest(key []byte) [16]byte {
	sum := sha256.Sum256(key)
	return [16]byte(sum[:16])
}

// Expect takes a stranded record. All come before the log is observed.
func (keys NewestByKey) Expect(r Record) error {
	if r.Key != nil {
		keys.committed[Digest(r.Key)] = moment{}
	}
	if len(keys.committed) > maxKeys {
		return fmt.Errorf("there are more than %d keys to compare; export the records instead", maxKeys)
	}
	return nil
}

// Observe takes the next batch of a group's partition.
func (keys NewestByKey) Observe(h batch.Header, b []byte) error {
	if h.EndsTransaction() {
		for key, m := range keys.open[h.ProducerID] {
			if h.Ending.Commit {
				keys.committed.note(key, m)
			}
		}
		delete(keys.open, h.ProducerID)
		return nil
	} else if len(keys.committed) == 0 {
		return nil
	}
	into := keys.committed
	if h.Transactional() {
		if keys.open[h.ProducerID] == nil {
			keys.open[h.ProducerID] = make(moments)
		}
		into = keys.open[h.ProducerID]
	}
	return batch.Records(b, func(r batch.Record) error {
		written := moment{h.Epoch, r.Offset}
		if origin, ok := OriginOf(r); ok && IsOwn(h.ProducerID) {
			written = origin.written()
		}
		keys.see(into, r.Key, written)
		return nil
	})
}

// ObserveInPair takes a committed record of a pair's partition. If it is in a tail, it counts as of the
// term in which that was found. Any other but a copy is newer than all that is stranded.
func (keys NewestByKey) ObserveInPair(r batch.Record, inTail bool, foundIn stream.Term) {
	written := moment{math.MaxInt32, r.Offset}
	if origin, ok := OriginOf(r); ok && origin.FoundIn != 0 {
		written = origin.written()
	} else if inTail {
		written.epoch = stream.Epoch(foundIn)
	}
	keys.see(keys.committed, r.Key, written)
}

func (keys NewestByKey) see(into moments, key []byte, written moment) {
	sum := Digest(key)
	if _, stranded := keys.committed[sum]; stranded && key != nil {
		into.note(sum, written)
	}
}

// written orders stranded records. A pair's epochs are each cluster's own, so there the term stands in.
func (r Record) written() moment {
	if r.TopicID != (stream.TopicID{}) {
		return moment{stream.Epoch(r.FoundIn), r.Offset}
	}
	return moment{r.Epoch, r.Offset}
}

// Outdate reports whether the log has a newer value of a stranded record's key.
func (keys NewestByKey) Outdate(r Record) bool {
	if len(keys.committed) == 0 || r.Key == nil {
		return false
	}
	key, written := Digest(r.Key), r.written()
	for _, open := range keys.open {
		if open[key].after(written) {
			return true
		}
	}
	return keys.committed[key].after(written)
}
