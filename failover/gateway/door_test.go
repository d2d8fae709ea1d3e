package gateway_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/textfile"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// front is one test's view of a group with one broker and one gateway.
type front struct {
	*testgroup.Group
	t       testing.TB
	gateway string
	// admin goes straight to the broker.
	admin *kadm.Client
	// anonymous trusts the servers and has no certificate. It is nil without security.
	anonymous *tls.Config
}

func startFront(t testing.TB, secure bool) front {
	f := front{Group: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1, Gateways: 1, Secure: secure, Adjust: func(t *regions.Topology) {
		t.Policy.Gateway = regions.NoLinger()
	}}), t: t}
	f.gateway = f.Topology.Gateways()[0].Name
	client, err := kgo.NewClient(f.As("admin").KafkaOptions(kgo.SeedBrokers(f.Bootstrap()...), kgo.MetadataMinAge(10*time.Millisecond))...)
	f.check(err)
	t.Cleanup(client.Close)
	if f.admin = kadm.NewClient(client); secure {
		pem, err := textfile.Read(trust.Folder(f.Topology.Security.Certificates).Certificate(trust.ServersAuthority))
		f.check(err)
		roots, err := auth.Store{Data: pem}.Authorities()
		f.check(err)
		f.anonymous = &tls.Config{RootCAs: roots}
	}
	f.AwaitSample(f.gateway, "holdfast_gateway_serving", 1)
	return f
}

func (f front) run(name string, test func(f front)) {
	f.t.(*testing.T).Run(name, func(t *testing.T) { f.t = t; test(f) })
}

func (f front) check(err error) {
	if f.t.Helper(); err != nil {
		f.t.Fatal(err)
	}
}

func (f front) until(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(testgroup.Patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// create returns once the topic's one partition has a leader.
func (f front) create(topic string) {
	_, err := f.admin.CreateTopic(f.t.Context(), 1, 1, nil, topic)
	f.check(err)
	f.end(topic)
}

func (f front) end(topic string) (offset int64) {
	f.until("the end of "+topic, func() bool {
		listed, err := f.admin.ListEndOffsets(f.t.Context(), topic)
		end, ok := listed.Lookup(topic, 0)
		offset = end.Offset
		return err == nil && ok && end.Err == nil
	})
	return offset
}

// setUser returns once the gateway knows the password.
func (f front) setUser(user, password string) {
	results, err := f.admin.AlterUserSCRAMs(f.t.Context(), nil, []kadm.UpsertSCRAM{
		{User: user, Mechanism: kadm.ScramSha256, Password: password}, {User: user, Mechanism: kadm.ScramSha512, Password: password},
	})
	f.check(errors.Join(err, results.Error()))
	f.until("the gateway to know "+user, func() bool { return f.dial("127.0.0.1").logIn(user, password) == nil })
}

func (f front) ping(m auth.Mechanism, user, password string) error {
	login := auth.Credentials{Login: &auth.Login{Mechanism: m, User: user, Password: auth.Secret(password)}}
	client, err := kgo.NewClient(append(login.Options(), kgo.SeedBrokers(f.Gateways()...), kgo.Dialer((&tls.Dialer{Config: f.anonymous}).DialContext))...)
	f.check(err)
	defer client.Close()
	return client.Ping(f.t.Context())
}

// line is a connection that sends requests just as they are given.
type line struct {
	net.Conn
	f              front
	sent, received int32
}

func (f front) dial(from string) *line {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	dial := dialer.DialContext
	if f.anonymous != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: f.anonymous}).DialContext
	}
	return f.line(dial(f.t.Context(), "tcp", f.Gateways()[0]))
}

// dialAs shows a certificate, if there is security.
func (f front) dialAs(name, address string) *line {
	return f.line(f.As(name).Identity().Dial(f.t.Context(), address))
}

func (f front) line(conn net.Conn, err error) *line {
	f.check(err)
	f.t.Cleanup(func() { conn.Close() })
	f.check(conn.SetDeadline(time.Now().Add(testgroup.Patience)))
	return &line{Conn: conn, f: f}
}

