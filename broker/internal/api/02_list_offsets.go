package api

// ListOffsets, v1 to v7.
//
// Both isolation levels get the same answer. A new leader that does not yet know how much its
// predecessor showed waits briefly, and then refuses all but the earliest offset (KIP-207).

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/stream"
)

// The timestamps that ask for something other than a time.
const (
	latestOffset   = -1
	earliestOffset = -2
	newestRecord   = -3
)

// settleWait is how long a request waits for new leaders to settle.
const settleWait = time.Second

var notFound = log.Found{Offset: -1, Timestamp: -1, Epoch: stream.NoEpoch}

func (s *Server) handleListOffsets(ctx context.Context, c *call, req *kmsg.ListOffsetsRequest) reply {
	return func() kmsg.Response {
		ctx, cancel := context.WithDeadline(ctx, c.arrived.Add(settleWait))
		defer cancel()
		view := s.cfg.Metadata.View()
		resp := kmsg.NewPtrListOffsetsResponse()
		// A search reads the disk, so a request gets one for each partition. Kafka refuses repeats too.
		searched := make(map[*replica.Leader]bool)
		for _, t := range req.Topics {
			topic := view.Topic(t.Topic)
			answers := make([]kmsg.ListOffsetsResponseTopicPartition, len(t.Partitions))
			for i, p := range t.Partitions {
				found := notFound
				leader, err := s.leader(topic, p.Partition, stream.Epoch(p.CurrentLeaderEpoch))
				if err == nil && p.Timestamp != latestOffset && p.Timestamp != earliestOffset {
					if searched[leader] {
						err = kerr.InvalidRequest
					}
					searched[leader] = true
				}
				if err == nil {
					found, err = findOffset(ctx, leader, p.Timestamp, req.Version)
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

func findOffset(ctx context.Context, l *replica.Leader, timestamp int64, version int16) (log.Found, error) {
	switch {
	case timestamp < newestRecord || timestamp == newestRecord && version < 7:
		return notFound, kerr.UnsupportedVersion
	case timestamp == earliestOffset:
		bounds := l.Bounds()
		start := l.Gaps().Below(bounds.Visible).Translate(bounds.Start)
		return log.Found{Offset: start, Timestamp: -1, Epoch: l.History().At(start)}, nil
	}

	bounds := awaitSettled(ctx, l)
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
		found, ok = log.Found{Offset: bounds.Visible, Timestamp: -1, Epoch: l.Epoch()}, true
	case timestamp == newestRecord:
		found, ok, err = l.MaxTimestamp()
	default:
		found, ok, err = l.OffsetForTime(timestamp)
	}
	if !ok || err != nil {
		return notFound, err
	}
	return found, nil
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
