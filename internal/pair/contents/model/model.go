// Package model is a log in memory, for tests. It is trimmed and compacted as Kafka's is.
package model

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/pair/contents"
	"github.com/holdfast/holdfast/internal/stream"
)

// pageEntries is small, so that tests cross pages.
const pageEntries = 3

// Log implements contents.Log. The zero one is empty.
type Log struct {
	Entries    []contents.Entry
	Start, End stream.Offset
	// Reading, if set, is called before each read.
	Reading func(from stream.Offset)
}

// Record is a committed one. An empty key is none, and an empty value a tombstone.
func Record(key, value string, timestamp int64) contents.Entry {
	nullable := func(s string) []byte { return append([]byte(nil), s...) }
	return new(contents.Hasher).Entry(batch.Record{Key: nullable(key), Value: nullable(value), Timestamp: timestamp}, contents.Committed)
}

// Append returns the entry's offset.
func (l *Log) Append(e contents.Entry, kind contents.Kind) stream.Offset {
	e.Offset, e.Kind = l.End, kind
	l.Entries, l.End = append(l.Entries, e), l.End+1
	return e.Offset
}

// Trim deletes all below an offset.
func (l *Log) Trim(start stream.Offset) { l.Start, l.Entries = start, l.From(start) }

// From has the entries from an offset on.
func (l *Log) From(offset stream.Offset) []contents.Entry {
	return l.Entries[sort.Search(len(l.Entries), func(i int) bool { return l.Entries[i].Offset >= offset }):]
}

// Compact keeps, below an offset, only each key's last committed record there. With expire, it removes
// the tombstones and markers too.
func (l *Log) Compact(below stream.Offset, expire bool) {
	last := map[contents.Hash]stream.Offset{}
	for _, e := range l.Entries {
		if e.Offset < below && e.Kind == contents.Committed {
			last[e.Key] = e.Offset
		}
	}
	l.Entries = slices.DeleteFunc(slices.Clone(l.Entries), func(e contents.Entry) bool {
		if e.Offset >= below || e.Kind == contents.Marker {
			return e.Offset < below && expire
		}
		return e.Kind == contents.Aborted || last[e.Key] != e.Offset || expire && e.Tombstone
	})
}

// Read implements contents.Log.
func (l *Log) Read(_ context.Context, from, to stream.Offset) (contents.Page, error) {
	if l.Reading != nil {
		l.Reading(from)
	}
	switch {
	case from >= to || to > l.End:
		return contents.Page{}, fmt.Errorf("a read from %d up to %d of a log that ends at %d", from, to, l.End)
	case from < l.Start:
		return contents.Page{Next: min(l.Start, to), Trimmed: true}, nil
	}
	page := contents.Page{Next: to}
	for _, e := range l.From(from) {
		if e.Offset >= to || len(page.Entries) == pageEntries {
			page.Next = min(to, e.Offset)
			break
		}
		page.Entries = append(page.Entries, e)
	}
	return page, nil
}

// Stable implements contents.Log.
func (l *Log) Stable(context.Context) (stream.Offset, error) { return l.End, nil }
