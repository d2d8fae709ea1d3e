package simulation

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// founders leaves the last region out now and then, so that it can be added.
func (w *world) founders() (founders []decide.Region) {
	for i, name := range w.regions {
		if i+1 < len(w.regions) || !w.regrouped || w.chance(0.6) {
			founders = append(founders, decide.Region{Name: name, Async: (w.operated || i == 2) && w.chance(0.2)})
		}
	}
	return founders
}

func (w *world) place(region string, t *decide.Topic) (placed [][]stream.BrokerID, _ error) {
	for range t.Partitions() {
		placed = append(placed, w.anyReplicas(slices.Index(regions, region)))
	}
	return placed, nil
}

// anyStandby is empty if there is none.
func (w *world) anyStandby(v decide.View) string {
	if standbys := v.Standbys(); len(standbys) > 0 {
		return standbys[w.rng.IntN(len(standbys))]
	}
	return ""
}

// regroup adds a region, removes it, or changes its mode. One that it removes may soon be added again.
func (w *world) regroup(region string) {
	c := w.controllers[0]
	var write decide.Write
	var err error
	switch {
	case c.view.Reign().Term == 0:
		return
	case !c.view.Belongs(region):
		write, err = decide.AddStandby(c.view, c.planner.Clusters[slices.Index(regions, region)], w.chance(0.2))
	case w.chance(0.5):
		write, err = decide.SetStandby(c.view, region, !c.view.AsyncStandby(region), w.policy.Block)
	default:
		write, err = decide.RemoveStandby(c.view, region, w.policy.Block)
	}
	if err == nil {
		w.submit(&c.watcher, write)
	}
	w.after(w.upTo(8*linkTimeout), func() {
		if w.stormy() && !w.view().Belongs(region) {
			w.produce()
			w.regroup(region)
			w.after(w.upTo(4*linkTimeout), w.force)
		}
	})
}

// empty is what a broker does before it registers, if its region has been removed.
func (b *broker) empty() {
	v := b.w.view()
	if !v.Outdated(b.region, b.id) {
		return
	}
	for c := range v.Copies(b.region) {
		log, l := b.log(c.ID), b.w.ledgers[c.ID]
		from, kept := decide.Parting(v, c, b.id, log.describe().History)
		for _, gone := range log.batches {
			if (!kept || gone.base < from) && slices.Contains(l.given, gone) && l.stranded(gone, v.Reign().Term) && gone.epoch.Term() < v.Reign().Term {
				b.w.fail("broker %d of a region that was removed deletes %v, which was acknowledged and is stranded", b.id, gone)
			}
		}
		log.cut(0)
	}
	b.w.commit(decide.Emptied(v, b.id))
}

// checkDrop holds that under the block policy no standby is dropped unless another protects the group.
func (w *world) checkDrop(write decide.Write) {
	v, region := w.view(), write.Attrs[slices.Index(write.Attrs, any("standby"))+1].(string)
	protects := func(other string) bool {
		_, excepted := v.AnyException(other)
		return !excepted && !v.AsyncStandby(other)
	}
	if w.policy.Block && !v.AsyncStandby(region) && !slices.Contains(write.Attrs, any(decide.ReasonReset)) && !slices.ContainsFunc(v.Standbys(), protects) {
		w.fail("%s is dropped under the block policy, and no other standby protects the group", region)
	}
}

// checkBounds holds that any standby that was forced to take over now would resume above every offset
// that has been given out (invariant 8). That finds a fault without waiting for the promotion.
func (w *world) checkBounds(p decide.Copy) {
	v := w.view()
	reign, given := v.Reign(), w.ledgers[p.ID].given
	for _, standby := range v.Standbys() {
		c := v.Copy(standby, v.Topic(p.Topic.Name), p.ID.Index)
		if region, _ := reign.Region(standby); len(given) == 0 || c.Entry != region.Entry {
			continue
		}
		last := slices.MaxFunc(given, func(a, b record) int { return int(a.end - b.end) })
		for _, m := range v.Intact(c, func(id stream.BrokerID) bool { return !w.brokers[id].lossUntold }) {
			bound, known := decide.Bound(v, c, reign.Active, w.brokers[m.Broker].log(c.ID).durable)
			if !known {
				bound += decide.UnknownGap
			}
			if bound < last.end {
				w.fail("broker %d of %s would resume %s at %d, and %v has been acknowledged", m.Broker, standby, c.Topic.Name, bound, last)
			}
		}
	}
}

