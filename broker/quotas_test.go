package broker_test

import (
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// These tests check only that something took at least as long as its rate demands, which a slow machine
// cannot upset. Where a debt must still be there, it is one of minutes.

const producerRate, consumerRate = "producer_byte_rate", "consumer_byte_rate"

// quotaEntry takes an entity such as "user=alice client-id", where a type alone is the default.
func quotaEntry(entity, key string, rate float64) (e kmsg.AlterClientQuotasRequestEntry) {
	for part := range strings.FieldsSeq(entity) {
		kind, name, named := strings.Cut(part, "=")
		if e.Entity = append(e.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind}); named {
			e.Entity[len(e.Entity)-1].Name = &name
		}
	}
	e.Ops = []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: rate}}
	return e
}

func alterQuotas(entries ...kmsg.AlterClientQuotasRequestEntry) *kmsg.AlterClientQuotasRequest {
	return &kmsg.AlterClientQuotasRequest{Version: 1, Entries: entries}
}

// limited is a socket whose client id is its test's name.
type limited struct{ *socket }

// limit sets a rate of the test's client id, or with 0 removes it.
func (s *socket) limit(key string, rate float64) limited {
	entry := quotaEntry("client-id="+s.name(), key, rate)
	entry.Ops[0].Remove = rate == 0
	wantCode(s.t, "alter", ask[*kmsg.AlterClientQuotasResponse](s, alterQuotas(entry)).Entries[0].ErrorCode, nil)
	return limited{s.another()}
}

func (l limited) another() limited { return limited{l.socket.another()} }

func (l limited) send(reqs ...kmsg.Request) {
	var b []byte
	for _, req := range reqs {
		b = append(b, kmsg.NewRequestFormatter(kmsg.FormatterClientID(l.name())).AppendRequest(nil, req, l.sent)...)
		if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
			l.sent++
		}
	}
	l.write(b)
}

func (l limited) produce(req *kmsg.ProduceRequest) (throttle time.Duration, code int16) {
	l.send(req)
	resp := receive[*kmsg.ProduceResponse](l.socket, req)
	return time.Duration(resp.ThrottleMillis) * time.Millisecond, resp.Topics[0].Partitions[0].ErrorCode
}

func (l limited) fetched(req *kmsg.FetchRequest) (throttle time.Duration, bytes int) {
	resp := receive[*kmsg.FetchResponse](l.socket, req)
	wantCode(l.t, "fetch", resp.Topics[0].Partitions[0].ErrorCode, nil)
	return time.Duration(resp.ThrottleMillis) * time.Millisecond, len(resp.Topics[0].Partitions[0].RecordBatches)
}

func bulk(bytes int) []byte { return batchOf(strings.Repeat("x", bytes)) }

// wantPaced allows for the burst of one second.
func wantPaced(t *testing.T, since time.Time, bytes, rate int) {
	t.Helper()
	if took, least := time.Since(since), time.Duration(bytes-rate)*time.Second/time.Duration(rate); took < least {
		t.Errorf("%d bytes at %d a second took %v, and must take %v", bytes, rate, took, least)
	}
}

