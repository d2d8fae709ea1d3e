package forward

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
)

func frameOf(t testing.TB, ended []RunID, batches ...Batch) []byte {
	var f Frame
	f.Begin(ended)
	for i := range batches {
		f.Add(&batches[i])
	}
	var out bytes.Buffer
	if n, err := f.WriteTo(&out); err != nil || int(n) != f.Len() {
		t.Fatalf("wrote %d bytes of %d: %v", n, f.Len(), err)
	}
	return out.Bytes()
}

func parsed(data []byte) (ended []RunID, batches []Batch, err error) {
	err = ParseFrame(data, func(id RunID) { ended = append(ended, id) }, func(b Batch) error {
		batches = append(batches, b)
		return nil
	})
	return ended, batches, err
}

var (
	someone = Sender{Caller{"User:a", trust.Reader, "h"}, "c", new("x"), 9, -1}
	small   = Batch{ID: 1, Run: 2, First: true, TimeoutMillis: 3, Sender: someone.Encode(), Topic: "t", Partition: 4, Records: []byte("r")}
	refusal = Ack{ID: 1, Fate: Refused, InTurn: true, Code: 7, Message: new("m"), Base: 2, LogStart: 3, AppendTime: -1, Throttle: time.Second}
)

// A change of these bytes needs a new version of the link.
func TestBatchesOnTheWire(t *testing.T) {
	const frame = "00000001" + "0000000000000005" + "0000000000000001" + "0000000000000002" + "0100" + "00000003" +
		"00000012" + "07557365723a61010268026302780009ffff" + "000174" + "00000004" + "0000000172"
	const acks = "0000000000000001" + "0101" + "0007" + "00016d" + "0000000000000002" + "0000000000000003" + "ffffffffffffffff" + "000000003b9aca00"
	if got := hex.EncodeToString(frameOf(t, []RunID{5}, small)); got != frame {
		t.Errorf("the frame is %s", got)
	}
	if got := hex.EncodeToString(refusal.AppendTo(nil)); got != acks {
		t.Errorf("the ack is %s", got)
	}
}

func TestBatchesArriveAsSent(t *testing.T) {
	large := small
	large.Topic, large.InTurn, large.Records = "other", true, bytes.Repeat([]byte{7}, LargeBytes)
	sent := []Batch{large, small, large, large, small}
	data := frameOf(t, []RunID{8, 9}, sent...)
	if ended, got, err := parsed(data); err != nil || !reflect.DeepEqual(got, sent) || !reflect.DeepEqual(ended, []RunID{8, 9}) {
		t.Errorf("the frame came back changed: %v", err)
	}
	if _, got, err := parsed(data[:len(data)-1]); !errors.Is(err, ErrMalformed) || len(got) != len(sent)-1 {
		t.Errorf("a frame that is cut short gives %d batches and %v", len(got), err)
	}
	if got, err := ParseSender(small.Sender); err != nil || !reflect.DeepEqual(got, someone) {
		t.Errorf("the sender is %+v, %v", got, err)
	}
	if got, err := ParseAcks(nil, refusal.AppendTo(new(Ack).AppendTo(nil))); err != nil || !reflect.DeepEqual(got, []Ack{{}, refusal}) {
		t.Errorf("the acks are %+v, %v", got, err)
	}
	if _, err := ParseAcks(nil, (&Ack{Fate: Refused}).AppendTo(nil)); err == nil {
		t.Error("a refusal with no code would pass for an ack")
	}
}

// What parses must come back the same from its own encoding.
func FuzzBatches(f *testing.F) {
	f.Add(frameOf(f, []RunID{5}, small, small))
	f.Add(small.Sender)
	f.Add(refusal.AppendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if ended, batches, err := parsed(data); err == nil {
			endedAgain, again, err := parsed(frameOf(t, ended, batches...))
			if err != nil || !reflect.DeepEqual(ended, endedAgain) || !reflect.DeepEqual(batches, again) {
				t.Errorf("%+v came back as %+v, %v", batches, again, err)
			}
		}
		if s, err := ParseSender(data); err == nil {
			if again, err := ParseSender(s.Encode()); err != nil || !reflect.DeepEqual(s, again) {
				t.Errorf("%+v came back as %+v, %v", s, again, err)
			}
		}
		if acks, err := ParseAcks(nil, data); err == nil {
			var encoded []byte
			for _, a := range acks {
				encoded = a.AppendTo(encoded)
			}
			if again, err := ParseAcks(nil, encoded); err != nil || !reflect.DeepEqual(acks, again) {
				t.Errorf("%+v came back as %+v, %v", acks, again, err)
			}
		}
	})
}
