package detect

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

func TestABrokerIsStuckOnlyIfItMissesAChangeForLong(t *testing.T) {
	var lag viewLag
	for _, step := range []struct {
		second       int64
		brokers, own stream.Revision
		stuck        bool
	}{
		{0, 5, 5, false},
		{60, 5, 5, false}, // Nothing changes, or etcd is away for all.
		{61, 5, 6, false},
		{68, 6, 9, false}, // Always behind, but moving.
		{75, 6, 9, false},
		{76, 6, 9, true},
		{77, 9, 9, false},
	} {
		if got := lag.stuck(step.brokers, step.own, time.Unix(step.second, 0)); got != step.stuck {
			t.Fatalf("%+v: got %t", step, got)
		}
	}
}
