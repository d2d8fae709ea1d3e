package stranded

import (
	"math"
	"reflect"
	"testing"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

func FuzzACopyGivesBackItsRecord(f *testing.F) {
	f.Add([]byte("key"), "holdfast.origin.offset", "x", int64(1<<40), int64(-1), int32(5))
	f.Add([]byte{}, "", "", int64(0), int64(1<<55), int32(math.MaxInt32))
	f.Fuzz(func(t *testing.T, key []byte, header, value string, offset, id int64, sequence int32) {
		r := Record{
			Record: batch.Record{Offset: stream.Offset(offset), Key: key, Headers: batch.Headers{}.With(header, value)},
			Topic:  "orders", Index: 3, Epoch: 9, Region: "east", Sender: Producer{ID: -1},
		}
		if id >= 0 {
			r.Sender, r.Sequence = Producer{ID: id, Epoch: 2}, sequence
		}
		err := batch.Records(batch.Build(r.AsCopy(), r.Record), func(c batch.Record) error {
			if got, ok := OriginOf(c); ok != (c.Offset == 0) || (ok && !reflect.DeepEqual(got, r)) {
				t.Errorf("record %d gives %+v, %t; the original is %+v", c.Offset, got, ok, r)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}
