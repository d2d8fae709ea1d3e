package drill

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
)

// signalDelay is time enough for every thread of a process to have stopped on SIGSTOP.
const signalDelay = 200 * time.Millisecond

// zoneLoss destroys the active zone under load: every process at once, and then the disks.
func zoneLoss(r *run) {
	const rate, acksBefore, acksAfter = 20_000, 80_000, 30_000
	leaders := r.chooseLeaders(east)
	r.must(r.deployment.PlaceLeaders(r.ctx, leaders))
	r.startLoad(rate)
	r.awaitAcks(acksBefore - r.load.Acked())
	r.confirmLeaders(leaders)

	// A frozen worker's partitions fall behind, as they would over a real distance, so what they have in
	// flight dies with the active cluster. The other worker's are shipped with their acks held up behind
	// those, so their retries must be recognised.
	var worker deploy.Processes
	if lag := r.config.StandbyLag; lag > 0 {
		worker = r.one(r.servers.In(west).With(deploy.Mirror))
		r.inject(faultFreeze, worker.Freeze, "froze %v, so that %s is %v behind on its partitions", worker, west, lag)
		r.sleep(lag)
	}
	r.wipe(r.servers.In(east))
	r.awaitRecovery()
	// The worker wakes after the promotion, with batches of the old term that must now be refused.
	r.must(worker.Thaw())
	r.awaitAcks(acksAfter)
	r.reign = reign{west, 2}
	r.expectReign()
}

// zoneFreeze wakes the old active after the promotion, still leading as far as it knows, and with
// writes waiting in its sockets.
func zoneFreeze(r *run) {
	producer := r.pin(r.brokers(east))
	defer producer.close()
	r.confirmLeaders(r.chooseLeaders(east))
	r.freeze(r.servers.In(east))
	r.sleep(signalDelay)
	producer.send()
	r.expectFailover()
	r.mend()
	producer.expectRefused()
	r.awaitReadmitted(east)
}

// zoneIsolation leaves the old active running, and within its clients' reach. Its wait for the standby
// runs out while they are still connected, so a leader that acknowledged alone without etcd would be seen.
func zoneIsolation(r *run) {
	producer := r.pin(r.brokers(east))
	defer producer.close()
	r.confirmLeaders(r.chooseLeaders(east))
	r.isolate(east)
	producer.send()
	producer.expectHungUp()
	r.expectFailover()
	producer.expectTurnedAway()
	r.mend()
	r.awaitReadmitted(east)
}

// stretchedZoneLoss needs no promotion: each partition has a replica in each of the active's zones.
func stretchedZoneLoss(r *run) {
	for _, broker := range shuffled(r.rng, r.brokers(east)) {
		zone := r.servers.In(broker.Zone)
		if brokers := zone.With(deploy.Broker); len(brokers) != 1 {
			r.must(fmt.Errorf("zone %s should have one broker, but has %v", broker.Zone, brokers))
		}
		r.wipe(zone)
		r.awaitRecovery()
		r.awaitShortHanded(east)
		r.restore()
	}
	r.expectNeverDropped()
}
