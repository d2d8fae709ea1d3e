package quota

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
)

var start = time.Unix(1e9, 0)

func allowance(id string, rate int64) decide.Allowance {
	return decide.Allowance{Rate: rate, Rule: decide.Entity{Client: decide.DefaultName}, Payer: decide.Entity{Client: decide.Named(id)}}
}

func TestABalance(t *testing.T) {
	const s = time.Second
	var m Meter
	for _, step := range []struct {
		what      string
		at        time.Duration
		rate      int64
		bytes     int
		tolerance time.Duration
		want      Bill
	}{
		{"a burst is free", 0, 100, 100, 0, Bill{true, 0, 0}},
		{"more is a debt", 0, 100, 300, 0, Bill{true, 0, 3 * s}},
		{"which refuses the next", s, 100, 100, s, Bill{false, 2 * s, 2 * s}},
		{"unless it is tolerated", s, 100, 100, 2 * s, Bill{true, 2 * s, 3 * s}},
		{"an earlier time changes nothing", 0, 100, 0, 0, Bill{false, 3 * s, 3 * s}},
		{"a new rate counts from now", 2 * s, 200, 0, 0, Bill{false, s, s}},
		{"an hour saves up one burst", time.Hour, 200, 400, 0, Bill{true, 0, s}},
		{"of the rate that holds when it is spent", 2 * time.Hour, 10, 20, 0, Bill{true, 0, s}},
		{"a huge debt does not overflow", 3 * time.Hour, 1, math.MaxInt, 0, Bill{true, 0, longest}},
	} {
		if got := m.Charge(start.Add(step.at), allowance("a", step.rate), step.bytes, step.tolerance); got != step.want {
			t.Fatalf("%s: got %+v, want %+v", step.what, got, step.want)
		}
	}
}

func TestSpendersThatWaitGetTheRate(t *testing.T) {
	const rate, largest, span = 10_000, 30_000, time.Hour
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var m Meter
		free, spent := make([]time.Duration, 1+random.IntN(8)), 0
		for now := time.Duration(0); now < span; now += 50 * time.Millisecond {
			for i := range free {
				if free[i] <= now {
					bytes := random.IntN(largest)
					free[i], spent = now+m.Charge(start.Add(now), allowance("a", rate), bytes, AnyDebt).After, spent+bytes
				}
			}
		}
		if due := rate * int(span.Seconds()); spent < due || spent > due+rate+len(free)*largest {
			t.Errorf("seed %d: %d spenders got %d bytes, where %d were due", seed, len(free), spent, due)
		}
	}
}

func TestChangingIDsNeitherGrowTheMeterNorClearADebt(t *testing.T) {
	var m Meter
	var last Bill
	for i := range maxPayers + 50 {
		last = m.Charge(start, allowance(strconv.Itoa(i), 100), 200, AnyDebt)
	}
	if len(m.balances) != maxPayers+1 || last.After != 99*time.Second {
		t.Errorf("there are %d balances, and the last of 50 newcomers waits %v", len(m.balances), last.After)
	}
	if got := m.Charge(start, allowance("0", 100), 0, 0); got.Before != time.Second {
		t.Errorf("the first payer's debt is %v", got.Before)
	}
	named := decide.Entity{User: decide.Named("alice")}
	if got := m.Charge(start, decide.Allowance{Rate: 100, Rule: named, Payer: named}, 100, 0); got != (Bill{Charged: true}) {
		t.Errorf("a payer with a quota of its own got %+v", got)
	}
	if m.Charge(start.Add(time.Minute), allowance("late", 100), 0, 0); len(m.balances) != 2 {
		t.Errorf("a minute later there are %d balances, want the shared debt and the newcomer's", len(m.balances))
	}
}
