package drill

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/chaos/internal/page"
	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	faultSwitchover Fault = "switchover"

	switchovers = 20 // ten times there and back
	// A switchover may pause writes for this long at the brokers, at a round trip of up to wanRTT. At a
	// longer one the limit grows in proportion.
	maxBrokerPause = time.Second
)

// moveResult is what switchover and failover print as JSON.
type moveResult struct {
	Plan  failover.Plan
	Entry *failover.Entry
	Error string
}

// move runs the command that an operator would. The error is for anything but a clean success or refusal.
func (r *run) move(args ...string) (result moveResult, err error) {
	switch err := r.operate(r.ctx, &result, append(args, unasked...)...); {
	case result.Error == "":
		return result, err
	case err == nil:
		return result, fmt.Errorf("holdfast %s exited with status 0, and said: %s", args[0], result.Error)
	}
	return result, nil
}

// moveTo requires that the command makes the standby active, and proves it.
func (r *run) moveTo(command string, flags ...string) moveResult {
	next := reign{otherRegion(r.reign.active), r.reign.term + 1}
	result, err := r.move(append([]string{command, "--to", next.active, "--expect-active", r.reign.active}, flags...)...)
	r.must(err)
	if e := result.Entry; e == nil || e.Outcome != decide.Done || int(e.Term) != next.term {
		r.must(fmt.Errorf("the %s to %s failed: %s", command, next.active, result.Error))
	}
	r.reign = next
	return result
}

// switchover moves there and back, with a second workload on an async topic beside the usual one.
func switchover(r *run) {
	brokers := r.servers.With(deploy.Broker).Addresses()
	async, err := workload.Start(r.ctx, workload.Config{
		Bootstrap: r.entrances(r.brokers(east)), Topic: "drill-async", Settings: map[string]string{stream.ProtectionConfig: string(decide.Async)},
		Rate: steadyRate, ClientDefaults: r.config.ClientDefaults, Impatient: true, Credentials: r.deployment.AsUser(),
	})
	r.must(err)
	defer async.Close()
	probe, err := workload.StartProbe(r.ctx, brokers, r.deployment.AsUser()...)
	r.must(err)
	defer probe.Stop()
	awaitAsync := func() {
		since := async.Now()
		r.await(recoveryLimit, func() error { return lacking(async.RecoveryAfter(since)) })
	}
	awaitAsync()
	r.step("as much again is running on an async topic, and a probe writes to every broker")

	limit := max(maxBrokerPause, maxBrokerPause/wanRTT*time.Duration(r.config.RTT.Milliseconds()))
	r.report.BrokerPause = new(int64)
	for range switchovers {
		r.awaitHealth()
		began, to := r.load.Now(), otherRegion(r.reign.active)
		r.count(faultSwitchover, began, "switching over to "+to)
		steps := r.moveTo("switchover").Entry.Steps
		r.latest = moment{began: began, done: r.load.Now()}
		r.awaitRecovery()
		awaitAsync()
		paused := probe.Longest()
		*r.report.BrokerPause = max(*r.report.BrokerPause, paused.Milliseconds())
		r.step("the switchover took %d ms, and writes paused for %d ms at the brokers", steps[len(steps)-1].At.Sub(steps[0].At).Milliseconds(), paused.Milliseconds())
		if paused >= limit {
			r.fail(fmt.Errorf("writes paused for %d ms at the brokers in the switchover to term %d, and the limit is %v", paused.Milliseconds(), r.reign.term, limit))
		}
	}

	probe.Stop()
	h, err := async.Finish(r.ctx, brokers)
	r.must(err)
	second := history.Check(h)
	r.step("checked %d acknowledged records of the async topic against %d records in its log", second.Acked, len(h.Final.Log))
	r.review = func(v history.Verdict) history.Verdict {
		v.Acked, v.Unacked, v.CommitsAcked = v.Acked+second.Acked, v.Unacked+second.Unacked, v.CommitsAcked+second.CommitsAcked
		v.Anomalies = append(v.Anomalies, second.Anomalies...)
		return v
	}
}

// forcedFailover promotes a standby that lacks acknowledged records. What it strands must lie within
// the plan's bounds, and its offsets must not be used again.
func forcedFailover(r *run) {
	standby := r.servers.In(west).With(deploy.Broker, deploy.Mirror)
	r.kill(standby)
	r.awaitRecovery()
	r.awaitDropped(west)
	r.awaitAcks(steadyRate)
	r.kill(r.servers.In(east))
	r.start(standby)
	r.awaitRegion(west, "is up and out of sync", func(s failover.RegionStatus) bool {
		return s.Leaderless == 0 && s.UnderReplicated == 0 && s.OutOfSync == s.Partitions
	})

	// West's leaders serve a moment after etcd names them, and only then can they give their bounds.
	r.await(stallLimit, func() error {
		refused, err := r.move("failover", "--to", west)
		r.must(err)
		if refused.Plan.State != failover.PlanNeedsConsent || refused.Entry != nil || refused.Error == "" {
			r.must(fmt.Errorf("without --accept-data-loss the failover should have been refused: %+v", refused))
		}
		if i := slices.IndexFunc(refused.Plan.MayStrand, func(b failover.PartitionBound) bool { return b.AtMost == nil }); i >= 0 {
			return fmt.Errorf("the plan has no bound: %+v", refused.Plan.MayStrand[i])
		}
		return nil
	})
	r.step("without --accept-data-loss, the failover is refused")
	r.expectReign()

	began := r.load.Now()
	plan := r.moveTo("failover", "--accept-data-loss").Plan
	r.latest = moment{began: began, done: r.load.Now(), repair: true}
	r.mark(page.Mark{At: began, Kind: page.Repair, Text: fmt.Sprintf("forced the failover; its plan bounds %d partitions", len(plan.MayStrand))})
	r.review = func(v history.Verdict) history.Verdict { return r.excuse(v, plan.MayStrand) }
	r.awaitRecovery()
	r.awaitAcks(steadyRate)
	r.mend()
	r.awaitReadmitted(east)
}

// excuse takes out of a verdict the losses that a plan announced. An offset that was used again, or a
// record that the group skipped, stays in it.
func (r *run) excuse(v history.Verdict, bounds []failover.PartitionBound) history.Verdict {
	unannounced := func(lost history.Range) bool {
		return !slices.ContainsFunc(bounds, func(b failover.PartitionBound) bool {
			return b.Topic == r.history.Group && b.Partition == lost.Partition && b.AtMost != nil && *b.First <= lost.First && lost.Last <= *b.Last
		})
	}
	stranded, commits := v.Count(history.Lost), v.Count(history.CommitLost)
	v.Anomalies = slices.DeleteFunc(v.Anomalies, func(a history.Anomaly) bool {
		if a.Kind == history.CommitLost {
			return slices.ContainsFunc(bounds, func(b failover.PartitionBound) bool { return b.Topic == stream.OffsetsTopic })
		}
		return (a.Kind == history.Lost || a.Kind == history.Gone) && !slices.ContainsFunc(a.Ranges, unannounced)
	})
	if stranded == 0 {
		r.fail(errors.New("no record was stranded, so the drill proves nothing"))
	} else if v.Count(history.Lost) == 0 {
		r.report.Stranded, r.report.CommitsStranded = stranded, commits-v.Count(history.CommitLost)
		r.step("%d records were stranded, all within the plan's bounds, and so were %d commits", stranded, r.report.CommitsStranded)
	}
	return v
}
