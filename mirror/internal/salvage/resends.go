package salvage

import (
	"math"
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

// advance wraps from the largest int32 to 0, as sequences do.
func advance(sequence, by int32) int32 { return (sequence + by) & math.MaxInt32 }

// reaches reports whether a sequence is another, or in the half of the circle that follows it.
func reaches(sequence, other int32) bool { return advance(sequence, -other) <= math.MaxInt32/2 }

// resends tells which stranded records their producers have sent again. A producer that never had a
// batch acknowledged sends it to the new leader under the same id, epoch and sequences.
type resends struct {
	// awaited holds each producer that may yet send some again, by id.
	awaited map[int64]lastSent
	// again has an entry for every producer of a stranded record.
	again map[stranded.Producer][]sequences
	// undecided has the timestamps of such records. A forced promotion may set a coordinator back, so that
	// it gives their producer's epoch again, and their sequences go to other records.
	undecided map[sent]int64
	// end is that of the last batch that repeated any.
	end stream.Offset
}

type lastSent struct {
	epoch    int16
	sequence int32
}

type sent struct {
	stranded.Producer
	sequence int32
}

type sequences struct{ first, count int32 }

func newResends() *resends {
	return &resends{awaited: make(map[int64]lastSent), again: make(map[stranded.Producer][]sequences), undecided: make(map[sent]int64)}
}

// expect takes the stranded records, in order, before any batch is observed.
func (s *resends) expect(r stranded.Record) {
	if r.Sender.ID >= 0 {
		s.awaited[r.Sender.ID], s.again[r.Sender] = lastSent{r.Sender.Epoch, r.Sequence}, nil
	}
	if r.Outcome == stranded.Undecided {
		s.undecided[sent{r.Sender, r.Sequence}] = r.Timestamp
	}
}

// observe takes the batches that follow the gap, in order.
func (s *resends) observe(h batch.Header) {
	last, awaited := s.awaited[h.ProducerID]
	if !awaited || h.EndsTransaction() && h.ProducerEpoch <= last.epoch {
		return
	}
	// A batch that compaction has thinned still says which sequences it had.
	sender, count := stranded.Producer{ID: h.ProducerID, Epoch: h.ProducerEpoch}, h.LastOffsetDelta+1
	timestamp, undecided := s.undecided[sent{sender, h.BaseSequence}]
	if (!undecided || timestamp == h.FirstTimestamp) &&
		(h.ProducerEpoch < last.epoch || (h.ProducerEpoch == last.epoch && reaches(last.sequence, h.BaseSequence))) {
		s.note(sender, sequences{h.BaseSequence, count})
		s.end = h.End()
	}
	// A producer never goes back, so once it is past its last stranded record, all is known.
	if h.ProducerEpoch > last.epoch || (h.ProducerEpoch == last.epoch && reaches(advance(h.BaseSequence, count-1), last.sequence)) {
		delete(s.awaited, h.ProducerID)
	}
}

func (s *resends) note(p stranded.Producer, more sequences) {
	known, expected := s.again[p]
	switch n := len(known); {
	case !expected:
	case n > 0 && advance(known[n-1].first, known[n-1].count) == more.first && known[n-1].count < math.MaxInt32-more.count:
		known[n-1].count += more.count
	default:
		s.again[p] = append(known, more)
	}
}

func (s *resends) has(r stranded.Record) bool {
	return slices.ContainsFunc(s.again[r.Sender], func(again sequences) bool { return advance(r.Sequence, -again.first) < again.count })
}
