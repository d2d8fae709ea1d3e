package consumers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

const (
	// brokerLimit is how long a broker has to answer one question about consumers.
	brokerLimit = 3 * time.Second
	// groupsPerRequest is well below what a broker takes.
	groupsPerRequest = 500
)

// brokerClient asks brokers about consumers, each by name and once. A client's own routing would retry one
// that is gone, where a report must say "unknown" and go on. It needs no etcd.
type brokerClient struct {
	topology *regions.Topology
	client   *kgo.Client
	brokers  map[int32]*kgo.Broker
	// guide is the broker that gave the metadata.
	guide  int32
	topics map[string]kmsg.MetadataResponseTopic
}

func dialKafka(ctx context.Context, t *regions.Topology) (*brokerClient, error) {
	t = t.Now()
	var seeds []string
	for _, b := range t.Brokers() {
		seeds = append(seeds, b.Address)
	}
	client, err := kgo.NewClient(t.KafkaOptions(kgo.SeedBrokers(seeds...), kgo.ClientID("holdfast-offsets"), kgo.DialTimeout(brokerLimit))...)
	if err != nil {
		return nil, err
	}
	k := &brokerClient{topology: t, client: client, brokers: make(map[int32]*kgo.Broker), topics: make(map[string]kmsg.MetadataResponseTopic)}
	for i, seed := range client.SeedBrokers() {
		k.brokers[t.Brokers()[i].ID] = seed
	}
	type answer struct {
		from     int32
		metadata *kmsg.MetadataResponse
		err      error
	}
	answers := make(chan answer, len(k.brokers))
	for id := range k.brokers {
		go func() {
			response, err := askBroker[*kmsg.MetadataResponse](ctx, k, id, kmsg.NewPtrMetadataRequest())
			answers <- answer{id, response, err}
		}()
	}
	// A broker whose view of etcd lags may not know the offsets topic yet.
	var best answer
	for range k.brokers {
		a := <-answers
		if best.metadata == nil || a.err == nil {
			best = a
		}
		if a.err == nil && slices.ContainsFunc(a.metadata.Topics, isOffsetsTopic) {
			break
		}
	}
	if best.err != nil {
		client.Close()
		return nil, fmt.Errorf("no broker answers (%w); see holdfast status", best.err)
	}
	k.guide = best.from
	for _, topic := range best.metadata.Topics {
		k.topics[*topic.Topic] = topic
	}
	return k, nil
}

func isOffsetsTopic(t kmsg.MetadataResponseTopic) bool { return *t.Topic == stream.OffsetsTopic }

var errNoLeader = errors.New("there is no leader")

func askBroker[R kmsg.Response](ctx context.Context, k *brokerClient, id int32, request kmsg.Request) (R, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerLimit)
	defer cancel()
	return awaitBroker[R](ctx, k, id, request)
}

// awaitBroker is askBroker with no limit of its own.
func awaitBroker[R kmsg.Response](ctx context.Context, k *brokerClient, id int32, request kmsg.Request) (none R, err error) {
	if k.brokers[id] == nil {
		return none, errNoLeader
	}
	response, err := k.brokers[id].Request(ctx, request)
	if err != nil {
		return none, err
	}
	return response.(R), nil
}

// locate gives a partition's id and its leader, which is -1 if there is none.
func (k *brokerClient) locate(p reach.PartitionName) (id stream.Partition, leader int32) {
	topic := k.topics[p.Topic]
	id = stream.Partition{Topic: topic.TopicID, Index: p.Partition}
	if p.Partition < 0 || int(p.Partition) >= len(topic.Partitions) { // Brokers list them in order.
		return id, -1
	}
	return id, topic.Partitions[p.Partition].Leader
}

