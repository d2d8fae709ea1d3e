package verify_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/mirror"
)

// verified is a group with a topic "t" of one partition, and a verifier.
type verified struct {
	*testgroup.Group
	t        *testing.T
	client   *kgo.Client
	verifier *mirror.Verifier
}

func startVerified(t *testing.T, brokers int, configs ...string) verified {
	return startVerifiedRegions(t, 2, brokers, configs...)
}

func startVerifiedRegions(t *testing.T, regions, brokers int, configs ...string) verified {
	t.Parallel()
	g := verified{Group: testgroup.Start(t, testgroup.Options{Regions: regions, Brokers: brokers, StandbyTimeout: time.Hour, CleanEvery: 50 * time.Millisecond}), t: t}
	var err error
	g.client, err = kgo.NewClient(kgo.SeedBrokers(g.Bootstrap()...), kgo.ManualFlushing(), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))
	g.must(err)
	t.Cleanup(g.client.Close)
	g.verifier, err = mirror.NewVerifier(g.Topology)
	g.must(err)
	t.Cleanup(g.verifier.Close)
	g.create("t", configs...)
	return g
}

func (g verified) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g verified) create(topic string, configs ...string) {
	set := map[string]*string{}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		set[name] = &value
	}
	_, err := kadm.NewClient(g.client).CreateTopic(g.t.Context(), 1, -1, set, topic)
	g.must(err)
	g.AwaitHealth()
}

// write sends the values together, and returns the offset of the first.
func (g verified) write(values ...string) int64 {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), testgroup.Patience)
	defer cancel()
	var records []*kgo.Record
	promise := kgo.AbortingFirstErrPromise(g.client)
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: "t", Value: []byte(value)})
		g.client.Produce(ctx, records[len(records)-1], promise.Promise())
	}
	g.must(g.client.Flush(ctx))
	g.must(promise.Err())
	return records[0].Offset
}

func (g verified) verify(o mirror.VerifyOptions) (mirror.Verification, mirror.Comparison) {
	g.t.Helper()
	o.Topics = []string{"t"}
	report, err := g.verifier.Verify(g.t.Context(), o)
	g.must(err)
	return report, report.Partitions[0]
}

// want waits only for the verdicts that are final.
func (g verified) want(onlyNew bool, verdict mirror.Verdict, offset int64) (mirror.Verification, mirror.Comparison) {
	g.t.Helper()
	o := mirror.VerifyOptions{OnlyNew: onlyNew}
	if verdict == mirror.Same || verdict == mirror.Differs || verdict == mirror.Corrupt {
		o.Wait = testgroup.Patience
	}
	report, got := g.verify(o)
	for deadline := time.Now().Add(testgroup.Patience); verdict != mirror.Unchecked && got.Verdict == mirror.Unchecked && time.Now().Before(deadline); {
		report, got = g.verify(o) // A leader that has just been elected may not know it yet.
	}
	failing := verdict == mirror.Differs || verdict == mirror.Corrupt || verdict == mirror.Unchecked
	if got.Verdict != verdict || got.Offset != offset || report.Passed == failing {
		g.t.Fatalf("got %+v, want %s at offset %d", report, verdict, offset)
	}
	return report, got
}

// alter changes, on a broker's disk, the batch that holds a value.
func (g verified) alter(broker, value string, change func(h batch.Header, b []byte)) {
	g.t.Helper()
	b, err := g.Topology.Broker(broker)
	g.must(err)
	paths, err := filepath.Glob(filepath.Join(b.DataDir, "log", "*", "*.log"))
	g.must(err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		g.must(err)
		for at := 0; at < len(data); {
			h, err := batch.ParseHeader(data[at:])
			g.must(err)
			if one := data[at : at+h.Size]; bytes.Contains(one, []byte(value)) {
				change(h, one)
				f, err := os.OpenFile(path, os.O_WRONLY, 0)
				g.must(err)
				_, err = f.WriteAt(one, int64(at))
				g.must(errors.Join(err, f.Close()))
				return
			}
			at += h.Size
		}
	}
	g.t.Fatalf("%s does not hold %q", broker, value)
}

// rewrite stops a broker and changes a value, leaving a valid CRC, so that the broker cannot tell.
func (g verified) rewrite(broker, value string) {
	g.t.Helper()
	g.Stop(broker)
	g.alter(broker, value, func(h batch.Header, b []byte) {
		b[bytes.Index(b, []byte(value))] ^= 1
		batch.SetProducer(b, h.ProducerID, h.ProducerEpoch, h.BaseSequence)
	})
	g.Run(broker)
	g.AwaitHealth()
}

