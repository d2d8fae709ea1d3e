package drill

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
)

// failback has the old active return with its disks. It must copy only what it missed.
func failback(r *run) {
	const fresh, allowance = 10 * megabyte, 1.5
	topic := r.newBulk("history", 10_000)
	defer topic.close()
	r.awaitHealth()
	r.fill(topic, r.config.HistoryMB*megabyte)
	r.awaitHealth()

	// Each of west's brokers has a replica of every partition.
	held := func() int64 {
		bytes, err := r.brokers(west)[0].LogBytes()
		r.must(err)
		return bytes
	}
	r.kill(r.servers.In(east))
	history, before := held(), r.linkBytes()
	r.expectFailover()
	r.fill(topic, fresh)
	r.mend()
	r.awaitReadmitted(east)
	shipped := r.linkBytes() - before
	written := held() - history

	r.figure("history_bytes", history)
	r.figure("written_bytes", written)
	r.figure("shipped_bytes", shipped)
	r.step("%.1f MB crossed the WAN on the brokers' links, for %.1f MB written since the kill, on top of %.1f MB",
		float64(shipped)/megabyte, float64(written)/megabyte, float64(history)/megabyte)
	if shipped < fresh || float64(shipped) >= allowance*float64(written) {
		r.must(fmt.Errorf("%d bytes crossed the WAN; it should be at least %d, and under %v times the %d that were written", shipped, fresh, allowance, written))
	}
	r.expectVerified()

	r.awaitHealth()
	began := r.load.Now()
	r.count(faultSwitchover, began, "switching back to "+east)
	r.moveTo("switchover")
	r.latest = moment{began: began, done: r.load.Now()}
}

// linkBytes counts what has crossed the WAN on the brokers' links.
func (r *run) linkBytes() int64 {
	bytes, err := r.deployment.LinkBytes(r.ctx)
	r.must(err)
	return bytes
}

// starvedLink offers a link twice what it carries, and then has priority 0 alone want all of it.
func starvedLink(r *run) {
	const (
		bandwidth = 4 * megabyte
		promised  = time.Second
		// starvedFor takes in one of the pauses in which the links measure their distance anew.
		starvedFor = 11 * time.Second
		async      = "holdfast.protection=async"
	)
	urgent := r.newBulk("urgent", 2_000, async, "holdfast.priority=0")
	defer urgent.close()
	patient := r.newBulk("patient", 2_000, async, "holdfast.priority=2")
	defer patient.close()
	// Its batches wait for longer than a standby may be silent, and its producers wait with them.
	bounded := r.newBulk("bounded", 500_000, async, "holdfast.priority=2", "holdfast.max.lag.ms=100")
	defer bounded.close()
	r.awaitHealth()
	r.await(stallLimit, func() error { _, err := r.lags(urgent, patient, bounded); return err })

	r.impair(deploy.Link{BytesPerSecond: bandwidth}, []route{{east, west}})
	stopUrgent, stopPatient := r.pour(urgent, bandwidth/2), r.pour(patient, 3*bandwidth/2)
	defer stopUrgent()
	defer stopPatient()
	worst := r.worstLags(starvedFor, urgent, patient)
	offered := float64(stopUrgent()+stopPatient()) / starvedFor.Seconds()
	r.figure("worst_lag_priority_0_ms", worst[0].Milliseconds())
	r.figure("worst_lag_priority_2_ms", worst[1].Milliseconds())
	r.step("with %.1f MB a second offered, priority 0 was at most %d ms behind, and priority 2 %d ms", offered/megabyte, worst[0].Milliseconds(), worst[1].Milliseconds())
	switch {
	case worst[0] >= promised:
		r.must(fmt.Errorf("priority 0 fell %v behind, and should stay under %v", worst[0], promised))
	case worst[1] < 3*promised || offered < 1.9*bandwidth:
		r.must(fmt.Errorf("the link was not starved, so this proves nothing: %.0f bytes a second left priority 2 only %v behind", offered, worst[1]))
	}

	stopFlood, stopBounded := r.pour(urgent, 3*bandwidth/2), r.pour(bounded, 3*bandwidth)
	defer stopFlood()
	defer stopBounded()
	waited := r.worstLags(2*starvedWait, bounded)[0]
	r.awaitService()
	stopFlood()
	stopBounded()
	r.step("with priority 0 alone offering more than the link carries, sync topics are served, and a bounded one of priority 2 waits %d ms", waited.Milliseconds())
	if waited <= starvedWait {
		r.must(fmt.Errorf("it should have waited for over %v, after which a silent standby is dropped", starvedWait))
	}

	r.restore()
	r.expectVerified()
	r.expectNeverDropped()
}

// worstLags samples for that long, and returns the most that any partition of each topic was behind.
func (r *run) worstLags(length time.Duration, topics ...*bulk) []time.Duration {
	worst := make([]time.Duration, len(topics))
	for end := time.Now().Add(length); time.Now().Before(end); r.sleep(50 * time.Millisecond) {
		lags, err := r.lags(topics...)
		r.must(err)
		for i, lag := range lags {
			worst[i] = max(worst[i], lag)
		}
	}
	return worst
}

// lags asks east's leaders for the age of the oldest record that west lacks, in each topic.
func (r *run) lags(topics ...*bulk) ([]time.Duration, error) {
	var addresses []string
	for _, p := range r.brokers(east) {
		addresses = append(addresses, p.HTTP)
	}
	ctx, cancel := context.WithTimeout(r.ctx, statusLimit)
	defer cancel()
	measured := measure.Cluster(ctx, nil, addresses)
	lags := make([]time.Duration, len(topics))
	for i, topic := range topics {
		for index := range int32(bulkPartitions) {
			p := measured[stream.Partition{Topic: topic.id, Index: index}]
			if len(p.Standbys) == 0 || !p.Standbys[0].Known {
				return nil, fmt.Errorf("the lag of partition %d of %s is unknown", index, topic.name)
			}
			lags[i] = max(lags[i], p.Standbys[0].Age)
		}
	}
	return lags, nil
}
