package failover

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// stalledAfter is how long a sync record may wait for the standby before that is a problem.
const stalledAfter = 2 * time.Second

// MirrorLag is how far the standby is behind what the active cluster has committed, over the
// partitions of one protection.
type MirrorLag struct {
	Protection string `json:"protection"`
	Partitions int    `json:"partitions"`
	// Records, Bytes and Seconds are nil if any partition is Unmeasured. Seconds is the age of the
	// oldest record that the standby lacks.
	Records *int64   `json:"records"`
	Bytes   *int64   `json:"bytes"`
	Seconds *float64 `json:"seconds"`
	// Furthest is the partition that has that record. It is nil if none is known to lag.
	Furthest *PartitionName `json:"furthest"`

	// Unmeasured counts the partitions whose leader did not answer (Silent), or has not heard from
	// the standby. The other counts leave out the silent ones.
	Unmeasured int `json:"unmeasured"`
	Silent     int `json:"silent"`
	Unlinked   int `json:"unlinked"`
	// Holding counts those whose producers wait for the standby: at an async topic's bound, or for a
	// sync topic's acks.
	Holding int `json:"holding"`
}

// PartitionName names a partition as clients do.
type PartitionName struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// mirroring fills in the mirror's lag, and the problems that it shows. v may be stale.
func (j *judge) mirroring(v *metadata.View) {
	s, standby, block := j.s, standbyOf(j.topology, v.Active()), j.topology.Policy.OnStandbyLoss == regions.Block
	s.Mirror, s.AcksStopped = []MirrorLag{}, new(false)
	if standby == "" {
		return
	}
	var unlinked, silent, holding int
	for _, protection := range []decide.Protection{decide.Sync, decide.Async} {
		lag := lagOf(v.View, protection, j.found.leaders[v.Active()], block)
		if lag.Partitions == 0 {
			continue
		}
		s.Mirror = append(s.Mirror, lag)
		unlinked, silent, holding = unlinked+lag.Unlinked, silent+lag.Silent, holding+lag.Holding
		switch held := howMany(lag.Holding, lag.Protection+" partition"); {
		case lag.Holding == 0:
		case block:
			s.problem("acks are stopped for %s until %s confirms (on_standby_loss: block)", held, standby)
		case protection == decide.Sync:
			s.problem("acks of %s must wait for %s, until it answers or is dropped", held, standby)
		default:
			s.problem("producers of %s are being slowed: %s is too far behind", held, standby)
		}
	}
	if unlinked > 0 {
		s.problem("%s is not linked for %s", standby, howMany(unlinked, "partition"))
	}
	if silent > 0 && s.Serving {
		s.problem("no leader says how far %s is behind in %s", standby, howMany(silent, "partition"))
	}
	if block && holding > 0 {
		s.AcksStopped = new(true)
	} else if block && silent > 0 {
		s.AcksStopped = nil
	}
}

func lagOf(v decide.View, protection decide.Protection, leaders accounts, block bool) MirrorLag {
	lag := MirrorLag{Protection: string(protection)}
	var records, bytes int64
	var oldest time.Duration
	for c := range v.Copies(v.Reign().Active) {
		if c.Topic.Protection != protection {
			continue
		}
		lag.Partitions++
		p := leaders[c.ID]
		if !p.Current(v, c) || len(p.Standbys) == 0 {
			lag.Silent++
			lag.Unmeasured++
			continue
		}
		standby := p.Standbys[0]
		awaited := protection == decide.Sync && (block || !v.OutOfSync(standby.Region, c.ID))
		lag.Unlinked += one(!standby.Linked)
		lag.Holding += one(standby.Slowing || (awaited && stalled(standby)))
		switch {
		case !c.Topic.Guarded(): // The canary's partitions count, as they do in the regions' totals, but not its records.
		case !standby.Known && p.Gaps.Records(p.Start, p.End) > 0:
			lag.Unmeasured++
		case standby.Records > 0:
			records, bytes = records+standby.Records, bytes+standby.Bytes
			if lag.Furthest == nil || standby.Age > oldest {
				oldest, lag.Furthest = standby.Age, &PartitionName{c.Topic.Name, c.ID.Index}
			}
		}
	}
	if lag.Unmeasured == 0 {
		lag.Records, lag.Bytes, lag.Seconds = &records, &bytes, new(seconds(oldest))
	}
	return lag
}

func stalled(s measure.Standby) bool { return !s.Linked || s.Age > stalledAfter }

func howMany(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
