package drill

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/regions"
)

// blocking has a short wait for the standby, so that the drill outlasts it.
var blocking = regions.Policy{OnStandbyLoss: regions.Block, Standby: hasty.Standby}

// standbyBlock leaves each region alone in turn. Either serves reads, and acknowledges nothing.
func standbyBlock(r *run) {
	r.kill(r.servers.In(west))
	r.awaitRegion(west, "is down", func(s failover.RegionStatus) bool { return s.Leaderless == s.Partitions })
	r.expectOnlyReads()
	r.restore()
	r.awaitAcks(steadyRate)

	r.kill(r.servers.In(east))
	r.reign = reign{west, 2}
	r.awaitStatus(recoveryLimit, func(s failover.Status) error {
		if s.Active != west {
			return fmt.Errorf("%s has not been promoted", west)
		}
		return nil
	})
	r.expectOnlyReads()
	r.expectReign()
	r.restore()
	r.awaitAcks(steadyRate)
}

// expectOnlyReads outlasts the wait for a standby, after which a leader that did not block would go on.
func (r *run) expectOnlyReads() {
	r.expectSilence(hastyWait + time.Second)
	r.expectFreshRead()
}
