package broker_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

// tiered is a topic of one partition that keeps nothing on the brokers' disks once a segment is sealed.
// Two records fill a segment, and each one's timestamp is ten times its offset.
type tiered struct {
	*cleaned
	values []string
}

func newTiered(t *testing.T, g *testgroup.Group, name string, configs ...string) *tiered {
	return &tiered{cleaned: newCleaned(t, g, name, append(configs, "remote.storage.enable=true", "local.retention.bytes=0", "segment.bytes=1024", keepForever)...)}
}

func (c *tiered) fill(n int) {
	c.t.Helper()
	var batches [][]byte
	for range n {
		value := fmt.Sprintf("%-400d", len(c.values))
		batches = append(batches, batch.Build(batch.Record{Timestamp: 10 * int64(len(c.values)), Value: []byte(value)}))
		c.values = append(c.values, value)
	}
	c.write(batches...)
}

func (c *tiered) glob(pattern ...string) []string {
	paths, err := filepath.Glob(filepath.Join(pattern...))
	check(c.t, err)
	return paths
}

func (c *tiered) objects(region string) []string {
	return c.glob(c.Topology.ObjectStore(region).Folder, "*", c.id.Topic.String(), "0", "*.v1")
}

func (c *tiered) segments(b regions.Broker) []string {
	return c.glob(b.DataDir, "log", c.id.String(), "*.log")
}

// awaitOffloaded waits until each broker that runs has an origin, and little beyond it.
func (c *tiered) awaitOffloaded() {
	c.t.Helper()
	for _, b := range c.Topology.Brokers() {
		eventually(c.t, b.Name+" to offload", func() bool {
			return !c.Running(b.Name) || len(c.segments(b)) <= 2 && len(c.glob(b.DataDir, "log", c.id.String(), "origin")) == 1
		})
	}
}

// wantReplay reads from an offset to the end.
func (c *tiered) wantReplay(from int) {
	c.t.Helper()
	_, s := c.leader()
	for from < len(c.values) {
		req := fetchRequest(c.topic, int64(from))
		req.MaxWaitMillis = patienceMillis
		p := s.fetch(req)[0]
		wantCode(c.t, "fetch", p.ErrorCode, nil)
		got := values(c.t, p.RecordBatches)
		n := len(strings.Fields(got))
		if n == 0 || got != strings.Join(c.values[from:from+n], " ") {
			c.t.Fatalf("a fetch from %d gives %q", from, strings.Fields(got))
		}
		from += n
	}
}

func (c *tiered) wantListed(timestamp, want int64) {
	c.t.Helper()
	_, s := c.leader()
	if got := s.listOffset(11, c.topic, 0, timestamp); got.Offset != want || got.ErrorCode != 0 {
		c.t.Fatalf("ListOffsets for %d gives %d and %v, want %d", timestamp, got.Offset, kerr.ErrorForCode(got.ErrorCode), want)
	}
}

func TestTiering(t *testing.T) {
	g := startCleaning(t, testgroup.Options{Regions: 1, Brokers: 1, Tiered: true})
	// They take turns, for some stop the store or the broker.
	for _, test := range []struct {
		name string
		run  func(*testing.T, *tiered)
	}{
		{"replay", replayOffloaded}, {"settings", refuseTieringSettings}, {"transactions", replayOffloadedTransactions},
		{"later", tierLater}, {"retention", expireOffloaded}, {"damage", refuseDamagedObjects}, {"outage", outlastTheStore},
		{"undone", expireAfterTieringIsUndone},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, newTiered(t, g, test.name)) })
	}
}

func replayOffloaded(_ *testing.T, c *tiered) {
	c.wantListed(-5, -1)
	c.fill(11)
	_, s := c.leader()
	eventually(c.t, "the sealed segments to go", func() bool { return s.listOffset(11, c.topic, 0, -4).Offset == 10 })
	c.wantStart(0)
	c.wantReplay(0)
	c.wantReplay(3)
	for timestamp, want := range map[int64]int64{0: 0, 25: 3, 90: 9, 91: 10, 101: -1, -3: 10, -5: 9, -6: 10} {
		c.wantListed(timestamp, want)
	}
	// The newest record is now one that is offloaded.
	c.write(batchOf(strings.Repeat("old", 300)), batchOf(strings.Repeat("old", 300)))
	eventually(c.t, "it to go", func() bool { return s.listOffset(11, c.topic, 0, -4).Offset == 12 })
	c.wantListed(-3, 10)
}

