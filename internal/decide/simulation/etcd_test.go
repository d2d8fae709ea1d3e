package simulation

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// records is etcd at one revision.
type records struct {
	revision stream.Revision
	sorted   []decide.Record
}

func (r *records) Revision() stream.Revision { return r.revision }

func (r *records) find(key decide.Key) (int, bool) {
	return slices.BinarySearchFunc(r.sorted, key, func(r decide.Record, k decide.Key) int { return cmp.Compare(r.Key, k) })
}

func (r *records) Get(key decide.Key) decide.Record {
	if i, ok := r.find(key); ok {
		return r.sorted[i]
	}
	return decide.Record{}
}

func (r *records) Under(prefix decide.Key) iter.Seq[decide.Record] {
	return func(yield func(decide.Record) bool) {
		for i, _ := r.find(prefix); i < len(r.sorted) && r.sorted[i].Key.Under(prefix) && yield(r.sorted[i]); {
			i++
		}
	}
}

func (r *records) holds(g decide.Guard) bool {
	if g.Test == decide.Is {
		return r.Get(g.Key).Revision == g.Revision
	}
	for record := range r.Under(g.Key) {
		if g.Test == decide.Empty || record.Revision > g.Revision {
			return false
		}
	}
	return true
}

// after returns the next revision, or nil if a guard fails.
func (r *records) after(w decide.Write) *records {
	for _, g := range w.Guards {
		if !r.holds(g) {
			return nil
		}
	}
	next := &records{revision: r.revision + 1, sorted: slices.Clone(r.sorted)}
	for _, c := range w.Changes {
		next.sorted = slices.DeleteFunc(next.sorted, func(r decide.Record) bool {
			return r.Key == c.Key || (c.Prefix && r.Key.Under(c.Key))
		})
		if i, _ := next.find(c.Key); c.Value != nil {
			next.sorted = slices.Insert(next.sorted, i, decide.Record{Key: c.Key, Value: c.Value, Revision: next.revision})
		}
	}
	return next
}

// watcher is a process's contact with etcd.
type watcher struct {
	view decide.View
	// blindUntil holds back its views and its writes.
	blindUntil decide.Tick
	seen       func()
}

func (w *world) view() decide.View { return decide.View{Records: w.etcd} }

// submit sends a write, which may be lost, late, or delivered twice, and outlives its sender.
func (w *world) submit(from *watcher, write decide.Write) {
	copies := 1
	if w.stormy() && w.chance(w.loss) {
		copies = 2 * w.rng.IntN(2)
	}
	for range copies {
		w.at(max(w.now, from.blindUntil, w.etcdAwayUntil)+w.delay(w.lateWrites), func() { w.commit(write) })
	}
}

func (w *world) commit(write decide.Write) {
	next := w.etcd.after(write)
	if next == nil {
		return
	}
	if term, reign := w.view().Reign().Term, (decide.View{Records: next}).Reign(); term != 0 && term != reign.Term {
		w.promoted(w.view(), reign)
	}
	if write.Event == decide.EventGaveWay {
		w.counts.yields++
	}
	if write.Event == decide.EventMoved {
		w.counts.moves++
	}
	switch w.etcd = next; write.Event {
	case decide.EventDropped:
		w.counts.drops++
		w.checkDrop(write)
	case "standby added":
		w.counts.added++
	case "standby removed":
		w.counts.removed++
	}
	if w.log != nil {
		changes, _ := json.Marshal(write.Changes) // Unlike %v, it follows pointers.
		w.trace("etcd", next.revision, write.Event, string(changes))
	}
	w.checkCopies()
	for _, to := range w.watchers {
		w.at(max(w.now, to.blindUntil)+w.delay(w.lateViews), func() {
			if next.revision > to.view.Revision() {
				to.view = decide.View{Records: next}
				to.seen()
			}
		})
	}
}
