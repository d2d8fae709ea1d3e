package detour

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
)

const (
	messageBytes   = 100
	produceVersion = 9
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("detour"))

// producer is an idempotent one with a connection of its own, to one partition. Thousands of a library's
// clients would leave the servers no processor time. One goroutine may send while another receives.
type producer struct {
	socket    net.Conn
	in        *bufio.Reader
	topic     string
	partition int32
	id        int64
	sequence  int32
	out       []byte
}

// connect asks what any client does before it produces.
func connect(address, topic string, partition int32) (*producer, error) {
	p := &producer{topic: topic, partition: partition}
	err := p.dial(address)
	if err != nil {
		return nil, err
	}
	identity := &kmsg.InitProducerIDResponse{Version: 4}
	for _, exchange := range []struct {
		req  kmsg.Request
		resp kmsg.Response
	}{
		{&kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}, &kmsg.MetadataResponse{Version: 9}},
		{&kmsg.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1}, identity},
	} {
		if err = p.write(exchange.req); err == nil {
			err = p.read(exchange.resp)
		}
		if err != nil {
			p.socket.Close()
			return nil, err
		}
	}
	p.id = identity.ProducerID
	return p, kerr.ErrorForCode(identity.ErrorCode)
}

func (p *producer) dial(address string) error {
	socket, err := net.DialTimeout("tcp", address, time.Minute)
	if err != nil {
		return err
	}
	p.socket, p.in = socket, bufio.NewReaderSize(socket, 512)
	return socket.(*net.TCPConn).SetLinger(0) // Closed connections would use up the ports.
}

func (p *producer) write(req kmsg.Request) error {
	p.out = formatter.AppendRequest(p.out[:0], req, 0)
	_, err := p.socket.Write(p.out)
	return err
}

// read takes only flexible versions.
func (p *producer) read(resp kmsg.Response) error {
	var size [4]byte
	if _, err := io.ReadFull(p.in, size[:]); err != nil {
		return err
	}
	body := make([]byte, binary.BigEndian.Uint32(size[:]))
	if _, err := io.ReadFull(p.in, body); err != nil {
		return err
	}
	return resp.ReadFrom(body[5:])
}

// send writes one request with one message.
func (p *producer) send() error {
	records := batch.Build(batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, messageBytes)})
	batch.SetProducer(records, p.id, 0, p.sequence)
	p.sequence++
	return p.write(&kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: p.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.partition, Records: records}}},
	}})
}

func (p *producer) awaitAck() error {
	resp := &kmsg.ProduceResponse{Version: produceVersion}
	if err := p.read(resp); err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode); err != nil {
		return fmt.Errorf("partition %d: %w", p.partition, err)
	}
	return nil
}
