// Package stream holds the words that every layer shares: offsets, epochs, terms and the ids of
// topics, partitions and brokers. Each has its own type, so that one cannot stand in for another.
package stream

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// Offset is a position in a partition. An end, such as a watermark, is exclusive.
type Offset int64

// BrokerID is unique across all regions of a cluster group.
type BrokerID int32

// NoBroker stands where Kafka's protocol has -1.
const NoBroker BrokerID = -1

// BrokerIDs converts the ids of a request, or of a plan.
func BrokerIDs(ids []int32) []BrokerID {
	all := make([]BrokerID, len(ids))
	for i, id := range ids {
		all[i] = BrokerID(id)
	}
	return all
}

// Session numbers one run of a broker process. It is unique in the cluster group.
type Session int64

// DiskID names the contents of a broker's data folder. A wiped folder gets a new one; 0 names none.
type DiskID uint64

// Revision is a position in etcd's history. A key that does not exist has revision 0.
type Revision int64

// Fence counts a partition's elections in one cluster. It never enters the log.
type Fence int64

// Incarnation counts the times that a cluster's copy of a partition may have lost data.
type Incarnation int64

// TopicID names a topic for good: a topic that is created again gets a new one.
type TopicID [16]byte

// String is lower-case hex, which is safe in keys and on disks that ignore letter case.
func (id TopicID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id TopicID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *TopicID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return fmt.Errorf("topic id %q is not 32 hex digits", text)
	}
	if _, err := hex.Decode(id[:], text); err != nil {
		return fmt.Errorf("topic id %q: %w", text, err)
	}
	return nil
}

// Partition names one partition of one topic.
type Partition struct {
	Topic TopicID
	Index int32
}

// String is the partition's name in etcd keys and on disk.
func (p Partition) String() string { return p.Topic.String() + "-" + strconv.Itoa(int(p.Index)) }

// Compare orders partitions by topic id, then index.
func (p Partition) Compare(q Partition) int {
	return cmp.Or(bytes.Compare(p.Topic[:], q.Topic[:]), cmp.Compare(p.Index, q.Index))
}

// ParsePartition undoes Partition.String, and refuses any other spelling.
func ParsePartition(name string) (Partition, error) {
	var p Partition
	topic, index, _ := strings.Cut(name, "-")
	if err := p.Topic.UnmarshalText([]byte(topic)); err != nil {
		return p, err
	}
	n, err := strconv.ParseUint(index, 10, 31)
	if err != nil {
		return p, fmt.Errorf("partition %q: %w", name, err)
	}
	p.Index = int32(n)
	if p.String() != name {
		return p, fmt.Errorf("partition %q is spelled %q", name, p)
	}
	return p, nil
}
