package replica

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/link"
)

const (
	mb      = 1e6
	endless = 1e10
)

// model is links on one bottleneck, whose queue is first in first out and has no bound: the worst
// case, in which nothing but the windows protects a class.
type model struct {
	rng      *rand.Rand
	rate     float64
	distance time.Duration
	links    []*modelLink

	now, busy time.Duration
	delivered [classes]float64
	worstLag  [classes]time.Duration
}

type modelLink struct {
	window  *wanWindow
	sink    receipts
	flows   [classes]*flow
	answers []answer
}

// flow is written at a steady rate from a time on, in batches of one size.
type flow struct {
	rate    float64
	batch   int
	began   time.Duration
	shipped int
	// since is when it last had a turn, or nothing to send.
	since time.Duration
}

type answer struct {
	at    time.Duration
	bytes int
}

func newModel(seed uint64, links int, rate float64, distance time.Duration) *model {
	m := &model{rng: rand.New(rand.NewPCG(seed, 0)), rate: rate, distance: distance}
	m.now = time.Duration(m.rng.Int64N(int64(lullEvery))).Truncate(time.Millisecond)
	for range links {
		l := &modelLink{window: newWANWindow(2500 * time.Millisecond)}
		if m.links = append(m.links, l); l.window.held(classAwaited, m.now) {
			m.transmit(l, link.Receipt, 0)
		}
	}
	return m
}

// offer spreads a class's writes over the links from one up to another.
func (m *model) offer(c class, rate float64, batch, from, to int) {
	for _, l := range m.links[from:to] {
		began := m.now + time.Duration(m.rng.Int64N(int64(100*time.Millisecond)))
		l.flows[c] = &flow{rate: rate / float64(to-from), batch: batch, began: began}
	}
}

// transmit returns when the message arrives.
func (m *model) transmit(l *modelLink, kind link.Kind, bytes int) time.Duration {
	const header = 40
	m.busy = max(m.busy, m.now) + time.Duration(float64(bytes+header)/m.rate*float64(time.Second))
	if receipt, due := l.sink.read(kind, bytes); due {
		jitter := time.Duration(m.rng.ExpFloat64() * float64(time.Millisecond))
		l.answers = append(l.answers, answer{m.busy + m.distance + jitter, receipt})
	}
	return m.busy + m.distance/2
}

// run measures anew for that long, and returns each class's share of the bottleneck.
func (m *model) run(d time.Duration) (shares [classes]float64) {
	m.delivered, m.worstLag = [classes]float64{}, [classes]time.Duration{}
	for end := m.now + d; m.now < end; m.now += time.Millisecond {
		for _, l := range m.links {
			woken := m.now%retryEvery == 0
			for ; len(l.answers) > 0 && l.answers[0].at <= m.now; l.answers = l.answers[1:] {
				l.window.received(l.answers[0].bytes, m.now)
				woken = true
			}
			for c, f := range l.flows {
				for woken && f != nil && m.ship(l, class(c), f) {
				}
			}
		}
	}
	for c, bytes := range m.delivered {
		shares[c] = bytes / m.rate / d.Seconds()
	}
	return shares
}

func (m *model) ship(l *modelLink, c class, f *flow) bool {
	batches := (int(f.rate*(m.now-f.began).Seconds()) - f.shipped) / f.batch
	if batches <= 0 {
		f.since = m.now
		return false
	}
	written := f.began + time.Duration(float64(f.shipped+f.batch)/f.rate*float64(time.Second))
	m.worstLag[c] = max(m.worstLag[c], m.now-written)
	room := l.window.room(c, m.now-f.since, m.now)
	if room == 0 {
		if l.window.held(c, m.now) {
			m.transmit(l, link.Receipt, 0)
		}
		return false
	}
	bytes := min(batches, max(min(room, frameBytes)/f.batch, 1)) * f.batch
	if l.window.sent(c, bytes, m.now) {
		m.transmit(l, link.Receipt, 0)
	}
	m.worstLag[c] = max(m.worstLag[c], m.transmit(l, link.Append, bytes)-written)
	m.delivered[c] += float64(bytes)
	f.shipped, f.since = f.shipped+bytes, m.now
	return true
}

