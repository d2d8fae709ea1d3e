package broker_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// These tests hold invariant 9 on real servers.

// dam keeps from the standby what east appends to some partitions.
type dam struct {
	t    *testing.T
	g    *testgroup.Group
	east *socket

	mu     sync.Mutex
	limits map[stream.Partition]stream.Offset
	links  []net.Conn
}

func dammed(t *testing.T, standbyTimeout time.Duration, partitions int32, configs ...string) (d *dam, topic string) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: standbyTimeout})
	d = &dam{t: t, g: g, east: dial(t, g.Bootstrap()[0]), limits: map[stream.Partition]stream.Offset{}}
	tap(t, g, func(worker, standby *net.TCPConn) {
		d.mu.Lock()
		d.links = append(d.links, worker)
		d.mu.Unlock()
		go passAll(worker, standby)
		for f := range frames(worker) {
			pass(standby, d.trim(f))
		}
	})
	topic = d.east.topic(partitions, configs...)
	g.Await("protection", func(s failover.Status) bool { return s.Protected })
	return d, topic
}

// trim takes the batches that are held back out of a frame.
func (d *dam) trim(f linkFrame) linkFrame {
	const atPartition, atBatches = 5, 33
	if link.Kind(f[4]) != link.Append {
		return f
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	limit, held := d.limits[stream.Partition{Topic: stream.TopicID(f[atPartition:]), Index: int32(binary.BigEndian.Uint32(f[atPartition+16:]))}]
	end := atBatches
	for end < len(f) {
		h, _ := batch.ParseHeader(f[end:])
		if held && h.Base >= limit {
			break
		}
		end += h.Size
	}
	if end == atBatches {
		return nil
	}
	binary.BigEndian.PutUint32(f, uint32(end-4))
	return f[:end]
}

func (d *dam) measure() map[stream.Partition]measure.Partition {
	return measure.Cluster(d.t.Context(), nil, []string{d.g.Topology.Brokers()[0].HTTP})
}

// hold lets so many more records of a partition through.
func (d *dam) hold(topic string, index int32, more stream.Offset) {
	p := stream.Partition{Topic: d.east.topicID(topic), Index: index}
	limit := d.measure()[p].End + more
	d.mu.Lock()
	defer d.mu.Unlock()
	d.limits[p] = limit
}

func (d *dam) holdCoordinator(id string, more stream.Offset) {
	d.hold(stream.TransactionsTopic, coordinatorPartition(id), more)
}

// release breaks the link, so that what was held back is sent again.
func (d *dam) release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.limits)
	for _, conn := range d.links {
		conn.Close()
	}
}

// loseEast waits until the standby has exactly what was let through.
func (d *dam) loseEast() {
	eventually(d.t, "the standby to confirm the rest", func() bool {
		measured := d.measure()
		d.mu.Lock()
		defer d.mu.Unlock()
		for id, p := range measured {
			if limit, held := d.limits[id]; p.Standbys[0].Confirmed < p.End && (!held || p.Standbys[0].Confirmed < limit) {
				return false
			}
		}
		return len(measured) > 0
	})
	d.g.Stop("east-broker-1")
}

func coordinatorPartition(id string) int32 { return stream.PartitionFor(id, 12) }

// idOn makes a transactional id that the given partition of the transactions topic holds.
func idOn(name string, partition int32) string {
	for i := 0; ; i++ {
		if id := fmt.Sprint(name, "-", i); coordinatorPartition(id) == partition {
			return id
		}
	}
}

// stable is a partition's last stable offset.
func (s *socket) stable(topic string, partition int32) int64 {
	s.t.Helper()
	found := ask[*kmsg.ListOffsetsResponse](s, &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, IsolationLevel: 1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: -1}},
	}}}).Topics[0].Partitions[0]
	wantCode(s.t, "the last stable offset", found.ErrorCode, nil)
	return found.Offset
}

func TestEachStepOfATransactionWaitsForTheStandbyEvenOnAnAsyncTopic(t *testing.T) {
	d, topic := dammed(t, time.Hour, 1, "holdfast.protection=async")
	x := d.east.transactor("waits", time.Minute)
	wantCode(t, "add", x.add(topic, 0), nil)
	d.hold(topic, 0, 0)
	d.east.wantWritten(produceRequest(topic, batchOf("plain")), 0)
	d.east.wantRefused("an unshipped batch", briefly(x.batchRequest(topic, 0, "a")), kerr.RequestTimedOut)
	d.release()
	x.put(topic, 0, "a")

	// While the decision is unshipped nobody is told of it, and no partition has its marker.
	d.holdCoordinator(x.id, 0)
	d.hold(topic, 0, 0)
	committer, commit := d.east.another(), x.endRequest(3, true)
	committer.send(commit)
	decisions := stream.Partition{Topic: d.east.topicID(stream.TransactionsTopic), Index: coordinatorPartition(x.id)}
	eventually(t, "the decision", func() bool { p := d.measure()[decisions]; return p.Committed > p.Visible })
	wantCode(t, "an operator's abort", x.forceAbort(topic, 0), kerr.CoordinatorNotAvailable)
	if end := d.measure()[stream.Partition{Topic: d.east.topicID(topic)}].End; end != 2 {
		t.Fatalf("the partition ends at %d before the decision is safe", end)
	}
	d.mu.Lock()
	delete(d.limits, decisions)
	d.links[len(d.links)-1].Close()
	d.mu.Unlock()
	receive[*kmsg.EndTxnResponse](committer, commit) // It may have run out of time.
	wantCode(t, "the commit", x.end(true), nil)

	// While the marker is unshipped, the next transaction cannot begin.
	wantCode(t, "the next transaction", ask[*kmsg.AddPartitionsToTxnResponse](d.east, x.addRequest(3, topic, 0)).Topics[0].Partitions[0].ErrorCode,
		kerr.ConcurrentTransactions)
	d.release()
	x.awaitPhase("CompleteCommit")
	wantCommitted(t, d.east.address, topic, 0, "plain a")
}

