package replica

import (
	"math"
	"time"
)

// targets is the queueing delay that each class may cause. All links to a standby share one
// bottleneck, whose queue nothing can overtake. So a class that needs more of it lengthens that queue,
// and the classes with lower targets back off on every link, with no word between the brokers.
var targets = [classes]time.Duration{
	500 * time.Millisecond, 380 * time.Millisecond, 280 * time.Millisecond,
	200 * time.Millisecond, 120 * time.Millisecond, 70 * time.Millisecond,
	50 * time.Millisecond, 40 * time.Millisecond, 30 * time.Millisecond,
}

const (
	// firstWindow is where a class begins, unless acks wait for it.
	firstWindow = 32 << 10
	// forgetAfter is how long a cut outlasts its queue. A lane grows only by what it uses, so one that is
	// little used would otherwise meet its next burst with the size that an old hiccup left it.
	forgetAfter = 2 * time.Second
	// A class keeps leastRate bytes a second, and one byte for each leastShare that higher classes
	// deliver on its link.
	leastRate  = 4 << 10
	leastShare = 32

	// maxGrowth bounds a window's growth in one round trip.
	maxGrowth = 2
	// restingGrowth is that bound while a batch is being paid off, unless acks wait. The links that rest
	// all see an empty queue, and would otherwise all send at once.
	restingGrowth = 1.25
	// evenOut, times the root of a window, is added to it each round trip. That favours the small
	// windows, and so evens out the links of one class.
	evenOut = 4

	pingEvery = 50 * time.Millisecond
	// maxPings bounds those that go without a frame, while the sink echoes none.
	maxPings = 256
)

// wanWindow is the window of a link to a standby. Each class has a lane of its own, which is sized
// so that the queue ahead of its frames stays at its target.
type wanWindow struct {
	// patience is how long a feed that acks wait for may be held. Held longer, its standby could be dropped.
	patience time.Duration

	trips    roundTrips
	lanes    [classes]lane
	onTheWay int
	// The frames that await a receipt, and the pings that await an echo, in order.
	frames []parcel
	pings  []ping
}

type lane struct {
	// size is how many bytes may be on their way.
	size float64
	// cut is set while size answers to a queue. Otherwise it is at least a batch, and what it began as.
	cut      bool
	onTheWay int
	// owed is by how much the last frame exceeded size. It is paid off at the rate that size stands for,
	// so that a window can be smaller than a batch.
	owed   float64
	paidAt time.Duration
	// saved is the lane's share of what higher classes have delivered, less what it has drawn.
	saved int

	pingedAt time.Duration
	// unprompted is set if the last frame had no ping, so that its receipt may never come.
	unprompted bool
	// queuedAt is when the lane last met a queue of half its target.
	queuedAt time.Duration
	// pausedAt is when a lull last held it.
	pausedAt time.Duration
}

type parcel struct {
	class class
	bytes int
}

// ping measures the queue that a lane caused with so many bytes.
type ping struct {
	class class
	load  float64
	// least is the least that a cut begins from. A lane's first small frame did not cause the queue that
	// it meets, and a size cut from that frame's would take a second to grow back.
	least   float64
	resting bool
	at      time.Duration
}

func newWANWindow(patience time.Duration) *wanWindow {
	w := &wanWindow{patience: patience}
	for c := range classes {
		w.lanes[c] = lane{size: firstSize(c), pingedAt: -time.Hour, queuedAt: -time.Hour, pausedAt: -time.Hour}
	}
	return w
}

func firstSize(c class) float64 {
	if c < classBounded {
		return linkWindow
	}
	return firstWindow
}

func (w *wanWindow) room(c class, waited, now time.Duration) int {
	free := linkWindow - w.onTheWay
	if c >= classBounded {
		free -= linkWindow / 4 // That much is kept for what acks wait for.
	}
	l := w.lane(c, now)
	switch own := int(l.size) - l.onTheWay; {
	case free <= 0:
		return 0
	case c < classBounded && waited >= w.patience:
		return min(max(own, 1), free)
	case w.trips.pauses(targets[c], now):
		l.pausedAt = now
		return 0
	case l.owed == 0 && (own > 0 || l.unprompted):
		return min(max(own, 1), free)
	case l.saved >= receiptEvery:
		return min(l.saved, free)
	}
	return 0
}

