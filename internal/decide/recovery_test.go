package decide

import (
	"errors"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/stream"
)

var (
	recoveredClusters = []Cluster{{"east", []stream.BrokerID{1, 2, 3}}, {"west", []stream.BrokerID{11, 12, 13}}}
	recoveredTopic    = &Topic{Name: "t", MinInSync: 2, Replicas: map[string][][]stream.BrokerID{"east": {{1, 2, 3}}, "west": {{11, 12, 13}}}}
)

func holding(log HeldLog, lineage ...Era) Holdings {
	return Holdings{
		Backup: &Backup{Reign: Reign{ClusterID: "c", Term: 2, Active: "east", Regions: eastAndWest}, Lineage: lineage, Topics: []*Topic{recoveredTopic}},
		Disk:   1, Logs: map[string]HeldLog{stream.Partition{}.String(): log},
	}
}

func TestRecoveryChoosesByEpochAndThenByLength(t *testing.T) {
	type logs = map[stream.BrokerID]HeldLog
	for name, c := range map[string]struct {
		logs         logs
		best         []stream.BrokerID
		sure, behind bool
	}{
		"the longest":                {logs{11: {Last: 5, End: 8}, 12: {Last: 5, End: 9}}, []stream.BrokerID{12}, true, false},
		"a later epoch, but shorter": {logs{11: {Last: 5, End: 90}, 13: {Last: 6, End: 9}}, []stream.BrokerID{13}, true, false},
		"equals":                     {logs{11: {Last: 5, End: 9}, 12: {}, 13: {Last: 5, End: 9}}, []stream.BrokerID{11, 13}, true, false},
		"one alone":                  {logs{11: {Last: 5, End: 9}}, []stream.BrokerID{11}, false, false},
		"one has lost data":          {logs{11: {Last: 5, End: 9}, 12: {Lacking: true}}, []stream.BrokerID{11}, false, false},
		"the longest is damaged":     {logs{11: {Last: 5, End: 9, Damaged: true}, 12: {Last: 5, End: 8}, 13: {}}, []stream.BrokerID{12}, true, false},
		"east has more":              {logs{1: {Last: 5, End: 9}, 11: {Last: 5, End: 8}, 12: {}}, []stream.BrokerID{11}, true, true},
	} {
		answers := make(map[stream.BrokerID]Holdings)
		for id, log := range c.logs {
			answers[id] = holding(log)
		}
		r, err := PlanRecovery("west", recoveredClusters, answers)
		if err != nil {
			t.Fatal(err)
		}
		if got := r.Copies[0]; !slices.Equal(got.Best, c.best) || got.Sure() != c.sure || got.Behind != c.behind {
			t.Errorf("%s: got %+v", name, got)
		}

		// Only the best may be elected, and commits wait for enough replicas all the same.
		records := make(map[Key]any)
		for _, w := range r.Records(Era{Term: 102}) {
			records[w.Changes[0].Key] = w.Changes[0].Value
		}
		isr := records[PartitionKey("west", stream.Partition{})].(Partition).ISR
		electable := slices.DeleteFunc(slices.Clone(isr), func(m Member) bool {
			b, _ := records[BrokerKey(m.Broker)].(Broker)
			return !b.Holds(stream.Partition{}, m.Session)
		})
		if len(isr) < 2 || !slices.Equal(brokersOf(electable), c.best) || records[BlanketKey("east")] == nil {
			t.Errorf("%s: the records are %+v", name, records)
		}
	}
}

func TestRecoveryFindsReplicasThatHaveMoved(t *testing.T) {
	type ids = []stream.BrokerID
	clusters := []Cluster{recoveredClusters[0], {"west", ids{11, 12, 13, 14}}}
	moving := Placement{Placed: ids{14, 12, 13, 11}, Move: &Move{From: ids{11, 12, 13}, To: ids{14, 12, 13}}}
	// Only the new replica's copy of the metadata has the move, and only its log the last records.
	added := holding(HeldLog{Last: 5, End: 9})
	added.Backup.Revision, added.Backup.Partitions = 2, map[string]PartitionBackup{
		stream.Partition{}.String(): {Moved: map[string]Placement{"west": moving, "east": {Placed: ids{3, 4, 5}}}},
	}
	r, err := PlanRecovery("west", clusters, map[stream.BrokerID]Holdings{11: holding(HeldLog{Last: 5, End: 8}), 14: added})
	if err != nil || !slices.Equal(r.Copies[0].Best, ids{14}) || r.Copies[0].Sure() {
		t.Fatalf("got %+v, %v", r, err)
	}
	records := make(map[Key]any)
	for _, w := range r.Records(Era{Term: 102}) {
		records[w.Changes[0].Key] = w.Changes[0].Value
	}
	west, east := records[PartitionKey("west", stream.Partition{})].(Partition), records[TopicKey("t")].(*Topic).Replicas["east"][0]
	if !slices.Equal(west.Placed, moving.Placed) || west.Move == nil || !slices.Equal(east, ids{3, 4, 5}) {
		t.Errorf("west has %+v, and east is on %v", west, east)
	}
}