func refuseTieringSettings(t *testing.T, c *tiered) {
	_, s := c.leader()
	for change, want := range map[string]string{
		"remote.storage.enable=false":                "cannot be turned off",
		"cleanup.policy=compact":                     "compacted topic cannot be tiered",
		"local.retention.ms=-3":                      "from -2",
		"retention.ms=5 local.retention.ms=6":        "must not be longer",
		"retention.bytes=5 local.retention.bytes=-1": "must not be more",
	} {
		if got := s.alter(alterRequest(c.topic, strings.Fields(change)...)); got.ErrorMessage == nil || !strings.Contains(*got.ErrorMessage, want) {
			t.Errorf("%s: got %+v, want %q", change, got, want)
		}
	}
}

// tierLater goes by time, so even the last segment is offloaded.
func tierLater(t *testing.T, c *tiered) {
	c = &tiered{cleaned: newCleaned(t, c.Group, "untiered", "segment.bytes=1024", keepForever)}
	c.fill(5)
	b, s := c.leader()
	wantCode(t, "alter", s.alter(alterRequest(c.topic, "remote.storage.enable=true", "local.retention.ms=1")).ErrorCode, nil)
	eventually(t, "every segment to go", func() bool { return len(c.segments(b)) == 0 })

	wantCode(t, "alter", s.alter(alterRequest(c.topic, "remote.log.copy.disable=true")).ErrorCode, nil)
	c.fill(5)
	c.awaitRounds(b)
	c.wantListed(-4, 5)
	c.wantListed(-5, 4)
	c.wantReplay(0)
}

func replayOffloadedTransactions(t *testing.T, c *tiered) {
	b, s := c.leader()
	kept, dropped := s.transactor("kept", time.Minute), s.transactor("dropped", time.Minute)
	var want []string
	for i := range 3 {
		want = append(want, fmt.Sprintf("%0300d", i))
		kept.put(c.topic, 0, want[i])
		dropped.put(c.topic, 0, strings.Repeat("x", 300))
	}
	kept.finish(true)
	c.fill(6)
	if got := c.objects("east"); len(got) > 0 {
		t.Fatalf("records of an open transaction were uploaded: %v", got)
	}
	dropped.finish(false)
	c.awaitOffloaded()
	wantCommitted(t, b.Address, c.topic, 0, strings.Join(append(want, c.values...), " "))
}

func expireOffloaded(t *testing.T, c *tiered) {
	c.fill(13)
	_, s := c.leader()
	awaitObjects := func(n int) {
		eventually(t, fmt.Sprint(n, " objects"), func() bool { return len(c.objects("east")) == n })
	}
	eventually(t, "the sealed segments to go", func() bool { return s.listOffset(11, c.topic, 0, -4).Offset == 12 })

	s.wantTrimmed(trimRequest(c.topic, 3), nil, 3)
	awaitObjects(5)
	c.wantStart(3)
	c.wantListed(0, 3)
	c.wantReplay(3)

	// Five records are a little more than this, and one of them is on the disk.
	wantCode(t, "alter", s.alter(alterRequest(c.topic, "retention.bytes=2200")).ErrorCode, nil)
	awaitObjects(2)
	c.wantStart(8)
	c.wantReplay(8)

	other := newTiered(t, c.Group, "deleted")
	other.fill(3)
	other.awaitOffloaded()
	eventually(t, "an object", func() bool { return len(other.objects("east")) == 1 })
	deletion := &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: patienceMillis, TopicNames: []string{other.topic}}
	wantCode(t, "delete", ask[*kmsg.DeleteTopicsResponse](s, deletion).Topics[0].ErrorCode, nil)
	eventually(t, "the deleted topic's objects to go", func() bool { return len(other.objects("east")) == 0 })
	c.wantReplay(8)

	wantCode(t, "alter", s.alter(alterRequest(c.topic, "retention.ms=1000")).ErrorCode, nil)
	awaitObjects(0)
	c.wantStart(13)
}

