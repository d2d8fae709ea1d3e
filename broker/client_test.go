package broker_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// patience bounds every wait. A healthy run comes nowhere near it.
const (
	patience       = 30 * time.Second
	patienceMillis = int32(patience / time.Millisecond)
)

// onOneBroker runs tests side by side against one broker, each with a connection of its own.
func onOneBroker(t *testing.T, tests map[string]func(*testing.T, *socket)) {
	t.Parallel()
	address := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Bootstrap()[0]
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, dial(t, address))
		})
	}
}

// socket is a client that sends exactly what it is told to, and never retries.
type socket struct {
	t              *testing.T
	address        string
	conn           net.Conn
	sent, received int32
}

func dial(t *testing.T, address string) *socket {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, patience)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &socket{t: t, address: address, conn: conn}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantCode takes nil for no error.
func wantCode(t *testing.T, what string, got int16, want *kerr.Error) {
	t.Helper()
	if err := kerr.TypedErrorForCode(got); err != want {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *socket) another() *socket { return dial(s.t, s.address) }

func (s *socket) write(b []byte) {
	s.t.Helper()
	check(s.t, s.conn.SetWriteDeadline(time.Now().Add(patience)))
	_, err := s.conn.Write(b)
	check(s.t, err)
}

func frame(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlationID)
}

// send writes the requests at once.
func (s *socket) send(reqs ...kmsg.Request) {
	s.t.Helper()
	var b []byte
	for _, req := range reqs {
		if produce, ok := req.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
			b = append(b, frame(req, -1)...)
			continue
		}
		b = append(b, frame(req, s.sent)...)
		s.sent++
	}
	s.write(b)
}

// receive reads the next answer, which must be the next in order and hold nothing that kmsg skips.
func receive[R kmsg.Response](s *socket, req kmsg.Request) R {
	s.t.Helper()
	check(s.t, s.conn.SetReadDeadline(time.Now().Add(patience)))
	var size int32
	check(s.t, binary.Read(s.conn, binary.BigEndian, &size))
	b := make([]byte, size)
	_, err := io.ReadFull(s.conn, b)
	check(s.t, err)
	if id := int32(binary.BigEndian.Uint32(b)); id != s.received {
		s.t.Fatalf("got the answer to request %d, want %d", id, s.received)
	}
	s.received++
	resp := req.ResponseKind()
	if b = b[4:]; resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		b = b[1:]
	}
	check(s.t, resp.ReadFrom(b))
	if n := len(resp.AppendTo(nil)); n != len(b) {
		s.t.Fatalf("%T v%d is %d bytes long, but kmsg accounts for %d", resp, resp.GetVersion(), len(b), n)
	}
	return resp.(R)
}

func ask[R kmsg.Response](s *socket, req kmsg.Request) R {
	s.t.Helper()
	s.send(req)
	return receive[R](s, req)
}

func (s *socket) wantClosed() {
	s.t.Helper()
	check(s.t, s.conn.SetReadDeadline(time.Now().Add(patience)))
	if n, err := s.conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		s.t.Fatalf("the connection is still open: read %d bytes, %v", n, err)
	}
}

// topicSpec takes its configs as name=value.
func topicSpec(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	spec := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for _, c := range configs {
		name, value, _ := strings.Cut(c, "=")
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return spec
}

func createRequest(specs ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: patienceMillis, Topics: specs}
}

func (s *socket) create(spec kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	s.t.Helper()
	return ask[*kmsg.CreateTopicsResponse](s, createRequest(spec)).Topics[0]
}

// name is a topic's name that no other test uses.
func (s *socket) name() string { return strings.ReplaceAll(s.t.Name(), "/", ".") }

// topic creates the test's topic, and waits until this broker serves all of it.
func (s *socket) topic(partitions int32, configs ...string) string {
	s.t.Helper()
	wantCode(s.t, "create", s.create(topicSpec(s.name(), partitions, configs...)).ErrorCode, nil)
	for i := range partitions {
		s.awaitLeader(s.name(), i)
	}
	return s.name()
}

