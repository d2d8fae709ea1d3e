package decide

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// How the metadata is rebuilt from what the brokers hold, when etcd's is lost or cannot be trusted
// (invariant 13).

const (
	// skippedTerms and skippedSessions are more than an etcd that went on unheard will have handed out.
	skippedTerms    = 100
	skippedSessions = 1000

	// ActionRecover is a recovery's action in the history.
	ActionRecover = "recover"
)

// ErrNoBackup refuses a recovery to a cluster that has nothing to recover from.
var ErrNoBackup = errors.New("none of its brokers that answer holds a copy of the metadata")

// Recovery is a plan to make a cluster active on new metadata.
type Recovery struct {
	Target string
	// Base is the newest backup, and Source the broker that has it.
	Base   *Backup
	Source stream.BrokerID
	// Highest is the highest term that any broker knows to have been used.
	Highest stream.Term
	// Absent lists the target's brokers that take no part.
	Absent []stream.BrokerID
	Copies []RecoveredCopy

	clusters []Cluster
	// holdings is the answers of Base's lineage, and heard all those of the group.
	holdings map[stream.BrokerID]Holdings
	heard    []Holdings
}

// RecoveredCopy is what the answers say of one partition of the target.
type RecoveredCopy struct {
	Topic    *Topic
	ID       stream.Partition
	Replicas []stream.BrokerID
	// Best lists the replicas that have the log to go on from. It is empty if none could lead.
	Best []stream.BrokerID
	Log  HeldLog
	// Whole counts the replicas that answered and have lost nothing. With Needed of them, one was in
	// the ISR of every commit.
	Whole, Needed int
	// OutOfSync is set if the target was a standby with an exception, as of the backup.
	OutOfSync bool
	// Behind is set if another cluster's broker that answered has a later or longer log.
	Behind bool

	// used is the highest offset that anyone is known to have used or reserved.
	used stream.Offset
}

// Sure reports whether the chosen log has all that its cluster ever committed.
func (c RecoveredCopy) Sure() bool { return c.Whole >= c.Needed && len(c.Best) > 0 }

// PlanRecovery plans from the answers of any cluster's brokers. The plan may be carried out only if
// the target's logs have stood still since.
func PlanRecovery(target string, clusters []Cluster, answers map[stream.BrokerID]Holdings) (*Recovery, error) {
	r := &Recovery{Target: target, clusters: clusters, holdings: make(map[stream.BrokerID]Holdings)}
	own := clusters[slices.IndexFunc(clusters, func(c Cluster) bool { return c.Region == target })].Brokers
	// The target's own come first, for they say which group and which lineage this is.
	for _, id := range own {
		r.consider(id, answers[id].Backup)
	}
	if r.Base == nil {
		return nil, ErrNoBackup
	}
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		r.consider(id, answers[id].Backup)
	}
	if _, belongs := r.Base.Reign.Region(target); !belongs {
		return nil, fmt.Errorf("%w, by the latest copy of the metadata; recover to a region that is", ErrNoStandby)
	}
	for _, t := range r.Base.Topics {
		if t.Replicas[target] == nil {
			return nil, fmt.Errorf("it was still being added, and has no replica of topic %s; recover to another region", t.Name)
		}
	}
	for id, h := range answers {
		if h.Backup != nil && h.Backup.Reign.ClusterID != r.Base.Reign.ClusterID {
			if slices.Contains(own, id) {
				return nil, fmt.Errorf("brokers %d and %d hold the data of different cluster groups; stop the one that does not belong", r.Source, id)
			}
			continue
		}
		r.heard = append(r.heard, h)
		if h.Backup != nil {
			r.Highest = max(r.Highest, h.Backup.Reign.Term)
		}
		for _, log := range h.Logs {
			r.Highest = max(r.Highest, log.Last.Term())
		}
		if h.Disk != 0 && (h.Backup == nil || r.Base.Lineage.Extends(h.Backup.Lineage)) {
			r.holdings[id] = h
		}
	}
	for _, id := range own {
		if _, ok := r.holdings[id]; !ok {
			r.Absent = append(r.Absent, id)
		}
	}
	for _, t := range r.Base.Topics {
		for i := range int32(t.Partitions()) {
			r.Copies = append(r.Copies, r.choose(t, i))
		}
	}
	return r, nil
}

