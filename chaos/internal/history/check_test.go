package history

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	groupSlot = Slot{Group: "readers", Partition: 0}
	sideSlot  = Slot{Group: "side", Partition: 1}
)

func at(partition int32, offset int64, value Value) Record {
	return Record{Position: Position{Partition: partition, Offset: offset}, Value: value}
}

func acked(sent, done time.Duration) Call { return Call{Sent: sent, Done: done, Acked: true} }

// clean has values 0 to 5 of key 0 at offsets 0 to 5 of partition 0, and values 6 and 7 of key 1 at
// offsets 0 and 1 of partition 1. The group read them all.
func clean() *History {
	h := &History{Partitions: 2, Group: groupSlot.Group}
	for v := range 8 {
		r := at(int32(v/6), int64(v%6), Value(v))
		h.Sends = append(h.Sends, Send{Call: acked(time.Duration(10*v+10), time.Duration(10*v+15)), Key: int32(v / 6), Position: r.Position})
		h.Reads = append(h.Reads, r)
	}
	h.Commits = []Commit{
		{Call: acked(10, 20), Slot: sideSlot, Offset: 1},
		{Call: acked(30, 40), Slot: sideSlot, Offset: 2},
		{Call: acked(50, 60), Slot: groupSlot, Offset: 3},
	}
	h.Final = Final{
		Log:     slices.Clone(h.Reads),
		Whole:   map[int32]bool{0: true, 1: true},
		Offsets: map[Slot]int64{sideSlot: 2, groupSlot: 3},
	}
	return h
}

func without(records []Record, values ...Value) []Record {
	return slices.DeleteFunc(records, func(r Record) bool { return slices.Contains(values, r.Value) })
}

// land puts a record in the final log, and has the group read it.
func (h *History) land(r Record) {
	h.Final.Log, h.Reads = append(h.Final.Log, r), append(h.Reads, r)
}

// drop removes values as if neither the log nor the group had ever had them.
func (h *History) drop(values ...Value) {
	h.Final.Log, h.Reads = without(h.Final.Log, values...), without(h.Reads, values...)
}

func (h *History) timeOut(v Value) {
	h.Sends[v].Acked, h.Sends[v].Offset = false, 0
}

func found(kind Kind, count int, ranges ...Range) Anomaly {
	return Anomaly{Kind: kind, Count: count, Ranges: ranges}
}

func wrong(kind Kind, slot Slot, acked, found int64) []Anomaly {
	return []Anomaly{{Kind: kind, Count: 1, Slots: []WrongSlot{{Slot: slot, Acked: acked, Found: found}}}}
}

