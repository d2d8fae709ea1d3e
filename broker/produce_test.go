package broker_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

func TestProduce(t *testing.T) {
	onOneBroker(t, map[string]func(*testing.T, *socket){
		"every version":     produceEveryVersion,
		"every codec":       produceEveryCodec,
		"a mebibyte":        produceAMebibyte,
		"size limit":        produceToTheSizeLimit,
		"pipelined":         producePipelined,
		"acks 0":            produceWithoutAcks,
		"duplicates":        produceDuplicates,
		"no overtaking":     produceBehindARefusal,
		"refusals":          produceRefusals,
		"producer ids":      issueProducerIDs,
		"one bad partition": produceWithOneBadPartition,
	})
}

func produceEveryVersion(t *testing.T, s *socket) {
	topic := s.topic(1)
	for version := range int16(12) {
		req := produceRequest(topic, batchOf(strconv.Itoa(int(version))))
		req.Version, req.Acks = version, 1-2*(version%2)
		if version < 3 {
			s.wantRefused("an old version", req, kerr.UnsupportedVersion)
		} else {
			s.wantWritten(req, int64(version-3))
		}
	}
	s.wantLog(topic, "3 4 5 6 7 8 9 10 11")
}

func produceEveryCodec(t *testing.T, s *socket) {
	topic := s.topic(1)
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		value := bytes.Repeat([]byte{byte('a' + i)}, 5000)
		ctx, client := s.franz(kgo.ProducerBatchCompression(codec),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(int64(i))}}))
		check(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: value}).FirstErr())
		fetches := client.PollRecords(ctx, 1)
		check(t, fetches.Err())
		if r := fetches.Records()[0]; !bytes.Equal(r.Value, value) || int(r.Attrs.CompressionType()) != i {
			t.Errorf("codec %d came back as codec %d, with %d bytes", i, r.Attrs.CompressionType(), len(r.Value))
		}
	}
	zstd := s.fetch(fetchRequest(topic, 4))[0].RecordBatches
	s.wantRefused("a base offset", produceRequest(topic, zstd), kerr.InvalidRecord)
	batch.Stamp(zstd, 0, -1)
	old := produceRequest(topic, zstd)
	old.Version = 6
	s.wantRefused("zstd before v7", old, kerr.UnsupportedCompressionType)
}

func produceAMebibyte(t *testing.T, s *socket) {
	topic := s.topic(1)
	value := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	ctx, client := s.franz(kgo.ProducerBatchMaxBytes(1<<20+32<<10), kgo.ConsumeTopics(topic))
	for range 3 {
		check(t, client.ProduceSync(ctx, &kgo.Record{
			Topic: topic, Key: value[:1000], Value: value, Headers: []kgo.RecordHeader{{Key: "h", Value: value[:10_000]}},
		}).FirstErr())
	}
	for offset := range int64(3) {
		fetches := client.PollRecords(ctx, 1)
		check(t, fetches.Err())
		if r := fetches.Records()[0]; r.Offset != offset || !bytes.Equal(r.Value, value) || len(r.Headers) != 1 {
			t.Errorf("record %d came back changed", offset)
		}
	}
}

func produceToTheSizeLimit(t *testing.T, s *socket) {
	const limit = 16 << 20
	topic := s.topic(1, "max.message.bytes="+strconv.Itoa(limit))
	overhead := len(batchOf(strings.Repeat("x", limit))) - limit
	value := strings.Repeat("x", limit-overhead)
	s.wantRefused("one byte too many", produceRequest(topic, batchOf(value+"x")), kerr.MessageTooLarge)
	s.wantWritten(produceRequest(topic, batchOf(value)), 0)
	s.wantLog(topic, value)
}

func producePipelined(t *testing.T, s *socket) {
	topic := s.topic(1)
	var reqs []kmsg.Request
	var want []string
	for i := range 400 {
		want = append(want, strconv.Itoa(i))
		reqs = append(reqs, produceRequest(topic, batchOf(want[i])), &kmsg.ApiVersionsRequest{})
	}
	s.send(reqs...)
	for i := range 400 {
		if p := receive[*kmsg.ProduceResponse](s, reqs[2*i]).Topics[0].Partitions[0]; p.ErrorCode != 0 || p.BaseOffset != int64(i) {
			t.Fatalf("request %d got %+v", i, p)
		}
		receive[*kmsg.ApiVersionsResponse](s, reqs[2*i+1])
	}
	s.wantLog(topic, strings.Join(want, " "))
}

func produceWithoutAcks(t *testing.T, s *socket) {
	topic := s.topic(1)
	unacked := func(records []byte) *kmsg.ProduceRequest {
		req := produceRequest(topic, records)
		req.Acks = 0
		return req
	}
	s.send(unacked(batchOf("a")), unacked(batchOf("b")))
	s.wantWritten(produceRequest(topic, batchOf("c")), 2)

	s.send(unacked(batchOf("cut short")[:70]), unacked(batchOf("after the error")))
	s.wantClosed()

	leaving := s.another()
	leaving.send(unacked(batchOf("d")))
	check(t, leaving.conn.Close())
	s = s.another()
	eventually(t, "the last words of a client", func() bool { return s.listOffset(7, topic, 0, -1).Offset > 3 })
	s.wantLog(topic, "a b c d")
}

