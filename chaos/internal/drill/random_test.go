package drill

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
)

func TestRoundsStayInsideThePromises(t *testing.T) {
	rng := seeded(1)
	var destructive, early int
	for range 5000 {
		plan := planRound(rng)
		if len(plan.turns) < 1 || len(plan.turns) > maxOverlap || plan.hold < minHold || plan.hold > maxHold {
			t.Fatalf("out of bounds: %+v", plan)
		}
		for i, turn := range plan.turns {
			if turn.destroys && (i > 0 || !plan.fromHealth || turn.after > 0) {
				t.Fatalf("data is destroyed in a group that may not be healthy: %+v", plan)
			}
		}
		if plan.turns[0].destroys {
			destructive++
		}
		if !plan.fromHealth {
			early++
		}
	}
	if destructive < 1000 || early < 1000 {
		t.Errorf("of 5000 rounds, %d destroy data and %d begin before health has returned", destructive, early)
	}
}

func TestASeedFixesTheRounds(t *testing.T) {
	same := func(a, b round) bool {
		return a.fromHealth == b.fromHealth && a.hold == b.hold && slices.EqualFunc(a.turns, b.turns, func(x, y turn) bool {
			return x.seed == y.seed && x.after == y.after && x.weight == y.weight
		})
	}
	if !same(planRound(seeded(7)), planRound(seeded(7))) {
		t.Error("one seed planned two different rounds")
	}
	if same(planRound(seeded(7)), planRound(seeded(8))) {
		t.Error("two seeds planned the same round")
	}
}

func TestALaterLinkFaultUndoesNoEarlierOne(t *testing.T) {
	slow, late := deploy.Link{BytesPerSecond: 2000}, deploy.Link{ExtraDelay: time.Second}
	got := worse(worse(worse(deploy.Link{Drop: true}, slow), late), deploy.Link{BytesPerSecond: 4000})
	if want := (deploy.Link{Drop: true, BytesPerSecond: 2000, ExtraDelay: time.Second}); got != want {
		t.Errorf("the link is %+v, want %+v", got, want)
	}
	h, ways := noHarm(), bothWays(east, west)
	h.links[ways[0]], h.links[ways[1]] = deploy.Link{Drop: true}, slow
	if got := h.worsened(late, ways); !slices.Equal(got, ways[1:]) {
		t.Errorf("a delay worsens %v, want only the way that is not dropped", got)
	}
	if got := h.worsened(slow, ways); len(got) > 0 {
		t.Errorf("the same throttle again worsens %v", got)
	}
}

func TestAFaultOfTheDeadIsNotCounted(t *testing.T) {
	r := newRun(t.Context(), Config{}, plan{})
	dead := deploy.Processes{{Name: "east-broker-1", Role: deploy.Broker}}
	r.letEnd(dead)
	for _, fault := range []func(deploy.Processes){r.kill, r.stop, r.freeze, r.fillDisks, r.failSyncs} {
		fault(dead)
	}
	if picked := r.oneUnharmed(dead); r.report.Faults > 0 || len(picked) > 0 {
		t.Errorf("%d faults were counted, and %v picked", r.report.Faults, picked)
	}
}
