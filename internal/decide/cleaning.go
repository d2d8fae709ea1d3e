package decide

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// Cleaning is a topic's settings for retention and compaction. They are Kafka's, in its units.
type Cleaning struct {
	// Delete and Compact are the two parts of cleanup.policy.
	Delete, Compact bool
	// RetentionMs and RetentionBytes are -1 for no limit.
	RetentionMs, RetentionBytes int64
	SegmentMs, SegmentBytes     int64

	DeleteRetentionMs                      int64
	MinCompactionLagMs, MaxCompactionLagMs int64
	MinDirtyRatio                          float64

	// Tiered is remote.storage.enable, and CopyDisabled is remote.log.copy.disable.
	Tiered, CopyDisabled bool
	// LocalRetentionMs and LocalRetentionBytes are -1 for no limit, and AsRetention for that of the whole log.
	LocalRetentionMs, LocalRetentionBytes int64
}

// AsRetention is the default of both local limits.
const AsRetention = -2

// Local is the settings with the retention of a replica's own files in place of the whole log's.
func (c Cleaning) Local() Cleaning {
	if c.LocalRetentionMs != AsRetention {
		c.RetentionMs = c.LocalRetentionMs
	}
	if c.LocalRetentionBytes != AsRetention {
		c.RetentionBytes = c.LocalRetentionBytes
	}
	return c
}

// Cleaning reads the topic's configs, which were checked when they were set. The zero Topic has the defaults.
func (t *Topic) Cleaning() Cleaning {
	const day = int64(24 * time.Hour / time.Millisecond)
	number := func(name string, otherwise int64) int64 {
		if text, set := t.Configs[name]; set {
			if n, err := strconv.ParseInt(text, 10, 64); err == nil {
				return n
			}
		}
		return otherwise
	}
	c := Cleaning{
		Delete:      true,
		RetentionMs: number("retention.ms", 7*day), RetentionBytes: max(number("retention.bytes", -1), -1),
		SegmentMs: number("segment.ms", 7*day), SegmentBytes: number("segment.bytes", 128<<20),
		DeleteRetentionMs:  number("delete.retention.ms", day),
		MinCompactionLagMs: number("min.compaction.lag.ms", 0), MaxCompactionLagMs: number("max.compaction.lag.ms", math.MaxInt64),
		MinDirtyRatio: 0.5,

		Tiered: t.Configs["remote.storage.enable"] == "true", CopyDisabled: t.Configs["remote.log.copy.disable"] == "true",
		LocalRetentionMs: number("local.retention.ms", AsRetention), LocalRetentionBytes: number("local.retention.bytes", AsRetention),
	}
	if policy, set := t.Configs["cleanup.policy"]; set {
		parts := strings.Split(policy, ",")
		c.Delete, c.Compact = slices.Contains(parts, "delete"), slices.Contains(parts, "compact")
	}
	if ratio, err := strconv.ParseFloat(t.Configs["min.cleanable.dirty.ratio"], 64); err == nil {
		c.MinDirtyRatio = ratio
	}
	return c
}

// Held is the offset below which records are visible and with every standby. Cleaning stays below
// it (invariant 10).
func (l *Leader) Held() stream.Offset {
	return l.heldBy(func(s *standby) bool { return s.protection != None })
}

// HeldInSync is Held, but leaves out the standbys that nothing waits for. To clean up to it is to
// have those reseeded.
func (l *Leader) HeldInSync() stream.Offset { return l.heldBy(l.awaits) }

func (l *Leader) heldBy(counts func(*standby) bool) stream.Offset {
	held := l.visible
	for _, s := range l.standbys {
		if counts(s) {
			held = min(held, s.confirmed())
		}
	}
	return held
}
