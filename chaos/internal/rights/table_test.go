package rights

import (
	"bytes"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/batch"
)

// row is one way to use a request, and the rights that it takes.
type row struct {
	key  kmsg.Key
	name string
	// needs are in the order in which they are checked.
	needs []need
	// request may prepare the scene.
	request func(*scene) kmsg.Request
	// since is the first version that can make the request, and say that it is refused.
	since int16
	// changes is set if the request changes the scene's state.
	changes bool
	// outcome is the error, if any, of a caller with the rights.
	outcome *kerr.Error
	// reveals, if set, looks for what only a caller with the rights may be told.
	reveals func(*scene, kmsg.Response) bool
	// byID is set if the request has a topic's id, which only someone who could describe the topic knows.
	// As in Kafka, its answer tells whether there is such a topic.
	byID bool
}

// need is met by any one of its rights. A caller with none gets the refusal or, if that is nil, is told less.
type need struct {
	refusal *kerr.Error
	anyOf   []func(*scene) right
}

const (
	read, write, describe          = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe
	creating, altering, deleting   = kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDelete
	describeSettings, editSettings = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
)

func needOn(refusal *kerr.Error, resource func(*scene) acl.Pattern) func(kmsg.ACLOperation) need {
	return func(op kmsg.ACLOperation) need {
		return need{refusal, []func(*scene) right{func(s *scene) right { return right{op, resource(s)} }}}
	}
}

var (
	topic    = needOn(kerr.TopicAuthorizationFailed, func(s *scene) acl.Pattern { return acl.Topic(s.topic) })
	fresh    = needOn(kerr.TopicAuthorizationFailed, func(s *scene) acl.Pattern { return acl.Topic(s.fresh) })
	anyTopic = needOn(kerr.TopicAuthorizationFailed, func(*scene) acl.Pattern { return acl.Topic(acl.Wildcard) })
	internal = needOn(kerr.TopicAuthorizationFailed, func(*scene) acl.Pattern { return acl.Topic(offsetsTopic) })
	group    = needOn(kerr.GroupAuthorizationFailed, func(s *scene) acl.Pattern { return acl.Group(s.group) })
	txn      = needOn(kerr.TransactionalIDAuthorizationFailed, func(s *scene) acl.Pattern { return acl.TransactionalID(s.txn) })
	whole    = needOn(kerr.ClusterAuthorizationFailed, func(*scene) acl.Pattern { return acl.Cluster })
)

const offsetsTopic = "__consumer_offsets"

func (n need) or(other need) need { return need{n.refusal, append(n.anyOf, other.anyOf...)} }
func (n need) silently() need     { return need{nil, n.anyOf} }

func mentions(resp kmsg.Response, text string) bool {
	return bytes.Contains(resp.AppendTo(nil), []byte(text))
}

func namesTopic(s *scene, resp kmsg.Response) bool { return mentions(resp, s.topic) }
func namesUser(s *scene, resp kmsg.Response) bool  { return mentions(resp, s.otherUser) }

func hasOperations(bits int32) bool { return bits != 0 && bits != math.MinInt32 }

// beforeLogin are the requests that need no identity, since they are how a client gets one.
var beforeLogin = []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}

