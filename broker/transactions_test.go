package broker_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

func TestTransactions(t *testing.T) {
	onOneBroker(t, map[string]func(*testing.T, *socket){
		"franz":     transactWithFranz,
		"fencing":   fenceAnEarlierProducer,
		"bump":      bumpOwnEpoch,
		"timeout":   timeOutATransaction,
		"late":      refuseLateWrites,
		"pipelined": openSeveralPartitionsInOrder,
		"refusals":  refuseWrongTransactions,
		"deleted":   endATransactionOfADeletedTopic,
		"describe":  describeTransactions,
		"operator":  abortAsAnOperator,
	})
}

func transactWithFranz(t *testing.T, s *socket) {
	topic := s.topic(2)
	ctx, client := s.franz(kgo.TransactionalID(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for _, value := range []string{"a", "aborted", "b", "c", "aborted"} {
		check(t, client.BeginTransaction())
		check(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}, &kgo.Record{Topic: topic, Partition: 1, Value: []byte(value)}).FirstErr())
		check(t, client.EndTransaction(ctx, value != "aborted"))
	}
	wantCommitted(t, s.address, topic, 0, "a b c")
	wantCommitted(t, s.address, topic, 1, "a b c")
}

func fenceAnEarlierProducer(t *testing.T, s *socket) {
	topic := s.topic(2)
	old := s.transactor(topic, time.Minute)
	old.put(topic, 0, "zombie")
	next := s.transactor(topic, time.Minute)
	if next.producer != old.producer || next.epoch != old.epoch+2 {
		t.Fatalf("producer %d, epoch %d follows %d, %d", next.producer, next.epoch, old.producer, old.epoch)
	}
	next.put(topic, 0, "kept")

	s.wantRefused("where it has written", old.batchRequest(topic, 0, "x"), kerr.InvalidProducerEpoch)
	s.wantRefused("where it has not", old.batchRequest(topic, 1, "x"), kerr.InvalidProducerEpoch)
	for version, want := range map[int16]*kerr.Error{0: kerr.InvalidProducerEpoch, 1: kerr.InvalidProducerEpoch, 2: kerr.ProducerFenced, 3: kerr.ProducerFenced} {
		wantCode(t, "add", ask[*kmsg.AddPartitionsToTxnResponse](s, old.addRequest(version, topic, 1)).Topics[0].Partitions[0].ErrorCode, want)
		wantCode(t, "add offsets", ask[*kmsg.AddOffsetsToTxnResponse](s, &kmsg.AddOffsetsToTxnRequest{
			Version: version, TransactionalID: topic, ProducerID: old.producer, ProducerEpoch: old.epoch, Group: "g",
		}).ErrorCode, want)
		wantCode(t, "end", ask[*kmsg.EndTxnResponse](s, old.endRequest(version, true)).ErrorCode, want)
	}
	wantCode(t, "init v3", ask[*kmsg.InitProducerIDResponse](s, old.initRequest(3)).ErrorCode, kerr.InvalidProducerEpoch)
	wantCode(t, "init v4", old.init(), kerr.ProducerFenced)

	next.finish(true)
	wantCommitted(t, s.address, topic, 0, "kept")
}

func bumpOwnEpoch(t *testing.T, s *socket) {
	topic := s.topic(1)
	x := s.transactor(topic, time.Minute)
	for _, open := range []bool{false, true} {
		if open {
			x.put(topic, 0, "aborted")
		}
		before, repeat := *x, *x
		wantCode(t, "a bump", x.init(), nil)
		wantCode(t, "its repeat", repeat.init(), nil)
		if x.producer != before.producer || x.epoch != before.epoch+1 || repeat.epoch != x.epoch {
			t.Fatalf("epoch %d became %d, and then %d", before.epoch, x.epoch, repeat.epoch)
		}
	}
	x.put(topic, 0, "kept")
	x.finish(true)
	wantCommitted(t, s.address, topic, 0, "kept")
}

func timeOutATransaction(t *testing.T, s *socket) {
	topic := s.topic(1)
	x := s.transactor(topic, 2*time.Second)
	x.put(topic, 0, "slow")
	wantCommitted(t, s.address, topic, 0, "")
	wantCode(t, "a commit", x.end(true), kerr.ProducerFenced)
	s.wantRefused("a write", x.batchRequest(topic, 0, "x"), kerr.InvalidProducerEpoch)
	if resumed := ask[*kmsg.InitProducerIDResponse](s, x.initRequest(4)); resumed.ErrorCode != 0 || resumed.ProducerEpoch != x.epoch+1 {
		t.Errorf("after its timeout, the producer of epoch %d is told %+v", x.epoch, resumed)
	}
}

