package replica

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// paceEvery is how often the rates of moves are shared out anew, while this broker leads any.
const paceEvery = 250 * time.Millisecond

// pace throttles what this broker sends to the replicas that moves add.
type pace struct {
	wake chan struct{}

	mu    sync.Mutex
	sinks map[stream.BrokerID]*throttle
}

func (p *pace) towards(sink stream.BrokerID) *throttle {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sinks[sink] == nil {
		p.sinks[sink] = new(throttle)
	}
	return p.sinks[sink]
}

// paceMoves is idle until a leader here sees a move.
func (m *Manager) paceMoves(ctx context.Context) {
	for {
		select {
		case <-m.pace.wake:
		case <-ctx.Done():
			return
		}
		rates := moveRates(m.cfg.Metadata.View().View, m.cfg.Self.Region, m.self.Broker)
		for sink, rate := range rates {
			m.pace.towards(sink).setRate(rate)
		}
		if len(rates) > 0 {
			select {
			case <-time.After(paceEvery):
			case <-m.pace.wake:
				time.Sleep(paceEvery / 10) // Thousands of moves may begin at once.
			}
			signal(m.pace.wake)
		}
	}
}

// moveRates gives a leader's rate towards each broker that it fills, or 0 for no limit. Each end divides its
// limit evenly among its peers, so the leaders keep a taker within its own with no word between them.
func moveRates(v decide.View, region string, self stream.BrokerID) map[stream.BrokerID]float64 {
	limit := func(rate int64) float64 {
		if rate == 0 {
			return math.Inf(1)
		}
		return float64(rate)
	}
	asked, sources := make(map[stream.BrokerID]float64), make(map[stream.BrokerID]map[stream.BrokerID]bool)
	for c := range v.Copies(region) {
		for _, id := range c.Replicas {
			if !c.Filling(id) || !v.Live(id) {
				continue
			}
			if sources[id] == nil {
				sources[id] = make(map[stream.BrokerID]bool)
			}
			sources[id][c.Leader.Broker] = true
			if rate, known := asked[id]; c.Leader.Broker == self && (!known || limit(c.Move.Rate) < rate) {
				asked[id] = limit(c.Move.Rate)
			}
		}
	}
	rates := make(map[stream.BrokerID]float64)
	for sink, rate := range asked {
		send, take := min(rate, limit(v.Posting(self).SendRate)), min(rate, limit(v.Posting(sink).TakeRate))
		if rates[sink] = min(send/float64(len(asked)), take/float64(len(sources[sink]))); math.IsInf(rates[sink], 1) {
			rates[sink] = 0
		}
	}
	return rates
}