func (l *line) send(req kmsg.Request) error {
	_, err := l.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, l.sent))
	l.sent++
	return err
}

func (l *line) frame() ([]byte, error) {
	var size uint32
	if err := binary.Read(l, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	body := make([]byte, size)
	_, err := io.ReadFull(l, body)
	return body, err
}

// receive takes versions that are not flexible, and insists on the order of answers.
func (l *line) receive(req kmsg.Request) (kmsg.Response, error) {
	body, err := l.frame()
	if err != nil {
		return nil, err
	}
	if id := int32(binary.BigEndian.Uint32(body)); id != l.received {
		l.f.t.Fatalf("answer %d came in the place of %d", id, l.received)
	}
	l.received++
	resp := req.ResponseKind()
	return resp, resp.ReadFrom(body[4:])
}

func (l *line) ask(req kmsg.Request) kmsg.Response {
	l.f.t.Helper()
	l.f.check(l.send(req))
	resp, err := l.receive(req)
	l.f.check(err)
	return resp
}

func (l *line) logIn(user, password string) error {
	l.ask(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	resp := l.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
	return kerr.ErrorForCode(resp.(*kmsg.SASLAuthenticateResponse).ErrorCode)
}

func (l *line) wantClosed() {
	l.f.t.Helper()
	if _, err := io.Copy(io.Discard, l); errors.Is(err, os.ErrDeadlineExceeded) {
		l.f.t.Error("the connection stays open")
	}
}

func writing(topic string, size int) *kmsg.ProduceRequest {
	records := batch.Build(batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, size)})
	return &kmsg.ProduceRequest{Version: 8, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}}
}

func reading(topic string) *kmsg.FetchRequest {
	req, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	req.Version, p.PartitionMaxBytes = 11, 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return req
}

