package cleaner_test

import (
	"bytes"
	"log/slog"
	"testing"
	"time"

	"github.com/holdfast/holdfast/broker/internal/cleaner"
	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
)

func TestObjectsThatLandAfterTheirTopicsDeletionAreSwept(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	g, quiet := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}), slog.New(slog.DiscardHandler)
	shared, err := metadata.Open(g.Topology, quiet)
	check(err)
	ended := make(chan error, 1)
	go func() { ended <- shared.Run(t.Context()) }()
	t.Cleanup(func() { <-ended; shared.Close() })
	_, err = shared.Wait(t.Context(), func(v *metadata.View) bool { return v.Revision() > 0 })
	check(err)
	store, err := objects.Open(objects.Config{Folder: t.TempDir()})
	check(err)
	cold := tier.New(tier.Config{Store: store, Cluster: "c", Metrics: metrics.New().Tier, Logger: quiet})
	defer cold.Close()

	deleted := stream.TopicID{1}
	round := cleaner.SweepsAfter(t.Context(), cleaner.Config{Metadata: shared, Tier: cold, Sweeps: func(*metadata.View) bool { return true }}, deleted)
	key := "c/" + deleted.String() + "/0/" + log.Object{Span: log.Span{End: 1}, Epoch: stream.Term(1).Epoch(0), Bytes: 1}.Name()
	for _, step := range []struct {
		at   time.Duration
		left int
	}{{0, 0}, {29 * time.Second, 1}, {30 * time.Second, 0}, {15 * time.Minute, 1}, {16 * time.Minute, 0}} {
		check(store.Put(t.Context(), key, bytes.NewReader(make([]byte, 100)), 100))
		round(step.at.Milliseconds())
		if left, err := store.List(t.Context(), ""); len(left) != step.left || err != nil {
			t.Errorf("a round %v after the deletion leaves %v, %v", step.at, left, err)
		}
	}
}

// A broker that was cut off has missed a topic, and comes back to an etcd that has lost its data.
func TestAViewThatEtcdCannotConfirmSweepsNothing(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	g, quiet := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}), slog.New(slog.DiscardHandler)
	stale, err := metadata.Open(g.Topology, quiet)
	check(err)
	defer stale.Close()
	check(stale.Refresh(t.Context()))
	g.Wipe("etcd", "east-controller")
	g.Run("etcd")
	store, err := objects.Open(objects.Config{Folder: t.TempDir()})
	check(err)
	cold := tier.New(tier.Config{Store: store, Cluster: "c", Metrics: metrics.New().Tier, Logger: quiet})
	defer cold.Close()

	missed := stream.TopicID{2}
	key := "c/" + missed.String() + "/0/" + log.Object{Span: log.Span{End: 1}, Epoch: stream.Term(1).Epoch(0), Bytes: 1}.Name()
	check(store.Put(t.Context(), key, bytes.NewReader(make([]byte, 100)), 100))
	cleaner.SweepsAfter(t.Context(), cleaner.Config{Metadata: stale, Tier: cold, Sweeps: func(*metadata.View) bool { return true }}, stream.TopicID{1})(0)
	if left, err := store.List(t.Context(), ""); len(left) != 1 || err != nil {
		t.Fatalf("it leaves %v, %v", left, err)
	}
}
