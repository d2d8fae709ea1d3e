package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/stream"
)

// churn is two regions' logs, which are appended to and compacted between any two calls.
type churn struct {
	mu     sync.Mutex
	random *rand.Rand
	logs   [2][]checksum.Entry
	clean  [2]stream.Offset
	end    stream.Offset
}

const churningKeys = 8

func (c *churn) append(key byte, void bool) {
	for side := range c.logs {
		c.logs[side] = append(c.logs[side], checksum.Entry{Key: checksum.Key{7: key}, Offset: c.end, Sum: uint64(c.end), Void: void})
	}
	c.end++
}

func (c *churn) appendAny() { c.append(byte(c.random.IntN(churningKeys)), c.random.IntN(3) == 0) }

// compact drops a tombstone only where both regions are clean, as the cleaners do.
func (c *churn) compact(side int, to stream.Offset) {
	expired, all := min(c.clean[0], c.clean[1]), slices.Clone(c.logs[side])
	c.clean[side] = to
	c.logs[side] = slices.DeleteFunc(c.logs[side], func(e checksum.Entry) bool {
		return e.Void && e.Offset < expired || slices.ContainsFunc(all, func(later checksum.Entry) bool {
			return later.Key == e.Key && e.Offset < later.Offset && later.Offset < c.clean[side]
		})
	})
}

func (c *churn) answer(side int, q checksum.Question) checksum.Answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Bursts are what overtake a lookup: each supersedes most keys, and one region then compacts it all.
	if c.random.IntN(6) == 0 && c.end < 200 {
		for range 2 * churningKeys {
			c.appendAny()
		}
		if side := c.random.IntN(3); side < 2 {
			c.compact(side, c.end)
		}
	}
	if q.From == q.To {
		return checksum.Answer{Log: &checksum.Log{Stable: c.end, Committed: c.end}}
	}
	answer := checksum.Answer{End: min(q.To, q.From+1+stream.Offset(c.random.IntN(16)))}
	for _, e := range c.logs[side] {
		if q.From <= e.Offset && e.Offset < answer.End && q.Keys.Has(e.Key) {
			answer.Entries = answer.Entries.With(e)
		}
	}
	if answer.Sum = fmt.Sprintf("sum %x", answer.Entries); !q.List {
		answer.Entries = nil
	}
	return answer
}

func TestKeysAreComparedRightlyWhileCleanersRun(t *testing.T) {
	t.Parallel()
	var c churn
	leader := func(side int) *summer {
		return fakeSummer(t, func(w http.ResponseWriter, r *http.Request) {
			var q checksum.Question
			if err := json.NewDecoder(r.Body).Decode(&q); err != nil {
				t.Error(err)
			}
			_ = json.NewEncoder(w).Encode(c.answer(side, q))
		})
	}
	active, standby := leader(0), leader(1)
	for seed := range uint64(150) {
		c.mu.Lock()
		c.random, c.logs, c.clean, c.end = rand.New(rand.NewPCG(seed, 0)), [2][]checksum.Entry{}, [2]stream.Offset{}, 0
		for range 20 {
			c.appendAny()
		}
		// No later record has this key. In every third case, one region lacks its value.
		c.append(churningKeys, false)
		lost, faulty := c.end-1, seed%3 == 0
		if faulty {
			c.logs[seed%2] = c.logs[seed%2][:lost]
		}
		for range 20 {
			c.appendAny()
		}
		c.compact(int(seed%2), stream.Offset(c.random.Int64N(int64(c.end))))
		to := c.end
		c.mu.Unlock()

		p := partitionOf(active, standby)
		p.maxSuspects = 1 + int(seed%churningKeys)
		err := p.compareKeys(t.Context(), to)
		if d, differs := errors.AsType[keyDifference](err); differs != faulty || differs && d.offset != lost || !differs && (err != nil || p.known.end != to) {
			t.Errorf("seed %d: got %#v, and agreement up to %d", seed, err, p.known.end)
		}
	}
}
