package replica

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/link"
)

// maxQueued bounds a link's queue. Each partition has at most a few entries in it, so only a peer
// that sends without reading gets here, and its link is closed.
const maxQueued = 1 << 18

// sender is something with a frame to send. It is asked when its turn comes, so one frame covers
// all that happened while it waited, and a link carries only the partitions that changed.
type sender interface {
	send(*peerLink) error
}

// note is a frame whose contents are already known.
type note link.Message

func (n note) send(p *peerLink) error { return p.conn.Send(link.Message(n)) }

// peerLink is a link to another broker, with the queue of its one writer.
type peerLink struct {
	conn *link.Conn
	wake chan struct{}
	// heard is called for every frame that arrives, heartbeats too.
	heard func()

	mu     sync.Mutex
	queue  []sender
	closed bool
}

func newPeerLink(conn *link.Conn) *peerLink {
	return &peerLink{conn: conn, wake: make(chan struct{}, 1), heard: func() {}}
}

// enqueue never blocks.
func (p *peerLink) enqueue(s sender) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed:
	case len(p.queue) >= maxQueued:
		p.conn.Close()
	default:
		p.queue = append(p.queue, s)
		signal(p.wake)
	}
}

func (p *peerLink) open() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.closed
}

// run sends what is enqueued and hands what arrives to receive, until the link breaks.
func (p *peerLink) run(receive func(link.Message)) error {
	stop := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		defer p.conn.Close()
		_ = p.write(stop) // The receiver then fails too, and reports for both.
	})
	defer func() {
		p.conn.Close()
		close(stop)
		writer.Wait()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.queue, p.closed = nil, true
	}()
	for {
		m, err := p.conn.Receive()
		if err != nil {
			return err
		}
		if p.heard(); m.Kind != link.Heartbeat {
			receive(m)
		}
	}
}

func (p *peerLink) write(stop <-chan struct{}) error {
	beat := time.NewTimer(link.NextBeat())
	defer beat.Stop()
	var turn []sender
	for {
		select {
		case <-p.wake:
		case <-beat.C:
			beat.Reset(link.NextBeat())
			if err := p.conn.Send(link.Message{Kind: link.Heartbeat}); err != nil {
				return err
			}
		case <-stop:
			return nil
		}
		p.mu.Lock()
		turn, p.queue = p.queue, turn[:0]
		p.mu.Unlock()
		for _, s := range turn {
			if err := s.send(p); err != nil {
				return err
			}
		}
		clear(turn)
		if err := p.conn.Flush(); err != nil {
			return err
		}
	}
}
