package pair

import (
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
)

func TestAFailoverNamesThePartitionsWhoseLossItCannotCount(t *testing.T) {
	f := move.Flow{Sight: move.Sight{Source: new(move.Side), Target: &move.Side{Ledger: new(ledger.Ledger)}}}
	for i, cause := range []ledger.Cause{ledger.Unreadable, ledger.Shrunk, ledger.Recreated} {
		f.Partitions = append(f.Partitions, move.Progress{
			Partition: kafka.Partition{Topic: string(cause), Index: int32(i)}, Head: &ledger.Head{Fault: &ledger.Fault{Cause: cause}},
		})
	}
	var plan Plan
	plan.move.AcceptDataLoss = true
	if err := plan.failover(f); err != nil {
		t.Fatal(err)
	}
	warnings := strings.Join(plan.Warnings, "\n")
	for i, want := range []bool{false, true, true} {
		if p := f.Partitions[i].Partition; strings.Contains(warnings, p.String()) != want {
			t.Errorf("%s named: want %t, in %q", p, want, warnings)
		}
	}
}

func TestStatusGivesNoExactLossBesideADoubtfulPartition(t *testing.T) {
	target := &move.Side{Ledger: &ledger.Ledger{Cluster: new(kafka.Cluster)}}
	f := move.Flow{Sight: move.Sight{Target: target}, Partitions: []move.Progress{{Head: &ledger.Head{Fault: &ledger.Fault{Cause: ledger.Shrunk}}}}}
	j := judge{s: &Status{Mirror: []Flow{{Records: new(int64), Faulted: 1}}}}
	if j.readiness(f); j.s.WouldLose.Records != nil {
		t.Errorf("a failover would lose exactly %d records", *j.s.WouldLose.Records)
	}
}
