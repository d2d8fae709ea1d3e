package pairwatch

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/regions"
)

func TestOnlyAStandbyThatHoldsACopyIsPromotedWithoutAPerson(t *testing.T) {
	now := time.Now()
	w := &Watch{Topology: new(regions.Topology), since: now.Add(-missAfter)}
	w.Topology.Policy.Failover.FromKafka = regions.Automatic
	side := func(name string) *move.Side {
		return &move.Side{Ledger: &ledger.Ledger{Cluster: &kafka.Cluster{Endpoint: kafka.Endpoint{Name: name}}}}
	}
	east, west := side("east"), side("west")
	east.Down, west.Kept = io.EOF, true
	// Each fault is as old as the silence.
	stopped := func(cause ledger.Cause) []move.Progress {
		return []move.Progress{{Head: &ledger.Head{Series: 1, Fault: &ledger.Fault{Cause: cause, Since: w.since}}, AsOf: w.since}}
	}
	for name, c := range map[string]struct {
		partitions []move.Progress
		waits      bool
	}{
		"copied":        {[]move.Progress{{Head: &ledger.Head{Series: 1}, AsOf: w.since}}, false},
		"unreadable":    {stopped(ledger.Unreadable), false},
		"diverged":      {stopped(ledger.Diverged), false},
		"foreign":       {stopped(ledger.Foreign), false},
		"shrunk":        {stopped(ledger.Shrunk), true},
		"recreated":     {stopped(ledger.Recreated), true},
		"reseeding":     {stopped(ledger.Reseeding), true},
		"no partitions": {nil, true},
	} {
		err := w.hindrance(move.Flow{Sight: move.Sight{Source: east, Target: west, At: now}, Partitions: c.partitions})
		if (err != nil) != c.waits || (err != nil && !strings.Contains(err.Error(), "waits for a person")) {
			t.Errorf("%s: the hindrance is %v", name, err)
		}
	}
	west.Hold = &ledger.Hold{State: ledger.HandedOver}
	if err := w.hindrance(move.Flow{Sight: move.Sight{Source: east, Target: west, At: now}, Partitions: stopped(ledger.Unreadable)}); err == nil {
		t.Error("a switchover may have promoted east, and nothing hinders a failover in the same term")
	}
}
