package replica_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/vfs"
	"github.com/holdfast/holdfast/metadata"
)

func TestALogIsEvictedIfItsReplicaGoesAsTheBrokerStarts(t *testing.T) {
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	topology := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Topology
	store, err := metadata.Open(topology, slog.New(slog.DiscardHandler))
	check(err)
	defer store.Close()
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), testgroup.Patience)
	defer cancel()
	watching.Go(func() { _ = store.Run(ctx) }) // A failure shows in the calls below.
	_, err = store.Founded(ctx)
	check(err)
	topic, err := metadata.NewTopic(topology, metadata.TopicSpec{Name: "orders"})
	check(err)
	check(store.CreateTopic(ctx, topic))

	logs, err := log.Open(vfs.NewMem(), "/logs", log.Options{})
	check(err)
	defer logs.Close()
	p := stream.Partition{Topic: topic.ID}
	records := batch.Build(batch.Record{Value: []byte("old")})
	batch.Stamp(records, 0, 1)
	check(logs.Log(p).Append(records))

	self := topology.Brokers()[0]
	m := replica.New(replica.Config{Topology: topology, Self: self, Hello: link.Hello{Broker: stream.BrokerID(self.ID)}, Metadata: store, Logs: logs})
	if m.EvictOrphans(); m.Evicted(p) {
		t.Fatal("the log of one of its replicas is to be deleted")
	}
	check(store.DeleteTopic(ctx, topic.ID))
	if m.RefreshAll(); !m.Evicted(p) {
		t.Error("the log stays until the next start")
	}
}
