package replica

import "time"

// A queue that never empties looks like distance, and a route that has grown longer looks like a queue.
// So each period begins with a lull, in which the classes that may be causing the queue send nothing
// until a ping has crossed without one. Periods follow the wall clock, so that all brokers pause
// together. A clock that is off blurs the priorities, and harms nothing else.
const (
	lullEvery   = 10 * time.Second
	longestLull = time.Second
	// drainedAfter is when any queue of our making is gone. What pings still meet then is distance.
	drainedAfter = 700 * time.Millisecond
	// noQueue is the delay that passes for none.
	noQueue = 10 * time.Millisecond
	// A link that has seen the queue empty holds back for so much longer, so that the others see it too.
	lullLinger = 30 * time.Millisecond
)

// roundTrips tells a link's queueing delay from its distance.
type roundTrips struct {
	// base is the lowest round trip since the last lull that failed to confirm it. It is 0 at first.
	base time.Duration
	// delay is the latest sample, and sampledAt its time.
	delay, sampledAt time.Duration

	// The present period's lull: its span, the delay as it began, and its lowest round trip.
	began, ends      time.Duration
	standing, lowest time.Duration
	undecided        bool
}

// sample takes a ping that was sent at one time and echoed now, and returns its queueing delay.
func (r *roundTrips) sample(sent, now time.Duration) time.Duration {
	r.turn(now)
	trip := max(now-sent, 1)
	if r.base == 0 || trip < r.base {
		r.base = trip
	}
	if into := sent - r.began; r.undecided && into >= 0 {
		r.lowest = min(r.lowest, trip)
		switch {
		case trip-r.base <= noQueue || into >= longestLull:
			r.ends, r.undecided = min(r.ends, now+lullLinger), false
		case into >= drainedAfter && r.standing > noQueue: // A queue that formed after the lull began was not drained.
			r.base, r.undecided = r.lowest, false
		}
	}
	r.delay, r.sampledAt = trip-r.base, now
	return r.delay
}

// pauses reports whether a lull holds back the class with that target.
func (r *roundTrips) pauses(target, now time.Duration) bool {
	r.turn(now)
	return now < r.ends && r.standing >= target*3/4
}

func (r *roundTrips) turn(now time.Duration) {
	if now-r.began < lullEvery {
		return
	}
	r.began, r.standing, r.lowest, r.undecided = now.Truncate(lullEvery), 0, time.Hour, true
	if now-r.sampledAt < longestLull {
		r.standing = r.delay
	}
	// That drains it even if the classes that go on fill most of the link.
	r.ends = r.began + min(3*r.standing, longestLull)
}