// consider takes a backup that is of the same descent and later. Each is of a whole view, so the
// latest has every topic of the others that has not been deleted.
func (r *Recovery) consider(id stream.BrokerID, b *Backup) {
	if b == nil {
		return
	}
	if old := r.Base; old == nil || (b.Reign.ClusterID == old.Reign.ClusterID && b.Lineage.Extends(old.Lineage) &&
		(len(b.Lineage) > len(old.Lineage) || b.Revision > old.Revision)) {
		r.Base, r.Source = b, id
	}
}

// Keeps reports whether a topic keeps its records. One that is not mirrored does so only where it was.
func (r *Recovery) Keeps(t *Topic) bool {
	return t.Protection != None || r.Base.Reign.Active == r.Target
}

// compareLogs orders logs so that a later one has every committed record of an earlier: a leader has
// all that was committed before its epoch, and a log that has a record of that epoch has them too.
func compareLogs(a, b HeldLog) int {
	return cmp.Or(cmp.Compare(a.Last, b.Last), cmp.Compare(a.End, b.End))
}

func (r *Recovery) choose(t *Topic, index int32) RecoveredCopy {
	c := RecoveredCopy{Topic: t, ID: stream.Partition{Topic: t.ID, Index: index}}
	name := c.ID.String()
	c.Replicas = r.Base.Copy(r.Target, t, index).Replicas
	if r.Keeps(t) {
		c.Needed = len(c.Replicas) - t.MinInSync + 1
	}
	for _, id := range c.Replicas {
		h, answered := r.holdings[id]
		log := h.Logs[name]
		if !answered || log.Damaged {
			continue
		}
		if !h.NewDisk && !log.Lacking {
			c.Whole++
		}
		switch order := compareLogs(log, c.Log); {
		case len(c.Best) == 0 || order > 0:
			c.Best, c.Log = []stream.BrokerID{id}, log
		case order == 0:
			c.Best = append(c.Best, id)
		}
	}
	c.OutOfSync = r.Base.Reign.Active != r.Target && slices.Contains(r.Base.Partitions[name].OutOfSync, r.Target)
	for id, h := range r.holdings {
		log := h.Logs[name]
		c.Behind = c.Behind || (r.Keeps(t) && !slices.Contains(c.Replicas, id) && compareLogs(log, c.Log) > 0)
	}
	for _, h := range r.heard {
		if c.used = max(c.used, h.Logs[name].End); h.Backup != nil {
			c.used = max(c.used, h.Backup.Partitions[name].Reserved)
		}
	}
	return c
}

// FirstTerm is the term to begin with, given the latest era that anyone has met.
func (r *Recovery) FirstTerm(latest Era) (stream.Term, error) {
	term := max(r.Highest+skippedTerms, latest.Term+1)
	if term > stream.MaxTerm {
		return 0, fmt.Errorf("%w: a recovery needs term %d, and the last is %d", ErrLastTerm, term, stream.MaxTerm)
	}
	return term, nil
}

