// Package quota is the arithmetic of byte rates. It has no clock, and never waits.
//
// Each payer has a balance, which grows at its rate up to one burst's worth, and which its requests spend. It may
// go into debt, because a request cannot be split. Whoever spent must then wait for the debt to be paid off.
package quota

import (
	"maps"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
)

const (
	// Burst is how much of its rate a payer that has been idle may spend at once.
	Burst = time.Second
	// maxPayers bounds the balances, besides one for each quota. Newcomers past it share their quota's.
	maxPayers = 10_000
	// sweepEvery is how often balances that are full, and so no different from new ones, are dropped.
	sweepEvery = time.Second
	// longest keeps a debt at a tiny rate within a Duration.
	longest = 365 * 24 * time.Hour
)

// Meter has the balances of one flow. Its zero value has none, and it is safe for concurrent use.
type Meter struct {
	mu       sync.Mutex
	balances map[decide.Entity]*balance
	swept    time.Time
}

type balance struct {
	// bytes is negative for a debt.
	bytes, rate float64
	at          time.Time
}

// Bill is the outcome of a charge.
type Bill struct {
	Charged bool
	// Before is how long the debt that the charge found takes to pay off, and After the one that it left.
	Before, After time.Duration
}

// AnyDebt is the tolerance of a charge that is always made.
const AnyDebt = longest

// Charge spends bytes, unless the payer's debt already takes longer than tolerance to pay off. The
// allowance must have a rate.
func (m *Meter) Charge(now time.Time, a decide.Allowance, bytes int, tolerance time.Duration) Bill {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.findLocked(now, a)
	b.advance(now)
	b.rate = float64(a.Rate)
	b.bytes = min(b.bytes, b.full())
	bill := Bill{Before: b.debt()}
	if bill.Charged = bill.Before <= tolerance; bill.Charged {
		b.bytes -= float64(bytes)
	}
	bill.After = b.debt()
	return bill
}

func (m *Meter) findLocked(now time.Time, a decide.Allowance) *balance {
	payer := a.Payer
	if b := m.balances[payer]; b != nil {
		return b
	}
	if now.Sub(m.swept) >= sweepEvery {
		m.swept = now
		maps.DeleteFunc(m.balances, func(_ decide.Entity, b *balance) bool {
			b.advance(now)
			return b.bytes >= b.full()
		})
	}
	if m.balances == nil {
		m.balances = make(map[decide.Entity]*balance)
	}
	// To forget a debt instead would reward a client for changing its id.
	if len(m.balances) >= maxPayers {
		payer = a.Rule
	}
	if m.balances[payer] == nil {
		b := &balance{rate: float64(a.Rate), at: now}
		b.bytes, m.balances[payer] = b.full(), b
	}
	return m.balances[payer]
}

// advance ignores a time that is behind, as that of a caller who waited for the lock may be.
func (b *balance) advance(now time.Time) {
	if now.After(b.at) {
		b.bytes, b.at = min(b.bytes+b.rate*now.Sub(b.at).Seconds(), b.full()), now
	}
}

func (b *balance) full() float64 { return b.rate * Burst.Seconds() }

func (b *balance) debt() time.Duration {
	return time.Duration(min(max(-b.bytes, 0)/b.rate*float64(time.Second), float64(longest)))
}