func TestRecoveryAmongThreeRegions(t *testing.T) {
	type ids = []stream.BrokerID
	clusters := append(slices.Clone(recoveredClusters), Cluster{"south", ids{21}}, Cluster{"north", ids{31}})
	topic := &Topic{
		Name: "t", MinInSync: 1, Mirroring: Mirroring{Protection: Sync, MaxStranded: 1},
		Replicas: map[string][][]stream.BrokerID{"east": {{1}}, "west": {{11}}, "south": {{21}}},
	}
	// South was added late, and missed term 2, which began with 4 of its 9 records.
	first := stream.Term(1).Epoch(1)
	logOf := func(end stream.Offset) stream.History {
		return stream.History{Epochs: []stream.EpochStart{{Epoch: first}}, End: end}
	}
	answer := func(log HeldLog) Holdings {
		h := holding(log)
		h.Backup.Topics, h.Backup.Reign.Regions = []*Topic{topic}, append(slices.Clone(eastAndWest), Region{Name: "north", Removed: true}, Region{Name: "south", Entry: 2})
		h.Backup.Partitions = map[string]PartitionBackup{stream.Partition{}.String(): {OutOfSync: []string{"south"}, Inherited: logOf(4), InheritedIn: 2}}
		return h
	}
	answers := map[stream.BrokerID]Holdings{
		11: answer(HeldLog{Last: stream.Term(2).Epoch(1), End: 5000}), 21: answer(HeldLog{Last: first, End: 9}), 31: answer(HeldLog{}),
	}
	if _, err := PlanRecovery("north", clusters, answers); !errors.Is(err, ErrNoStandby) {
		t.Errorf("a recovery to a region that was removed: %v", err)
	}
	r, err := PlanRecovery("south", clusters, answers)
	if err != nil || !r.Copies[0].Behind || !r.Copies[0].OutOfSync {
		t.Fatalf("got %+v, %v", r, err)
	}
	a := &aftermath{T: t, records: make(map[Key]Record)}
	for _, w := range r.Records(Era{Term: 102}) {
		a.apply(w)
	}
	a.apply(r.Crown(a.view(), Entry{}))
	v := a.view()
	if !slices.Equal(v.Standbys(), []string{"east", "west"}) || !v.Blanketed("east") || !v.Blanketed("west") || v.Blanketed("south") {
		t.Errorf("the records are %+v", a.records)
	}
	w, _ := Register(v, 21, 1, nil)
	a.apply(w)
	w, elected := Elect(v, v.Copy("south", topic, 0))
	if !elected || !a.apply(w) || v.Copy("south", topic, 0).Incarnation != 0 {
		t.Fatalf("south's election is %+v", w)
	}
	c := v.Copy("south", topic, 0)
	if got := Open(v, c, Log{History: logOf(9)}); got.Cut != (Cut{To: 4, SetAside: true}) {
		t.Errorf("with what term 2 contested, south opens with %+v", got)
	}
	if got := Open(v, c, Log{History: logOf(4)}); got.GapTo < 5000+2*UnknownGap {
		t.Errorf("south opens with %+v, and west has 5000 records", got)
	}
}

func TestOnlyALogFromBeforeARecoveryThatLackedItIsOrphaned(t *testing.T) {
	r, err := PlanRecovery("west", recoveredClusters, map[stream.BrokerID]Holdings{11: holding(HeldLog{})})
	if err != nil {
		t.Fatal(err)
	}
	a := &aftermath{T: t, records: make(map[Key]Record)}
	for _, w := range r.Records(Era{Term: 102}) {
		a.apply(w)
	}
	a.apply(r.Crown(a.view(), Entry{}))
	grown := *recoveredTopic
	grown.Former = Former{Term: 102, Partitions: 1}
	grown.Replicas = map[string][][]stream.BrokerID{"east": {{1, 2, 3}, {1, 2, 3}}, "west": {{11, 12, 13}, {11, 12, 13}}}
	writtenIn := func(term stream.Term) stream.History {
		return stream.History{Epochs: []stream.EpochStart{{Epoch: term.Epoch(1)}}, End: 9}
	}
	for _, when := range []string{"in the recovery's term", "after a promotion"} {
		v := a.view()
		known, added, inUse := Orphaned(v, &grown, 0, writtenIn(2)), Orphaned(v, &grown, 1, writtenIn(2)), Orphaned(v, &grown, 1, writtenIn(102))
		if known || !added || inUse || !Orphaned(v, nil, 0, writtenIn(2)) {
			t.Errorf("%s: the known partition %v, the one that was added again %v, and its new log %v", when, known, added, inUse)
		}
		a.put(ReignKey, v.Reign().succeeded(103, "east"))
	}
}

func TestRecoveryKeepsLineagesApart(t *testing.T) {
	one, other := Era{Term: 101, ID: "a"}, Era{Term: 101, ID: "b"}
	r, err := PlanRecovery("west", recoveredClusters, map[stream.BrokerID]Holdings{
		11: holding(HeldLog{}), 12: holding(HeldLog{}, one), 13: holding(HeldLog{Last: stream.Term(150).Epoch(1), End: 9}, other),
	})
	if err != nil || r.Source != 12 || !slices.Equal(r.Absent, []stream.BrokerID{13}) {
		t.Fatalf("got %+v, %v", r, err)
	}
	for latest, want := range map[stream.Term]stream.Term{0: 250, 300: 301, stream.MaxTerm: 0} {
		if got, err := r.FirstTerm(Era{Term: latest}); got != want || errors.Is(err, ErrLastTerm) != (want == 0) {
			t.Errorf("after an era of term %d comes %d, %v", latest, got, err)
		}
	}
}
