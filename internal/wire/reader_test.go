package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// recorded is a connection whose client has sent some bytes and left.
type recorded struct {
	net.Conn
	sent io.Reader
}

func (r recorded) Read(b []byte) (int, error)    { return r.sent.Read(b) }
func (recorded) SetReadDeadline(time.Time) error { return nil }

func readerOf(b []byte, budget *Budget) *Reader {
	return NewReader(recorded{sent: bytes.NewReader(b)}, budget)
}

func encode(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, req, 7)
}

func produce(version int16, size int) *kmsg.ProduceRequest {
	records := make([]byte, size)
	for i := range records {
		records[i] = byte(i % 251)
	}
	req := &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 5, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "a", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 1, Records: records}, {Partition: 2}}},
		{Topic: "b", TopicID: [16]byte{9}, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte("x")}}},
	}}
	req.TransactionID = new("txn")
	return req
}

// start is the first bytes of a request of the given size.
func start(size int, key kmsg.Key) []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(size))
	return append(binary.BigEndian.AppendUint16(b, uint16(key)), 0, 3, 0, 0, 0, 1)
}

func TestRequestsSurviveFraming(t *testing.T) {
	requests := []kmsg.Request{
		&kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{{Topic: new("a")}}},
		&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new("a")}}},
	}
	for version := range kmsg.NewPtrProduceRequest().MaxVersion() + 1 {
		requests = append(requests, produce(min(version, 13), 10))
	}
	for _, size := range []int{SmallBytes - 100, SmallBytes, 200 << 10, 1 << 20, 9 << 20, 150 << 10} {
		requests = append(requests, produce(9, size))
	}
	var sent []byte
	for _, req := range requests {
		sent = append(sent, encode(req)...)
	}
	budget := NewBudget(1 << 20)
	r := readerOf(sent, budget)
	for i, want := range requests {
		f, err := r.Next(t.Context())
		if err != nil {
			t.Fatalf("request %d: %v", i, err)
		}
		got, client, err := f.Decode()
		if err != nil || client != "tester" || f.Header != (Header{want.Key(), want.GetVersion(), 7}) ||
			!bytes.Equal(encode(got), encode(want)) {
			t.Fatalf("request %d: header %+v, client %q, %v", i, f.Header, client, err)
		}
		f.Release()
	}
	if _, err := r.Next(t.Context()); !errors.Is(err, io.EOF) {
		t.Errorf("the end gives %v", err)
	}
	if !whole(budget) {
		t.Error("the budget is not whole")
	}
}