// expireAfterTieringIsUndone does to the setting what a recovery of etcd from an older copy would.
func expireAfterTieringIsUndone(t *testing.T, c *tiered) {
	c.fill(5)
	c.awaitOffloadedTo(4)
	b, _ := c.leader()
	c.Stop(b.Name)
	store, err := metadata.Open(c.Topology, slog.New(slog.DiscardHandler))
	check(t, err)
	var watching sync.WaitGroup
	watching.Go(func() { _ = store.Run(t.Context()) })
	t.Cleanup(func() { watching.Wait(); store.Close() })
	_, err = store.Founded(t.Context())
	check(t, err)
	check(t, store.AlterTopic(t.Context(), c.topic, false, func(_ *decide.Topic, configs map[string]string) error {
		delete(configs, "remote.storage.enable")
		delete(configs, "local.retention.bytes")
		return nil
	}))
	c.Run(b.Name)
	c.fill(4)
	c.awaitRounds(b)
	if got := c.objects("east"); len(got) != 2 {
		t.Fatalf("the store has %v", got)
	}

	_, s := c.leader()
	wantCode(t, "alter", s.alter(alterRequest(c.topic, "retention.ms=1")).ErrorCode, nil)
	eventually(t, "retention to empty both tiers", func() bool { return len(c.objects("east"))+len(c.segments(b)) == 0 })
	c.wantStart(9)
}

// awaitRefusal waits until a fetch from an offset fails, and sees to it that none gives records.
func (c *tiered) awaitRefusal(from int64) {
	c.t.Helper()
	_, s := c.leader()
	eventually(c.t, "a refusal", func() bool {
		p := s.fetch(fetchRequest(c.topic, from))[0]
		if len(p.RecordBatches) > 0 {
			c.t.Fatalf("a fetch from %d gives records", from)
		}
		return p.ErrorCode == kerr.KafkaStorageError.Code
	})
}

func refuseDamagedObjects(t *testing.T, c *tiered) {
	c.fill(9)
	_, s := c.leader()
	eventually(t, "the sealed segments to go", func() bool { return s.listOffset(11, c.topic, 0, -4).Offset == 8 })
	paths := c.objects("east")
	data, err := os.ReadFile(paths[0])
	check(t, err)
	data[15] ^= 1 // The batch's own checksum does not cover its epoch.
	check(t, os.WriteFile(paths[0], data, 0o600))
	check(t, os.Remove(paths[1]))
	c.awaitRefusal(0)
	c.awaitRefusal(2)
	c.AwaitSample("east-broker-1", "holdfast_broker_tier_missing_partitions", 1)

	// What follows is served and offloaded all the same.
	c.fill(6)
	c.awaitOffloaded()
	s.wantTrimmed(trimRequest(c.topic, 4), nil, 4)
	c.AwaitSample("east-broker-1", "holdfast_broker_tier_missing_partitions", 0)
	c.wantReplay(4)
}

func outlastTheStore(t *testing.T, c *tiered) {
	b, s := c.leader()
	c.fill(5)
	eventually(t, "the sealed segments to go", func() bool { return s.listOffset(11, c.topic, 0, -4).Offset == 4 })
	plain := newCleaned(t, c.Group, "plain", keepForever)
	c.StopStore("east")
	c.Stop(b.Name)
	c.Run(b.Name)
	c.fill(6)
	c.AwaitScrape(b.Name, "a backlog", func(s testgroup.Scrape) bool {
		const backlog = "holdfast_broker_tier_backlog_bytes"
		return s.Has(backlog) && s.Value(backlog) > 2500 && s.Value(`holdfast_broker_tier_failures_total{call="list"}`) > 0
	})
	c.wantStart(0)
	c.wantListed(-4, 4)
	c.wantReplay(4)
	c.awaitRefusal(0)

	// The failure neither ends the wait for another partition's records, nor keeps them back.
	_, s = plain.leader()
	both := fetchRequest(c.topic, 0)
	both.Topics, both.MaxWaitMillis = append(both.Topics, fetchRequest(plain.topic, 0).Topics...), 2*patienceMillis
	s.send(both)
	plain.write(batchOf("tail"))
	if got := receive[*kmsg.FetchResponse](s, both).Topics[1].Partitions[0]; values(t, got.RecordBatches) != "tail" {
		t.Fatalf("the other partition gives %+v", got)
	}

	c.RunStore("east")
	c.awaitOffloaded()
	eventually(t, "a read to work", func() bool { return len(s.fetch(fetchRequest(c.topic, 0))[0].RecordBatches) > 0 })
	c.wantReplay(0)
}