func (s *socket) awaitLeader(topic string, partition int32) {
	s.t.Helper()
	eventually(s.t, "a leader", func() bool { return s.listOffset(7, topic, partition, -1).ErrorCode == 0 })
}

func (s *socket) listOffset(version int16, topic string, partition int32, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	s.t.Helper()
	return ask[*kmsg.ListOffsetsResponse](s, &kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      topic,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}).Topics[0].Partitions[0]
}

func (s *socket) metadata(version int16, topics ...string) *kmsg.MetadataResponse {
	s.t.Helper()
	req := &kmsg.MetadataRequest{Version: version, AllowAutoTopicCreation: true}
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return ask[*kmsg.MetadataResponse](s, req)
}

func batchOf(values ...string) []byte {
	var records []batch.Record
	for _, v := range values {
		records = append(records, batch.Record{Timestamp: 1, Value: []byte(v)})
	}
	return batch.Build(records...)
}

// produceRequest sends the first batch to partition 0, the second to partition 1, and so on.
func produceRequest(topic string, batches ...[]byte) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: patienceMillis, Topics: []kmsg.ProduceRequestTopic{{Topic: topic}}}
	for i, b := range batches {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return req
}

func (s *socket) produce(req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	s.t.Helper()
	return ask[*kmsg.ProduceResponse](s, req).Topics[0].Partitions[0]
}

func (s *socket) wantWritten(req *kmsg.ProduceRequest, offset int64) {
	s.t.Helper()
	if got := s.produce(req); got.ErrorCode != 0 || got.BaseOffset != offset {
		s.t.Fatalf("got offset %d and %v, want offset %d", got.BaseOffset, kerr.ErrorForCode(got.ErrorCode), offset)
	}
}

func (s *socket) wantRefused(what string, req *kmsg.ProduceRequest, want *kerr.Error) {
	s.t.Helper()
	got := s.produce(req)
	if wantCode(s.t, what, got.ErrorCode, want); got.BaseOffset != -1 {
		s.t.Fatalf("%s: a refusal has offset %d", what, got.BaseOffset)
	}
}

// fetchRequest reads partition 0 from the first offset, partition 1 from the second, and so on.
func fetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.Topics = 12, 1, []kmsg.FetchRequestTopic{{Topic: topic}}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 10<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func (s *socket) fetch(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	s.t.Helper()
	return ask[*kmsg.FetchResponse](s, req).Topics[0].Partitions
}

// values joins the values of whole batches with spaces.
func values(t *testing.T, batches []byte) string {
	t.Helper()
	var all []string
	for len(batches) > 0 {
		h, err := batch.Check(batches)
		check(t, err)
		check(t, batch.Records(batches, func(r batch.Record) error {
			all = append(all, string(r.Value))
			return nil
		}))
		batches = batches[h.Size:]
	}
	return strings.Join(all, " ")
}

// wantLog checks all that partition 0 holds.
func (s *socket) wantLog(topic, want string) {
	s.t.Helper()
	var all []byte
	// One fetch reads no further than the end of a segment.
	for next, end := int64(0), int64(1); next < end; {
		p := s.fetch(fetchRequest(topic, next))[0]
		wantCode(s.t, "fetch", p.ErrorCode, nil)
		if end = p.HighWatermark; next < end && len(p.RecordBatches) == 0 {
			s.t.Fatalf("no records at offset %d, below the watermark %d", next, end)
		}
		all = append(all, p.RecordBatches...)
		for b := p.RecordBatches; len(b) > 0; {
			h, err := batch.Check(b)
			check(s.t, err)
			next, b = int64(h.End()), b[h.Size:]
		}
	}
	if got := values(s.t, all); got != want {
		s.t.Fatalf("the log holds %.200q, want %.200q", got, want)
	}
}

// franz is a real client of the socket's broker, with a context that bounds its calls.
func (s *socket) franz(opts ...kgo.Opt) (context.Context, *kgo.Client) {
	s.t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(s.address), kgo.MetadataMinAge(50*time.Millisecond))...)
	check(s.t, err)
	s.t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	return ctx, client
}
