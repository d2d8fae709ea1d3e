package contents

import (
	"context"
	"iter"

	"github.com/holdfast/holdfast/internal/stream"
)

// Cursor reads a stretch of a log once, a page at a time. After an error it has no more entries.
type Cursor struct {
	// Start is an offset below which the log was found to have deleted everything.
	Start stream.Offset
	Err   error

	log     Log
	entries []Entry
	next    stream.Offset
	to      stream.Offset
}

// NewCursor reads from one offset up to another.
func NewCursor(log Log, from, to stream.Offset) *Cursor { return &Cursor{log: log, next: from, to: to} }

// Peek is the next entry, if that is below an offset.
func (c *Cursor) Peek(ctx context.Context, below stream.Offset) (Entry, bool) {
	for len(c.entries) == 0 && c.next < min(c.to, below) && c.Err == nil {
		var page Page
		if page, c.Err = c.log.Read(ctx, c.next, c.to); c.Err != nil {
			break
		}
		if c.entries, c.next = page.Entries, page.Next; page.Trimmed {
			c.Start = page.Next
		}
	}
	if len(c.entries) == 0 || c.entries[0].Offset >= below {
		return Entry{}, false
	}
	return c.entries[0], true
}

// Below yields and passes the entries below an offset.
func (c *Cursor) Below(ctx context.Context, below stream.Offset) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for e, ok := c.Peek(ctx, below); ok; e, ok = c.Peek(ctx, below) {
			if c.entries = c.entries[1:]; !yield(e) {
				return
			}
		}
	}
}