// logs measures the partitions. It leaves out those whose leader does not answer, or does not know
// yet where they end.
func (k *brokerClient) logs(ctx context.Context, partitions []reach.PartitionName) map[reach.PartitionName]measure.Partition {
	ctx, cancel := context.WithTimeout(ctx, brokerLimit)
	defer cancel()
	leaders := make(map[int32]bool)
	for _, p := range partitions {
		_, leader := k.locate(p)
		leaders[leader] = true
	}
	var addresses []string
	for _, b := range k.topology.Brokers() {
		if leaders[b.ID] {
			addresses = append(addresses, b.HTTP)
		}
	}
	measured, logs := measure.Cluster(ctx, k.topology.Identity(), addresses), make(map[reach.PartitionName]measure.Partition)
	for _, p := range partitions {
		if id, _ := k.locate(p); measured[id].Active && measured[id].Settled {
			logs[p] = measured[id]
		}
	}
	return logs
}

// describe finds a group's coordinator, and asks it about the group. One that does not exist is "Dead".
func (k *brokerClient) describe(ctx context.Context, group string) (coordinator int32, d kmsg.DescribeGroupsResponseGroup, err error) {
	found, err := askBroker[*kmsg.FindCoordinatorResponse](ctx, k, k.guide, &kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{group}})
	if err == nil {
		coordinator, err = found.Coordinators[0].NodeID, kerr.ErrorForCode(found.Coordinators[0].ErrorCode)
	}
	if err == nil {
		var described *kmsg.DescribeGroupsResponse
		if described, err = askBroker[*kmsg.DescribeGroupsResponse](ctx, k, coordinator, &kmsg.DescribeGroupsRequest{Groups: []string{group}}); err == nil {
			d, err = described.Groups[0], kerr.ErrorForCode(described.Groups[0].ErrorCode)
		}
	}
	switch {
	case errors.Is(err, kerr.InvalidGroupID):
		err = fmt.Errorf("%.255q cannot be a group's name; one has 1 to 255 bytes", group)
	case err != nil:
		err = coordinatorError(group, err)
	}
	return coordinator, d, err
}

func coordinatorError(group string, err error) error {
	return fmt.Errorf("the coordinator of group %q does not answer (%w); try again, and see holdfast status", group, err)
}

type commits = map[reach.PartitionName]stream.Offset

// commits reads what one coordinator's groups have committed. With an error it returns those that it could read.
func (k *brokerClient) commits(ctx context.Context, coordinator int32, groups ...string) (all map[string]commits, err error) {
	all = make(map[string]commits)
	for chunk := range slices.Chunk(groups, groupsPerRequest) {
		request := kmsg.NewPtrOffsetFetchRequest()
		for _, group := range chunk {
			request.Groups = append(request.Groups, kmsg.OffsetFetchRequestGroup{Group: group})
		}
		response, failure := askBroker[*kmsg.OffsetFetchResponse](ctx, k, coordinator, request)
		if failure != nil {
			return all, failure
		}
		for _, g := range response.Groups {
			if g.ErrorCode != 0 {
				err = kerr.ErrorForCode(g.ErrorCode)
				continue
			}
			all[g.Group] = make(commits)
			for _, t := range g.Topics {
				for _, p := range t.Partitions {
					if p.Offset >= 0 {
						all[g.Group][reach.PartitionName{Topic: t.Topic, Partition: p.Partition}] = stream.Offset(p.Offset)
					}
				}
			}
		}
	}
	return all, err
}

func (k *brokerClient) partitions(topic string) int { return len(k.topics[topic].Partitions) }

// partitionsRead lists, in order, every partition of the topics in which a group has committed.
func partitionsRead(committed commits, partitions func(topic string) int) []reach.PartitionName {
	all, topics := make(map[reach.PartitionName]bool), make(map[string]bool)
	for p := range committed {
		if all[p] = true; !topics[p.Topic] {
			topics[p.Topic] = true
			for index := range int32(partitions(p.Topic)) {
				all[reach.PartitionName{Topic: p.Topic, Partition: index}] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(all), func(a, b reach.PartitionName) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
}
