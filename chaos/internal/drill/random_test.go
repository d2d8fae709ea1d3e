package drill

import (
	"slices"
	"testing"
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
