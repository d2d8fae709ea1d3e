//go:build compat

package differential

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// brokerID is that of Kafka's one node, and of the one broker of Holdfast's active region.
const brokerID = 1

// standbyID is that of the one broker of Holdfast's standby.
const standbyID = 11

// pair is the two brokers. Holdfast's has a standby, so that each answer takes its usual way.
type pair struct {
	kafka, holdfast *conn
	ids             *dictionary
	// versions has what both serve, and served the APIs that Holdfast does.
	versions map[int16]versionRange
	served   []kmsg.Key
	tally    *tally
	// flag is a topic of Kafka's with a setting that settle raises, and raised is its value.
	flag   string
	raised int
}

type versionRange struct{ least, most int16 }

func startPair(t *testing.T) *pair {
	kafka := peers.StartKafka(t, "auto.create.topics.enable=false", "broker.rack=east", "offsets.topic.num.partitions=12",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms=100")
	group := testgroup.Start(t, testgroup.Options{
		Regions: 2, Brokers: 1, StandbyTimeout: patience, Gateways: min(testgroup.GatewaysAsked(), 1), Adjust: inKafkasRack,
	})
	p := &pair{
		kafka: &conn{address: kafka}, holdfast: &conn{address: group.Entrances()[0]},
		ids: newDictionary(), versions: map[int16]versionRange{}, tally: newTally(),
	}
	s := p.sequence(t, "start", 0)
	s.learnVersions()
	if throughGateway {
		p.ids.gateway = ask[*kmsg.MetadataResponse](s, s.holdfast, kmsg.NewPtrMetadataRequest()).Brokers[0].NodeID
	}
	p.flag = s.name("flag")
	s.createPlain(p.flag, 1)
	s.awaitCoordinators()
	return p
}

func (s *sequence) learnVersions() {
	theirs := map[int16]kmsg.ApiVersionsResponseApiKey{}
	for _, k := range ask[*kmsg.ApiVersionsResponse](s, s.kafka, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		theirs[k.ApiKey] = k
	}
	for _, ours := range ask[*kmsg.ApiVersionsResponse](s, s.holdfast, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		s.served = append(s.served, kmsg.Key(ours.ApiKey))
		if k, ok := theirs[ours.ApiKey]; ok {
			s.versions[k.ApiKey] = versionRange{max(k.MinVersion, ours.MinVersion), min(k.MaxVersion, ours.MaxVersion)}
		}
	}
}

// ask sends one broker a request that is not compared.
func ask[R kmsg.Response](s *sequence, c *conn, req kmsg.Request) R {
	s.t.Helper()
	resp, err := c.ask(req)
	if s.must(err); resp == nil {
		s.t.Fatalf("%s hung up on %s", c.address, kmsg.NameForKey(req.Key()))
	}
	return resp.(R)
}

// awaitCoordinators has Kafka create its internal topics, and load them.
func (s *sequence) awaitCoordinators() {
	for kind := range int8(2) {
		await(s, "a coordinator", &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: s.flag, CoordinatorType: kind},
			func(r *kmsg.FindCoordinatorResponse) bool { return r.ErrorCode == 0 })
	}
	s.settle()
	await(s, "groups to load", &kmsg.DescribeGroupsRequest{Groups: []string{s.flag}},
		func(r *kmsg.DescribeGroupsResponse) bool { return r.Groups[0].ErrorCode == 0 })
	await(s, "producer ids", &kmsg.InitProducerIDRequest{TransactionalID: &s.flag, TransactionTimeoutMillis: 1000},
		func(r *kmsg.InitProducerIDResponse) bool { return r.ErrorCode == 0 })
	await(s, "every group to load", kmsg.NewPtrListGroupsRequest(), func(r *kmsg.ListGroupsResponse) bool { return r.ErrorCode == 0 })
	await(s, "every transaction to load", kmsg.NewPtrListTransactionsRequest(), func(r *kmsg.ListTransactionsResponse) bool { return r.ErrorCode == 0 })
}

// settle waits until Kafka's broker has acted on all that its controller has accepted. The broker shows
// a set of changes before it acts on them, but takes the sets in order. So once it has shown one later
// change, and then another, it is done.
func (s *sequence) settle() {
	const setting = "retention.bytes"
	for range 2 {
		s.raised++
		value := strconv.Itoa(s.raised)
		alter := kmsg.NewPtrIncrementalAlterConfigsRequest()
		r := add(&alter.Resources)
		r.ResourceType, r.ResourceName = kmsg.ConfigResourceTypeTopic, s.flag
		r.Configs = []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: setting, Value: &value}}
		s.must(kerr.ErrorForCode(ask[*kmsg.IncrementalAlterConfigsResponse](s, s.kafka, alter).Resources[0].ErrorCode))
		describe := &kmsg.DescribeConfigsRequest{Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.flag, ConfigNames: []string{setting}},
		}}
		awaitOf(s, s.kafka, "Kafka to settle", describe, func(r *kmsg.DescribeConfigsResponse) bool {
			configs := r.Resources[0].Configs
			return len(configs) == 1 && *configs[0].Value == value
		})
	}
}

// awaitLeaders waits until each partition of a topic is served.
func (s *sequence) awaitLeaders(topic string, partitions int) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version = 4
	t := add(&req.Topics)
	t.Topic = topic
	for i := range int32(partitions) {
		p := add(&t.Partitions)
		p.Partition, p.Timestamp = i, latest
	}
	await(s, fmt.Sprint("the leaders of ", topic), req, func(r *kmsg.ListOffsetsResponse) bool {
		for _, p := range r.Topics[0].Partitions {
			if p.ErrorCode != 0 {
				return false
			}
		}
		return true
	})
	if s.ids.firstEpoch == 0 {
		s.ids.firstEpoch = ask[*kmsg.ListOffsetsResponse](s, s.holdfast, req).Topics[0].Partitions[0].LeaderEpoch
	}
}
