package scorecard

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/holdfast/holdfast/chaos/internal/bench"
	"github.com/holdfast/holdfast/chaos/internal/deploy"
)

// BenchmarkBurst offers a sync topic three times what it can take, from many producers, 30 ms from its standby.
func BenchmarkBurst(b *testing.B) {
	f := begin(b, "burst")
	for run := range runs {
		s, d, stop := startHoldfast(b, deploy.Options{RTT: 30 * time.Millisecond})
		sustained := s.run(b, farBulk)
		f.add("sustained", sustained)
		drops := countDrops(b, d)
		burst := s.run(b, fmt.Sprintf("produce --producers 16 --ramp 0s --duration 30s --rate %.0f", 3*sustained.RecordsPerSecond))
		f.add("burst", burst)

		status, err := d.Status(b.Context())
		must(b, err)
		seconds := burst.Timeline
		f.put("burst", map[string]float64{
			"early": mostResident(seconds[:10]), "late": mostResident(seconds[20:]),
			"drops": float64(drops()), "failovers": float64(status.Term - 1),
		})
		if slices.Max(f.Runs["burst/drops"])+slices.Max(f.Runs["burst/failovers"]) > 0 {
			b.Error("the burst caused a drop or a failover")
		}
		for _, second := range seconds {
			f.keep(fmt.Sprint("resident/", run), second.ResidentMB)
		}
		stop()
	}
	f.publish()
}

// countDrops watches etcd, so that it misses none, however brief. Each drop writes an exception.
func countDrops(b *testing.B, d *deploy.Deployment) (sinceThen func() int) {
	client, err := clientv3.New(clientv3.Config{Endpoints: d.Processes.With(deploy.Etcd).Addresses(), Logger: zap.NewNop()})
	must(b, err)
	const group = "/holdfast/local/"
	reign, err := client.Get(b.Context(), group+"reign")
	must(b, err)
	if reign.Count != 1 {
		b.Fatalf("the group's keys are not under %s", group)
	}
	changes := client.Watch(b.Context(), group, clientv3.WithPrefix(), clientv3.WithRev(reign.Header.Revision+1))
	return func() (drops int) {
		defer client.Close()
		// The load ends by deleting its topic.
		for change := range changes {
			for _, e := range change.Events {
				switch key := strings.TrimPrefix(string(e.Kv.Key), group); {
				case e.Type == clientv3.EventTypePut && strings.HasPrefix(key, "exceptions/"):
					drops++
				case e.Type == clientv3.EventTypeDelete && strings.HasPrefix(key, "topics/"):
					return drops
				}
			}
		}
		b.Fatal("etcd ended the watch")
		return 0
	}
}

func mostResident(seconds []bench.Second) (mb float64) {
	for _, s := range seconds {
		mb = max(mb, s.ResidentMB)
	}
	return mb
}

// The loads of BenchmarkScale. A message is a batch of its own in the first, and shares one in the second, which
// lasts for two checkpoints. Neither may keep both cores busy, or every shape would seem to cost the same.
const (
	scaleSingles = steadyAcks + " --rate 400 --ramp 4s --duration 4s"
	scaleBatches = "produce --rate 100000 --record-bytes 100 --batch-bytes 16384 --linger 10ms --duration 12s"
)

// BenchmarkScale measures the active brokers' processor time for a message of a sync topic, at a fixed rate.
func BenchmarkScale(b *testing.B) {
	f := begin(b, "scale")
	for range runs {
		for _, shape := range []struct{ brokers, partitions int }{{3, 12}, {6, 12}, {3, 1200}} {
			s, _, stop := startHoldfast(b, deploy.Options{EastBrokers: shape.brokers, Policy: alwaysProtected})
			s.pids = s.pids[:shape.brokers] // They are east's, which is the cluster that grows.
			name, partitions := fmt.Sprint(shape.brokers, "x", shape.partitions), fmt.Sprint(" --partitions ", shape.partitions)
			for _, load := range []struct{ name, args string }{{"/singles", scaleSingles}, {"/batches", scaleBatches}} {
				r := s.run(b, load.args+partitions)
				if f.add(name+load.name, r); r.Unsent > 0 {
					b.Errorf("%s did not keep up with its load, which is therefore not the same as the others'", name)
				}
			}
			stop()
		}
	}
	f.publish()
}
