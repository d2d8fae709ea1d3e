package failover_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

type (
	samples = map[string]float64
	scraped = testgroup.Scrape
)

const (
	witness      = "witness-controller"
	passedProbes = `holdfast_canary_probes_total{result="ok"}`
	failedProbes = `holdfast_canary_probes_total{result="failed"}`
)

func withCanary(t *regions.Topology) {
	t.Policy.Canary = regions.CanaryPolicy{Every: 200 * time.Millisecond}
}

func awaitValues(g *testgroup.Group, what string, wanted samples) scraped {
	return g.AwaitScrape(witness, what, func(s scraped) bool { return s.Shows(wanted) })
}

// awaitProbe waits for one that began after the call, and passed.
func awaitProbe(g *testgroup.Group) scraped {
	before := g.Scrape(witness).Value("holdfast_canary_seconds_count")
	return g.AwaitScrape(witness, "a probe", func(s scraped) bool { return s.Value("holdfast_canary_seconds_count") > before+1 })
}

func TestMetricsAndLogsTellOfAFailover(t *testing.T) {
	g := observe(t, testgroup.Options{Adjust: withCanary})
	g.topic("orders", 1)
	g.write("orders", 0, time.Now(), time.Now(), time.Now())
	var commit kadm.Offsets
	commit.AddOffset("orders", 0, 1, -1)
	g.check(kadm.NewClient(g.kafka).CommitAllOffsets(t.Context(), "billing", commit))
	awaitProbe(g.Group)
	awaitValues(g.Group, "health", samples{
		`holdfast_active{region="east"}`: 1, `holdfast_active{region="west"}`: 0, "holdfast_term": 1, "holdfast_protected": 1,
		"holdfast_exposure_records": 0, `holdfast_mirror_lag_bytes{protection="sync",standby="west"}`: 0,
		`holdfast_promotions_total{action="automatic-failover"}`:                                 0,
		`holdfast_probe_breaker_state{state="closed",target="east-broker-1"}`:                    1,
		`holdfast_group_committed_offset{consumer_group="billing",partition="0",topic="orders"}`: 1,
		`holdfast_group_lag_records{consumer_group="billing",partition="0",topic="orders"}`:      2,
	}).WantDocumented([]string{"Every server", "Controllers"}, "holdfast_certificate_expiry_timestamp_seconds", "holdfast_cluster_up",
		"holdfast_mirror_faulted_partitions", "holdfast_last_promotion_timestamp_seconds", "holdfast_last_promotion_duration_seconds")

	lines := g.Logged("level=")
	awaitProbe(g.Group)
	g.want(g.Logged("level=") == lines, "no line while healthy", nil)

	g.Stop("east-broker-1", "east-controller")
	s := g.AwaitScrape(witness, "the failover", func(s scraped) bool {
		return s.Has("holdfast_last_promotion_duration_seconds") && s.Shows(samples{
			`holdfast_active{region="west"}`: 1, "holdfast_term": 2, "holdfast_protected": 0, "holdfast_serving": 1,
			`holdfast_promotions_total{action="automatic-failover"}`:               1,
			`holdfast_probe_breaker_state{state="closed",target="east-broker-1"}`:  0,
			`holdfast_server_up{name="east-broker-1",region="east",role="broker"}`: 0,
		})
	})
	g.want(time.Since(time.Unix(int64(s.Value("holdfast_last_promotion_timestamp_seconds")), 0)) < testgroup.Patience, "a recent promotion", nil)
	g.want(s.Value("holdfast_last_promotion_duration_seconds") > 0, "a promotion that took time", nil)
	for _, line := range []string{`msg="broker is down"`, "msg=promoted", `msg="the new active takes writes" server=` + witness} {
		g.want(g.Logged(line) == 1, "one line with "+line, g.Logged(line))
	}

	g.Stop("etcd")
	s = awaitValues(g.Group, "the loss of etcd", samples{"holdfast_etcd_quorum": 0})
	for _, unknown := range []string{"holdfast_term", "holdfast_protected", "holdfast_serving", "holdfast_exposure_records", `holdfast_active{region="west"}`} {
		g.want(!s.Has(unknown), "no "+unknown, nil)
	}
	awaitProbe(g.Group)
}

func TestTheCanaryCountsAHangAndStrandsNothing(t *testing.T) {
	g := observe(t, testgroup.Options{Mirrors: 1, StandbyTimeout: 3 * time.Second, Adjust: withCanary})
	listed, err := kadm.NewClient(g.kafka).ListTopics(t.Context())
	g.check(err)
	g.want(len(listed) == 0, "no topic in the list", listed.Names())
	err = g.kafka.ProduceSync(t.Context(), &kgo.Record{Topic: stream.CanaryTopic}).FirstErr()
	g.want(errors.Is(err, kerr.InvalidTopicException), "a user's record refused", err)

	// Acks wait until the standby is dropped. A probe hangs for 2 s of that, which is ten intervals.
	before := awaitProbe(g.Group).Value(failedProbes)
	g.Stop("west-mirror-1")
	g.AwaitScrape(witness, "the hang", func(s scraped) bool { return s.Value(failedProbes) >= before+10 })
	awaitProbe(g.Group)
	s := g.Await("the drop", func(s failover.Status) bool { return s.Term > 0 && !s.Protected && s.WouldLose.Records != nil })
	g.want(is(s.WouldLose.Records, 0), "no exposure", s)
	g.want(complains(s, fmt.Sprintf("west is not linked for %d partitions", s.Regions[0].Partitions)), "counts that agree", s)
	g.want(is(s.Mirror[0].Records, 0), "no lag", s)

	g.Stop("east-broker-1")
	plan, err := g.client.Plan(t.Context(), failover.Move{Forced: true, To: "west", AcceptDataLoss: true, Who: "ann", Timeout: testgroup.Patience})
	g.check(err)
	_, err = g.client.Carry(t.Context(), plan, func(failover.Step) {})
	g.check(err)
	g.Run("east-broker-1", "west-mirror-1")
	g.AwaitLog(`msg="standby is in sync again"`)
	s = g.AwaitHealth()
	g.want(*s.Salvage == failover.PendingSalvage{} && g.Logged(`msg="set a tail aside" server=east-broker-1 topic=`+stream.CanaryTopic) == 0, "nothing to salvage", s)
	awaitProbe(g.Group)
}

func TestTheCanaryFollowsItsPolicyThroughEveryBrokerWithSecurity(t *testing.T) {
	t.Parallel()
	const controller = "east-controller"
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 2, Secure: true})
	restart := func(policy regions.CanaryPolicy, partitions int) {
		g.Stop(controller)
		g.Topology.Policy.Canary = policy
		g.Run(controller) // A healthy status shows that it listens.
		g.Await("the topic to follow", func(s failover.Status) bool { return s.Healthy && s.Regions[0].Partitions == partitions })
	}
	before := g.AwaitHealth()
	restart(regions.CanaryPolicy{Every: 100 * time.Millisecond}, before.Regions[0].Partitions+2)
	g.AwaitScrape(controller, "a probe", func(s scraped) bool { return s.Value(passedProbes) > 0 })
	for _, b := range g.Topology.Brokers() {
		g.AwaitScrape(b.Name, "a record", func(s scraped) bool { return s.Value("holdfast_broker_produced_records_total") > 0 })
	}
	restart(regions.CanaryPolicy{Disabled: true}, before.Regions[0].Partitions)
}