func TestThrottling(t *testing.T) {
	const rate, size, count = 200_000, 50_000, 7
	onOneBroker(t, map[string]func(*testing.T, *socket){
		"pipelined": func(t *testing.T, s *socket) {
			req, l, began := produceRequest(s.topic(1), bulk(size)), s.limit(producerRate, rate), time.Now()
			l.send(slices.Repeat([]kmsg.Request{req}, count)...)
			for range count {
				wantCode(t, "produce", receive[*kmsg.ProduceResponse](l.socket, req).Topics[0].Partitions[0].ErrorCode, nil)
			}
			wantPaced(t, began, (count-1)*size, rate)
		},
		"unacknowledged": func(t *testing.T, s *socket) {
			req, l, began := produceRequest(s.topic(1), bulk(size)), s.limit(producerRate, rate), time.Now()
			req.Acks = 0
			for range count {
				once := l.another()
				once.send(req)
				check(t, once.conn.Close())
			}
			eventually(t, "every record", func() bool { return s.listOffset(7, s.name(), 0, -1).Offset == count })
			wantPaced(t, began, (count-1)*size, rate)
		},
		"reconnecting": func(t *testing.T, s *socket) {
			req, l, began := produceRequest(s.topic(1), bulk(size)), s.limit(producerRate, rate), time.Now()
			for range count {
				_, code := l.another().produce(req)
				wantCode(t, "produce", code, nil)
			}
			wantPaced(t, began, (count-1)*size, rate)
		},
		"old-versions": func(t *testing.T, s *socket) {
			const size = rate * 3 / 2
			produce, began := produceRequest(s.topic(1), bulk(size)), time.Now()
			produce.Version = 5
			s.limit(producerRate, rate).produce(produce)
			wantPaced(t, began, size, rate)

			fetch, l, began := fetchRequest(s.name(), 0), s.limit(consumerRate, rate), time.Now()
			fetch.Version = 7
			l.send(fetch)
			_, bytes := l.fetched(fetch)
			if wantPaced(t, began, bytes, rate); bytes < size {
				t.Errorf("fetched %d bytes", bytes)
			}
		},
		"consumers": func(t *testing.T, s *socket) {
			const connections, each = 2, 5
			s.topic(1)
			for i := range int64(count) {
				s.wantWritten(produceRequest(s.name(), bulk(size)), i)
			}
			req, l, began, total := fetchRequest(s.name(), 0), s.limit(consumerRate, rate), time.Now(), 0
			all := [connections]limited{l, l.another()}
			for _, l := range all {
				l.send(slices.Repeat([]kmsg.Request{req}, each)...)
			}
			for i := range connections * each {
				_, bytes := all[i%connections].fetched(req)
				// Only a connection's first answer may be empty, for after that they take turns.
				if total += bytes; bytes > rate/2 || bytes == 0 && i >= connections {
					t.Errorf("answer %d has %d bytes", i, bytes)
				}
			}
			wantPaced(t, began, total-connections*size, rate)
		},
		"fetch-in-debt": func(t *testing.T, s *socket) {
			s.wantWritten(produceRequest(s.topic(1), bulk(size)), 0)
			req, l := fetchRequest(s.name(), 0), s.limit(consumerRate, size/250)
			for i, l := range []limited{l, l.another()} {
				l.send(req)
				if throttle, bytes := l.fetched(req); throttle < time.Minute || (bytes > 0) != (i == 0) {
					t.Errorf("connection %d got %d bytes, and a throttle of %v", i, bytes, throttle)
				}
			}
			// The mute ends with the quota.
			s.limit(consumerRate, 0)
			l.send(req)
			if throttle, bytes := l.fetched(req); throttle != 0 || bytes < size {
				t.Errorf("without the quota: %d bytes, and a throttle of %v", bytes, throttle)
			}
		},
		"produce-in-debt": func(t *testing.T, s *socket) {
			l := s.limit(producerRate, size/250)
			if throttle, code := l.produce(produceRequest(s.topic(1), bulk(size))); throttle < time.Minute || code != 0 {
				t.Fatalf("got code %d, and a throttle of %v", code, throttle)
			}
			sequenced := func(sequence int32) *kmsg.ProduceRequest {
				b := batchOf("v")
				batch.SetProducer(b, 7, 0, sequence)
				return produceRequest(s.name(), b)
			}
			l = l.another()
			throttle, code := l.produce(sequenced(0))
			if wantCode(t, "a wait past the timeout", code, kerr.RequestTimedOut); throttle < time.Minute {
				t.Errorf("the refusal has a throttle of %v", throttle)
			}
			s.limit(producerRate, 0)
			_, code = l.produce(sequenced(1))
			wantCode(t, "a batch that would overtake the refused one", code, kerr.RequestTimedOut)
			l.wantWritten(sequenced(0), 1)
		},
	})
}