// newThreeRegions is a desk with a sync standby in south too, on broker 2.
func newThreeRegions(t *testing.T) *desk {
	d := newDesk(t)
	d.planner.Clusters = append(d.planner.Clusters, decide.Cluster{Region: "south", Brokers: []stream.BrokerID{2}})
	d.planner.Place = func(region string, _ *decide.Topic) ([][]stream.BrokerID, error) {
		return [][]stream.BrokerID{{stream.BrokerID(slices.Index(regions, region))}}, nil
	}
	d.register(2, 1)
	d.change(decide.AddStandby(d.view(), d.planner.Clusters[2], false))
	d.admit("south")
	return d
}

func (d *desk) change(w decide.Write, err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
	d.lands(w)
	_ = d.settle()
}

// admit has the active leader take a standby in, as of ten records.
func (d *desk) admit(standby string) {
	d.Helper()
	l := decide.NewLeader(d.view(), d.copy(d.view().Reign().Active), logOf(10), decide.StandbyPolicy{Timeout: standbyTimeout}, 0)
	l.StandbyAt(standby, d.copy(standby).Incarnation, 10, 0)
	d.lands(d.wanted(l.Propose(0)))
}

func TestWhichStandbyIsPromoted(t *testing.T) {
	async := func(region string) func(*desk) {
		return func(d *desk) { d.change(decide.SetStandby(d.view(), region, true, false)) }
	}
	dropWest := func(d *desk) { d.lands(decide.Blanket(d.view(), "west")) }
	for name, c := range map[string]struct {
		steps  []func(*desk)
		active string
		stuck  error
	}{
		"the first of equals":       {active: "west"},
		"not one that was dropped":  {steps: []func(*desk){dropWest}, active: "south"},
		"not one that dies with it": {steps: []func(*desk){func(d *desk) { d.down[1] = true }}, active: "south"},
		"not an async one":          {steps: []func(*desk){async("west")}, active: "south"},
		"not one that was removed":  {steps: []func(*desk){func(d *desk) { d.change(decide.RemoveStandby(d.view(), "west", false)) }}, active: "south"},
		"an async one by no means":  {steps: []func(*desk){dropWest, async("south")}, active: "east", stuck: decide.ErrAsyncStandby},
		"nor one just made sync": {active: "east", stuck: decide.ErrOutOfSync, steps: []func(*desk){dropWest, async("south"),
			func(d *desk) { d.change(decide.SetStandby(d.view(), "south", false, false)) }}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newThreeRegions(t)
			for _, step := range c.steps {
				step(d)
			}
			d.down[0] = true
			if err := d.settle(); !errors.Is(err, c.stuck) || d.view().Reign().Active != c.active {
				t.Errorf("%s is active, and the controller says: %v", d.view().Reign().Active, err)
			}
		})
	}
}

func TestUnderBlockOnlyOneStandbyIsDropped(t *testing.T) {
	d := newThreeRegions(t)
	d.addTopic("other", decide.Sync)
	dropping := func(topic, answers string) (*decide.Leader, decide.Write) {
		v := d.view()
		l := decide.NewLeader(v, v.Copy("east", v.Topic(topic), 0), logOf(10), decide.StandbyPolicy{Timeout: standbyTimeout, Block: true}, 0)
		l.StandbyAt(answers, v.Copy(answers, v.Topic(topic), 0).Incarnation, 10, 0)
		return l, d.wanted(l.Propose(standbyTimeout))
	}
	l, dropWest := dropping("t", "south")
	_, dropSouth := dropping("other", "west")
	d.planner.Block, d.down[2] = true, true
	d.lands(d.next())
	blanketSouth := d.next()
	d.lands(dropWest)
	d.shutOut("another leader's drop of the other standby", dropSouth)
	d.shutOut("the controller's blanket on the other standby", blanketSouth)
	if l.Observe(d.view(), d.copy("east"), standbyTimeout); l.Visible() != 10 {
		t.Fatal("acks wait for a standby that was dropped while the other protects")
	}

	// Once south has an exception too, however far from this partition, nothing protects the group.
	other := d.view().Copy("south", d.view().Topic("other"), 0)
	d.lands(decide.Write{Changes: []decide.Change{{Key: decide.ExceptionKey("south", other.ID), Value: decide.Exception{Reason: decide.ReasonReset}}}})
	l.Observe(d.view(), d.copy("east"), standbyTimeout)
	l.Appended(11, standbyTimeout)
	l.Synced(11, standbyTimeout)
	if l.StandbyAt("south", d.copy("south").Incarnation, 11, standbyTimeout); l.Visible() != 10 {
		t.Fatal("a record is acknowledged while no standby protects the group")
	}
}

