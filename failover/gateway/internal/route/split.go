package route

// The requests that are split among leaders or coordinators. Their answers are merged in the order of the request.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicOf is the shape that kmsg gives a topic, in requests and in responses.
type topicOf[P any] = struct {
	Topic       string
	Partitions  []P
	UnknownTags kmsg.Tags
}

// byLeader serves a request that lists topics. A partition that it names twice is answered once.
func byLeader[QT ~topicOf[Q], AT ~topicOf[A], R kmsg.Response, Q, A any](
	c *call, once bool, asked []QT, index func(Q) int32,
	request func(*atlas, []QT) kmsg.Request, answered func(R) []AT, outcome func(A) (index int32, code int16),
) ([]AT, error) {
	e := errand[partition, A]{once: once, locate: func(a *atlas, p partition) *peer { return a.locate(p).peer }}
	for _, t := range asked {
		for _, p := range topicOf[Q](t).Partitions {
			e.keys = append(e.keys, partition{topicOf[Q](t).Topic, index(p)})
		}
	}
	e.request = func(a *atlas, keys []partition) kmsg.Request {
		var topics []QT
		mine := setOf(keys)
		for _, whole := range asked {
			t := topicOf[Q](whole)
			t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p Q) bool { return !mine[partition{t.Topic, index(p)}] })
			if len(t.Partitions) > 0 {
				topics = append(topics, QT(t))
			}
		}
		return request(a, topics)
	}
	e.read = func(a *atlas, resp kmsg.Response, _ []partition, found func(partition, A, bool)) {
		for _, t := range answered(resp.(R)) {
			for _, answer := range topicOf[A](t).Partitions {
				i, code := outcome(answer)
				p := partition{topicOf[A](t).Topic, i}
				found(p, answer, code != 0 && c.router.notLeading(a.locate(p), code))
			}
		}
	}
	answers, err := e.run(c)
	if err != nil {
		return nil, err
	}
	merged := make([]AT, len(asked))
	for i, whole := range asked {
		t := topicOf[A]{Topic: topicOf[Q](whole).Topic}
		for _, p := range topicOf[Q](whole).Partitions {
			t.Partitions = move(t.Partitions, answers, partition{t.Topic, index(p)})
		}
		merged[i] = AT(t)
	}
	return merged, nil
}

// byCoordinator serves a request that lists groups or transactional ids.
func byCoordinator[R kmsg.Response, Q, A any](
	c *call, topic string, once bool, asked []Q, name func(Q) string,
	request func([]Q) kmsg.Request, answered func(R) []A, outcome func(A) (name string, code int16),
) (merged []A, _ error) {
	e := errand[string, A]{once: once, locate: func(a *atlas, key string) *peer { return a.coordinator(topic, key) }}
	for _, q := range asked {
		e.keys = append(e.keys, name(q))
	}
	e.request = func(_ *atlas, keys []string) kmsg.Request {
		mine := setOf(keys)
		return request(slices.DeleteFunc(slices.Clone(asked), func(q Q) bool { return !mine[name(q)] }))
	}
	e.read = func(_ *atlas, resp kmsg.Response, _ []string, found func(string, A, bool)) {
		for _, answer := range answered(resp.(R)) {
			key, code := outcome(answer)
			found(key, answer, notCoordinating(code))
		}
	}
	answers, err := e.run(c)
	for _, key := range e.keys {
		merged = move(merged, answers, key)
	}
	return merged, err
}

