package drill

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/chaos/internal/page"
	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

const (
	pairTopic = "drill"
	// pairRate is the records a second of a pair's plain producers.
	pairRate = 1000
	// pairPause spares the clusters, whose ledgers a status or a command reads.
	pairPause = 250 * time.Millisecond
)

// pairRun is what a run has besides, if its clusters are a pair.
type pairRun struct {
	client *failover.Pair
	// topic is by its name in the origin, and standby is the cluster in which it is not active.
	topic, standby string
	// app is nil until the clients start, and history until they have stopped.
	app     *workload.Application
	history *history.Pair
}

// playPair is play for a pair of the drill's own.
func (r *run) playPair(dir string, basePort int) error {
	r.step("seed %d; starting two separate clusters in %s, on ports %d-%d", r.config.Seed, dir, basePort, basePort+deploy.Ports-1)
	d, err := deploy.UpPair(r.ctx, deploy.Options{Dir: dir, Executable: r.config.Executable, BasePort: basePort, Tied: true})
	if err != nil {
		return err
	}
	r.deployment, r.servers, r.configFile = d, d.Processes, filepath.Join(d.Dir, lab.ConfigFile)
	r.step("%d processes are up; the workers take both clusters for Apache Kafka", len(r.servers))

	r.pair = &pairRun{topic: pairTopic, standby: west}
	finished := r.attempt(r.actInPair)
	if r.pair.client != nil {
		defer r.pair.client.Close()
	}
	if r.load != nil {
		if !finished && r.ctx.Err() == nil {
			r.attempt(r.mend)
		}
		r.fail(r.judgePair())
	}
	if finished {
		r.attempt(r.expectPairVerified)
	}
	return r.dismantle(finished)
}

func (r *run) actInPair() {
	topology, err := regions.Load(r.configFile)
	r.must(err)
	origin, other, _, err := topology.Pair()
	r.must(err)
	r.pair.client, err = failover.NewPair(topology)
	r.must(err)
	r.startApplication(workload.ApplicationConfig{
		Active: workload.Cluster{Endpoint: origin, Topic: pairTopic}, Standby: workload.Cluster{Endpoint: other, Topic: pairTopic},
		Group: pairTopic, Rate: pairRate, Transactions: true,
	})
	r.awaitPairHealth()
	r.plan.script(r)
	r.mend()
	r.awaitPairHealth()

	ended := r.pair.app.Transactions()
	r.figure("committed_transactions", int64(ended.Committed))
	r.figure("aborted_transactions", int64(ended.Aborted))
	if ended.Committed == 0 || ended.Aborted == 0 {
		r.fail(errors.New("no transaction was committed, or none aborted, so the drill proves nothing of them"))
	}
}

// startApplication returns once the clients are served, and their records and offsets reach the standby.
func (r *run) startApplication(config workload.ApplicationConfig) {
	config.ClientDefaults = r.config.ClientDefaults
	app, err := workload.StartApplication(r.ctx, config)
	r.must(err)
	r.pair.app, r.load = app, app.Workload
	r.report.Active, r.report.Term, r.report.loadBegan = r.reign.active, r.reign.term, time.Since(r.report.page.Began)-app.Now()
	r.step("producers and a consumer group are running on topic %s of %s, at %d records a second", config.Active.Topic, r.reign.active, config.Rate)
	r.awaitService()
	r.awaitCopying()
	r.await(recoveryLimit, func() error { return app.GroupFollowed(r.ctx) })
	r.step("the group's offsets have followed to %s", r.pair.standby)
}

// awaitCopying waits until each partition of the standby has a record sent since the latest fault or repair.
func (r *run) awaitCopying() (took time.Duration) {
	r.await(recoveryLimit, func() error { return r.pair.app.CopiedAfter(r.latest.done) })
	took = r.load.Now() - r.latest.began
	r.step("each partition of %s has new records, after %d ms", r.pair.standby, took.Milliseconds())
	return took
}

// awaitPair is awaitStatus for a pair.
func (r *run) awaitPair(condition func(failover.PairStatus) error) {
	r.await(recoveryLimit, func() error {
		s, err := r.pair.client.Status(r.ctx)
		if err == nil {
			err = condition(s)
		}
		if err != nil {
			r.sleep(pairPause)
		}
		return err
	})
}

// awaitPairHealth also requires the active cluster and the term that the script expects.
func (r *run) awaitPairHealth() {
	r.awaitPair(func(s failover.PairStatus) error {
		if !s.Healthy {
			return fmt.Errorf("not healthy: %s", strings.Join(s.Problems, "; "))
		}
		if have := (reign{s.Active, s.Term}); have != r.reign {
			return fmt.Errorf("%s should be active in term %d, but %s is in term %d", r.reign.active, r.reign.term, have.active, have.term)
		}
		return nil
	})
	r.step("status is healthy: %s is active in term %d", r.reign.active, r.reign.term)
}

// pairMoveResult is what switchover and failover print as JSON for a pair.
type pairMoveResult struct {
	Plan  failover.PairPlan
	Entry *failover.PairEntry
	Error string
}

