package broker_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// elections is how many leaders the active has had by the promotion. The standby has had one.
const elections = 20

// epochRun is one topic's clients, which run from before the first election until after the promotion.
// The topic's name is their group's too.
type epochRun struct {
	t     *testing.T
	g     *testgroup.Group
	topic string

	mu   sync.Mutex
	sent int
	read []string
	// epochs has, for each place where a client learns of epochs, every change that it showed.
	epochs map[string][]stream.Epoch
}

func newEpochRun(t *testing.T) *epochRun {
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: time.Hour, Gateways: testgroup.GatewaysAsked()})
	r := &epochRun{t: t, g: g, topic: dial(t, g.Bootstrap()[0]).topic(1), epochs: map[string][]stream.Epoch{}}
	g.AwaitHealth()
	return r
}

func (r *epochRun) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *epochRun) saw(where string, epoch int32) {
	r.locked(func() {
		if epoch >= 0 {
			r.epochs[where] = slices.Compact(append(r.epochs[where], stream.Epoch(epoch)))
		}
	})
}

func (r *epochRun) consumed(value string) { r.locked(func() { r.read = append(r.read, value) }) }

// keep repeats a step until stop is called, or the test ends.
func (r *epochRun) keep(step func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			step(ctx)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// watch records the epochs in each broker's Metadata, and in the group's committed offset.
func (r *epochRun) watch() {
	client := eagerClient(r.t, r.g)
	for _, b := range r.g.Topology.Brokers() {
		r.keep(func(ctx context.Context) {
			req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &r.topic}}}
			if resp, err := req.RequestWith(ctx, client.Broker(int(b.ID))); err == nil {
				for _, p := range resp.Topics[0].Partitions {
					r.saw("Metadata from "+b.Region, p.LeaderEpoch)
				}
			}
		})
	}
	r.keep(func(ctx context.Context) {
		commits, _ := kadm.NewClient(client).FetchOffsets(ctx, r.topic) // An error shows as a missing partition.
		if commit, ok := commits.Lookup(r.topic, 0); ok && commit.Err == nil {
			r.saw("OffsetFetch", commit.LeaderEpoch)
		} else {
			// franz-go keeps asking a dead coordinator until Metadata leaves it out.
			_, _ = kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
		}
	})
}

// awaitProgress waits until a record that is yet to be sent has been read.
func (r *epochRun) awaitProgress() {
	r.t.Helper()
	var sent int
	r.locked(func() { sent = r.sent })
	r.awaitRead(sent + 1)
}

func (r *epochRun) awaitRead(n int) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(n, " records to be read"), func() (done bool) {
		r.locked(func() { done = len(r.read) >= n })
		return done
	})
}

// play sends records all through the elections and the promotion, and requires that each is read once
// and in order. Each of the sources must show the old term's last epoch and then the new term's.
func (r *epochRun) play(send func(value string), flush func(), sources ...string) {
	t, g := r.t, r.g
	r.watch()
	stopSending := r.keep(func(context.Context) {
		var n int
		r.locked(func() { n, r.sent = r.sent, r.sent+1 })
		send(fmt.Sprint("record-", n))
	})
	r.awaitProgress()

	// With one site's probes alone, a restart is not taken for the loss of the cluster.
	others := []string{"west-controller", "witness-controller"}
	g.Stop(others...)
	for range elections - 1 {
		// A new worker dials at once, where an old one has learnt to pause.
		g.Stop("east-broker-1", westMirrors[0])
		g.Run("east-broker-1", westMirrors[0])
		r.awaitProgress()
	}
	sources = append(sources, "Metadata from west")
	r.awaitEpoch(stream.Term(1).Epoch(elections), append(sources, "Metadata from east"))
	g.Run(others...)
	g.AwaitHealth()

	g.Wipe("east-broker-1")
	g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" && s.Serving })
	r.awaitProgress()
	r.awaitEpoch(stream.Term(2).Epoch(0), sources)
	stopSending()
	flush()
	r.awaitRead(r.sent)

	r.locked(func() {
		if want := numbered("record-", r.sent); !slices.Equal(r.read, want) {
			t.Errorf("%d records were sent, and these were read: %q", r.sent, r.read)
		}
		for _, where := range slices.Sorted(maps.Keys(r.epochs)) {
			if t.Log(where, "showed the epochs", r.epochs[where]); !slices.IsSorted(r.epochs[where]) {
				t.Errorf("an epoch fell in %s", where)
			}
		}
	})
}

func (r *epochRun) awaitEpoch(least stream.Epoch, sources []string) {
	r.t.Helper()
	for _, where := range sources {
		eventually(r.t, fmt.Sprint(where, " to show epoch ", least), func() (done bool) {
			r.locked(func() { done = slices.ContainsFunc(r.epochs[where], func(e stream.Epoch) bool { return e >= least }) })
			return done
		})
	}
}

func TestNoEpochFallsWhenAFreshRegionIsPromotedAfterManyElections(t *testing.T) {
	t.Parallel()
	r := newEpochRun(t)
	consumer, producer := member(t, r.g, r.topic, r.topic), eagerClient(t, r.g, kgo.DefaultProduceTopic(r.topic))
	r.keep(func(ctx context.Context) {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			t.Errorf("the consumer reports: %v", err)
		}
		fetches.EachRecord(func(record *kgo.Record) {
			r.saw("Fetch", record.LeaderEpoch)
			r.consumed(string(record.Value))
		})
		_ = consumer.CommitUncommittedOffsets(ctx) // The next commit makes up for one that fails.
	})
	r.play(func(value string) {
		// A record that fails is never read, which play finds.
		producer.Produce(t.Context(), kgo.StringRecord(value), nil)
	}, func() { check(t, producer.Flush(t.Context())) }, "Fetch", "OffsetFetch")
}