// To a follower, a store that has lost an object is like one that the leader alone reaches.
func TestFollowersKeepWhatTheirStoreLacks(t *testing.T) {
	g := startCleaning(t, testgroup.Options{Regions: 1, Brokers: 3, Tiered: true})
	c := &tiered{cleaned: newCleaned(t, g, "tiered", "remote.storage.enable=true", "segment.bytes=1024", keepForever)}
	first, s := c.leader()
	c.fill(9)
	eventually(t, "the uploads", func() bool { return s.listOffset(11, c.topic, 0, -5).Offset == 7 })
	check(t, os.Remove(c.objects("east")[1]))
	wantCode(t, "alter", s.alter(alterRequest(c.topic, "local.retention.bytes=0")).ErrorCode, nil)
	for _, b := range g.Topology.Brokers() {
		eventually(t, b.Name+" to offload", func() bool { return len(c.segments(b)) < 5 })
	}
	g.Stop(first.Name)
	g.Await("an election", func(s failover.Status) bool { return s.Serving && !s.Healthy })
	c.awaitOffloaded()
	c.wantReplay(0)
}

func TestTieringThroughLosses(t *testing.T) {
	g := startCleaning(t, testgroup.Options{Regions: 2, Brokers: 3, Tiered: true, StandbyTimeout: time.Hour, Adjust: func(t *regions.Topology) {
		for _, r := range t.Regions {
			for i := range r.Brokers {
				r.Brokers[i].Zone = string(rune('a' + i))
			}
		}
	}})
	c := newTiered(t, g, "tiered")
	east, west := g.Topology.Regions[0].Brokers, g.Topology.Regions[1].Brokers
	names := func(brokers []regions.Broker) (all []string) {
		for _, b := range brokers {
			all = append(all, b.Name)
		}
		return all
	}
	c.fill(9)
	c.awaitOffloaded()

	// The next leader reads what this one uploaded, and this one comes back empty and copies none of it.
	first, _ := c.leader()
	g.Wipe(first.Name)
	g.Await("an election", func(s failover.Status) bool { return s.Serving && !s.Healthy })
	c.fill(6)
	c.wantReplay(0)
	c.awaitOffloaded()
	g.StopStore("east")
	g.Run(first.Name)
	g.AwaitHealth()
	if got := c.segments(first); len(got) > 2 {
		t.Fatalf("the new follower has %v", got)
	}
	g.RunStore("east")
	near, fromZone := dial(t, first.Address), fetchRequest(c.topic, 0)
	fromZone.Rack = first.Zone
	eventually(t, "it to serve its zone from the store", func() bool {
		return values(t, near.fetch(fromZone)[0].RecordBatches) == strings.Join(c.values[:2], " ")
	})

	// A standby that has lost its disks and its store is sent all from the start on. While that waits for
	// east's store, the link goes on with other topics.
	plain := newCleaned(t, g, "plain", keepForever)
	plain.write(keyedBatch("k=v"))
	c.fill(8)
	c.awaitOffloaded()
	_, s := c.leader()
	s.wantTrimmed(trimRequest(c.topic, 3), nil, 3)
	g.Wipe(names(west)...)
	for _, path := range c.objects("west") {
		check(t, os.Remove(path))
	}
	g.StopStore("east")
	g.Run(names(west)...)
	plain.awaitDisks("k=v")
	if g.Await("a status", func(s failover.Status) bool { return s.Term > 0 }).Protected {
		t.Fatal("a standby that lacks offloaded records counts as protection")
	}
	g.RunStore("east")
	g.AwaitHealth()
	c.awaitOffloaded()
	verifier, err := mirror.NewVerifier(g.Topology)
	check(t, err)
	defer verifier.Close()
	found, err := verifier.Verify(t.Context(), mirror.VerifyOptions{Topics: []string{c.topic}, Wait: patience})
	if err != nil || found.Partitions[0].Verdict != mirror.Same || found.Bytes < 20*400 {
		t.Fatalf("verify finds %+v, %v", found, err)
	}

	g.Stop(names(east)...)
	g.StopStore("east")
	g.Await("the promotion", func(s failover.Status) bool { return s.Serving && s.Active == "west" })
	c.fill(4)
	c.wantStart(3)
	c.wantListed(41, 5)
	c.wantReplay(3)
	if slices.ContainsFunc(c.objects("west"), func(path string) bool {
		o, _ := log.ParseObject(filepath.Base(path), 0)
		return o.End <= 2
	}) {
		t.Fatalf("west was sent records that had been deleted: %v", c.objects("west"))
	}
}
