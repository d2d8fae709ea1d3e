package crowd

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/wire"
)

// habit is what some of the crowd do with a connection, until it or ctx ends.
type habit struct {
	name  string
	count int
	// stranger leaves out TLS and the login.
	stranger bool
	act      func(context.Context, net.Conn)
}

func habits() []habit {
	large := frame(&kmsg.FetchRequest{Version: 4, ReplicaID: -1, MaxBytes: backlogBytes, Topics: []kmsg.FetchRequestTopic{
		{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: backlogBytes}}},
	}})
	configs := frame(&kmsg.DescribeConfigsRequest{Version: 3, IncludeDocumentation: true, IncludeSynonyms: true,
		Resources: slices.Repeat([]kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}, 50)})
	produce := frame(&kmsg.ProduceRequest{Version: 7, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, 1<<20-100)}}},
	}})
	names := func(version int16, n int, tagged bool) []byte {
		t := kmsg.MetadataRequestTopic{Topic: new("")}
		if tagged {
			t.UnknownTags.Set(0, nil)
		}
		return frame(&kmsg.MetadataRequest{Version: version, Topics: slices.Repeat([]kmsg.MetadataRequestTopic{t}, n)})
	}
	// This one's count says that it has a name for every two of its bytes, and its first name is too long.
	lying := names(1, 8000, false)
	lying[len(lying)-16000] = 0x7f

	return []habit{
		{name: "idle", count: 2000, act: func(_ context.Context, c net.Conn) { _, _ = io.Copy(io.Discard, c) }},
		{name: "silent, with no TLS or login", count: 250, stranger: true, act: func(_ context.Context, c net.Conn) { _, _ = io.Copy(io.Discard, c) }},
		{name: "fetching and not reading", count: 1500, act: repeating(nil, slices.Repeat(large, 16))},
		{name: "claiming 100 MiB", count: 500, act: stalling(wire.MaxProduceBytes, 0)},
		{name: "claiming 100 MiB, sending 64 KiB", count: 500, act: stalling(wire.MaxProduceBytes, 64<<10)},
		{name: "claiming 100 MiB, sending 99", count: 5, act: stalling(wire.MaxProduceBytes, 99<<20)},
		{name: "claiming 1 MiB, sending 900 KiB", count: 750, act: stalling(1<<20, 900<<10)},
		{name: "producing behind an unread answer", count: 20, act: repeating(large, slices.Repeat(produce, 16))},
		{name: "counts that claim much", count: 100, act: repeating(nil, lying)},
		{name: "long lists behind an unread answer", count: 200, act: repeating(large, slices.Repeat(names(1, 8000, false), 16))},
		{name: "a million names", count: 2, act: repeating(nil, names(9, 1<<20-100, true))},
		{name: "small requests for long answers", count: 423, act: repeating(nil, slices.Repeat(configs, 64))},
	}
}

func frame(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1) }

// repeating sends an opening, and then the same requests each second. It reads nothing.
func repeating(opening, requests []byte) func(context.Context, net.Conn) {
	return func(ctx context.Context, c net.Conn) {
		for _, err := c.Write(opening); err == nil; {
			if _, err = c.Write(requests); !pause(ctx, time.Second) {
				return
			}
		}
	}
}

var zeros = make([]byte, 64<<10)

// stalling sends part of a Produce request, and then a byte each second.
func stalling(claimed, sent int) func(context.Context, net.Conn) {
	header := append(binary.BigEndian.AppendUint32(nil, uint32(claimed)), 0, 0, 0, 7, 0, 0, 0, 1)
	return func(ctx context.Context, c net.Conn) {
		_, err := c.Write(header)
		for left := sent; left > 0 && err == nil; left -= len(zeros) {
			_, err = c.Write(zeros[:min(left, len(zeros))])
		}
		repeating(nil, zeros[:1])(ctx, c)
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
