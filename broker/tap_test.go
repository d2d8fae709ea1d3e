package broker_test

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/mirror"
)

// tap leaves west one mirror worker, whose every link to west's one broker passes through carry.
// Both sockets close when carry returns.
func tap(t *testing.T, g *testgroup.Group, carry func(worker, standby *net.TCPConn)) {
	g.Stop(westMirrors...)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	detoured := *g.Topology
	detoured.Regions = slices.Clone(detoured.Regions)
	west := &detoured.Regions[1]
	west.Brokers = slices.Clone(west.Brokers)
	direct := west.Brokers[0].Link
	west.Brokers[0].Link = ln.Addr().String()

	ctx := t.Context()
	context.AfterFunc(ctx, func() { ln.Close() })
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		logger := slog.New(slog.NewTextHandler(t.Output(), nil))
		if err := mirror.Run(ctx, mirror.Config{Topology: &detoured, Name: westMirrors[0], Logger: logger}); err != nil {
			t.Error(err)
		}
	})
	running.Go(func() {
		for worker, err := ln.Accept(); err == nil; worker, err = ln.Accept() {
			running.Go(func() {
				defer worker.Close()
				if standby, err := net.Dial("tcp", direct); err == nil {
					defer standby.Close()
					carry(worker.(*net.TCPConn), standby.(*net.TCPConn))
				}
			})
		}
	})
}

// linkFrame is a frame of a link, with its length.
type linkFrame []byte

// appendsTo reports whether the frame carries batches of the topic.
func (f linkFrame) appendsTo(topic stream.TopicID) bool {
	return link.Kind(f[4]) == link.Append && stream.TopicID(f[5:]) == topic
}

// frames yields what arrives on a socket, until it ends.
func frames(conn net.Conn) func(func(linkFrame) bool) {
	return func(yield func(linkFrame) bool) {
		for {
			f := make(linkFrame, 4)
			if _, err := io.ReadFull(conn, f); err != nil {
				return
			}
			f = append(f, make([]byte, binary.BigEndian.Uint32(f))...)
			if _, err := io.ReadFull(conn, f[4:]); err != nil || !yield(f) {
				return
			}
		}
	}
}

// pass sends bytes on. A socket that has broken shows at its next read.
func pass(to net.Conn, b []byte) { _, _ = to.Write(b) }

func passAll(to, from net.Conn) {
	defer to.Close()
	for f := range frames(from) {
		pass(to, f)
	}
}

func (s *socket) topicID(topic string) stream.TopicID {
	return s.metadata(12, topic).Topics[0].TopicID
}
