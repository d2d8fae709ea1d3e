package cleaner

import (
	"context"

	"github.com/holdfast/holdfast/internal/stream"
)

// SweepsAfter gives the rounds of a sweeper that has seen a tiered topic.
func SweepsAfter(ctx context.Context, cfg Config, seen stream.TopicID) (round func(now int64)) {
	s := &sweeper{Config: cfg, seen: map[stream.TopicID]bool{seen: true}}
	return func(now int64) { s.round(ctx, func() int64 { return now }) }
}