// Half of the links carry only the lower class, and so cannot know of the higher one but by the queue.
func TestAHigherClassStaysCloseBehindOnAStarvedLink(t *testing.T) {
	for seed, c := range []struct {
		high, low class
		rate      float64
		distance  time.Duration
		batch     int
		within    time.Duration
	}{
		{classBounded, classBounded + 2, 2 * mb, 30 * time.Millisecond, 4 << 10, time.Second},
		{classBounded, classBounded + 2, 2 * mb, time.Millisecond, 16 << 10, time.Second},
		{classBounded, classBounded + 1, 10 * mb, 100 * time.Millisecond, 16 << 10, time.Second},
		{classAwaited + 2, classBounded, 10 * mb, 30 * time.Millisecond, 16 << 10, time.Second},
		{classAwaited, classAwaited + 2, 4 * mb, 30 * time.Millisecond, 16 << 10, time.Second},
		{classBounded + 2, classCatchUp, 10 * mb, 30 * time.Millisecond, 16 << 10, time.Second},
		{classCatchUp, classCatchUp + 2, 10 * mb, 30 * time.Millisecond, 16 << 10, time.Second},
		// A batch is never split, and here one from each link takes longer to cross than the targets allow.
		{classBounded + 1, classBounded + 2, 10 * mb, 30 * time.Millisecond, 128 << 10, 3 * time.Second},
		{classBounded, classBounded + 2, 50 * mb, 30 * time.Millisecond, 1 << 20, 3 * time.Second},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			m := newModel(uint64(seed), 18, c.rate, c.distance)
			m.offer(c.high, c.rate/2, c.batch, 0, 9)
			m.offer(c.low, 1.5*c.rate, c.batch, 0, 18)
			// That spans several lulls, without which the standing queue would pass for distance.
			shares := m.run(45 * time.Second)
			t.Logf("the higher class is at most %v behind, and the shares are %.2f and %.2f", m.worstLag[c.high], shares[c.high], shares[c.low])
			if m.worstLag[c.high] >= c.within || m.worstLag[c.low] < 10*time.Second || shares[c.high]+shares[c.low] < 0.85 {
				t.Fail()
			}
		})
	}
}

// A broker that stalls looks like a queue to every class, and the higher one must recover first.
func TestAHigherClassRecoversFromHiccupsOnAStarvedLink(t *testing.T) {
	const hiccup = 400 * time.Millisecond
	for seed := range uint64(8) {
		m := newModel(seed, 18, 4*mb, 30*time.Millisecond)
		m.offer(classAwaited+1, 0.2*mb, 200, 0, 18)
		m.offer(classBounded, 2*mb, 2000<<(seed%3), 0, 12)
		m.offer(classBounded+2, 6*mb, 6000<<(seed%3), 6, 18)
		var worst time.Duration
		for range 6 {
			m.run(3*time.Second + time.Duration(m.rng.IntN(1000))*time.Millisecond)
			worst, m.busy = max(worst, m.worstLag[classBounded]), max(m.busy, m.now)+hiccup
		}
		if t.Logf("seed %d: it is at most %v behind", seed, worst); worst >= time.Second {
			t.Fail()
		}
	}
}

// A standby that makes a partition's first files stalls just as that partition's first frames arrive.
func TestAStallAsWritesBeginCostsAHigherClassLittleMoreThanItsLength(t *testing.T) {
	const stall = 400 * time.Millisecond
	for seed := range uint64(20) {
		m := newModel(seed, 18, 4*mb, 30*time.Millisecond)
		m.run(time.Second)
		m.offer(classBounded, 2*mb, 2000, 0, 9)
		m.offer(classBounded+2, 6*mb, 6000, 6, 15)
		m.busy = m.now + stall
		if m.run(3 * time.Second); m.worstLag[classBounded] > stall*3/2 {
			t.Errorf("seed %d: it fell %v behind", seed, m.worstLag[classBounded])
		}
	}
}

func TestNoClassIsWhollyStarved(t *testing.T) {
	m := newModel(1, 6, 10*mb, 30*time.Millisecond)
	m.offer(classAwaited, 20*mb, 16<<10, 0, 3)
	m.offer(classBounded, endless, 16<<10, 0, 3)
	m.offer(classCatchUp+2, endless, 16<<10, 3, 6)
	m.run(5 * time.Second)
	shares := m.run(20 * time.Second)
	t.Logf("shares %.3f", shares)
	if shares[classAwaited] < 0.85 || shares[classBounded] < 0.8/leastShare || m.delivered[classCatchUp+2] < 0.7*3*20*leastRate {
		t.Fail()
	}
}

