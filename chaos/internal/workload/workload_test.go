package workload

import (
	"testing"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

func TestAnyChangeToARecordIsNoticed(t *testing.T) {
	r := encode(17, 123456)
	if got := decode(r).Value; got != 123456 {
		t.Fatalf("decoded %d", got)
	}
	for _, field := range [][]byte{r.Key, r.Value} {
		for i := range field {
			field[i] ^= 1
			if got := decode(r).Value; got != history.Garbled {
				t.Errorf("%q %q decoded as %d", r.Key, r.Value, got)
			}
			field[i] ^= 1
		}
	}
}

func TestEverySideCommitIsTheLastOfSomeSlot(t *testing.T) {
	const requests = 20_000 // more than a committer makes in ten minutes
	type request struct{ committer, n int }
	last := map[history.Slot]request{}
	for n := range requests {
		for committer := range committers {
			name, offsets := asideCommit(committer, n)
			for p := range offsets {
				if p >= partitions || name == DefaultTopic {
					t.Fatalf("request %d commits to %s, partition %d", n, name, p)
				}
				last[history.Slot{Group: name, Partition: p}] = request{committer, n}
			}
		}
	}
	traced := map[request]bool{}
	for _, r := range last {
		traced[r] = true
	}
	if len(traced) != requests*committers {
		t.Errorf("only %d of %d requests could be seen to be lost", len(traced), requests*committers)
	}
}
