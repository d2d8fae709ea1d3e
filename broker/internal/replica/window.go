package replica

import (
	"sync"
	"time"
)

const (
	// linkWindow is how many bytes may be on their way on one link. They count until the sink has
	// read them, not until it commits them, so a partition that is stuck holds up no other.
	linkWindow = 64 << 20
	// receiptEvery is how many bytes a sink reads before it says so.
	receiptEvery = 32 << 10

	// Partitions that are catching up may fill only what the link delivered in the last one or two
	// spells, or minCatchUp. That doubles each round trip on a fast link, and on a slow one it keeps
	// the queue in front of the partitions that acks wait for to about half a second.
	spell      = 250 * time.Millisecond
	minCatchUp = 4 * receiptEvery
	// Where those alone fill that window, catch-up still gets one byte in so many.
	catchUpShare = 8
)

// outbound is a link on which this broker is the source, with its window.
type outbound struct {
	*pump

	windowMu sync.Mutex
	onTheWay int
	parked   []*feed
	// delivered counts the bytes of the present spell, and of the one before.
	delivered  [2]int
	spellBegan time.Time
	// saved is catch-up's share of what was delivered since it last drew on that.
	saved int
}

// roomFor says how many bytes a feed may send. If none, it enqueues f again after the next receipt.
func (o *outbound) roomFor(f *feed, awaited bool) int {
	o.windowMu.Lock()
	defer o.windowMu.Unlock()
	window := linkWindow
	if !awaited {
		o.ageLocked()
		window = min(max(o.delivered[0]+o.delivered[1], minCatchUp), linkWindow/2)
	}
	if o.onTheWay < window {
		return window - o.onTheWay
	}
	if !awaited && o.saved >= minCatchUp {
		o.saved = 0
		return minCatchUp
	}
	o.parked = append(o.parked, f)
	return 0
}

func (o *outbound) sent(bytes int) {
	o.windowMu.Lock()
	defer o.windowMu.Unlock()
	o.onTheWay += bytes
}

func (o *outbound) received(bytes int) {
	o.windowMu.Lock()
	defer o.windowMu.Unlock()
	o.ageLocked()
	o.onTheWay -= bytes
	o.delivered[0] += bytes
	o.saved += bytes / catchUpShare
	for _, f := range o.parked {
		o.enqueue(f)
	}
	o.parked = nil
}

func (o *outbound) ageLocked() {
	switch age := time.Since(o.spellBegan); {
	case age >= 2*spell:
		o.delivered, o.spellBegan = [2]int{}, time.Now()
	case age >= spell:
		o.delivered, o.spellBegan = [2]int{0, o.delivered[0]}, time.Now()
	}
}
