package metadata_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
)

type fixture struct {
	*testing.T
	ctx   context.Context
	group *testgroup.Group
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	group := testgroup.Start(t, testgroup.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), testgroup.Patience)
	t.Cleanup(cancel)
	return fixture{t, ctx, group}
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// open returns a store with a view, and a function that waits for the end of its Run.
func (f fixture) open() (*metadata.Store, func() error) {
	store, err := metadata.Open(f.group.Topology, slog.New(slog.DiscardHandler))
	f.check(err)
	ended := make(chan error, 1)
	go func() { ended <- store.Run(f.ctx) }()
	result := sync.OnceValue(func() error { return <-ended })
	f.Cleanup(func() { _ = result(); store.Close() })
	f.await(store, func(v *metadata.View) bool { return v.Revision() > 0 })
	return store, result
}

func (f fixture) await(s *metadata.Store, condition func(*metadata.View) bool) {
	f.Helper()
	_, err := s.Wait(f.ctx, condition)
	f.check(err)
}

func (f fixture) raw() *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: f.group.Topology.EtcdEndpoints()})
	f.check(err)
	f.Cleanup(func() { client.Close() })
	return client
}

func (f fixture) topic(name string) decide.Topic {
	topic, err := metadata.NewTopic(f.group.Topology, metadata.TopicSpec{Name: name})
	f.check(err)
	return topic
}

func except(key decide.Key, guards ...decide.Guard) decide.Write {
	return decide.Write{Guards: guards, Changes: []decide.Change{{Key: key, Value: decide.Exception{}}}}
}

// The simulation's etcd gives the guards these meanings, so the real one must too.
func TestGuards(t *testing.T) {
	f := newFixture(t)
	s, _ := f.open()
	const a, b = decide.ExceptionsPrefix + "a/", decide.ExceptionsPrefix + "b/"
	before := s.View().Revision()
	f.check(s.Apply(f.ctx, except(a+"1")))
	v := s.View()
	for i, c := range []struct {
		guard decide.Guard
		holds bool
	}{
		{v.Same(a + "1"), true},
		{v.Same(a + "2"), true},
		{decide.Guard{Key: a + "1"}, false},
		{decide.Guard{Key: a + "2", Revision: v.Revision()}, false},
		{decide.Guard{Key: a, Test: decide.Empty}, false},
		{decide.Guard{Key: b, Test: decide.Empty}, true},
		{decide.Guard{Key: a, Test: decide.NoPutSince, Revision: before}, false},
		{decide.Guard{Key: a, Test: decide.NoPutSince, Revision: v.Revision()}, true},
		{decide.Guard{Key: b, Test: decide.NoPutSince, Revision: before}, true},
	} {
		key := decide.ExceptionsPrefix + decide.Key(fmt.Sprint("result/", i))
		f.check(s.Apply(f.ctx, except(key, c.guard)))
		if landed := s.View().Get(key).Revision != 0; landed != c.holds {
			t.Errorf("a write under %+v landed: %t", c.guard, landed)
		}
	}
}

func TestEachWriteOfALargeBatchStandsAlone(t *testing.T) {
	f := newFixture(t)
	s, _ := f.open()
	var writes []decide.Write
	for i := range 1000 {
		key := decide.ExceptionKey("west", stream.Partition{Index: int32(i)})
		writes = append(writes, except(key, decide.Guard{Key: key, Revision: stream.Revision(i % 2)}))
	}
	for i := range 300 { // So that a new store has more than a page to read.
		writes = append(writes, except(decide.ExceptionKey("east", stream.Partition{Index: int32(i)})))
	}
	f.check(s.Apply(f.ctx, writes...))
	s, _ = f.open()
	for i := range int32(1000) {
		if landed := s.View().OutOfSync("west", stream.Partition{Index: i}); landed != (i%2 == 0) {
			t.Fatalf("write %d landed: %t", i, landed)
		}
	}
}

// Under the block policy, two leaders of one broker may drop different standbys in the same round.
func TestOfTwoWritesThatExcludeEachOtherOneLands(t *testing.T) {
	f := newFixture(t)
	s, _ := f.open()
	for name, untouched := range map[string]func(standby decide.Key) decide.Guard{
		"empty":  func(standby decide.Key) decide.Guard { return decide.Guard{Key: standby, Test: decide.Empty} },
		"no.put": func(standby decide.Key) decide.Guard { return decide.Guard{Key: standby, Test: decide.NoPutSince} },
		"absent": func(standby decide.Key) decide.Guard { return decide.Guard{Key: standby + "all"} },
	} {
		west, south := decide.ExceptionsPrefix+decide.Key(name)+".west/", decide.ExceptionsPrefix+decide.Key(name)+".south/"
		f.check(s.Apply(f.ctx, except(west+"all", untouched(south)), except(south+"all", untouched(west))))
		if first, second := s.View().Get(west+"all").Revision != 0, s.View().Get(south+"all").Revision != 0; !first || second {
			t.Errorf("%s: the first landed: %t; the second: %t", name, first, second)
		}
	}
}