func sequenced(topic string, producer int64, epoch int16, sequence int32, values ...string) *kmsg.ProduceRequest {
	b := batchOf(values...)
	batch.SetProducer(b, producer, epoch, sequence)
	return produceRequest(topic, b)
}

func produceDuplicates(_ *testing.T, s *socket) {
	topic := s.topic(1)
	s.wantWritten(sequenced(topic, 1, 0, 0, "a", "b"), 0)
	s.wantWritten(sequenced(topic, 1, 0, 2, "c"), 2)
	s.another().wantWritten(sequenced(topic, 1, 0, 0, "a", "b"), 0)
	s.wantRefused("a gap", sequenced(topic, 1, 0, 4, "x"), kerr.OutOfOrderSequenceNumber)
	s.wantWritten(sequenced(topic, 1, 1, 0, "d"), 3)
	s.wantRefused("an old epoch", sequenced(topic, 1, 0, 3, "x"), kerr.InvalidProducerEpoch)
	s.wantLog(topic, "a b c d")
}

func produceBehindARefusal(_ *testing.T, s *socket) {
	first, second, third := sequenced(s.name(), 1, 0, 0, "a", "b"), sequenced(s.name(), 1, 0, 2, "c"), sequenced(s.name(), 1, 0, 3, "d")
	s.wantRefused("before the topic exists", first, kerr.UnknownTopicOrPartition)
	topic := s.topic(1)
	s.wantRefused("the second batch", second, kerr.UnknownTopicOrPartition)
	s.wantRefused("the third batch", third, kerr.UnknownTopicOrPartition)
	s.wantWritten(first, 0)
	s.wantWritten(second, 2)
	s.wantWritten(third, 3)
	s.wantLog(topic, "a b c d")
}

func produceRefusals(_ *testing.T, s *socket) {
	topic, good := s.topic(1), batchOf("x")
	// altered has one byte changed, under a CRC that is right.
	altered := func(at int, to byte) *kmsg.ProduceRequest {
		b := slices.Clone(good)
		b[at] = to
		batch.SetProducer(b, -1, -1, -1)
		return produceRequest(topic, b)
	}
	badCRC := slices.Clone(good)
	badCRC[len(good)-2]++
	badAcks := produceRequest(topic, good)
	badAcks.Acks = 2
	noPartition := produceRequest(topic, good)
	noPartition.Topics[0].Partitions[0].Partition = 1

	s.wantRefused("a bad CRC", produceRequest(topic, badCRC), kerr.CorruptMessage)
	s.wantRefused("null records", produceRequest(topic, nil), kerr.InvalidRecord)
	s.wantRefused("a torn batch", produceRequest(topic, good[:len(good)-1]), kerr.InvalidRecord)
	s.wantRefused("a good batch and a bad one", produceRequest(topic, slices.Concat(good, badCRC)), kerr.InvalidRecord)
	s.wantRefused("format 1", altered(16, 1), kerr.InvalidRecord)
	s.wantRefused("false gzip", altered(22, 1), kerr.InvalidRecord)
	s.wantRefused("an unknown codec", altered(22, 7), kerr.UnsupportedCompressionType)
	s.wantRefused("a transactional batch", altered(22, 0x10), kerr.TransactionalIDAuthorizationFailed)
	s.wantRefused("a control batch", altered(22, 0x20), kerr.InvalidRecord)
	s.wantRefused("a false count", altered(60, 2), kerr.InvalidRecord)
	s.wantRefused("2 MiB", produceRequest(topic, batchOf(strings.Repeat("x", 2<<20))), kerr.MessageTooLarge)
	s.wantRefused("acks=2", badAcks, kerr.InvalidRequiredAcks)
	s.wantRefused("no such partition", noPartition, kerr.UnknownTopicOrPartition)
	s.wantRefused("no such topic", produceRequest("absent", good), kerr.UnknownTopicOrPartition)
	s.wantRefused("an internal topic", produceRequest(stream.OffsetsTopic, good), kerr.InvalidTopicException)
	s.wantWritten(produceRequest(topic, batchOf("only")), 0)
	s.wantLog(topic, "only")
}

func produceWithOneBadPartition(t *testing.T, s *socket) {
	topic := s.topic(3)
	got := ask[*kmsg.ProduceResponse](s, produceRequest(topic, batchOf("a"), []byte("junk"), batchOf("c"))).Topics[0].Partitions
	for i, want := range []*kerr.Error{nil, kerr.InvalidRecord, nil} {
		wantCode(t, "partition "+strconv.Itoa(i), got[i].ErrorCode, want)
	}
	for i, p := range s.fetch(fetchRequest(topic, 0, 0, 0)) {
		if got := values(t, p.RecordBatches); got != []string{"a", "", "c"}[i] {
			t.Errorf("partition %d holds %q", i, got)
		}
	}
}

func issueProducerIDs(t *testing.T, s *socket) {
	seen := make(map[int64]bool)
	for version := range int16(5) {
		resp := ask[*kmsg.InitProducerIDResponse](s, &kmsg.InitProducerIDRequest{Version: version, ProducerID: -1, ProducerEpoch: -1})
		if resp.ErrorCode != 0 || resp.ProducerID>>50 != 1 || resp.ProducerEpoch != 0 || seen[resp.ProducerID] {
			t.Errorf("v%d gives %+v", version, resp)
		}
		seen[resp.ProducerID] = true
	}
}
