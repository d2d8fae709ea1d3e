package copying_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
)

// direction is a source, a target, and what a test has seen of the ledgers.
type direction struct {
	t              *testing.T
	source, target *testkafka.Cluster
	pair           ledger.Pair
}

func newDirection(t *testing.T, source, target *testkafka.Cluster) *direction {
	pair, err := ledger.Connect(t.Context(), source.Endpoint, target.Endpoint)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pair.Close)
	return &direction{t, source, target, pair}
}

func fakes(t *testing.T) *direction {
	t.Parallel()
	return newDirection(t, testkafka.Start(t, "east"), testkafka.Start(t, "west"))
}

func (d *direction) reversed() *direction {
	return &direction{d.t, d.target, d.source, d.pair.Reversed()}
}

// work starts a worker. The options are for its connections to the target.
func (d *direction) work(options ...kgo.Opt) (stop func()) {
	target := d.target.Endpoint
	target.Options = options
	return testkafka.Go(d.t, func(ctx context.Context, logger *slog.Logger) error {
		return copying.Run(ctx, copying.Config{Source: d.source.Endpoint, Target: target, Name: "worker", Logger: logger, Standing: true, FromOrigin: true})
	})
}

// awaitHead returns the first head that passes a check.
func (d *direction) awaitHead(p kafka.Partition, check func(*ledger.Copy) bool) (c *ledger.Copy) {
	d.t.Helper()
	testkafka.Await(d.t, func() (err error) {
		if err = d.pair.Target.Sync(d.t.Context()); err != nil {
			return err
		}
		if c, err = d.pair.Target.Copy(p); c == nil || !check(c) {
			text, _ := json.Marshal(c)
			return errors.Join(fmt.Errorf("%s has the head %s", p, text), err)
		}
		return nil
	})
	return c
}

func (d *direction) awaitFault(p kafka.Partition, cause ledger.Cause) *ledger.Fault {
	d.t.Helper()
	return d.awaitHead(p, func(c *ledger.Copy) bool { return c.Fault != nil && c.Fault.Cause == cause }).Fault
}

func (d *direction) awaitCopied(p kafka.Partition) *ledger.Copy {
	d.t.Helper()
	end := d.source.Edge(kafka.End, p)
	return d.awaitHead(p, func(c *ledger.Copy) bool {
		return c.Series != 0 && c.Done.Source == end && c.Fault == nil && !c.Sealed && !c.Returning
	})
}

// requireCopy holds that even a reader of aborted records finds the source's committed ones in the
// target, once and in order, and that the map pairs each with its copy.
func (d *direction) requireCopy(p kafka.Partition) {
	d.t.Helper()
	m := d.awaitCopied(p).Map()
	want, got := d.source.Read(kafka.Stable, p), d.target.Read(kafka.End, p)
	if len(got) != len(want) {
		d.t.Fatalf("%s has %d records in the target, and %d in the source", p, len(got), len(want))
	}
	for i, w := range want {
		g := got[i]
		if !reflect.DeepEqual([]any{g.Key, g.Value, g.Headers, g.Timestamp}, []any{w.Key, w.Value, w.Headers, w.Timestamp}) {
			d.t.Fatalf("record %d of %s is %+v, not %+v", i, p, g, w)
		}
		if there, back := m.Forward(stream.Offset(w.Offset)), m.Backward(stream.Offset(g.Offset)); int64(there) != g.Offset || int64(back) != w.Offset {
			d.t.Fatalf("%s: offsets %d and %d have one record, but translate to %d and %d", p, w.Offset, g.Offset, there, back)
		}
	}
}

func (d *direction) promote() {
	d.t.Helper()
	l := d.pair.Target
	if err := l.Edit(d.t.Context(), "test", func() ([]ledger.Record, error) {
		reign, err := l.Reign()
		return []ledger.Record{reign.Promote(l.Self).Record()}, err
	}); err != nil {
		d.t.Fatal(err)
	}
	if err := lane.Seal(d.t.Context(), l, "test"); err != nil {
		d.t.Fatal(err)
	}
}

// snare is a worker's network to the target. Once it is sprung, it holds back every write, and so is
// like a process that froze, or a network that delays.
type snare struct {
	mu     sync.Mutex
	spring func(request []byte) bool
	held   chan struct{} // closed once it is sprung
	open   chan struct{} // closed by release
}

func newSnare() *snare { return &snare{held: make(chan struct{}), open: make(chan struct{})} }

func (s *snare) set(spring func(request []byte) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spring = spring
}

func (s *snare) option() kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return snared{conn, s}, err
	})
}

type snared struct {
	net.Conn
	*snare
}

func (c snared) Write(request []byte) (int, error) {
	c.mu.Lock()
	select {
	case <-c.held:
	default:
		if c.spring == nil || !c.spring(request) {
			c.mu.Unlock()
			return c.Conn.Write(request)
		}
		close(c.held)
	}
	c.mu.Unlock()
	<-c.open
	// The request is delivered however late it is, and whether or not its sender has given up.
	if late, err := net.Dial("tcp", c.RemoteAddr().String()); err == nil {
		defer late.Close()
		if _, err := late.Write(request); err == nil && isProduce(request) {
			_, _ = late.Read(make([]byte, 1))
		}
	}
	return 0, net.ErrClosed
}

// isProduce reads the API key, which follows the size.
func isProduce(request []byte) bool { return len(request) > 6 && request[4] == 0 && request[5] == 0 }
