package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// wantRisen checks by how much series have risen, from zero if they are new.
func wantRisen(t *testing.T, before, after testgroup.Scrape, by map[string]int) {
	t.Helper()
	for series, want := range by {
		if got := rise(before, after, series); got != float64(want) {
			t.Errorf("%s rose by %v, want %d", series, got, want)
		}
	}
}

func rise(before, after testgroup.Scrape, series string) float64 {
	if !before.Has(series) {
		return after.Value(series)
	}
	return after.Value(series) - before.Value(series)
}

func TestMetricsCountWhatClientsDo(t *testing.T) {
	t.Parallel()
	const name = "east-broker-1"
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	s := dial(t, g.Bootstrap()[0])
	topic := s.topic(1)
	before := g.AwaitSample(name, "holdfast_broker_connections", 1)

	two, one := len(batchOf("a", "b")), len(batchOf("c"))
	s.wantWritten(sequenced(topic, 1, 0, 0, "a", "b"), 0)
	s.wantWritten(sequenced(topic, 1, 0, 0, "a", "b"), 0)
	s.wantRefused("a gap", sequenced(topic, 1, 0, 9, "x"), kerr.OutOfOrderSequenceNumber)
	s.wantLog(topic, "a b")
	unheard := produceRequest(topic, batchOf("c"))
	unheard.Acks = 0
	s.send(unheard)
	next := fetchRequest(topic, 2)
	next.MaxWaitMillis = patienceMillis
	s.fetch(next)
	s.another().wantLog(topic, "a b c")
	s.fetch(fetchRequest(topic, 99, 0))
	s.create(topicSpec(topic, 1))

	after := g.Scrape(name)
	wantRisen(t, before, after, map[string]int{
		`holdfast_broker_requests_total{api="Produce"}`:                                    4,
		`holdfast_broker_request_seconds_count{api="Produce"}`:                             3,
		`holdfast_broker_requests_total{api="Fetch"}`:                                      4,
		`holdfast_broker_errors_total{api="Produce",error="OUT_OF_ORDER_SEQUENCE_NUMBER"}`: 1,
		`holdfast_broker_errors_total{api="Fetch",error="OFFSET_OUT_OF_RANGE"}`:            1,
		`holdfast_broker_errors_total{api="Fetch",error="UNKNOWN_TOPIC_OR_PARTITION"}`:     1,
		`holdfast_broker_errors_total{api="CreateTopics",error="TOPIC_ALREADY_EXISTS"}`:    1,

		"holdfast_broker_produced_records_total":     5,
		"holdfast_broker_produced_bytes_total":       2*two + one,
		"holdfast_broker_fetched_bytes_total":        2 * (two + one),
		"holdfast_broker_retried_batches_total":      1,
		"holdfast_broker_reread_records_total":       3,
		"holdfast_broker_ack_seconds_count":          2,
		"holdfast_broker_local_commit_seconds_count": 2,
		"holdfast_broker_standby_wait_seconds_sum":   0,
		"holdfast_broker_log_bytes":                  two + one,
		"holdfast_broker_connections":                1,
	})
	if rise(before, after, "holdfast_broker_fsync_seconds_count") < 2 || rise(before, after, "holdfast_broker_fsync_seconds_sum") <= 0 {
		t.Error("the syncs were not timed")
	}
	if free := after.Value("holdfast_broker_disk_free_bytes"); free <= 0 || free >= after.Value("holdfast_broker_disk_size_bytes") {
		t.Errorf("%v bytes of the disk are free", free)
	}
	after.Want(map[string]float64{`holdfast_server_info{group="test",name="east-broker-1",region="east",role="broker"}`: 1})
	after.WantDocumented([]string{"Every server", "Brokers"}, "holdfast_certificate_expiry_timestamp_seconds")

	var traffic measure.Traffic
	check(t, serve.Ask(t.Context(), nil, g.Topology.Brokers()[0].HTTP, measure.TrafficPath, nil, &traffic))
	after.Want(map[string]float64{
		"holdfast_broker_produced_records_total": float64(traffic.Records),
		"holdfast_broker_produced_bytes_total":   float64(traffic.Bytes),
		"holdfast_broker_fetched_bytes_total":    float64(traffic.Fetched),
		"holdfast_broker_ack_seconds_count":      float64(traffic.Acks[len(traffic.Acks)-1].Count),
	})
	for _, b := range traffic.Acks[:len(traffic.Acks)-1] {
		after.Want(map[string]float64{fmt.Sprintf(`holdfast_broker_ack_seconds_bucket{le="%v"}`, b.Seconds): float64(b.Count)})
	}
}

