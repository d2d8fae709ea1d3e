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
	maxInFlight      = 5
	warming, offered = time.Second, 2500 * time.Millisecond
	// settling outlasts the streams that the producers' first requests have opened through the gateway.
	settling = 7 * time.Second
	// maxOverrun is how long after the end of an offer its last ack may come, for the rate to count as carried.
	maxOverrun = time.Second

	maxSockets  = 400
	maxCPURatio = 0.5
)

var (
	// rates are in messages a second: one and two for each producer.
	rates   = []int{producers, 2 * producers}
	lingers = []time.Duration{time.Millisecond, 20 * time.Millisecond}
)

// BenchmarkCrowd has 5,000 connections send one small message a request.
func BenchmarkCrowd(b *testing.B) {
	for _, protection := range protections {
		for _, linger := range lingers {
			b.Run(fmt.Sprint(protection, "/", linger), func(b *testing.B) { compareCrowds(b, protection, linger) })
		}
	}
}

func compareCrowds(b *testing.B, protection string, linger time.Duration) {
	s := start(b, regions.GatewayPolicy{Linger: linger})
	topic, leaders := s.topic(b, protection)
	c := &crowd{members: make([]member, producers)}
	defer c.leave()
	idle := s.sockets(b)
	c.enter(b, func(m *member, partition int) (err error) {
		m.producer, err = connect(s.gateway(), topic, int32(partition))
		return err
	})
	sockets := [2]int{0, s.sockets(b)}
	c.offer(b, s, rates[0], settling)

	byRate := map[int]*[2]costs{}
	for _, rate := range rates {
		byRate[rate] = new([2]costs)
	}
	for range rounds {
		for way, address := range []func(int) string{func(p int) string { return leaders[p] }, func(int) string { return s.gateway() }} {
			c.leave()
			c.enter(b, func(m *member, partition int) error { return m.dial(address(partition)) })
			c.offer(b, s, rates[0], warming)
			for _, rate := range rates {
				byRate[rate][way].add(c.offer(b, s, rate, offered))
			}
			sockets[way] = max(sockets[way], s.sockets(b))
		}
	}

	b.ReportMetric(0, "ns/op")
	b.Logf("the brokers' sockets: idle %d, direct %d, through the gateway %d", idle, sockets[0], sockets[1])
	if sockets[0] < producers || sockets[1] > maxSockets {
		b.Errorf("the target is %d for %d", maxSockets, producers)
	}
	for _, rate := range rates {
		direct, through := byRate[rate][0], byRate[rate][1]
		ratio := median(through.brokers) / median(direct.brokers)
		b.Logf("%d a second: broker µs a message: direct %.0f, through the gateway %.0f, ratio %.2f; the gateway's own %.0f; p50 ms: %.0f, %.0f",
			rate, direct.brokers, through.brokers, ratio, median(through.gateway), median(direct.waits), median(through.waits))
		if ratio > maxCPURatio {
			b.Errorf("the target is a ratio of %.1f", maxCPURatio)
		}
	}
}

// crowd is the producers, who are connected one way at a time.
type crowd struct {
	members []member
	readers sync.WaitGroup
	failure atomic.Pointer[error]

	mu sync.Mutex
	// waits has one for each ack of the present offer.
	waits []time.Duration
}

type member struct {
	*producer
	// sent has the times of its unanswered requests.
	sent chan time.Time
}

func (c *crowd) enter(b *testing.B, connect func(m *member, partition int) error) {
	var dials errgroup.Group
	dials.SetLimit(64)
	for i := range c.members {
		dials.Go(func() error {
			m := &c.members[i]
			m.sent = make(chan time.Time, maxInFlight)
			err := connect(m, i%partitions)
			if err == nil {
				c.readers.Go(func() { c.listen(m) })
			}
			return err
		})
	}
	must(b, dials.Wait())
}

func (c *crowd) leave() {
	for _, m := range c.members {
		if m.producer != nil {
			m.socket.Close()
		}
	}
	c.readers.Wait()
}

func (c *crowd) listen(m *member) {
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
	}
}

func (c *crowd) acked() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waits)
}

// costs has a message's in each round: microseconds of processor time, and the median wait in milliseconds.
type costs struct{ brokers, gateway, waits []float64 }

func (c *costs) add(brokers, gateway, wait float64) {
	c.brokers, c.gateway, c.waits = append(c.brokers, brokers), append(c.gateway, gateway), append(c.waits, wait)
}

// offer has producers that are picked at random send at a rate, whether or not they have had their acks.
// It measures from the first request to the last ack.
func (c *crowd) offer(b *testing.B, s *stage, rate int, length time.Duration) (brokers, gateway, wait float64) {
	s.wantHealth(b)
	c.mu.Lock()
	c.waits = nil
	c.mu.Unlock()
	await := func(began time.Time) {
		if time.Sleep(time.Second / time.Duration(rate)); c.failure.Load() != nil {
			b.Fatal(*c.failure.Load())
		} else if time.Since(began) > length+time.Minute {
			b.Fatal("some messages were never acknowledged")
		}
	}
	total := int(length.Seconds() * float64(rate))
	began, brokersBefore, gatewayBefore := time.Now(), s.cpu(b, deploy.Broker), s.cpu(b, deploy.Gateway)
	for sent := 0; sent < total; {
		m := c.members[rand.IntN(producers)]
		if sent >= int(time.Since(began).Seconds()*float64(rate)) || len(m.sent) == maxInFlight {
			await(began)
			continue
		}
		m.sent <- time.Now()
		must(b, m.send())
		sent++
	}
	for c.acked() < total {
		await(began)
	}
	if took := time.Since(began); took > length+maxOverrun {
		b.Errorf("%s of %d messages a second took %s", length, rate, took)
	}
	each := func(d time.Duration) float64 { return d.Seconds() * 1e6 / float64(total) }
	return each(s.cpu(b, deploy.Broker) - brokersBefore), each(s.cpu(b, deploy.Gateway) - gatewayBefore), millis(median(c.waits))
}