func TestProduceSkipsUnknownTags(t *testing.T) {
	tagged := produce(9, 10)
	tagged.UnknownTags.Set(5, []byte("x"))
	tagged.Topics[0].UnknownTags.Set(6, []byte("yy"))
	tagged.Topics[0].Partitions[0].UnknownTags.Set(7, []byte("zzz"))
	if got, err := decode(encode(tagged)); err != nil || !bytes.Equal(encode(got), encode(produce(9, 10))) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func decode(b []byte) (kmsg.Request, error) {
	f, err := readerOf(b, NewBudget(1<<20)).Next(context.Background())
	if err != nil {
		return nil, err
	}
	req, _, err := f.Decode()
	return req, err
}

func cutShort(b []byte) []byte {
	b = b[:len(b)-3]
	binary.BigEndian.PutUint32(b, uint32(len(b)-4))
	return b
}

func badRequests() map[string][]byte {
	return map[string][]byte{
		"negative size":      start(-1, kmsg.Produce),
		"no room for header": start(headerSize-1, kmsg.Produce),
		"oversized produce":  start(MaxProduceBytes+1, kmsg.Produce),
		"oversized metadata": start(MaxRequestBytes+1, kmsg.Metadata),
		"http":               []byte("GET / HTTP/1.1\r\n\r\n"),
		"tls":                {22, 3, 1, 2, 0, 1},
		"unknown key":        start(headerSize, 9999),
		"unknown version":    encode(&kmsg.MetadataRequest{Version: 99}),
		"no client id":       start(headerSize, kmsg.ApiVersions),
		"short produce":      cutShort(encode(produce(3, 10))),
		"short metadata":     cutShort(encode(&kmsg.MetadataRequest{Version: 12})),
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	cases := badRequests()
	cases["too many partitions"] = encode(&kmsg.ProduceRequest{Version: 3, Topics: []kmsg.ProduceRequestTopic{
		{Partitions: make([]kmsg.ProduceRequestTopicPartition, MaxEntries)},
	}})
	cases["too many names"] = encode(&kmsg.OffsetFetchRequest{Version: 1, Topics: []kmsg.OffsetFetchRequestTopic{{Partitions: make([]int32, MaxEntries)}}})
	for name, b := range cases {
		if _, err := decode(b); !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestStringsAreNoLongerThanKafkaAllows(t *testing.T) {
	compact := func(length int) []byte {
		return append(binary.AppendUvarint(nil, uint64(length+1)), strings.Repeat("x", length)...)
	}
	for length, want := range map[int]error{maxStringBytes: nil, maxStringBytes + 1: errLongString} {
		s := strings.Repeat("x", maxStringBytes)
		for name, req := range map[string]kmsg.Request{
			"a produced topic":   &kmsg.ProduceRequest{Version: 9, Topics: []kmsg.ProduceRequestTopic{{Topic: s}}},
			"a transactional id": &kmsg.ProduceRequest{Version: 9, TransactionID: &s},
			"a plain one":        &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: s}}},
			"a nullable one":     &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &s}}},
			"one of a list":      &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{s, "short"}},
		} {
			// kmsg encodes no longer string.
			b := bytes.Replace(encode(req), compact(maxStringBytes), compact(length), 1)
			binary.BigEndian.PutUint32(b, uint32(len(b)-4))
			if _, err := decode(b); !errors.Is(err, want) {
				t.Errorf("%s, of %d bytes: got %v", name, length, err)
			}
		}
	}
}

// pipe starts reading one request, and returns the client's end and where the outcome will be.
func pipe(ctx context.Context, t *testing.T, budget *Budget) (net.Conn, <-chan *Frame) {
	client, server := net.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	read := make(chan *Frame, 1)
	go func() {
		f, _ := NewReader(server, budget).Next(ctx)
		read <- f
	}()
	return client, read
}

// send returns once nothing more can happen without the passing of time.
func send(conn net.Conn, b []byte) {
	go func() { _, _ = conn.Write(b) }()
	synctest.Wait()
}

// whole reports whether no frame has a claim.
func whole(b *Budget) bool {
	for _, l := range []*lane{&b.ordinary, &b.huge} {
		if !l.room.TryAcquire(int64(l.size)) {
			return false
		}
		l.room.Release(int64(l.size))
		l.trials.mu.Lock()
		free := l.trials.free
		l.trials.mu.Unlock()
		if free != l.size/2 {
			return false
		}
	}
	return true
}

func TestALengthAloneEarnsNothingAndAStalledFrameTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(2 * MaxProduceBytes)
		client, read := pipe(t.Context(), t, budget)
		time.Sleep(time.Hour) // Between requests there is no deadline.
		send(client, start(MaxProduceBytes, kmsg.Produce))
		if !whole(budget) || len(read) != 0 {
			t.Fatal("a header earned room, or ended the read")
		}
		send(client, make([]byte, SmallBytes))
		time.Sleep(strideTimeout - time.Second)
		if whole(budget) || len(read) != 0 {
			t.Fatal("a slow frame has no room, or was given up though nobody waits")
		}
		if f := <-read; f != nil || !whole(budget) {
			t.Errorf("a stalled frame gives %v, or keeps its room", f)
		}
	})
}

