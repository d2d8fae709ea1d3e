package replica_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/vfs"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// rig is a Manager in the name of a group's only broker. It has no session, and so never leads.
type rig struct {
	*replica.Manager
	t        *testing.T
	ctx      context.Context
	running  *sync.WaitGroup
	topology *regions.Topology
	store    *metadata.Store
	logs     *log.Store
}

func newRig(t *testing.T) rig {
	r := rig{t: t, running: new(sync.WaitGroup), topology: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Topology}
	logger := slog.New(slog.DiscardHandler)
	var err error
	r.store, err = metadata.Open(r.topology, logger)
	r.check(err)
	t.Cleanup(func() { r.store.Close() })
	r.logs, err = log.Open(vfs.NewMem(), "/logs", log.Options{})
	r.check(err)
	t.Cleanup(func() { r.logs.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), testgroup.Patience)
	t.Cleanup(func() { cancel(); r.running.Wait() })
	r.ctx = ctx
	r.running.Go(func() { _ = r.store.Run(ctx) }) // A failure shows in the calls that follow.
	_, err = r.store.Founded(ctx)
	r.check(err)
	self := r.topology.Brokers()[0]
	r.Manager = replica.New(replica.Config{
		Topology: r.topology, Self: self, Hello: link.Hello{Broker: stream.BrokerID(self.ID)}, Metadata: r.store, Logs: r.logs, Logger: logger,
	})
	return r
}

func (r rig) check(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) create(name string) stream.Partition {
	topic, err := metadata.NewTopic(r.topology, metadata.TopicSpec{Name: name})
	r.check(err)
	r.check(r.store.CreateTopic(r.ctx, topic))
	return stream.Partition{Topic: topic.ID}
}

func (r rig) await(what string, done func() bool) {
	for r.t.Helper(); !done(); {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-r.ctx.Done():
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestALogIsEvictedIfItsReplicaGoesAsTheBrokerStarts(t *testing.T) {
	r := newRig(t)
	p := r.create("orders")
	records := batch.Build(batch.Record{Value: []byte("old")})
	batch.Stamp(records, 0, 1)
	r.check(r.logs.Log(p).Append(records))

	if r.EvictOrphans(); r.Evicted(p) {
		t.Fatal("the log of one of its replicas is to be deleted")
	}
	r.check(r.store.DeleteTopic(r.ctx, p.Topic))
	if r.RefreshAll(); !r.Evicted(p) {
		t.Error("the log stays until the next start")
	}
}

func TestIdleReplicasLetGoOfOldViews(t *testing.T) {
	r := newRig(t)
	r.ReleaseViewsEvery(time.Millisecond)
	r.running.Go(func() { r.Run(r.ctx) })
	var partitions []stream.Partition
	for i := range 20 {
		p := r.create(fmt.Sprint("idle-", i))
		r.await("the replica has a view", func() bool { return r.ViewOf(p) != nil })
		partitions = append(partitions, p)
	}
	kept := map[weak.Pointer[metadata.View]]bool{}
	for _, p := range partitions {
		kept[weak.Make(r.ViewOf(p))] = true
	}
	r.create("last")
	r.await("the replicas' views are collected", func() bool {
		runtime.GC()
		for v := range kept {
			if v.Value() != nil {
				return false
			}
		}
		return true
	})
}
