package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// Which tails matter, which of them salvage takes, and when a broker may delete one (invariant 11).

const (
	// TailLife is how long a tail that holds no ack is kept.
	TailLife = 7 * 24 * time.Hour
	// LastResortAfter is how long a tail from outside the last ISR waits for a better one.
	LastResortAfter = time.Hour
	// rangesPerWrite leaves room under etcd's limit of operations in a transaction.
	rangesPerWrite = 32
)

// DescribeTail says what a replica knows of the tail that it is about to cut, whose last batch is of
// the given epoch. The log adds the offsets.
func DescribeTail(v View, c Copy, self stream.BrokerID, last stream.Epoch, now time.Time) stream.Tail {
	reign := v.Reign()
	protection := c.ProtectionAsOf(reign.Term)
	t := stream.Tail{
		Topic: c.Topic.Name, TopicID: c.ID.Topic, Index: c.ID.Index, Region: c.Region, CutIn: reign.Term, CutAt: now,
		Unmirrored: protection == None, Reset: c.Reset,
		// After a recovery of etcd, the ISR that it lists may be an old one.
		Intact: reign.Loss != LossUnknown && slices.ContainsFunc(v.Intact(c, everyone), func(m Member) bool { return m.Broker == self }),
	}
	// What a cluster took as a standby is not all that was acknowledged.
	if region, _ := reign.Region(c.Region); region.Reigned < last.Term() {
		t.Intact = false
	}
	strands := Strands(v, v.Copy(reign.Active, c.Topic, c.ID.Index), protection, reign.Loss)
	switch term := last.Term(); {
	case term >= reign.Term:
	case t.Unmirrored || reign.Loss == LossUnknown:
		t.MayHoldAck = true
	case term == reign.Term-1:
		// Another standby may have been ahead of the one that was promoted.
		t.MayHoldAck = strands && c.Region != reign.Active
	default:
		// etcd no longer says who was active when, so any gap since then counts.
		t.MayHoldAck = strands
		for _, region := range reign.Regions {
			gaps := v.Copy(region.Name, c.Topic, c.ID.Index).Gaps
			t.MayHoldAck = t.MayHoldAck || (len(gaps) > 0 && gaps[len(gaps)-1].Term > term)
		}
	}
	return t
}

// strandedIn lists the records of a tail that a promotion left out: those from the start of the first
// gap that a later term made. What comes before is in the log, or was never acknowledged. Each range
// is Whole if the tail has all that the gap stranded. known is false until etcd has the log's gaps.
func strandedIn(v View, topic *Topic, t stream.Tail) (ranges []Stranded, known bool) {
	if v.Reign().Term < t.CutIn {
		return nil, false
	}
	gaps := v.Gaps(topic, t.Index)
	for _, run := range t.Runs {
		last := t.Runs[len(t.Runs)-1]
		// An unmirrored log is cleared whole, and its gap with it at the next promotion.
		gap := stream.Gap{Term: run.Epoch.Term() + 1, To: last.To}
		if !t.Unmirrored {
			i := slices.IndexFunc(gaps, func(g stream.Gap) bool { return g.Term > run.Epoch.Term() })
			if len(gaps) == 0 || (i == 0 && len(gaps) == recordedGaps) {
				return nil, false
			} else if i < 0 {
				continue
			}
			gap = gaps[i]
		}
		if run.From < gap.From {
			run.From, run.Vacant = gap.From, max(run.Vacant-int64(gap.From-run.From), 0)
		}
		if run.From < run.To {
			ranges = append(ranges, Stranded{
				TopicID: t.TopicID, Index: t.Index, Run: run.Run, Vacant: run.Vacant, Term: gap.Term, GapTo: gap.To, Region: t.Region,
				// A follower may cut twice, first what its leader lacks and then the rest.
				Whole: t.Intact && t.Reset <= last.Epoch.Term() && t.From <= gap.From,
			})
		}
	}
	return ranges, true
}

// unclaimed returns the parts of a range that none of the recorded ones, which are in order, covers.
func unclaimed(s Stranded, recorded []Stranded) (parts []Stranded) {
	for _, r := range recorded {
		if !r.Overlaps(s.Run) {
			continue
		}
		s.Vacant = 0 // It is not known which part they are in.
		if before := s; r.From > s.From {
			before.To = r.From
			parts = append(parts, before)
		}
		if s.From = r.To; s.From >= s.To {
			return parts
		}
	}
	return append(parts, s)
}