func (r *run) pairMove(command string, flags ...string) (result pairMoveResult) {
	args := slices.Concat([]string{command, "--to", r.pair.standby, "--expect-active", r.reign.active, "--timeout", recoveryLimit.String()}, flags, unasked)
	if err := r.operate(r.ctx, &result, args...); result.Error == "" {
		r.must(err)
	}
	return result
}

// promote requires that the command makes the standby active and proves it. It then moves the clients there.
func (r *run) promote(command string, flags ...string) failover.PairEntry {
	next := reign{r.pair.standby, r.reign.term + 1}
	result := r.pairMove(command, flags...)
	if e := result.Entry; e == nil || e.Outcome != decide.Done || int(e.Term) != next.term {
		r.must(fmt.Errorf("the %s to %s in term %d failed: %s", command, next.active, next.term, result.Error))
	}
	r.pair.standby, r.reign = r.reign.active, next
	r.report.Active, r.report.Term, r.report.Promotions = next.active, next.term, r.report.Promotions+1
	r.mark(page.Mark{At: r.load.Now(), Kind: page.Promotion, Text: fmt.Sprintf("%s was promoted: term %d; the clients are started there", next.active, next.term)})
	r.must(r.pair.app.Move(result.Entry.Lost != nil))
	return *result.Entry
}

// leaveGroupBehind stops the group and lets the producers go on, so that a move has to find its place among the records.
func (r *run) leaveGroupBehind(records int) {
	r.must(r.pair.app.StopGroup(r.ctx))
	r.step("the group has committed what it read, and stopped")
	r.awaitAcks(records)
}

// timeSwitchover notes a switchover as a fault, and times the recovery from the start of before.
func (r *run) timeSwitchover(before func(), flags ...string) {
	began := r.load.Now()
	r.count(faultSwitchover, began, "switching over to "+r.pair.standby)
	before()
	steps := r.promote("switchover", flags...).Steps
	r.latest = moment{began: began, done: r.load.Now()}
	took := steps[len(steps)-1].At.Sub(steps[0].At).Milliseconds()
	r.figure("longest_switchover_ms", max(took, r.report.Figures["longest_switchover_ms"]))
	r.step("the switchover took %d ms", took)
	r.awaitRecovery()
	r.awaitCopying()
}

// switchUnderLoad leaves it to the fence to stop the producers.
func (r *run) switchUnderLoad() {
	// A cluster that has returned remembers the group's old member until its session ends.
	r.await(recoveryLimit, func() error {
		if dry := r.pairMove("switchover", "--dry-run"); dry.Plan.State != failover.PlanReady {
			r.sleep(pairPause)
			return fmt.Errorf("the dry run's state is %q: %s", dry.Plan.State, dry.Error)
		}
		return nil
	})
	r.leaveGroupBehind(pairRate / 2)
	r.timeSwitchover(r.pair.app.ExpectFence)
	r.expectFenced()
}

// expectFenced requires that the standby turns a producer away.
func (r *run) expectFenced() {
	acked, err := r.pair.app.Stray(r.ctx)
	if acked > 0 || !errors.Is(err, kerr.TopicAuthorizationFailed) {
		r.must(errors.Join(fmt.Errorf("%s is the standby, and should deny a producer, but acknowledged %d records", r.pair.standby, acked), err))
	}
	r.step("%s denies a producer", r.pair.standby)
}

func (r *run) judgePair() error {
	r.step("stopping the clients, and reading both clusters with fresh ones")
	h, err := r.pair.app.Finish(r.ctx)
	if err != nil {
		return err
	}
	r.history, r.pair.history = &h.History, h
	verdict := history.CheckPair(h)
	r.step("checked %d acknowledged records against %d in %s and %d in %s, and the %d that the group was given",
		verdict.Acked, len(h.Clusters[r.reign.active].Log), r.reign.active, len(h.Clusters[r.pair.standby].Log), r.pair.standby, len(h.Reads))
	r.record(verdict.Verdict)
	r.report.Replayed = new(verdict.Count(history.Replayed))
	if r.plan.strands {
		r.figure("repeated_records", int64(verdict.Repeated))
		r.step("after the failover the group was given %d records again", verdict.Repeated)
	}
	r.expectSalvaged()
	return nil
}

// expectPairVerified needs the clients stopped.
func (r *run) expectPairVerified() {
	var pass mirror.Verification
	r.must(r.operate(r.ctx, &pass, "verify", "--wait", recoveryLimit.String(), "--", r.pair.topic))
	for _, c := range pass.Partitions {
		if c.Verdict != mirror.Same && (c.Verdict != mirror.HasTail || !r.plan.strands) {
			r.must(fmt.Errorf("verify says %s of partition %d of %s, at offset %d: %s", c.Verdict, c.Partition, c.Topic, c.Offset, c.Detail))
		}
	}
	if len(pass.Partitions) != r.history.Partitions {
		r.must(fmt.Errorf("verify compared %d of %d partitions", len(pass.Partitions), r.history.Partitions))
	}
	r.step("verify agrees")
}