func TestCheck(t *testing.T) {
	complaint := Complaint{Client: "member-0", Text: "lost records", First: 30, Times: 2}
	caught := map[Kind]bool{}
	for _, c := range []struct {
		name   string
		change func(*History)
		want   []Anomaly
	}{
		{"nothing wrong", func(*History) {}, nil},
		{"a timed-out write that landed", func(h *History) { h.timeOut(2) }, nil},
		{"a timed-out write that did not land", func(h *History) { h.timeOut(5); h.drop(5) }, nil},
		{"a timed-out write that landed late", func(h *History) { h.timeOut(2); h.drop(2); h.land(at(0, 6, 2)) }, nil},
		{"a timed-out write that landed after the group stopped", func(h *History) { h.timeOut(5); h.Reads = without(h.Reads, 5) }, nil},
		{"the group read records twice", func(h *History) { h.Reads = append(h.Reads, h.Reads[2:]...) }, nil},
		{"a timed-out commit that landed", func(h *History) {
			h.Commits = append(h.Commits, Commit{Call: Call{Sent: 70}, Slot: sideSlot, Offset: 3})
			h.Final.Offsets[sideSlot] = 3
		}, nil},
		{"a timed-out commit that did not land", func(h *History) {
			h.Commits = append(h.Commits, Commit{Call: Call{Sent: 70}, Slot: sideSlot, Offset: 3})
		}, nil},
		{"concurrent commits, of which the first was applied last", func(h *History) {
			h.Commits[0].Done, h.Final.Offsets[sideSlot] = 35, 1
		}, nil},
		{"a timed-out commit that landed after a later one", func(h *History) {
			h.Commits[0].Acked, h.Final.Offsets[sideSlot] = false, 1
		}, nil},
		{"a retried commit whose first copy landed after a later one", func(h *History) {
			h.Commits[0].Stray, h.Final.Offsets[sideSlot] = true, 1
		}, nil},
		{"a slot whose only commit timed out and landed", func(h *History) { h.Commits[2].Acked = false }, nil},
		{"a slot whose only commit timed out and did not land", func(h *History) {
			h.Commits[2].Acked, h.Final.Offsets[groupSlot] = false, NoOffset
		}, nil},
		{"a slot with no acknowledged commit that could not be read", func(h *History) {
			h.Commits[2].Acked = false
			delete(h.Final.Offsets, groupSlot)
		}, nil},
		{"a member whose session had expired committed a lower offset", func(h *History) {
			h.Commits = append(h.Commits, Commit{Call: acked(70, 80), Slot: groupSlot, Offset: 2})
			h.Final.Offsets[groupSlot] = 2
		}, nil},
		{"a new member read ahead of the old one's last records", func(h *History) { slices.Reverse(h.Reads) }, nil},
		{"a final read that stopped short of timed-out writes only", func(h *History) {
			h.timeOut(5)
			h.Final.Log, h.Final.Whole[0] = without(h.Final.Log, 5), false
		}, nil},

		{"a lost tail", func(h *History) { h.drop(4, 5, 7) },
			[]Anomaly{found(Lost, 3, Range{0, 4, 5}, Range{1, 1, 1})}},
		{"holes", func(h *History) { h.drop(1, 3, 4) },
			[]Anomaly{found(Lost, 3, Range{0, 1, 1}, Range{0, 3, 4})}},
		{"an emptied partition", func(h *History) { h.drop(6, 7) },
			[]Anomaly{found(Lost, 2, Range{1, 0, 1})}},
		{"a record that moved", func(h *History) { h.drop(5); h.land(at(0, 6, 5)) },
			[]Anomaly{found(Lost, 1, Range{0, 5, 5})}},
		{"a final read that stopped short", func(h *History) {
			h.Final.Log, h.Final.Whole[0] = without(h.Final.Log, 4, 5), false
			h.drop(1)
		}, []Anomaly{found(Lost, 1, Range{0, 1, 1}), found(Unreadable, 2, Range{0, 4, 5})}},
		{"a retry that was written again", func(h *History) { h.land(at(0, 6, 3)) },
			[]Anomaly{found(Duplicated, 1, Range{0, 6, 6})}},
		{"a timed-out write that landed twice", func(h *History) { h.timeOut(3); h.land(at(0, 6, 3)) },
			[]Anomaly{found(Duplicated, 1, Range{0, 6, 6})}},
		{"two records of a key swapped", func(h *History) {
			h.drop(6, 7)
			h.Sends[6].Offset, h.Sends[7].Offset = 1, 0
			h.land(at(1, 0, 7))
			h.land(at(1, 1, 6))
		}, []Anomaly{found(Reordered, 1, Range{1, 1, 1}), found(Backwards, 1, Range{1, 0, 0})}},
		{"two records of a producer swapped", func(h *History) {
			h.drop(6, 7)
			h.Sends[6].Offset, h.Sends[7].Offset, h.Sends[7].Key = 1, 0, 2
			h.land(at(1, 0, 7))
			h.land(at(1, 1, 6))
		}, []Anomaly{found(Backwards, 1, Range{1, 0, 0})}},
		{"two records of different producers swapped", func(h *History) {
			h.Sends[7].Producer = 1
			h.drop(6, 7)
			h.Sends[6].Offset, h.Sends[7].Offset, h.Sends[7].Key = 1, 0, 2
			h.land(at(1, 0, 7))
			h.land(at(1, 1, 6))
		}, nil},
		{"an offset acknowledged twice", func(h *History) { h.drop(4, 5); h.Sends[5].Offset = 4; h.land(at(0, 4, 5)) },
			[]Anomaly{found(Lost, 1, Range{0, 4, 4}), found(Conflict, 1, Range{0, 4, 4})}},
		{"a record read and then gone", func(h *History) { h.timeOut(5); h.Final.Log = without(h.Final.Log, 5) },
			[]Anomaly{found(Gone, 1, Range{0, 5, 5})}},
		{"a record read and then replaced", func(h *History) {
			h.timeOut(4)
			h.drop(4, 5)
			h.Reads, h.Sends[5].Offset = append(h.Reads, at(0, 4, 4)), 4
			h.land(at(0, 4, 5))
		}, []Anomaly{found(Conflict, 1, Range{0, 4, 4}), found(Gone, 1, Range{0, 4, 4})}},
		{"the group jumped", func(h *History) { h.Reads = without(h.Reads, 3, 4) },
			[]Anomaly{found(Skipped, 2, Range{0, 3, 4})}},
		{"the group's offset passed what it read", func(h *History) { h.Reads = without(h.Reads, 2, 3, 4, 5) },
			[]Anomaly{found(Skipped, 1, Range{0, 2, 2}), found(Unseen, 3, Range{0, 3, 5})}},
		{"the group got stuck", func(h *History) { h.Reads = without(h.Reads, 6, 7) },
			[]Anomaly{found(Unseen, 2, Range{1, 0, 1})}},
		{"records that nobody sent", func(h *History) { h.land(at(1, 2, Garbled)); h.land(at(1, 3, 99)) },
			[]Anomaly{found(Phantom, 2, Range{1, 2, 3})}},
		{"a record whose bytes changed on disk", func(h *History) { h.Final.Log[7].Value = Garbled }, []Anomaly{
			found(Lost, 1, Range{1, 1, 1}), found(Conflict, 1, Range{1, 1, 1}), found(Gone, 1, Range{1, 1, 1}), found(Phantom, 1, Range{1, 1, 1}),
		}},
		{"a changed record that was served once", func(h *History) { h.Reads = append(h.Reads, at(1, 1, Garbled)) }, []Anomaly{
			found(Conflict, 1, Range{1, 1, 1}), found(Gone, 1, Range{1, 1, 1}), found(Phantom, 1, Range{1, 1, 1}),
		}},
		{"an offset acknowledged twice, and then lost", func(h *History) { h.drop(4, 5); h.Sends[5].Offset = 4 },
			[]Anomaly{found(Lost, 1, Range{0, 4, 4}), found(Conflict, 1, Range{0, 4, 4})}},
		{"a producer that was never served again", func(h *History) { h.timeOut(7); h.drop(7); h.Sends[7].Done = 0 },
			[]Anomaly{{Kind: Stalled, Count: 1, Waiting: []Waiting{{Partition: 1, Records: 1}}}}},
		{"a client that complained", func(h *History) { h.Complaints = []Complaint{complaint} },
			[]Anomaly{{Kind: ClientError, Count: 1, Complaints: []Complaint{complaint}}}},

		{"a retried commit that was lost", func(h *History) { h.Commits[1].Stray, h.Final.Offsets[sideSlot] = true, 1 }, wrong(CommitLost, sideSlot, 2, 1)},
		{"an offset in a slot that nobody wrote", func(h *History) { h.Final.Offsets[Slot{"side", 0}] = 0 }, wrong(CommitPhantom, Slot{"side", 0}, NoOffset, 0)},
		{"a commit rolled back", func(h *History) { h.Final.Offsets[sideSlot] = 1 }, wrong(CommitLost, sideSlot, 2, 1)},
		{"a slot emptied", func(h *History) { h.Final.Offsets[sideSlot] = NoOffset }, wrong(CommitLost, sideSlot, 2, NoOffset)},
		{"an offset that nobody committed", func(h *History) { h.Final.Offsets[groupSlot] = 4 }, wrong(CommitLost, groupSlot, 3, 4)},
		{"a slot that could not be read", func(h *History) { delete(h.Final.Offsets, sideSlot) }, wrong(CommitUnreadable, sideSlot, 2, NoOffset)},
	} {
		for _, a := range c.want {
			caught[a.Kind] = true
		}
		t.Run(c.name, func(t *testing.T) {
			h := clean()
			c.change(h)
			if got := Check(h).Anomalies; len(got)+len(c.want) > 0 && !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %v\nwant %v", got, c.want)
			}
		})
	}
	for _, kind := range Kinds() {
		if !caught[kind] || kind.Meaning() == "" {
			t.Errorf("%s needs a history that shows it, and a meaning", kind)
		}
	}
	if len(caught) != len(Kinds()) {
		t.Errorf("the checker finds %v, but lists %v", caught, Kinds())
	}
}