func TestOfTwoCreatorsOneWins(t *testing.T) {
	f := newFixture(t)
	results := make(chan error)
	stores := make([]*metadata.Store, 2)
	for i := range stores {
		stores[i], _ = f.open()
	}
	for _, s := range stores {
		topic := f.topic("orders")
		go func() { results <- s.CreateTopic(f.ctx, topic) }()
	}
	if one, other := <-results, <-results; (one == nil) == (other == nil) || !errors.Is(errors.Join(one, other), metadata.ErrTopicExists) {
		t.Fatalf("got %v and %v", one, other)
	}

	old := stores[0].View()
	id := old.Topic("orders").ID
	f.check(stores[0].DeleteTopic(f.ctx, id))
	if stores[0].View().TopicByID(id) != nil || old.TopicByID(id) == nil {
		t.Error("the deletion is missing from the new view, or has changed the old one")
	}
	// The other store's view may still show the topic.
	f.check(stores[1].CreateTopic(f.ctx, f.topic("orders")))
	if err := stores[1].DeleteTopic(f.ctx, id); !errors.Is(err, metadata.ErrNoTopic) {
		t.Errorf("deleting the old id gave %v", err)
	}
}

func TestNewTopicRefusals(t *testing.T) {
	topology := newFixture(t).group.Topology
	for want, specs := range map[error][]metadata.TopicSpec{
		kerr.InvalidTopicException:    {{}, {Name: ".."}, {Name: "a/b"}, {Name: "a\n"}, {Name: strings.Repeat("a", 250)}},
		kerr.InvalidPartitions:        {{Name: "a", Partitions: -2}, {Name: "a", Partitions: 10_001}},
		kerr.InvalidReplicationFactor: {{Name: "a", ReplicationFactor: 2}},
		kerr.InvalidConfig:            {{Name: "a", MinInSync: 2}},
	} {
		for _, spec := range specs {
			if _, err := metadata.NewTopic(topology, spec); !errors.Is(err, want) {
				t.Errorf("%+v gave %v, want %v", spec, err, want)
			}
		}
	}
}

func TestSessionsAreUniqueAndRecordLosses(t *testing.T) {
	f := newFixture(t)
	s, _ := f.open()
	sessions := make([]stream.Session, 5)
	var registering sync.WaitGroup
	for id := range sessions {
		registering.Go(func() { sessions[id], _ = s.Register(f.ctx, stream.BrokerID(id), 1, nil) })
	}
	registering.Wait()
	seen := map[stream.Session]bool{0: true}
	for _, session := range sessions {
		if seen[session] {
			t.Fatalf("the sessions are %v", sessions)
		}
		seen[session] = true
	}

	damaged, other := stream.Partition{Index: 1}, stream.Partition{Index: 2}
	for _, c := range []struct {
		disk                     stream.DiskID
		damaged                  []stream.Partition
		holdsDamaged, holdsOther bool
	}{{1, nil, true, true}, {1, []stream.Partition{damaged}, false, true}, {1, nil, false, true}, {1 << 63, nil, false, false}} {
		_, err := s.Register(f.ctx, 0, c.disk, c.damaged)
		f.check(err)
		if b := s.View().Broker(0); b.Holds(damaged, sessions[0]) != c.holdsDamaged || b.Holds(other, sessions[0]) != c.holdsOther {
			t.Errorf("after %+v the record is %+v", c, b)
		}
	}
}

func TestTheViewOutlivesAnOutageAndACompaction(t *testing.T) {
	f := newFixture(t)
	s, _ := f.open()
	f.check(s.CreateTopic(f.ctx, f.topic("orders")))
	f.group.Stop("etcd")
	if err := s.Apply(f.ctx, except(decide.BlanketKey("west"))); !errors.Is(err, metadata.ErrUnavailable) || s.View().Topic("orders") == nil {
		t.Fatalf("without etcd, a write gave %v, and the view has %v", err, s.View().Topics())
	}
	f.group.Run("etcd")
	raw := f.raw()
	_, err := raw.Delete(f.ctx, "/holdfast/test/topics/orders")
	f.check(err)
	later, err := raw.Put(f.ctx, "/someone/else", "")
	f.check(err)
	_, err = raw.Compact(f.ctx, later.Header.Revision)
	f.check(err)
	f.await(s, func(v *metadata.View) bool { return v.Topic("orders") == nil })
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	f := newFixture(t)
	s, result := f.open()
	_, err := f.raw().Put(f.ctx, "/holdfast/test/reign", `{"version":2,"value":{"term":9}}`)
	f.check(err)
	if err := result(); err == nil || !strings.Contains(err.Error(), "format version 2") || s.View().Term() != 0 {
		t.Fatalf("got %v, and term %d", err, s.View().Term())
	}
}
