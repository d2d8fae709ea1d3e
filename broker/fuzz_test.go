package broker_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// FuzzRequest sends one request to a real broker. The broker must hang up, or give exactly the response
// of that key and version; it must answer the seeds; and it must go on serving.
func FuzzRequest(f *testing.F) {
	const topic = "t"
	address := testgroup.Start(f, testgroup.Options{Regions: 1, Brokers: 1}).Bootstrap()[0]
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	if err != nil {
		f.Fatal(err)
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(f.Context(), 1, 1, nil, topic); err != nil {
		f.Fatal(err)
	}
	served, err := kmsg.NewPtrApiVersionsRequest().RequestWith(f.Context(), client)
	if err != nil {
		f.Fatal(err)
	}

	filled := map[int16]kmsg.Request{}
	for _, req := range filledRequests(topic) {
		filled[req.Key()] = req
	}
	seeds := map[string]bool{}
	for _, k := range served.ApiKeys {
		req := filled[k.ApiKey]
		if req == nil {
			req = kmsg.RequestForKey(k.ApiKey)
		}
		for _, version := range []int16{k.MinVersion, k.MaxVersion} {
			req.SetVersion(version)
			frame := kmsg.NewRequestFormatter().AppendRequest(nil, req, 7)[4:]
			seeds[string(frame)] = true
			f.Add(frame)
		}
	}
	probe := kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ApiVersionsRequest{}, 8)[4:]

	f.Fuzz(func(t *testing.T, frame []byte) {
		if answer := exchangeFrame(t, address, frame); answer != nil {
			checkAnswer(t, frame, answer)
		} else if seeds[string(frame)] {
			t.Error("a good request was not answered")
		}
		if exchangeFrame(t, address, probe) == nil {
			t.Error("the broker no longer serves")
		}
	})
}

// filledRequests gives the fuzzer a way into the handlers that look something up.
func filledRequests(topic string) []kmsg.Request {
	return []kmsg.Request{
		&kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 100, Topics: []kmsg.ProduceRequestTopic{{
			Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.Build(batch.Record{Value: []byte("v")})}},
		}}},
		&kmsg.FetchRequest{ReplicaID: -1, MaxBytes: 1000, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{{
			Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1, PartitionMaxBytes: 1000}},
		}}},
		&kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
			Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1}},
		}}},
		&kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}},
		}}},
		&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}},
		&kmsg.OffsetCommitRequest{Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}},
		}}},
		&kmsg.OffsetFetchRequest{Group: "g", Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g"}}},
		&kmsg.FindCoordinatorRequest{CoordinatorKey: "g", CoordinatorKeys: []string{"g"}},
		&kmsg.JoinGroupRequest{Group: "j", SessionTimeoutMillis: 6000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}}},
		&kmsg.SyncGroupRequest{Group: "j", MemberID: "m", GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: "m"}}},
		&kmsg.LeaveGroupRequest{Group: "j", MemberID: "m", Members: []kmsg.LeaveGroupRequestMember{{MemberID: "m"}}},
		&kmsg.DescribeGroupsRequest{Groups: []string{"j"}},
		&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "u", NumPartitions: 1, ReplicationFactor: 1}}},
		&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}},
		alterRequest(topic, "holdfast.priority=2", "max.message.bytes"),
	}
}

// exchangeFrame returns the response, or nil if the broker hung up without one.
func exchangeFrame(t *testing.T, address string, frame []byte) []byte {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	tcp := conn.(*net.TCPConn)
	// A reset leaves no port waiting, and the fuzzer makes thousands of connections a second.
	if err := tcp.SetLinger(0); err != nil {
		t.Fatal(err)
	}
	// A request may ask for a wait of minutes. The end of the input cuts it short.
	defer time.AfterFunc(50*time.Millisecond, func() { _ = tcp.CloseWrite() }).Stop()
	defer time.AfterFunc(testgroup.Patience, func() { t.Error("neither an answer nor a hang-up"); conn.Close() }).Stop()

	var size uint32
	if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)); err != nil {
		return nil
	}
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return nil
	}
	answer := make([]byte, size)
	if _, err := io.ReadFull(conn, answer); err != nil {
		t.Fatalf("the response was cut short: %v", err)
	}
	return answer
}

func checkAnswer(t *testing.T, frame, answer []byte) {
	if len(frame) < 8 || !bytes.HasPrefix(answer, frame[4:8]) {
		t.Fatalf("%x has not the correlation id of %x", answer, frame)
	}
	key, body := int16(binary.BigEndian.Uint16(frame)), answer[4:]
	resp := kmsg.ResponseForKey(key)
	resp.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
	switch {
	case key != kmsg.ApiVersions.Int16() && resp.IsFlexible():
		body = body[1:] // the header's tags
	case key == kmsg.ApiVersions.Int16() && binary.BigEndian.Uint16(body) != 0:
		resp.SetVersion(0) // a refusal
	}
	if err := resp.ReadFrom(body); err != nil || !bytes.Equal(resp.AppendTo(nil), body) {
		t.Errorf("%x is no %s v%d response: %v", body, kmsg.NameForKey(key), resp.GetVersion(), err)
	}
}
