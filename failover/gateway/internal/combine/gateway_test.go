package combine_test

// The gateway's end, against brokers whose every answer the test gives.

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/failover/gateway/internal/combine"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/regions"
)

// puppets stand in for all brokers.
type puppets struct {
	*combine.Combiner
	t        *testing.T
	topic    string
	arrivals chan arrival
	ended    chan forward.RunID
}

// arrival is a batch at a puppet.
type arrival struct {
	forward.Batch
	label  string
	broker string
	frame  int
	conn   *link.Conn
	send   func(link.Message)
}

func (r *rig) puppets(t *testing.T, topic string, linger time.Duration) *puppets {
	p := &puppets{t: t, topic: topic, arrivals: make(chan arrival, 1024), ended: make(chan forward.RunID, 1024)}
	p.Combiner = r.combiner(t, linger, func(b regions.Broker) string {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		as, hello := r.As(b.Name).Identity(), r.hello(b.Name)
		background(t, func(ctx context.Context) {
			link.Serve(ctx, ln, as, hello, slog.Default(), func(conn *link.Conn) { p.serve(b.Name, conn) })
		})
		return ln.Addr().String()
	})
	return p
}

func (p *puppets) serve(broker string, conn *link.Conn) {
	var sending sync.Mutex
	send := func(m link.Message) {
		sending.Lock()
		defer sending.Unlock()
		_ = conn.Tell(m) // The test may have broken the link.
	}
	for frame := 0; ; frame++ {
		m, err := conn.Receive()
		if err != nil {
			return
		} else if m.Kind == link.Heartbeat {
			send(m)
			continue
		}
		err = forward.ParseFrame(m.Data, func(id forward.RunID) { p.ended <- id }, func(b forward.Batch) error {
			return batch.Records(b.Records, func(r batch.Record) error {
				p.arrivals <- arrival{b, string(r.Value), broker, frame, conn, send}
				return nil
			})
		})
		if err != nil {
			p.t.Error(err)
		}
	}
}

func (a arrival) answer(fate forward.Fate, err *kerr.Error) {
	a.send(link.Message{Kind: link.Forwarded, Data: (&forward.Ack{ID: a.ID, Fate: fate, Code: codeOf(err)}).AppendTo(nil)})
}

func (a arrival) ack() { a.answer(forward.Settled, nil) }

func (p *puppets) produce(s *combine.Session, producer int64, sequence int32) answer {
	p.t.Helper()
	return handle(p.t.Context(), p.t, s, request(p.topic, 0, records(producer, sequence)))
}

func (p *puppets) expect(producer int64, sequence int32) arrival {
	p.t.Helper()
	a := receive(p.t, p.arrivals)
	if want := label(producer, sequence); a.label != want {
		p.t.Fatalf("batch %s came, not %s", a.label, want)
	}
	return a
}

// expectNothing sends another client's batch through the link and back, which nothing may precede.
func (p *puppets) expectNothing() {
	p.t.Helper()
	answer := p.produce(p.Session(operator), 99, 0)
	p.expect(99, 0).ack()
	answer.want(p.t, nil)
}

