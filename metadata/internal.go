package metadata

import (
	"github.com/holdfast/holdfast/internal/stream"
)

// MissingInternal describes a topic of the brokers that the controller has yet to create, if there is one.
func (v *View) MissingInternal() (TopicSpec, bool) {
	for _, name := range []string{stream.TransactionsTopic, stream.OffsetsTopic} {
		if v.Topic(name) == nil {
			// A new coordinator reads the whole log, and the last segment is never compacted.
			configs := map[string]string{"cleanup.policy": "compact", "segment.bytes": "4194304"}
			if name == stream.OffsetsTopic {
				// Ten minutes, in which a coordinator copies the commits that salvage may ask about.
				configs["min.compaction.lag.ms"] = "600000"
			}
			return TopicSpec{Name: name, Partitions: 12, Configs: configs}, true
		}
	}
	return TopicSpec{}, false
}