func TestEveryClassFillsAnIdleLink(t *testing.T) {
	for seed, c := range []struct {
		class    class
		links    int
		rate     float64
		distance time.Duration
		batch    int
		share    float64
	}{
		{classAwaited + 1, 1, 125 * mb, 100 * time.Millisecond, 16 << 10, 0.95},
		{classBounded + 1, 1, 125 * mb, 100 * time.Millisecond, 16 << 10, 0.95},
		{classCatchUp + 2, 1, 125 * mb, 100 * time.Millisecond, 16 << 10, 0.95},
		{classCatchUp + 1, 18, 125 * mb, 100 * time.Millisecond, 1 << 20, 0.95},
		{classCatchUp + 1, 6, 50 * mb, 300 * time.Millisecond, 16 << 10, 0.95},
		{classCatchUp + 1, 6, 500 * mb, time.Millisecond, 1 << 20, 0.95},
		// One batch takes longer to cross than the class's target.
		{classCatchUp + 1, 6, 10 * mb, 30 * time.Millisecond, 1 << 20, 0.65},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			m := newModel(uint64(seed), c.links, c.rate, c.distance)
			m.offer(c.class, 2*c.rate, c.batch, 0, c.links)
			m.run(2*time.Second + 10*c.distance)
			share := m.run(20 * time.Second)[c.class]
			if t.Logf("it uses %.2f of the link", share); share < c.share {
				t.Fail()
			}
		})
	}
}

func TestALongerRouteIsNotTakenForAQueueForLong(t *testing.T) {
	m := newModel(1, 6, 20*mb, 30*time.Millisecond)
	m.offer(classCatchUp+1, endless, 16<<10, 0, 6)
	m.run(3 * time.Second)
	m.distance = 130 * time.Millisecond
	m.run(lullEvery + 4*time.Second)
	if share := m.run(10 * time.Second)[classCatchUp+1]; share < 0.85 {
		t.Fatalf("it uses %.2f of the link", share)
	}
}

func TestAHiccupDoesNotSlowALaterBurst(t *testing.T) {
	m := newModel(1, 1, 100*mb, 30*time.Millisecond)
	m.offer(classAwaited+1, 10_000, 100, 0, 1)
	m.run(time.Second)
	m.busy = m.now + 2*time.Second
	m.run(3*time.Second + forgetAfter)
	m.offer(classAwaited+1, 50*mb, 1<<20, 0, 1)
	if m.run(time.Second); m.worstLag[classAwaited+1] > 2*m.distance {
		t.Fatalf("it fell %v behind", m.worstLag[classAwaited+1])
	}
}

func TestAFeedThatAcksWaitForIsNotHeldIntoADrop(t *testing.T) {
	const patience = time.Second
	w := newWANWindow(patience)
	for _, c := range []class{classAwaited + 2, classBounded} {
		w.lanes[c] = lane{size: 1000, cut: true}
		w.sent(c, 1<<20, 0)
		if early, late := w.room(c, patience/2, patience/2), w.room(c, patience, patience); early != 0 || (late > 0) != (c < classBounded) {
			t.Errorf("class %d has room for %d bytes, and then for %d", c, early, late)
		}
	}
}

func TestTheThrottleKeepsItsRateAndItsPriorities(t *testing.T) {
	const rate, length = 5 * mb, 20 * time.Second
	for _, wanting := range [][]int{{2}, {2, 1}, {2, 1, 0}} {
		limit := throttle{rate: rate}
		var shares [priorities]float64
		for now := time.Duration(0); now < length; now += retryEvery {
			for _, priority := range wanting {
				if room := limit.room(priority, now); room > 0 {
					limit.sent(priority, room, now)
					shares[priority] += float64(room) / rate / length.Seconds()
				}
			}
		}
		first, total := wanting[len(wanting)-1], shares[0]+shares[1]+shares[2]
		if total < 0.98 || total > 1.02 || shares[first] < 0.85 || shares[2] < 0.02 {
			t.Errorf("with priorities %v, the shares are %.2f", wanting, shares)
		}
	}
}

func TestAQueueThatFormsDuringALullIsNotTakenForDistance(t *testing.T) {
	const distance, queue = 30 * time.Millisecond, 250 * time.Millisecond
	var r roundTrips
	r.sample(lullEvery-time.Second/2, lullEvery-time.Second/2+distance)
	// The link is idle as the period begins, and then all links start at once. Nothing has paused.
	for into := drainedAfter / 2; into < 2*longestLull; into += pingEvery {
		if delay := r.sample(lullEvery+into, lullEvery+into+distance+queue); delay != queue {
			t.Fatalf("%v into the period, a queue of %v was measured as %v", into, queue, delay)
		}
	}
}
