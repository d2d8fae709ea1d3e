package simulation

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// newTrio is a stage of one cluster, in which broker 1 leads, broker 0 is preferred, and all three are in the ISR.
func newTrio(t *testing.T) stage {
	s := stage{T: t, world: &world{etcd: &records{}}, topic: &decide.Topic{
		Name: "t", ID: stream.TopicID{1}, MinInSync: 2, Mirroring: decide.Mirroring{Protection: decide.Sync, MaxStranded: 100},
		Replicas: map[string][][]stream.BrokerID{"east": {{0, 1, 2}}},
	}}
	s.lands(decide.Found("cluster", decide.Region{Name: "east"}))
	s.lands(decide.CreateTopic(s.view(), s.topic))
	for id := range stream.BrokerID(3) {
		s.register(id, 1)
	}
	s.lands(s.wanted(decide.Elect(s.view(), s.copy("east"))))
	s.edit(func(p *decide.Partition) { p.Leader = s.member(1) })
	return s
}

func (s stage) member(id stream.BrokerID) decide.Member {
	return decide.Member{Broker: id, Session: s.view().Broker(id).Session}
}

func (s stage) edit(change func(*decide.Partition)) {
	c := s.copy("east")
	change(&c.Partition)
	s.lands(decide.Write{Changes: []decide.Change{{Key: decide.PartitionKey("east", c.ID), Value: c.Partition}}})
}

// followed is the leader of a trio, whose followers have eight of its ten records.
func (s stage) followed() *decide.Leader {
	l := s.leader(decide.StandbyPolicy{})
	for _, id := range l.Followers() {
		l.FollowerAt(s.member(id), 8, 0)
	}
	return l
}

func (s stage) prefer() decide.Write {
	w, err := decide.Prefer(s.view(), s.copy("east"))
	return s.wanted(w, err == nil)
}

func TestOfARaisedMinimumAndASmallerISROnlyOneLands(t *testing.T) {
	s := newTrio(t)
	l := s.followed()
	l.FollowerGone(2, 0)
	shrink, before := s.wanted(l.Propose(time.Second)), s.etcd
	raise, err := decide.AlterTopic(s.view(), s.copy("east").Topic, decide.Settings{Mirroring: s.topic.Mirroring, MinInSync: 3})
	s.lands(s.wanted(raise, err == nil))
	s.shutOut("the smaller ISR", shrink)

	s.etcd = before
	s.lands(shrink)
	s.shutOut("the raised minimum", raise)
}

func TestALeaderGivesWayOnceItsAcksHaveFinished(t *testing.T) {
	s := newTrio(t)
	s.lands(s.prefer())
	l := s.followed()
	if _, early := l.Propose(0); early || !l.Pausing(0) {
		t.Fatal("it must pause its producers, and wait for two acks")
	}
	l.FollowerAt(s.member(0), 10, 0)
	l.FollowerAt(s.member(2), 10, 0)
	election := s.wanted(l.Propose(0))
	if l.Pausing(time.Minute) {
		t.Error("producers wait for as long as etcd is away")
	}
	if s.lands(election); s.copy("east").Leader != s.member(0) || s.copy("east").Yield {
		t.Fatalf("the record is %+v", s.copy("east").Partition)
	}
}

func TestALeaderWhoseAcksAreStuckStaysUnlessItIsLeaving(t *testing.T) {
	s := newTrio(t)
	s.lands(s.prefer())
	if s.lands(s.wanted(s.followed().Propose(2 * time.Second))); s.copy("east").Leader != s.member(1) || s.copy("east").Yield {
		t.Fatalf("the record is %+v", s.copy("east").Partition)
	}
	s.lands(s.wanted(decide.Leave(s.view(), s.member(0))))
	s.lands(s.wanted(decide.Leave(s.view(), s.member(1))))
	if s.lands(s.wanted(s.followed().Propose(2 * time.Second))); s.copy("east").Leader != s.member(2) {
		t.Fatalf("the record is %+v", s.copy("east").Partition)
	}
	// Of the two that are leaving, only one may go from the ISR.
	l := s.followed()
	if s.lands(s.wanted(l.Propose(0))); len(s.copy("east").ISR) != 2 || !l.Writable(0) {
		t.Fatalf("the record is %+v", s.copy("east").Partition)
	}
	for id := range stream.BrokerID(2) {
		if n := decide.Duties(s.view(), "east", s.member(id)); n != 0 {
			t.Errorf("broker %d waits to be relieved of %d duties", id, n)
		}
	}
}

func TestLeadershipReturnsOnlyToAReplicaThatHasBeenSteady(t *testing.T) {
	const after = time.Minute
	s := newTrio(t)
	c := decide.Controller{Clusters: []decide.Cluster{{Region: "east"}}, Norm: norm, PreferAfter: after}
	asks := func(d time.Duration) []decide.Write {
		s.now += d
		writes, _ := c.Plan(s.view(), nil, s.clock())
		return writes
	}
	wantNone := func(when string, steps ...time.Duration) {
		t.Helper()
		for _, d := range steps {
			if len(asks(d)) > 0 {
				t.Fatal("it asks " + when)
			}
		}
	}
	wantNone("at once", 0, after/2)
	s.register(0, 1)
	wantNone("though the replica has restarted", after/2, after/2)
	s.lands(decide.Write{Changes: []decide.Change{{Key: decide.OperationKey, Value: decide.Operation{ID: 1}}}})
	if _, err := decide.Prefer(s.view(), s.copy("east")); err == nil {
		t.Fatal("it may ask during an operation")
	}
	s.lands(decide.Write{Changes: []decide.Change{{Key: decide.OperationKey}}})
	s.lands(asks(after / 2)[0])

	l := s.followed()
	l.FollowerAt(s.member(0), 10, 0)
	l.FollowerAt(s.member(2), 10, 0)
	s.lands(s.wanted(l.Propose(0)))
	l = s.followed()
	l.Appended(11, 0)
	s.lands(s.wanted(l.Propose(4 * time.Second))) // Its disk does not sync.
	wantNone("for a replica that stepped down as unfit", after, after, after)
	s.register(0, 1)
	if asks(after); len(asks(after)) != 1 {
		t.Fatal("it does not ask once that replica has restarted")
	}
}
