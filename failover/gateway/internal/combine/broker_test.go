package combine_test

// The broker's end, against a gateway whose every frame the test writes.

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// wire is a link to the leader of a topic's first partition.
type wire struct {
	t     *testing.T
	conn  *link.Conn
	topic string
	last  forward.BatchID
	acks  map[forward.BatchID]forward.Ack
}

func (r *rig) wire(t *testing.T, from, topic string) *wire {
	leader, hello := r.leader(topic, 0), r.hello(from)
	hello.To, hello.Role = leader.Name, link.Batches
	conn, err := link.Dial(t.Context(), r.As(from).Identity(), leader.Link, hello)
	must(t, err)
	t.Cleanup(conn.Close)
	context.AfterFunc(patient(t), conn.Close)
	return &wire{t: t, conn: conn, topic: topic, acks: map[forward.BatchID]forward.Ack{}}
}

// ledWire returns once the leader takes batches, of which it has then had one.
func (r *rig) ledWire(t *testing.T, configs ...string) *wire {
	w := r.wire(t, gateway, r.topic(t, 1, configs...))
	w.until(0, func(run forward.RunID) forward.Batch { return w.batch(run, records(plain, 0)) })
	return w
}

// until sends batches until one gets the code, which shows that the broker's view has caught up.
func (w *wire) until(code int16, next func(forward.RunID) forward.Batch) {
	for run := forward.RunID(-1000 * (w.last + 1)); ; run-- {
		b := next(run)
		if w.send(b); w.ack(b).Code == code {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (w *wire) batch(run forward.RunID, records []byte) forward.Batch {
	return w.batchOf(forward.Sender{Caller: operator}, run, records)
}

func (w *wire) batchOf(s forward.Sender, run forward.RunID, records []byte) forward.Batch {
	w.last++
	s.Version, s.Acks = 9, -1
	return forward.Batch{ID: w.last, Run: run, First: true, TimeoutMillis: 300_000, Sender: s.Encode(), Topic: w.topic, Records: records}
}

func (w *wire) write(ended []forward.RunID, batches ...forward.Batch) error {
	var frame forward.Frame
	frame.Begin(ended)
	for i := range batches {
		frame.Add(&batches[i])
	}
	if err := w.conn.SendFrom(link.Message{Kind: link.Forwarded}, &frame); err != nil {
		return err
	}
	return w.conn.Flush()
}

func (w *wire) send(batches ...forward.Batch) { must(w.t, w.write(nil, batches...)) }

func (w *wire) read() error {
	m, err := w.conn.Receive()
	if err != nil {
		return err
	} else if m.Kind == link.Heartbeat {
		return w.conn.Tell(m)
	}
	acks, err := forward.ParseAcks(nil, m.Data)
	for _, a := range acks {
		w.acks[a.ID] = a
	}
	return err
}

func (w *wire) answered(b forward.Batch) bool { return w.acks[b.ID].ID == b.ID }

func (w *wire) ack(b forward.Batch) forward.Ack {
	w.t.Helper()
	for !w.answered(b) {
		must(w.t, w.read())
	}
	return w.acks[b.ID]
}

func (w *wire) want(b forward.Batch, fate forward.Fate, err *kerr.Error) {
	w.t.Helper()
	if a := w.ack(b); a.Fate != fate || a.Code != codeOf(err) {
		w.t.Errorf("batch %d has fate %d and %v, not %d and %v", b.ID, a.Fate, kerr.ErrorForCode(a.Code), fate, err)
	}
}

func (w *wire) wantAt(b forward.Batch, offset stream.Offset) {
	w.t.Helper()
	if w.want(b, forward.Settled, nil); w.ack(b).Base != offset {
		w.t.Errorf("batch %d is at offset %d, not %d", b.ID, w.ack(b).Base, offset)
	}
}

func (w *wire) wantClosed() {
	w.t.Helper()
	for began := time.Now(); w.read() == nil; {
		if time.Since(began) > testgroup.Patience/4 {
			w.t.Fatal("the link stays open")
		}
	}
}

func (r *rig) testBrokerEnd(t *testing.T) {
	t.Run("one frame's batches are checked against each other", func(t *testing.T) {
		w := r.ledWire(t)
		name := r.leader(w.topic, 0).Name
		const counted = "holdfast_broker_produced_records_total"
		before := r.Scrape(name).Value(counted)
		all := []forward.Batch{
			w.batch(1, records(1, 0)), w.batch(2, records(2, 0)), w.batch(3, records(plain, 1)),
			w.batch(4, records(1, 0)), w.batch(5, records(2, 7)), w.batch(1, records(1, 1)),
		}
		w.send(all...)
		for i, offset := range map[int]stream.Offset{0: 1, 1: 2, 2: 3, 3: 1, 5: 4} {
			w.wantAt(all[i], offset)
		}
		w.want(all[4], forward.Settled, kerr.OutOfOrderSequenceNumber)
		if got := r.values(t, w.topic, 0, 5); !slices.Equal(got, []string{"-1/0", "1/0", "2/0", "-1/1", "1/1"}) {
			t.Errorf("the log has %v", got)
		}
		if got := r.Scrape(name).Value(counted) - before; got != 5 {
			t.Errorf("%v records are counted", got)
		}
	})

	t.Run("a run halts at a refusal, until the gateway ends it", func(t *testing.T) {
		w := r.ledWire(t)
		corrupt := records(1, 0)
		corrupt[len(corrupt)-2]++
		first, second, third := w.batch(1, corrupt), w.batch(1, records(1, 1)), w.batch(1, records(1, 2))
		w.send(first, second)
		w.want(first, forward.Refused, kerr.CorruptMessage)
		w.send(third)
		w.want(second, forward.Unwritten, kerr.NotLeaderForPartition)
		w.want(third, forward.Unwritten, kerr.NotLeaderForPartition)
		again := w.batch(1, records(1, 0))
		must(t, w.write([]forward.RunID{1}, again))
		w.wantAt(again, 1)
	})

	t.Run("the client is judged, and not the gateway", func(t *testing.T) {
		w := r.ledWire(t)
		alice := forward.Sender{Caller: forward.Caller{Principal: "User:alice", Host: "192.0.2.7"}}
		elsewhere, transacting := alice, alice
		elsewhere.Host, transacting.TransactionalID = "192.0.2.8", new("x")
		must(t, r.store.CreateACLs(patient(t), []acl.Binding{
			{Pattern: acl.Topic(w.topic), Principal: alice.Principal, Host: alice.Host, Operation: kmsg.ACLOperationWrite},
		}))
		w.until(0, func(run forward.RunID) forward.Batch { return w.batchOf(alice, run, records(plain, 1)) })
		opener := records(1, 0)
		batch.SetTransactional(opener, true)
		for code, b := range map[*kerr.Error]forward.Batch{
			kerr.TopicAuthorizationFailed:           w.batchOf(elsewhere, 1, records(plain, 2)),
			kerr.TransactionalIDAuthorizationFailed: w.batchOf(transacting, 2, records(plain, 2)),
			kerr.MessageTooLarge:                    w.batch(3, padded(plain, 2, 2<<20)),
		} {
			w.send(b)
			w.want(b, forward.Settled, code)
		}
		b := w.batchOf(forward.Sender{Caller: operator, TransactionalID: new("x")}, 4, opener)
		if w.send(b); w.ack(b).Code == 0 {
			t.Error("a batch opens a transaction that no coordinator knows of")
		}

		must(t, r.store.AlterTopic(patient(t), w.topic, false, func(_ *decide.Topic, configs map[string]string) error {
			configs["holdfast.fenced"] = "true"
			return nil
		}))
		w.until(kerr.TopicAuthorizationFailed.Code, func(run forward.RunID) forward.Batch { return w.batch(run, records(plain, 3)) })
	})

	t.Run("a client in debt waits alone", func(t *testing.T) {
		const rate = 1000
		debtor := forward.Sender{Caller: operator, ClientID: "debtor"}
		limit := func(rate int64) {
			must(t, r.store.AlterQuota(patient(t), decide.Entity{Client: decide.Named(debtor.ClientID)}, false, map[decide.Flow]int64{decide.Produced: rate}))
		}
		limit(rate)
		w := r.ledWire(t)
		spree, parked := w.batchOf(debtor, 1, padded(plain, 1, 100*rate)), w.batchOf(debtor, 1, records(plain, 3))
		behind, other, hasty := w.batch(1, records(plain, 4)), w.batch(2, records(plain, 2)), w.batchOf(debtor, 3, records(plain, 9))
		hasty.TimeoutMillis = 1000
		w.send(spree, parked, behind, other, hasty)
		if w.wantAt(spree, 1); w.ack(spree).Throttle < time.Minute || !w.ack(spree).InTurn {
			t.Errorf("the ack of 100 s of its rate is %+v", w.ack(spree))
		}
		if w.wantAt(other, 2); w.ack(other).Throttle > 0 {
			t.Error("another client is throttled")
		}
		w.want(hasty, forward.Refused, kerr.RequestTimedOut)
		limit(1 << 30)
		w.wantAt(parked, 3)
		w.wantAt(behind, 4)
	})

	t.Run("a partition at its bound holds up no other, and fills no more than the window", func(t *testing.T) {
		const bound = 1000
		w := r.ledWire(t, "holdfast.protection", "async", "holdfast.max.stranded", "1000")
		free := ""
		for free == "" || r.leader(free, 0).ID != r.leader(w.topic, 0).ID {
			free = r.topic(t, 1, "holdfast.protection", "none")
		}
		passes := func() {
			w.until(0, func(run forward.RunID) forward.Batch {
				b := w.batch(run, records(plain, 0))
				b.Topic = free
				return b
			})
		}
		r.Stop("west-mirror-1")
		defer r.Run("west-mirror-1")
		most := batch.Build(make([]batch.Record, bound*2/3)...)
		fits, over, behind := w.batch(1, most), w.batch(2, most), w.batch(2, records(plain, 1))
		over.TimeoutMillis = 100
		w.send(fits, over, behind)
		w.wantAt(fits, 1)
		w.want(over, forward.Refused, kerr.RequestTimedOut)
		w.want(behind, forward.Unwritten, kerr.NotLeaderForPartition)
		small := w.batch(3, records(plain, 2))
		w.send(small)
		w.wantAt(small, 1+bound*2/3) // What did not fit was not appended.

		w.send(w.batch(4, most))
		passes()
		large := padded(plain, 3, 1e6)
		for sent := 0; sent < 2*forward.Window && w.write(nil, w.batch(4, large)) == nil; sent += len(large) {
		}
		w.wantClosed()
	})

	t.Run("only a gateway forwards, and on one link at a time", func(t *testing.T) {
		old := r.ledWire(t)
		r.wire(t, "west-mirror-1", old.topic).wantClosed()
		r.wire(t, gateway, old.topic)
		old.wantClosed()
	})
}
