package history

import (
	"slices"
	"time"
)

// Bucket is the records that were acknowledged in one stretch of time, which begins At.
type Bucket struct {
	At    time.Duration
	Acked int
	// P50 and P99 count from when a record was first sent. They mean nothing when Acked is zero.
	P50, P99 time.Duration
}

// Timeline cuts a finished history into equal buckets, from its start until no record was waiting.
func (h *History) Timeline(bucket time.Duration) []Bucket {
	if bucket <= 0 || len(h.Sends) == 0 {
		return nil
	}
	var end time.Duration
	for _, s := range h.Sends {
		end = max(end, h.waitedUntil(s))
	}
	latencies := make([][]time.Duration, end/bucket+1)
	for _, s := range h.Sends {
		if s.Acked {
			latencies[s.Done/bucket] = append(latencies[s.Done/bucket], s.Done-s.Sent)
		}
	}
	buckets := make([]Bucket, len(latencies))
	for i, l := range latencies {
		buckets[i] = Bucket{At: time.Duration(i) * bucket, Acked: len(l)}
		if len(l) > 0 {
			slices.Sort(l)
			buckets[i].P50, buckets[i].P99 = percentile(l, 50), percentile(l, 99)
		}
	}
	return buckets
}

// percentile is by nearest rank, so it is always a latency that some record had.
func percentile(sorted []time.Duration, p int) time.Duration {
	return sorted[(len(sorted)*p+99)/100-1]
}

func (h *History) waitedUntil(s Send) time.Duration {
	if s.Done == 0 {
		return max(h.End, s.Sent)
	}
	return s.Done
}

// LongestPause is the longest time in which some partition had a record waiting, and acknowledged nothing.
func (h *History) LongestPause() time.Duration {
	type span struct{ from, to time.Duration }
	busy, acks := map[int32][]span{}, map[int32][]time.Duration{}
	for _, s := range h.Sends {
		spans, until := busy[s.Partition], h.waitedUntil(s)
		if n := len(spans) - 1; n >= 0 && s.Sent <= spans[n].to {
			spans[n].to = max(spans[n].to, until)
		} else {
			busy[s.Partition] = append(spans, span{s.Sent, until})
		}
		if s.Acked {
			acks[s.Partition] = append(acks[s.Partition], s.Done)
		}
	}

	var longest time.Duration
	for p, spans := range busy {
		times := acks[p]
		slices.Sort(times)
		for _, s := range spans {
			for ; len(times) > 0 && times[0] <= s.to; times = times[1:] {
				longest, s.from = max(longest, times[0]-s.from), times[0]
			}
			longest = max(longest, s.to-s.from)
		}
	}
	return longest
}
