package api

// Produce, v3 to v11.
//
// v0 to v2 are advertised, because librdkafka compresses only if they are, but refused. acks=1 waits
// like acks=all. A batch that was appended but not acknowledged gets REQUEST_TIMED_OUT even where
// Kafka says NOT_LEADER_OR_FOLLOWER, which clients take to mean that it was not written.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/wire"
	"github.com/holdfast/holdfast/metadata"
)

// appended is a batch on its way into a leader's log, and then to its ack.
type appended struct {
	name    string
	topic   *decide.Topic // nil if there is none of the name
	header  batch.Header
	records []byte // until the handler returns
	answer  *kmsg.ProduceResponseTopicPartition

	leader *replica.Leader
	span   log.Span
	time   appendTime
}

func (s *Server) handleProduce(ctx context.Context, c *call, req *kmsg.ProduceRequest) reply {
	view, deadline := s.cfg.Metadata.View(), c.deadline(req.TimeoutMillis)
	resp := &kmsg.ProduceResponse{Topics: make([]kmsg.ProduceResponseTopic, len(req.Topics))}
	var waiting, openers []*appended
	settle := func(a *appended, err error) {
		if a.records = nil; err == nil {
			waiting = append(waiting, a)
			return
		}
		index := a.answer.Partition
		a.answer.ErrorCode, a.answer.ErrorMessage = errorCode(err), errorMessage(err)
		if errors.Is(err, kerr.NotLeaderForPartition) {
			s.hintLeader(resp, a.answer, view.Route(a.topic, index))
		}
		if kerr.IsRetriable(err) && a.header.Size > 0 && !c.conn.holds.Add(a.name, index, a.header, err) {
			c.conn.HangUp(err)
		}
		if req.Acks == 0 {
			s.cfg.Metrics.Refused(req.Key(), a.answer.ErrorCode)
			c.conn.HangUp(unheard(a.name, index, err))
		}
	}
	deniedID := c.mayTransact(req)
	for i, t := range req.Topics {
		topic, denied := view.Topic(t.Topic), deniedID
		if denied == nil {
			denied = c.mayProduce(t.Topic, topic)
		}
		answers := make([]kmsg.ProduceResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: t.Topic, Partitions: answers}
		for j, p := range t.Partitions {
			a := &appended{name: t.Topic, topic: topic, records: p.Records, answer: &answers[j]}
			a.answer.Default()
			a.answer.Partition, a.answer.BaseOffset = p.Partition, -1
			if denied != nil {
				settle(a, denied)
			} else if err := s.appendInOrder(ctx, c.conn, req, deadline, a); errors.Is(err, log.ErrUnverified) {
				openers = append(openers, a)
			} else {
				settle(a, err)
			}
		}
	}
	if len(openers) > 0 {
		for i, err := range s.appendOpeners(ctx, req, deadline, openers) {
			settle(openers[i], err)
		}
	}
	if req.Acks == 0 {
		for _, a := range waiting {
			c.conn.tally.Produced(a.header.Records, a.header.Size)
		}
		return nil
	}
	return func() kmsg.Response {
		defer c.conn.timer.Stop()
		for _, a := range waiting {
			c.conn.timer.Reset(time.Until(deadline))
			if a.await(ctx, c.conn.timer.C); a.answer.ErrorCode == 0 {
				c.conn.tally.Produced(a.header.Records, a.header.Size)
				c.conn.acks++
			}
		}
		return resp
	}
}

func (c *call) mayTransact(req *kmsg.ProduceRequest) error {
	if req.TransactionID == nil {
		return nil
	}
	return c.need(kmsg.ACLOperationWrite, acl.TransactionalID(*req.TransactionID))
}

// mayProduce takes a nil topic if there is none of the name.
func (c *call) mayProduce(name string, topic *decide.Topic) error {
	return cmp.Or(c.need(kmsg.ACLOperationWrite, acl.Topic(name)), c.fenced(topic), c.mayProbe(name))
}

// mayProbe keeps the canary's topic to the controllers. Without security, only the client id tells them.
func (c *call) mayProbe(topic string) error {
	if topic == stream.CanaryTopic && (c.clientID != stream.CanaryClient || !c.super()) {
		return refuse(kerr.InvalidTopicException, "%s is internal, and only controllers write to it", topic)
	}
	return nil
}

// unheard is why the connection of an acks=0 producer is closed. Only its own mistakes are worth a
// line in the log.
func unheard(topic string, index int32, err error) error {
	if kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage) {
		return err
	}
	return fmt.Errorf("%w: partition %d of %.249q, with acks=0: %w", wire.ErrProtocol, index, topic, err)
}

