package api

// What a broker adds to the door's account of the memory that clients make it hold.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/door"
	"github.com/holdfast/holdfast/metadata"
)

// lightPartitions is the most that Metadata describes without a turn.
const lightPartitions = 256

// countHolds follows the most that there have been since there were none, for a map does not shrink.
func (c *conn) countHolds() {
	bytes := max(c.holdsBytes, len(c.holds)*door.EntryBytes)
	if len(c.holds) == 0 {
		c.holds, bytes = nil, 0
	}
	if bytes != c.holdsBytes {
		c.Hold(bytes - c.holdsBytes)
		c.holdsBytes = bytes
	}
}

// describesAtLength lists the requests whose answers may be far longer than they are, and whose replies
// neither wait nor hold anything. Metadata may wait, so it takes its own turn.
func describesAtLength(key int16) bool {
	switch kmsg.Key(key) {
	case kmsg.DescribeACLs, kmsg.DescribeConfigs, kmsg.DescribeLogDirs, kmsg.DescribeClientQuotas, kmsg.DescribeUserSCRAMCredentials:
		return true
	}
	return false
}

// takeTurnFor lets a short answer pass, so that clients find their leaders however many ask for everything.
func (c *conn) takeTurnFor(req *kmsg.MetadataRequest, view *metadata.View) bool {
	partitions := len(req.Topics)
	for i := 0; i < len(req.Topics) && partitions <= lightPartitions; i++ {
		if topic, err := findTopic(view, req.Topics[i].Topic, req.Topics[i].TopicID); err == nil {
			partitions += topic.Partitions()
		}
	}
	all := req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
	return !all && partitions <= lightPartitions || c.TakeTurn()
}
