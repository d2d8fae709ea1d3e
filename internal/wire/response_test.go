package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// spy is records that note where they were written.
type spy struct {
	data  []byte
	claim int
	to    io.Writer
}

func (s *spy) Len() int { return s.claim }

func (s *spy) WriteTo(w io.Writer) (int64, error) {
	s.to = w
	n, err := w.Write(s.data)
	return int64(n), err
}

func TestResponseHeaders(t *testing.T) {
	for _, c := range []struct {
		resp kmsg.Response
		tags []byte
	}{
		{&kmsg.MetadataResponse{Version: 8}, nil},
		{&kmsg.MetadataResponse{Version: 9}, []byte{0}},
		{&kmsg.ApiVersionsResponse{Version: 3}, nil},
	} {
		var got bytes.Buffer
		body := slices.Concat([]byte{0, 0, 0, 7}, c.tags, c.resp.AppendTo(nil))
		want := slices.Concat([]byte{0, 0, 0, byte(len(body))}, body)
		if err := Encode(7, c.resp).Send(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("%T: got %x, %v; want %x", c.resp, got.Bytes(), err, want)
		}
	}
}

// Each byte of shape is a partition with so many KiB of records, and 255 starts a new topic.
func FuzzFetchMatchesKmsg(f *testing.F) {
	for version := range uint8(9) {
		f.Add(version, []byte{255, 0, 1, 200, 31, 31, 31, 31, 31, 255, 255, 32, 0})
		f.Add(version, []byte{})
	}
	f.Fuzz(func(t *testing.T, version uint8, shape []byte) {
		resp := &kmsg.FetchResponse{Version: 4 + int16(version%9), ThrottleMillis: 1, ErrorCode: 2, SessionID: 3}
		var records []Records
		for i, size := range shape[:min(len(shape), 50)] {
			if size == 255 || i == 0 {
				resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: string(shape[:i])})
				continue
			}
			p := kmsg.NewFetchResponseTopicPartition()
			p.Partition, p.ErrorCode, p.HighWatermark, p.LastStableOffset, p.LogStartOffset = int32(i), 4, 5, 6, 7
			if size%2 == 1 {
				p.PreferredReadReplica, p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = 8, 9, 10
				p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 11, FirstOffset: 12}, {ProducerID: 13}}[:i%3]
			}
			p.RecordBatches = bytes.Repeat([]byte{byte(i)}, int(size)<<10)
			topic := &resp.Topics[len(resp.Topics)-1]
			topic.Partitions = append(topic.Partitions, p)
			if records = append(records, nil); size > 0 {
				records[len(records)-1] = &spy{data: p.RecordBatches, claim: len(p.RecordBatches)}
			}
		}
		var got, want bytes.Buffer
		if err := errors.Join(EncodeFetch(7, resp, records).Send(&got), Encode(7, resp).Send(&want)); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Fatalf("v%d differs from kmsg's encoding", resp.Version)
		}
		for _, r := range records {
			if s, ok := r.(*spy); ok && (s.to == io.Writer(&got)) != (s.Len() >= DirectBytes) {
				t.Errorf("%d bytes of records were written to a %T", s.Len(), s.to)
			}
		}
	})
}

func TestRecordsThatFallShortFailTheFetch(t *testing.T) {
	resp := &kmsg.FetchResponse{Version: 4, Topics: []kmsg.FetchResponseTopic{{Partitions: make([]kmsg.FetchResponseTopicPartition, 1)}}}
	if err := EncodeFetch(1, resp, []Records{&spy{data: []byte("abc"), claim: 4}}).Send(io.Discard); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %v", err)
	}
}

func TestAnAnswerThatCannotBeEncodedSendsNothing(t *testing.T) {
	var out bytes.Buffer
	err := Encode(1, &kmsg.FindCoordinatorResponse{Host: string(make([]byte, maxStringBytes+1))}).Send(&out)
	if !errors.Is(err, errUnencodable) || out.Len() > 0 {
		t.Fatalf("it sent %d bytes, with the error %v", out.Len(), err)
	}
}