// superseded reports whether a tail of the last ISR has been taken. That had every ack, so whatever
// else a tail of the same cluster and reign holds was never acknowledged.
func superseded(s Stranded, recorded []Stranded) bool {
	return slices.ContainsFunc(recorded, func(r Stranded) bool {
		return r.Whole && r.Term == s.Term && r.Region == s.Region && r.Epoch.Term() == s.Epoch.Term()
	})
}

// Search is the tails of one partition that brokers listed after a view was taken.
type Search struct {
	Topic *Topic
	Index int32
	Tails []stream.Tail
	// Answered reports whether a broker listed its tails.
	Answered Alive
	// Hold keeps what is found from being republished.
	Hold bool
	Now  time.Time
}

// exhausted reports whether no better tail than one of these can turn up. A cluster that is in sync
// has cut all that its ISR had to cut.
func (s Search) exhausted(v View, t stream.Tail) bool {
	c := v.Copy(t.Region, s.Topic, s.Index)
	return !slices.ContainsFunc(c.Replicas, func(id stream.BrokerID) bool { return !s.Answered(id) }) &&
		(t.Region == v.Reign().Active || !v.OutOfSync(t.Region, c.ID))
}

// Claim returns the write that records the next ranges to salvage, if there are any. They are all
// that the best tail adds to those already recorded, so no record is in two, whatever turns up later.
func Claim(v View, s Search) (Write, bool) {
	p := stream.Partition{Topic: s.Topic.ID, Index: s.Index}
	recorded := v.Stranded(p)
	var best []Stranded
	for _, t := range s.Tails {
		if !t.MayHoldAck || t.Orphaned {
			continue
		}
		ranges, _ := strandedIn(v, s.Topic, t)
		lastResort := t.Unmirrored || s.exhausted(v, t) || s.Now.Sub(t.CutAt) >= LastResortAfter
		news := newsOf(ranges, recorded, lastResort)
		for i := range news {
			if news[i].State == "" {
				news[i].State, news[i].FoundAt = SalvageFound, s.Now.UTC()
				if s.Hold || t.Unmirrored {
					news[i].State = SalvageHeld
				}
			}
		}
		if len(news) > 0 && (best == nil || compareClaims(news, best) > 0) {
			best = news
		}
	}
	if best == nil {
		return Write{}, false
	}
	var w Write
	w.guard(v.Same(ReignKey), v.Same(TopicKey(s.Topic.Name)), Guard{Key: strandedOf(p), Test: NoPutSince, Revision: v.Revision()})
	var records int64
	for _, r := range best[:min(len(best), rangesPerWrite)] {
		r.Whole = r.Whole && len(best) <= rangesPerWrite // It would shut out the rest.
		w.put(r.Key(), r)
		records += r.Records()
	}
	w.tell("stranded records found", "topic", s.Topic.Name, "partition", s.Index, "from", best[0].From, "records", records, "term", best[0].Term)
	return w, true
}

// newsOf lists the records that one tail's ranges would change, for the first promotion with any.
func newsOf(ranges, recorded []Stranded, lastResort bool) (news []Stranded) {
	for i, s := range ranges {
		if superseded(s, recorded) || (!s.Whole && !lastResort) {
			continue
		}
		news = append(news, unclaimed(s, recorded)...)
		if i+1 < len(ranges) && ranges[i+1].Term == s.Term {
			continue
		}
		if len(news) == 0 && s.Whole {
			// A lesser tail had it all, which only now is known.
			r := recorded[slices.IndexFunc(recorded, func(r Stranded) bool { return r.Overlaps(s.Run) })]
			if !r.Whole && r.Term == s.Term {
				r.Whole, r.Region = true, s.Region
				news = append(news, r)
			}
		}
		if len(news) > 0 {
			return news
		}
	}
	return nil
}

// compareClaims prefers a tail of the last ISR, and then the most up to date.
func compareClaims(a, b []Stranded) int {
	x, y := a[len(a)-1], b[len(b)-1]
	switch {
	case x.Whole && !y.Whole:
		return 1
	case y.Whole && !x.Whole:
		return -1
	}
	return cmp.Or(cmp.Compare(x.Epoch, y.Epoch), cmp.Compare(x.To, y.To))
}

// Amend replaces the record of a range that v has. It lands only in v's term, and if no one else has
// changed the record.
func Amend(v View, s Stranded) Write {
	var w Write
	w.guard(v.Same(ReignKey), v.Same(s.Key()))
	w.put(s.Key(), s)
	return w
}

