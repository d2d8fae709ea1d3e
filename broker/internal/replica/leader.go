package replica

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// Leader is one leadership of one partition. Once it has ended, its methods return
// NotLeaderForPartition, even if this broker leads again.
type Leader struct {
	r      *replica
	epoch  stream.Epoch
	active bool
	done   chan struct{}

	// The rest is guarded by r.mu.
	state *decide.Leader
	feeds []*feed
	ended bool
	// marks is what the peers are to be told.
	marks stream.Marks
	// offloaded is the mark that only the followers are told.
	offloaded stream.Offset
	// announced is the visible offset that waiters and watchers have been told of.
	announced stream.Offset
	// stable is the last stable offset that watchers have been told of.
	stable  stream.Offset
	waiters []waiter // by end
	timing  timing
	// room is closed at the next event, if anyone waits for one.
	room chan struct{}
	// reopenAt is when an opening that failed may be tried again.
	reopenAt decide.Tick
	// stood is how much of the standstills' total the state has been told of, or came before it.
	stood time.Duration
	// restless is set while the leader is listed for the next round of proposals.
	restless bool
}

func newLeader(r *replica) *Leader {
	given := r.m.cfg.Topology.Policy
	policy := decide.StandbyPolicy{Timeout: given.Standby.Timeout, Block: given.OnStandbyLoss == regions.Block}
	now, stood := r.m.standstills.glance(r.m.now)
	l := &Leader{
		r:      r,
		epoch:  r.copy.Epoch(r.view.Term()),
		active: r.copy.Region == r.view.Active(),
		done:   make(chan struct{}),
		timing: timing{tally: r.m.cfg.Metrics.Tally()},
		marks:  stream.Marks{Start: r.log.Start()},
		state:  decide.NewLeader(r.view.View, r.copy, r.describeLog(), policy, now),
		stood:  stood,
	}
	l.feedFollowersLocked()
	l.feedStandbysLocked()
	return l
}

// feedStandbysLocked keeps one feed for each standby, as they come and go. It follows every view.
func (l *Leader) feedStandbysLocked() {
	standbys := l.state.Standbys()
	l.feeds = slices.DeleteFunc(l.feeds, func(f *feed) bool {
		removed := f.standby != "" && !slices.Contains(standbys, f.standby)
		if removed {
			f.outflow = outflow{} // What is queued for it now finds no stream.
		}
		return removed
	})
	for _, region := range standbys {
		if !slices.ContainsFunc(l.feeds, func(f *feed) bool { return f.standby == region }) {
			l.feeds = append(l.feeds, &feed{leader: l, standby: region})
		}
	}
}

// feedFollowersLocked makes the feeds that are missing, for a move adds followers.
func (l *Leader) feedFollowersLocked() {
	if l.r.copy.Move == nil && len(l.feeds) > 0 {
		return
	}
	for _, id := range l.state.Followers() {
		if !slices.ContainsFunc(l.feeds, func(f *feed) bool { return f.standby == "" && f.follower == id }) {
			l.feeds = append(l.feeds, &feed{leader: l, follower: id, zone: l.r.m.otherZone(id)})
			if l.r.copy.Filling(id) {
				l.r.m.pace.towards(id).hold()
			}
		}
	}
	if l.r.copy.Move != nil {
		signal(l.r.m.pace.wake)
	}
}

// Epoch is stamped on every batch that this leader appends.
func (l *Leader) Epoch() stream.Epoch { return l.epoch }

// Done is closed when the leadership ends.
func (l *Leader) Done() <-chan struct{} { return l.done }

// stepLocked carries out whatever the state now allows. It follows every event.
func (l *Leader) stepLocked() {
	if visible := l.state.Visible(); l.active && visible > l.announced {
		l.announced = visible
		reached := l.waitersUpTo(visible)
		for _, w := range l.waiters[:reached] {
			close(w.reached)
		}
		l.waiters = slices.Delete(l.waiters, 0, reached)
		l.r.wakeWatchersLocked()
	}
	l.timing.advance(l.state.Committed(), l.announced, l.r.m)
	// A marker moves it before that is visible itself.
	if l.stable < l.announced {
		if stable := l.r.log.Stable(l.announced); stable > l.stable {
			l.stable = stable
			l.r.wakeWatchersLocked()
		}
	}
	if l.room != nil {
		close(l.room)
		l.room = nil
	}
	for _, f := range l.feeds {
		f.scheduleLocked()
	}
	if l.r.intake != nil {
		l.r.intake.scheduleLocked()
	}
	if !l.restless && !l.state.Quiet() {
		l.restless = true
		l.r.m.proposals.add(l)
	}
}

func (l *Leader) routeLocked() {
	for _, f := range l.feeds {
		f.routeLocked()
	}
	l.stepLocked()
}

func (l *Leader) endLocked() {
	l.ended = true
	for _, f := range l.feeds {
		f.closeLocked()
	}
	close(l.done)
	l.r.wakeWatchersLocked()
}
