package drill

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
)

const (
	// workerLag is how long a standby's worker is frozen before a loss, so that the standbys differ.
	workerLag = 100 * time.Millisecond
	// followingShare is the part of the history that may cross the WAN while a standby changes whom it follows.
	followingShare = 10
)

// twoZoneLosses destroys the active zone, and then its successor before the first has returned.
func twoZoneLosses(r *run) {
	topic := r.newBulk("history", 10_000)
	defer topic.close()
	history := r.config.HistoryMB * megabyte
	r.fill(topic, history)
	r.awaitHealth()
	r.confirmLeaders(r.chooseLeaders(east))

	standbys := []string{west, south}
	worker := r.one(r.servers.In(pick(r.rng, standbys)).With(deploy.Mirror))
	r.freeze(worker)
	r.sleep(workerLag)
	r.wipe(r.servers.In(east))
	before, lost := r.linkBytes(), r.latest
	r.expectFailoverAmong(standbys...)
	r.must(worker.Thaw())
	r.harm.frozen = nil

	r.awaitProtected()
	took, shipped := r.load.Now()-lost.began, r.linkBytes()-before
	r.figure("protected_again_ms", took.Milliseconds())
	r.figure("shipped_bytes", shipped)
	r.step("protected again without %s after %d ms; %.1f MB crossed the WAN, beside a history of %d MB",
		east, took.Milliseconds(), float64(shipped)/megabyte, r.config.HistoryMB)
	if shipped > int64(history/followingShare) {
		r.must(fmt.Errorf("the other standby should copy only what it lacks, but %d bytes crossed the WAN", shipped))
	}

	r.awaitAcks(steadyRate)
	second := r.reign.active
	r.wipe(r.servers.In(second))
	r.expectFailoverAmong(slices.DeleteFunc(standbys, func(name string) bool { return name == second })...)
	r.awaitAcks(steadyRate)
	r.restore()
	r.expectVerified()
}

// standbyReplace gives a running group a new standby in place of the old, and then needs the new one.
func standbyReplace(r *run) {
	topic := r.newBulk("history", 10_000)
	defer topic.close()
	r.fill(topic, r.config.HistoryMB*megabyte)
	added, err := r.deployment.AddRegion(r.ctx)
	r.must(err)
	r.servers = slices.Concat(r.servers, added)
	r.step("added %s, and etcd has five members", r.name(added))

	r.changeStandby(failover.AddStandby, south)
	r.awaitReadmitted(south)
	r.awaitHealth()
	r.changeStandby(failover.RemoveStandby, west)
	gone := r.servers.In(west)
	r.letEnd(gone)
	r.must(r.deployment.Remove(r.ctx, gone))
	r.step("stopped %s, and took them out of the configuration", r.name(gone))
	r.servers = without(r.servers, gone)
	r.awaitHealth()

	r.wipe(r.servers.In(east))
	r.expectFailoverAmong(south)
	r.awaitAcks(steadyRate)
	r.restore()
	r.expectVerified()
}

func (r *run) changeStandby(action, region string) {
	var report struct{ Plan failover.StandbyPlan }
	r.must(r.operate(r.ctx, &report, slices.Concat([]string{"standby", action, region}, unasked)...))
	if !report.Plan.Changed {
		r.must(fmt.Errorf("holdfast standby %s %s changed nothing: %+v", action, region, report.Plan))
	}
	r.step("holdfast standby %s %s", action, region)
}

func (r *run) awaitProtected() {
	r.awaitStatus(recoveryLimit, func(s failover.Status) error {
		if !s.Protected {
			return fmt.Errorf("not protected: %v", s.Problems)
		}
		return nil
	})
}