// outcome is that of an answer's one partition.
func outcome(resp kmsg.Response) error {
	if fetched, ok := resp.(*kmsg.FetchResponse); ok {
		return kerr.ErrorForCode(fetched.Topics[0].Partitions[0].ErrorCode)
	}
	return kerr.ErrorForCode(resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
}

func TestASecureGateway(t *testing.T) {
	t.Parallel()
	const password = "pässword=,secret"
	f := startFront(t, true)
	f.create("orders")
	f.setUser("alice", password)
	allow := func(f front, user, host string) {
		results, err := f.admin.CreateACLs(f.t.Context(), kadm.NewACLs().Allow("User:"+user).AllowHosts(host).
			Topics("orders").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead, kadm.OpWrite))
		f.check(err)
		f.check(results[0].Err)
	}

	f.run("takes each mechanism, and only the right password", func(f front) {
		for _, m := range []auth.Mechanism{auth.Plain, auth.Scram256, auth.Scram512} {
			f.check(f.ping(m, "alice", password))
			if err := f.ping(m, "alice", "wrong"); !errors.Is(err, kerr.SaslAuthenticationFailed) {
				f.t.Errorf("%s, with a wrong password: %v", m, err)
			}
		}
		l, token := f.dial("127.0.0.1"), "\x00alice\x00"+password
		l.ask(&kmsg.SASLHandshakeRequest{Version: 0, Mechanism: "PLAIN"})
		_, err := l.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
		f.check(err)
		_, err = l.frame()
		f.check(err)
		l.ask(&kmsg.MetadataRequest{})
	})

	f.run("hangs up on strangers, and says why", func(f front) {
		plain := f
		plain.anonymous = nil
		for logged, c := range map[string]struct {
			*line
			req kmsg.Request
		}{
			"Produce came before authentication": {f.dial("127.0.0.1"), writing("orders", 1)},
			"when the limit is 8192":             {f.dial("127.0.0.1"), writing("orders", 9000)},
			"is not supported; use one of":       {f.dial("127.0.0.1"), &kmsg.SASLHandshakeRequest{Mechanism: "GSSAPI"}},
			"the client speaks plain text":       {plain.dial("127.0.0.1"), &kmsg.ApiVersionsRequest{}},
		} {
			// TLS writes a large request in pieces, and the gateway hangs up on reading its size.
			if err := c.send(c.req); !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
				f.check(err)
			}
			c.wantClosed()
			f.AwaitLog(logged)
		}
		if n := f.end("orders"); n != 0 {
			f.t.Errorf("strangers wrote %d records", n)
		}
	})

	f.run("has ACLs bind the client's own host", func(f front) {
		allow(f, "alice", "127.0.0.2")
		// The gateway itself comes from 127.0.0.1.
		for host, want := range map[string]error{"127.0.0.2": nil, "127.0.0.1": kerr.TopicAuthorizationFailed} {
			l := f.dial(host)
			f.check(l.logIn("alice", password))
			for _, req := range []kmsg.Request{writing("orders", 1), reading("orders")} {
				if err := outcome(l.ask(req)); !errors.Is(err, want) {
					f.t.Errorf("%s from %s: %v, want %v", kmsg.NameForKey(req.Key()), host, err, want)
				}
			}
		}
	})

	f.run("takes a certificate's rights away when SASL follows it", func(f front) {
		l, reqs := f.dialAs("admin", f.Gateways()[0]), []kmsg.Request{writing("orders", 1), reading("orders")}
		for _, req := range reqs {
			f.check(outcome(l.ask(req)))
		}
		f.check(l.logIn("alice", password))
		for _, req := range reqs {
			if err := outcome(l.ask(req)); !errors.Is(err, kerr.TopicAuthorizationFailed) {
				f.t.Errorf("%s: %v", kmsg.NameForKey(req.Key()), err)
			}
		}
	})

	f.run("has quotas bind the user, and no other", func(f front) {
		const rate, size, count = 400_000, 700_000, 2
		f.setUser("bob", password)
		allow(f, "bob", "*")
		results, err := f.admin.AlterClientQuotas(f.t.Context(), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("bob")}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: rate}, {Key: "consumer_byte_rate", Value: 1}},
		}})
		f.check(err)
		f.check(results[0].Err)
		bob, alice, began := f.dial("127.0.0.1"), f.dial("127.0.0.2"), time.Now()
		f.check(errors.Join(bob.logIn("bob", password), alice.logIn("alice", password)))
		throttled := map[*line]int32{}
		for range count {
			for _, l := range []*line{bob, alice} {
				resp := l.ask(writing("orders", size))
				f.check(outcome(resp))
				throttled[l] += resp.(*kmsg.ProduceResponse).ThrottleMillis
			}
		}
		// A second's worth is free, and the last request is paid for afterwards.
		if took, least := time.Since(began), ((count-1)*size-rate)*time.Second/rate; took < least || throttled[bob] == 0 || throttled[alice] != 0 {
			f.t.Errorf("it took %s, and must take %s; bob was told to wait %d ms, and alice %d", took, least, throttled[bob], throttled[alice])
		}
		if bob.ask(reading("orders")).(*kmsg.FetchResponse).ThrottleMillis == 0 {
			f.t.Error("bob's fetch is not throttled")
		}
	})

	f.run("closes the connections of a deleted user", func(f front) {
		f.setUser("carol", password)
		carol, alice := f.dial("127.0.0.1"), f.dial("127.0.0.1")
		f.check(errors.Join(carol.logIn("carol", password), alice.logIn("alice", password)))
		results, err := f.admin.AlterUserSCRAMs(f.t.Context(), []kadm.DeleteSCRAM{{User: "carol", Mechanism: kadm.ScramSha256}}, nil)
		f.check(errors.Join(err, results.Error()))
		carol.wantClosed()
		alice.ask(&kmsg.MetadataRequest{})
	})
}

