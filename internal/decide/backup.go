package decide

import (
	"encoding/json"
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// Backup is what a broker keeps of a view, for the day that etcd is lost. It has no leader and no
// ISR, for those could be stale: a recovery asks the logs.
type Backup struct {
	Revision stream.Revision `json:"revision"`
	Reign    Reign           `json:"reign"`
	Lineage  Lineage         `json:"lineage,omitempty"`
	Sessions Sessions        `json:"sessions"`
	Topics   []*Topic        `json:"topics"`
	// Partitions is by the partition's name, and leaves out those with nothing to say.
	Partitions map[string]PartitionBackup `json:"partitions,omitempty"`
	// Others is the records that a recovery puts back as they are, such as the history.
	Others map[Key]json.RawMessage `json:"others,omitempty"`
}

// PartitionBackup is what the clusters' records of a partition say of its offsets and its replicas.
type PartitionBackup struct {
	Reserved stream.Offset `json:"reserved,omitempty"`
	// OutOfSync names the clusters that have an exception, and the async standbys.
	OutOfSync []string `json:"out_of_sync,omitempty"`
	// Inherited is the latest inheritance. Even a cluster that is in sync may need it, for a recovery
	// also asks the replicas outside the ISR, which may still have a tail that is contested.
	Inherited   stream.History `json:"inherited,omitzero"`
	InheritedIn stream.Term    `json:"inherited_in,omitempty"`
	// Moved is by region, for the copies that are not where their topic first placed them.
	Moved map[string]Placement `json:"moved,omitempty"`
}

// Placement is what a [Partition] says of its replicas.
type Placement struct {
	Placed []stream.BrokerID `json:"replicas"`
	Move   *Move             `json:"move,omitempty"`
}

// Copy is a region's copy of a partition, with no more than its replicas.
func (b *Backup) Copy(region string, t *Topic, index int32) Copy {
	c := Copy{ID: stream.Partition{Topic: t.ID, Index: index}, Region: region, Topic: t}
	if moved, ok := b.Partitions[c.ID.String()].Moved[region]; ok {
		c.Replicas, c.Placed, c.Move = moved.Placed, moved.Placed, moved.Move
	} else if placed := t.Replicas[region]; placed != nil {
		c.Replicas = placed[index]
	}
	return c
}

// rehomed is a topic that was first placed where its replicas are now, so that it needs no record of them.
func (b *Backup) rehomed(old *Topic) *Topic {
	t := *old
	t.Replicas = make(map[string][][]stream.BrokerID)
	for region, placed := range old.Replicas {
		for i := range int32(len(placed)) {
			t.Replicas[region] = append(t.Replicas[region], b.Copy(region, old, i).Home())
		}
	}
	return &t
}

// rebuilt lists the keys and prefixes that a recovery writes anew, or that mean nothing after one.
var rebuilt = []Key{
	ReignKey, LineageKey, SessionsKey, ElectedKey, DrainKey, OperationKey,
	BrokersPrefix, TopicsPrefix, PartitionsPrefix, ExceptionsPrefix,
}

// BackUp takes what a recovery needs from a view.
func BackUp(v View) (*Backup, error) {
	b := &Backup{
		Revision: v.Revision(), Reign: v.Reign(), Lineage: v.Lineage(), Sessions: get[Sessions](v, SessionsKey), Topics: v.Topics(),
		Partitions: make(map[string]PartitionBackup), Others: make(map[Key]json.RawMessage),
	}
	for _, t := range b.Topics {
		for i := range int32(t.Partitions()) {
			if p := backUpPartition(v, t, i, b.Reign.Regions); p.Reserved != 0 || p.InheritedIn != 0 || len(p.OutOfSync)+len(p.Moved) > 0 {
				b.Partitions[stream.Partition{Topic: t.ID, Index: i}.String()] = p
			}
		}
	}
	for r := range v.Under("") {
		if slices.ContainsFunc(rebuilt, r.Key.Under) {
			continue
		}
		value, err := json.Marshal(r.Value)
		if err != nil {
			return nil, err
		}
		b.Others[r.Key] = value
	}
	return b, nil
}

func backUpPartition(v View, t *Topic, index int32, regions []Region) (p PartitionBackup) {
	for _, r := range regions {
		region := r.Name
		c := v.Copy(region, t, index)
		p.Reserved = max(p.Reserved, c.Reserved)
		if c.Placed != nil && !r.Removed && c.Entry == r.Entry {
			if p.Moved == nil {
				p.Moved = make(map[string]Placement)
			}
			p.Moved[region] = Placement{c.Placed, c.Move}
		}
		if c.InheritedIn > p.InheritedIn {
			p.Inherited, p.InheritedIn = c.Inherited, c.InheritedIn
		}
		if t.Protection != None && !r.Removed && (v.OutOfSync(region, c.ID) || v.AsyncStandby(region)) {
			p.OutOfSync = append(p.OutOfSync, region)
		}
	}
	return p
}

// Holdings is what a broker has on its disk. It can say so without etcd.
type Holdings struct {
	// Era is the latest that it has met. It will never again serve in an earlier one, so its logs
	// stand still until this one has a reign.
	Era Era `json:"era"`
	// Backup is nil if it has never registered.
	Backup *Backup `json:"backup,omitempty"`
	// Disk is 0, and the rest is unknown, while its logs are not open.
	Disk stream.DiskID `json:"disk,string"`
	// NewDisk is set if any of its logs may lack what it once acknowledged.
	NewDisk bool `json:"new_disk,omitempty"`
	// Logs is by the partition's name. One that is missing is empty.
	Logs map[string]HeldLog `json:"logs,omitempty"`
}

// HeldLog describes one replica.
type HeldLog struct {
	// Last is the epoch of the last record, or 0.
	Last stream.Epoch  `json:"last"`
	End  stream.Offset `json:"end"`
	// Lacking is set from a loss of data until the replica is back in the ISR.
	Lacking bool `json:"lacking,omitempty"`
	// Damaged is a loss that the broker has yet to register, and that will then bar it from leading.
	Damaged bool `json:"damaged,omitempty"`
}
