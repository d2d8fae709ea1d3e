package drill

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/serve"
)

const (
	// A rebalance may move movedSlack percent more than the least possible. It must leave each broker within
	// levelSlack percent of the mean: of twelve partitions, one more is a seventh.
	movedSlack, levelSlack = 10, 20
	// throttleSpan is how long the whole history would take at the drill's throttle.
	throttleSpan = 12 * time.Second
	// unthrottledEnd is how much sooner moves may end: the last second of each is not held back.
	unthrottledEnd = 2 * time.Second
)

// elastic grows both clusters from three brokers to five, and shrinks them again.
func elastic(r *run) {
	topic := r.newBulk("bulk", 10_000)
	defer topic.close()
	r.fill(topic, r.config.HistoryMB*megabyte)
	original := r.servers.With(deploy.Broker)
	for _, region := range []string{east, west} {
		added, err := r.deployment.AddBrokers(r.ctx, region, 2)
		r.must(err)
		r.servers = slices.Concat(r.servers, added)
		r.step("added %v", added)
	}
	added := without(r.servers.With(deploy.Broker), original)
	r.awaitHealth()

	// A move must go on from where a crash left it, or it would miss the bound.
	crashing, rate := r.one(added.InRegion(east)), r.config.HistoryMB*megabyte/int(throttleSpan.Seconds())
	took := r.rebalanceOnto("grow", r.servers.With(deploy.Broker), []string{"--throttle", fmt.Sprint(rate, "B")}, func() {
		r.await(stallLimit, func() error {
			if held := r.logBytes(crashing[0]); held < int64(r.config.HistoryMB*megabyte/4) {
				return fmt.Errorf("%v has been sent only %d bytes", crashing, held)
			}
			return nil
		})
		r.kill(crashing)
		r.start(crashing)
	})
	for _, p := range added {
		if least := time.Duration(r.logBytes(p)/int64(rate))*time.Second - unthrottledEnd; took < least {
			r.must(fmt.Errorf("%s was filled in %v, and the throttle needs %v", p.Name, took, least))
		}
	}

	// One of those that go is gone for good already, so its replicas are rebuilt.
	r.wipe(r.one(added.InRegion(east)))
	r.awaitRecovery()
	var ids []string
	for _, b := range r.deployment.Operator().Brokers() {
		if slices.ContainsFunc(added, func(p *deploy.Process) bool { return p.Name == b.Name }) {
			ids = append(ids, strconv.Itoa(int(b.ID)))
		}
	}
	r.rebalanceOnto("shrink", original, []string{"--drain", strings.Join(ids, ",")}, func() {})
	r.letEnd(added)
	r.must(r.deployment.Remove(r.ctx, added))
	r.servers = without(r.servers, added)
	r.step("removed %v", added)
	r.awaitService()
	r.expectNeverDropped()
	r.expectVerified()
}

// rebalanceOnto runs the command, and requires that it leaves the data level on some brokers, having moved little more
// than it must. That least is what they lacked of their cluster's mean, by the files on their disks.
func (r *run) rebalanceOnto(name string, onto deploy.Processes, flags []string, meanwhile func()) (took time.Duration) {
	var least int64
	for _, p := range onto {
		least += max(r.meanBytes(onto.InRegion(p.Region))-r.logBytes(p), 0)
	}
	before, began := r.movedBytes(), time.Now()
	var begun struct{ Result failover.RebalancePlan }
	r.must(r.operate(r.ctx, &begun, slices.Concat([]string{"rebalance", "--no-wait"}, flags, unasked)...))
	r.step("holdfast rebalance %s: %d replicas of %.1f MB are moving", strings.Join(flags, " "), begun.Result.Replicas, float64(begun.Result.Bytes)/megabyte)
	meanwhile()
	r.await(recoveryLimit+2*throttleSpan, func() error {
		var m failover.Moves
		if err := r.operate(r.ctx, &m, "rebalance", "status"); err != nil || len(m.Moves) > 0 {
			return errors.Join(err, fmt.Errorf("%d moves have %d bytes to go", len(m.Moves), m.BytesLeft))
		}
		return nil
	})
	took = time.Since(began)
	var moved int64
	for p, bytes := range r.movedBytes() {
		moved += bytes - before[p]
	}
	r.figure(name+"_moved_bytes", moved)
	r.figure(name+"_least_bytes", least)
	r.figure(name+"_ms", took.Milliseconds())
	r.step("%.1f MB moved in %.1f s, and the least possible was %.1f MB", float64(moved)/megabyte, took.Seconds(), float64(least)/megabyte)
	if moved > least+least*movedSlack/100 || moved < least-least*levelSlack/100 {
		r.must(fmt.Errorf("%d bytes should have moved, or up to %d%% more, but %d did", least, movedSlack, moved))
	}
	r.await(statusLimit, func() error { return r.level(onto) })
	r.step("%v hold all the data, each within %d%% of its cluster's mean", onto, levelSlack)
	return took
}

func (r *run) level(onto deploy.Processes) error {
	for _, p := range r.servers.With(deploy.Broker) {
		var want int64
		if slices.Contains(onto, p) {
			want = r.meanBytes(onto.InRegion(p.Region))
		}
		if held := r.logBytes(p); max(held-want, want-held) > want*levelSlack/100 {
			return fmt.Errorf("%s holds %d bytes, and its share is %d", p.Name, held, want)
		}
	}
	return nil
}

// meanBytes shares a cluster's data among some of its brokers. It counts each partition once for each replica that
// it should have, so a broker that has lost its disk changes nothing.
func (r *run) meanBytes(among deploy.Processes) int64 {
	bytes, err := r.deployment.ReplicatedBytes(among[0].Region)
	r.must(err)
	return bytes / int64(len(among))
}

func (r *run) logBytes(p *deploy.Process) int64 {
	bytes, err := p.LogBytes()
	r.must(err)
	return bytes
}

// movedBytes reads what each running broker has sent for moves.
func (r *run) movedBytes() map[*deploy.Process]int64 {
	sent := make(map[*deploy.Process]int64)
	for _, p := range r.servers.With(deploy.Broker).Running() {
		r.await(statusLimit, func() error {
			body, err := serve.Open(r.ctx, r.deployment.Operator().Identity(), p.HTTP, serve.MetricsPath, nil)
			if err != nil {
				return err
			}
			defer body.Close()
			for lines := bufio.NewScanner(body); lines.Scan(); {
				if text, found := strings.CutPrefix(lines.Text(), "holdfast_broker_moved_bytes_total "); found {
					bytes, err := strconv.ParseFloat(text, 64)
					sent[p] = int64(bytes)
					return err
				}
			}
			return fmt.Errorf("%s does not count the bytes that it moves", p.Name)
		})
	}
	return sent
}
