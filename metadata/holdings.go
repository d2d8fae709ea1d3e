package metadata

import (
	"context"
	"sync"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// AskHoldings asks every broker at once, until ctx ends. It leaves out those that do not answer.
func AskHoldings(ctx context.Context, t *regions.Topology) map[stream.BrokerID]decide.Holdings {
	all := make(map[stream.BrokerID]decide.Holdings)
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, b := range t.Brokers() {
		asking.Go(func() {
			var a measure.HoldingsAnswer
			if serve.Ask(ctx, t.Identity(), b.HTTP, measure.HoldingsPath, nil, &a) == nil && a.From(t.Group, b.Name) {
				mu.Lock()
				defer mu.Unlock()
				all[stream.BrokerID(b.ID)] = a.Holdings
			}
		})
	}
	asking.Wait()
	return all
}