func refuseLateWrites(t *testing.T, s *socket) {
	topic := s.topic(2)
	x := s.transactor(topic, time.Minute)
	s.wantRefused("before any transaction", x.batchRequest(topic, 0, "x"), kerr.TransactionAbortable)
	x.put(topic, 0, "aborted")
	s.wantRefused("to a partition that was not added", x.batchRequest(topic, 1, "x"), kerr.TransactionAbortable)
	x.finish(false)
	late := x.batchRequest(topic, 0, "late")
	s.wantRefused("after the abort", late, kerr.TransactionAbortable)
	late.Version = 10
	s.wantRefused("from an older client", late, kerr.InvalidTxnState)
	late.TransactionID = new("another")
	s.wantRefused("under another id", late, kerr.InvalidProducerIDMapping)
	late.TransactionID = nil
	s.wantRefused("under no id", late, kerr.TransactionalIDAuthorizationFailed)
	wantCommitted(t, s.address, topic, 0, "")
}

func openSeveralPartitionsInOrder(t *testing.T, s *socket) {
	topic := s.topic(3)
	x := s.transactor(topic, time.Minute)
	first := x.batchRequest(topic, 0, "a")
	for _, p := range []int32{1, 2} {
		first.Topics[0].Partitions = append(first.Topics[0].Partitions, x.batchRequest(topic, p, "a").Topics[0].Partitions...)
	}
	x.sequences[topic] = map[int32]int32{0: 1}
	add, second, end := x.addRequest(3, topic, 0, 2), x.batchRequest(topic, 0, "b"), x.endRequest(3, true)
	s.send(add, first, second, end)
	wantCode(t, "add", receive[*kmsg.AddPartitionsToTxnResponse](s, add).Topics[0].Partitions[0].ErrorCode, nil)
	for i, p := range receive[*kmsg.ProduceResponse](s, first).Topics[0].Partitions {
		wantCode(t, "the first batches", p.ErrorCode, []*kerr.Error{nil, kerr.TransactionAbortable, nil}[i])
	}
	wantCode(t, "the second", receive[*kmsg.ProduceResponse](s, second).Topics[0].Partitions[0].ErrorCode, nil)
	wantCode(t, "end", receive[*kmsg.EndTxnResponse](s, end).ErrorCode, nil)
	for p, want := range []string{"a b", "", "a"} {
		wantCommitted(t, s.address, topic, int32(p), want)
	}
}

func refuseWrongTransactions(t *testing.T, s *socket) {
	topic := s.topic(1)
	for what, c := range map[string]struct {
		x    transactor
		want *kerr.Error
	}{
		"an empty id":      {transactor{producer: -1, epoch: -1, timeout: time.Minute}, kerr.InvalidRequest},
		"a long id":        {transactor{id: strings.Repeat("x", 1025), producer: -1, epoch: -1, timeout: time.Minute}, kerr.InvalidRequest},
		"half a producer":  {transactor{id: topic, producer: 7, epoch: -1, timeout: time.Minute}, kerr.InvalidRequest},
		"no timeout":       {transactor{id: topic, producer: -1, epoch: -1}, kerr.InvalidTransactionTimeout},
		"too long timeout": {transactor{id: topic, producer: -1, epoch: -1, timeout: 15*time.Minute + time.Millisecond}, kerr.InvalidTransactionTimeout},
	} {
		wantCode(t, what, ask[*kmsg.InitProducerIDResponse](s, c.x.initRequest(4)).ErrorCode, c.want)
	}
	wantCode(t, "an unknown id", (&transactor{socket: s, id: topic}).add(topic, 0), kerr.InvalidProducerIDMapping)

	x := s.transactor(topic, 15*time.Minute)
	unmirrored := topic + ".none"
	wantCode(t, "create", s.create(topicSpec(unmirrored, 1, "holdfast.protection=none")).ErrorCode, nil)
	for other, want := range map[string]*kerr.Error{
		unmirrored: kerr.PolicyViolation, "absent": kerr.UnknownTopicOrPartition, stream.TransactionsTopic: kerr.InvalidTopicException,
	} {
		req := x.addRequest(3, topic, 0)
		req.Topics = append(req.Topics, x.addRequest(3, other, 0).Topics...)
		resp := ask[*kmsg.AddPartitionsToTxnResponse](s, req)
		wantCode(t, other, resp.Topics[1].Partitions[0].ErrorCode, want)
		wantCode(t, "the topic beside "+other, resp.Topics[0].Partitions[0].ErrorCode, kerr.OperationNotAttempted)
	}
	s.awaitLeader(unmirrored, 0)
	s.wantRefused("a batch for a topic that is not mirrored", x.batchRequest(unmirrored, 0, "x"), kerr.InvalidRecord)
	s.wantRefused("a batch for the transactions topic", produceRequest(stream.TransactionsTopic, batchOf("x")), kerr.InvalidTopicException)
	wantCode(t, "an end with no beginning", x.end(true), kerr.InvalidTxnState)

	x.put(topic, 0, "kept")
	x.finish(true)
	wantCode(t, "the commit again", x.end(true), nil)
	wantCode(t, "an abort after it", x.end(false), kerr.InvalidTxnState)
}