func TestMetricsShowAWaitForTheStandby(t *testing.T) {
	const name, worker = "east-broker-1", "west-mirror-1"
	const closed = `holdfast_mirror_breaker_state{sink="west-broker-1",source="east-broker-1",state="closed"}`
	g, east, topic := twoRegions(t, time.Hour)
	controllers := []string{"east-controller", "west-controller", "witness-controller"}
	g.Stop(controllers...) // They would drop the standby.
	g.Stop(westMirrors[1])
	g.AwaitSample(worker, closed, 1).WantDocumented([]string{"Every server", "Mirror workers"}, "holdfast_certificate_expiry_timestamp_seconds")
	g.AwaitSample(name, "holdfast_broker_backlog_bytes", 0)
	before, relayed := g.Scrape(name), g.Scrape(worker)
	g.Stop("west-broker-1")
	g.AwaitSample(worker, closed, 0)

	large := batchOf(string(make([]byte, 500_000)))
	req := produceRequest(topic, large)
	east.send(req)
	eventually(t, "a backlog", func() bool { return g.Scrape(name).Value("holdfast_broker_backlog_bytes") >= float64(len(large)) })
	eventually(t, "the local commit", func() bool {
		var led measure.Broker
		check(t, serve.Ask(t.Context(), nil, g.Topology.Brokers()[0].HTTP, measure.Path, nil, &led))
		return slices.ContainsFunc(led.Partitions, func(p measure.Partition) bool { return p.Committed > p.Visible })
	})
	committed := time.Now()
	east.another().wantRefused("an unshipped batch", briefly(produceRequest(topic, batchOf("late"))), kerr.RequestTimedOut)
	held := time.Since(committed).Seconds()
	g.Run(append(controllers, "west-broker-1")...)
	wantCode(t, "the ack", receive[*kmsg.ProduceResponse](east, req).Topics[0].Partitions[0].ErrorCode, nil)

	after := g.AwaitSample(name, "holdfast_broker_backlog_bytes", 0)
	for _, series := range []string{"holdfast_broker_standby_wait_seconds_sum", "holdfast_broker_ack_seconds_sum"} {
		if got := rise(before, after, series); got < held {
			t.Errorf("%s rose by %v, though the standby was away for %v s after the commit", series, got, held)
		}
	}
	if shipped := rise(relayed, g.AwaitSample(worker, closed, 1), "holdfast_mirror_shipped_bytes_total"); shipped < float64(len(large)) {
		t.Errorf("%v bytes were shipped, of %d", shipped, len(large))
	}
}

func TestMetricsCountISRChanges(t *testing.T) {
	t.Parallel()
	const shrinks, expansions = `holdfast_broker_isr_changes_total{change="shrink"}`, `holdfast_broker_isr_changes_total{change="expand"}`
	g := startStored(t, testgroup.Options{Regions: 1, Brokers: 3})
	before := g.Scrape(g.leader.Name)
	g.Stop(g.follower.Name)
	eventually(t, "a shrink", func() bool { return rise(before, g.Scrape(g.leader.Name), shrinks) > 0 })
	wantRisen(t, before, g.Scrape(g.leader.Name), map[string]int{expansions: 0})
	g.Run(g.follower.Name)
	g.AwaitHealth()
	eventually(t, "as many to join as left", func() bool {
		after := g.Scrape(g.leader.Name)
		return rise(before, after, expansions) == rise(before, after, shrinks)
	})
}
