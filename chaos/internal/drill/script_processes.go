package drill

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/failpoint"
)

// brokerLoss loses one broker at a time, which each cluster bears by itself.
func brokerLoss(r *run) {
	for _, lose := range []func(deploy.Processes){r.kill, r.wipe} {
		for _, region := range []string{east, west} {
			lose(r.one(r.brokers(region)))
			r.awaitRecovery()
			r.awaitShortHanded(region)
			r.restore()
		}
	}
	r.expectNeverDropped()
}

// rollingRestart is an upgrade as an operator would do it, waiting for health between processes.
func rollingRestart(r *run) {
	for _, p := range shuffled(r.rng, slices.Concat(r.servers, r.gateways)) {
		led := leading(r.awaitHealth(), p)
		r.stopCleanly(deploy.Processes{p})
		r.awaitRecovery()
		if p.Role == deploy.Broker {
			r.expectHandedOver(p, led)
		}
		r.restore()
	}
	r.expectNeverDropped()
}

func leading(s failover.Status, p *deploy.Process) int {
	for _, n := range s.Nodes {
		if n.Name == p.Name && n.Replicas != nil {
			return n.Replicas.Leading
		}
	}
	return 0
}

// expectHandedOver requires that a broker which has stopped left no election to the controller.
func (r *run) expectHandedOver(broker *deploy.Process, led int) {
	var left int
	r.await(statusLimit, func() (err error) {
		left, err = r.deployment.LedToTheEnd(r.ctx, broker)
		return err
	})
	switch {
	case led == 0:
		r.must(fmt.Errorf("%s led no partition, so its stop proves nothing", broker.Name))
	case left > 0:
		r.must(fmt.Errorf("%s should have handed over its %d partitions, but still led %d when it was marked down", broker.Name, led, left))
	}
	r.step("%s handed over all %d partitions that it led before it stopped", broker.Name, led)
}

// powerLoss cuts the power a second time as soon as clients are served, before health has returned.
func powerLoss(r *run) {
	for _, recoverFrom := range []func(){r.awaitRecovery, r.restore, r.restore} {
		r.killAs(faultPowerLoss, slices.Concat(r.servers, r.gateways))
		r.expectSilence(between(r.rng, 100*time.Millisecond, 500*time.Millisecond))
		r.mend()
		recoverFrom()
	}
}

// etcdOutage shows that only changes need etcd (invariant 13).
func etcdOutage(r *run) {
	// A broker counts etcd as unreachable after 6 s, and a controller distrusts its view after 8 s.
	const outage = 9 * time.Second
	const longestStall = 3 * time.Second
	r.breakEtcd()
	r.awaitServiceWithin(longestStall)
	r.awaitRecovery()
	for r.load.Now()-r.latest.began < outage {
		r.awaitServiceWithin(longestStall)
	}
	r.awaitServiceWithin(longestStall)
	r.step("clients have been served for %v without etcd", outage)
	// This takes seconds, so any earlier it could hide a stall.
	r.expectNoEtcd()

	// The broker is in every ISR, and can neither leave them nor register again.
	const registered = "msg=serving"
	broker := r.one(r.brokers(east))
	before := r.logged(broker, registered)
	r.kill(broker)
	r.start(broker)
	r.expectSilence(2 * time.Second)
	if after := r.logged(broker, registered); before == 0 || after != before {
		r.must(fmt.Errorf("%v should be waiting for etcd, but had logged %q %d times and now has %d times", broker, registered, before, after))
	}
	r.step("%v is waiting for etcd", broker)
}

// controllerCrash fails over once for each step of a promotion, back and forth. Only the active's
// brokers die, because a promotion needs the controllers of two sites.
func controllerCrash(r *run) {
	controllers := r.servers.With(deploy.Controller)
	for _, point := range failpoint.PromotionSteps {
		brokers := r.brokers(r.reign.active)
		elected := controllers.Named(r.awaitHealth().Controller)
		r.awaitService() // With their next writes, the clients learn that the standby is back.
		switch point {
		case failpoint.AfterTakeOver:
			r.crashAt(point, func() { r.kill(append(brokers, elected...)) })
			r.expectFailover()
		case failpoint.WhileItemizing:
			r.kill(brokers)
			r.expectFailover()
			r.crashAt(point, func() { r.start(brokers) })
			r.awaitReadmitted(otherRegion(r.reign.active))
		default:
			r.crashAt(point, func() { r.kill(brokers) })
			r.expectFailover()
		}
		r.restore()
	}
}

// crashAt has the first controller that reaches a point after the cause crash there. Two that take
// over together both do. It then starts as many as it takes for two sites to have one.
func (r *run) crashAt(point string, cause func()) {
	controllers := r.servers.With(deploy.Controller)
	// It is drawn whether or not it is needed, so that a race changes none of the later choices.
	seed := r.rng.Uint64()
	r.must(arm(controllers, point))
	r.letEnd(controllers)
	cause()
	survivors := controllers.Where(func(p *deploy.Process) bool { return running(p) || !p.Armed(point) })
	var crashed deploy.Processes
	// The next controller gets to the same point within about 100 ms, so this cannot back off.
	for deadline := time.Now().Add(recoveryLimit); len(crashed) == 0; r.sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.must(fmt.Errorf("no controller reached %s within %v", point, recoveryLimit))
		}
		crashed = controllers.Where(func(p *deploy.Process) bool { return !p.Armed(point) })
	}
	at := r.load.Now()
	r.must(disarm(controllers, point))
	r.awaitEnded(crashed)
	// Another may have reached the point just before it was disarmed.
	r.sleep(signalDelay)
	down := controllers.Where(func(p *deploy.Process) bool { return !running(p) })
	for _, p := range controllers.Running() {
		delete(r.harm.mayEnd, p)
	}
	crashed = survivors.Where(func(p *deploy.Process) bool { return !running(p) })
	r.count(faultCrashPoint, at, fmt.Sprintf("%v crashed at %s", crashed, point))
	if len(down) > 1 {
		// This is no end of the failure, so recovery is still timed from the cause.
		failure := r.latest
		r.start(shuffled(seeded(seed), down)[1:])
		r.latest = failure
	}
}