func TestAThirdRegionGivesUpWhatAnyLaterTermHasContested(t *testing.T) {
	d := newThreeRegions(t)
	force := func(target string) {
		w, err := decide.Promote(d.view(), decide.Promotion{Target: target, Loss: decide.LossOutOfSync}, d.view().Live)
		d.lands(d.wanted(w, err == nil))
	}
	force("west")
	west := decide.NewLeader(d.view(), d.copy("west"), logOf(4), decide.StandbyPolicy{Timeout: standbyTimeout}, 0)
	if west.Visible() != 0 {
		t.Fatalf("west shows %d before it has reserved, and south may have none of it", west.Visible())
	}
	d.lands(d.wanted(west.Propose(0)))
	force("east") // It dies before it has written anything to etcd.
	d.edit(func(p *decide.Partition) { p.Heard = d.copy("west").Heard })
	force("south")
	if got := decide.Open(d.view(), d.copy("south"), logOf(10)); got.Cut != (decide.Cut{To: 4, SetAside: true}) {
		t.Fatalf("south opens with %+v", got)
	}
}

func TestNothingThatARemovedRegionHeldCounts(t *testing.T) {
	d := newThreeRegions(t)
	south := d.planner.Clusters[2]
	l := d.leader(decide.StandbyPolicy{Timeout: standbyTimeout})
	if l.StandbyAt("west", 0, 10, 0); l.Held() != 0 {
		t.Fatal("cleaning does not wait for south")
	}
	promotion, err := decide.Promote(d.view(), decide.Promotion{Target: "south", Loss: decide.LossAsync}, d.view().Live)
	d.wanted(promotion, err == nil)
	d.change(decide.RemoveStandby(d.view(), "south", false))
	d.shutOut("south's promotion", promotion)
	if l.Observe(d.view(), d.copy("east"), 0); l.Visible() != 10 || l.Held() != 10 {
		t.Fatalf("without south it shows %d, and may clean %d", l.Visible(), l.Held())
	}
	if _, err := decide.AddStandby(d.view(), south, false); err == nil {
		t.Fatal("south is added with its old logs")
	}
	d.lands(decide.Emptied(d.view(), 2))
	d.register(2, 1)
	d.change(decide.AddStandby(d.view(), south, false))
	if _, known := decide.Bound(d.view(), d.copy("south"), "east", 0); known || decide.InSync(d.view(), "south", d.view().Live) == nil {
		t.Fatalf("south is taken for in sync, or its bound for known (%t)", known)
	}
}

func TestAStandbyThatMayHaveTheLastCopyIsNotRemoved(t *testing.T) {
	for name, lose := range map[string]func(*desk){"down": (*desk).loseEast, "wiped": func(d *desk) { d.register(0, 2) }} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.pause()
			planned, err := decide.RemoveStandby(d.view(), "west", false)
			d.wanted(planned, err == nil)
			lose(d)
			if _, err := decide.RemoveStandby(d.view(), "west", false); !errors.Is(err, decide.ErrLastCopy) {
				t.Errorf("the removal: %v", err)
			}
			d.shutOut("a removal that was planned before", planned)
			d.register(1, 2) // Now west has nothing to lose either.
			d.change(decide.RemoveStandby(d.view(), "west", false))
		})
	}
}

func TestARemovedRegionKeepsWhatTheLatestPromotionMayHaveStranded(t *testing.T) {
	d := newThreeRegions(t)
	force := func(target string) {
		w, err := decide.Promote(d.view(), decide.Promotion{Target: target, Loss: decide.LossOutOfSync}, d.view().Live)
		d.lands(d.wanted(w, err == nil))
	}
	inherit := func(region string, end stream.Offset) {
		d.lands(d.wanted(decide.NewLeader(d.view(), d.copy(region), logOf(end), decide.StandbyPolicy{Timeout: standbyTimeout}, 0).Propose(0)))
	}
	force("west")
	inherit("west", 10)
	force("south")
	if from, kept := decide.Parting(d.view(), d.copy("east"), 0, logOf(10).History); !kept || from != 0 {
		t.Fatalf("east keeps from %d (%t), and south has yet to say what it has", from, kept)
	}
	south := d.copy("south")
	south.Inherited, south.InheritedIn = logOf(4).History, 3
	d.lands(decide.Write{Changes: []decide.Change{{Key: decide.PartitionKey("south", south.ID), Value: south.Partition}}})
	if from, kept := decide.Parting(d.view(), d.copy("east"), 0, logOf(10).History); !kept || from != 4 {
		t.Fatalf("east keeps from %d (%t), and south has 4 records", from, kept)
	}
}

