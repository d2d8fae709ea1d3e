package holds

import (
	"errors"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
)

func TestHolds(t *testing.T) {
	of := func(producer int64, epoch int16, sequence int32) batch.Header {
		return batch.Header{ProducerID: producer, ProducerEpoch: epoch, BaseSequence: sequence, Records: 10}
	}
	for name, c := range map[string]struct {
		refused, next batch.Header
		index         int32
		held          bool
	}{
		"the successor":           {refused: of(1, 0, 0), next: of(1, 0, 10), held: true},
		"the successor, wrapped":  {refused: of(1, 0, math.MaxInt32-3), next: of(1, 0, 6), held: true},
		"the same batch again":    {refused: of(1, 0, 0), next: of(1, 0, 0)},
		"a new epoch":             {refused: of(1, 0, 0), next: of(1, 1, 10)},
		"after writing elsewhere": {refused: of(1, 0, 0), next: of(1, 0, 500)},
		"another producer":        {refused: of(1, 0, 0), next: of(2, 0, 10)},
		"another partition":       {refused: of(1, 0, 0), next: of(1, 0, 10), index: 1},
		"no producer":             {refused: of(-1, -1, -1), next: of(-1, -1, 9)},
	} {
		var hs Set
		hs.Add("t", 0, c.refused, kerr.NotLeaderForPartition)
		if err := hs.Take("t", c.index, c.next); errors.Is(err, kerr.NotLeaderForPartition) != c.held {
			t.Errorf("%s: got %v", name, err)
		}
	}

	var hs Set
	for i := range int32(maxHolds + 1) {
		if hs.Add("t", i, of(1, 0, 0), kerr.NotLeaderForPartition) != (i < maxHolds) {
			t.Fatalf("hold %d is on the wrong side of the limit", i)
		}
	}
}
