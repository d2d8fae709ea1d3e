package combine_test

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// relays are on the way to the brokers, so that a test can break the links.
type relays struct {
	mu   sync.Mutex
	open []net.Conn
}

func (rs *relays) to(t *testing.T, address string) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	background(t, func(ctx context.Context) {
		context.AfterFunc(ctx, func() { ln.Close() })
		var copying sync.WaitGroup
		defer copying.Wait()
		defer rs.cut()
		for near, err := ln.Accept(); err == nil; near, err = ln.Accept() {
			far, err := net.Dial("tcp", address)
			if err != nil {
				near.Close()
				continue
			}
			rs.mu.Lock()
			rs.open = append(rs.open, near, far)
			rs.mu.Unlock()
			for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
				copying.Go(func() {
					_, _ = io.Copy(to, from)
					to.Close()
				})
			}
		}
	})
	return ln.Addr().String()
}

func (rs *relays) cut() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, c := range rs.open {
		c.Close()
	}
	rs.open = nil
}

// testFaults has idempotent producers keep five batches in flight. After an error that clients retry,
// each goes back to its oldest batch, as they do.
func (r *rig) testFaults(t *testing.T) {
	const partitions, producers, depth = 3, 9, 5
	topic := r.topic(t, partitions)
	var links relays
	c := r.combiner(t, time.Millisecond, func(b regions.Broker) string { return links.to(t, b.Link) })

	var acked [producers]atomic.Int32
	var stop atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	defer stop.Store(true)
	for id := range int64(producers) {
		running.Go(func() {
			s := c.Session(operator)
			defer s.Close()
			var flying []answer
			for next := int32(0); !stop.Load() || len(flying) > 0; {
				for ; len(flying) < depth && !stop.Load(); next++ {
					flying = append(flying, handle(t.Context(), t, s, request(topic, int32(id%partitions), records(id, next))))
				}
				if len(flying) == 0 {
					return
				}
				switch code := (<-flying[0]).Topics[0].Partitions[0].ErrorCode; code {
				case 0:
					flying = flying[1:]
					acked[id].Add(1)
					time.Sleep(time.Millisecond)
				case kerr.NotEnoughReplicas.Code, kerr.NotEnoughReplicasAfterAppend.Code, kerr.RequestTimedOut.Code, kerr.UnknownTopicOrPartition.Code:
					for _, a := range flying[1:] {
						<-a
					}
					flying, next = nil, acked[id].Load()
					time.Sleep(10 * time.Millisecond)
				default:
					t.Errorf("producer %d got %v", id, kerr.ErrorForCode(code))
					return
				}
			}
		})
	}
	progress := func() {
		t.Helper()
		deadline := time.Now().Add(testgroup.Patience)
		for id := range acked {
			for goal := acked[id].Load() + depth + 1; acked[id].Load() < goal; time.Sleep(time.Millisecond) {
				if time.Now().After(deadline) || t.Failed() {
					t.Fatalf("producer %d gets no acks", id)
				}
			}
		}
	}
	for range 3 {
		progress()
		links.cut()
	}
	progress()

	t.Run("a new leader ends the wait for one that still speaks", func(t *testing.T) {
		p, old := r.puppets(t, topic, 0), r.leader(topic, 0).Name
		answer := p.produce(p.Session(operator), 1, 0)
		p.expect(1, 0)
		r.ShutDown(old)
		again := p.expect(1, 0)
		if again.ack(); again.broker == old {
			t.Error("the batch went to the same broker again")
		}
		answer.want(t, nil)
		progress()
		r.Run(old)
	})
	r.awaitHealth()
	progress()
	r.Stop(r.leader(topic, 1).Name)
	progress()
	r.Stop("east-broker-1", "east-broker-2", "east-broker-3")
	r.Await("the failover", func(s failover.Status) bool { return s.Active == "west" })
	progress()
	stop.Store(true)
	running.Wait()

	for index := range partitions {
		total := 0
		for id := index; id < producers; id += partitions {
			total += int(acked[id].Load())
		}
		values := r.values(t, topic, int32(index), total)
		for id := int64(index); id < producers; id += partitions {
			own := slices.DeleteFunc(slices.Clone(values), func(v string) bool { return v[0] != label(id, 0)[0] })
			if len(own) != int(acked[id].Load()) {
				t.Errorf("producer %d has %d acks and %d records", id, acked[id].Load(), len(own))
			}
			for sequence, value := range own {
				if value != label(id, int32(sequence)) {
					t.Fatalf("producer %d has %s in place %d", id, value, sequence)
				}
			}
		}
	}
}

// testCutOff shows invariant 8: a broker that turns its own clients away takes nothing from a gateway's.
func (r *rig) testCutOff(t *testing.T) {
	r.Stop("east-broker-1", "east-broker-2", "east-broker-3")
	r.Await("the failover", func(s failover.Status) bool { return s.Active == "west" })
	r.await(t, func(v *metadata.View) bool { return v.Active() == "west" })
	topic := r.ledWire(t, "holdfast.protection", "async").topic
	leader, hello := r.leader(topic, 0), r.hello(gateway)
	hello.To, hello.Role = leader.Name, link.Streams
	conn, err := link.Dial(t.Context(), r.As(gateway).Identity(), leader.Link, hello)
	must(t, err)
	streams, err := forward.NewStreams(conn)
	must(t, err)
	defer streams.Close()

	r.Stop("etcd")
	select {
	case <-streams.Broken():
	case <-time.After(testgroup.Patience):
		t.Error("a gateway whose clients only produce still counts the broker as in reach")
	}
	w := r.wire(t, gateway, topic)
	b := w.batch(1, records(plain, 1))
	w.send(b)
	w.want(b, forward.Unwritten, kerr.NotLeaderForPartition)
}
