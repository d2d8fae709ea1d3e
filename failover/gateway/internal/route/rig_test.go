package route_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover/gateway/internal/route"
	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/wire"
	"github.com/holdfast/holdfast/metadata"
)

// recordBudget is that of the rig's router.
const recordBudget = 1 << 20

// rig is a group with two gateways, and a further router whose links the test can tamper with.
type rig struct {
	*testgroup.Group
	t      *testing.T
	store  *metadata.Store
	router *route.Router
	taps   map[stream.BrokerID]*tap
	// direct goes straight to the brokers.
	direct *kgo.Client
}

func startRig(t *testing.T) rig {
	r := rig{Group: testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 2, Mirrors: 1, Gateways: 2}), t: t, taps: map[stream.BrokerID]*tap{}}
	tapped := *r.Topology
	tapped.Regions = slices.Clone(tapped.Regions)
	for i := range tapped.Regions {
		brokers := slices.Clone(tapped.Regions[i].Brokers)
		for j, b := range brokers {
			r.taps[stream.BrokerID(b.ID)], brokers[j].Link = startTap(t, b.Link)
		}
		tapped.Regions[i].Brokers = brokers
	}
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	var err error
	r.store, err = metadata.Open(r.Topology, logger)
	r.check(err)
	r.router = route.New(route.Config{Topology: &tapped, Name: r.Topology.Gateways()[0].Name, Store: r.store, Logger: logger})
	r.router.SetRecordBudget(recordBudget)
	var running sync.WaitGroup
	running.Go(func() { _ = r.store.Run(t.Context()) })
	running.Go(func() { r.router.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		r.store.Close()
	})
	r.direct = r.client(r.Bootstrap())
	r.awaitGauge("stream_links", 4)
	r.awaitGauge("pool_nodes", 2)
	return r
}

func (r rig) run(name string, test func(r rig)) {
	r.t.Run(name, func(t *testing.T) { r.t = t; test(r) })
}

func (r rig) check(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) ctx() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), testgroup.Patience)
	r.t.Cleanup(cancel)
	return ctx
}

func (r rig) until(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(testgroup.Patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r rig) gauge(name string) float64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.router)
	families, err := registry.Gather()
	r.check(err)
	for _, f := range families {
		if f.GetName() == "holdfast_gateway_"+name {
			return f.Metric[0].GetGauge().GetValue()
		}
	}
	r.t.Fatalf("there is no gauge %s", name)
	return 0
}

func (r rig) awaitGauge(name string, want float64) {
	r.t.Helper()
	r.until(fmt.Sprint(name, " to be ", want), func() bool { return r.gauge(name) == want })
}

func (r rig) client(seeds []string, more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
	}, more...)...)
	r.check(err)
	r.t.Cleanup(client.Close)
	return client
}

// create returns once each partition has a leader: east's first broker for the even ones, and its second for the odd.
func (r rig) create(topic string, partitions int32, configs ...kmsg.CreateTopicsRequestTopicConfig) {
	t := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1, Configs: configs}
	for i := range partitions {
		t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: []int32{1 + i%2, 2 - i%2}})
	}
	resp := ask[*kmsg.CreateTopicsResponse](r.session(), &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{t}})
	if code := resp.Topics[0].ErrorCode; code != 0 {
		r.t.Fatalf("creating %s gave the code %d", topic, code)
	}
	r.until("the leaders of "+topic, func() bool {
		v := r.store.View()
		for i := range partitions {
			if v.Topic(topic) == nil || v.Route(v.Topic(topic), i).Leader != stream.BrokerID(1+i%2) {
				return false
			}
		}
		return true
	})
}

// write adds one batch to each of the partitions.
func (r rig) write(topic string, size int, partitions ...int32) {
	var records []*kgo.Record
	for _, p := range partitions {
		records = append(records, &kgo.Record{Topic: topic, Partition: p, Value: make([]byte, size)})
	}
	r.check(r.direct.ProduceSync(r.ctx(), records...).FirstErr())
}

// committed is a group's offset in partition 0, or -1.
func (r rig) committed(group, topic string) int64 {
	offsets, err := kadm.NewClient(r.direct).FetchOffsets(r.ctx(), group)
	r.check(err)
	if o, ok := offsets.Lookup(topic, 0); ok {
		return o.At
	}
	return -1
}

func (r rig) coordinatorOf(group string) stream.BrokerID {
	v := r.store.View()
	offsets := v.Topic(stream.OffsetsTopic)
	return v.Route(offsets, stream.PartitionFor(group, offsets.Partitions())).Leader
}

// session stands in for a client's connection.
type session struct {
	*route.Session
	rig rig
}

