package replica

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// throttleStep is the time whose allowance goes into one frame.
	throttleStep = 50 * time.Millisecond
	// throttleTurn is how long a priority waits for the others before it goes ahead of them once.
	throttleTurn = time.Second
)

// throttle holds a broker's catch-up towards the standby, over all its links, to its share of
// standby.catch_up_rate, or its moves to one broker to theirs. It has no clock, and its zero value holds nothing back.
type throttle struct {
	mu sync.Mutex
	// rate is in bytes a second.
	rate float64
	// balance is what may be sent as of a time. A frame is booked after it is read, so it may be negative.
	balance float64
	asOf    time.Duration
	served  [priorities]time.Duration
	// held is set while the rate is being worked out.
	held bool
}

func (t *throttle) setRate(rate float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rate, t.held = rate, false
}

// hold lets nothing go until the next setRate.
func (t *throttle) hold() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held = true
}

// room is how many bytes a priority may send. A lower one needs a higher balance, which builds up
// only while those before it want nothing, on whichever link they are.
func (t *throttle) room(priority int, now time.Duration) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held {
		return 0
	}
	if t.rate == 0 {
		return linkWindow
	}
	step := t.rate * throttleStep.Seconds()
	if now > t.asOf {
		t.balance, t.asOf = min(t.balance+t.rate*(now-t.asOf).Seconds(), (priorities+1)*step), now
	}
	needed := float64(priority) * step
	if now-t.served[priority] >= throttleTurn {
		needed = -step / 2
	}
	if t.balance < needed {
		return 0
	}
	return max(int(min(step, linkWindow)), 1)
}

func (t *throttle) sent(priority, bytes int, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rate != 0 {
		t.balance, t.served[priority] = t.balance-float64(bytes), now
	}
}

// keepShare follows the views until ctx ends.
func (m *Manager) keepShare(ctx context.Context) {
	for m.cfg.Topology.Policy.Standby.CatchUpRate != 0 && ctx.Err() == nil {
		v := m.cfg.Metadata.View()
		m.shareCatchUp(v.View)
		m.cfg.Metadata.AwaitChange(ctx, v, nil)
	}
}

// shareCatchUp divides the cluster's rate evenly among the brokers that lead a partition whose standby
// is out of sync.
func (m *Manager) shareCatchUp(v decide.View) {
	rate, region := m.cfg.Topology.Policy.Standby.CatchUpRate, m.cfg.Self.Region
	if rate == 0 {
		return
	}
	leaders := map[stream.BrokerID]bool{m.self.Broker: true}
	standbys := v.Standbys()
	for c := range v.Copies(region) {
		if c.Revision == 0 || c.Topic.Protection == decide.None || leaders[c.Leader.Broker] {
			continue
		}
		for _, standby := range standbys {
			if standby != region && v.OutOfSync(standby, c.ID) {
				leaders[c.Leader.Broker] = true
			}
		}
	}
	m.throttle.setRate(float64(rate) / float64(len(leaders)))
}
