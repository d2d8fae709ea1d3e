package simulation

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// calmWorld has one sync topic, and has come to rest without a fault.
func calmWorld() *world {
	for seed := uint64(1); ; seed++ {
		if w := newWorld(seed, nil); !w.operated && len(w.regions) == 2 && !w.policy.Block {
			w.now = storm
			w.runUntil(storm + calm)
			return w
		}
	}
}

// When a promotion happens is policy, not safety, so the random runs do not check it.
func TestWhenTheControllerPromotes(t *testing.T) {
	east := []stream.BrokerID{0, 1, 2, 3}
	for name, c := range map[string]struct {
		down               []stream.BrokerID
		sitesDown, sitesUp int
		justStarted        bool
		justPromoted       bool
		want               bool
	}{
		"the zone is dead":                      {down: east, sitesDown: 2, want: true},
		"all but one broker are dead":           {down: east[:3], sitesDown: 2, want: true},
		"one broker is dead":                    {down: east[:1], sitesDown: 3},
		"only one site is there to say so":      {down: east, sitesDown: 1},
		"the other sites reach it":              {down: east, sitesDown: 1, sitesUp: 2},
		"most sites do not reach it":            {down: east, sitesDown: 2, sitesUp: 1, want: true},
		"everything is just starting":           {down: east, sitesDown: 2, justStarted: true},
		"it limps, during the cool-down":        {down: east[:3], sitesDown: 2, justPromoted: true},
		"it is dead, even during the cool-down": {down: east, sitesDown: 2, justPromoted: true, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := calmWorld()
			s := stage{T: t, world: w}
			planner := decide.Controller{Clusters: w.controllers[0].planner.Clusters, Norm: norm, CoolDown: time.Minute}
			strict := *s.view().Topics()[0] // A topic that needs every replica does not speak for its cluster.
			strict.Name, strict.ID[0], strict.MinInSync = "strict", 9, 3
			if len(c.down) == 1 {
				s.lands(decide.CreateTopic(s.view(), &strict))
			}
			if c.justStarted {
				planner.Started = w.clock()
			}
			if reign := s.view().Reign(); c.justPromoted {
				reign.PromotedAt = w.clock()
				s.lands(decide.Write{Changes: []decide.Change{{Key: decide.ReignKey, Value: reign}}})
			}
			var all []decide.Member
			for _, b := range w.brokers {
				all = append(all, b.self())
			}
			reports := make(decide.Reports)
			for site := range c.sitesDown + c.sitesUp {
				down := 0
				if site < c.sitesDown {
					down = len(c.down)
				}
				reports[string(rune('a'+site))] = decide.Report{Down: all[:down], Up: all[down:]}
			}
			for range 5 {
				planner.Watch(s.view(), reports)
				writes, _ := planner.Plan(s.view(), reports, w.clock())
				s.lands(writes...)
			}
			if promoted := s.view().Reign().Active == "west"; promoted != c.want {
				t.Errorf("promoted is %t", promoted)
			}
			if lost := decide.Lost(s.view(), "east", norm, s.view().Live); len(c.down) == 1 && lost {
				t.Error("the cluster counts as lost")
			}
		})
	}
}

func TestWhenAControllerIsReplaced(t *testing.T) {
	misses := decide.Report{DownControllers: []string{"elected"}}
	for name, c := range map[string]struct {
		reports decide.Reports
		want    bool
	}{
		"both other sites miss it": {decide.Reports{"a": misses, "b": misses}, true},
		"one site still hears it":  {decide.Reports{"a": misses, "b": {}}, false},
		"it answers, without etcd": {decide.Reports{"a": {}, "elected": {}}, true},
		"it answers":               {decide.Reports{"a": {}, "b": misses, "elected": {ReachesEtcd: true}}, false},
	} {
		if got := c.reports.Deserted("elected"); got != c.want {
			t.Errorf("%s: deserted is %t", name, got)
		}
	}
}

// followedLeader leads an empty log, and has heard from each of its followers at time 0.
func followedLeader() (l *decide.Leader, c decide.Copy, others []decide.Member) {
	w := calmWorld()
	c = w.view().Copy("east", w.view().Topics()[0], 0)
	l = decide.NewLeader(w.view(), c, decide.Log{}, decide.StandbyPolicy{Timeout: time.Hour}, 0)
	for _, id := range l.Followers() {
		others = append(others, w.brokers[id].self())
		l.FollowerAt(w.brokers[id].self(), 0, 0)
	}
	return l, c, others
}