func (r *rig) testGatewayEnd(t *testing.T) {
	topic := r.topic(t, 4)
	run := func(name string, test func(*testing.T, *puppets, *combine.Session)) {
		t.Run(name, func(t *testing.T) {
			p := r.puppets(t, topic, 0)
			test(t, p, p.Session(operator))
		})
	}

	run("what was not written is sent again in order, once all is answered", func(t *testing.T, p *puppets, s *combine.Session) {
		answers := []answer{p.produce(s, plain, 0), p.produce(s, plain, 1)}
		first, second := p.expect(plain, 0), p.expect(plain, 1)
		first.answer(forward.Unwritten, kerr.NotLeaderForPartition)
		p.expectNothing()
		answers = append(answers, p.produce(s, plain, 2))
		p.expectNothing()
		second.answer(forward.Unwritten, kerr.NotLeaderForPartition)
		for i, answer := range answers {
			again := p.expect(plain, int32(i))
			if again.ack(); again.Run == first.Run {
				t.Error("the halted run goes on")
			}
			answer.want(t, nil)
		}
		if ended := receive(t, p.ended); ended != first.Run {
			t.Errorf("the broker is told to forget run %d, not %d", ended, first.Run)
		}
	})

	run("nothing overtakes a refused batch", func(t *testing.T, p *puppets, s *combine.Session) {
		first, second := p.produce(s, 1, 0), p.produce(s, 1, 1)
		p.expect(1, 0).answer(forward.Refused, kerr.NotEnoughReplicas)
		p.expect(1, 1).answer(forward.Unwritten, kerr.NotLeaderForPartition)
		first.want(t, kerr.NotEnoughReplicas)
		second.want(t, kerr.NotEnoughReplicas)
		late := p.produce(s, 1, 2)
		p.expectNothing()
		late.want(t, kerr.NotEnoughReplicas)
		retry := p.produce(s, 1, 0)
		p.expect(1, 0).ack()
		retry.want(t, nil)
	})

	run("nothing overtakes a batch that is refused after a later one was redirected", func(t *testing.T, p *puppets, s *combine.Session) {
		first := p.produce(s, 1, 0)
		sent := p.expect(1, 0)
		s.Redirect()
		p.produce(s, 1, 1).want(t, kerr.NotLeaderForPartition)
		sent.answer(forward.Refused, kerr.NotEnoughReplicas)
		first.want(t, kerr.NotEnoughReplicas)
		late := p.produce(s, 1, 2)
		p.expectNothing()
		late.want(t, kerr.NotLeaderForPartition)
	})

	run("a lost batch is sent again only if it is idempotent", func(t *testing.T, p *puppets, s *combine.Session) {
		first := p.produce(s, 1, 0)
		p.expect(1, 0)
		second := p.produce(s, 1, 1)
		p.expect(1, 1)
		other := p.produce(p.Session(operator), plain, 0)
		p.expect(plain, 0).conn.Close()
		other.want(t, kerr.RequestTimedOut)
		p.expect(1, 0).ack()
		first.want(t, nil)
		p.expect(1, 1).answer(forward.Unknown, kerr.RequestTimedOut)
		// The copy that was lost may have been written, whatever becomes of this one.
		p.expect(1, 1).answer(forward.Settled, kerr.TopicAuthorizationFailed)
		second.want(t, kerr.RequestTimedOut)
		p.expectNothing()
	})

	run("a stalled partition or client leaves room for the others", func(t *testing.T, p *puppets, s *combine.Session) {
		const size = 1 << 20
		large, flying := padded(plain, 0, size), 0
		flood := func(s *combine.Session) {
			for range forward.Window / size {
				handle(t.Context(), t, s, request(topic, 0, large))
			}
		}
		passes := func(index int32) {
			answer := handle(t.Context(), t, p.Session(operator), request(topic, index, records(2, 0)))
			for a := receive(t, p.arrivals); ; a = receive(t, p.arrivals) {
				if a.label == label(2, 0) {
					a.ack()
					break
				}
				flying += size
			}
			answer.want(t, nil)
		}
		p.expectNothing() // The link is open.
		flood(s)
		passes(0)
		for range 5 {
			flood(p.Session(operator))
		}
		passes(3)
		if flying > forward.Window/2+size || r.leader(topic, 3).ID != r.leader(topic, 0).ID {
			t.Errorf("one partition has %d MiB on its link, or the test has used two links", flying>>20)
		}
	})

	run("a batch with acks=0 outlives its request, and its error closes the connection", func(t *testing.T, p *puppets, s *combine.Session) {
		faults := make(chan error, 1)
		s.OnFault(func(err error) { faults <- err })
		req := request(topic, 0, records(plain, 0))
		req.Acks = 0
		if reply, err := s.Handle(t.Context(), "test", req); reply != nil || err != nil {
			t.Fatalf("there is a reply, or %v", err)
		}
		clear(req.Topics[0].Partitions[0].Records)
		p.expect(plain, 0).answer(forward.Unwritten, kerr.NotLeaderForPartition)
		p.expect(plain, 0).answer(forward.Settled, kerr.InvalidRecord)
		if err := receive(t, faults); !errors.Is(err, kerr.InvalidRecord) {
			t.Errorf("the connection is closed for %v", err)
		}
		if _, err := s.Handle(t.Context(), "test", request(topic, 0, records(plain, 1))); err == nil {
			t.Error("a later request is taken")
		}
	})

	run("a connection's end fails all its batches", func(t *testing.T, p *puppets, s *combine.Session) {
		ctx, cancel := context.WithCancel(t.Context())
		first, second := handle(ctx, t, s, request(topic, 0, records(1, 0))), p.produce(s, 1, 1)
		sent := []arrival{p.expect(1, 0), p.expect(1, 1)}
		cancel()
		first.want(t, kerr.RequestTimedOut)
		second.want(t, kerr.RequestTimedOut)
		for _, a := range sent {
			a.answer(forward.Unwritten, kerr.NotLeaderForPartition)
		}
		p.expectNothing()
	})

	run("a throttle mutes only its client", func(t *testing.T, p *puppets, s *combine.Session) {
		answer := p.produce(s, 1, 0)
		a := p.expect(1, 0)
		a.send(link.Message{Kind: link.Forwarded, Data: (&forward.Ack{ID: a.ID, Throttle: time.Hour}).AppendTo(nil)})
		if told := time.Duration(answer.want(t, nil).ThrottleMillis) * time.Millisecond; told < time.Hour/2 || told > time.Hour {
			t.Errorf("the client is told to wait %s", told)
		}
		p.expectNothing()
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := s.Handle(gone, "test", request(topic, 0, records(1, 1))); !errors.Is(err, context.Canceled) {
			t.Errorf("its next request does not wait: %v", err)
		}
	})

	run("a batch that no link could carry is refused", func(t *testing.T, p *puppets, s *combine.Session) {
		handle(t.Context(), t, s, request(topic, 0, bytes.Repeat([]byte{2}, forward.MaxRecordBytes+1))).want(t, kerr.MessageTooLarge)
		p.expectNothing()
	})

	t.Run("small batches linger, until a large one comes", func(t *testing.T) {
		p := r.puppets(t, topic, time.Hour)
		send := func(producer int64, padding int) {
			handle(t.Context(), t, p.Session(operator), request(topic, 0, padded(producer, 0, padding)))
		}
		send(1, forward.LargeBytes)
		p.expect(1, 0)
		send(2, 0)
		time.Sleep(10 * time.Millisecond) // Only a writer that did not linger would notice.
		send(3, forward.LargeBytes)
		if small, large := p.expect(2, 0), p.expect(3, 0); small.frame != large.frame {
			t.Error("the small batch went alone")
		}
	})

	t.Run("with no leader in reach, batches wait out their timeouts, within a limit", func(t *testing.T) {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer ln.Close()
		c := r.combiner(t, 0, func(regions.Broker) string { return ln.Addr().String() })
		brief := request(topic, 1, records(1, 0))
		brief.TimeoutMillis = 1
		expired := handle(t.Context(), t, c.Session(operator), brief)
		patient := handle(t.Context(), t, c.Session(operator), request(topic, 2, records(1, 0)))
		large := request(topic, 0, padded(plain, 0, 10<<20))
		s := c.Session(operator)
		var crowded []answer
		for range 10 {
			crowded = append(crowded, handle(t.Context(), t, s, large))
		}
		for _, answer := range slices.Concat(crowded, []answer{expired}) {
			answer.want(t, kerr.RequestTimedOut)
		}
		if len(patient) > 0 {
			t.Error("a small batch with time left has been failed")
		}
	})
}