// lane returns a class's lane, with what it has paid off by now.
func (w *wanWindow) lane(c class, now time.Duration) *lane {
	l := &w.lanes[c]
	l.owed = max(l.owed-l.size*float64(now-l.paidAt)/float64(w.trips.base+targets[c]), 0)
	l.paidAt = now
	return l
}

func (w *wanWindow) sent(c class, bytes int, now time.Duration) bool {
	l := w.lane(c, now)
	if l.cut = l.cut && now-l.queuedAt < forgetAfter; !l.cut {
		l.size = max(l.size, firstSize(c), float64(bytes))
	}
	if l.saved >= receiptEvery && (l.owed > 0 || float64(l.onTheWay) >= l.size) {
		l.saved -= bytes
	} else {
		l.owed = max(float64(bytes)-l.size, 0)
	}
	l.onTheWay += bytes
	w.onTheWay += bytes
	if last := len(w.frames) - 1; last >= 0 && w.frames[last].class == c {
		w.frames[last].bytes += bytes
	} else {
		w.frames = append(w.frames, parcel{c, bytes})
	}

	// The ping goes first, so that it measures the queue and not the frame.
	if l.unprompted = float64(l.onTheWay) < l.size && now-l.pingedAt < pingEvery; l.unprompted {
		return false
	}
	w.ping(ping{class: c, load: min(float64(l.onTheWay), l.size), least: min(l.size, firstWindow), resting: l.owed > 0, at: now})
	return true
}

func (w *wanWindow) held(c class, now time.Duration) bool {
	l := w.lane(c, now)
	every := pingEvery
	if w.trips.pauses(targets[c], now) {
		every = lullLinger / 2
	}
	if now-l.pingedAt < every || len(w.pings) >= maxPings {
		return false
	}
	p := ping{class: c, at: now}
	if l.owed > 0 {
		p.load, p.resting = l.size, true
	}
	w.ping(p)
	return true
}

func (w *wanWindow) ping(p ping) {
	l := &w.lanes[p.class]
	// A lull empties the queue, and all links then send at once. Neither says what the lane's size should be.
	if l.pingedAt = p.at; p.at-l.pausedAt < w.trips.base+targets[p.class] {
		p.load = 0
	}
	w.pings = append(w.pings, p)
}

func (w *wanWindow) received(bytes int, now time.Duration) {
	if bytes == 0 && len(w.pings) > 0 {
		w.echoed(w.pings[0], now)
		w.pings = w.pings[1:]
	}
	for bytes > 0 && len(w.frames) > 0 {
		first := &w.frames[0]
		n := min(bytes, first.bytes)
		w.onTheWay -= n
		w.lanes[first.class].onTheWay -= n
		for c := first.class + 1; c < classes; c++ {
			w.lanes[c].saved = min(w.lanes[c].saved+n/leastShare, 4*receiptEvery)
		}
		if bytes, first.bytes = bytes-n, first.bytes-n; first.bytes == 0 {
			w.frames = w.frames[1:]
		}
	}
}

// echoed sizes a lane to the load that would have met its target. That follows from the ping's own
// load, so the many pings of one round trip do not add up.
func (w *wanWindow) echoed(p ping, now time.Duration) {
	delay := w.trips.sample(p.at, now)
	if p.load == 0 {
		return
	}
	l, target, base := w.lane(p.class, now), targets[p.class], w.trips.base
	trip := float64(max(base+delay, 1))
	factor := float64(base+target) / trip
	if delay >= target/2 {
		l.queuedAt = now
	} else {
		// On a long round trip that factor is close to 1, so it rises for as long as no queue forms.
		factor = max(factor, min(float64(base+target+(now-l.queuedAt)/2)/trip, 2))
	}
	if factor = min(factor, maxGrowth); p.resting && p.class >= classBounded {
		factor = min(factor, restingGrowth)
	}
	if wanted := p.load*factor + evenOut*math.Sqrt(p.load); wanted < p.load {
		l.size, l.cut = min(l.size, wanted*max(p.least/p.load, 1)), true
	} else {
		l.size = max(l.size, wanted)
	}
	l.size = min(max(l.size, leastRate*(base+target).Seconds()), linkWindow)
}
