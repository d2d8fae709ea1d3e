package metadata

import (
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// View is the shared state at one revision of etcd. It never changes, and it may be stale.
type View struct {
	decide.View
	records    *snapshot
	superseded chan struct{}
}

func newView(s *snapshot) *View {
	return &View{View: decide.View{Records: s}, records: s, superseded: make(chan struct{})}
}

// Superseded is closed once the store has a later view.
func (v *View) Superseded() <-chan struct{} { return v.superseded }

// Changed is a revision that every watching process reaches. Revision itself may be that of
// someone else's write to a shared etcd, of which no watch tells.
func (v *View) Changed() stream.Revision { return v.records.changed }

// Era is that of the keys that the view shows. Revisions of different eras do not compare.
func (v *View) Era() decide.Era { return v.records.era }

// ClusterID is the one id that clients see in every region.
func (v *View) ClusterID() string { return v.Reign().ClusterID }

// Term is 0 until a controller has founded the group.
func (v *View) Term() stream.Term { return v.Reign().Term }

// Active names the active region.
func (v *View) Active() string { return v.Reign().Active }

// TopicByID is nil if no topic has the id.
func (v *View) TopicByID(id stream.TopicID) *decide.Topic {
	place := &v.records.lateTopics[int(id[len(id)-1])%len(v.records.lateTopics)]
	if known := place.Load(); known != nil && known.ID == id {
		return known
	}
	found, _ := must(v.records.db.Txn(false).First(table, byTopicID, id.String())).(*row)
	if found == nil {
		return nil
	}
	topic := found.record.Value.(*decide.Topic)
	place.Store(topic)
	return topic
}

// TopicOf is nil unless the view has the partition. One that is stale, or that a recovery rebuilt, may
// have the topic with fewer.
func (v *View) TopicOf(p stream.Partition) *decide.Topic {
	if t := v.TopicByID(p.Topic); t != nil && p.Index >= 0 && int(p.Index) < t.Partitions() {
		return t
	}
	return nil
}

// Route is what clients are told of a partition.
type Route struct {
	Leader                 stream.BrokerID
	Epoch                  stream.Epoch
	Replicas, ISR, Offline []stream.BrokerID
}

// Route describes the active cluster's copy of a partition, whichever broker is asked.
func (v *View) Route(t *decide.Topic, index int32) Route {
	reign := v.Reign()
	c := v.Copy(reign.Active, t, index)
	route := Route{Leader: stream.NoBroker, Epoch: c.Epoch(reign.Term), Replicas: c.Replicas}
	if v.Led(c, v.Live) {
		route.Leader = c.Leader.Broker
	}
	for _, m := range v.Intact(c, v.Live) {
		route.ISR = append(route.ISR, m.Broker)
	}
	for _, id := range c.Replicas {
		if !v.Live(id) {
			route.Offline = append(route.Offline, id)
		}
	}
	return route
}