func endATransactionOfADeletedTopic(t *testing.T, s *socket) {
	topic := s.topic(1)
	x := s.transactor(topic, time.Minute)
	x.put(topic, 0, "gone")
	wantCode(t, "delete", s.delete(6, topic), nil)
	s.topic(1)
	x.finish(true)
	s.wantWritten(produceRequest(topic, batchOf("no marker came first")), 0)
}

func describeTransactions(t *testing.T, s *socket) {
	topic := s.topic(2)
	ctx, client := s.franz()
	admin := kadm.NewClient(client)
	x, idle := s.transactor(topic, time.Minute), s.transactor(topic+".idle", time.Minute)
	s.wantWritten(produceRequest(topic, batchOf("plain")), 0)
	before := time.Now().UnixMilli()
	x.put(topic, 0, "a")
	x.put(topic, 1, "b")

	described, err := admin.DescribeTransactions(ctx, topic, "nobody")
	check(t, err)
	if d := described[topic]; d.State != "Ongoing" || d.ProducerID != x.producer || d.TimeoutMillis != 60_000 || d.StartTimestamp < before || len(d.Topics[topic]) != 2 {
		t.Errorf("it is described as %+v", d)
	}
	if err := described["nobody"].Err; err == nil || !strings.Contains(err.Error(), "TRANSACTIONAL_ID_NOT_FOUND") {
		t.Errorf("an unknown id gives %v", err)
	}
	for _, c := range []struct {
		states   []string
		duration int64
		want     int
	}{{nil, -1, 2}, {[]string{"Ongoing"}, -1, 1}, {[]string{"Ongoing"}, 3_600_000, 0}, {[]string{"Odd"}, -1, 0}} {
		resp := ask[*kmsg.ListTransactionsResponse](s, &kmsg.ListTransactionsRequest{
			Version: 1, StateFilters: c.states, ProducerIDFilters: []int64{x.producer, idle.producer}, DurationFilterMillis: c.duration,
		})
		if unknown := len(c.states) > 0 && c.states[0] == "Odd"; resp.ErrorCode != 0 || len(resp.TransactionStates) != c.want || unknown != (len(resp.UnknownStateFilters) == 1) {
			t.Errorf("%+v lists %+v", c, resp)
		}
	}

	for _, start := range []int64{1, -1} {
		producers, err := admin.DescribeProducers(ctx, kadm.TopicsSet{topic: {0: {}}})
		check(t, err)
		if got := producers.SortedProducers(); len(got) != 1 || got[0].ProducerID != x.producer || got[0].LastSequence != 0 || got[0].CurrentTxnStartOffset != start {
			t.Errorf("the producers are %+v, want one whose transaction starts at %d", got, start)
		}
		x.finish(true)
	}
}

func abortAsAnOperator(t *testing.T, s *socket) {
	topic := s.topic(2)
	x := s.transactor(topic, 15*time.Minute)
	x.put(topic, 0, "a")
	x.put(topic, 1, "b")
	wantCode(t, "a commit marker", x.writeMarker(topic, 0, true), kerr.InvalidRequest)
	other := *x
	other.epoch = math.MaxInt16
	wantCode(t, "another epoch", other.forceAbort(topic, 0), kerr.InvalidProducerEpoch)
	wantCode(t, "the abort", x.forceAbort(topic, 0), nil)
	wantCode(t, "a commit of the rest", x.end(true), kerr.ProducerFenced)
	wantCommitted(t, s.address, topic, 0, "")
	wantCommitted(t, s.address, topic, 1, "")
}
