package status

import (
	"time"

	"github.com/holdfast/holdfast/failover/internal/recall"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
)

// Exposure is what the mirrored topics have acknowledged and the standby lacks: what a failover would
// strand now.
type Exposure struct {
	// Partitions counts those that may strand anything: the async ones, and those out of sync.
	Partitions int `json:"partitions"`
	// Records, Bytes and Seconds are nil if any of them is Unmeasured, and AtLeast then counts the
	// records of the others. Bytes is an estimate. Seconds is the age that the oldest record had when
	// it was measured.
	Records    *int64   `json:"records"`
	Bytes      *int64   `json:"bytes"`
	Seconds    *float64 `json:"seconds"`
	Unmeasured int      `json:"unmeasured"`
	AtLeast    int64    `json:"at_least_records"`
	// Recalled counts the partitions whose figures are a controller's memory, since their leader did
	// not answer. It may have acknowledged more afterwards. RecalledAge is that of the oldest, or nil.
	Recalled    int      `json:"recalled"`
	RecalledAge *float64 `json:"recalled_age_seconds"`
	// AtMost is the bound of invariant 8. It holds however old the measurements are.
	AtMost *int64 `json:"at_most_records"`
}

// Unmirrored is what the none topics hold. Any promotion loses it.
type Unmirrored struct {
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
	Records    *int64 `json:"records"`
}

// Expose is a standby's exposure by what the active leaders say, with no help from anyone's memory.
func Expose(v decide.View, standby string, leaders map[stream.Partition]measure.Partition) *Exposure {
	return expose(v, standby, &findings{leaders: map[string]accounts{v.Reign().Active: leaders}})
}

func expose(v decide.View, standby string, found *findings) *Exposure {
	var e Exposure
	var bytes, atMost int64
	var oldest, stalest time.Duration
	active, bounded := v.Reign().Active, true
	for c := range v.Copies(standby) {
		if !c.Topic.Guarded() || !decide.Strands(v, c, c.Topic.Protection, decide.LossOutOfSync) {
			continue
		}
		e.Partitions++
		r, read := recall.Read(v, v.Copy(active, c.Topic, c.ID.Index), found.leaders[active][c.ID], standby)
		if !read {
			if r, read = found.recalled[recall.Key{Partition: c.ID, Standby: standby}]; read {
				e.Recalled++
				stalest = max(stalest, r.Age)
			}
		}

		end, shared := sharedEnd(v, c, r, found.leaders[standby][c.ID])
		bound, known := decide.Bound(v, c, active, end)
		atMost, bounded = atMost+int64(bound-end), bounded && shared && known

		switch lacks := r.Gaps.Records(end, r.Visible); {
		case !read || (!shared && lacks > 0):
			e.Unmeasured++
		case lacks > r.Standby.Records:
			// The standby has lost what it had, so the reading's bytes and age say nothing of this.
			e.Unmeasured++
			e.AtLeast += lacks
		case lacks > 0:
			e.AtLeast += lacks
			bytes += int64(float64(r.Standby.Bytes) * float64(lacks) / float64(r.Standby.Records))
			oldest = max(oldest, r.Standby.Age)
		}
	}
	if e.Unmeasured == 0 {
		e.Records, e.Bytes, e.Seconds = new(e.AtLeast), &bytes, new(tally.Seconds(oldest))
	}
	if e.Recalled > 0 {
		e.RecalledAge = new(tally.Seconds(stalest))
	}
	if bounded {
		e.AtMost = &atMost
	}
	return &e
}

// sharedEnd says how much of the active's log the standby's copy c has, by what it had confirmed at a
// reading or by what its leader says now. It reports false if neither tells.
func sharedEnd(v decide.View, c decide.Copy, r recall.Reading, now measure.Partition) (end stream.Offset, known bool) {
	if known = r.Standby.Known && r.Incarnation == c.Incarnation; known {
		end = r.Standby.Confirmed
	}
	// A copy that has confirmed anything has cut the tail that it had.
	if now.Current(v, c) && (known || !v.Rejoining(c)) {
		return max(end, now.End), true
	}
	return end, known
}

func unmirrored(v decide.View, leaders accounts) *Unmirrored {
	var u Unmirrored
	var records int64
	measured := true
	for _, t := range v.Topics() {
		if t.Protection != decide.None {
			continue
		}
		u.Topics++
		u.Partitions += t.Partitions()
		for i := range int32(t.Partitions()) {
			c := v.Copy(v.Reign().Active, t, i)
			p := leaders[c.ID]
			measured = measured && p.Current(v, c) && p.Settled
			records += p.Gaps.Records(p.Start, p.Visible)
		}
	}
	if measured {
		u.Records = &records
	}
	return &u
}
