package drill

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/failpoint"
)

const (
	maxOverlap       = 3
	minHold, maxHold = 200 * time.Millisecond, 12 * time.Second
	// maxStagger bounds the time between a round's faults, and maxRespite that between a repair and
	// a round that does not wait for health.
	maxStagger, maxRespite = 1500 * time.Millisecond, 2 * time.Second
	// crashWindow is how long a controller has to reach its crash point.
	crashWindow = 3 * time.Second
	// lateWrite is longer than a broker waits for etcd's answer to a write.
	lateWrite = 4 * time.Second
)

// move is one of the faults that a round can hold.
type move struct {
	weight int
	// destroys marks a fault that loses data. The promises allow one such at a time, from full health.
	destroys bool
	do       func(*run)
}

var moves = []move{
	{weight: 3, do: func(r *run) { r.kill(r.oneUnharmed(r.servers)) }},
	{weight: 2, do: func(r *run) { r.stop(r.oneUnharmed(r.servers)) }},
	{weight: 4, do: func(r *run) { r.kill(r.servers.In(r.someSite())) }},
	{weight: 3, do: func(r *run) { r.freeze(r.oneUnharmed(r.servers)) }},
	{weight: 3, do: func(r *run) { r.freeze(r.servers.In(r.someSite())) }},
	{weight: 3, do: func(r *run) { r.isolate(r.someSite()) }},
	{weight: 2, do: func(r *run) { r.fillDisks(shuffled(r.rng, r.brokers(r.someRegion()))[r.rng.IntN(3):]) }},
	{weight: 2, do: func(r *run) { r.failSyncs(r.oneUnharmed(r.servers.With(deploy.Broker))) }},
	{weight: 2, do: func(r *run) { r.impair(deploy.Link{Drop: true}, r.someRoutes()) }},
	{weight: 2, do: func(r *run) { r.impair(deploy.Link{Reset: true}, r.someRoutes()) }},
	{weight: 1, do: func(r *run) { r.impair(deploy.Link{BytesPerSecond: 2000 << r.rng.IntN(7)}, r.someRoutes()) }},
	{weight: 1, do: func(r *run) {
		r.impair(deploy.Link{ExtraDelay: between(r.rng, 50*time.Millisecond, 2*time.Second)}, r.someRoutes())
	}},
	{weight: 2, do: (*run).breakEtcd},
	{weight: 2, do: (*run).crashInFailover},
	{weight: 1, do: func(r *run) { r.killAs(faultPowerLoss, r.servers) }},

	{weight: 3, destroys: true, do: func(r *run) { r.wipe(r.one(r.servers.With(deploy.Broker, deploy.Etcd))) }},
	{weight: 5, destroys: true, do: func(r *run) { r.wipe(r.servers.In(r.someSite())) }},
	{weight: 3, destroys: true, do: func(r *run) { r.flipByte(pick(r.rng, r.servers.With(deploy.Broker))) }},
	{weight: 3, destroys: true, do: func(r *run) { r.tearTail(pick(r.rng, r.servers.With(deploy.Broker))) }},
}

// round is faults that overlap, and are mended together. It depends on nothing but the seed.
type round struct {
	// fromHealth makes the round wait for health. Otherwise it hits catch-up and readmission.
	fromHealth bool
	turns      []turn
	hold       time.Duration
}

type turn struct {
	move
	after time.Duration
	// seed is for the move's own choices.
	seed uint64
}