func TestAStandbyIsNotRebuiltFromNothing(t *testing.T) {
	d := newDesk(t)
	d.pause()
	d.down[1] = true
	if _ = d.settle(); !decide.Rebuildable(d.view(), d.copy("west")) {
		t.Error("west is not rebuilt from east")
	}
	if d.loseEast(); decide.Rebuildable(d.view(), d.copy("west")) || decide.Rebuildable(d.view(), d.copy("east")) {
		t.Error("a replica is given up while no region has a leader")
	}
}

func TestWhoMustFearAPromotionAmongThreeRegions(t *testing.T) {
	dropSouth := func(d *desk) { d.lands(decide.Blanket(d.view(), "south")) }
	asyncSouth := func(d *desk) { d.change(decide.SetStandby(d.view(), "south", true, false)) }
	remove := func(regions ...string) func(*desk) {
		return func(d *desk) {
			for _, region := range regions {
				d.change(decide.RemoveStandby(d.view(), region, false))
			}
		}
	}
	for name, c := range map[string]struct {
		step        func(*desk)
		self, hears string
		want        bool
	}{
		"the active hears both":          {self: "east", hears: "west south"},
		"it misses one that is in sync":  {self: "east", hears: "west", want: true},
		"it misses one that was dropped": {step: dropSouth, self: "east", hears: "west"},
		"it misses an async one":         {step: asyncSouth, self: "east", hears: "west"},
		"it misses one that was removed": {step: remove("south"), self: "east", hears: "west"},
		"it has no standby":              {step: remove("south", "west"), self: "east"},
		"a standby hears the other":      {self: "west", hears: "south"},
		"it hears nobody":                {self: "west", want: true},
		"it hears one that was removed":  {step: remove("south"), self: "west", hears: "south", want: true},
	} {
		t.Run(name, func(t *testing.T) {
			d := newThreeRegions(t)
			if c.step != nil {
				c.step(d)
			}
			if got := decide.Unbridged(d.view(), c.self, func(region string) bool { return strings.Contains(c.hears, region) }); got != c.want {
				t.Errorf("got %t", got)
			}
		})
	}
}

func TestALeaderWithoutAStandbyReservesAboveAnUnknownGap(t *testing.T) {
	s := newTrio(t)
	l := decide.NewLeader(s.view(), s.copy("east"), logOf(decide.UnknownGap), decide.StandbyPolicy{}, 0)
	for _, id := range l.Followers() {
		l.FollowerAt(s.member(id), decide.UnknownGap, 0)
	}
	if l.Visible() != 0 || l.Quiet() {
		t.Fatal("it shows offsets at which a standby that is added later would resume")
	}
	s.lands(s.wanted(l.Propose(0)))
	if l.Observe(s.view(), s.copy("east"), 0); l.Visible() != decide.UnknownGap {
		t.Fatalf("it shows %d", l.Visible())
	}
}

func TestAPlanForASyncStandbyDoesNotPromoteAnAsyncOne(t *testing.T) {
	d := newThreeRegions(t)
	d.addTopic("a", decide.Sync)
	d.lands(decide.Write{Changes: []decide.Change{{Key: decide.ExceptionKey("west", d.copy("west").ID), Value: decide.Exception{}}}})
	d.pause()
	d.loseEast()
	op := d.agree(decide.ActionFailover, true)
	d.change(decide.SetStandby(d.view(), "west", true, false))
	d.submit(op)
	if _, err := decide.RemoveStandby(d.view(), "south", false); !errors.Is(err, decide.ErrMoving) {
		t.Errorf("a removal during an operation: %v", err)
	}
	_ = d.settle()
	d.ended(decide.Abandoned, "east", "made async")
}

func TestAnAsyncStandbyThatIsForcedLeavesAGapInSyncTopics(t *testing.T) {
	d := newThreeRegions(t)
	d.change(decide.SetStandby(d.view(), "west", true, false))
	w, err := decide.Promote(d.view(), decide.Promotion{Target: "west", Loss: decide.LossOutOfSync}, d.view().Live)
	d.lands(d.wanted(w, err == nil))
	if got := decide.Open(d.view(), d.copy("west"), logOf(4)); got.GapTo < 104 {
		t.Fatalf("west opens with %+v, and east may have acknowledged 100 records more", got)
	}
}
