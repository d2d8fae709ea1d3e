package crowd

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
)

const (
	topic        = "crowded"
	backlogBytes = 8 << 20
	// recordBytes is enough to need room in the budget, as the crowd's half-sent requests do.
	recordBytes = 64 << 10

	// The crowd arrives over arrival, and stays for stay. One whose connection is closed is back after comeback.
	arrival, stay, comeback = 10 * time.Second, 20 * time.Second, 2 * time.Second

	maxResident    = 1e9
	minConnections = 5000
	// maxLatency is a third of the time after which clients give up on a request.
	maxLatency = 10 * time.Second
)

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkCrowd(b *testing.B) {
	executable := filepath.Join(b.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", executable, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		b.Fatalf("build: %v\n%s", err, out)
	}
	b.Run("plain", func(b *testing.B) { measure(b, deploy.Options{Executable: executable}) })
	b.Run("secure", func(b *testing.B) { measure(b, deploy.Options{Executable: executable, Secure: true}) })
}

func measure(b *testing.B, o deploy.Options) {
	d := start(b, o)
	producer := open(b, d)
	broker := fill(b, d, producer)
	process, err := procfs.NewProc(broker.PID)
	must(b, err)
	filesBefore, err := process.FileDescriptorsLen()
	must(b, err)
	consumer := open(b, d, kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().At(backlogBytes/recordBytes)))
	quiet := roundTrip(b, producer, consumer)
	for range 20 {
		quiet = min(quiet, roundTrip(b, producer, consumer))
	}

	ctx, disperse := context.WithCancel(b.Context())
	c := &crowd{deployment: d, address: broker.Address}
	defer c.members.Wait()
	defer disperse()
	c.gather(ctx)
	var trips []time.Duration
	connections := 0
	for end := time.Now().Add(arrival + stay); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		trips = append(trips, roundTrip(b, producer, consumer))
		files, err := process.FileDescriptorsLen()
		must(b, err)
		connections = max(connections, files-filesBefore)
	}
	newcomer := roundTrip(b, open(b, d), consumer)

	status, err := process.NewStatus()
	must(b, err)
	slices.Sort(trips)
	millis := func(unit string, d time.Duration) { b.ReportMetric(d.Seconds()*1e3, unit) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(status.VmHWM)/1e6, "peak-MB")
	b.ReportMetric(float64(connections), "connections")
	b.ReportMetric(float64(c.dials.Load()), "dials")
	b.ReportMetric(float64(len(trips)), "records")
	millis("quiet-ms", quiet)
	millis("p50-ms", trips[len(trips)/2])
	millis("p99-ms", trips[len(trips)*99/100])
	millis("max-ms", trips[len(trips)-1])
	millis("newcomer-ms", newcomer)
	if status.VmHWM > maxResident || connections < minConnections {
		b.Errorf("the broker took %d MB, and had %d connections at most", status.VmHWM/1e6, connections)
	}
}

func start(b *testing.B, o deploy.Options) *deploy.Deployment {
	base, reservation, err := deploy.ReservePorts()
	must(b, err)
	b.Cleanup(func() { reservation.Close() })
	o.Dir, o.BasePort, o.Tied = b.TempDir(), base, true
	d, err := deploy.Up(b.Context(), o)
	must(b, err)
	b.Cleanup(func() {
		d.Close()
		must(b, d.Processes.Kill())
	})
	return d
}

func open(b *testing.B, d *deploy.Deployment, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat(options, d.AsUser(), []kgo.Opt{
		kgo.SeedBrokers(d.Processes.With(deploy.Broker).Addresses()...), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(100 * time.Millisecond),
	})...)
	must(b, err)
	b.Cleanup(client.Close)
	return client
}

// fill makes the topic and its backlog, and returns its leader.
func fill(b *testing.B, d *deploy.Deployment, client *kgo.Client) *deploy.Process {
	admin := kadm.NewClient(client)
	_, err := admin.CreateTopic(b.Context(), 1, -1, nil, topic)
	must(b, err)
	for range backlogBytes / recordBytes {
		must(b, client.ProduceSync(b.Context(), &kgo.Record{Value: make([]byte, recordBytes)}).FirstErr())
	}
	leader, _, err := client.PartitionLeader(topic, 0)
	must(b, err)
	for _, broker := range d.Operator().Brokers() {
		if broker.ID == leader {
			return d.Processes.Named(broker.Name)[0]
		}
	}
	b.Fatalf("the leader is %d, which is no broker", leader)
	return nil
}

// roundTrip is the time from producing a record until it has been both acknowledged and consumed.
func roundTrip(b *testing.B, producer, consumer *kgo.Client) time.Duration {
	ctx, cancel := context.WithTimeout(b.Context(), maxLatency)
	defer cancel()
	began, record := time.Now(), &kgo.Record{Value: make([]byte, recordBytes)}
	acked := make(chan error, 1)
	producer.Produce(ctx, record, func(_ *kgo.Record, err error) { acked <- err })
	fetches := consumer.PollRecords(ctx, 1)
	must(b, fetches.Err())
	select {
	case err := <-acked:
		must(b, err)
	case <-ctx.Done():
		b.Fatalf("no ack within %s", maxLatency)
	}
	if got := fetches.Records(); len(got) != 1 || got[0].Offset != record.Offset {
		b.Fatalf("offset %d was produced, and not consumed next", record.Offset)
	}
	return time.Since(began)
}

type crowd struct {
	deployment *deploy.Deployment
	address    string
	members    sync.WaitGroup
	dials      atomic.Int64
}

func (c *crowd) gather(ctx context.Context) {
	for _, h := range habits() {
		for range h.count {
			c.members.Go(func() {
				for wait := rand.N(arrival); pause(ctx, wait); wait = comeback {
					c.visit(ctx, h)
				}
			})
		}
	}
}

// visit ignores failures: the count of the broker's own connections shows whether enough got in.
func (c *crowd) visit(ctx context.Context, h habit) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.address)
	if err != nil {
		return
	}
	c.dials.Add(1)
	socket := conn.(*net.TCPConn)
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	// This end's buffers are the same machine's memory, and it must be free once the crowd has gone.
	_, _, _ = socket.SetReadBuffer(64<<10), socket.SetWriteBuffer(64<<10), socket.SetLinger(0)
	if login := c.deployment.Login(); login != nil && !h.stranger {
		host, _, _ := net.SplitHostPort(c.address)
		conn = tls.Client(socket, &tls.Config{RootCAs: c.deployment.As(nil).TLS.Authorities, ServerName: host})
		token := []byte("\x00" + login.User + "\x00" + string(login.Password))
		if ask(conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}) != nil || ask(conn, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}) != nil {
			return
		}
	}
	h.act(ctx, conn)
}

func ask(conn net.Conn, req kmsg.Request) error {
	if _, err := conn.Write(frame(req)); err != nil {
		return err
	}
	var size int32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, conn, int64(size))
	return err
}