func setOf[K comparable](keys []K) map[K]bool {
	set := make(map[K]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set
}

// move takes a key's answer, if it is still there, from the map to the list.
func move[K comparable, A any](to []A, from map[K]A, key K) []A {
	if answer, ok := from[key]; ok {
		to = append(to, answer)
		delete(from, key)
	}
	return to
}

func itself[T any](v T) T { return v }

func (c *call) listOffsets(req *kmsg.ListOffsetsRequest) (kmsg.Response, error) {
	topics, err := byLeader(c, repeatable, req.Topics,
		func(p kmsg.ListOffsetsRequestTopicPartition) int32 { return p.Partition },
		func(a *atlas, topics []kmsg.ListOffsetsRequestTopic) kmsg.Request {
			for _, t := range topics {
				for i, p := range t.Partitions {
					t.Partitions[i].CurrentLeaderEpoch = a.locate(partition{t.Topic, p.Partition}).fence(p.CurrentLeaderEpoch)
				}
			}
			part := *req
			part.Topics = topics
			return &part
		},
		func(r *kmsg.ListOffsetsResponse) []kmsg.ListOffsetsResponseTopic { return r.Topics },
		func(p kmsg.ListOffsetsResponseTopicPartition) (int32, int16) { return p.Partition, p.ErrorCode })
	return &kmsg.ListOffsetsResponse{Topics: topics}, err
}

func (c *call) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest) (kmsg.Response, error) {
	topics, err := byLeader(c, repeatable, req.Topics,
		func(p kmsg.OffsetForLeaderEpochRequestTopicPartition) int32 { return p.Partition },
		func(a *atlas, topics []kmsg.OffsetForLeaderEpochRequestTopic) kmsg.Request {
			for _, t := range topics {
				for i, p := range t.Partitions {
					// A client with stale metadata may have read a later epoch. A leader that does not know it would reset the client.
					t.Partitions[i].CurrentLeaderEpoch = a.locate(partition{t.Topic, p.Partition}).fence(max(p.CurrentLeaderEpoch, p.LeaderEpoch))
				}
			}
			part := *req
			part.Topics = topics
			return &part
		},
		func(r *kmsg.OffsetForLeaderEpochResponse) []kmsg.OffsetForLeaderEpochResponseTopic { return r.Topics },
		func(p kmsg.OffsetForLeaderEpochResponseTopicPartition) (int32, int16) {
			return p.Partition, p.ErrorCode
		})
	return &kmsg.OffsetForLeaderEpochResponse{Topics: topics}, err
}

func (c *call) describeProducers(req *kmsg.DescribeProducersRequest) (kmsg.Response, error) {
	topics, err := byLeader(c, repeatable, req.Topics, itself[int32],
		func(_ *atlas, topics []kmsg.DescribeProducersRequestTopic) kmsg.Request {
			return &kmsg.DescribeProducersRequest{Version: req.Version, Topics: topics}
		},
		func(r *kmsg.DescribeProducersResponse) []kmsg.DescribeProducersResponseTopic { return r.Topics },
		func(p kmsg.DescribeProducersResponseTopicPartition) (int32, int16) { return p.Partition, p.ErrorCode })
	return &kmsg.DescribeProducersResponse{Topics: topics}, err
}

func (c *call) deleteRecords(req *kmsg.DeleteRecordsRequest) (kmsg.Response, error) {
	topics, err := byLeader(c, once, req.Topics,
		func(p kmsg.DeleteRecordsRequestTopicPartition) int32 { return p.Partition },
		func(_ *atlas, topics []kmsg.DeleteRecordsRequestTopic) kmsg.Request {
			return &kmsg.DeleteRecordsRequest{Version: req.Version, Topics: topics, TimeoutMillis: req.TimeoutMillis}
		},
		func(r *kmsg.DeleteRecordsResponse) []kmsg.DeleteRecordsResponseTopic { return r.Topics },
		func(p kmsg.DeleteRecordsResponseTopicPartition) (int32, int16) { return p.Partition, p.ErrorCode })
	return &kmsg.DeleteRecordsResponse{Topics: topics}, err
}

