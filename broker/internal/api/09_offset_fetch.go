package api

// OffsetFetch, v1 to v8.
//
// Only acknowledged commits are shown. An offset is unstable from the append of a transaction's commit
// until its marker is visible. A group or a partition that is named twice is answered once. An offset
// in a gap is given as the gap's end.

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleOffsetFetch(ctx context.Context, c *call, req *kmsg.OffsetFetchRequest) reply {
	if c.tooManyNames(len(req.Groups)) {
		return nil
	}
	// Reading in the reply shows the commits that came before on this connection.
	return func() kmsg.Response {
		if req.Version < 8 {
			return s.fetchOneGroup(ctx, c, req)
		}
		resp := kmsg.NewPtrOffsetFetchResponse()
		for _, g := range distinct(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
			resp.Groups = append(resp.Groups, s.fetchOffsets(ctx, c, g, req.RequireStable))
		}
		return resp
	}
}

// fetchOneGroup translates from and to the versions that have one group to a request.
func (s *Server) fetchOneGroup(ctx context.Context, c *call, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil || req.Version < 2 {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	found := s.fetchOffsets(ctx, c, asked, req.RequireStable)
	resp := &kmsg.OffsetFetchResponse{ErrorCode: found.ErrorCode}
	for _, t := range found.Topics {
		answers := make([]kmsg.OffsetFetchResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			answers[i] = kmsg.OffsetFetchResponseTopicPartition(p)
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	return resp
}

// fetchOffsets takes null topics to mean all. An error is repeated for each partition, since v1 has
// no other place for it, and no client may mistake it for the lack of a commit.
func (s *Server) fetchOffsets(ctx context.Context, c *call, asked kmsg.OffsetFetchRequestGroup, requireStable bool) kmsg.OffsetFetchResponseGroup {
	var partitions []group.TopicPartition
	for _, t := range asked.Topics {
		for _, index := range t.Partitions {
			partitions = append(partitions, group.TopicPartition{Topic: t.Topic, Partition: index})
		}
	}
	partitions = distinct(partitions, func(p group.TopicPartition) group.TopicPartition { return p })
	var offsets []group.Fetched
	err := c.need(kmsg.ACLOperationDescribe, acl.Group(asked.Group))
	switch {
	case err != nil:
		for _, p := range partitions {
			offsets = append(offsets, group.Fetched{TopicPartition: p, Position: group.NoPosition})
		}
	case asked.Topics == nil:
		offsets, err = s.cfg.Groups.FetchAll(ctx, asked.Group)
		offsets = slices.DeleteFunc(offsets, func(o group.Fetched) bool { return !c.has(kmsg.ACLOperationDescribe, acl.Topic(o.Topic)) })
	default:
		offsets, err = s.cfg.Groups.Fetch(ctx, asked.Group, partitions)
	}

	answer := kmsg.OffsetFetchResponseGroup{Group: asked.Group, ErrorCode: errorCode(err)}
	view := s.cfg.Metadata.View()
	for i, o := range offsets {
		code := answer.ErrorCode
		if err == nil && !c.may(kmsg.ACLOperationDescribe, acl.Topic(o.Topic)) {
			o.Position, code = group.NoPosition, kerr.TopicAuthorizationFailed.Code
		} else if requireStable && o.Unstable {
			o.Position, code = group.NoPosition, kerr.UnstableOffsetCommit.Code
		}
		if topic := view.Topic(o.Topic); topic != nil && o.Offset >= 0 && int(o.Partition) < topic.Partitions() {
			o.Offset = view.Gaps(topic, o.Partition).Translate(o.Offset)
		}
		if i == 0 || o.Topic != offsets[i-1].Topic {
			answer.Topics = append(answer.Topics, kmsg.OffsetFetchResponseGroupTopic{Topic: o.Topic})
		}
		t := &answer.Topics[len(answer.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: o.Partition, Offset: int64(o.Offset), LeaderEpoch: int32(o.LeaderEpoch),
			Metadata: &o.Metadata, ErrorCode: code,
		})
	}
	return answer
}

// distinct keeps the first item with each key, so that repeating a name cannot multiply a response.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	var kept []T
	seen := make(map[K]bool)
	for _, item := range items {
		if k := key(item); !seen[k] {
			seen[k] = true
			kept = append(kept, item)
		}
	}
	return kept
}
