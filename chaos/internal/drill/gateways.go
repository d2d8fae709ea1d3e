package drill

import (
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
)

// drillGateways lets one be lost while the other serves.
const drillGateways = 2

// entrances are what the clients are told of: the gateways if there are any, or else these brokers.
func (r *run) entrances(brokers deploy.Processes) []string {
	if len(r.gateways) > 0 {
		return r.gateways.Addresses()
	}
	return brokers.Addresses()
}

var gatewayMoves = []move{
	{do: func(r *run) { r.killAs(faultGatewayKill, r.one(r.gateways)) }},
	{do: func(r *run) { r.killAs(faultGatewayKill, r.gateways) }},
	{do: func(r *run) { r.stop(r.one(r.gateways)) }},
	// This one comes back amid the round's other faults, with no view of its own yet.
	{do: func(r *run) {
		gateway := r.one(r.gateways)
		r.killAs(faultGatewayKill, gateway)
		r.sleep(between(r.rng, 0, time.Second))
		r.start(gateway)
	}},
}

// gatewayTurn is one more for each round. It leaves the seed's other choices as they are without gateways.
func gatewayTurn(plan round) turn {
	rng := rand.New(rand.NewPCG(plan.turns[0].seed, 1))
	return turn{move: pick(rng, gatewayMoves), after: between(rng, 0, maxStagger), seed: rng.Uint64()}
}
