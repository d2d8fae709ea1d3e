package adopt

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"

	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/contents"
	"github.com/holdfast/holdfast/internal/stream"
)

// sizes bound an index: it keeps so many zones of so many records, and reads each so often on average.
type sizes struct{ zoneRecords, keptZones, rereads int }

// defaultSizes come to about 40 MB.
var defaultSizes = sizes{zoneRecords: 1 << 14, keptZones: 32, rereads: 16}

var errScattered = errors.New("the source's timestamps are too far out of order to find records by them")

// index finds a source's records by their contents. It remembers only which timestamps each zone of the
// log has, and reads a zone again when it may have a record. After an error it finds nothing.
type index struct {
	sizes
	log contents.Log
	// Span is from the log's start to its stable offset.
	offsetmap.Span
	// compacted means that some offsets of the span are empty.
	compacted bool
	// began is the first record's timestamp.
	began int64
	zones []*zone
	// kept has the zones that have their entries, the one last used last.
	kept   []*zone
	reread int
	// cursor spares a fetch for each zone, when they are read in order. It has come to cursorAt.
	cursor   *contents.Cursor
	cursorAt stream.Offset
	err      error
}

type zone struct {
	offsetmap.Span
	earliest, latest int64
	// entries has the committed and aborted records. bySum is the same in the order of byContent.
	entries []contents.Entry
	bySum   []int32
}

func byContent(a, b contents.Entry) int {
	return cmp.Or(bytes.Compare(a.Sum[:], b.Sum[:]), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Offset, b.Offset))
}

func newIndex(ctx context.Context, log contents.Log, s sizes) (*index, error) {
	stable, err := log.Stable(ctx)
	if err != nil {
		return nil, err
	}
	x, c := &index{sizes: s, log: log}, contents.NewCursor(log, 0, stable)
	var z *zone
	var occupied int64
	for e := range c.Below(ctx, stable) {
		if occupied++; e.Kind == contents.Marker {
			continue
		}
		if z == nil {
			x.began = e.Timestamp
		}
		if z == nil || len(z.entries) == s.zoneRecords {
			z = &zone{Span: offsetmap.Span{From: e.Offset}, earliest: e.Timestamp, latest: e.Timestamp}
			x.zones = append(x.zones, z)
			x.keep(z)
		}
		z.entries, z.To = append(z.entries, e), e.Offset+1
		z.earliest, z.latest = min(z.earliest, e.Timestamp), max(z.latest, e.Timestamp)
	}
	x.Span = offsetmap.Span{From: c.Start, To: stable}
	x.compacted = occupied < x.Len()
	return x, c.Err
}

func (x *index) keep(z *zone) {
	if x.kept = append(x.kept, z); len(x.kept) > x.keptZones {
		x.kept[0].entries, x.kept[0].bySum = nil, nil
		x.kept = x.kept[1:]
	}
}

func (x *index) load(ctx context.Context, z *zone) {
	if n := len(x.kept); x.err != nil || x.kept[n-1] == z {
		return
	}
	if i := slices.Index(x.kept, z); i >= 0 {
		x.kept = append(slices.Delete(x.kept, i, i+1), z)
		return
	}
	if x.reread++; x.reread > x.rereads*len(x.zones) {
		x.err = errScattered
		return
	}
	if i := x.zoneAt(x.cursorAt); x.cursor == nil || i == len(x.zones) || x.zones[i] != z {
		x.cursor = contents.NewCursor(x.log, z.From, x.To)
	}
	for e := range x.cursor.Below(ctx, z.To) {
		if e.Kind != contents.Marker {
			z.entries = append(z.entries, e)
		}
	}
	x.cursorAt, x.err = z.To, x.cursor.Err
	x.keep(z)
}

// zoneAt is the first zone that ends above an offset.
func (x *index) zoneAt(offset stream.Offset) int {
	return sort.Search(len(x.zones), func(i int) bool { return x.zones[i].To > offset })
}

// next is the first committed record from an offset on. If there is none, its Offset is the index's end.
func (x *index) next(ctx context.Context, from stream.Offset) contents.Entry {
	for _, z := range x.zones[x.zoneAt(from):] {
		x.load(ctx, z)
		i := sort.Search(len(z.entries), func(i int) bool { return z.entries[i].Offset >= from })
		for _, e := range z.entries[i:] {
			if e.Kind == contents.Committed {
				return e
			}
		}
	}
	return contents.Entry{Offset: x.To, Kind: contents.Marker}
}

// count is how many committed records a span has. It stops once they are more than a limit.
func (x *index) count(ctx context.Context, from, to stream.Offset, limit int64) (n int64) {
	for n <= limit {
		if from = x.next(ctx, from).Offset + 1; from > min(to, x.To) {
			break
		}
		n++
	}
	return n
}

// first is the lowest offset, from one on, at which the source has the same record of a kind, or -1.
func (x *index) first(ctx context.Context, like contents.Entry, kind contents.Kind, from stream.Offset) stream.Offset {
	for _, z := range x.zones[x.zoneAt(from):] {
		if at := x.search(ctx, z, like, kind, from, 0); at >= 0 {
			return at
		}
	}
	return -1
}

// last is the highest such offset below one.
func (x *index) last(ctx context.Context, like contents.Entry, kind contents.Kind, below stream.Offset) stream.Offset {
	for _, z := range slices.Backward(x.zones[:min(len(x.zones), x.zoneAt(below)+1)]) {
		if at := x.search(ctx, z, like, kind, below, -1); at >= 0 {
			return at
		}
	}
	return -1
}

// search looks at the zone's entry that would follow such a record at an offset, or at the one before.
func (x *index) search(ctx context.Context, z *zone, like contents.Entry, kind contents.Kind, at stream.Offset, step int) stream.Offset {
	if like.Timestamp < z.earliest || like.Timestamp > z.latest {
		return -1
	}
	if x.load(ctx, z); len(z.bySum) != len(z.entries) {
		z.bySum = make([]int32, len(z.entries))
		for i := range z.bySum {
			z.bySum[i] = int32(i)
		}
		slices.SortFunc(z.bySum, func(i, j int32) int { return byContent(z.entries[i], z.entries[j]) })
	}
	like.Kind, like.Offset = kind, at
	i := step + sort.Search(len(z.bySum), func(i int) bool { return byContent(z.entries[z.bySum[i]], like) >= 0 })
	if i >= 0 && i < len(z.bySum) {
		if e := z.entries[z.bySum[i]]; e.Sum == like.Sum && e.Kind == kind {
			return e.Offset
		}
	}
	return -1
}

// has reports whether the source has the same record anywhere, committed or aborted.
func (x *index) has(ctx context.Context, like contents.Entry) bool {
	return x.first(ctx, like, contents.Committed, 0) >= 0 || x.first(ctx, like, contents.Aborted, 0) >= 0
}
