package status

import (
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// stalledAfter is how long a sync record may wait for the standby before that is a problem.
const stalledAfter = 2 * time.Second

// MirrorLag is how far one standby is behind what the active cluster has committed, over the
// partitions of one protection.
type MirrorLag struct {
	Standby    string `json:"standby"`
	Protection string `json:"protection"`
	Partitions int    `json:"partitions"`
	// Records, Bytes and Seconds are nil if any partition is Unmeasured. Seconds is the age of the
	// oldest record that the standby lacks.
	Records *int64   `json:"records"`
	Bytes   *int64   `json:"bytes"`
	Seconds *float64 `json:"seconds"`
	// Furthest is the partition that has that record. It is nil if none is known to lag.
	Furthest *reach.PartitionName `json:"furthest"`

	// Unmeasured counts the partitions whose leader did not answer (Silent), or has not heard from
	// the standby. The other counts leave out the silent ones.
	Unmeasured int `json:"unmeasured"`
	Silent     int `json:"silent"`
	Unlinked   int `json:"unlinked"`
	// Holding counts those whose producers wait for the standby: at an async topic's bound, or for a
	// sync topic's acks.
	Holding int `json:"holding"`
}

// mirroring fills in each standby's lag, and the problems that it shows. v may be stale.
func (j *judge) mirroring(v *metadata.View) {
	s, block := j.s, j.topology.Policy.OnStandbyLoss == regions.Block
	s.Mirror, s.AcksStopped = []MirrorLag{}, new(false)
	// Of two sync standbys that both hold up acks, the block policy drops neither.
	allHold := block
	for _, standby := range v.Standbys() {
		for _, protection := range []decide.Protection{decide.Sync, decide.Async} {
			if lag := sumLag(v.View, standby, protection, j.found.leaders[v.Active()], block && v.Indispensable(standby)); lag.Partitions > 0 {
				s.Mirror = append(s.Mirror, lag)
			}
		}
		allHold = allHold && (v.AsyncStandby(standby) || LagOf(s, standby).Holding > 0)
	}
	for _, standby := range v.Standbys() {
		j.lagProblems(standby, v.AsyncStandby(standby), block && v.Indispensable(standby) || allHold && !v.AsyncStandby(standby))
	}
}

// lagProblems is told whether acks wait for the standby however long it takes.
func (j *judge) lagProblems(standby string, async, blocks bool) {
	s, all := j.s, LagOf(j.s, standby)
	for _, lag := range s.Mirror {
		switch held := tally.HowMany(lag.Holding, lag.Protection+" partition"); {
		case lag.Standby != standby || lag.Holding == 0:
		case blocks:
			s.problem("acks are stopped for %s until %s confirms (on_standby_loss: block)", held, standby)
		case lag.Protection == string(decide.Sync) && !async:
			s.problem("acks of %s must wait for %s, until it answers or is dropped", held, standby)
		default:
			s.problem("producers of %s are being slowed: %s is too far behind", held, standby)
		}
	}
	if all.Unlinked > 0 {
		s.problem("%s is not linked for %s", standby, tally.HowMany(all.Unlinked, "partition"))
	}
	if all.Silent > 0 && s.Serving {
		s.problem("no leader says how far %s is behind in %s", standby, tally.HowMany(all.Silent, "partition"))
	}
	if j.topology.Policy.OnStandbyLoss != regions.Block {
		return
	}
	if blocks && all.Holding > 0 {
		s.AcksStopped = new(true)
	} else if all.Silent > 0 && s.AcksStopped != nil && !*s.AcksStopped {
		s.AcksStopped = nil
	}
}

// LagOf adds up a standby's counts, and the records that it is known to lack, over the protections.
func LagOf(s *Status, standby string) MirrorLag {
	all := MirrorLag{Standby: standby, Records: new(int64(0))}
	for _, lag := range s.Mirror {
		if lag.Standby != standby {
			continue
		}
		all.Partitions += lag.Partitions
		all.Unmeasured += lag.Unmeasured
		all.Silent += lag.Silent
		all.Unlinked += lag.Unlinked
		all.Holding += lag.Holding
		if lag.Records != nil {
			*all.Records += *lag.Records
		}
	}
	return all
}

func sumLag(v decide.View, region string, protection decide.Protection, leaders accounts, blocks bool) MirrorLag {
	lag := MirrorLag{Standby: region, Protection: string(protection)}
	var records, bytes int64
	var oldest time.Duration
	for c := range v.Copies(v.Reign().Active) {
		if c.Topic.Protection != protection {
			continue
		}
		lag.Partitions++
		p := leaders[c.ID]
		standby, fed := p.Standby(region)
		if !p.Current(v, c) || !fed {
			lag.Silent++
			lag.Unmeasured++
			continue
		}
		awaited := protection == decide.Sync && (blocks || !v.AsyncStandby(region) && !v.OutOfSync(region, c.ID))
		lag.Unlinked += tally.One(!standby.Linked)
		lag.Holding += tally.One(standby.Slowing || (awaited && stalled(standby)))
		switch {
		case !c.Topic.Guarded(): // The canary's partitions count, as they do in the regions' totals, but not its records.
		case !standby.Known && p.Gaps.Records(p.Start, p.End) > 0:
			lag.Unmeasured++
		case standby.Records > 0:
			records, bytes = records+standby.Records, bytes+standby.Bytes
			if lag.Furthest == nil || standby.Age > oldest {
				oldest, lag.Furthest = standby.Age, &reach.PartitionName{Topic: c.Topic.Name, Partition: c.ID.Index}
			}
		}
	}
	if lag.Unmeasured == 0 {
		lag.Records, lag.Bytes, lag.Seconds = &records, &bytes, new(tally.Seconds(oldest))
	}
	return lag
}

func stalled(s measure.Standby) bool { return !s.Linked || s.Age > stalledAfter }
