package detour

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/regions"
)

const (
	producers = 5000
	// maxInFlight is an idempotent producer's limit.
	maxInFlight    = 5
	ramp, measured = time.Second, 3 * time.Second

	maxSockets  = 400
	maxCPURatio = 0.5
	// minDelivered is the share of the offered rate that must be acknowledged for a round to count.
	minDelivered = 0.95
)

// rates are in messages a second, from one a producer upwards.
var rates = []int{5_000, 10_000, 20_000}

// BenchmarkCrowd has 5,000 connections send one small message a request.
func BenchmarkCrowd(b *testing.B) {
	for _, protection := range protections {
		b.Run(protection, func(b *testing.B) {
			s := start(b, regions.GatewayPolicy{})
			topic, leaders := s.topic(b, protection)
			idle := s.sockets(b)
			through := gather(b, topic, func(int) string { return s.gateway() })
			sockets := s.sockets(b)
			through.offer(b, s, rates[0])
			sockets = max(sockets, s.sockets(b))
			direct := gather(b, topic, func(partition int) string { return leaders[partition] })
			b.Run("sockets", func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(idle), "idle")
				b.ReportMetric(float64(s.sockets(b)), "direct")
				if b.ReportMetric(float64(sockets), "gateway"); sockets > maxSockets {
					b.Errorf("the brokers have %d sockets, and the target is %d", sockets, maxSockets)
				}
			})
			for _, rate := range rates {
				b.Run(fmt.Sprint(rate), func(b *testing.B) { compareCPU(b, s, direct, through, rate) })
			}
		})
	}
}

func compareCPU(b *testing.B, s *stage, direct, through *crowd, rate int) {
	var brokers, waits [2][]float64
	var gateway []float64
	for range rounds {
		for way, c := range []*crowd{direct, through} {
			cost := c.offer(b, s, rate)
			brokers[way], waits[way] = append(brokers[way], cost.brokers), append(waits[way], millis(cost.wait))
			if c == through {
				gateway = append(gateway, cost.gateway)
			}
		}
	}
	ratio := median(brokers[1]) / median(brokers[0])
	report := fmt.Sprintf("broker µs a message: direct %.0f, through the gateway %.0f, ratio %.2f; the gateway's own %.0f; p50 ms: %.1f, %.1f",
		brokers[0], brokers[1], ratio, median(gateway), median(waits[0]), median(waits[1]))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratio, "cpu-ratio")
	if b.Log(report); ratio > maxCPURatio {
		b.Errorf("the target is a ratio of %.1f", maxCPURatio)
	}
}

// crowd is the producers of one way.
type crowd struct {
	members []member
	acked   atomic.Int64
	failure atomic.Pointer[error]

	mu    sync.Mutex
	waits []time.Duration
}

type member struct {
	*producer
	// sent has the times of its unanswered requests.
	sent chan time.Time
}

func gather(b *testing.B, topic string, address func(partition int) string) *crowd {
	c := &crowd{members: make([]member, producers)}
	var readers sync.WaitGroup
	b.Cleanup(func() {
		for _, m := range c.members {
			if m.producer != nil {
				m.socket.Close()
			}
		}
		readers.Wait()
	})
	var dials errgroup.Group
	dials.SetLimit(64)
	for i := range c.members {
		dials.Go(func() error {
			p, err := connect(address(i%partitions), topic, int32(i%partitions))
			if c.members[i] = (member{p, make(chan time.Time, maxInFlight)}); err == nil {
				readers.Go(func() { c.listen(c.members[i]) })
			}
			return err
		})
	}
	must(b, dials.Wait())
	return c
}

func (c *crowd) listen(m member) {
	for {
		if err := m.awaitAck(); err != nil {
			if !errors.Is(err, net.ErrClosed) {
				c.failure.CompareAndSwap(nil, &err)
			}
			return
		}
		wait := time.Since(<-m.sent)
		c.mu.Lock()
		c.waits = append(c.waits, wait)
		c.mu.Unlock()
		c.acked.Add(1)
	}
}

// cost is that of one message. Processor time is in microseconds.
type cost struct {
	brokers, gateway float64
	wait             time.Duration
}

// offer has producers that are picked at random send at a rate, whether or not they have had their acks.
func (c *crowd) offer(b *testing.B, s *stage, rate int) cost {
	s.wantHealth(b)
	sent, began, before := 0, time.Now(), c.acked.Load()
	run := func(until time.Duration) {
		for elapsed := time.Since(began); elapsed < until; elapsed = time.Since(began) {
			for due := int(elapsed.Seconds() * float64(rate)); sent < due; sent++ {
				m := c.members[rand.IntN(producers)]
				for tries := 0; len(m.sent) == maxInFlight; tries++ {
					if m = c.members[rand.IntN(producers)]; tries > producers {
						b.Fatalf("%d messages a second are not being acknowledged", rate)
					}
				}
				m.sent <- time.Now()
				must(b, m.send())
			}
			time.Sleep(time.Second / time.Duration(rate))
		}
	}
	run(ramp)
	c.mu.Lock()
	c.waits = nil
	c.mu.Unlock()
	from, acked, brokers, gateway := time.Now(), c.acked.Load(), s.cpu(b, deploy.Broker), s.cpu(b, deploy.Gateway)
	run(ramp + measured)
	took, acked, brokers, gateway := time.Since(from), c.acked.Load()-acked, s.cpu(b, deploy.Broker)-brokers, s.cpu(b, deploy.Gateway)-gateway

	for deadline := time.Now().Add(time.Minute); c.acked.Load()-before < int64(sent); time.Sleep(10 * time.Millisecond) {
		if err := c.failure.Load(); err != nil {
			b.Fatal(*err)
		} else if time.Now().After(deadline) {
			b.Fatal("some messages were never acknowledged")
		}
	}
	if delivered := float64(acked) / took.Seconds(); delivered < minDelivered*float64(rate) {
		b.Errorf("%d messages a second were offered, and only %.0f acknowledged", rate, delivered)
	}
	each := func(d time.Duration) float64 { return d.Seconds() * 1e6 / float64(acked) }
	c.mu.Lock()
	defer c.mu.Unlock()
	return cost{each(brokers), each(gateway), median(c.waits)}
}
