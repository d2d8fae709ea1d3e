package decide

import (
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// How a leader that is well gives way: to the preferred replica, to end a move, or because its broker is stopping.
// It pauses its producers, lets the acks that wait finish, and holds an election like any other.
// So no promise rests on any of this: it only spares clients a batch of unknown fate.

const (
	// finishLimit is how long the acks that wait may take. A leader that is leaving, or ends
	// a move, then goes regardless, and any other stays.
	finishLimit = 2 * time.Second
	// pauseLimit ends the pause of producers if etcd does not take the election.
	pauseLimit = 3 * time.Second
)

// yielding is a leader's progress in giving way.
type yielding struct {
	// asked is set while the view asks it to: since askedAt, when the log ended at goal.
	asked   bool
	askedAt Tick
	goal    stream.Offset
}

// Leave returns the write by which a broker says that it is about to stop.
func Leave(v View, self Member) (Write, bool) {
	b := v.Broker(self.Broker)
	if b.Session != self.Session || b.Leaving {
		return Write{}, false
	}
	b.Leaving = true
	var w Write
	w.guard(v.Same(BrokerKey(self.Broker)))
	w.put(BrokerKey(self.Broker), b)
	return w, true
}

func (v View) staying(id stream.BrokerID) bool { return v.Live(id) && !v.Broker(id).Leaving }

// Duties counts what a broker that is leaving can still be relieved of: the leaderships that another
// could take, and its places in ISRs that are above their minimum.
func Duties(v View, region string, self Member) (n int) {
	for c := range v.Copies(region) {
		_, listed := c.member(self.Broker)
		switch {
		case !listed || len(v.Intact(c, v.staying)) == 0:
		case c.Leader == self, len(c.ISR) > c.Topic.MinInSync && v.Led(c, v.Live):
			n++
		}
	}
	return n
}

// The reasons why a leader is not asked to give way.
var (
	ErrPreferredLeads       = errors.New("the preferred replica leads already")
	ErrPreferredUnavailable = errors.New("the preferred replica is not in the ISR, or is down or stopping")
	ErrMoving               = errors.New("a switchover or a failover is under way; try again when it has ended")
)

// Prefer returns the write that asks a copy's leader to give way to the preferred replica. It has
// answered, one way or the other, once Yield is no longer set.
func Prefer(v View, c Copy) (Write, error) {
	if _, operating := v.Operation(); operating {
		return Write{}, ErrMoving
	}
	switch led := v.Led(c, v.Live); {
	case led && c.Leader.Broker == c.Replicas[0]:
		return Write{}, ErrPreferredLeads
	case !led || len(v.preferredMember(c)) == 0:
		return Write{}, ErrPreferredUnavailable
	}
	record := c.Partition
	record.Yield = true
	var w Write
	w.guard(v.Same(ReignKey), v.Same(c.key()), Guard{Key: OperationKey})
	w.put(c.key(), record)
	return w, nil
}

// preferredMember lists the preferred replica if it could lead.
func (v View) preferredMember(c Copy) []Member {
	return v.Intact(c, func(id stream.BrokerID) bool { return id == c.Replicas[0] && v.staying(id) })
}

func (l *Leader) leaving() bool { return l.view.Broker(l.copy.Leader.Broker).Leaving }

func (l *Leader) observeYield(now Tick) {
	if asked := l.copy.Yield || l.leaving() || len(l.arrived(everyone)) > 0; asked != l.asked {
		l.yielding = yielding{asked: asked, askedAt: now, goal: l.end}
	}
}

// heirs lists those that the leader may give way to, and leaves out any that it finds failing.
func (l *Leader) heirs(now Tick) []Member {
	var heirs []Member
	switch {
	case !l.asked:
	case l.leaving():
		heirs = l.view.Intact(l.copy, l.view.staying)
	case l.copy.Yield && l.view.Drain().ID == 0 && l.electionsToSpare():
		heirs = l.view.preferredMember(l.copy)
	}
	return slices.DeleteFunc(heirs, func(m Member) bool {
		return m.Broker == l.copy.Leader.Broker || l.follower(m.Broker).failing(l.end, now)
	})
}

// Pausing reports whether producers are to wait for the leadership to end.
func (l *Leader) Pausing(now Tick) bool {
	return l.asked && now-l.askedAt < pauseLimit && len(l.heirs(now))+len(l.arrivals(now)) > 0
}

// Closing reports whether producers are to be sent away, because the broker is about to stop.
func (l *Leader) Closing() bool { return l.asked && l.leaving() }

// Finished reports whether all that was appended before the leader was asked to give way has its ack.
// A standby's leader acknowledges nothing to clients, and the active sends again what it lacks.
func (l *Leader) Finished() bool { return l.asked && (!l.active() || l.visible >= l.goal) }

// giveWay returns the election of an heir, once that is due. If a request is to be turned down
// instead, it takes it out of the record.
func (l *Leader) giveWay(record *Partition, now Tick) (Write, bool) {
	heirs, late := l.heirs(now), now-l.askedAt >= finishLimit
	if arrivals := l.arrivals(now); len(arrivals) > 0 && (l.Finished() || late) {
		return l.endMove(*record, arrivals)
	}
	if len(heirs) > 0 && (l.Finished() || (late && l.leaving())) {
		var w Write
		w.tell(EventGaveWay, append(l.copy.attrs(), "to", preferred(l.view, l.copy, heirs).Broker)...)
		return seat(l.view, l.copy, w, *record, heirs)
	}
	record.Yield = record.Yield && len(heirs) > 0 && !late
	return Write{}, false
}

// yieldsPerRound bounds how many partitions the controller pauses at once.
const yieldsPerRound = 256

// displacement is a copy whose preferred replica could lead, and does not. Any election, and any new
// session of that replica, makes another.
type displacement struct {
	key       Key
	seat      Seat
	preferred Member
}

// rebalance asks for the return of leaderships whose preferred replica it has seen in the ISR for
// PreferAfter. It looks ten times in that span. A replica that has stepped down as unfit stays
// displaced until it restarts, for its fault may show only when it leads.
func (c *Controller) rebalance(v View, now time.Time) (writes []Write) {
	if c.PreferAfter == 0 || now.Before(c.nextRebalance) {
		return nil
	}
	c.nextRebalance = now.Add(c.PreferAfter / 10)
	before := c.displaced
	c.displaced = make(map[displacement]time.Time)
	for _, region := range v.Regions() {
		for p := range v.Copies(region) {
			if p.Revision == 0 || len(p.Replicas) == 0 || p.Yield || p.Leader.Broker == p.Replicas[0] {
				continue
			}
			d := displacement{p.key(), v.Seat(p), Member{p.Replicas[0], v.Broker(p.Replicas[0]).Session}}
			w, err := Prefer(v, p)
			switch since, seen := before[d]; {
			case err != nil || p.Unfit == d.preferred:
			case !seen:
				c.displaced[d] = now
			case now.Sub(since) < c.PreferAfter:
				c.displaced[d] = since
			case len(writes) == yieldsPerRound:
				c.displaced[d], c.nextRebalance = since, now.Add(time.Second)
			default:
				writes = append(writes, w) // If the leader turns it down, the wait begins again.
			}
		}
	}
	return writes
}
