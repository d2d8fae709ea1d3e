package decide

import (
	"iter"

	"github.com/holdfast/holdfast/internal/stream"
)

// Record is a value in etcd, with the revision that last put it.
type Record struct {
	Key      Key
	Value    any
	Revision stream.Revision
}

// Records is all that etcd held at one revision. It never changes.
type Records interface {
	Revision() stream.Revision
	// Get returns the zero Record for a key that does not exist.
	Get(Key) Record
	// Under yields in key order.
	Under(prefix Key) iter.Seq[Record]
}

// Numbered is Records that find a partition's record or exception faster than by its key.
type Numbered interface {
	OfPartition(prefix Key, region string, p stream.Partition) Record
}

// View reads Records by their meaning.
type View struct{ Records }

func (v View) ofPartition(prefix Key, region string, p stream.Partition) Record {
	if numbered, ok := v.Records.(Numbered); ok {
		return numbered.OfPartition(prefix, region, p)
	}
	return v.Get(keyOf(prefix, region, p))
}

func get[T any](v View, key Key) T {
	value, _ := v.Get(key).Value.(T)
	return value
}

// Reign is zero until a controller has founded the group.
func (v View) Reign() Reign { return get[Reign](v, ReignKey) }

// Elected is the name of the controller that acts, if any.
func (v View) Elected() string { return get[Elected](v, ElectedKey).Name }

// Broker is zero for one that has never registered.
func (v View) Broker(id stream.BrokerID) Broker { return get[Broker](v, BrokerKey(id)) }

// Live reports whether a broker is registered and the controller has not found it dead.
func (v View) Live(id stream.BrokerID) bool { return v.Broker(id).Live }

// Topic is nil if there is none of that name.
func (v View) Topic(name string) *Topic { return get[*Topic](v, TopicKey(name)) }

// Topics lists the topics by name.
func (v View) Topics() []*Topic {
	var topics []*Topic
	for r := range v.Under(TopicsPrefix) {
		topics = append(topics, r.Value.(*Topic))
	}
	return topics
}

// Same is a guard that holds while the key is as this view has it.
func (v View) Same(key Key) Guard { return Guard{Key: key, Revision: v.Get(key).Revision} }

// Blanketed reports whether one exception covers the whole standby.
func (v View) Blanketed(region string) bool { return v.Get(BlanketKey(region)).Revision != 0 }

// OutOfSync reports whether an exception covers the standby's copy of p. Those of the active cluster
// stay as its promotion found them, and say only which partitions began the term with a gap.
func (v View) OutOfSync(region string, p stream.Partition) bool {
	return v.underBlanket(region, p.Topic) || v.ofPartition(ExceptionsPrefix, region, p).Revision != 0
}

func (v View) underBlanket(region string, topic stream.TopicID) bool {
	return v.Blanketed(region) || v.Get(topicBlanketKey(region, topic)).Revision != 0
}

// Copy is one cluster's copy of one partition, as a view has it.
type Copy struct {
	Partition
	ID     stream.Partition
	Region string
	Topic  *Topic
	// Replicas has the preferred leader first.
	Replicas []stream.BrokerID
	// Revision is 0 before the first election.
	Revision stream.Revision
}

// Copy looks up a region's copy of a partition. The index must be in range.
func (v View) Copy(region string, t *Topic, index int32) Copy {
	c := Copy{ID: stream.Partition{Topic: t.ID, Index: index}, Region: region, Topic: t}
	if partitions := t.Replicas[region]; partitions != nil {
		c.Replicas = partitions[index]
	}
	record := v.ofPartition(PartitionsPrefix, region, c.ID)
	c.Partition, _ = record.Value.(Partition)
	c.Revision = record.Revision
	if c.Placed != nil {
		c.Replicas = c.Placed
	}
	return c
}

// Copies yields a region's copy of every partition.
func (v View) Copies(region string) iter.Seq[Copy] {
	return func(yield func(Copy) bool) {
		for _, t := range v.Topics() {
			for i := range int32(t.Partitions()) {
				if !yield(v.Copy(region, t, i)) {
					return
				}
			}
		}
	}
}

func (c Copy) key() Key { return PartitionKey(c.Region, c.ID) }

func (c Copy) attrs() []any {
	return []any{"region", c.Region, "topic", c.Topic.Name, "partition", c.ID.Index}
}

// Alive says which brokers to count on. [View.Live] is one; the probes give stricter ones.
type Alive func(stream.BrokerID) bool

// Led reports whether the copy's leader is alive, in the session that was elected.
func (v View) Led(c Copy, alive Alive) bool {
	return c.Revision != 0 && alive(c.Leader.Broker) && v.Broker(c.Leader.Broker).Session == c.Leader.Session
}

// Intact lists the members of the ISR that are alive and have not lost data: those that may lead.
func (v View) Intact(c Copy, alive Alive) []Member {
	var members []Member
	for _, m := range c.ISR {
		if alive(m.Broker) && v.Broker(m.Broker).Holds(c.ID, m.Session) {
			members = append(members, m)
		}
	}
	return members
}

// Serving reports whether the copy can commit: it has a leader and enough replicas in sync.
func (v View) Serving(c Copy, alive Alive) bool {
	return v.Led(c, alive) && len(v.Intact(c, alive)) >= c.Topic.MinInSync
}
