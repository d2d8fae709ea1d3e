package decide

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// How replicas move. A move only adds to a copy's replicas, and the leader takes the new ones into the
// ISR like any that were away. It then ends the move with an election, which also drops the others.
//
// Nothing else takes a replica out, and that is what lets a broker delete its log on a stale view: if it
// has been added again since, it can take a stream only under the later fence, and so only afterwards.

// The actions in the history that begin or cancel moves: a person's, and the controller's for a broker that is gone.
const (
	ActionRebalance = "rebalance"
	ActionRebuild   = "rebuild"
)

// Move is a change of a copy's replicas that is under way. To cancel one is to make To the same as From.
type Move struct {
	From []stream.BrokerID `json:"from"`
	To   []stream.BrokerID `json:"to"`
	// Rate is the most bytes a second that a broker sends or takes for moves, or 0.
	Rate int64 `json:"rate,omitempty"`
}

// Posting is what operators have said of a broker. It is apart from the registration, which a promotion compares.
type Posting struct {
	// Drained keeps new replicas off it.
	Drained bool `json:"drained,omitempty"`
	// SendRate and TakeRate are Kafka's throttles of moves, in bytes a second, or 0.
	SendRate int64 `json:"send_rate,omitempty"`
	TakeRate int64 `json:"take_rate,omitempty"`
}

// PostingKey holds a [Posting].
func PostingKey(id stream.BrokerID) Key { return PostingsPrefix + Key(strconv.Itoa(int(id))) }

// Posting is zero unless somebody has set it.
func (v View) Posting(id stream.BrokerID) Posting { return get[Posting](v, PostingKey(id)) }

// Post replaces a broker's posting. The key stays, so that no late write finds it absent again.
func Post(v View, id stream.BrokerID, p Posting) Write {
	var w Write
	w.guard(v.Same(PostingKey(id)))
	w.put(PostingKey(id), p)
	return w
}

// Home is the replicas without those that a move adds.
func (c Copy) Home() []stream.BrokerID {
	if c.Move != nil {
		return c.Move.From
	}
	return c.Replicas
}

// Goal is the replicas as they will be once any move has ended.
func (c Copy) Goal() []stream.BrokerID {
	if c.Move != nil {
		return c.Move.To
	}
	return c.Replicas
}

// Factor is how many replicas the copy has, whether a move ends or is cancelled.
func (c Copy) Factor() int { return min(len(c.Home()), len(c.Goal())) }

// Filling reports whether a replica is one that a move has added, and that is not in the ISR.
func (c Copy) Filling(id stream.BrokerID) bool {
	if c.Move == nil {
		return false
	}
	_, listed := c.member(id)
	return !listed && slices.Contains(c.Replicas, id) && !slices.Contains(c.Move.From, id)
}

// The refusals of a move.
var (
	ErrBadReplicas = errors.New("the replicas cannot move there")
	// ErrPlaced says that the view already shows what was asked for.
	ErrPlaced = errors.New("the replicas are there, or on their way")
)

// Reassign returns the write that begins a move, or turns one that is under way towards other brokers.
// They are all different, and of the copy's cluster.
func Reassign(v View, c Copy, to []stream.BrokerID, rate int64) (Write, error) {
	if slices.Equal(to, c.Goal()) && (c.Move == nil || c.Move.Rate == rate) {
		return Write{}, ErrPlaced
	}
	if _, operating := v.Operation(); operating {
		return Write{}, ErrMoving
	}
	if len(to) < c.Topic.MinInSync {
		return Write{}, fmt.Errorf("%w: %d are fewer than the topic's min.insync.replicas of %d", ErrBadReplicas, len(to), c.Topic.MinInSync)
	}
	for _, id := range to {
		switch {
		case slices.Contains(c.Replicas, id):
		case v.Posting(id).Drained:
			return Write{}, fmt.Errorf("%w: broker %d is drained; see holdfast rebalance --undrain", ErrBadReplicas, id)
		case !v.Live(id):
			// It may still have a log from before, whose tombstones the others have dropped since.
			return Write{}, fmt.Errorf("%w: broker %d is not running", ErrBadReplicas, id)
		}
	}
	if c.Revision == 0 {
		// There is nothing to copy, and a record comes only with a leader.
		c.Placed, c.Replicas = to, to
		if w, ok := Elect(v, c); ok {
			return w, nil
		}
		return Write{}, fmt.Errorf("%w: too few of them are running to elect its first leader", ErrBadReplicas)
	}
	record := c.Partition
	record.Move, record.Placed = &Move{From: c.Home(), To: to, Rate: rate}, slices.Concat(to, Without(c.Replicas, to))
	var w Write
	w.guard(v.Same(ReignKey), v.Same(TopicKey(c.Topic.Name)), v.Same(c.key()), Guard{Key: OperationKey})
	w.put(c.key(), record)
	w.tell("replicas are moving", append(c.attrs(), "from", c.Home(), "to", to)...)
	return w, nil
}