// To a coordinator that has been deposed and does not know, the end of a later transaction looks like
// a repeat. Only the standby's ack tells it from one that still leads.
func TestARepeatedEndWaitsForTheStandby(t *testing.T) {
	d, topic := dammed(t, time.Hour, 1)
	x := d.east.transactor("repeats", time.Minute)
	x.put(topic, 0, "a")
	x.finish(true)
	d.holdCoordinator(x.id, 0)
	wantCode(t, "a repeat that the standby does not hear of", x.end(true), kerr.CoordinatorNotAvailable)
	d.release()
	eventually(t, "a repeat that it does", func() bool { return x.end(true) == 0 })
	d.loseEast()

	x.socket = served(t, d.g, 1, topic)
	x.put(topic, 0, "b")
	x.finish(true)
	wantCommitted(t, x.address, topic, 0, "a b")
}

// A deposed coordinator knows nothing of later epochs and transactions, so it would refuse a sound producer,
// even over a commit that its successor has made. Clients take such refusals as final.
func TestARefusalWaitsForTheStandby(t *testing.T) {
	d, topic := dammed(t, time.Hour, 1)
	x := d.east.transactor("refused", time.Minute)
	later := *x
	later.epoch++
	requests := []kmsg.Request{
		x.endRequest(3, true), x.batchRequest(topic, 0, "a"),
		later.initRequest(4), later.addRequest(3, topic, 0), later.batchRequest(topic, 0, "b"),
	}
	d.holdCoordinator(x.id, 0)
	decisions := stream.Partition{Topic: d.east.topicID(stream.TransactionsTopic), Index: coordinatorPartition(x.id)}
	var sockets []*socket
	for i, req := range requests {
		s := d.east.another()
		s.send(req)
		sockets = append(sockets, s)
		eventually(t, "a record for each refusal", func() bool {
			check(t, s.conn.SetReadDeadline(time.Now().Add(5*time.Millisecond)))
			if n, _ := s.conn.Read(make([]byte, 1)); n > 0 {
				t.Fatalf("request %d, %s, is answered before the standby has heard of it", i, kmsg.NameForKey(req.Key()))
			}
			p := d.measure()[decisions]
			return p.Committed-p.Visible > stream.Offset(i)
		})
	}
	d.release()
	for i, req := range requests {
		receive[kmsg.Response](sockets[i], req) // It may have run out of time.
	}
	wantCode(t, "an end with no beginning", x.end(true), kerr.InvalidTxnState)
	wantCode(t, "an epoch that was never given", later.add(topic, 0), kerr.ProducerFenced)
}

func TestAFailoverWithOneMarkerUnshippedKeepsTransactionsWhole(t *testing.T) {
	d, topic := dammed(t, time.Hour, 4, "holdfast.protection=async")
	decided, open := d.east.transactor("decided", time.Minute), d.east.transactor("open", time.Minute)
	decided.put(topic, 0, "a")
	decided.put(topic, 1, "b")
	open.put(topic, 2, "before")
	d.hold(topic, 1, 0)
	wantCode(t, "the commit", decided.end(true), nil)
	eventually(t, "one marker", func() bool { return d.east.stable(topic, 0) == 2 })
	d.loseEast()

	west := served(t, d.g, 1, topic)
	wantCommitted(t, west.address, topic, 0, "a")
	wantCommitted(t, west.address, topic, 1, "b")
	open.socket = west
	open.put(topic, 2, "after")
	open.put(topic, 3, "too")
	open.finish(true)
	wantCommitted(t, west.address, topic, 2, "before after")
	wantCommitted(t, west.address, topic, 3, "too")
	if d.g.Logged("may be torn") > 0 {
		t.Error("a tear is reported")
	}
}

