package log

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// minJournalBytes leaves room for the largest entry whenever no checkpoint is due.
const minJournalBytes = 8 << 10

// Options tunes a Store. A zero field takes its default. All may change between runs.
type Options struct {
	// SegmentBytes is the size at which a segment is sealed (128 MiB). One append is never split.
	SegmentBytes int64
	// JournalBytes is the journal's size (16 MiB, at least 8 KiB). A checkpoint begins when half
	// of it is in use, and appends wait when seven eighths are.
	JournalBytes int64
	// LargeBytes is the size from which an append syncs its own segment instead of being copied to
	// the journal (128 KiB, at most an eighth of the journal).
	LargeBytes int64
	// CheckpointBytes of large appends cause a checkpoint (128 MiB).
	CheckpointBytes int64
	// SummaryBytes is how far an unsealed segment must have grown for a checkpoint to summarise it
	// (1 MiB), or less if there are over 64 logs. Open rereads what no summary covers.
	SummaryBytes int64
	// IndexBytes is the distance between index entries (32 KiB).
	IndexBytes int64
	// OpenFiles bounds the cache of open segments (1,024). Those in use are never closed.
	OpenFiles int

	// Recheck lists segments that Open reads in full, whatever their summaries say.
	Recheck []Segment

	// BeforeFirst is called before an append to an empty log, which its error refuses. It must not
	// use the store.
	BeforeFirst func(stream.Partition) error
	// OnDurable is called after a log's Durable or DurableStart has risen, perhaps once for several rises. Calls
	// come one at a time from a goroutine that holds no lock and that nothing waits for.
	OnDurable func(stream.Partition)
	// OnFailure is called once, on a goroutine of its own, when the store can no longer tell what
	// its disk holds. From then on the store refuses everything.
	OnFailure func(error)
	// OnCorrupt is called once for each segment that is found corrupt, short or missing while the
	// store is open. It may be called under the log's locks, so it must not block or use the store.
	OnCorrupt func(Corruption)
	// OnSync is told how long each sync took. It must not block or use the store.
	OnSync func(time.Duration)
	// Logger hears of lost data and failures. The default is slog.Default.
	Logger *slog.Logger
}

func (o Options) withDefaults() (Options, error) {
	if min(o.SegmentBytes, o.LargeBytes, o.CheckpointBytes, o.SummaryBytes, o.IndexBytes, int64(o.OpenFiles)) < 0 {
		return o, errors.New("an option is negative: use 0 for its default")
	}
	o.JournalBytes = cmp.Or(o.JournalBytes, 16<<20) / sectorBytes * sectorBytes
	if o.JournalBytes < minJournalBytes {
		return o, fmt.Errorf("the journal is too small: give it at least %d bytes", minJournalBytes)
	}
	o.SegmentBytes = cmp.Or(o.SegmentBytes, 128<<20)
	o.LargeBytes = min(cmp.Or(o.LargeBytes, 128<<10), (o.JournalBytes-sectorBytes)/8)
	o.CheckpointBytes = cmp.Or(o.CheckpointBytes, 128<<20)
	o.SummaryBytes = cmp.Or(o.SummaryBytes, 1<<20)
	o.IndexBytes = cmp.Or(o.IndexBytes, 32<<10)
	o.OpenFiles = cmp.Or(o.OpenFiles, 1024)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o, nil
}
