package metadata

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/regions"
)

// Placement is what a creator may say of where new partitions go. The zero one leaves it to Holdfast.
type Placement struct {
	// Assigned has the replicas of each new partition, all in one cluster. Any other is placed as usual.
	Assigned [][]int32
	// View, if it is set, keeps partitions off brokers that are drained or have never run, and off those
	// whose absence would leave them without a leader.
	View *View
}

// extended returns the topic's replicas in every cluster, with new partitions up to a count.
func (p Placement) extended(t *regions.Topology, topic *decide.Topic, count, replicas int) (map[string][][]stream.BrokerID, error) {
	had := topic.Partitions()
	assignedIn, err := p.check(t, count-had, replicas)
	if err != nil {
		return nil, err
	}
	all := make(map[string][][]stream.BrokerID)
	for _, cluster := range t.Clusters() {
		if had > 0 && topic.Replicas[cluster.Name] == nil {
			continue // It is out of the group, or the controller is about to place the whole topic there.
		}
		added := p.Assigned
		if cluster.Name != assignedIn {
			// The id picks the first leader, so that small topics do not all land on one broker.
			placed, err := p.usable(cluster, replicas, topic.MinInSync).Place(count, replicas, int(topic.ID[0])<<8|int(topic.ID[1]))
			if err != nil && p.outside(cluster.Name) {
				continue
			}
			if err != nil {
				return nil, valid.Refuse(kerr.InvalidReplicationFactor, err.Error())
			}
			added = placed[had:]
		}
		all[cluster.Name] = slices.Clone(topic.Replicas[cluster.Name])
		for _, brokers := range added {
			all[cluster.Name] = append(all[cluster.Name], stream.BrokerIDs(brokers))
		}
	}
	for region := range topic.Replicas {
		if all[region] == nil {
			return nil, valid.Refuse(kerr.InvalidReplicaAssignment, fmt.Sprintf("the topic has replicas in %s, which this broker's configuration lacks; bring that up to date", region))
		}
	}
	return all, nil
}

// outside reports whether a cluster of the configuration is known not to belong to the group. Its size then limits no topic.
func (p Placement) outside(region string) bool {
	return p.View != nil && p.View.Term() != 0 && !p.View.Belongs(region)
}

// Placer places whole topics in a region that has joined the group.
func (p Placement) Placer(t *regions.Topology) decide.Placer {
	return func(region string, topic *decide.Topic) ([][]stream.BrokerID, error) {
		all, err := p.extended(t, &decide.Topic{ID: topic.ID, MinInSync: topic.MinInSync}, topic.Partitions(), max(topic.ReplicationFactor(), topic.MinInSync))
		if err == nil && all[region] == nil {
			err = errors.New("this controller's configuration has too few brokers there; bring it up to date")
		}
		return all[region], err
	}
}

// usable leaves out the brokers that are down only where it must, because most are only restarting.
func (p Placement) usable(cluster regions.Region, replicas, minInSync int) regions.Region {
	v := p.View
	if v == nil {
		return cluster
	}
	leaveOut := func(unfit func(stream.BrokerID) bool, tolerated int) {
		fit := slices.DeleteFunc(slices.Clone(cluster.Brokers), func(b regions.Broker) bool { return unfit(stream.BrokerID(b.ID)) })
		if len(cluster.Brokers)-len(fit) > tolerated && len(fit) >= replicas {
			cluster.Brokers = fit
		}
	}
	leaveOut(func(id stream.BrokerID) bool { return v.Posting(id).Drained }, 0)
	leaveOut(func(id stream.BrokerID) bool { return v.Broker(id).Session == 0 }, 0)
	leaveOut(func(id stream.BrokerID) bool { return !v.Live(id) }, replicas-minInSync)
	return cluster
}

// check names the cluster that the assignment is for, if there is one.
func (p Placement) check(t *regions.Topology, partitions, replicas int) (region string, _ error) {
	invalid := func(format string, args ...any) error {
		return valid.Refuse(kerr.InvalidReplicaAssignment, fmt.Sprintf(format, args...))
	}
	if p.Assigned != nil && len(p.Assigned) != partitions {
		return "", invalid("%d partitions are added, and %d assigned; assign each, or none", partitions, len(p.Assigned))
	}
	regionOf := make(map[int32]string)
	for _, b := range t.Brokers() {
		regionOf[b.ID] = b.Region
	}
	for _, brokers := range p.Assigned {
		if len(brokers) != replicas {
			return "", invalid("a partition is assigned %d replicas; give each %d", len(brokers), replicas)
		}
		for i, id := range brokers {
			switch in := regionOf[id]; {
			case in == "":
				return "", invalid("no broker has the id %d", id)
			case p.View != nil && p.View.Posting(stream.BrokerID(id)).Drained:
				return "", invalid("broker %d is drained; see holdfast rebalance --undrain", id)
			case slices.Contains(brokers[:i], id):
				return "", invalid("a partition is assigned broker %d twice", id)
			case region != "" && in != region:
				return "", invalid("the assignment has brokers of %s and of %s; name those of one region, and Holdfast places the other's", region, in)
			}
			region = regionOf[id]
		}
	}
	return region, nil
}
