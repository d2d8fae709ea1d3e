package log

import (
	"errors"

	"github.com/holdfast/holdfast/internal/stream"
)

// A summary spares recovery and truncation the rereading of a segment's first bytes. It is written
// only once those are durable, and removed durably before any of them is replaced. It is not synced
// itself, because one that is missing or torn is rebuilt from the segment.
//
// Version 1, in an envelope. Epochs, producers, gaps and open transactions are those of the whole log up to its end.
//
//	| base offset 8 | end offset 8 | bytes covered 8 | first timestamp 8 | largest timestamp 8 |
//	| count 4 | index:     offset 8 | position 8 | largest timestamp before it 8 | ...
//	| count 4 | epochs:    epoch 4 | first offset 8 | ...
//	| count 4 | producers: id 8 | epoch 4 | timestamp 8 | marker | count 4 | batches | ...
//	                       marker: its end 8 | coordinator's epoch 4 | first undecided 8
//	                       batch: first sequence 4 | last sequence 4 | base 8 | end 8
//	| count 4 | gaps:      term 4 | from 8 | to 8 | unfinished 1 | ...
//	| end of the last transactional batch 8 |
//	| count 4 | open:      producer 8 | epoch 4 | first offset 8 | ...
//	| count 4 | aborted:   producer 8 | first offset 8 | marker 8 | stable offset after it 8 | ...
//	| offsets kept 8 |, only in a tiered log
const summaryMagic = "HFSM"

const (
	// sharingLogs is how many logs may each have Options.SummaryBytes that no summary covers. More share as much
	// between them, or a restart would reread all of ten thousand small ones.
	sharingLogs = 64
	// bytesPerIndexEntry is a few times what one takes in a summary.
	bytesPerIndexEntry = 128
)

// summary is one that is waiting to be written.
type summary struct {
	segment *segment
	covers  int64
	data    []byte
}

// summarise describes seg, where st is the log's state at seg's end.
func summarise(seg *segment, st *state) summary {
	e := newEnvelope(summaryMagic)
	e.offset(seg.base)
	e.offset(seg.end.offset)
	e.int64(seg.end.position)
	e.int64(seg.firstTimestamp)
	e.int64(seg.maxTimestamp)
	e.count(len(seg.index))
	for _, entry := range seg.index {
		e.offset(entry.offset)
		e.int64(entry.position)
		e.int64(entry.maxBefore)
	}
	e.count(len(st.history.Epochs))
	for _, start := range st.history.Epochs {
		e.int32(int32(start.Epoch))
		e.offset(start.Start)
	}
	st.producers.encode(&e)
	encodeGaps(&e, st.gaps)
	st.transactions.encode(&e)
	encodeAborted(&e, seg.aborted)
	if seg.kept > 0 {
		e.offset(seg.kept)
	}
	return summary{seg, seg.end.position, e.seal()}
}

// summariseLocked describes the last segment. The caller holds mu.
func (l *Log) summariseLocked(last *segment) summary {
	described := segment{extent: last.extent}
	if described.kept = 0; l.tiered.Load() {
		described.kept = last.end.offset - l.startLocked()
	}
	sum := summarise(&described, &l.state)
	sum.segment = last
	return sum
}

// loadSummary reads the summary of the segment at base, if it is sound and covers at most size bytes.
func (l *Log) loadSummary(base stream.Offset, size int64) (extent, state, bool) {
	data, err := l.store.readFile(l.path(base, summarySuffix))
	if err != nil {
		return extent{}, state{}, false
	}
	return decodeSummary(data, base, size)
}

func decodeSummary(data []byte, base stream.Offset, size int64) (extent, state, bool) {
	ext, st, err := decodeAnySummary(data)
	return ext, st, err == nil && ext.base == base && ext.end.position <= size && len(ext.index) > 0
}

func decodeAnySummary(data []byte) (extent, state, error) {
	d, err := openEnvelope(data, summaryMagic)
	if err != nil {
		return extent{}, state{}, err
	}
	ext := extent{base: d.offset(), end: boundary{d.offset(), d.int64()}, firstTimestamp: d.int64(), maxTimestamp: d.int64()}
	ext.index = make([]indexEntry, d.count())
	for i := range ext.index {
		ext.index[i] = indexEntry{boundary{d.offset(), d.int64()}, d.int64()}
	}
	st := state{history: stream.History{End: ext.end.offset}}
	for range d.count() {
		st.history.Epochs = append(st.history.Epochs, stream.EpochStart{Epoch: stream.Epoch(d.int32()), Start: d.offset()})
	}
	st.producers.decode(d)
	st.gaps = decodeGaps(d)
	st.transactions.decode(d)
	if ext.aborted = decodeAborted(d); len(d.rest) > 0 {
		if ext.kept = d.offset(); ext.kept <= 0 || ext.kept > ext.end.offset {
			return ext, st, ErrCorrupt
		}
	}
	return ext, st, d.finish()
}

// takeSummariesLocked returns the summaries that are due. The caller holds syncMu, and syncs the
// log before it writes them.
func (l *Log) takeSummariesLocked(dueBytes int64) []summary {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := l.sealed
	l.sealed = nil
	last := l.last()
	if last == nil {
		return due
	}
	// Open cuts a log at a corrupt batch that no summary covers, and this may be the only copy.
	grown := last.end.position - last.summarised
	// A summary has the whole index, so a large segment must grow by more than that.
	dueBytes = min(max(dueBytes, int64(len(last.index))*bytesPerIndexEntry), l.store.options.SummaryBytes)
	if grown >= dueBytes || grown > 0 && last.file.corrupt.Load() {
		due = append(due, l.summariseLocked(last))
	}
	return due
}

// writeSummaryLocked only warns of a failure, which costs nothing but time at the next Open.
func (l *Log) writeSummaryLocked(sum summary) {
	f, err := l.store.fs.Create(l.path(sum.segment.base, summarySuffix))
	if err == nil {
		_, err = f.WriteAt(sum.data, 0)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		if !l.store.noteFull(err) {
			l.store.options.Logger.Warn("could not write a segment's summary", "partition", l.partition, "error", err)
		}
		return
	}
	sum.segment.summarised = sum.covers
}
