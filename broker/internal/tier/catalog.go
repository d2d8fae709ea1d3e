package tier

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/stream"
)

// catalog is one partition's objects, whatever log they are of. It never changes.
type catalog struct {
	// objects is by epoch and then by offset. Two may overlap, since replicas end their segments at different
	// offsets, but none lies within another. So within an epoch both their bases and their ends rise.
	objects []log.Object
	// redundant is those that lie within one of the objects. Only these are deleted for overlapping: to lie
	// within is a strict order, so two leaders with different catalogs cannot delete each other's last copy.
	redundant []log.Object
}

func newCatalog(all []log.Object) (c catalog) {
	slices.SortFunc(all, func(a, b log.Object) int {
		if order := cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Base, b.Base), cmp.Compare(b.End, a.End)); order != 0 {
			return order
		}
		return strings.Compare(a.Name(), b.Name())
	})
	for _, o := range slices.Compact(all) {
		if n := len(c.objects); n > 0 && c.objects[n-1].Epoch == o.Epoch && c.objects[n-1].End >= o.End {
			c.redundant = append(c.redundant, o)
		} else {
			c.objects = append(c.objects, o)
		}
	}
	return c
}

func (c catalog) all() []log.Object { return slices.Concat(c.objects, c.redundant) }

// piece is a part of an object that is also a part of some log.
type piece struct {
	log.Span
	of log.Object
}

// bytes is exact only for a whole object.
func (p piece) bytes() int64 {
	return int64(float64(p.of.Bytes) * (float64(p.End-p.Base) / float64(p.of.End-p.of.Base)))
}

// pieces yields, in order and without overlap, what the objects have of a span of a log.
func (c catalog) pieces(h stream.History, within log.Span) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		at, first := within.Base, h.At(within.Base)
		skipped := sort.Search(len(c.objects), func(i int) bool {
			return c.objects[i].Epoch > first || c.objects[i].Epoch == first && c.objects[i].End > at
		})
		for _, o := range c.objects[skipped:] {
			if at >= within.End {
				return
			}
			p := piece{log.Span{Base: max(at, o.Base), End: min(within.End, shared(h, o))}, o}
			if p.Base >= p.End {
				continue
			}
			if at = p.End; !yield(p) {
				return
			}
		}
	}
}

// shared is the end of the records that an object has in common with a log, or else the object's base.
func shared(h stream.History, o log.Object) stream.Offset {
	if epoch, end := h.EndOf(o.Epoch); epoch == o.Epoch && h.At(end-1) == o.Epoch {
		return max(o.Base, min(o.End, end))
	}
	return o.Base
}

// find returns the piece that begins at a span's base.
func (c catalog) find(h stream.History, within log.Span) (piece, bool) {
	for p := range c.pieces(h, within) {
		return p, p.Base == within.Base
	}
	return piece{}, false
}

// reach is how far the objects have a log without a hole, from an offset on.
func (c catalog) reach(h stream.History, from stream.Offset) stream.Offset {
	for p := range c.pieces(h, log.Span{Base: from, End: h.End}) {
		if p.Base > from {
			break
		}
		from = p.End
	}
	return from
}
