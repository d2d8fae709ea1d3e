package route

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

const (
	// idleLimit is how long a stream is kept for another request. It outlasts a group's heartbeat.
	idleLimit = 5 * time.Second
	// maxAnswer is the size of the largest answer that is taken from a broker.
	maxAnswer = 256 << 20
)

// peer is a broker, for the life of one link. A request has a stream to itself until it is answered, so none waits
// for another.
type peer struct {
	regions.Broker
	id      stream.BrokerID
	streams *forward.Streams

	mu sync.Mutex
	// idle has the streams that await no answer, the longest unused first.
	idle map[asker][]idleStream
}

// asker is all that a broker tells its connections apart by. A quota mutes a stream, and must not so delay another
// client id, or a heartbeat.
type asker struct {
	forward.Caller
	clientID string
	fetching bool
}

type idleStream struct {
	io.ReadWriteCloser
	since time.Time
}

func newPeer(b regions.Broker, streams *forward.Streams) *peer {
	return &peer{Broker: b, id: stream.BrokerID(b.ID), streams: streams, idle: make(map[asker][]idleStream)}
}

func (p *peer) linked() bool {
	select {
	case <-p.streams.Broken():
		return false
	default:
		return true
	}
}

// borrow takes the stream that was used last, so that those of a burst fall idle.
func (p *peer) borrow(who asker) (io.ReadWriteCloser, error) {
	p.mu.Lock()
	idle := p.idle[who]
	if len(idle) == 0 {
		p.mu.Unlock()
		return p.streams.Open(who.Caller)
	}
	defer p.mu.Unlock()
	last := idle[len(idle)-1]
	p.idle[who] = slices.Delete(idle, len(idle)-1, len(idle))
	return last.ReadWriteCloser, nil
}

func (p *peer) giveBack(who asker, s io.ReadWriteCloser) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle[who] = append(p.idle[who], idleStream{s, time.Now()})
}

// sweep closes the streams that have been idle for too long.
func (p *peer) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for who := range p.idle {
		p.closeIdleLocked(who, time.Now().Add(-idleLimit))
	}
}

// distrust follows the broker's closing of a stream, when it may have closed the idle ones too.
func (p *peer) distrust(who asker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeIdleLocked(who, time.Now())
}

func (p *peer) closeIdleLocked(who asker, before time.Time) {
	p.idle[who] = slices.DeleteFunc(p.idle[who], func(s idleStream) bool {
		if s.since.After(before) {
			return false
		}
		s.Close()
		return true
	})
	if len(p.idle[who]) == 0 {
		delete(p.idle, who)
	}
}

// question is a request that no longer refers to its client's bytes, and the response to fill.
type question struct {
	frame []byte
	resp  kmsg.Response
	// begun is set once the answer's first bytes have come.
	begun atomic.Bool
}

// encode gives every request one correlation id, since a stream's answers come in order.
func encode(clientID string, req kmsg.Request) *question {
	return &question{frame: kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, 0), resp: req.ResponseKind()}
}

// exchange fills q's response, and returns the room that its bytes take. After an error the broker may have acted, or not.
func (p *peer) exchange(ctx context.Context, who asker, q *question, within *budget) (*room, error) {
	s, err := p.borrow(who)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { s.Close() })
	var taken *room
	if _, err = s.Write(q.frame); err == nil {
		taken, err = q.receive(ctx, s, within)
	}
	switch kept := keep(); {
	case kept && err == nil:
		p.giveBack(who, s)
	case kept:
		s.Close()
		p.distrust(who)
	}
	return taken, err
}

// receive takes nothing from the budget until the answer has begun, so a long poll holds none.
func (q *question) receive(ctx context.Context, s io.Reader, within *budget) (*room, error) {
	var length [4]byte
	if _, err := io.ReadFull(s, length[:]); err != nil {
		return nil, err
	}
	q.begun.Store(true)
	size := binary.BigEndian.Uint32(length[:])
	if size > maxAnswer {
		return nil, fmt.Errorf("an answer of %d bytes is over the limit of %d", size, maxAnswer)
	}
	// Other answers' bytes are still referred to after their room is given back.
	taken, err := within.take(ctx, int(size), q.resp.Key() == kmsg.Fetch.Int16())
	if err != nil {
		return nil, err
	}
	if _, err = io.ReadFull(s, taken.bytes); err == nil {
		header := kbin.Reader{Src: taken.bytes}
		if header.Int32(); q.resp.IsFlexible() {
			kmsg.SkipTags(&header)
		}
		err = q.resp.ReadFrom(header.Src)
	}
	if err != nil {
		taken.release()
		return nil, err
	}
	return taken, nil
}
