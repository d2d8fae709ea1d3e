package workload

import (
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

// recorder builds a history from many goroutines. It reads the clock under its lock, which keeps
// sends and commits in the order of their times.
type recorder struct {
	began time.Time

	mu       sync.Mutex
	history  history.History
	answered int
	acked    int
	// ackedEnd and readEnd are, by partition, one past the highest offset acknowledged and read.
	ackedEnd, readEnd map[int32]int64
}

func newRecorder() *recorder {
	return &recorder{
		began:    time.Now(),
		history:  history.History{Partitions: partitions, Group: group},
		ackedEnd: map[int32]int64{},
		readEnd:  map[int32]int64{},
	}
}

// Now is the history's clock.
func (r *recorder) Now() time.Duration { return time.Since(r.began) }

// Acked counts the records acknowledged so far.
func (r *recorder) Acked() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.acked
}

// RecoveryAfter says how far service has returned since a moment on the history's clock.
func (r *recorder) RecoveryAfter(moment time.Duration) history.Recovery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.history.RecoveryAfter(moment)
}

func (r *recorder) beginSend(key int) history.Value {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Sends = append(r.history.Sends, history.Send{Call: history.Call{Sent: r.Now()}, Key: key})
	return history.Value(len(r.history.Sends) - 1)
}

func (r *recorder) endSend(v history.Value, at history.Position, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	send := &r.history.Sends[v]
	r.end(&send.Call, err)
	r.answered++
	if err == nil {
		send.Position = at
		r.acked++
		r.ackedEnd[at.Partition] = max(r.ackedEnd[at.Partition], at.Offset+1)
	}
}

// beginCommit returns the function that records the outcome.
func (r *recorder) beginCommit(slot history.Slot, offset int64) (end func(error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := len(r.history.Commits)
	r.history.Commits = append(r.history.Commits, history.Commit{Call: history.Call{Sent: r.Now()}, Slot: slot, Offset: offset})
	return func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.end(&r.history.Commits[i].Call, err)
	}
}

func (r *recorder) end(call *history.Call, err error) {
	call.Done, call.Acked = r.Now(), err == nil
	if err != nil {
		call.Error = err.Error()
	}
}

func (r *recorder) read(records []history.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Reads = append(r.history.Reads, records...)
	for _, record := range records {
		r.readEnd[record.Partition] = max(r.readEnd[record.Partition], record.Offset+1)
	}
}

// InFlight counts the sends that have no outcome yet.
func (r *recorder) InFlight() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int64(len(r.history.Sends) - r.answered)
}

// backlog is how many offsets the group is behind the acknowledgements.
func (r *recorder) backlog() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	var behind int64
	for p, end := range r.ackedEnd {
		behind += max(0, end-r.readEnd[p])
	}
	return behind
}

// snapshot copies what can still change: a closed client fails its last records in the background.
func (r *recorder) snapshot() *history.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.history
	h.Sends, h.Commits = slices.Clone(h.Sends), slices.Clone(h.Commits)
	return &h
}
