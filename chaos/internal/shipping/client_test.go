//go:build shipping && linux

package shipping

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	// The page makes these.
	topic, user = "orders", "shop"
	sendEvery   = 10 * time.Millisecond
	maxRecords  = 200_000
	// docs/clients.md advises these, for a region that goes silent.
	clientTimeout, clientBackoff = 2 * time.Second, 250 * time.Millisecond
)

type place struct {
	partition int32
	offset    int64
}

// application is the page's first user. It has one producer from beginning to end.
type application struct {
	t       *testing.T
	options []kgo.Opt
	stop    func()

	mu      sync.Mutex
	acked   map[int]place
	sent    int
	failure error
	lastAck time.Time
	// pause is the longest time between two acks since [application.writes] last asked.
	pause time.Duration
}

func startApplication(w *world, bootstrap string) *application {
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM([]byte(w.run("cat certs/ca.pem")))
	a := &application{t: w.t, acked: map[int]place{}, lastAck: time.Now(), options: []kgo.Opt{
		kgo.SeedBrokers(strings.Split(bootstrap, ",")...),
		kgo.MetadataMinAge(clientBackoff), kgo.RetryBackoffFn(func(int) time.Duration { return clientBackoff }),
		kgo.RequestTimeoutOverhead(clientTimeout), kgo.ProduceRequestTimeout(clientTimeout), kgo.FetchMaxWait(2 * clientBackoff),
		kgo.SASL(scram.Auth{User: user, Pass: w.run("cat " + user + ".password")}.AsSha512Mechanism()),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, clientTimeout)
			defer cancel()
			socket, err := w.dial(ctx, address)
			if err != nil {
				return nil, err
			}
			host, _, _ := net.SplitHostPort(address) // It has just been dialled.
			return tls.Client(socket, &tls.Config{RootCAs: authorities, ServerName: host}), nil
		}),
	}}
	producer := a.connect(kgo.DefaultProduceTopic(topic))
	ctx, cancel := context.WithCancel(context.Background())
	var sending sync.WaitGroup
	sending.Go(func() { a.produce(ctx, producer) })
	a.stop = func() {
		cancel()
		sending.Wait()
	}
	w.t.Cleanup(a.stop)
	return a
}

func (a *application) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, a.options...)...)
	if err != nil {
		a.t.Fatal(err)
	}
	a.t.Cleanup(client.Close)
	return client
}

func (a *application) produce(ctx context.Context, producer *kgo.Client) {
	tick := time.NewTicker(sendEvery)
	defer tick.Stop()
	for n := 0; n < maxRecords && ctx.Err() == nil; n++ {
		<-tick.C
		a.mu.Lock()
		a.sent++
		a.mu.Unlock()
		text := strconv.Itoa(n)
		producer.TryProduce(context.WithoutCancel(ctx), kgo.KeyStringRecord(text, text), func(r *kgo.Record, err error) {
			a.mu.Lock()
			defer a.mu.Unlock()
			if err != nil {
				a.failure = fmt.Errorf("record %d: %w", n, err)
				return
			}
			a.acked[n] = place{r.Partition, r.Offset}
			a.pause, a.lastAck = max(a.pause, time.Since(a.lastAck)), time.Now()
		})
	}
}

// writes waits until all that has been sent is acknowledged, and some more records too.
func (a *application) writes(when string, more int) {
	a.t.Helper()
	a.mu.Lock()
	want := a.sent + more
	a.mu.Unlock()
	eventually(a.t, "writes are acknowledged "+when, func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.failure != nil {
			a.t.Fatalf("%s, the producer was refused %v", when, a.failure)
		}
		for n := range want {
			if _, ok := a.acked[n]; !ok {
				return fmt.Errorf("record %d has no ack", n)
			}
		}
		a.t.Logf("the longest pause between acks was %.1f s", a.pause.Seconds())
		a.pause = 0
		return nil
	})
}

// check reads the topic afresh. Each record acknowledged by now must be there once, where its ack said.
func (a *application) check() {
	a.t.Helper()
	a.mu.Lock()
	missing := make(map[place]int, len(a.acked))
	for n, at := range a.acked {
		if other, taken := missing[at]; taken {
			a.t.Errorf("records %d and %d were both acknowledged at %+v", other, n, at)
		}
		missing[at] = n
	}
	a.mu.Unlock()
	all, seen := len(missing), map[string]bool{}

	consumer := a.connect(kgo.ConsumeTopics(topic))
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	for len(missing) > 0 {
		fetches := consumer.PollFetches(ctx)
		if ctx.Err() != nil {
			a.t.Fatalf("%d of %d acknowledged records were not found: %v", len(missing), all, fetches.Err())
		}
		for r := range fetches.RecordsAll() {
			at, value := place{r.Partition, r.Offset}, string(r.Value)
			if n, ok := missing[at]; seen[value] || (ok && strconv.Itoa(n) != value) {
				a.t.Fatalf("record %s at %+v is a repeat, or has the place of another", value, at)
			}
			seen[value] = true
			delete(missing, at)
		}
	}
	a.t.Logf("all %d acknowledged records are at their offsets, once", all)
}