func TestVerdictCountsAndNames(t *testing.T) {
	h := clean()
	h.timeOut(0)
	h.drop(4, 5, 7)
	v := Check(h)
	if v.Acked != 7 || v.Unacked != 1 || v.CommitsAcked != 3 || v.Count(Lost) != 3 || v.Count(Duplicated) != 0 {
		t.Errorf("verdict is %+v", v)
	}
	if text := v.Anomalies[0].String(); !strings.HasSuffix(text, "partition 0 offsets 4-5, partition 1 offset 1") {
		t.Errorf("the lost offsets are not named in %q", text)
	}
}

func TestRecoveryCountsOnlyWhatWasSentAfterwards(t *testing.T) {
	h := clean()
	for moment, want := range map[time.Duration]Recovery{
		0:  {Produced: 75, Committed: 60},
		49: {Produced: 75, Committed: 60},
		// The group's commit was acknowledged after this moment, but sent before it.
		55: {Produced: 75},
		62: {Silent: []int32{0}, Produced: 75},
	} {
		got := h.RecoveryAfter(moment)
		if !reflect.DeepEqual(got, want) || got.Complete() != (moment < 50) {
			t.Errorf("after %d: got %+v, want %+v", moment, got, want)
		}
	}
	h.timeOut(6)
	if got := h.RecoveryAfter(0).Produced; got != 85 {
		t.Errorf("a failed send counted as service: recovered at %d", got)
	}
}

func TestSendsAt(t *testing.T) {
	if acked, inFlight := clean().SendsAt(32); acked != 2 || inFlight != 1 {
		t.Errorf("got %d acknowledged and %d in flight, want 2 and 1", acked, inFlight)
	}
}

func TestEncodeWritesEverything(t *testing.T) {
	var out bytes.Buffer
	if err := clean().Encode(&out); err != nil {
		t.Fatal(err)
	}
	got := map[string]int{}
	for line := range strings.Lines(out.String()) {
		var object map[string]map[string]any
		if err := json.Unmarshal([]byte(line), &object); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		for kind := range object {
			got[kind]++
		}
	}
	want := map[string]int{"history": 1, "send": 8, "read": 8, "commit": 3, "final_record": 8, "final_offset": 2}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got lines %v, want %v", got, want)
	}
}