func (c *call) writeTxnMarkers(req *kmsg.WriteTxnMarkersRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	for _, m := range req.Markers {
		topics, err := byLeader(c, once, m.Topics, itself[int32],
			func(_ *atlas, topics []kmsg.WriteTxnMarkersRequestMarkerTopic) kmsg.Request {
				part := m
				part.Topics = topics
				return &kmsg.WriteTxnMarkersRequest{Version: req.Version, Markers: []kmsg.WriteTxnMarkersRequestMarker{part}}
			},
			func(r *kmsg.WriteTxnMarkersResponse) (topics []kmsg.WriteTxnMarkersResponseMarkerTopic) {
				for _, marker := range r.Markers {
					topics = append(topics, marker.Topics...)
				}
				return topics
			},
			func(p kmsg.WriteTxnMarkersResponseMarkerTopicPartition) (int32, int16) {
				return p.Partition, p.ErrorCode
			})
		if err != nil {
			return nil, err
		}
		resp.Markers = append(resp.Markers, kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID, Topics: topics})
	}
	return resp, nil
}

// firstBatchedOffsetFetch is the version from which OffsetFetch lists groups.
const firstBatchedOffsetFetch = 8

func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest) (kmsg.Response, error) {
	if req.Version < firstBatchedOffsetFetch {
		return coordinated(c, groups, req.Group, repeatable, func(r *kmsg.OffsetFetchResponse) int16 {
			// Version 1 has the group's code only in its partitions.
			if r.ErrorCode == 0 && len(r.Topics) > 0 && len(r.Topics[0].Partitions) > 0 {
				return r.Topics[0].Partitions[0].ErrorCode
			}
			return r.ErrorCode
		})
	}
	merged, err := byCoordinator(c, groups, repeatable, req.Groups,
		func(g kmsg.OffsetFetchRequestGroup) string { return g.Group },
		func(some []kmsg.OffsetFetchRequestGroup) kmsg.Request {
			return &kmsg.OffsetFetchRequest{Version: req.Version, Groups: some, RequireStable: req.RequireStable}
		},
		func(r *kmsg.OffsetFetchResponse) []kmsg.OffsetFetchResponseGroup { return r.Groups },
		func(g kmsg.OffsetFetchResponseGroup) (string, int16) { return g.Group, g.ErrorCode })
	return &kmsg.OffsetFetchResponse{Groups: merged}, err
}

func (c *call) describeGroups(req *kmsg.DescribeGroupsRequest) (kmsg.Response, error) {
	merged, err := byCoordinator(c, groups, repeatable, req.Groups, itself[string],
		func(some []string) kmsg.Request {
			return &kmsg.DescribeGroupsRequest{Version: req.Version, Groups: some, IncludeAuthorizedOperations: req.IncludeAuthorizedOperations}
		},
		func(r *kmsg.DescribeGroupsResponse) []kmsg.DescribeGroupsResponseGroup { return r.Groups },
		func(g kmsg.DescribeGroupsResponseGroup) (string, int16) { return g.Group, g.ErrorCode })
	return &kmsg.DescribeGroupsResponse{Groups: merged}, err
}

func (c *call) deleteGroups(req *kmsg.DeleteGroupsRequest) (kmsg.Response, error) {
	merged, err := byCoordinator(c, groups, once, req.Groups, itself[string],
		func(some []string) kmsg.Request { return &kmsg.DeleteGroupsRequest{Version: req.Version, Groups: some} },
		func(r *kmsg.DeleteGroupsResponse) []kmsg.DeleteGroupsResponseGroup { return r.Groups },
		func(g kmsg.DeleteGroupsResponseGroup) (string, int16) { return g.Group, g.ErrorCode })
	return &kmsg.DeleteGroupsResponse{Groups: merged}, err
}

func (c *call) describeTransactions(req *kmsg.DescribeTransactionsRequest) (kmsg.Response, error) {
	type state = kmsg.DescribeTransactionsResponseTransactionState
	merged, err := byCoordinator(c, transactions, repeatable, req.TransactionalIDs, itself[string],
		func(some []string) kmsg.Request {
			return &kmsg.DescribeTransactionsRequest{Version: req.Version, TransactionalIDs: some}
		},
		func(r *kmsg.DescribeTransactionsResponse) []state { return r.TransactionStates },
		func(s state) (string, int16) { return s.TransactionalID, s.ErrorCode })
	return &kmsg.DescribeTransactionsResponse{TransactionStates: merged}, err
}
