package drill

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

// salvaging keeps the standby in sync for as long as the WAN is cut, so that it is promoted unasked.
// The producers all return, so salvage has no need to wait for them long.
var salvaging = regions.Policy{Standby: regions.StandbyPolicy{Timeout: time.Minute}, Salvage: regions.SalvagePolicy{ResendWait: 20 * time.Second}}

// asyncSalvage has east acknowledge records that cannot be shipped, die, and return with them.
func asyncSalvage(r *run) {
	r.impair(deploy.Link{Drop: true}, bothWays(east, west))
	r.awaitAcks(2 * steadyRate)
	r.kill(r.servers.In(east))
	r.expectFailover()
	r.awaitAcks(steadyRate)
	r.mend()
	r.awaitReadmitted(east)

	var ranges []mirror.StrandedRange
	r.await(recoveryLimit, func() (err error) {
		if ranges, err = r.deployment.Salvaged(r.ctx); err != nil {
			r.sleep(statusPause)
		}
		return err
	})
	var copied, resent int64
	for _, s := range ranges {
		copied, resent = copied+s.Copies.Records, resent+s.Copies.Resent
	}
	r.step("%d stranded ranges are protected, and their tails deleted: %d records were copied, and %d left out as resent", len(ranges), copied, resent)
}

func (p plan) settings() map[string]string {
	if !p.strands {
		return nil
	}
	return map[string]string{stream.ProtectionConfig: "async"}
}

// addSalvaged completes the history of a drill that is meant to strand records.
func (r *run) addSalvaged(h *history.History) {
	if r.plan.strands {
		r.fail(r.load.ReadSalvaged(r.ctx, r.servers.With(deploy.Broker).Addresses(), h))
	}
}

func (r *run) expectSalvaged() {
	if !r.plan.strands {
		return
	}
	if r.report.Salvaged == 0 {
		r.fail(errors.New("no acknowledged record was stranded and salvaged, so the drill proves nothing"))
	}
	r.step("%d acknowledged records are in the salvaged topic", r.report.Salvaged)
}
