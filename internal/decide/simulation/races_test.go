package simulation

import (
	"errors"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// These are interleavings that random runs seldom reach, played one write at a time.

// stage is a group with one partition that has leaders in both regions. Its brokers do nothing
// unless the test does it for them.
type stage struct {
	*testing.T
	*world
	topic *decide.Topic
}

func newStage(t *testing.T) stage {
	w := &world{etcd: &records{}}
	s := stage{T: t, world: w, topic: &decide.Topic{Name: "t", ID: stream.TopicID{1}, MinInSync: 1,
		Mirroring: decide.Mirroring{Protection: decide.Sync, MaxStranded: 100},
		Replicas:  map[string][][]stream.BrokerID{"east": {{0}}, "west": {{1}}}}}
	s.lands(decide.Found("cluster", decide.Region{Name: "east"}, decide.Region{Name: "west"}))
	s.lands(decide.CreateTopic(s.view(), s.topic))
	for id, region := range regions[:2] {
		s.register(stream.BrokerID(id), 1)
		s.lands(s.wanted(decide.Elect(s.view(), s.copy(region))))
	}
	return s
}

func (s stage) copy(region string) decide.Copy {
	return s.view().Copy(region, s.view().Topic(s.topic.Name), 0)
}

func (s stage) wanted(w decide.Write, ok bool) decide.Write {
	s.Helper()
	if !ok {
		s.Fatal("no write was wanted")
	}
	return w
}

func (s stage) lands(writes ...decide.Write) {
	s.Helper()
	for _, w := range writes {
		next := s.etcd.after(w)
		if next == nil {
			s.Fatalf("a guard failed: %+v", w)
		}
		s.etcd = next
	}
}

func (s stage) shutOut(what string, w decide.Write) {
	s.Helper()
	if s.etcd.after(w) != nil {
		s.Fatalf("%s still lands", what)
	}
}

func (s stage) register(id stream.BrokerID, disk stream.DiskID) {
	w, _ := decide.Register(s.view(), id, disk, nil)
	s.lands(w)
}

func (s stage) wipeWest() {
	s.register(1, s.view().Broker(1).Disk+1)
	s.lands(s.wanted(decide.Elect(s.view(), s.copy("west"))))
}

func (s stage) promotion() decide.Write {
	w, err := s.world.promotion(s.view(), decide.LossAsync)
	return s.wanted(w, err == nil)
}

// leader is east's, with ten records that are committed.
func (s stage) leader(policy decide.StandbyPolicy) *decide.Leader {
	return decide.NewLeader(s.view(), s.copy("east"), logOf(10), policy, 0)
}

// dropping returns east's leader, with ten records that west has not confirmed, and its drop.
func (s stage) dropping() (*decide.Leader, decide.Write) {
	l := s.leader(decide.StandbyPolicy{Timeout: standbyTimeout})
	return l, s.wanted(l.Propose(standbyTimeout))
}

// admitting returns east's leader once west has caught up after a drop, and its admission.
func (s stage) admitting() (*decide.Leader, decide.Write) {
	l, drop := s.dropping()
	s.lands(drop)
	l.Observe(s.view(), s.copy("east"), standbyTimeout)
	l.StandbyAt("west", 0, 10, standbyTimeout)
	return l, s.wanted(l.Propose(standbyTimeout))
}

func TestOfADropAndAPromotionOnlyOneLands(t *testing.T) {
	s := newStage(t)
	_, drop := s.dropping()
	promotion, before := s.promotion(), s.etcd
	s.lands(drop)
	s.shutOut("the promotion", promotion)

	s.etcd = before
	s.lands(promotion)
	s.shutOut("the drop", drop)
	if !s.view().OutOfSync("east", s.copy("east").ID) {
		t.Fatal("the old active counts as in sync")
	}
}

func TestAWipedDiskShutsOutAPromotion(t *testing.T) {
	s := newStage(t)
	promotion := s.promotion()
	s.register(1, 2)
	s.shutOut("the promotion", promotion)
	if err := decide.Protects(s.view(), "west", s.view().Live); !errors.Is(err, decide.ErrNotServing) {
		t.Fatalf("a wiped standby gives %v", err)
	}
}

func TestAnAdmissionIsOfOneIncarnation(t *testing.T) {
	s := newStage(t)
	l, admission := s.admitting()
	s.wipeWest()
	s.shutOut("the admission", admission)

	l.Observe(s.view(), s.copy("east"), standbyTimeout)
	l.StandbyAt("west", 0, 10, standbyTimeout) // A late ack from the log that was lost.
	s.lands(s.wanted(l.Propose(standbyTimeout)))
	if !s.view().OutOfSync("west", s.copy("west").ID) {
		t.Fatal("the empty log was admitted on the word of the lost one")
	}
}

func TestABlanketShutsOutAnAdmission(t *testing.T) {
	s := newStage(t)
	_, admission := s.admitting()
	s.lands(decide.Blanket(s.view(), "west"))
	s.shutOut("the admission", admission)
}

func TestABlanketStaysUntilEveryPartitionHasAnException(t *testing.T) {
	s := newStage(t)
	blanket := decide.Blanket(s.view(), "west")
	s.lands(blanket)
	s.lands(decide.Itemize(s.view(), "west")...)
	removal := decide.Itemize(s.view(), "west")[0]
	late := &decide.Topic{Name: "late", ID: stream.TopicID{2}, MinInSync: 1, Replicas: s.topic.Replicas}
	s.lands(decide.CreateTopic(s.view(), late))
	s.shutOut("the blanket's removal", removal)

	for s.view().Blanketed("west") {
		s.lands(decide.Itemize(s.view(), "west")...)
	}
	s.shutOut("a late copy of the blanket", blanket)
	for c := range s.view().Copies("west") {
		if !s.view().OutOfSync("west", c.ID) {
			t.Fatalf("%s came into sync without an admission", c.Topic.Name)
		}
	}
}

func TestTopicChangesCompareTheTerm(t *testing.T) {
	s := newStage(t)
	create := decide.CreateTopic(s.view(), &decide.Topic{Name: "late", Replicas: s.topic.Replicas})
	remove := decide.DeleteTopic(s.view(), s.topic)
	s.lands(s.promotion())
	s.shutOut("the creation", create)
	s.shutOut("the deletion", remove)

	brief := &decide.Topic{Name: "brief", ID: stream.TopicID{3}, Replicas: s.topic.Replicas}
	create = decide.CreateTopic(s.view(), brief)
	s.lands(create)
	s.lands(decide.DeleteTopic(s.view(), brief))
	s.shutOut("a late copy of a creation", create)

	s.lands(decide.Itemize(s.view(), "east")...)
	s.lands(decide.DeleteTopic(s.view(), s.topic))
	for _, r := range s.etcd.sorted {
		if strings.Contains(string(r.Key), s.topic.ID.String()) {
			t.Errorf("%s outlives its topic", r.Key)
		}
	}
}

func TestWhatAStandbyWillCut(t *testing.T) {
	s := newStage(t)
	s.lands(s.promotion())
	first, second := stream.Term(1).Epoch(1), stream.Term(2).Epoch(0)
	active := stream.History{Epochs: []stream.EpochStart{{Epoch: first}, {Epoch: second, Start: 5}}, End: 7}
	reconcile := func(term stream.Term, own stream.History) (decide.Cut, error) {
		offer := decide.Offer{Source: 1, Seat: decide.Seat{Term: term, Fence: 1}, Stream: 1, History: active}
		return decide.Reconcile(s.view(), s.copy("east"), s.copy("east").Leader, own, decide.Offer{}, offer)
	}
	withTail := stream.History{Epochs: active.Epochs[:1], End: 9}
	if cut, err := reconcile(2, withTail); err != nil || cut != (decide.Cut{To: 5, SetAside: true}) {
		t.Errorf("a tail of the last term: %+v, %v", cut, err)
	}
	if _, err := reconcile(1, withTail); !errors.Is(err, decide.ErrStale) {
		t.Errorf("an offer of the last term: %v", err)
	}
	if _, err := reconcile(2, stream.History{Epochs: active.Epochs, End: 9}); !errors.Is(err, decide.ErrActiveBehind) {
		t.Errorf("records of this term that the active lacks: %v", err)
	}
	s.lands(decide.Write{Changes: []decide.Change{{Key: decide.BlanketKey("east")}}})
	if _, err := reconcile(2, withTail); !errors.Is(err, decide.ErrActiveBehind) {
		t.Errorf("records that the active lacks while in sync: %v", err)
	}
}
