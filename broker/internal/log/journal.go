package log

import (
	"sync"

	"github.com/holdfast/holdfast/internal/vfs"
)

// journal hands out places in the ring of frames that journal_format.go describes. An entry gets
// its place when it is offered, so the goroutine that writes frames never waits for room.
//
// Positions only rise. A position's place in the ring is its remainder by the ring's size.
type journal struct {
	file vfs.File
	size int64 // of the ring
	salt int64

	framesDue     chan struct{}
	checkpointDue chan struct{}

	mu        sync.Mutex
	changed   sync.Cond // of tail, committed, stalled or stopped
	queue     []*frame  // not yet being written
	filling   *frame    // the last in queue, if it still takes entries
	head      int64     // where the last frame ends
	tail      int64     // where the frames that recovery needs begin
	next      int64     // the next frame's number
	committed int64     // frames numbered below this are durable
	stalled   error     // why the last checkpoint could not be written
	stopped   error
}

// frame is the entries of one group commit.
type frame struct {
	number   int64
	position int64
	data     encoder
	entries  []entry // without their data
}

var frames = sync.Pool{New: func() any { return new(frame) }}

func newJournal(fileBytes int64) *journal {
	j := &journal{
		size:          fileBytes - sectorBytes,
		framesDue:     make(chan struct{}, 1),
		checkpointDue: make(chan struct{}, 1),
	}
	j.changed.L = &j.mu
	return j
}

// offer queues an entry if there is room, and returns the number of its frame.
func (j *journal) offer(e entry) (number int64, ok bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	position, ok := j.placeLocked(e)
	if !ok {
		return 0, false
	}
	f := j.filling
	if f == nil || f.position != position {
		f = frames.Get().(*frame)
		f.number, f.position = j.next, position
		f.data = append(f.data[:0], make([]byte, frameHeaderBytes)...)
		j.queue, j.filling = append(j.queue, f), f
		j.next++
		signal(j.framesDue)
	}
	e.encode(&f.data)
	e.data = nil
	f.entries = append(f.entries, e)
	j.head = position + wholeSectors(int64(len(f.data)))
	if j.halfFullLocked() {
		signal(j.checkpointDue)
	}
	return f.number, true
}

// placeLocked finds the position of the frame that would take an entry. It fails only if the ring
// is over half full, so a checkpoint is then on its way.
func (j *journal) placeLocked(e entry) (position int64, ok bool) {
	n := int64(entryHeaderBytes + len(e.data))
	if f := j.filling; f != nil && f.position%j.size+int64(len(f.data))+n <= j.size {
		position, n = f.position, n+int64(len(f.data))
	} else {
		position, n = j.head, n+frameHeaderBytes
		if left := j.size - position%j.size; n > left {
			position += left
		}
	}
	room := j.size
	if e.kind == entryBatches || e.kind == entrySynced {
		room -= j.size / 8 // Deleting a partition must work when a full disk has stopped checkpoints.
	}
	return position, position+wholeSectors(n)-j.tail <= room
}

// awaitRoom waits until an offer is worth another try. It gives up if checkpoints are failing,
// except for the note of a sync, whose append can no longer be refused.
func (j *journal) awaitRoom(e entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.stopped == nil {
		if _, ok := j.placeLocked(e); ok {
			return nil
		}
		if j.stalled != nil && e.kind != entrySynced {
			return j.stalled
		}
		j.changed.Wait()
	}
	return j.stopped
}

// awaitCommit waits until a frame is durable, and its logs know.
func (j *journal) awaitCommit(number int64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.stopped == nil && j.committed <= number {
		j.changed.Wait()
	}
	return j.stopped
}

// take returns the oldest frame to write, or nil.
func (j *journal) take() *frame {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.queue) == 0 {
		return nil
	}
	f := j.queue[0]
	j.queue[0], j.queue = nil, j.queue[1:]
	if f == j.filling {
		j.filling = nil
	}
	return f
}

// finish notes that a frame is durable.
func (j *journal) finish(f *frame) {
	j.update(func() { j.committed = f.number + 1 })
	f.entries = f.entries[:0]
	frames.Put(f)
}

// cut returns the number of the frame that the next entry will go to, and a position at or before it.
func (j *journal) cut() (number, position int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.filling = nil
	return j.next, j.head
}

// release frees what comes before a cut, once a checkpoint has made it needless.
func (j *journal) release(position int64) { j.update(func() { j.tail, j.stalled = position, nil }) }

func (j *journal) stall(err error) { j.update(func() { j.stalled = err }) }
func (j *journal) stop(err error)  { j.update(func() { j.stopped = err }) }

func (j *journal) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	j.changed.Broadcast()
}

func (j *journal) halfFull() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.halfFullLocked()
}

func (j *journal) halfFullLocked() bool { return j.head-j.tail > j.size/2 }

func (j *journal) close() error {
	f := j.file
	if f == nil {
		return nil
	}
	j.file = nil
	return f.Close()
}

// signal wakes the reader of a channel with a capacity of one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