// parse reads the batch's header, and checks it against the request.
func (a *appended) parse(req *kmsg.ProduceRequest) (err error) {
	switch {
	case req.Version < 3:
		return kerr.UnsupportedVersion
	case req.Acks < -1 || req.Acks > 1:
		return refuse(kerr.InvalidRequiredAcks, "acks is %d, and must be all (-1), 0 or 1", req.Acks)
	case isInternal(a.name) && a.name != stream.CanaryTopic:
		return refuse(kerr.InvalidTopicException, "%s is internal, and only brokers write to it", a.name)
	}
	switch a.header, err = batch.ParseProduced(a.records); {
	case err != nil:
		return err
	case a.header.Codec() == batch.Zstd && req.Version < 7:
		return kerr.UnsupportedCompressionType
	case a.header.Transactional() && req.TransactionID == nil:
		return refuse(kerr.TransactionalIDAuthorizationFailed, "the batch is part of a transaction, but the request has no transactional id")
	}
	return nil
}

// appendInOrder checks a batch, and appends it unless the connection holds it back.
func (s *Server) appendInOrder(ctx context.Context, c *conn, req *kmsg.ProduceRequest, deadline time.Time, a *appended) (err error) {
	if err := a.parse(req); err != nil {
		return err
	}
	if err := c.holds.Take(a.name, a.answer.Partition, a.header); err != nil {
		return err
	}
	if a.leader, err = s.leader(a.topic, a.answer.Partition, stream.NoEpoch); err != nil {
		return err
	}
	// Only an idempotent producer is sure to send the batch again, and in order.
	if a.header.ProducerID >= 0 && c.regionReturned() {
		return kerr.NotLeaderForPartition
	}
	if err := admitRecords(a.topic, a.records, time.Now()); err != nil {
		return err
	}
	return a.append(ctx, deadline, log.Unverified)
}

func (a *appended) append(ctx context.Context, deadline time.Time, verified stream.Offset) error {
	return a.took(a.leader.Produce(ctx, deadline, a.header, a.records, verified))
}

// took notes the outcome of an append. It passes on [log.ErrUnverified], and gives any other error a code.
func (a *appended) took(span log.Span, err error) error {
	if a.span = span; errors.Is(err, log.ErrUnverified) {
		return err
	} else if errors.Is(err, kerr.ConcurrentTransactions) {
		err = refuse(kerr.NotEnoughReplicas, "a transaction of another of the producer's epochs is still open in the partition")
	} else if errors.Is(err, replica.ErrNoRoom) {
		err = refuse(kerr.RequestTimedOut, "the standby is too far behind to take the batch; see holdfast runbook mirror-lag")
	} else if log.LacksSpace(err) {
		err = refuse(kerr.KafkaStorageError, "the broker's disk is full; see holdfast runbook disk-full")
	} else if code := errorCode(err); code == kerr.UnknownServerError.Code || code == kerr.KafkaStorageError.Code {
		// A write that failed may have reached the disk all the same.
		err = refuse(kerr.RequestTimedOut, "the broker's log failed, and may or may not hold the batch (%v)", err)
	}
	a.time = appendTimeOf(a.leader, a.span, a.records)
	return err
}

func (a *appended) await(ctx context.Context, expired <-chan time.Time) {
	err := a.leader.AwaitUntil(ctx, a.span.End, expired)
	switch {
	case err == nil:
		a.acknowledge(a.leader.Bounds().Start)
		return
	case errors.Is(err, kerr.NotEnoughReplicasAfterAppend):
	case deposed(a.leader):
		err = refuse(kerr.RequestTimedOut, "the leader changed before the batch was safe; it may or may not be kept")
	default:
		err = refuse(kerr.RequestTimedOut, "replicas or the standby did not confirm the batch in time; it may or may not be kept")
	}
	a.answer.ErrorCode, a.answer.ErrorMessage = errorCode(err), errorMessage(err)
}

// acknowledge is for a batch that is visible.
func (a *appended) acknowledge(logStart stream.Offset) {
	a.answer.BaseOffset, a.answer.LogStartOffset = int64(a.span.Base), int64(logStart)
	a.answer.LogAppendTime = a.time.settle(a.leader, a.span)
}

// hintLeader spares the client a round of Metadata (KIP-951). Versions before 10 leave the hint out.
func (s *Server) hintLeader(resp *kmsg.ProduceResponse, answer *kmsg.ProduceResponseTopicPartition, r metadata.Route) {
	e, ok := s.endpoint(r.Leader)
	if !ok || e.id == s.self() {
		return
	}
	answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = int32(e.id), int32(r.Epoch)
	if !slices.ContainsFunc(resp.Brokers, func(b kmsg.ProduceResponseBroker) bool { return b.NodeID == int32(e.id) }) {
		resp.Brokers = append(resp.Brokers,
			kmsg.ProduceResponseBroker{NodeID: int32(e.id), Host: e.host, Port: e.port, Rack: &e.rack})
	}
}
