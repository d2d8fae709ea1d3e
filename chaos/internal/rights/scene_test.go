package rights

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/batch"
)

// cluster is one broker of either kind, which creates topics on demand. Its tests run one at a time.
type cluster struct {
	// These connect as a super user, as the principal, and as nobody.
	admin, user, stranger func(*testing.T) conn
	principal             string
	// served is what Holdfast serves, as far as this cluster does too.
	served map[kmsg.Key]kmsg.ApiVersionsResponseApiKey
	// verbose is set if a refusal for the cluster quotes the request and the time, as Kafka's does.
	verbose bool
	// sessionless is set for a gateway, which declines fetch sessions.
	sessionless bool
	scenes      int
}

func servedBy(c conn) map[kmsg.Key]kmsg.ApiVersionsResponseApiKey {
	served := map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}
	for _, k := range achieve[*kmsg.ApiVersionsResponse](c, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		served[kmsg.Key(k.ApiKey)] = k
	}
	return served
}

// scene is the resources of one test: a topic with a record, a group with an offset in it, a transactional id
// with a producer, and the names of a topic and a user that do not exist.
type scene struct {
	*cluster
	t           *testing.T
	admin, user conn
	// prefix begins every name. In a ghost of a scene, nothing exists.
	prefix                              string
	ghost                               bool
	topic, fresh, group, txn, otherUser string

	topicID  [16]byte
	producer int64
	epoch    int16
}

func (s scene) named(prefix string) *scene {
	s.prefix = prefix
	s.topic, s.fresh, s.group, s.txn, s.otherUser = prefix+"-topic", prefix+"-fresh", prefix+"-group", prefix+"-txn", prefix+"-user"
	return &s
}

func (c *cluster) scene(t *testing.T) *scene {
	c.scenes++
	s := scene{cluster: c, t: t, admin: c.admin(t), user: c.user(t)}.named(fmt.Sprintf("real%03d", c.scenes))
	s.topicID = s.create(s.topic)
	achieve[kmsg.Response](s.admin, findCoordinator(0, s.group))
	achieve[kmsg.Response](s.admin, findCoordinator(1, s.txn))
	achieve[kmsg.Response](s.admin, commit(s.group, 0, s.topic))
	begun := achieve[*kmsg.InitProducerIDResponse](s.admin, initProducer(&s.txn))
	s.producer, s.epoch = begun.ProducerID, begun.ProducerEpoch
	return s
}

func (s *scene) ghostOf() *scene {
	ghost := s.named("none" + s.prefix[len("real"):])
	ghost.ghost = true
	return ghost
}

// create makes a topic with one record.
func (s *scene) create(topic string) (id [16]byte) {
	id = achieve[*kmsg.CreateTopicsResponse](s.admin, create(topic)).Topics[0].TopicID
	achieve[kmsg.Response](s.admin, produce(topic))
	return id
}

// prepare has the super user send a request, unless the scene is a ghost.
func (s *scene) prepare(req kmsg.Request) {
	if !s.ghost {
		achieve[kmsg.Response](s.admin, req)
	}
}

// settle waits until the cluster shows a change that prepare has made.
func (s *scene) settle(req kmsg.Request) {
	if !s.ghost {
		before := s.state()
		s.prepare(req)
		eventually(s.t, "the change", func() bool { return s.state() != before })
	}
}

// join gives the group a member, whose id it returns, in generation 1.
func (s *scene) join() string {
	if s.ghost {
		return "nobody"
	}
	return achieve[*kmsg.JoinGroupResponse](s.admin, join(s.group, 3)).MemberID
}

// state is all that a request could change about the scene.
func (s *scene) state() string {
	users := &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: s.otherUser}}}
	offsets := fetchOffsets(s.group, s.topic)
	offsets.RequireStable = true
	var answers []kmsg.Response
	for _, req := range []kmsg.Request{
		metadata(s.topic), metadata(s.fresh), listOffsets(s.topic, -1), listOffsets(s.topic, -2), describeConfigs(kmsg.ConfigResourceTypeTopic, s.topic),
		offsets, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{s.group}}, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.txn}},
		describeACLs("User:" + s.otherUser), describeQuotas(s.otherUser), users,
	} {
		answers = append(answers, ask[kmsg.Response](s.admin, req))
	}
	text, err := json.Marshal(answers)
	must(s.t, err)
	return string(text)
}

// right is an operation on a resource.
type right struct {
	op kmsg.ACLOperation
	on acl.Pattern
}

