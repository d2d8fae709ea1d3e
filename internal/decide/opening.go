package decide

import "github.com/holdfast/holdfast/internal/stream"

// UnknownGap is how far a partition skips where nothing bounds what an earlier term assigned.
const UnknownGap stream.Offset = 1 << 40

// Log is what a decision needs to know of a replica's log.
type Log struct {
	stream.History
	Durable stream.Offset
	Gaps    stream.Gaps
	// Transactional is the end of the last batch of any transaction.
	Transactional stream.Offset
}

// Strands reports whether a promotion of c's cluster with the given loss may strand records of c,
// whose topic has the given protection.
func Strands(v View, c Copy, protection Protection, loss Loss) bool {
	switch protection {
	case absent:
		return false
	case None:
		return true
	case Async:
		return loss != LossNone
	}
	return loss == LossUnknown || (loss == LossOutOfSync && (v.OutOfSync(c.Region, c.ID) || v.AsyncStandby(c.Region)))
}

// Bound is an offset above all that any other cluster has acknowledged of c, or still can without
// c's confirmation or a write to etcd, given where c's log ends (invariant 8). former is the region
// that was active last. If that has not reserved since c lost its data, no bound is known.
func Bound(v View, c Copy, former string, end stream.Offset) (bound stream.Offset, known bool) {
	bound = end + stream.Offset(c.Topic.Reach)
	for _, region := range v.Reign().Regions {
		bound = max(bound, v.Copy(region.Name, c.Topic, c.ID.Index).Reserved)
	}
	return bound, v.Copy(former, c.Topic, c.ID.Index).Heard[c.Region] == c.Incarnation
}

// Opening is what a leader does to its log before it serves in a term. The zero one is nothing.
type Opening struct {
	// Cut is due if its SetAside is set. Ask again afterwards.
	Cut Cut
	// GapTo, if it is not 0, is the end of a gap to append.
	GapTo stream.Offset
}

// Open says what c's leader still owes the present term. It needs no record of what was done: the
// marker is the term's first batch, and all that it reads in etcd stands still for the whole term.
func Open(v View, c Copy, log Log) Opening {
	reign := v.Reign()
	protection, begun := c.ProtectionAsOf(reign.Term), log.Last().Term() == reign.Term
	if protection == None && log.End > 0 && !begun {
		return Opening{Cut: Cut{SetAside: true}}
	}
	unfinished := len(log.Gaps) > 0 && log.Gaps[len(log.Gaps)-1].Unfinished
	if (begun && !unfinished) || c.Region != reign.Active || !Strands(v, c, protection, reign.Loss) {
		return Opening{}
	}
	bound, known := Bound(v, c, reign.Former, log.End)
	if keep := uncontested(v, c, log.History, known); keep < log.End && !begun {
		return Opening{Cut: Cut{To: keep, SetAside: true}}
	}
	// An unmirrored topic's reservations cover all, but for a time in which the group had no standby.
	if reign.Loss == LossUnknown || (!known && (protection != None || c.Entry != 0)) {
		bound += UnknownGap
	}
	return Opening{GapTo: bound}
}

// lastInheritance is the record of the last term that may have shown records of its own. Its log was
// uncontested by all before it, so it speaks for them too. For the active cluster, that is an earlier term.
func lastInheritance(v View, c Copy) (latest Partition) {
	reign := v.Reign()
	for _, region := range reign.Regions {
		record := v.Copy(region.Name, c.Topic, c.ID.Index).Partition
		if record.InheritedIn > latest.InheritedIn && (record.InheritedIn < reign.Term || c.Region != reign.Active) {
			latest = record
		}
	}
	return latest
}

// uncontested is how much of its log a cluster may show as it takes over. One that was forced to may
// still have a tail of an earlier term, at offsets that a later term has given to other records.
func uncontested(v View, c Copy, own stream.History, known bool) stream.Offset {
	reign := v.Reign()
	former := lastInheritance(v, c)
	switch theirs, last := former.Inherited, own.Last().Term(); {
	case reign.Loss == LossAsync:
		return own.End // It was in sync.
	case !known && reign.Loss != LossUnknown && max(last, former.InheritedIn) < reign.Term-1:
		return 0 // Any replica may lead a new incarnation, even one whose tail was never committed.
	case last >= former.InheritedIn:
		return own.End
	case len(theirs.Epochs) == recordedEpochs && own.Last() < theirs.Epochs[0].Epoch:
		return min(own.End, theirs.Epochs[0].Start) // It is further behind than the record goes back.
	default:
		return own.Shared(theirs)
	}
}
