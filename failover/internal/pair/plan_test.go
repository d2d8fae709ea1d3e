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
