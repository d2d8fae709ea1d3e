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

func TestSideSlotsAreNeverReused(t *testing.T) {
	seen := map[history.Slot]bool{}
	for n := range 10_000 {
		slot := asideSlot(n)
		if seen[slot] || slot.Partition >= partitions || slot.Group == group {
			t.Fatalf("slot %d is %+v", n, slot)
		}
		seen[slot] = true
	}
}
