package clients

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/sasl"
)

type kafkaGoDriver struct {
	members
	journal   *journal
	bootstrap []string
	tuned     bool
	tls       *tls.Config
	mechanism sasl.Mechanism
	writers   map[string]*kafka.Writer
}

func startKafkaGo(t testing.TB, j *journal, bootstrap []string, tuned bool, as access) driver {
	mechanism, err := as.forKafkaGo()
	must(t, err)
	return &kafkaGoDriver{members: newMembers(t), journal: j, bootstrap: bootstrap, tuned: tuned, tls: as.tls(), mechanism: mechanism, writers: map[string]*kafka.Writer{}}
}

func (d *kafkaGoDriver) send(topic string, partition int32, codec, value string) error {
	if d.writers[codec] == nil {
		transport := &kafka.Transport{TLS: d.tls, SASL: d.mechanism}
		d.t.Cleanup(transport.CloseIdleConnections)
		w := &kafka.Writer{
			Addr: kafka.TCP(d.bootstrap...), Transport: transport, Topic: topic, RequiredAcks: kafka.RequireAll,
			Async: true, Completion: d.report, BatchTimeout: 10 * time.Millisecond,
			Compression: kafka.Compression(slices.Index(codecs, codec)),
			Balancer:    kafka.BalancerFunc(func(kafka.Message, ...int) int { return int(partition) }),
		}
		if d.tuned {
			w.MaxAttempts, w.WriteBackoffMax, w.WriteTimeout = 240, 250*time.Millisecond, 3*time.Second
			transport.MetadataTTL, transport.DialTimeout = time.Second, time.Second
			w.Transport = waitsForLeader{transport}
		}
		d.writers[codec] = w
	}
	return d.writers[codec].WriteMessages(d.t.Context(), kafka.Message{Value: []byte(value)})
}

// waitsForLeader has a Writer retry while a partition has no leader, as for a moment before a promotion.
type waitsForLeader struct{ kafka.RoundTripper }

func (w waitsForLeader) RoundTrip(ctx context.Context, addr net.Addr, req kafka.Request) (kafka.Response, error) {
	resp, err := w.RoundTripper.RoundTrip(ctx, addr, req)
	if errors.Is(err, protocol.ErrNoLeader) {
		err = kafka.LeaderNotAvailable
	}
	return resp, err
}

func (d *kafkaGoDriver) report(messages []kafka.Message, err error) {
	for _, m := range messages {
		if err != nil {
			d.journal.failed(err)
			continue
		}
		d.journal.acked(string(m.Value), m.Offset)
	}
}

func (d *kafkaGoDriver) flush() (err error) {
	for _, w := range d.writers {
		err = errors.Join(err, w.Close())
	}
	return err
}

func (d *kafkaGoDriver) join(group, topic string) error {
	c := kafka.ReaderConfig{Brokers: d.bootstrap, GroupID: group, Topic: topic, IsolationLevel: kafka.ReadCommitted, CommitInterval: time.Second}
	c.Dialer = &kafka.Dialer{Timeout: kafka.DefaultDialer.Timeout, TLS: d.tls, SASLMechanism: d.mechanism}
	if d.tuned {
		c.Dialer.Timeout, c.SessionTimeout, c.HeartbeatInterval = 3*time.Second, 6*time.Second, 2*time.Second
		c.MaxWait, c.ReadBatchTimeout, c.JoinGroupBackoff = time.Second, 3*time.Second, 250*time.Millisecond
	}
	reader := kafka.NewReader(c)
	d.run(group, func(ctx context.Context) error {
		for ctx.Err() == nil {
			// It goes on after an error. One that it cannot get past shows as records never read.
			if m, err := reader.FetchMessage(ctx); err == nil && reader.CommitMessages(d.t.Context(), m) == nil {
				d.journal.read(group, int32(m.Partition), m.Offset, string(m.Value))
			}
		}
		return reader.Close()
	})
	return nil
}

func (d *kafkaGoDriver) transact(string, string, int64, bool) error { return errors.ErrUnsupported }