// Protect returns the write that lets a range's tails go, if its copies are safe. confirmed gives how
// much of a partition a standby has committed in v's term.
func Protect(v View, s Stranded, confirmed func(region string, p stream.Partition) stream.Offset) (Write, bool) {
	reign, salvaged := v.Reign(), v.Topic(s.Salvaged)
	// Copies of an earlier term may have been stranded in their turn.
	if s.State != SalvageCopied || s.Copies.Term != reign.Term || salvaged == nil || salvaged.ID != s.SalvagedID {
		return Write{}, false
	}
	if s.State = SalvageProtected; s.Copies.Undecided > 0 {
		s.State = SalvageHeld // They may have been committed, and only the tails have them.
	}
	w := Amend(v, s)
	w.guard(v.Same(TopicKey(s.Salvaged)))
	for p, end := range map[stream.Partition]stream.Offset{{Topic: salvaged.ID, Index: s.Index}: s.Copies.To, s.Partition(): s.Copies.ResentTo} {
		standbys := v.Standbys()
		if end == 0 || len(standbys) == 0 {
			continue
		}
		// A region that is lost for good must not keep the tails for ever.
		inSync := slices.DeleteFunc(standbys, func(region string) bool { return v.OutOfSync(region, p) })
		if len(inSync) == 0 || slices.ContainsFunc(inSync, func(region string) bool { return confirmed(region, p) < end }) {
			return Write{}, false
		}
		for _, region := range inSync {
			w.guard(Guard{Key: BlanketKey(region)}, Guard{Key: ExceptionKey(region, p)})
		}
	}
	w.tell("salvaged records protected", "topic", s.Salvaged, "partition", s.Index, "records", s.Copies.Records, "resent", s.Copies.Resent,
		"aborted", s.Copies.Aborted, "undecided", s.Copies.Undecided)
	return w, true
}

// Fate is what becomes of a tail.
type Fate string

// The fates.
const (
	// TailUnexamined may hold acks that etcd has no range for yet. It is kept.
	TailUnexamined Fate = "unexamined"
	// TailNeeded is kept until the ranges that it bears on are settled.
	TailNeeded Fate = "needed"
	// TailSpent holds nothing but settled ranges, and is deleted.
	TailSpent Fate = "spent"
	// TailExpires holds no ack that is not safe elsewhere, or is of a deleted topic. It lasts TailLife.
	TailExpires Fate = "expires"
	// TailOrphaned is of a partition that nobody deleted, and has none to be salvaged to. It is kept for good.
	TailOrphaned Fate = "orphaned"
)

// FateOf judges a tail. topic is nil if v lacks the tail's partition.
func FateOf(v View, topic *Topic, t stream.Tail) Fate {
	if t.Orphaned {
		return TailOrphaned
	}
	if topic == nil || !t.MayHoldAck {
		return TailExpires
	}
	ranges, known := strandedIn(v, topic, t)
	recorded := v.Stranded(t.Partition())
	if !known || newsOf(ranges, recorded, true) != nil {
		return TailUnexamined
	}
	needed, surplus := false, len(ranges) == 0
	for _, s := range ranges {
		surplus = surplus || len(unclaimed(s, recorded)) > 0
		needed = needed || slices.ContainsFunc(recorded, func(r Stranded) bool { return !r.Settled() && (r.Term == s.Term || r.Overlaps(s.Run)) })
	}
	switch {
	case needed:
		return TailNeeded
	case surplus:
		return TailExpires
	}
	return TailSpent
}

// Disposable reports whether a broker deletes a tail now.
func Disposable(v View, topic *Topic, t stream.Tail, now time.Time) bool {
	fate := FateOf(v, topic, t)
	return fate == TailSpent || (fate == TailExpires && now.Sub(t.CutAt) >= TailLife)
}

// Salvaged reports whether no tail, now or later, can need any record of a run that its log lacks. It lets
// the run's object go. The run's end being settled is not enough: a later promotion may strand what comes
// before, a better tail may list it, or it may be ahead of a standby that is being copied anew.
func Salvaged(v View, topic *Topic, index int32, run stream.Run) bool {
	var lowest *Stranded
	for _, r := range slices.Backward(v.Stranded(stream.Partition{Topic: topic.ID, Index: index})) {
		switch {
		case !r.Overlaps(run):
		case !r.Settled():
			return false
		case r.Holds(run.Epoch, run.To-1):
			lowest, run.To = &r, max(r.From, run.From)
		}
	}
	if lowest == nil {
		return false
	}
	if run.From == run.To || topic.Protection == None { // An unmirrored log is set aside whole.
		return true
	}
	// What the best tail of the promotion that stranded the rest does not list had expired, or is a gap.
	return v.Complete(*lowest) &&
		slices.ContainsFunc(v.Gaps(topic, index), func(g stream.Gap) bool { return g.Term == lowest.Term && g.From <= run.From })
}