func TestThrottledClientsHoldUpNeitherOthersNorAShutdown(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	s := dial(t, g.Bootstrap()[0])
	const size = 15 << 20
	topic, l := s.topic(1, "max.message.bytes=16000000"), s.limit(producerRate, size/40)
	req := produceRequest(topic, bulk(size))
	req.TimeoutMillis = math.MaxInt32
	l.produce(req)

	// These are more than the broker's budget. Two fit among those that wait, and the rest are refused.
	const senders = 18
	answered := make(chan struct{}, senders)
	var readers sync.WaitGroup
	for range senders {
		l := l.another()
		l.send(req)
		readers.Go(func() {
			_, _ = l.conn.Read(make([]byte, 1)) // The shutdown ends it.
			answered <- struct{}{}
		})
	}
	eventually(t, "the refusals", func() bool { return len(answered) >= senders-2 })
	wantCode(t, "another client", s.produce(req).ErrorCode, nil)
	g.ShutDown("east-broker-1")
	readers.Wait()
}

func TestAnUnansweredRefusalIsLogged(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	s := dial(t, g.Bootstrap()[0])
	req, l := produceRequest(s.topic(1), bulk(10_000)), s.limit(producerRate, 1)
	g.AwaitLog(`msg="altering a quota" server=east-broker-1 principal=User:ANONYMOUS`)
	l.produce(req)
	req.Acks, l = 0, l.another()
	l.send(req)
	l.wantClosed()
	g.AwaitLog("over its producer_byte_rate")
}

func TestQuotaRequests(t *testing.T) {
	t.Parallel()
	s := dial(t, testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Bootstrap()[0])
	good := quotaEntry("user=alice", producerRate, 1)
	twice := quotaEntry("user=bob", producerRate, 1)
	twice.Ops = append(twice.Ops, twice.Ops...)
	halfGood := quotaEntry("user=bob", producerRate, 1)
	halfGood.Ops = append(halfGood.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: "request_percentage", Value: 50})
	for says, req := range map[string]*kmsg.AlterClientQuotasRequest{
		"is empty":                alterQuotas(quotaEntry("", producerRate, 1)),
		`type "ip"`:               alterQuotas(quotaEntry("ip=127.0.0.1", "connection_creation_rate", 1)),
		"more than one user":      alterQuotas(quotaEntry("user=a user", producerRate, 1)),
		"user is 1 to 512":        alterQuotas(quotaEntry("user=", producerRate, 1)),
		"client-id is 1 to 512":   alterQuotas(quotaEntry("client-id="+strings.Repeat("x", 513), producerRate, 1)),
		"UTF-8":                   alterQuotas(quotaEntry("user=\xff", producerRate, 1)),
		"request_percentage":      alterQuotas(halfGood),
		"given more than once":    alterQuotas(twice),
		"entity more than once":   alterQuotas(good, good),
		"consumer_byte_rate is 0": alterQuotas(quotaEntry("user", consumerRate, 0)),
		"is 1.5":                  alterQuotas(quotaEntry("user", consumerRate, 1.5)),
		"is NaN":                  alterQuotas(quotaEntry("user", consumerRate, math.NaN())),
		"is +Inf":                 alterQuotas(quotaEntry("user", consumerRate, math.Inf(1))),
	} {
		got := ask[*kmsg.AlterClientQuotasResponse](s, req).Entries[0]
		if wantCode(t, says, got.ErrorCode, kerr.InvalidRequest); !strings.Contains(*got.ErrorMessage, says) {
			t.Errorf("%q is not in %q", says, *got.ErrorMessage)
		}
	}
	dry := alterQuotas(quotaEntry("user=carol", producerRate, 9))
	dry.ValidateOnly = true
	for _, req := range []*kmsg.AlterClientQuotasRequest{dry, alterQuotas(
		good, quotaEntry("user", producerRate, 2), quotaEntry("client-id=app user=alice", consumerRate, 3), quotaEntry("client-id", consumerRate, math.MaxInt64),
	)} {
		for _, e := range ask[*kmsg.AlterClientQuotasResponse](s, req).Entries {
			wantCode(t, "alter", e.ErrorCode, nil)
		}
	}

	type filter = []kmsg.DescribeClientQuotasRequestComponent
	alice, anyUser := filter{{EntityType: "user", Match: new("alice")}}, filter{{EntityType: "user", MatchType: kmsg.QuotasMatchTypeAny}}
	for name, c := range map[string]struct {
		filter filter
		strict bool
		rates  []float64
		err    *kerr.Error
	}{
		"all":             {rates: []float64{1, 2, 3, math.MaxInt64}},
		"nothing":         {strict: true},
		"a name":          {filter: alice, rates: []float64{1, 3}},
		"only a name":     {filter: alice, strict: true, rates: []float64{1}},
		"any user":        {filter: anyUser, rates: []float64{1, 2, 3}},
		"the default":     {filter: filter{{EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault}}, rates: []float64{2}},
		"addresses":       {filter: filter{{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny}}},
		"a type twice":    {filter: slices.Concat(alice, anyUser), err: kerr.InvalidRequest},
		"an unknown type": {filter: filter{{EntityType: "topic"}}, err: kerr.UnsupportedVersion},
		"no name":         {filter: filter{{EntityType: "user"}}, err: kerr.InvalidRequest},
	} {
		resp := ask[*kmsg.DescribeClientQuotasResponse](s, &kmsg.DescribeClientQuotasRequest{Components: c.filter, Strict: c.strict})
		wantCode(t, name, resp.ErrorCode, c.err)
		var rates []float64
		for _, e := range resp.Entries {
			rates = append(rates, e.Values[0].Value)
		}
		if slices.Sort(rates); !slices.Equal(rates, c.rates) {
			t.Errorf("%s: got the quotas of the rates %v, want %v", name, rates, c.rates)
		}
	}
}