func planRound(rng *rand.Rand) round {
	// Half of the holds are even in their logarithm, and so short. The rest outlast a timeout as often as not.
	plan := round{fromHealth: rng.IntN(3) == 0, hold: between(rng, minHold, maxHold)}
	if rng.IntN(2) == 0 {
		plan.hold = time.Duration(float64(minHold) * math.Pow(float64(maxHold/minHold), rng.Float64())).Round(time.Millisecond)
	}
	for i := range 1 + rng.IntN(maxOverlap) {
		var choices []move
		for _, m := range moves {
			if i == 0 || !m.destroys {
				for range m.weight {
					choices = append(choices, m)
				}
			}
		}
		plan.turns = append(plan.turns, turn{move: pick(rng, choices), after: between(rng, 0, maxStagger), seed: rng.Uint64()})
	}
	plan.turns[0].after = between(rng, 0, maxRespite)
	if plan.fromHealth = plan.fromHealth || plan.turns[0].destroys; plan.fromHealth {
		plan.turns[0].after = 0
	}
	return plan
}

// random stays inside the promises, so that any anomaly is a bug.
func random(r *run) {
	planner, end := r.rng, time.Now().Add(r.config.Duration)
	for n := 1; time.Now().Before(end); n++ {
		plan := planRound(planner)
		if len(r.gateways) > 0 {
			plan.turns = append(plan.turns, gatewayTurn(plan))
		}
		if plan.fromHealth && n > 1 {
			r.restore()
			if plan.turns[0].destroys {
				r.confirmHealth()
			}
		}
		r.step("round %d, with %v to go: %d faults so far, and %d records acknowledged",
			n, max(0, time.Until(end)).Round(time.Second), r.report.Faults, r.load.Acked())
		for _, t := range plan.turns {
			r.sleep(t.after)
			r.rng = seeded(t.seed)
			t.do(r)
		}
		r.sleep(max(minHold, min(plan.hold, time.Until(end))))
		r.mend()
	}
	r.restore()
	s := r.awaitHealth()
	r.reign = reign{s.Active, s.Term}
}

// confirmHealth follows a healthy status. No status shows a drop that is still on its way to etcd, and
// one that was proposed during the faults can land after their repair.
func (r *run) confirmHealth() {
	r.sleep(lateWrite)
	r.awaitHealth()
}

// crashInFailover kills the active's brokers, and has a controller crash at a step of what follows. The
// round's other faults may keep it from getting there, so only a crash that happened is counted.
func (r *run) crashInFailover() {
	point := pick(r.rng, []string{failpoint.BeforeMarkDown, failpoint.AfterMarkDown, failpoint.BeforePromotion, failpoint.AfterPromotion})
	r.must(r.unbidden())
	controllers := r.unharmed(r.servers.With(deploy.Controller))
	r.letEnd(controllers)
	r.must(arm(controllers, point))
	r.kill(r.brokers(r.active()))
	reached := func(p *deploy.Process) bool { return !p.Armed(point) }
	for end := time.Now().Add(crashWindow); !slices.ContainsFunc(controllers, reached) && time.Now().Before(end); {
		r.sleep(minPoll)
	}
	var crashed deploy.Processes
	for _, p := range controllers {
		fired, err := p.Defuse(point)
		r.must(err)
		if fired {
			crashed = append(crashed, p)
		} else {
			delete(r.harm.mayEnd, p)
		}
	}
	if len(crashed) > 0 {
		r.awaitEnded(crashed)
		r.count(faultCrashPoint, r.load.Now(), fmt.Sprintf("%v crashed at %s", crashed, point))
	}
}

// oneUnharmed picks a process that earlier faults have left alone, if there is one.
func (r *run) oneUnharmed(from deploy.Processes) deploy.Processes {
	if from = r.unharmed(from); len(from) == 0 {
		return nil
	}
	return r.one(from)
}

func (r *run) active() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.report.Active
}

// someRegion is the active one more often than not, since its faults bring promotions.
func (r *run) someRegion() string {
	active := r.active()
	return pick(r.rng, []string{active, active, otherRegion(active)})
}

func (r *run) someSite() string {
	if r.rng.IntN(8) == 0 {
		return witness
	}
	return r.someRegion()
}

func (r *run) someRoutes() []route {
	way := pick(r.rng, []route{{east, west}, {east, west}, {east, witness}, {west, witness}})
	return r.someWays(way.from, way.to)
}
