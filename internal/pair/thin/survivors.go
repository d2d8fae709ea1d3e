package thin

import (
	"context"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/contents"
)

func survivors(ctx context.Context, target *kafka.Cluster, c *ledger.Copy) ([]offsetmap.Chunk, error) {
	m := c.Map()
	m.Chunks = c.Stored
	return keep(ctx, contents.Open(target, c.Partition, c.TargetID), m)
}

// keep has the runs of which the target still has a record. A position in another run then translates to
// the next that is kept, which gives its reader the same next record. The first run after each tail is
// kept too, for it tells the readers that are put before the tail from those that are put after it.
func keep(ctx context.Context, target contents.Log, m offsetmap.Map) ([]offsetmap.Chunk, error) {
	var kept offsetmap.Builder
	var before offsetmap.Position
	c := contents.NewCursor(target, m.Chunks[0].Start().Target, m.Chunks[len(m.Chunks)-1].End().Target)
	for r := range m.All() {
		needed := false
		for _, t := range m.SourceTails {
			needed = needed || before.Source <= t.From && t.From < r.Source
		}
		for _, t := range m.TargetTails {
			needed = needed || before.Target <= t.From && t.From < r.Target
		}
		for e := range c.Below(ctx, r.End().Target) {
			needed = needed || e.Offset >= r.Target
		}
		if before = r.End(); needed {
			kept.Add(r)
		}
	}
	return kept.Chunks(), c.Err
}
