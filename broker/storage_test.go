package broker_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/failpoint"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

const (
	threeValues = "first second third"
	repairing   = "repairing it from another copy"
	keeping     = "no other copy could take over"
)

// stored is a healthy group whose one topic has three batches, the same on every broker.
type stored struct {
	*testgroup.Group
	t        *testing.T
	topic    string
	leader   regions.Broker
	follower regions.Broker // the first other broker, in any region
	segment  []byte
}

func startStored(t *testing.T, o testgroup.Options) *stored {
	g := &stored{Group: testgroup.Start(t, o), t: t}
	s := dial(t, g.Bootstrap()[0])
	g.topic = s.name()
	wantCode(t, "create", s.create(topicSpec(g.topic, 1)).ErrorCode, nil)
	ctx, client := s.franz()
	for value := range strings.FieldsSeq(threeValues) {
		check(t, client.ProduceSync(ctx, &kgo.Record{Topic: g.topic, Value: []byte(value)}).FirstErr())
	}
	g.AwaitHealth()
	id := s.metadata(12, g.topic).Topics[0].Partitions[0].Leader
	for _, b := range slices.Backward(g.Topology.Brokers()) {
		if b.ID == id {
			g.leader = b
		} else {
			g.follower = b
		}
	}
	_, g.segment = g.read(g.leader)
	g.awaitRightBytes()
	return g
}

// read joins a broker's segments, and names the first.
func (g *stored) read(b regions.Broker) (first string, all []byte) {
	paths, err := filepath.Glob(filepath.Join(b.DataDir, "log", "*", "*.log"))
	check(g.t, err)
	for _, path := range slices.Backward(paths) {
		data, _ := os.ReadFile(path) // A repair may have just removed it.
		first, all = path, append(data, all...)
	}
	return first, all
}

// flip changes the value of the second batch.
func (g *stored) flip(b regions.Broker) {
	path, data := g.read(b)
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(g.t, err)
	defer f.Close()
	_, err = f.WriteAt([]byte("S"), int64(bytes.Index(data, []byte("second"))))
	check(g.t, err)
}

func (g *stored) awaitRightBytes() {
	g.t.Helper()
	for _, b := range g.Topology.Brokers() {
		eventually(g.t, b.Name+" to hold the right bytes", func() bool { _, has := g.read(b); return bytes.Equal(has, g.segment) })
	}
	g.AwaitHealth()
}

func (g *stored) wantConsumed() {
	g.t.Helper()
	ctx, client := dial(g.t, g.leader.Address).franz(kgo.ConsumeTopics(g.topic), kgo.FetchMaxWait(100*time.Millisecond))
	var got []string
	for len(got) < 3 && ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		check(g.t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if strings.Join(got, " ") != threeValues {
		g.t.Fatalf("consumed %q", got)
	}
}

func (g *stored) wantLogged(text string, want int) {
	g.t.Helper()
	if got := g.Logged(text); got != want {
		g.t.Fatalf("%q was logged %d times, want %d", text, got, want)
	}
}

func TestACorruptLeaderIsRepairedWhenItIsRead(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]testgroup.Options{
		"from a follower":  {Regions: 1, Brokers: 3},
		"from the standby": {Regions: 2, Brokers: 1},
	} {
		t.Run(strings.ReplaceAll(name, " ", "-"), func(t *testing.T) {
			t.Parallel()
			g := startStored(t, o)
			g.flip(g.leader)
			g.wantConsumed()
			g.awaitRightBytes()
			g.wantLogged(repairing, 1)
			if n := g.Scrape(g.leader.Name).Value(`holdfast_broker_errors_total{api="Fetch",error="KAFKA_STORAGE_ERROR"}`); n == 0 {
				t.Error("the new session has forgotten the error that ended the last")
			}
		})
	}
}

func TestTheScrubberRepairsWhatNobodyReads(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]testgroup.Options{
		"follower": {Regions: 1, Brokers: 3, ScrubEvery: time.Second},
		"standby":  {Regions: 2, Brokers: 1, ScrubEvery: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startStored(t, o)
			g.flip(g.follower)
			g.awaitRightBytes()
			g.Stop(g.leader.Name)
			g.leader = g.follower
			g.wantConsumed()
			g.wantLogged(repairing, 1)
		})
	}
}

