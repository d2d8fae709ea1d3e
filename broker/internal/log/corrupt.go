package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// Segment names one file of a log.
type Segment struct {
	Partition stream.Partition
	Base      stream.Offset
}

// Corruption is a segment that does not hold what was written to it. The store only refuses its bad
// batches. Opening the store with the segment in Options.Recheck cuts the log to its good prefix.
type Corruption struct {
	Segment
	Err error
}

// Reported says whether err is of a full disk or a corrupt segment. The store reports those once, so
// its callers need not log each refusal.
func Reported(err error) bool { return vfs.IsFull(err) || errors.Is(err, ErrCorrupt) }

// blame returns the error of a read of a segment. If that shows the file to be corrupt, short or
// missing, the error wraps ErrCorrupt and OnCorrupt hears. The caller has ruled out a truncation.
func (l *Log) blame(base stream.Offset, file *segmentFile, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: %s", ErrCorrupt, err.Error())
	}
	if errors.Is(err, ErrCorrupt) && !file.corrupt.Swap(true) && l.store.options.OnCorrupt != nil {
		l.store.options.OnCorrupt(Corruption{Segment{l.partition, base}, fmt.Errorf("%s: %w", file.path, err)})
	}
	return err
}

// readLocked runs read on a segment's file. The caller holds writeMu, so nothing truncates it.
func (l *Log) readLocked(seg *segment, read func(vfs.File) error) error {
	return l.blame(seg.base, seg.file, l.store.files.with(seg.file, read))
}
