package drill

import (
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
)

// standbyLoss has the active go on alone, and then fill an empty standby.
func standbyLoss(r *run) {
	r.wipe(r.servers.In(west))
	r.awaitRecovery()
	r.awaitDropped(west)
	r.awaitAcks(steadyRate)
	r.mend()
	r.awaitReadmitted(west)
}

// standbyThenActive leaves only a standby that lacks acknowledged records. It must not be promoted.
func standbyThenActive(r *run) {
	// West's controller stays up. A new one would hold back for its first 15 s whatever it knew.
	standby := r.servers.In(west).With(deploy.Broker, deploy.Mirror)
	r.kill(standby)
	r.awaitRecovery()
	r.awaitDropped(west)
	r.awaitAcks(steadyRate)

	r.kill(r.servers.In(east))
	r.start(standby)
	r.awaitRegion(west, "is up and out of sync", func(s failover.RegionStatus) bool { return s.Leaderless == 0 && s.OutOfSync == s.Partitions })
	r.awaitLogged(r.servers.With(deploy.Controller), decide.ErrOutOfSync.Error())
	r.step("the elected controller refuses to promote %s", west)
	r.expectSilence(3 * time.Second)
	r.expectReign()
	r.mend()
	r.awaitReadmitted(west)
}

// wanCut parts the regions while the witness sees both, so that neither is lost.
func wanCut(r *run) {
	r.impair(deploy.Link{Drop: true}, bothWays(east, west))
	r.expectSilence(shortWait / 2)
	r.awaitRecovery()
	r.awaitDropped(west)
	r.awaitAcks(steadyRate)
	r.mend()
	r.awaitReadmitted(west)
}

// wanFlap breaks the link for less time than acks wait for a standby: first with a recovery after
// each break, and then with none.
func wanFlap(r *run) {
	const flaps = 8
	breaks := []deploy.Link{{Drop: true}, {Reset: true}}
	for _, link := range shuffled(r.rng, breaks) {
		r.impair(link, r.someWays(east, west))
		r.expectSilence(between(r.rng, 500*time.Millisecond, 1500*time.Millisecond))
		r.restore()
	}

	// Even if nothing crosses between them, the flaps take under 8 s, and acks wait 10 s for a standby.
	troubles := append(breaks, deploy.Link{BytesPerSecond: 20_000}, deploy.Link{ExtraDelay: 300 * time.Millisecond})
	troubles = shuffled(r.rng, troubles)
	for i := range flaps {
		r.impair(troubles[i%len(troubles)], r.someWays(east, west))
		r.sleep(between(r.rng, 100*time.Millisecond, 700*time.Millisecond))
		r.mend()
		r.sleep(between(r.rng, 50*time.Millisecond, 300*time.Millisecond))
	}
	r.restore()
	r.expectNeverDropped()
}
