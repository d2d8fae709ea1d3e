package link

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/stream"
)

var (
	partition = stream.Partition{Topic: stream.TopicID{1, 2, 3}, Index: 7}
	messages  = []Message{
		{Kind: Forwarded, Data: []byte("batches")},
		{Kind: Heartbeat, Revision: 8},
		{Kind: Receipt, Bytes: 99},
		{Kind: Report, Data: []byte("{}")},
		{Kind: Offer, Partition: partition, Stream: 9, Term: 2, Fence: 3, History: stream.History{End: 20, Epochs: []stream.EpochStart{{Epoch: 1}, {Epoch: 4, Start: 10}}}},
		{Kind: Accept, Partition: partition, Stream: 9, Offset: 10},
		{Kind: Append, Partition: partition, Stream: 9, Data: []byte("batches")},
		{Kind: Ack, Partition: partition, Stream: 9, Offset: 20, Incarnation: 1, Marks: stream.Marks{Start: 3, Clean: 4}},
		{Kind: Seed, Partition: partition, Stream: 9, Data: []byte("origin")},
		{Kind: Marks, Partition: partition, Stream: 9, Marks: stream.Marks{Start: 3, Held: 5, Clean: 4, Visible: 6}},
		{Kind: End, Partition: partition, Stream: 9, Data: []byte("why")},
	}
	caller = Hello{Cluster: "c", From: "caller", To: "echo", Role: Source}
)

// echo serves links that send back whatever they receive.
func echo(t *testing.T) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan struct{})
	t.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		Serve(t.Context(), ln, nil, Hello{Cluster: "c", From: "echo", Broker: 5, Session: 6}, slog.Default(), func(c *Conn) {
			for m, err := c.Receive(); err == nil && c.Tell(m) == nil; {
				m, err = c.Receive()
			}
		})
	}()
	return ln.Addr().String()
}

func TestMessagesArriveAsSent(t *testing.T) {
	c, err := Dial(t.Context(), nil, echo(t), caller)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if c.Peer.Broker != 5 || c.Peer.Session != 6 {
		t.Fatalf("the peer is %+v", c.Peer)
	}
	large := Message{Kind: Append, Partition: partition, Data: bytes.Repeat([]byte("x"), 3*bufferSize)}
	for _, want := range append(messages, large) {
		bare := want
		bare.Data = nil
		if err := errors.Join(c.SendFrom(bare, bytes.NewReader(want.Data)), c.Flush()); err != nil {
			t.Fatal(err)
		}
		if got, err := c.Receive(); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("kind %d came back changed, or not at all: %v", want.Kind, err)
		}
	}
}

func TestTheWrongEndIsRefusedByName(t *testing.T) {
	address := echo(t)
	for want, hello := range map[string]Hello{
		"belongs to cluster c, not other": {Cluster: "other", To: "echo"},
		"it is echo, not west-1":          {Cluster: "c", To: "west-1"},
		`in era "", not "101-a"`:          {Cluster: "c", Era: "101-a", To: "echo"},
	} {
		if _, err := Dial(t.Context(), nil, address, hello); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}

	socket, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	c := newConn(socket)
	defer c.Close()
	err = errors.Join(c.Tell(Message{Kind: hello, Data: []byte(`{"version":2,"cluster":"c","to":"echo"}`)}), c.hearHello())
	if err != nil || !strings.Contains(c.Peer.Refusal, "link version 1, not 2") {
		t.Errorf("an unknown version got %q, %v", c.Peer.Refusal, err)
	}
}

func TestABadFrameClosesTheLink(t *testing.T) {
	address := echo(t)
	for name, frame := range map[string]string{
		"too large": "\x7f\xff\xff\xff", "empty": "\x00\x00\x00\x00", "unknown kind": "\x00\x00\x00\x01\x63", "cut short": "\x00\x00\x00\x02\x05\x00",
	} {
		c, err := Dial(context.Background(), nil, address, caller)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := c.socket.Write([]byte(frame)); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Receive(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: the link is still open: %v", name, err)
		}
		c.Close()
	}
}

func FuzzParse(f *testing.F) {
	for _, m := range messages {
		f.Add(append(m.appendFields(nil), m.Data...))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		m, err := parse(frame)
		if err != nil {
			return
		}
		if again, err := parse(append(m.appendFields(nil), m.Data...)); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%+v reads back as %+v, %v", m, again, err)
		}
	})
}