// throttleWatch is a franz-go hook that keeps the longest throttle time.
type throttleWatch struct {
	mu      sync.Mutex
	longest time.Duration
}

func (w *throttleWatch) OnBrokerThrottle(_ kgo.BrokerMetadata, d time.Duration, _ bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.longest = max(w.longest, d)
}

func (w *throttleWatch) seen() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.longest
}

func TestQuotasHoldAfterAFailoverAndSpareMembers(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, EtcdAtEachSite: true, Secure: true})
	seeds := g.Bootstrap()
	connect := func(name string, options ...kgo.Opt) (*kgo.Client, *throttleWatch) {
		watch := new(throttleWatch)
		client, err := kgo.NewClient(g.As(name).KafkaOptions(append(options,
			kgo.SeedBrokers(seeds...), kgo.WithHooks(watch), kgo.MetadataMinAge(50*time.Millisecond), kgo.ProducerBatchCompression(kgo.NoCompression()))...)...)
		check(t, err)
		t.Cleanup(client.Close)
		return client, watch
	}
	produce := func(name string) time.Duration {
		client, watch := connect(name)
		check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: make([]byte, 200_000)}).FirstErr())
		return watch.seen()
	}
	admin, _ := connect("admin")
	_, err := kadm.NewClient(admin).CreateTopic(t.Context(), 1, -1, nil, "orders")
	check(t, err)
	set := alterQuotas(quotaEntry("user", producerRate, 1000), quotaEntry("user=CN=admin", consumerRate, 1000))
	for name, want := range map[string]*kerr.Error{"admin": nil, "viewer": kerr.ClusterAuthorizationFailed} {
		client, _ := connect(name)
		resp, err := set.RequestWith(t.Context(), client)
		check(t, err)
		wantCode(t, name+" alters", resp.Entries[0].ErrorCode, want)
	}
	stranger, _ := connect("stranger")
	described, err := new(kmsg.DescribeClientQuotasRequest).RequestWith(t.Context(), stranger)
	check(t, err)
	wantCode(t, "a stranger describes", described.ErrorCode, kerr.ClusterAuthorizationFailed)
	if throttle := produce("west-mirror-1"); throttle != 0 {
		t.Errorf("a member was throttled for %v", throttle)
	}

	g.Stop("east-broker-1", "east-controller", "east-etcd")
	g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" })
	seeds = seeds[1:]
	reader, watch := connect("admin", kgo.ConsumeTopics("orders"))
	check(t, reader.PollRecords(t.Context(), 1).Err())
	if throttle := watch.seen(); throttle < time.Minute {
		t.Errorf("in west, the consumer was throttled for %v", throttle)
	}
	if throttle := produce("admin"); throttle < time.Minute {
		t.Errorf("in west, the producer was throttled for %v", throttle)
	}
}
