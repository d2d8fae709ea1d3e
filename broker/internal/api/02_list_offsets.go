package api

// ListOffsets, v1 to v11.
//
// A search by time waits a few seconds for the object store, and then has the client ask again.
// A new leader that does not yet know how much its predecessor showed waits briefly, and then
// refuses all but the earliest offset (KIP-207).

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
)

// The timestamps that ask for something other than a time.
const (
	latestOffset     = -1
	earliestOffset   = -2
	newestRecord     = -3
	earliestLocal    = -4
	latestTiered     = -5
	earliestToUpload = -6
)

// firstVersions says which version of the request brought each of those.
var firstVersions = map[int64]int16{latestOffset: 1, earliestOffset: 1, newestRecord: 7, earliestLocal: 8, latestTiered: 9, earliestToUpload: 11}

// A request waits so long for new leaders to settle, and for the object store.
const settleWait, storeWait = time.Second, 5 * time.Second

var notFound = log.Found{Offset: -1, Timestamp: -1, Epoch: stream.NoEpoch}

func (s *Server) handleListOffsets(ctx context.Context, c *call, req *kmsg.ListOffsetsRequest) reply {
	return func() kmsg.Response {
		ctx, cancel := context.WithDeadline(ctx, c.arrived.Add(storeWait))
		defer cancel()
		settling, cancel := context.WithDeadline(ctx, c.arrived.Add(settleWait))
		defer cancel()
		view := s.cfg.Metadata.View()
		resp := kmsg.NewPtrListOffsetsResponse()
		// A search reads the disk, so a request gets one for each partition. Kafka refuses repeats too.
		named := make(map[group.TopicPartition]int)
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				named[group.TopicPartition{Topic: t.Topic, Partition: p.Partition}]++
			}
		}
		for _, t := range req.Topics {
			topic, denied := view.Topic(t.Topic), c.need(kmsg.ACLOperationDescribe, acl.Topic(t.Topic))
			t.Partitions = distinct(t.Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) int32 { return p.Partition })
			answers := make([]kmsg.ListOffsetsResponseTopicPartition, len(t.Partitions))
			for i, p := range t.Partitions {
				found := notFound
				leader, err := s.leader(topic, p.Partition, stream.Epoch(p.CurrentLeaderEpoch))
				if named[group.TopicPartition{Topic: t.Topic, Partition: p.Partition}] > 1 {
					err = kerr.InvalidRequest
				}
				if err = cmp.Or(denied, err); err == nil {
					found, err = findOffset(ctx, settling, leader, p.Timestamp, req.Version, req.IsolationLevel == readCommitted)
				}
				answers[i] = kmsg.ListOffsetsResponseTopicPartition{
					Partition: p.Partition, ErrorCode: errorCode(s.readError(t.Topic, p.Partition, err)),
					Offset: int64(found.Offset), Timestamp: found.Timestamp, LeaderEpoch: int32(found.Epoch),
				}
			}
			resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: t.Topic, Partitions: answers})
		}
		return resp
	}
}

func findOffset(ctx, settling context.Context, l *replica.Leader, timestamp int64, version int16, committed bool) (log.Found, error) {
	switch first, special := firstVersions[timestamp]; {
	case timestamp < 0 && (!special || version < first):
		return notFound, kerr.UnsupportedVersion
	case timestamp == earliestOffset || timestamp == earliestLocal:
		bounds := l.Bounds()
		if timestamp == earliestLocal {
			bounds.Start, _ = l.Tiers()
		}
		return placeOf(l, l.Gaps().Below(bounds.Visible).Translate(bounds.Start)), nil
	case timestamp == latestTiered || timestamp == earliestToUpload:
		_, uploaded := l.Tiers()
		if uploaded <= l.Bounds().Start {
			return notFound, nil
		} else if timestamp == latestTiered {
			uploaded--
		}
		return placeOf(l, uploaded), nil
	}

	bounds := awaitSettled(settling, l)
	var found log.Found
	var ok bool
	var err error
	switch {
	case deposed(l):
		err = kerr.NotLeaderForPartition
	case !bounds.Settled && version < 5:
		err = kerr.LeaderNotAvailable
	case !bounds.Settled:
		err = kerr.OffsetNotAvailable
	case timestamp == latestOffset:
		return log.Found{Offset: bounds.Limit(committed), Timestamp: -1, Epoch: l.Epoch()}, nil
	case timestamp == newestRecord:
		found, ok, err = l.MaxTimestamp(ctx)
	default:
		found, ok, err = l.OffsetForTime(ctx, timestamp)
	}
	if errors.Is(err, tier.ErrPending) {
		err = kerr.LeaderNotAvailable // Every client retries this one, and the download goes on meanwhile.
	}
	if !ok || err != nil || committed && found.Offset >= bounds.Stable {
		return notFound, err
	}
	return found, nil
}

func placeOf(l *replica.Leader, offset stream.Offset) log.Found {
	epoch := l.History().At(offset)
	if epoch == stream.NoEpoch {
		epoch = l.Epoch() // The log is empty from there on.
	}
	return log.Found{Offset: offset, Timestamp: -1, Epoch: epoch}
}

// awaitSettled returns the leader's bounds once they are settled, or it is deposed, or ctx ends.
func awaitSettled(ctx context.Context, l *replica.Leader) replica.Bounds {
	if bounds := l.Bounds(); bounds.Settled {
		return bounds
	}
	wake := make(chan struct{}, 1)
	defer l.Watch(wake)()
	for {
		if bounds := l.Bounds(); bounds.Settled || deposed(l) || ctx.Err() != nil {
			return bounds
		}
		select {
		case <-wake:
		case <-ctx.Done():
		}
	}
}
