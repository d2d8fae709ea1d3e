package decide

import (
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// Protection says what a topic's acks wait for.
type Protection string

// The protections.
const (
	// Sync acks wait for the standby.
	Sync Protection = "sync"
	// Async acks run ahead of the standby, within a bound.
	Async Protection = "async"
	// None is not mirrored.
	None Protection = "none"
	// absent is the protection of a partition that did not exist yet.
	absent Protection = "absent"
)

// Mirroring is a topic's settings for its way to the standby.
type Mirroring struct {
	Protection Protection `json:"protection"`
	// MaxStranded is how many records of a partition may be acknowledged past what the standby has
	// confirmed, or what is reserved in etcd. It is at least 1.
	MaxStranded int64 `json:"max_stranded"`
	// MaxLag, unless it is 0, is how old an async record may grow unshipped before producers wait.
	MaxLag time.Duration `json:"max_lag,omitempty"`
	// Priority is 0, 1 or 2. The lowest ships first on a starved link.
	Priority int `json:"priority"`
}

// Former is what a topic was as a term began, if it has been created or changed since.
type Former struct {
	Term       stream.Term `json:"term"`
	Protection Protection  `json:"protection,omitempty"`
	Partitions int         `json:"partitions,omitempty"`
}

func (t *Topic) asOf(present stream.Term) Former {
	if t.Former.Term == present {
		return t.Former
	}
	return Former{Term: present, Protection: t.Protection, Partitions: t.Partitions()}
}

// Existed reports whether a partition of the topic is older than the present term.
func (t *Topic) Existed(present stream.Term, index int32) bool {
	return t.Former.Term != present || int(index) < t.Former.Partitions
}

// ProtectionAsOf is the protection that the partition had as the present term began. That, and not a
// later setting, says what the promotion may have stranded.
func (c Copy) ProtectionAsOf(present stream.Term) Protection {
	switch t := c.Topic; {
	case !t.Existed(present, c.ID.Index):
		return absent
	case t.Former.Term == present:
		return t.Former.Protection
	default:
		return t.Protection
	}
}

// Loss is what a promotion may strand. Topics that are not mirrored lose all, whichever it is.
type Loss string

// The losses.
const (
	// LossNone follows a drain.
	LossNone Loss = "none"
	// LossAsync is the unshipped records of async topics.
	LossAsync Loss = "async"
	// LossOutOfSync is those, and the unshipped records of partitions that have an exception,
	// or of all if the standby is async.
	LossOutOfSync Loss = "out_of_sync"
	// LossUnknown follows a recovery of etcd, whose records may be stale (invariant 13).
	LossUnknown Loss = "unknown"
)

// Drain asks the active leaders to treat every mirrored partition as sync towards its target, and not to drop that.
// Each leader of an async one writes the ID into its record once the target has all that it has
// acknowledged. A promotion ends the drain, and so does deleting it.
type Drain struct {
	// ID is not 0, and is never used again.
	ID int64  `json:"id"`
	To string `json:"to"`
}

// Drain is zero unless a switchover is under way.
func (v View) Drain() Drain { return get[Drain](v, DrainKey) }

// Undrained counts the partitions that are async towards the drain's target, and whose leaders have yet to answer.
func (v View) Undrained() (n int) {
	drain := v.Drain()
	for c := range v.Copies(v.Reign().Active) {
		if v.asyncTowards(drain.To, c.Topic) && c.Drained != drain.ID {
			n++
		}
	}
	return n
}

func (v View) asyncTowards(standby string, t *Topic) bool {
	return t.Protection == Async || (t.Protection == Sync && v.AsyncStandby(standby))
}

// Gaps is the offset map of a partition, as far back as etcd keeps it. For a moment after a
// promotion it is empty, until the leader has committed its gap and said so.
func (v View) Gaps(t *Topic, index int32) stream.Gaps {
	reign := v.Reign()
	if c := v.Copy(reign.Active, t, index); c.GapsTerm == reign.Term {
		return c.Gaps
	}
	return nil
}