func TestALeaderThatCannotCommitStepsDown(t *testing.T) {
	for name, c := range map[string]struct {
		fault func(l *decide.Leader, others []decide.Member, now decide.Tick)
		want  bool
	}{
		"idle":      {fault: func(*decide.Leader, []decide.Member, decide.Tick) {}},
		"full disk": {want: true, fault: func(l *decide.Leader, _ []decide.Member, now decide.Tick) { l.AppendFailed(now) }},
		"hung disk": {want: true, fault: func(l *decide.Leader, others []decide.Member, now decide.Tick) {
			l.Appended(1, now)
			l.FollowerAt(others[0], 1, now)
			l.FollowerAt(others[1], 1, now)
		}},
		"one follower cut off": {fault: func(l *decide.Leader, others []decide.Member, now decide.Tick) { l.FollowerGone(others[0].Broker, now) }},
		"both followers cut off": {want: true, fault: func(l *decide.Leader, others []decide.Member, now decide.Tick) {
			l.FollowerGone(others[0].Broker, now)
			l.FollowerGone(others[1].Broker, now)
		}},
	} {
		l, before, others := followedLeader()
		var after decide.Partition
		for now := time.Hour; now < time.Hour+20*time.Second; now += time.Second {
			c.fault(l, others, now)
			if write, ok := l.Propose(now); ok {
				after = write.Changes[len(write.Changes)-1].Value.(decide.Partition)
			}
			if now == time.Hour && after.Fence > before.Fence {
				t.Errorf("%s: it stepped down at once", name)
			}
		}
		if got := after.Fence > before.Fence && after.Leader != before.Leader; got != c.want {
			t.Errorf("%s: stepped down is %t", name, got)
		}
	}
}

func TestAStandstillPutsOffADropByItsOwnLength(t *testing.T) {
	const stood = time.Hour
	s := newStage(t)
	l := s.leader(decide.StandbyPolicy{Timeout: standbyTimeout})
	l.StoodStill(stood, stood+standbyTimeout/2)
	if w, ok := l.Propose(stood + standbyTimeout - 1); ok {
		t.Fatalf("before it had run for the timeout, the leader proposed %+v", w)
	}
	s.lands(s.wanted(l.Propose(stood + standbyTimeout)))
	if !s.view().OutOfSync("west", s.copy("east").ID) {
		t.Error("a standby that stayed silent was not dropped")
	}
}

func TestAStandstillCountsAgainstNoFollowerAndNoSync(t *testing.T) {
	const stood = time.Hour
	gone := func(n int) func(*decide.Leader, []decide.Member) {
		return func(l *decide.Leader, others []decide.Member) {
			for _, m := range others[:n] {
				l.FollowerGone(m.Broker, 0)
			}
		}
	}
	for name, fault := range map[string]func(l *decide.Leader, others []decide.Member){
		"one follower cut off":   gone(1),
		"both followers cut off": gone(2),
		"hung disk": func(l *decide.Leader, others []decide.Member) {
			l.Appended(1, 0)
			l.FollowerAt(others[0], 1, 0)
			l.FollowerAt(others[1], 1, 0)
		},
	} {
		// reaction is how long after waking the leader first proposes a change.
		reaction := func(woke decide.Tick, excused time.Duration) time.Duration {
			l, _, others := followedLeader()
			fault(l, others)
			l.StoodStill(excused, woke)
			for ran := time.Duration(0); ran < time.Minute; ran += time.Second / 4 {
				if _, ok := l.Propose(woke + ran); ok {
					return ran
				}
			}
			t.Fatalf("%s: the leader never reacted", name)
			return 0
		}
		want := reaction(0, 0)
		if want == 0 {
			t.Fatalf("%s: the leader reacted at once", name)
		}
		// A leader that was idle is told of old standstills too, which must not buy time in advance.
		for _, excused := range []time.Duration{stood, 2 * stood} {
			if got := reaction(stood, excused); got != want {
				t.Errorf("%s: with %v excused it reacted after %v, want %v", name, excused, got, want)
			}
		}
	}
}