func TestAForcedPromotionAbortsWhatItOrphansAndReportsWhatMayBeTorn(t *testing.T) {
	d, topic := dammed(t, time.Second, 7)
	begin := func(name string, coordinator int32) *transactor {
		return d.east.transactor(idOn(name, coordinator), 15*time.Minute)
	}
	ctx, idle := d.east.franz(kgo.TransactionalID(idOn("idle", 0)), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProduceRequestTimeout(time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))
	transfer := func(value string) error {
		check(t, idle.BeginTransaction())
		err := idle.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: 6, Value: []byte(value)}).FirstErr()
		if ended := idle.EndTransaction(ctx, err == nil); err == nil {
			return ended
		}
		return err
	}
	check(t, transfer("before"))

	// West gets the marker of one of its partitions, and neither the other's nor the decision.
	torn := begin("torn", 1)
	torn.put(topic, 0, "torn")
	torn.put(topic, 1, "torn")
	// It gets the whole of this one's log, and not its marker.
	complete := begin("complete", 2)
	complete.put(topic, 2, "complete")
	// It gets this one's decision, and of its partitions one record and nothing.
	prepared := begin("prepared", 3)
	prepared.put(topic, 3, "prepared")
	wantCode(t, "add", prepared.add(topic, 4), nil)
	for _, index := range []int32{1, 2, 3, 4} {
		d.hold(topic, index, 0)
	}
	d.holdCoordinator(torn.id, 0)
	d.holdCoordinator(prepared.id, 1)
	// It gets nothing of this one but its record.
	d.holdCoordinator(idOn("unknown", 4), 0)
	unknown := begin("unknown", 4)
	unknown.put(topic, 5, "unknown")
	prepared.put(topic, 4, "stranded")
	for _, x := range []*transactor{torn, complete, prepared} {
		wantCode(t, "commit", x.end(true), nil)
	}
	for _, x := range []*transactor{torn, complete, prepared} {
		x.awaitPhase("CompleteCommit")
	}
	wantCode(t, "a bump that is stranded", torn.init(), nil)
	d.loseEast()

	operator, err := failover.NewClient(d.g.Topology)
	check(t, err)
	defer operator.Close()
	plan, err := operator.Plan(t.Context(), failover.Move{Forced: true, To: "west", AcceptDataLoss: true, Who: "test", Timeout: patience})
	if check(t, err); !strings.Contains(strings.Join(plan.Warnings, ";"), "transactions may be torn") {
		t.Errorf("the plan's warnings are %q", plan.Warnings)
	}
	_, err = operator.Carry(t.Context(), plan, func(failover.Step) {})
	check(t, err)

	west := served(t, d.g, 1, topic)
	for index, want := range []string{"torn", "", "", "prepared", "", ""} {
		wantCommitted(t, west.address, topic, int32(index), want)
	}
	want := map[string]int{"undecided": 1, "unmatched": 2, "cut-short": 1, "orphaned": 2}
	eventually(t, "the history to count the doubts", func() bool {
		entries, err := operator.History(t.Context())
		check(t, err)
		got := map[string]int{}
		for _, e := range entries {
			if words := strings.Fields(strings.NewReplacer(",", "", ";", "").Replace(e.Detail)); e.Action == decide.ActionTorn {
				for doubt := range want {
					if i := slices.Index(words, doubt); i > 0 {
						n, _ := strconv.Atoi(words[i-1])
						got[doubt] += n
					}
				}
			}
		}
		return maps.Equal(got, want)
	})
	if d.g.Logged(fmt.Sprintf("transactional_id=%s producer=%d partitions=\"[%s/0 %[3]s/1]\" doubt=undecided", torn.id, torn.producer, topic)) != 1 {
		t.Error("no line of the log names the torn transaction")
	}

	// The fence outlasts the next promotion.
	d.release()
	d.g.Run("east-broker-1")
	d.g.Await("protection", func(s failover.Status) bool { return s.Protected })
	d.g.Stop("west-broker-1")
	east := served(t, d.g, 0, topic)
	for index, x := range map[int32]*transactor{1: torn, 2: complete, 3: prepared, 5: unknown} {
		x.socket = east
		east.awaitLeader(topic, index)
		// The partition itself refuses, for it would not ask a coordinator about a transaction that is still open.
		refusal := east.produce(x.batchRequest(topic, index, "x"))
		if wantCode(t, x.id+"'s batch", refusal.ErrorCode, kerr.InvalidProducerIDMapping); refusal.ErrorMessage == nil {
			t.Fatalf("%s's batch got as far as its coordinator", x.id)
		}
		wantCode(t, x.id+"'s add", x.add(topic, index), kerr.InvalidProducerIDMapping)
		if x != unknown {
			wantCode(t, x.id+"'s commit", x.end(true), kerr.ProducerFenced)
		}
		old := x.producer
		if wantCode(t, x.id+"'s init", x.init(), nil); x.producer == old {
			t.Fatalf("%s keeps its producer id", x.id)
		}
	}
	torn.put(topic, 1, "anew")
	torn.finish(true)
	wantCommitted(t, east.address, topic, 1, "anew")

	// A client that was between transactions loses one, and goes on.
	if transfer("refused") == nil {
		t.Error("a producer id from before the forced promotion still commits")
	}
	check(t, transfer("after"))
	wantCommitted(t, east.address, topic, 6, "before after")
}