var table = []row{
	{key: kmsg.Produce, needs: []need{topic(write)}, since: 3, changes: true, request: func(s *scene) kmsg.Request { return produce(s.topic) }},
	{key: kmsg.Produce, name: "in a transaction", needs: []need{txn(write), topic(write)}, since: 3, changes: true, request: func(s *scene) kmsg.Request {
		s.prepare(s.addPartitions(s.topic))
		req := produce(s.topic)
		req.TransactionID = &s.txn
		batch.SetProducer(req.Topics[0].Partitions[0].Records, s.producer, s.epoch, 0)
		batch.SetTransactional(req.Topics[0].Partitions[0].Records, true)
		return req
	}},
	{
		key: kmsg.Produce, name: "to an internal topic", needs: []need{internal(write)}, since: 3, outcome: kerr.InvalidTopicException,
		request: func(*scene) kmsg.Request { return produce(offsetsTopic) },
	},
	{
		key: kmsg.Fetch, needs: []need{topic(read)}, request: func(s *scene) kmsg.Request { return fetch(0, s.topic) },
		reveals: func(_ *scene, resp kmsg.Response) bool { return mentions(resp, secret) },
	},
	{key: kmsg.Fetch, name: "of an internal topic", needs: []need{internal(read)}, request: func(*scene) kmsg.Request { return fetch(0, offsetsTopic) }},
	{
		key: kmsg.ListOffsets, needs: []need{topic(describe)}, request: func(s *scene) kmsg.Request { return listOffsets(s.topic, -1) },
		reveals: func(_ *scene, resp kmsg.Response) bool {
			return resp.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset >= 0
		},
	},
	{
		key: kmsg.Metadata, needs: []need{topic(describe)}, request: func(s *scene) kmsg.Request { return metadata(s.topic) },
		reveals: func(s *scene, resp kmsg.Response) bool {
			t := resp.(*kmsg.MetadataResponse).Topics[0]
			return t.TopicID == s.topicID || len(t.Partitions) > 0
		},
	},
	{key: kmsg.Metadata, name: "of all", needs: []need{topic(describe).silently()}, reveals: namesTopic, request: func(*scene) kmsg.Request { return metadata() }},
	{key: kmsg.Metadata, name: "by id", needs: []need{topic(describe)}, since: 12, byID: true, reveals: namesTopic, request: func(s *scene) kmsg.Request {
		return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.topicID}}}
	}},
	{key: kmsg.Metadata, name: "that creates", needs: []need{fresh(describe), fresh(creating).or(whole(creating))}, changes: true, request: func(s *scene) kmsg.Request {
		req := metadata(s.fresh)
		req.AllowAutoTopicCreation = true
		return req
	}},
	{key: kmsg.OffsetCommit, needs: []need{group(read), topic(read)}, changes: true, request: func(s *scene) kmsg.Request { return commit(s.group, 1, s.topic) }},
	{
		key: kmsg.OffsetFetch, needs: []need{group(describe), topic(describe)}, request: func(s *scene) kmsg.Request { return fetchOffsets(s.group, s.topic) },
		reveals: func(_ *scene, resp kmsg.Response) bool {
			r := resp.(*kmsg.OffsetFetchResponse)
			return len(r.Topics) > 0 && r.Topics[0].Partitions[0].Offset >= 0 ||
				len(r.Groups) > 0 && len(r.Groups[0].Topics) > 0 && r.Groups[0].Topics[0].Partitions[0].Offset >= 0
		},
	},
	{
		key: kmsg.OffsetFetch, name: "of all", needs: []need{group(describe), topic(describe).silently()}, since: 2, reveals: namesTopic,
		request: func(s *scene) kmsg.Request { return fetchOffsets(s.group) },
	},
	{key: kmsg.FindCoordinator, name: "of a group", needs: []need{group(describe)}, request: func(s *scene) kmsg.Request { return findCoordinator(0, s.group) }},
	{key: kmsg.FindCoordinator, name: "of a transaction", needs: []need{txn(describe)}, since: 1, request: func(s *scene) kmsg.Request { return findCoordinator(1, s.txn) }},
	{key: kmsg.JoinGroup, needs: []need{group(read)}, changes: true, request: func(s *scene) kmsg.Request { return join(s.group, 0) }},
	{key: kmsg.Heartbeat, needs: []need{group(read)}, request: func(s *scene) kmsg.Request {
		return &kmsg.HeartbeatRequest{Group: s.group, Generation: 1, MemberID: s.join()}
	}},
	{key: kmsg.LeaveGroup, needs: []need{group(read)}, changes: true, request: func(s *scene) kmsg.Request {
		id := s.join()
		return &kmsg.LeaveGroupRequest{Group: s.group, MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}}}
	}},
	{key: kmsg.SyncGroup, needs: []need{group(read)}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.SyncGroupRequest{Group: s.group, Generation: 1, MemberID: s.join(), ProtocolType: new("test"), Protocol: new("any")}
	}},
	{
		key: kmsg.DescribeGroups, needs: []need{group(describe)}, reveals: func(_ *scene, resp kmsg.Response) bool { return mentions(resp, "Empty") },
		request: func(s *scene) kmsg.Request { return &kmsg.DescribeGroupsRequest{Groups: []string{s.group}} },
	},
	{
		key: kmsg.ListGroups, needs: []need{group(describe).or(whole(describe)).silently()}, request: func(*scene) kmsg.Request { return &kmsg.ListGroupsRequest{} },
		reveals: func(s *scene, resp kmsg.Response) bool { return mentions(resp, s.group) },
	},
	{key: kmsg.CreateTopics, needs: []need{fresh(creating).or(whole(creating))}, changes: true, request: func(s *scene) kmsg.Request { return create(s.fresh) }},
	{
		key: kmsg.CreateTopics, name: "that exist", needs: []need{topic(creating).or(whole(creating))}, outcome: kerr.TopicAlreadyExists,
		request: func(s *scene) kmsg.Request { return create(s.topic) },
	},
	{key: kmsg.DeleteTopics, needs: []need{topic(deleting).or(whole(deleting))}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{TimeoutMillis: 30_000, TopicNames: []string{s.topic}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &s.topic}}}
	}},
	{key: kmsg.DeleteTopics, name: "by id", needs: []need{topic(deleting).or(whole(deleting))}, since: 6, byID: true, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{TimeoutMillis: 30_000, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.topicID}}}
	}},
	{key: kmsg.DeleteRecords, needs: []need{topic(deleting)}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteRecordsRequest{TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: s.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
		}}
	}},
	{key: kmsg.InitProducerID, needs: []need{whole(kmsg.ACLOperationIdempotentWrite).or(anyTopic(write))}, request: func(*scene) kmsg.Request { return initProducer(nil) }},
	{key: kmsg.InitProducerID, name: "for transactions", needs: []need{txn(write)}, changes: true, request: func(s *scene) kmsg.Request { return initProducer(&s.txn) }},
	{key: kmsg.OffsetForLeaderEpoch, needs: []need{topic(describe).or(whole(kmsg.ACLOperationClusterAction))}, request: func(s *scene) kmsg.Request {
		return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: s.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
		}}
	}},
	{key: kmsg.AddPartitionsToTxn, needs: []need{txn(write), topic(write)}, changes: true, request: func(s *scene) kmsg.Request { return s.addPartitions(s.topic) }},
	{key: kmsg.AddOffsetsToTxn, needs: []need{txn(write), group(read)}, changes: true, request: func(s *scene) kmsg.Request { return s.addOffsets() }},
	{key: kmsg.EndTxn, needs: []need{txn(write)}, changes: true, request: func(s *scene) kmsg.Request {
		s.prepare(s.addPartitions(s.topic))
		return &kmsg.EndTxnRequest{TransactionalID: s.txn, ProducerID: s.producer, ProducerEpoch: s.epoch}
	}},
	{key: kmsg.WriteTxnMarkers, needs: []need{whole(altering).or(whole(kmsg.ACLOperationClusterAction))}, request: func(s *scene) kmsg.Request {
		return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{
			{ProducerID: s.producer, ProducerEpoch: s.epoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: s.topic, Partitions: []int32{0}}}},
		}}
	}},
	{key: kmsg.TxnOffsetCommit, needs: []need{txn(write), group(read), topic(read)}, changes: true, request: func(s *scene) kmsg.Request {
		s.prepare(s.addOffsets())
		return &kmsg.TxnOffsetCommitRequest{
			TransactionalID: s.txn, Group: s.group, ProducerID: s.producer, ProducerEpoch: s.epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: s.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: -1}}}},
		}
	}},
	{key: kmsg.DescribeACLs, needs: []need{whole(describe)}, reveals: namesUser, request: func(s *scene) kmsg.Request {
		s.settle(s.addACL())
		return describeACLs("User:" + s.otherUser)
	}},
	{key: kmsg.CreateACLs, needs: []need{whole(altering)}, changes: true, request: func(s *scene) kmsg.Request { return s.addACL() }},
	{key: kmsg.DeleteACLs, needs: []need{whole(altering)}, changes: true, reveals: namesUser, request: func(s *scene) kmsg.Request {
		s.settle(s.addACL())
		return deleteACLs("User:" + s.otherUser)
	}},
	{
		key: kmsg.DescribeConfigs, name: "of a topic", needs: []need{topic(describeSettings)}, reveals: hasConfigs,
		request: func(s *scene) kmsg.Request { return describeConfigs(kmsg.ConfigResourceTypeTopic, s.topic) },
	},
	{
		key: kmsg.DescribeConfigs, name: "of a broker", needs: []need{whole(describeSettings)}, reveals: hasConfigs,
		request: func(*scene) kmsg.Request { return describeConfigs(kmsg.ConfigResourceTypeBroker, "1") },
	},
	{key: kmsg.AlterConfigs, needs: []need{topic(editSettings)}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.topic,
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("99999999")}},
		}}}
	}},
	{key: kmsg.DescribeLogDirs, needs: []need{whole(describe)}, since: 3, reveals: namesTopic, request: func(*scene) kmsg.Request { return &kmsg.DescribeLogDirsRequest{} }},
	{key: kmsg.CreatePartitions, needs: []need{topic(altering)}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.CreatePartitionsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: s.topic, Count: 2}}}
	}},
	{key: kmsg.DeleteGroups, needs: []need{group(deleting)}, changes: true, request: func(s *scene) kmsg.Request { return &kmsg.DeleteGroupsRequest{Groups: []string{s.group}} }},
	{key: kmsg.ElectLeaders, needs: []need{whole(altering)}, outcome: kerr.ElectionNotNeeded, request: func(s *scene) kmsg.Request {
		return &kmsg.ElectLeadersRequest{TimeoutMillis: 30_000, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}}
	}},
	{key: kmsg.IncrementalAlterConfigs, needs: []need{topic(editSettings)}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.topic,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("99999999")}},
		}}}
	}},
	{key: kmsg.AlterPartitionAssignments, needs: []need{whole(altering)}, outcome: kerr.NoReassignmentInProgress, request: func(s *scene) kmsg.Request {
		return &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: 30_000, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: s.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: 0}}},
		}}
	}},
	{key: kmsg.ListPartitionReassignments, needs: []need{whole(describe)}, request: func(*scene) kmsg.Request {
		return &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: 30_000}
	}},
	{key: kmsg.OffsetDelete, needs: []need{group(deleting), topic(read)}, changes: true, request: func(s *scene) kmsg.Request { return deleteOffsets(s.group, s.topic) }},
	{key: kmsg.DescribeClientQuotas, needs: []need{whole(describeSettings)}, reveals: namesUser, request: func(s *scene) kmsg.Request {
		s.settle(s.addQuota())
		return describeQuotas(s.otherUser)
	}},
	{key: kmsg.AlterClientQuotas, needs: []need{whole(editSettings)}, changes: true, request: func(s *scene) kmsg.Request { return s.addQuota() }},
	{key: kmsg.DescribeUserSCRAMCredentials, needs: []need{whole(describe)}, reveals: hasCredentials, request: func(s *scene) kmsg.Request {
		s.settle(s.addUser())
		// Kafka 4.3 never sends its refusal of a request that has a null list.
		return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: s.otherUser}}}
	}},
	{key: kmsg.AlterUserSCRAMCredentials, needs: []need{whole(altering)}, changes: true, request: func(s *scene) kmsg.Request { return s.addUser() }},
	{
		key: kmsg.DescribeCluster, needs: []need{whole(describe).silently()},
		request: func(*scene) kmsg.Request {
			return &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true}
		},
		reveals: func(_ *scene, resp kmsg.Response) bool {
			return hasOperations(resp.(*kmsg.DescribeClusterResponse).ClusterAuthorizedOperations)
		},
	},
	{key: kmsg.DescribeProducers, needs: []need{topic(read)}, request: func(s *scene) kmsg.Request {
		return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}}
	}},
	{key: kmsg.DescribeTransactions, needs: []need{txn(describe), topic(describe).silently()}, reveals: namesTopic, request: func(s *scene) kmsg.Request {
		s.prepare(s.addPartitions(s.topic))
		return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.txn}}
	}},
	{
		key: kmsg.ListTransactions, needs: []need{txn(describe).silently()}, request: func(*scene) kmsg.Request { return kmsg.NewPtrListTransactionsRequest() },
		reveals: func(s *scene, resp kmsg.Response) bool { return mentions(resp, s.txn) },
	},
}

func hasConfigs(_ *scene, resp kmsg.Response) bool {
	return len(resp.(*kmsg.DescribeConfigsResponse).Resources[0].Configs) > 0
}

func hasCredentials(_ *scene, resp kmsg.Response) bool {
	results := resp.(*kmsg.DescribeUserSCRAMCredentialsResponse).Results
	return len(results) > 0 && len(results[0].CredentialInfos) > 0
}

func (s *scene) addACL() kmsg.Request {
	return createACLs(acl.Allow("User:"+s.otherUser, read, acl.Topic(s.topic)))
}

func (s *scene) addQuota() kmsg.Request {
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &s.otherUser}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1 << 20}},
	}}}
}

func (s *scene) addUser() kmsg.Request {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: s.otherUser, Mechanism: 1, Iterations: 4096, Salt: bytes.Repeat([]byte{1}, 16), SaltedPassword: bytes.Repeat([]byte{2}, 32)},
	}}
}
