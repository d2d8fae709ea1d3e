package drill

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	pinnedTopic = "pinned"
	// pinnedVersion is the last version of Produce whose header has no tags.
	pinnedVersion = 8
	maxAnswer     = 1 << 16
)

// pinned is a producer that stays with its brokers, as no real client would: it has a connection to
// each, and never asks who leads. It shows what those very brokers do with a write.
type pinned struct {
	*run
	brokers deploy.Processes
	conns   []net.Conn
}

// pin connects to the active's brokers, and proves that they acknowledge this producer's writes.
func (r *run) pin(brokers deploy.Processes) *pinned {
	client, err := kgo.NewClient(append(r.deployment.AsUser(), kgo.SeedBrokers(brokers.Addresses()...))...)
	r.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(r.ctx, stallLimit)
	defer cancel()
	_, err = kadm.NewClient(client).CreateTopic(ctx, int32(len(brokers)), -1, nil, pinnedTopic)
	r.must(err)

	p := &pinned{run: r, brokers: brokers}
	for _, b := range brokers {
		conn, err := p.dial(b)
		r.must(err)
		p.conns = append(p.conns, conn)
	}
	r.await(stallLimit, func() error {
		p.send()
		acked := 0
		for i := range p.conns {
			n, err := p.receive(i)
			r.must(err)
			acked += n
		}
		if acked < len(brokers) {
			return fmt.Errorf("only %d partitions of topic %s acknowledge writes", acked, pinnedTopic)
		}
		return nil
	})
	r.awaitHealth()
	return p
}

// dial goes by the operator's certificate, which needs no exchange to log in.
func (p *pinned) dial(broker *deploy.Process) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(p.ctx, stallLimit)
	defer cancel()
	return p.deployment.Dial(ctx, broker)
}

func (p *pinned) close() {
	for _, conn := range p.conns {
		trust.Cut(conn)
	}
}

// send gives every broker a record for every partition.
func (p *pinned) send() {
	for _, conn := range p.conns {
		_, err := conn.Write(p.frame())
		p.must(err)
	}
}

func (p *pinned) frame() []byte {
	request := kmsg.NewPtrProduceRequest()
	request.Version, request.Acks, request.TimeoutMillis = pinnedVersion, -1, int32(recoveryLimit.Milliseconds())
	topic := kmsg.ProduceRequestTopic{Topic: pinnedTopic}
	records := batch.Build(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(pinnedTopic)})
	for i := range p.brokers {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: records})
	}
	request.Topics = append(request.Topics, topic)
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(pinnedTopic)).AppendRequest(nil, request, 0)
}

// receive reads a broker's next answer, and counts the records that it acknowledges.
func (p *pinned) receive(i int) (acked int, err error) {
	conn := p.conns[i]
	if err := conn.SetReadDeadline(time.Now().Add(stallLimit)); err != nil {
		return 0, err
	}
	defer context.AfterFunc(p.ctx, func() { conn.Close() })()
	var header struct{ Size, Correlation uint32 }
	if err := binary.Read(conn, binary.BigEndian, &header); err != nil {
		return 0, fmt.Errorf("no answer from %s: %w", p.brokers[i].Name, err)
	}
	body := make([]byte, min(header.Size-4, maxAnswer))
	_, err = io.ReadFull(conn, body)
	p.must(err)
	response := kmsg.ProduceResponse{Version: pinnedVersion}
	p.must(response.ReadFrom(body))
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if partition.ErrorCode == 0 {
				acked++
			}
		}
	}
	return acked, nil
}

// refusal reads a broker's next answer, which must acknowledge nothing. It reports whether the broker
// closed the connection instead.
func (p *pinned) refusal(i int) (closed bool) {
	acked, err := p.receive(i)
	switch {
	case acked > 0:
		p.must(fmt.Errorf("%s acknowledged %d records that could not be safe", p.brokers[i].Name, acked))
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, net.ErrClosed):
		p.must(err)
	}
	return err != nil
}

// expectRefused requires that every broker turns down what was sent, or hangs up.
func (p *pinned) expectRefused() {
	for i := range p.conns {
		p.refusal(i)
	}
	p.step("%v refused the writes that were sent straight to them", p.brokers)
}

// expectHungUp requires that every broker closes its connection, having acknowledged nothing.
func (p *pinned) expectHungUp() {
	for i := range p.conns {
		for closed := false; !closed; {
			closed = p.refusal(i)
		}
	}
	p.step("%v acknowledged none of the writes that were sent straight to them, and closed their connections", p.brokers)
}

// expectTurnedAway connects anew and writes, and requires that every broker hangs up again.
func (p *pinned) expectTurnedAway() {
	for i, b := range p.brokers {
		conn, err := p.dial(b)
		if err == nil {
			trust.Cut(p.conns[i])
			p.conns[i] = conn
			_, err = conn.Write(p.frame())
		}
		// A broker may hang up before the write, or within TLS's handshake. That leaves the old, ended connection.
		if !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, io.EOF) {
			p.must(err)
		}
	}
	p.step("connected to %v again", p.brokers)
	p.expectHungUp()
}
