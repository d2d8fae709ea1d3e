package replica

import (
	"time"

	"github.com/holdfast/holdfast/internal/link"
)

const (
	// linkWindow is how many bytes may be on their way on one link. They count until the sink has
	// read them, not until it commits them, so a partition that is stuck holds up no other.
	linkWindow = 64 << 20
	// receiptEvery is how many bytes a sink reads before it says so unasked.
	receiptEvery = 32 << 10
)

// class is a feed's rank on its link. The lowest ships first.
type class int

const priorities = 3

// The classes of priority 0. A topic's priority is added to them.
const (
	// classAwaited is for the peers that every ack waits for.
	classAwaited class = iota * priorities
	// classBounded is for async partitions whose standby is in sync.
	classBounded
	// classCatchUp is for the peers that nothing waits for.
	classCatchUp
	classes
)

// classMoving is for the followers that a move adds. Within a cluster, no priority takes its place.
const classMoving = classCatchUp + 1

// window says how much each class may put on one link. It has no clock, lock or I/O.
type window interface {
	// room is how many bytes the feed at the head of a class may send, having waited so long. If there
	// is any, it sends at least one batch, however large.
	room(c class, waited, now time.Duration) int
	// sent books a frame, and reports whether a ping is to go in front of it.
	sent(c class, bytes int, now time.Duration) (ping bool)
	// held notes that a class has no room for a feed, and reports whether a ping is to go instead.
	held(c class, now time.Duration) (ping bool)
	// received takes a Receipt. One of no bytes is the echo of a ping.
	received(bytes int, now time.Duration)
}

// receipts is the sink's side of a window.
type receipts struct {
	unreported int
	// prompt is set by a ping: the source may be unable to go on until it hears of its next frame.
	prompt bool
}

// read takes a message, and says which Receipt to send, if any.
func (r *receipts) read(kind link.Kind, bytes int) (receipt int, due bool) {
	if kind == link.Receipt {
		r.prompt = true
		return 0, true
	}
	if r.unreported += bytes; bytes == 0 || (r.unreported < receiptEvery && !r.prompt) {
		return 0, false
	}
	receipt, *r = r.unreported, receipts{}
	return receipt, true
}

const (
	// Followers that are catching up may fill only what the link delivered in the last one or two
	// spells, or minCatchUp. That doubles each round trip on a fast link, and on a slow one it keeps
	// the queue in front of the partitions that acks wait for to about half a second.
	spell      = 250 * time.Millisecond
	minCatchUp = 4 * receiptEvery
	// Where those alone fill that window, catch-up still gets one byte in so many.
	catchUpShare = 8
)

// followerWindow is the window of a link within a cluster.
type followerWindow struct {
	onTheWay int
	// delivered counts the bytes of the present spell, and of the one before.
	delivered  [2]int
	spellBegan time.Duration
	// saved is catch-up's share of what was delivered since it last drew on that.
	saved int
}

func (w *followerWindow) room(c class, _, now time.Duration) int {
	size := linkWindow
	if c >= classCatchUp {
		w.age(now)
		size = min(max(w.delivered[0]+w.delivered[1], minCatchUp), linkWindow/2)
	}
	if w.onTheWay < size {
		return size - w.onTheWay
	}
	if c >= classCatchUp && w.saved >= minCatchUp {
		w.saved = 0
		return minCatchUp
	}
	return 0
}

func (w *followerWindow) sent(_ class, bytes int, _ time.Duration) bool {
	w.onTheWay += bytes
	return false
}

func (w *followerWindow) held(class, time.Duration) bool { return false }

func (w *followerWindow) received(bytes int, now time.Duration) {
	w.age(now)
	w.onTheWay -= bytes
	w.delivered[0] += bytes
	w.saved += bytes / catchUpShare
}

func (w *followerWindow) age(now time.Duration) {
	switch age := now - w.spellBegan; {
	case age >= 2*spell:
		w.delivered, w.spellBegan = [2]int{}, now
	case age >= spell:
		w.delivered, w.spellBegan = [2]int{0, w.delivered[0]}, now
	}
}
