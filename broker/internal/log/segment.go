package log

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// A segment is named by its first offset and holds nothing but batches, whose magic byte (2) is
// its version. Each batch begins at the offset where the one before it ended.
//
//	| batch | batch | ... |
const (
	segmentSuffix = ".log"
	summarySuffix = ".summary"
)

// recentBatches is how many of a log's last batches a read finds without a search of the file.
const recentBatches = 64

const noTimestamp = math.MinInt64

func fileName(base stream.Offset, suffix string) string { return fmt.Sprintf("%020d%s", base, suffix) }

func parseFileName(name, suffix string) (stream.Offset, bool) {
	n, err := strconv.ParseUint(strings.TrimSuffix(name, suffix), 10, 63)
	return stream.Offset(n), err == nil && name == fileName(stream.Offset(n), suffix)
}

// segment is one file of a log. It holds at least one batch.
type segment struct {
	file *segmentFile
	extent
	sealed bool

	// Log.syncMu guards these.
	synced     int64 // how many bytes are durable; if any are, so is the file's name
	summarised int64 // how many the last summary covered
}

// closed reports whether the segment takes no more appends, even though it is the last.
func (s *segment) closed() bool { return s.sealed || s.file.cutAt.Load() != notCut }

// boundary is where a batch begins or ends.
type boundary struct {
	offset   stream.Offset
	position int64
}

func (b boundary) after(h batch.Header) boundary {
	return boundary{h.End(), b.position + int64(h.Size)}
}

// indexEntry serves both the offset index and the time index.
type indexEntry struct {
	boundary
	maxBefore int64 // the largest timestamp in the segment's earlier batches
}

// extent describes the first batches of a segment. Its slices only grow, or are replaced, so a copy
// may be read without a lock.
type extent struct {
	base stream.Offset
	end  boundary
	// Both are noTimestamp until a batch has records.
	firstTimestamp, maxTimestamp int64

	index   []indexEntry // sparse; begins with the first batch
	recent  []boundary   // where each of the last batches begins
	aborted []Aborted    // the transactions whose markers are here

	// kept is set only in a summary: how many offsets below its end stay in the log if it becomes the origin.
	kept stream.Offset
}

func emptyExtent(base stream.Offset) extent {
	return extent{base: base, end: boundary{offset: base}, firstTimestamp: noTimestamp, maxTimestamp: noTimestamp}
}

func (e *extent) add(h batch.Header, indexBytes int64) {
	if n := len(e.index); n == 0 || e.end.position-e.index[n-1].position >= indexBytes {
		e.index = append(e.index, indexEntry{e.end, e.maxTimestamp})
	}
	if len(e.recent) == 2*recentBatches {
		e.recent = slices.Clone(e.recent[recentBatches:])
	}
	e.recent = append(e.recent, e.end)
	e.end = e.end.after(h)
	if h.Records == 0 {
		return
	}
	if e.maxTimestamp = max(e.maxTimestamp, h.MaxTimestamp); e.firstTimestamp == noTimestamp {
		e.firstTimestamp = max(h.MaxTimestamp, -1)
	}
}

// state is what a log derives from the headers of all its batches.
type state struct {
	history      stream.History
	producers    producers
	gaps         stream.Gaps
	transactions transactions
}

// add notes the log's next batch, which is also the next of the extent.
func (s *state) add(h batch.Header, ext *extent, indexBytes int64) {
	ext.add(h, indexBytes)
	if a, aborts := s.transactions.add(h); aborts {
		ext.aborted = append(ext.aborted, a)
	}
	if h.Epoch != s.history.Last() {
		s.history.Epochs = append(s.history.Epochs, stream.EpochStart{Epoch: h.Epoch, Start: h.Base})
	}
	s.history.End = h.End()
	s.producers.add(h, s.transactions.open)
	if h.InGap() {
		s.gaps = withMarker(s.gaps, h)
	}
}

// follows checks that a batch may come next in a log with this end and last epoch.
func follows(h batch.Header, end stream.Offset, epoch stream.Epoch) error {
	switch {
	case h.Base != end:
		return fmt.Errorf("a batch begins at offset %d, where %d comes next", h.Base, end)
	case h.End() <= h.Base:
		return fmt.Errorf("the batch at offset %d covers no offsets", h.Base)
	case h.Epoch < max(epoch, 0):
		return fmt.Errorf("the batch at offset %d has epoch %d, which is below %d", h.Base, h.Epoch, max(epoch, 0))
	}
	return nil
}