func (f front) readiness(ctx context.Context) int {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+f.Topology.Gateways()[0].HTTP+strings.TrimPrefix(serve.ReadyPath, "GET "), nil)
	f.check(err)
	resp, err := http.DefaultClient.Do(req)
	f.check(err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestAPlainGateway(t *testing.T) {
	t.Parallel()
	f := startFront(t, false)

	f.run("holds back a client that does not read, and only that", func(f front) {
		const size, fetches, mostKept = 1_000_000, 100, 48
		f.create("large")
		deaf, other := f.dial("127.0.0.1"), f.dial("127.0.0.1")
		read, write := reading("large"), writing("large", size)
		f.check(outcome(other.ask(write)))
		for range fetches {
			f.check(deaf.send(read))
		}
		// The kernel's buffers may take tens of MB too, so what counts is what the gateway has passed on or holds.
		for range 3 * mostKept {
			f.check(deaf.SetWriteDeadline(time.Now().Add(500 * time.Millisecond)))
			if err := deaf.send(write); errors.Is(err, os.ErrDeadlineExceeded) {
				break
			} else {
				f.check(err)
			}
		}
		f.check(errors.Join(outcome(other.ask(write)), outcome(other.ask(read))))
		passedOn := int(f.end("large"))
		writes := passedOn + int(f.Scrape(f.gateway).Value("holdfast_gateway_unanswered_bytes")/size)
		fetched := int(f.Scrape("east-broker-1").Value("holdfast_broker_fetched_bytes_total") / size)
		if writes > mostKept || fetched > mostKept {
			f.t.Errorf("the gateway took %d MB from the client and %d MB for it; want at most %d each", writes, fetched, mostKept)
		}
		for i := range fetches {
			resp, err := deaf.receive(read)
			f.check(err)
			if p := resp.(*kmsg.FetchResponse).Topics[0].Partitions[0]; len(p.RecordBatches) < size {
				f.t.Fatalf("fetch %d has %d bytes, and the error %v", i, len(p.RecordBatches), outcome(resp))
			}
		}
		f.check(errors.Join(deaf.Close(), other.Close()))
		f.AwaitSample(f.gateway, "holdfast_gateway_connections", 0)
		f.AwaitSample(f.gateway, "holdfast_gateway_held_bytes", 0)
	})

	f.run("answers all that it has taken before it shuts down", func(f front) {
		f.create("busy")
		f.create("quiet")
		producer, consumer, write, poll := f.dial("127.0.0.1"), f.dial("127.0.0.1"), writing("busy", 100), reading("quiet")
		poll.MinBytes, poll.MaxWaitMillis = 1, 60_000
		f.check(consumer.send(poll))
		f.AwaitScrape(f.gateway, "the fetch to be taken", func(s testgroup.Scrape) bool { return s.Value("holdfast_gateway_held_bytes") > 0 })
		if status := f.readiness(f.t.Context()); status != http.StatusOK {
			f.t.Errorf("/readyz gives %d before the shutdown", status)
		}
		stopped := make(chan struct{})
		go func() {
			for producer.send(write) == nil {
			}
		}()
		var acks int64
		for {
			resp, err := producer.receive(write)
			if errors.Is(err, io.EOF) {
				break
			}
			f.check(err) // Not even a reset will do.
			f.check(outcome(resp))
			if acks++; acks == 100 {
				go func() { defer close(stopped); f.ShutDown(f.gateway) }()
				defer func() { <-stopped }()
			}
		}
		producer.Close()
		if status := f.readiness(f.t.Context()); status != http.StatusServiceUnavailable {
			f.t.Errorf("/readyz gives %d during the shutdown", status)
		}

		f.check(outcome(f.dialAs("admin", f.Bootstrap()[0]).ask(writing("quiet", 1))))
		resp, err := consumer.receive(poll)
		f.check(err)
		if len(resp.(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches) == 0 {
			f.t.Errorf("the fetch that waited has no record, and the error %v", outcome(resp))
		}
		consumer.wantClosed()
		consumer.Close()
		if written := f.end("busy"); written != acks {
			f.t.Errorf("%d records were written, and %d acknowledged", written, acks)
		}
	})

	f.run("turns clients away until it has read etcd", func(f front) {
		f.Stop(f.gateway, "etcd")
		f.ForgetLogs()
		f.Run(f.gateway)
		f.AwaitLog("it has not read the group's metadata")
		f.dial("127.0.0.1").wantClosed()
		if status := f.readiness(f.t.Context()); status != http.StatusServiceUnavailable {
			f.t.Errorf("/readyz gives %d", status)
		}
		f.Run("etcd")
		f.AwaitLog("no longer turning clients away")
		f.check(outcome(f.dial("127.0.0.1").ask(writing("busy", 1))))
	})
}
