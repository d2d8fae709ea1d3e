package stream

import (
	"testing"

	"pgregory.net/rapid"
)

// historyOf takes the epoch of each record.
func historyOf(log []Epoch) History {
	h := History{End: Offset(len(log))}
	for o, e := range log {
		if e != h.Last() {
			h.Epochs = append(h.Epochs, EpochStart{Epoch: e, Start: Offset(o)})
		}
	}
	return h
}

// Each new leader takes some prefix of an earlier leader's log, and writes on under its own epoch.
func drawLogs(t *rapid.T) (a, b []Epoch) {
	logs := [][]Epoch{nil}
	prefix := func() []Epoch {
		log := rapid.SampledFrom(logs).Draw(t, "log")
		n := rapid.IntRange(0, len(log)).Draw(t, "prefix")
		return log[:n:n]
	}
	for epoch := range Epoch(rapid.IntRange(0, 8).Draw(t, "leaders")) {
		log := prefix()
		for range rapid.IntRange(0, 3).Draw(t, "records") {
			log = append(log, 2*epoch)
		}
		logs = append(logs, log)
	}
	return prefix(), prefix()
}

func TestHistoryAgreesWithARecordByRecordComparison(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := drawLogs(t)
		same := 0
		for same < min(len(a), len(b)) && a[same] == b[same] {
			same++
		}
		if got := historyOf(a).Shared(historyOf(b)); got != Offset(same) {
			t.Fatalf("%v and %v share %d, want %d", a, b, got, same)
		}

		asked := Epoch(rapid.IntRange(0, 17).Draw(t, "asked"))
		wantEpoch, wantEnd := asked, Offset(0)
		for o, e := range a {
			if e <= asked {
				wantEpoch, wantEnd = e, Offset(o+1)
			}
			if got := historyOf(a).At(Offset(o)); got != e {
				t.Fatalf("%v has epoch %d at %d", a, got, o)
			}
		}
		if epoch, end := historyOf(a).EndOf(asked); epoch != wantEpoch || end != wantEnd {
			t.Fatalf("in %v epoch %d ends as %d at %d, want %d at %d", a, asked, epoch, end, wantEpoch, wantEnd)
		}
	})
}

func TestEveryEpochOfATermIsBelowTheNextTerms(t *testing.T) {
	for term := Term(1); term < MaxTerm; term++ {
		last, next := term.Epoch(MaxElections), (term + 1).Epoch(0)
		if last <= 0 || last >= next || last.Term() != term || next.Term() != term+1 {
			t.Fatalf("term %d ends at epoch %d, and the next begins at %d", term, last, next)
		}
	}
}

func TestPartitionNames(t *testing.T) {
	p := Partition{Topic: TopicID{0: 0xAB, 15: 1}, Index: 42}
	if got, err := ParsePartition(p.String()); got != p || err != nil {
		t.Errorf("%s reads back as %s, %v", p, got, err)
	}
	for _, name := range []string{"", "aside", p.Topic.String(), p.Topic.String() + "--1", p.Topic.String() + "00-1", "zz" + p.String()[2:]} {
		if _, err := ParsePartition(name); err == nil {
			t.Errorf("%q passes as a partition", name)
		}
	}
}