// Rebuildable reports whether there is a log to copy to a new replica: the copy's leader's, or the active one's.
// Without either, a standby's move would reset it, and the broker that is away would delete what may be the last copy.
func Rebuildable(v View, c Copy) bool {
	return c.Revision == 0 || v.Led(c, v.Live) || v.Led(v.Copy(v.Reign().Active, c.Topic, c.ID.Index), v.Live)
}

// Without lists the brokers that are not among the others.
func Without(brokers, others []stream.BrokerID) []stream.BrokerID {
	return slices.DeleteFunc(slices.Clone(brokers), func(id stream.BrokerID) bool { return slices.Contains(others, id) })
}

// arrived lists the ISR that the move could end with, if it can end: every replica that it adds, and
// enough in all, are intact and well.
func (l *Leader) arrived(well Alive) []Member {
	move := l.copy.Move
	if move == nil || l.view.Drain().ID != 0 || !l.electionsToSpare() {
		return nil
	}
	members := l.view.Intact(l.copy, func(id stream.BrokerID) bool { return slices.Contains(move.To, id) && l.view.staying(id) && well(id) })
	if len(members) < l.copy.Topic.MinInSync || len(Without(Without(move.To, move.From), brokersOf(members))) > 0 {
		return nil
	}
	return members
}

// arrivals is arrived, by what the leader knows of its followers.
func (l *Leader) arrivals(now Tick) []Member {
	return l.arrived(func(id stream.BrokerID) bool {
		return id == l.copy.Leader.Broker || !l.follower(id).failing(l.end, now)
	})
}

// endMove returns the election that leaves the copy with only the replicas that it was to move to.
func (l *Leader) endMove(record Partition, arrivals []Member) (Write, bool) {
	record.Placed, record.Move, record.ISR = record.Move.To, nil, arrivals
	var w Write
	w.tell(EventMoved, append(l.copy.attrs(), "to", record.Placed)...)
	return seat(l.view, l.copy, w, record, arrivals)
}

// Discard says what a broker that is no longer one of a copy's replicas sets aside, before it deletes
// its log. One that was away during a promotion may have stranded records, and no leader will tell it
// where they begin, so it goes by the gaps in etcd and must wait until they are known (invariant 11).
// The cut may fall inside a batch, all of which is then to be kept.
func Discard(v View, c Copy, own stream.History) (_ Cut, known bool) {
	if own.End == 0 {
		return Cut{}, true
	}
	tail := DescribeTail(v, c, stream.NoBroker, own.Last(), time.Time{})
	gaps := v.Gaps(c.Topic, c.ID.Index)
	switch {
	case own.Last().Term() >= v.Reign().Term:
		return Cut{}, true
	case tail.Unmirrored:
		return Cut{SetAside: true}, true
	case tail.MayHoldAck && len(gaps) == 0:
		return Cut{}, false
	}
	for i, epoch := range own.Epochs {
		end := own.End
		if i+1 < len(own.Epochs) {
			end = own.Epochs[i+1].Start
		}
		switch g := slices.IndexFunc(gaps, func(g stream.Gap) bool { return g.Term > epoch.Epoch.Term() }); {
		case g == 0 && len(gaps) == recordedGaps && tail.MayHoldAck:
			return Cut{To: epoch.Start, SetAside: true}, true // The gap that stranded it may be forgotten.
		case g >= 0 && gaps[g].From < end:
			return Cut{To: max(epoch.Start, gaps[g].From), SetAside: true}, true
		}
	}
	return Cut{}, true
}