func TestVerifyNamesTheFirstRecordThatDiffers(t *testing.T) {
	g := startVerified(t, 1)
	// The difference lies beyond what one call sums.
	const bulk = 20
	g.write(slices.Repeat([]string{strings.Repeat("x", checksum.MaxBytes/16)}, bulk)...)
	for i := range 10 {
		g.write(fmt.Sprint("apple-", i), fmt.Sprint("berry-", i), fmt.Sprint("cherry-", i))
	}
	if report, _ := g.want(false, mirror.Same, bulk+30); report.Bytes < bulk*checksum.MaxBytes/16 {
		t.Fatalf("only %d bytes were compared", report.Bytes)
	}

	g.rewrite("west-broker-1", "cherry-8")
	g.rewrite("west-broker-1", "berry-4")
	g.write("new")
	if report, _ := g.want(true, mirror.Same, bulk+31); report.Full || report.Bytes == 0 || report.Bytes > 100 {
		t.Fatalf("a pass over one new record gave %+v", report)
	}
	g.want(false, mirror.Differs, bulk+4*3+1)
	g.want(true, mirror.Differs, bulk+4*3+1)
}

func TestVerifyReportsCorruptionAndThenItsRepair(t *testing.T) {
	g := startVerified(t, 1)
	g.write("first")
	g.want(false, mirror.Same, 1)
	for i, spoil := range []func(batch.Header, []byte){
		func(_ batch.Header, b []byte) { b[len(b)-2] ^= 1 },
		// No CRC covers these two.
		func(h batch.Header, b []byte) { batch.Stamp(b, h.Base, h.Epoch+1) },
		func(h batch.Header, b []byte) { batch.Stamp(b, h.Base+1, h.Epoch) },
	} {
		value := fmt.Sprint("spoilt-", i)
		offset := g.write(value)
		g.alter("west-broker-1", value, spoil)
		if _, got := g.want(true, mirror.Corrupt, offset); !strings.Contains(got.Detail, "west-broker-1") {
			t.Fatalf("it blames %q", got.Detail)
		}
		g.Await("the repair", func(s failover.Status) bool { return g.Logged("repairing it from another copy") > i && s.Healthy })
		g.want(true, mirror.Same, offset+1)
	}
}

func TestVerifyTellsLagATailAndAGapFromADifference(t *testing.T) {
	const gap = 1_000_000_000
	g := startVerified(t, 1, "holdfast.protection=async", fmt.Sprint("holdfast.max.stranded=", gap))
	g.create("local", "holdfast.protection=none")
	g.write("first")
	g.want(false, mirror.Same, 1)
	if report, err := g.verifier.Verify(t.Context(), mirror.VerifyOptions{Topics: []string{"local"}}); err != nil || report.Partitions[0].Verdict != mirror.NotMirrored {
		t.Fatalf("got %+v, %v", report, err)
	}
	if report, err := g.verifier.Verify(t.Context(), mirror.VerifyOptions{Topics: []string{"t", "absent"}}); err == nil || report.Passed {
		t.Fatalf("a topic that does not exist gave %+v", report)
	}

	g.Stop("west-mirror-1", "west-mirror-2", "east-mirror-1", "east-mirror-2")
	g.write("stranded", "too")
	if _, got := g.want(true, mirror.Behind, 1); got.Detail != "west lacks 2 records" {
		t.Fatal(got.Detail)
	}
	g.Stop("east-broker-1")
	g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" && s.Serving })
	resumed := g.write("after", "the gap")
	g.want(true, mirror.Unchecked, 0)

	g.Run("east-broker-1")
	g.want(true, mirror.HasTail, 1)
	g.Run("east-mirror-1", "east-mirror-2", "west-mirror-1", "west-mirror-2")
	if g.want(true, mirror.Same, resumed+2); resumed < gap {
		t.Fatalf("the topic resumed at %d, with no gap", resumed)
	}
	g.AwaitHealth()
	g.rewrite("east-broker-1", "the gap")
	g.want(false, mirror.Differs, resumed+1)
}

func TestVerifyCrossesTheGapOfARecovery(t *testing.T) {
	g := startVerified(t, 1)
	g.write("first", "before the gap")
	g.want(false, mirror.Same, 2)

	g.Wipe("etcd")
	g.Run("etcd")
	client, err := failover.NewClient(g.Topology)
	g.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testgroup.Patience)
	defer cancel()
	var plan failover.RecoveryPlan
	for ; plan.Etcd == ""; time.Sleep(25 * time.Millisecond) {
		plan, err = client.PlanRecovery(ctx, failover.RecoveryRequest{To: "east"})
		g.must(err)
	}
	_, err = client.Recover(ctx, plan, func(string) {})
	g.must(err)
	resumed := g.write("second", "after the gap")
	if g.AwaitHealth(); resumed < 1<<40 {
		t.Fatalf("the topic resumed at %d", resumed)
	}
	g.want(true, mirror.Same, resumed+2)

	g.rewrite("west-broker-1", "after the gap")
	g.want(false, mirror.Differs, resumed+1)
	g.rewrite("west-broker-1", "before the gap")
	g.want(false, mirror.Differs, 1)
}