// Records returns the writes that fill an era. Nothing acts on them before [Recovery.Crown], and
// none lands after it.
func (r *Recovery) Records(era Era) []Write {
	var writes []Write
	put := func(key Key, value any) {
		var w Write
		w.guard(Guard{Key: ReignKey})
		w.put(key, value)
		writes = append(writes, w)
	}
	// Each broker gets a session that it never runs, so that the ISRs can name its disk as it is now.
	sessions, last := make(map[stream.BrokerID]stream.Session), r.Base.Sessions.Last+skippedSessions
	for _, region := range r.Base.Reign.Regions {
		if region.Removed {
			put(BlanketKey(region.Name), Exception{Reason: ReasonRemoved})
		} else if region.Name != r.Target {
			put(BlanketKey(region.Name), Exception{Reason: ReasonDemoted})
		}
	}
	for _, cluster := range r.clusters {
		if cluster.Region != r.Target {
			continue
		}
		for _, id := range cluster.Brokers {
			if h, answered := r.holdings[id]; answered {
				last++
				sessions[id] = last
				put(BrokerKey(id), Broker{Session: last, Disk: h.Disk, Since: last})
			}
		}
	}
	put(SessionsKey, Sessions{Last: last})
	put(LineageKey, append(slices.Clone(r.Base.Lineage), era))
	for _, key := range slices.Sorted(maps.Keys(r.Base.Others)) {
		put(key, r.Base.Others[key])
	}
	for _, t := range r.Base.Topics {
		if t.Protection == None && r.Keeps(t) {
			// It begins the term as an async topic does: with a gap, but with its records.
			kept := *t
			kept.Former, t = Former{Term: era.Term, Protection: Async, Partitions: t.Partitions()}, &kept
		}
		put(TopicKey(t.Name), r.Base.rehomed(t))
	}

	former := r.Base.Reign.Active
	target, _ := r.Base.Reign.Region(r.Target)
	for _, c := range r.Copies {
		// The other cluster may have left an unknown gap that no answer shows, in the backup's term or in
		// the next. The recovery's own gap comes on top of that.
		record := Partition{ISR: c.isr(sessions), Reserved: c.used + UnknownGap, Entry: target.Entry}
		// The best log may be with a replica that a move has added, so the target's moves go on.
		if was := r.Base.Copy(r.Target, c.Topic, c.ID.Index); was.Move != nil {
			record.Placed, record.Move = was.Placed, was.Move
		}
		// Open looks in the former cluster's record for what the log must give up.
		if past := r.Base.Partitions[c.ID.String()]; past.InheritedIn > c.Log.Last.Term() {
			if former == r.Target {
				record.Inherited, record.InheritedIn = past.Inherited, past.InheritedIn
			} else {
				put(PartitionKey(former, c.ID), Partition{Inherited: past.Inherited, InheritedIn: past.InheritedIn})
			}
		}
		put(PartitionKey(r.Target, c.ID), record)
	}
	return writes
}

// isr lists the best replicas, and fills up with others in session 0, which no broker holds. Commits
// wait for those, and they cannot lead before a leader has taken them in.
func (c RecoveredCopy) isr(sessions map[stream.BrokerID]stream.Session) []Member {
	var best, answered, absent []Member
	for _, id := range c.Replicas {
		switch {
		case slices.Contains(c.Best, id):
			best = append(best, Member{Broker: id, Session: sessions[id]})
		case sessions[id] != 0:
			answered = append(answered, Member{Broker: id})
		default:
			absent = append(absent, Member{Broker: id})
		}
	}
	return padded(best, append(answered, absent...), c.Topic.MinInSync)
}

// Crown returns the write that begins an era's first term. v shows all of [Recovery.Records].
func (r *Recovery) Crown(v View, e Entry) Write {
	old, term := r.Base.Reign, v.Lineage().Last().Term
	var w Write
	w.guard(Guard{Key: ReignKey})
	next := old.succeeded(term, r.Target)
	next.PromotedAt, next.Loss, next.Forced = e.At, LossUnknown, term
	w.put(ReignKey, next)
	e.Action, e.From, e.To, e.Stranding = ActionRecover, old.Active, r.Target, &Stranding{Loss: LossUnknown}
	for _, c := range r.Copies {
		if r.Keeps(c.Topic) {
			e.Stranding.Partitions++
		} else {
			e.Stranding.Unmirrored++
		}
	}
	return Recorded(v, w, e)
}

// Orphaned reports whether a log is of a partition that the last recovery did not know of. One that has
// been added again since is another partition. topic is nil if v lacks the partition.
func Orphaned(v View, topic *Topic, index int32, own stream.History) bool {
	if topic == nil {
		return true
	}
	// A broker that has lost its copy of the metadata asks again, about logs that are in use.
	if own.End > 0 && own.Last().Term() >= v.Lineage().Last().Term {
		return false
	}
	// Existed knows only of the present term. The reservation that a recovery makes outlasts promotions.
	reserved := func(r Region) bool { return v.Copy(r.Name, topic, index).Reserved >= UnknownGap }
	return !topic.Existed(v.Reign().Term, index) || !slices.ContainsFunc(v.Reign().Regions, reserved)
}