func TestTheOnlyCopyIsKeptUntilThereIsAnother(t *testing.T) {
	t.Parallel()
	g := startStored(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: time.Hour})
	g.Stop(g.follower.Name)
	g.Await("the standby's loss", func(s failover.Status) bool { return s.Regions[1].OutOfSync > 0 })
	g.flip(g.leader)

	s := dial(t, g.leader.Address)
	for range 3 {
		for offset, want := range []string{"first", "", "third"} {
			p := s.fetch(fetchRequest(g.topic, int64(offset)))[0]
			if got := values(t, p.RecordBatches); got != want || (p.ErrorCode == kerr.KafkaStorageError.Code) != (want == "") {
				t.Fatalf("offset %d gave %q and %v", offset, got, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		g.AwaitLog(keeping)
	}
	g.wantLogged(repairing, 0)

	g.Run(g.follower.Name)
	g.awaitRightBytes()
	g.wantConsumed()
	g.wantLogged(keeping, 1)
}

func TestARepairWaitsForEtcdThatHasJustGone(t *testing.T) {
	t.Parallel()
	g := startStored(t, testgroup.Options{Regions: 1, Brokers: 3})
	s := dial(t, g.leader.Address)
	g.Stop("etcd")
	g.flip(g.leader)
	wantCode(t, "a read of the corrupt batch", s.fetch(fetchRequest(g.topic, 1))[0].ErrorCode, kerr.KafkaStorageError)
	g.AwaitLog("its repair waits for etcd")
	s.wantWritten(produceRequest(g.topic, batchOf("fourth")), 3)
	g.wantLogged(repairing, 0)

	_, g.segment = g.read(g.follower)
	g.Run("etcd")
	g.awaitRightBytes()
	g.wantLogged(repairing, 1)
}

func TestTheLastOfSeveralCorruptReplicasKeepsItsLog(t *testing.T) {
	t.Parallel()
	g := startStored(t, testgroup.Options{Regions: 1, Brokers: 3, ScrubEvery: time.Second})
	for _, b := range g.Topology.Brokers() {
		g.flip(b)
	}
	g.AwaitLog(keeping)
	eventually(t, "the others to cut their logs", func() bool { return g.Logged("has lost durable data") == 2 })
	if !slices.ContainsFunc(g.Topology.Brokers(), func(b regions.Broker) bool {
		_, has := g.read(b)
		return len(has) == len(g.segment)
	}) {
		t.Fatal("every replica was cut")
	}
}

func TestAFullDiskRefusesWritesAndRecovers(t *testing.T) {
	t.Parallel()
	if !failpoint.Enabled() { // A process looks at the variable only as it starts.
		ctx, cancel := context.WithTimeout(t.Context(), 2*testgroup.Patience)
		defer cancel()
		child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), failpoint.Variable+"="+t.TempDir())
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v:\n%s", err, out)
		}
		return
	}
	g := startStored(t, testgroup.Options{Regions: 1, Brokers: 1})
	point := failpoint.Path(os.Getenv(failpoint.Variable), g.leader.Name, failpoint.DiskFull)
	check(t, os.WriteFile(point, nil, 0o600))
	s := dial(t, g.leader.Address)
	for range 3 {
		s.wantRefused("a write to a full disk", produceRequest(g.topic, batchOf("refused")), kerr.KafkaStorageError)
	}
	s.wantLog(g.topic, threeValues)
	g.wantLogged("the disk is full", 1)
	g.Scrape(g.leader.Name).Want(map[string]float64{"holdfast_broker_disk_full": 1})
	check(t, os.Remove(point))
	s.wantWritten(produceRequest(g.topic, batchOf("fourth")), 3)
	g.AwaitSample(g.leader.Name, "holdfast_broker_disk_full", 0)

	check(t, os.WriteFile(point, nil, 0o600))
	g.Stop(g.leader.Name)
	g.Run(g.leader.Name)
	g.AwaitLog("waiting for space")
	g.Scrape(g.leader.Name).Want(map[string]float64{"holdfast_broker_disk_full": 1})
	check(t, os.Remove(point))
	served(t, g.Group, 0, g.topic).wantLog(g.topic, threeValues+" fourth")
}
