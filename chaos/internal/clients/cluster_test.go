package clients

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

const (
	patience     = time.Minute
	pollInterval = 50 * time.Millisecond
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(limit time.Duration, check func() error) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(pollInterval) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func until(t testing.TB, check func() error) {
	t.Helper()
	must(t, within(patience, check))
}

func deployment(t testing.TB, rtt time.Duration, policy regions.Policy) *deploy.Deployment {
	return deployWith(t, deploy.Options{RTT: rtt, Policy: policy, Gateways: testgroup.GatewaysAsked()})
}

// deployWith fills in where the deployment runs.
func deployWith(t testing.TB, o deploy.Options) *deploy.Deployment {
	binary := filepath.Join(t.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", binary, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	base, reservation, err := deploy.ReservePorts()
	must(t, err)
	t.Cleanup(func() { reservation.Close() })
	o.Dir, o.Executable, o.BasePort, o.Tied = t.TempDir(), binary, base, true
	d, err := deploy.Up(t.Context(), o)
	must(t, err)
	t.Cleanup(func() {
		d.Close()
		must(t, d.Processes.Kill())
	})
	return d
}

// cluster is Holdfast or Apache Kafka, as the tests see it through franz-go.
type cluster struct {
	apache      bool
	bootstrap   []string
	credentials []kgo.Opt
	admin       *kadm.Client
}

func connect(t testing.TB, bootstrap ...string) cluster { return connectAs(t, nil, bootstrap...) }

func connectAs(t testing.TB, credentials []kgo.Opt, bootstrap ...string) cluster {
	c := cluster{bootstrap: bootstrap, credentials: credentials}
	c.admin = kadm.NewClient(c.open(t))
	return c
}

func (c cluster) open(t testing.TB, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(slices.Concat(options, c.credentials), kgo.SeedBrokers(c.bootstrap...), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// create takes settings as name=value, and returns once every partition serves.
func (c cluster) create(t testing.TB, topic string, partitions int, settings ...string) {
	t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		configs[name] = &value
	}
	_, err := c.admin.CreateTopic(t.Context(), int32(partitions), -1, configs, topic)
	must(t, err)
	c.ends(t, topic)
}

func (c cluster) ends(t testing.TB, topic string) (ends kadm.Offsets) {
	t.Helper()
	until(t, func() error {
		listed, err := c.admin.ListEndOffsets(t.Context(), topic)
		if err != nil {
			return err
		}
		ends = listed.Offsets()
		return listed.Error()
	})
	return ends
}

// contents reads all that a topic holds, markers too.
func (c cluster) contents(t testing.TB, topic string, options ...kgo.Opt) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	unread := c.ends(t, topic)
	unread.DeleteFunc(func(o kadm.Offset) bool { return o.At == 0 })
	consumer := c.open(t, append(options, kgo.ConsumeTopics(topic), kgo.KeepControlRecords())...)
	defer consumer.Close()
	for len(unread) > 0 {
		for r := range consumer.PollFetches(ctx).RecordsAll() {
			records = append(records, r)
			if end, _ := unread.Lookup(topic, r.Partition); r.Offset+1 >= end.At {
				unread.Delete(topic, r.Partition)
			}
		}
		if ctx.Err() != nil {
			t.Fatalf("could not read up to %v", unread)
		}
	}
	return records
}

func recordOf(r *kgo.Record) record { return record{position{r.Partition, r.Offset}, string(r.Value)} }

// hasCommitted checks one offset of a group.
func (c cluster) hasCommitted(ctx context.Context, group, topic string, want position) error {
	offsets, err := c.admin.FetchOffsets(ctx, group)
	if got, _ := offsets.Lookup(topic, want.partition); err == nil && got.At != want.offset {
		return fmt.Errorf("group %s has committed offset %d of partition %d, not %d", group, got.At, want.partition, want.offset)
	}
	return err
}
