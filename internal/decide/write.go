package decide

import "github.com/holdfast/holdfast/internal/stream"

// Write is one etcd transaction: all of its changes if every guard holds, or none.
type Write struct {
	Guards  []Guard
	Changes []Change
	// Event and Attrs are the line to log if the write lands. An empty Event is routine.
	Event string
	Attrs []any
}

// The events that others look for.
const (
	EventElected  = "controller elected"
	EventDown     = "broker is down"
	EventPromoted = "promoted"
	// EventDropped is logged whenever acks begin to leave out a standby that had been in sync.
	EventDropped = "standby dropped"
	// EventGaveWay is an election by a leader that is well.
	EventGaveWay = "leader gave way"
	// EventMoved is the election that ends a move.
	EventMoved = "replicas moved"
	// EventItemized is the removal of a blanket.
	EventItemized = "standby is catching up"
)

// Test is what a guard asks of its key.
type Test uint8

// The tests.
const (
	// Is holds if the key's revision is the guard's, where 0 means that it does not exist.
	Is Test = iota
	// Empty holds if no key has the prefix.
	Empty
	// NoPutSince holds if no key with the prefix was put after the guard's revision. It does not
	// notice deletions.
	NoPutSince
)

// Guard is one condition of a write.
type Guard struct {
	Key      Key
	Test     Test
	Revision stream.Revision
}

// Change puts a value. With a nil value it deletes the key or, if Prefix is set, all under it.
type Change struct {
	Key    Key
	Value  any
	Prefix bool
}

func (w *Write) guard(guards ...Guard) { w.Guards = append(w.Guards, guards...) }
func (w *Write) put(key Key, value any) {
	w.Changes = append(w.Changes, Change{Key: key, Value: value})
}
func (w *Write) delete(key Key) { w.Changes = append(w.Changes, Change{Key: key}) }

func (w *Write) tell(event string, attrs ...any) { w.Event, w.Attrs = event, attrs }

// once compares the term, and puts its record again unchanged. It is for a write that creates a
// key: when that is deleted the write's other guards hold again, and a late copy would land.
func (w *Write) once(v View) {
	w.guard(v.Same(ReignKey))
	w.put(ReignKey, v.Reign())
}
