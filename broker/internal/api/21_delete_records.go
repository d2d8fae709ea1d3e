package api

// DeleteRecords, v0 to v2.
//
// The answer waits until the new start is durable in the whole ISR, and in that of every standby
// that is in sync. After REQUEST_TIMED_OUT the records may be gone or not.

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// deletion is what a request asks of one partition. If it names one twice, the last offset counts.
type deletion struct {
	topic   string
	to      stream.Offset
	answers []*kmsg.DeleteRecordsResponseTopicPartition
	// end is the log's as the request came, so that it spares what the connection produces next.
	end stream.Offset
}

func (s *Server) handleDeleteRecords(ctx context.Context, c *call, req *kmsg.DeleteRecordsRequest) reply {
	view := s.cfg.Metadata.View()
	resp := &kmsg.DeleteRecordsResponse{Topics: make([]kmsg.DeleteRecordsResponseTopic, len(req.Topics))}
	deletions := map[*replica.Leader]deletion{}
	for i, t := range req.Topics {
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: answers}
		denied := c.need(kmsg.ACLOperationDelete, acl.Topic(t.Topic))
		for j, p := range t.Partitions {
			leader, err := s.deletable(view.Topic(t.Topic), p.Partition)
			err = cmp.Or(denied, err)
			answers[j] = kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, LowWatermark: -1, ErrorCode: errorCode(err)}
			if err == nil {
				deletions[leader] = deletion{t.Topic, stream.Offset(p.Offset), append(deletions[leader].answers, &answers[j]), leader.Bounds().End}
			}
		}
	}
	return func() kmsg.Response {
		ctx, cancel := context.WithDeadline(ctx, c.deadline(req.TimeoutMillis))
		defer cancel()
		var all sync.WaitGroup
		for leader, d := range deletions {
			all.Go(func() {
				start, err := d.trim(ctx, leader)
				code := errorCode(s.readError(d.topic, d.answers[0].Partition, err))
				for _, answer := range d.answers {
					if answer.ErrorCode = code; err == nil {
						answer.LowWatermark = int64(start)
					}
				}
			})
		}
		all.Wait()
		return resp
	}
}

func (s *Server) deletable(topic *decide.Topic, index int32) (*replica.Leader, error) {
	if topic != nil && isInternal(topic.Name) {
		return nil, kerr.InvalidTopicException
	}
	leader, err := s.leader(topic, index, stream.NoEpoch)
	if err == nil && !topic.Cleaning().Delete {
		err = kerr.PolicyViolation
	}
	return leader, err
}

func (d deletion) trim(ctx context.Context, l *replica.Leader) (stream.Offset, error) {
	if d.to == latestOffset {
		d.to = min(awaitSettled(ctx, l).Visible, d.end)
	}
	start, err := l.Trim(ctx, d.to)
	if err != nil && errors.Is(err, ctx.Err()) {
		err = kerr.RequestTimedOut
	}
	return start, err
}
