package metadata

import (
	"context"
	"sync"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// HoldingsPath is the brokers' route that answers with a [HoldingsAnswer].
const HoldingsPath = "/internal/v1/holdings"

// HoldingsAnswer names its sender, so that a wrong address cannot put one broker's logs down to another.
type HoldingsAnswer struct {
	Version int    `json:"version"`
	Group   string `json:"group"`
	Name    string `json:"name"`
	decide.Holdings
}

// AnswerHoldings is a broker's answer.
func AnswerHoldings(t *regions.Topology, name string, h decide.Holdings) HoldingsAnswer {
	return HoldingsAnswer{Version: formatVersion, Group: t.Group, Name: name, Holdings: h}
}

// AskHoldings asks every broker at once, until ctx ends. It leaves out those that do not answer.
func AskHoldings(ctx context.Context, t *regions.Topology) map[stream.BrokerID]decide.Holdings {
	all := make(map[stream.BrokerID]decide.Holdings)
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, b := range t.Brokers() {
		asking.Go(func() {
			var a HoldingsAnswer
			if serve.Ask(ctx, t.Identity(), b.HTTP, HoldingsPath, nil, &a) == nil && a.Version == formatVersion && a.Group == t.Group && a.Name == b.Name {
				mu.Lock()
				defer mu.Unlock()
				all[stream.BrokerID(b.ID)] = a.Holdings
			}
		})
	}
	asking.Wait()
	return all
}