func (r rig) session() session {
	s := r.router.Session(forward.Caller{Principal: auth.Anonymous, Role: trust.Member, Host: "192.0.2.7"})
	r.t.Cleanup(s.Close)
	return session{s, r}
}

// pipeline hands over all the requests at once, and returns what waits for their answers.
func (s session) pipeline(reqs ...kmsg.Request) (wait func() ([]kmsg.Response, error)) {
	var replies []func() (kmsg.Response, error)
	for _, req := range reqs {
		reply, err := s.Handle(s.rig.ctx(), "test", req)
		s.rig.check(err)
		replies = append(replies, reply)
	}
	var answers []kmsg.Response
	done := make(chan error, 1)
	go func() {
		for _, reply := range replies {
			resp, err := reply()
			if err == nil {
				resp, err = asReceived(resp)
			}
			if answers = append(answers, resp); err != nil {
				done <- err
				return
			}
		}
		done <- nil
	}()
	return func() ([]kmsg.Response, error) {
		err := <-done
		return answers, err
	}
}

func ask[R kmsg.Response](s session, req kmsg.Request) R {
	s.rig.t.Helper()
	answers, err := s.pipeline(req)()
	s.rig.check(err)
	return answers[0].(R)
}

// received is a client that reads at once.
type received []byte

func (r *received) Write(p []byte) (int, error) { *r = append(*r, p...); return len(p), nil }
func (r *received) Send(a wire.Answer) error    { return a.Send(r) }
func (r *received) Expel(error)                 {}

// asReceived takes a response through its encoding.
func asReceived(resp kmsg.Response) (_ kmsg.Response, err error) {
	var frame received
	if fetched, ok := resp.(*route.Fetched); ok {
		err = fetched.Send(&frame, 0)
	} else {
		err = frame.Send(wire.Encode(0, resp))
	}
	if err != nil {
		return nil, err
	}
	decoded, header := kmsg.ResponseForKey(resp.Key()), 8
	if decoded.SetVersion(resp.GetVersion()); decoded.IsFlexible() {
		header++
	}
	return decoded, decoded.ReadFrom(frame[header:])
}

// tap stands in a link. While it is stalled it keeps back all that the broker sends but its pings, so the
// link stays open and no test depends on how soon that would break.
type tap struct {
	// asked counts requests.
	asked atomic.Int64

	mu      sync.Mutex
	stalled bool
	kept    []byte
	gateway net.Conn
}

func startTap(t *testing.T, broker string) (_ *tap, address string) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ln.Close() })
	p := new(tap)
	go func() {
		for {
			gateway, err := ln.Accept()
			if err != nil {
				return
			}
			p.relay(gateway, broker)
		}
	}()
	return p, ln.Addr().String()
}

// The kinds of yamux's frames.
const dataFrame, pingFrame = 0, 2

// eachFrame reads a link's hello, as if it were a ping, and then yamux's frames.
func eachFrame(from io.Reader, each func(kind byte, frame []byte)) {
	read := func(onto []byte, n uint32) ([]byte, bool) {
		more := make([]byte, n)
		_, err := io.ReadFull(from, more)
		return append(onto, more...), err == nil
	}
	length, _ := read(nil, 4)
	frame, ok := read(length, binary.BigEndian.Uint32(length))
	ok = ok && len(frame) > len(length)
	for kind := byte(pingFrame); ok; kind = frame[1] {
		each(kind, frame)
		if frame, ok = read(nil, 12); ok && frame[1] == dataFrame {
			frame, ok = read(frame, binary.BigEndian.Uint32(frame[8:]))
		}
	}
}

// relay ignores the errors of writes, since the reads meet them too.
func (p *tap) relay(gateway net.Conn, address string) {
	defer gateway.Close()
	broker, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer broker.Close()
	p.mu.Lock()
	p.gateway, p.kept = gateway, nil
	p.mu.Unlock()
	go eachFrame(broker, func(kind byte, frame []byte) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.stalled && kind != pingFrame {
			p.kept = append(p.kept, frame...)
		} else {
			_, _ = gateway.Write(frame)
		}
	})
	eachFrame(gateway, func(kind byte, frame []byte) {
		if kind == dataFrame && !bytes.Contains(frame, []byte(`"principal"`)) {
			p.asked.Add(1)
		}
		_, _ = broker.Write(frame)
	})
}

// stall lasts until resume, or the end of the test.
func (p *tap) stall(t *testing.T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled = true
	t.Cleanup(p.resume)
}

func (p *tap) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.gateway.Write(p.kept)
	p.stalled, p.kept = false, nil
}

// cut breaks the link, and loses what was kept back. The next link is not stalled.
func (p *tap) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gateway.Close()
	p.stalled, p.kept = false, nil
}