func TestVerifyRaisesNoFalseAlarmWhileLeadersChange(t *testing.T) {
	g := startVerified(t, 3)
	var passes, written atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var verifying sync.WaitGroup
	defer verifying.Wait()
	defer stop()
	verifying.Go(func() {
		for ctx.Err() == nil {
			report, _ := g.verifier.Verify(ctx, mirror.VerifyOptions{Topics: []string{"t"}, OnlyNew: passes.Add(1)%2 == 0})
			for _, c := range report.Partitions {
				if c.Verdict == mirror.Differs || c.Verdict == mirror.Corrupt {
					t.Errorf("a false alarm: %+v", c)
				}
			}
		}
	})
	load := func() {
		for until := passes.Load() + 4; passes.Load() < until; written.Add(1) {
			g.write("record")
		}
	}
	for _, region := range []string{"west", "east"} {
		load()
		for _, b := range g.Topology.Brokers() {
			led := measure.Cluster(ctx, nil, []string{b.HTTP})
			for _, p := range led {
				if b.Region == region && p.End > 0 {
					g.Stop(b.Name)
					load()
					g.Run(b.Name)
					g.AwaitHealth()
					region = ""
				}
			}
		}
		if region != "" {
			t.Fatalf("no broker of %s leads the topic", region)
		}
	}
	g.Stop("east-broker-1", "east-broker-2", "east-broker-3")
	load()
	g.Run("east-broker-1", "east-broker-2", "east-broker-3")
	load()
	stop()
	verifying.Wait()
	g.want(false, mirror.Same, written.Load())
}

func TestABrokerBoundsItsChecksums(t *testing.T) {
	g := startVerified(t, 1)
	const size, records = checksum.MaxBytes / 16, 20
	g.write(slices.Repeat([]string{strings.Repeat("x", size)}, records)...)
	address := g.Topology.Brokers()[0].HTTP
	var q checksum.Question
	for _, p := range measure.Cluster(t.Context(), nil, []string{address}) {
		if p.End > 0 {
			q = checksum.Question{Topic: p.Topic, Index: p.Index, Term: p.Term, Fence: p.Fence, To: p.End}
		}
	}
	ask := func(q checksum.Question) (answer checksum.Answer, status int) {
		if refusal, ok := errors.AsType[*serve.Refusal](serve.Ask(t.Context(), nil, address, checksum.Path, q, &answer)); ok {
			status = refusal.Status
		}
		return answer, status
	}
	if answer, _ := ask(q); answer.End != 16 || answer.Bytes > checksum.MaxBytes+size {
		t.Fatalf("one call gave %+v", answer)
	}
	for what, spoil := range map[string]func(*checksum.Question){
		"another election": func(q *checksum.Question) { q.Fence++ },
		"no partition":     func(q *checksum.Question) { q.Index = -1 },
		"past the end":     func(q *checksum.Question) { q.To++ },
		"before the start": func(q *checksum.Question) { q.From = -1 },
		"backwards":        func(q *checksum.Question) { q.From, q.To = 2, 1 },
	} {
		bad := q
		spoil(&bad)
		if answer, status := ask(bad); status != http.StatusConflict {
			t.Errorf("%s gave %+v and status %d", what, answer, status)
		}
	}

	var busy atomic.Bool
	var asking sync.WaitGroup
	for range checksum.MaxCalls + 1 {
		asking.Go(func() {
			for deadline := time.Now().Add(testgroup.Patience); !busy.Load() && time.Now().Before(deadline); {
				if _, status := ask(q); status == http.StatusTooManyRequests {
					busy.Store(true)
				}
			}
		})
	}
	if asking.Wait(); !busy.Load() {
		t.Fatal("no call was ever refused")
	}
}

func TestVerifyComparesBothStandbys(t *testing.T) {
	g := startVerifiedRegions(t, 3, 1)
	g.write("a", "b")
	report, _ := g.want(false, mirror.Same, 2)
	if all := report.Partitions; report.Standby != "west,south" || len(all) != 2 || all[1].Standby != "south" || all[1].Verdict != mirror.Same || all[1].Offset != 2 {
		t.Errorf("got %+v", report)
	}

	g.Stop("south-broker-1")
	if report, west := g.verify(mirror.VerifyOptions{}); report.Passed || west.Verdict != mirror.Same || report.Partitions[1].Verdict != mirror.Unchecked {
		t.Errorf("without south: %+v", report)
	}
	if report, _ := g.verify(mirror.VerifyOptions{Standby: "west"}); !report.Passed || len(report.Partitions) != 1 {
		t.Errorf("of west alone: %+v", report)
	}
	if _, err := g.verifier.Verify(t.Context(), mirror.VerifyOptions{Standby: "east"}); err == nil || !strings.Contains(err.Error(), "west or south") {
		t.Errorf("of the active region: %v", err)
	}
}
