package decide

import (
	"testing"

	"github.com/holdfast/holdfast/internal/stream"
)

// These tests follow a partition from a view, through its backup and a recovery, to its opening.

func historyOf(runs ...stream.Run) (h stream.History) {
	for _, r := range runs {
		h.Epochs, h.End = append(h.Epochs, stream.EpochStart{Epoch: r.Epoch, Start: r.From}), r.To
	}
	return h
}

// answer is that of a broker which has seen the view, and has the log.
func (a *aftermath) answer(log stream.History) Holdings {
	backup, err := BackUp(a.view())
	if err != nil {
		a.Fatal(err)
	}
	backup.Others = nil // Only a real store decodes them again.
	return Holdings{Backup: backup, Disk: 1, Logs: map[string]HeldLog{a.id().String(): {Last: log.Last(), End: log.End}}}
}

// recoverTo replaces all the records, as a recovery does.
func (a *aftermath) recoverTo(target string, answers map[stream.BrokerID]Holdings) {
	r, err := PlanRecovery(target, []Cluster{{"east", []stream.BrokerID{1, 2, 3}}, {"west", []stream.BrokerID{4, 5, 6}}}, answers)
	if err != nil {
		a.Fatal(err)
	}
	term, err := r.FirstTerm(Era{})
	if err != nil {
		a.Fatal(err)
	}
	clear(a.records)
	for _, w := range r.Records(Era{Term: term, ID: target}) {
		a.apply(w)
	}
	if !a.apply(r.Crown(a.view(), Entry{})) {
		a.Fatal("the recovery did not land")
	}
}

func (a *aftermath) open(log stream.History) Opening {
	v := a.view()
	return Open(v, v.Copy(v.Reign().Active, a.topic, 0), Log{History: log})
}

func TestARecoveryGivesUpWhatALaterTermContests(t *testing.T) {
	// Term 2 inherited 50 records, and may have acknowledged others from there on.
	inherited, longer := historyOf(runOf(1, 1, 0, 50)), historyOf(runOf(1, 1, 0, 60))
	for name, c := range map[string]struct {
		target   string
		broker   stream.BrokerID
		admitted bool
		log      stream.History
		cut      bool
	}{
		"the deposed cluster's tail":                 {"east", 1, false, longer, true},
		"a tail of an epoch that was not inherited":  {"east", 1, false, historyOf(runOf(1, 1, 0, 50), runOf(1, 2, 50, 51)), true},
		"a stale replica of a standby that is in":    {"east", 1, true, longer, true},
		"a stale replica of the active":              {"west", 4, false, longer, true},
		"the same, while its standby is in":          {"west", 4, true, longer, true},
		"just what was inherited":                    {"east", 1, true, inherited, false},
		"a part of it":                               {"east", 1, false, historyOf(runOf(1, 1, 0, 40)), false},
		"what was inherited, and the term's own too": {"east", 1, true, historyOf(runOf(1, 1, 0, 50), runOf(2, 0, 50, 70)), false},
	} {
		a := newAftermath(t)
		a.put(PartitionKey("west", a.id()), Partition{Reserved: 1000, Inherited: inherited, InheritedIn: 2})
		if c.admitted {
			delete(a.records, ExceptionKey("east", a.id()))
		}
		// The second recovery comes before any leader has acted on the first.
		for round := range 2 {
			a.recoverTo(c.target, map[stream.BrokerID]Holdings{c.broker: a.answer(c.log)})
			got := a.open(c.log)
			if got.Cut.SetAside != c.cut || (c.cut && got.Cut.To != 50) || (!c.cut && got.GapTo < UnknownGap) {
				t.Errorf("%s, recovery %d: got %+v", name, round+1, got)
			}
		}
	}
}

func TestARecoveryResumesAboveAGapThatItNeverHeardOf(t *testing.T) {
	const written = 1 << 30
	log := historyOf(runOf(1, 1, 0, 50))
	a := newAftermath(t)
	a.put(ReignKey, Reign{Term: 1, Active: "east", Regions: eastAndWest})
	cutOff := a.answer(log)

	// West is forced to take over with a copy that it had lost, so it knows no bound.
	a.put(PartitionKey("west", a.id()), Partition{Incarnation: 1})
	a.promote("west", "east", LossOutOfSync)
	resumed := a.open(stream.History{}).GapTo
	if resumed < UnknownGap {
		t.Fatalf("west resumed at %d", resumed)
	}

	a.recoverTo("east", map[stream.BrokerID]Holdings{1: cutOff})
	if got := a.open(log).GapTo; got < resumed+written {
		t.Errorf("east resumes at %d, and west has used the offsets from %d", got, resumed)
	}
}

func TestARecoveryResumesAboveAnotherThatAnswers(t *testing.T) {
	log := historyOf(runOf(1, 1, 0, 50))
	recovered := func(target string, broker stream.BrokerID) *aftermath {
		a := newAftermath(t)
		a.recoverTo(target, map[stream.BrokerID]Holdings{broker: a.answer(log)})
		return a
	}
	for name, c := range map[string]struct{ end, reserved stream.Offset }{
		"its log":         {9 * UnknownGap, 0},
		"its reservation": {60, 9 * UnknownGap},
	} {
		east, west := recovered("east", 1), recovered("west", 4)
		west.put(PartitionKey("west", west.id()), Partition{Reserved: c.reserved})
		east.recoverTo("east", map[stream.BrokerID]Holdings{1: east.answer(log), 4: west.answer(historyOf(runOf(102, 0, 0, c.end)))})
		if got := east.open(log).GapTo; got <= 9*UnknownGap {
			t.Errorf("east resumes at %d, within %s", got, name)
		}
	}
}