// grant leaves the user just these rights, less those that are denied, and waits until the broker has them.
func (s *scene) grant(allowed []right, denied ...right) {
	var bindings []acl.Binding
	for _, r := range allowed {
		bindings = append(bindings, acl.Allow(s.principal, r.op, r.on))
	}
	for _, r := range denied {
		bindings = append(bindings, acl.Deny(s.principal, r.op, r.on))
	}
	count := func() (n int) {
		for _, r := range achieve[*kmsg.DescribeACLsResponse](s.admin, describeACLs(s.principal)).Resources {
			n += len(r.ACLs)
		}
		return n
	}
	s.prepare(deleteACLs(s.principal))
	eventually(s.t, "the old ACLs to go", func() bool { return count() == 0 })
	if len(bindings) > 0 {
		s.prepare(createACLs(bindings...))
		eventually(s.t, "the new ACLs", func() bool { return count() == len(bindings) })
	}
}

// everything is all rights but a super user's.
var everything = []right{
	{kmsg.ACLOperationAll, acl.Topic(acl.Wildcard)}, {kmsg.ACLOperationAll, acl.Group(acl.Wildcard)},
	{kmsg.ACLOperationAll, acl.TransactionalID(acl.Wildcard)}, {kmsg.ACLOperationAll, acl.Cluster},
}

// The requests that more than one test sends. Each is about partition 0.

func create(topics ...string) *kmsg.CreateTopicsRequest {
	req := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: 1, ReplicationFactor: 1})
	}
	return req
}

func produce(topics ...string) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: 30_000}
	for _, topic := range topics {
		records := batch.Build(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(secret)})
		req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}})
	}
	return req
}

// secret is the value of every record.
const secret = "for-readers-only"

func fetch(offset int64, topics ...string) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes = 12, 1
	for _, topic := range topics {
		t := add(&req.Topics)
		p := add(&t.Partitions)
		t.Topic, p.FetchOffset, p.PartitionMaxBytes = topic, offset, 1<<20
	}
	return req
}

func listOffsets(topic string, timestamp int64) *kmsg.ListOffsetsRequest {
	req := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic}}}
	add(&req.Topics[0].Partitions).Timestamp = timestamp
	return req
}

func metadata(topics ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: 12}
	for _, topic := range topics {
		add(&req.Topics).Topic = &topic
	}
	return req
}

func findCoordinator(kind int8, key string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorType: kind, CoordinatorKey: key, CoordinatorKeys: []string{key}}
}

func commit(group string, offset int64, topics ...string) *kmsg.OffsetCommitRequest {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Version, req.Group = 8, group
	for _, topic := range topics {
		t := add(&req.Topics)
		t.Topic, add(&t.Partitions).Offset = topic, offset
	}
	return req
}

// fetchOffsets asks for all if it is given no topic.
func fetchOffsets(group string, topics ...string) *kmsg.OffsetFetchRequest {
	req := &kmsg.OffsetFetchRequest{Version: 8, Group: group}
	g := add(&req.Groups)
	g.Group = group
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: []int32{0}})
		g.Topics = append(g.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic, Partitions: []int32{0}})
	}
	return req
}

func deleteOffsets(group string, topics ...string) *kmsg.OffsetDeleteRequest {
	req := &kmsg.OffsetDeleteRequest{Group: group}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetDeleteRequestTopic{Topic: topic, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)})
	}
	return req
}

// join is at once from version 5, where it is a static member's, and up to version 3.
func join(group string, version int16) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: version, Group: group, SessionTimeoutMillis: 300_000, RebalanceTimeoutMillis: 300_000, InstanceID: new("one"),
		ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any"}},
	}
}

func initProducer(id *string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: id, TransactionTimeoutMillis: 300_000, ProducerID: -1, ProducerEpoch: -1}
}

func (s *scene) addPartitions(topics ...string) *kmsg.AddPartitionsToTxnRequest {
	req := &kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: s.txn, ProducerID: s.producer, ProducerEpoch: s.epoch}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: []int32{0}})
	}
	return req
}

func (s *scene) addOffsets() *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: s.txn, ProducerID: s.producer, ProducerEpoch: s.epoch, Group: s.group}
}

func describeConfigs(kind kmsg.ConfigResourceType, name string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
}

func createACLs(bindings ...acl.Binding) *kmsg.CreateACLsRequest {
	req := &kmsg.CreateACLsRequest{Version: 3}
	for _, b := range bindings {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: b.Kind, ResourceName: b.Name, ResourcePatternType: b.PatternType(),
			Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission(),
		})
	}
	return req
}

func describeACLs(principal string) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		Version: 3, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Principal: &principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func deleteACLs(principal string) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Principal: &principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}}
}

func describeQuotas(user string) *kmsg.DescribeClientQuotasRequest {
	return &kmsg.DescribeClientQuotasRequest{Version: 1, Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "user", Match: &user}}}
}
