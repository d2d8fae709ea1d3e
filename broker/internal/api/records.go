package api

// What a topic's settings ask of the records that are produced to it.

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	timestampTypeConfig   = "message.timestamp.type"
	timestampBeforeConfig = "message.timestamp.before.max.ms"
	timestampAfterConfig  = "message.timestamp.after.max.ms"
	logAppendTime         = "LogAppendTime"

	defaultTimestampBefore int64 = math.MaxInt64
	defaultTimestampAfter        = int64(time.Hour / time.Millisecond)

	noTimestamp = -1
)

// admitRecords decides whether a topic takes a batch, and stamps it in place if the topic keeps the
// leader's time.
func admitRecords(topic *decide.Topic, records []byte, now time.Time) error {
	if limit := stream.MaxMessageBytes(topic.Configs); len(records) > limit {
		return refuse(kerr.MessageTooLarge, "the batch is %d bytes long, and the topic's max.message.bytes is %d", len(records), limit)
	}
	limit := func(name string, unset int64) int64 {
		if text, set := topic.Configs[name]; set {
			unset, _ = strconv.ParseInt(text, 10, 64) // It was checked when it was set.
		}
		return unset
	}
	clock, before, after := now.UnixMilli(), limit(timestampBeforeConfig, defaultTimestampBefore), limit(timestampAfterConfig, defaultTimestampAfter)
	keyed, stamped := strings.Contains(topic.Configs[cleanupPolicyConfig], "compact"), topic.Configs[timestampTypeConfig] == logAppendTime

	_, err := batch.ValidateEach(records, func(r batch.Record) error {
		switch {
		case keyed && r.Key == nil:
			return refuse(kerr.InvalidRecord, "record %d has no key, and %s is compacted; give every record a key", r.Offset, topic.Name)
		case stamped || r.Timestamp == noTimestamp:
		case r.Timestamp > clock && r.Timestamp-clock > after:
			return refuse(kerr.InvalidTimestamp, "record %d has timestamp %d, which is more than %s (%d) after the broker's time, %d",
				r.Offset, r.Timestamp, timestampAfterConfig, after, clock)
		case before != defaultTimestampBefore && r.Timestamp < clock-before:
			return refuse(kerr.InvalidTimestamp, "record %d has timestamp %d, which is more than %s (%d) before the broker's time, %d",
				r.Offset, r.Timestamp, timestampBeforeConfig, before, clock)
		}
		return nil
	})
	if err == nil && stamped {
		batch.SetAppendTime(records, clock)
	}
	return err
}

// appendTime is the time that a producer is told for a batch, which is -1 unless the leader set it.
type appendTime struct {
	millis int64
	// duplicate is set if the log has an earlier copy of the batch, whose time is the one that counts.
	duplicate bool
}

// appendTimeOf takes the records as Produce has left them.
func appendTimeOf(leader *replica.Leader, span log.Span, records []byte) appendTime {
	h, err := batch.ParseHeader(records)
	if err != nil || !h.HasAppendTime() {
		return appendTime{millis: noTimestamp}
	}
	return appendTime{millis: h.MaxTimestamp, duplicate: h.Base != span.Base || h.Epoch != leader.Epoch()}
}

// settle is for a batch that is visible. If cleaning has taken a duplicate's original, the time is
// the duplicate's.
func (t appendTime) settle(leader *replica.Leader, span log.Span) int64 {
	if !t.duplicate {
		return t.millis
	}
	found, err := leader.Read(span.Base, 1)
	if err != nil {
		return t.millis
	}
	defer found.Close()
	original, _ := found.Bytes() // If it fails, so does the parsing.
	switch h, err := batch.ParseHeader(original); {
	case err != nil || h.Base != span.Base:
		return t.millis
	case h.HasAppendTime():
		return h.MaxTimestamp
	}
	return noTimestamp
}