func TestASpentBudgetHoldsBackLargeRequestsOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(512 << 10)
		try := func(ctx context.Context, size int) <-chan *Frame {
			client, read := pipe(ctx, t, budget)
			send(client, encode(produce(9, size)))
			return read
		}
		first, second := <-try(t.Context(), 100<<10), <-try(t.Context(), 100<<10)
		ctx, cancel := context.WithCancel(t.Context())
		held, abandoned := try(t.Context(), 100<<10), try(ctx, 100<<10)
		if first == nil || second == nil || len(held)+len(abandoned) > 0 || !budget.Spent() {
			t.Fatal("the budget should pass two requests and hold the others")
		}
		if <-try(t.Context(), 100) == nil {
			t.Error("a small request failed")
		}
		if cancel(); <-abandoned != nil {
			t.Error("a cancelled read succeeded")
		}
		time.Sleep(2 * strideTimeout) // Being held back is not the client's fault.
		if first.Release(); <-held == nil {
			t.Error("the held request failed")
		}
	})
}

func TestHalfSentFramesStarveNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, request := NewBudget(1<<20), encode(produce(9, 100<<10))
		client, server := net.Pipe()
		defer client.Close()
		known := NewReader(server, budget)
		produceAgain := func() {
			send(client, request)
			f, err := known.Next(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			f.Release()
		}
		produceAgain()
		for range 100 {
			for _, size := range []int{len(request), MaxProduceBytes} {
				staller, _ := pipe(t.Context(), t, budget)
				send(staller, append(start(size, kmsg.Produce), make([]byte, SmallBytes)...))
			}
		}
		began := time.Now()
		if produceAgain(); time.Since(began) > 0 {
			t.Errorf("a producer that is known waited %s", time.Since(began))
		}
		newcomer, read := pipe(t.Context(), t, budget)
		if send(newcomer, request); <-read == nil || time.Since(began) > pressedTimeout {
			t.Errorf("a new producer failed, or waited %s", time.Since(began))
		}
	})
}

func TestHalfReadFramesCannotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, request := NewBudget(256<<10), encode(produce(9, 1<<20))
		const clients = 5
		done, resume := make(chan bool), make(chan struct{})
		for range clients {
			client, read := pipe(t.Context(), t, budget)
			go func() {
				_, _ = client.Write(request[:SmallBytes+12])
				<-resume
				_, _ = client.Write(request[SmallBytes+12:])
			}()
			go func() {
				f := <-read
				if f != nil {
					f.Release()
				}
				done <- f != nil
			}()
		}
		synctest.Wait()
		close(resume)
		for range clients {
			if !<-done {
				t.Error("a request failed")
			}
		}
	})
}

// No input may crash the reader or leak its budget, and Produce must decode as kmsg has it.
func FuzzReader(f *testing.F) {
	f.Add(slices.Concat(encode(produce(3, 10)), encode(produce(11, 10)), encode(&kmsg.FetchRequest{Version: 12})))
	for _, b := range badRequests() {
		f.Add(b)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		budget := NewBudget(1 << 20)
		for r := readerOf(b, budget); ; {
			frame, err := r.Next(t.Context())
			if err != nil {
				break
			}
			req, _, err := frame.Decode()
			if err != nil && !errors.Is(err, ErrProtocol) {
				t.Fatalf("%v is not marked as the client's fault", err)
			}
			if got, ok := req.(*kmsg.ProduceRequest); ok {
				again, err := decode(encode(got))
				theirs := &kmsg.ProduceRequest{Version: got.Version}
				if err != nil || !reflect.DeepEqual(again, req) ||
					theirs.ReadFrom(got.AppendTo(nil)) != nil || !bytes.Equal(encode(theirs), encode(got)) {
					t.Fatalf("%+v does not survive encoding: %v", got, err)
				}
			}
			frame.Release()
		}
		if !whole(budget) {
			t.Fatal("the budget is not whole")
		}
	})
}
