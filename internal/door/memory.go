package door

// What clients make a server hold, besides the frames in the budget: decoded requests, waiting fetches,
// holds, and answers that have not been read.
//
// Nobody waits for this memory, since it may be held for minutes. While it is tight, a connection that
// has its share is not read. Past the limit, the one that has held the most for the longest is closed.

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/internal/wire"
)

const (
	// maxHeldBytes is the limit for all connections together. Memory is tight from half of it.
	maxHeldBytes = 192 << 20
	// shareBytes is what a connection may hold and still be read while memory is tight.
	shareBytes = 16 << 10
	// requestBytes is the least that a request counts as.
	requestBytes = 1 << 10
	// EntryBytes is added for each topic, partition or name in it, and covers its part of the answer too.
	EntryBytes = 384

	// Decoding may take a hundred times a request's size for a moment. So requests over lightBytes are
	// decoded only decodingBytes at a time, or alone. Produce has a decoder that needs no such care.
	lightBytes, decodingBytes = 1 << 10, 256 << 10
)

var errHoarding = fmt.Errorf("requests and unread answers take over %d MiB, and this connection has held the most for the longest", maxHeldBytes>>20)

// memory is a server's account of it.
type memory struct {
	held atomic.Int64
	// decoding counts requests' bytes, and turns has a place for each long answer that is being built.
	decoding *semaphore.Weighted
	turns    chan struct{}

	mu sync.Mutex
	// leaving has the connections that were closed for their memory, and have yet to give it back.
	leaving map[*Conn]struct{}
	left    sync.Cond
}

func newMemory() *memory {
	m := &memory{
		decoding: semaphore.NewWeighted(decodingBytes), turns: make(chan struct{}, min(max(1, runtime.GOMAXPROCS(0)/2), 4)),
		leaving: make(map[*Conn]struct{}),
	}
	m.left.L = &m.mu
	return m
}

// holding is one connection's part of the account.
type holding struct {
	bytes atomic.Int64
	// answered wakes the reader.
	answered chan struct{}
	// These belong to the writer, and last until the present answer is sent.
	answer  int
	hasTurn bool
}

// Hold counts bytes, or with a negative number gives them back.
func (c *Conn) Hold(bytes int) {
	c.holding.bytes.Add(int64(bytes))
	if c.server.memory.held.Add(int64(bytes)) > maxHeldBytes && bytes > 0 {
		c.server.shed()
	}
}

// HoldForAnswer is for a reply. The bytes are given back once its answer is sent.
func (c *Conn) HoldForAnswer(bytes int) {
	c.holding.answer += bytes
	c.Hold(bytes)
}

// shed closes connections until what the others hold is within the limit.
func (s *Server) shed() {
	m := s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		staying := m.held.Load()
		for c := range m.leaving {
			staying -= c.holding.bytes.Load()
		}
		if staying <= maxHeldBytes {
			return
		}
		worst := s.worstHoarder()
		if worst == nil {
			return
		}
		m.leaving[worst] = struct{}{}
		worst.Expel(errHoarding)
		m.left.Broadcast() // It may be settling.
	}
}

func (s *Server) worstHoarder() (worst *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, most := time.Now(), 0.0
	for c := range s.conns {
		if score := float64(c.holding.bytes.Load()) * (c.quiet(now) + time.Millisecond).Seconds(); score > most {
			if _, leaving := s.memory.leaving[c]; !leaving {
				worst, most = c, score
			}
		}
	}
	return worst
}

// settle waits until those that were closed have made the room that they were closed for.
func (m *memory) settle(c *Conn) {
	if m.held.Load() <= maxHeldBytes {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.held.Load() > maxHeldBytes && len(m.leaving) > 0 && c.ctx.Err() == nil {
		m.left.Wait()
	}
}

// forget follows a connection's end, and its removal from the server.
func (m *memory) forget(c *Conn) {
	m.held.Add(-c.holding.bytes.Swap(0))
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.leaving, c)
	m.left.Broadcast()
}

// decode counts the request, and returns the bytes to give back once it is answered.
func (c *Conn) decode(frame *wire.Frame) (req kmsg.Request, clientID string, held int, err error) {
	m, isProduce := c.server.memory, frame.Key == kmsg.Produce.Int16()
	if weight := int64(min(frame.Size, decodingBytes)); weight > lightBytes && !isProduce {
		if err := m.decoding.Acquire(c.ctx, weight); err != nil {
			return nil, "", 0, err
		}
		defer m.decoding.Release(weight)
	}
	if req, clientID, err = frame.Decode(); err != nil {
		return nil, "", 0, err
	}
	// A Produce request's records are let go before its answer, or are in the budget unless they are small.
	if held = requestBytes + frame.Entries*EntryBytes; isProduce {
		held += len(clientID) + frame.NameBytes
		if c.server.cfg.KeepsRecords && !frame.Charged() {
			held += frame.Size
		}
	} else {
		held += 2 * frame.Size
	}
	if c.Hold(held); held > shareBytes {
		m.settle(c)
	}
	if c.closed.Load() {
		return nil, "", held, errClosed
	}
	return req, clientID, held, nil
}

// awaitShare returns when the connection may be read again.
func (c *Conn) awaitShare() error {
	for c.unanswered.Load() > 0 && c.holding.bytes.Load() > shareBytes && c.server.memory.held.Load() > maxHeldBytes/2 {
		select {
		case <-c.holding.answered:
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
	}
	return nil
}

// TakeTurn comes before the building of a long answer, which is counted only once it is encoded. It
// reports whether anyone is left to read one.
func (c *Conn) TakeTurn() bool {
	for done := c.ctx.Done(); !c.holding.hasTurn && !c.closed.Load(); {
		select {
		case c.server.memory.turns <- struct{}{}:
			c.holding.hasTurn = true
		case <-done:
			done = nil // One that is only draining is still answered.
		}
	}
	return !c.closed.Load()
}

func (c *Conn) endTurn() {
	if c.holding.hasTurn {
		c.holding.hasTurn = false
		<-c.server.memory.turns
	}
}
