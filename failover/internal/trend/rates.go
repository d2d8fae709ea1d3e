package trend

import (
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/measure"
)

// counters are those of the brokers that answered one poll, by address.
type counters struct {
	at      time.Time
	brokers map[string]measure.Traffic
}

// between sums what the active brokers did from one poll to the next.
func between(before, now counters, active []string, standing Standing) Sample {
	s := Sample{At: now.at.UnixMilli(), Lag: standing.Lag, Records: standing.Records}
	var records, bytes uint64
	acks := make(histogram)
	for _, address := range active {
		old, had := before.brokers[address]
		latest, has := now.brokers[address]
		if !had || !has || !continues(old, latest) {
			s.Silent++
			continue
		}
		records, bytes = records+latest.Records-old.Records, bytes+latest.Bytes-old.Bytes
		for i, bucket := range latest.Acks {
			acks[bucket.Seconds] += bucket.Count - old.Acks[i].Count
		}
	}
	if s.Silent < len(active) {
		elapsed := now.at.Sub(before.at).Seconds()
		s.Records, s.Bytes = new(float64(records)/elapsed), new(float64(bytes)/elapsed)
		s.Median, s.P99 = acks.quantile(0.5), acks.quantile(0.99)
	}
	return s
}

// continues is false for a broker that has restarted, and so counts from zero again.
func continues(old, latest measure.Traffic) bool {
	return latest.Records >= old.Records && latest.Bytes >= old.Bytes &&
		slices.EqualFunc(old.Acks, latest.Acks, func(a, b measure.Bucket) bool { return a.Seconds == b.Seconds && b.Count >= a.Count })
}

// histogram counts the acks that took up to so many seconds.
type histogram map[float64]uint64

// quantile takes a bucket's acks to be spread evenly, as Prometheus does. It is nil if there are none.
func (h histogram) quantile(q float64) *float64 {
	bounds := slices.Sorted(maps.Keys(h))
	if len(bounds) == 0 {
		return nil
	}
	rank := q * float64(h[bounds[len(bounds)-1]])
	var from, below float64
	for _, to := range bounds {
		count := float64(h[to])
		if count >= rank && count > below {
			return new(from + (to-from)*(rank-below)/(count-below))
		}
		from, below = to, count
	}
	return nil
}
