package history

import (
	"reflect"
	"slices"
	"testing"
)

// salvaged is clean, but for a promotion that left a gap from offset 2 to 100 of partition 0. Values 2
// and 3 were acknowledged and salvaged, and value 4 was read, but sent again. The group read them all.
func salvaged() *History {
	h := clean()
	h.MayStrand, h.Final.Salvaged = true, []Record{at(0, 2, 2), at(0, 3, 3)}
	h.Final.Log, h.Reads = without(h.Final.Log, 2, 3, 4, 5), without(h.Reads, 5)
	for v := Value(4); v <= 5; v++ {
		h.Sends[v].Offset = 96 + int64(v)
		h.land(Record{Position: h.Sends[v].Position, Value: v})
	}
	return h
}

func TestStrandedRecordsMustBeSalvagedExactlyOnce(t *testing.T) {
	one := func(kind Kind, offset int64) Anomaly { return found(kind, 1, Range{First: offset, Last: offset}) }
	for name, c := range map[string]struct {
		spoil func(h *History)
		want  []Anomaly
	}{
		"all is well": {func(*History) {}, nil},
		"one that was never acknowledged is salvaged too": {func(h *History) { h.timeOut(3) }, nil},
		"one is not salvaged": {
			func(h *History) { h.Final.Salvaged = without(h.Final.Salvaged, 3) }, []Anomaly{one(Lost, 3), one(Gone, 3)},
		},
		"a copy names another origin": {func(h *History) { h.Final.Salvaged[1].Offset = 9 }, []Anomaly{one(Lost, 3), one(Gone, 3)}},
		"a copy is garbled": {
			func(h *History) { h.Final.Salvaged[1].Value = Garbled }, []Anomaly{one(Lost, 3), one(Gone, 3), one(Phantom, 3)},
		},
		"one is salvaged twice": {func(h *History) { h.Final.Salvaged = append(h.Final.Salvaged, at(0, 3, 3)) }, []Anomaly{one(Duplicated, 3)}},
		"one that was resent is salvaged": {
			func(h *History) { h.Final.Salvaged = append(h.Final.Salvaged, at(0, 4, 4)) }, []Anomaly{one(Duplicated, 4)},
		},
		"the copies are out of order": {func(h *History) { slices.Reverse(h.Final.Salvaged) }, []Anomaly{one(Reordered, 2)}},
		"a stranded offset is used again": {func(h *History) {
			h.Sends = append(h.Sends, Send{Call: Call{Sent: 90, Done: 95}})
			h.Final.Log, h.Reads = slices.Insert(h.Final.Log, 2, at(0, 3, 8)), append(h.Reads, at(0, 3, 8))
		}, []Anomaly{one(Conflict, 3)}},
		"the group passes over the first record after the gap": {
			func(h *History) { h.Reads = slices.DeleteFunc(h.Reads, func(r Record) bool { return r.Offset == 100 }) }, []Anomaly{one(Skipped, 100)},
		},
		"nothing was to be stranded": {
			func(h *History) { h.MayStrand = false }, []Anomaly{found(Lost, 2, Range{First: 2, Last: 3}), found(Gone, 3, Range{First: 2, Last: 4})},
		},
	} {
		h := salvaged()
		c.spoil(h)
		if got := Check(h).Anomalies; len(got)+len(c.want) > 0 && !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	if got := Check(salvaged()).Salvaged; got != 2 {
		t.Errorf("%d records count as salvaged, want 2", got)
	}
}
