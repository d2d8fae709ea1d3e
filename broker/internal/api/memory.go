package api

// What clients make a broker hold, besides the frames in the budget: decoded requests, waiting fetches,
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
	"github.com/holdfast/holdfast/metadata"
)

const (
	// maxHeldBytes is the limit for all connections together. Memory is tight from half of it.
	maxHeldBytes = 192 << 20
	// shareBytes is what a connection may hold and still be read while memory is tight.
	shareBytes = 16 << 10
	// A request counts as requestBytes, and entryBytes for each topic, partition or name in it, which
	// covers its part of the answer too. A hold counts as an entry.
	requestBytes, entryBytes = 1 << 10, 384

	// Decoding may take a hundred times a request's size for a moment. So requests over lightBytes are
	// decoded only decodingBytes at a time, or alone. Produce has a decoder that needs no such care.
	lightBytes, decodingBytes = 1 << 10, 256 << 10
	// lightPartitions is the most that Metadata describes without a turn.
	lightPartitions = 256
)

var errHoarding = fmt.Errorf("requests and unread answers take over %d MiB, and this connection has held the most for the longest", maxHeldBytes>>20)

// memory is a broker's account of it.
type memory struct {
	held atomic.Int64
	// decoding counts requests' bytes, and turns has a place for each long answer that is being built.
	decoding *semaphore.Weighted
	turns    chan struct{}

	mu sync.Mutex
	// leaving has the connections that were closed for their memory, and have yet to give it back.
	leaving map[*conn]struct{}
	left    sync.Cond
}

func newMemory() *memory {
	m := &memory{
		decoding: semaphore.NewWeighted(decodingBytes), turns: make(chan struct{}, min(max(1, runtime.GOMAXPROCS(0)/2), 4)),
		leaving: make(map[*conn]struct{}),
	}
	m.left.L = &m.mu
	return m
}

// holding is one connection's part of the account.
type holding struct {
	bytes atomic.Int64
	// answered wakes the reader.
	answered chan struct{}
	// holds is what the reader has counted for the connection's holds.
	holds int
	// These belong to the writer, and last until the present answer is sent.
	answer  int
	hasTurn bool
}

// hold counts bytes, or with a negative number gives them back.
func (c *conn) hold(bytes int) {
	c.holding.bytes.Add(int64(bytes))
	if c.server.memory.held.Add(int64(bytes)) > maxHeldBytes && bytes > 0 {
		c.server.shed()
	}
}

// holdForAnswer is for a reply. The bytes are given back once its answer is sent.
func (c *conn) holdForAnswer(bytes int) {
	c.holding.answer += bytes
	c.hold(bytes)
}

// countHolds follows the most that there have been since there were none, for a map does not shrink.
func (c *conn) countHolds() {
	bytes := max(c.holding.holds, len(c.holds)*entryBytes)
	if len(c.holds) == 0 {
		c.holds, bytes = nil, 0
	}
	if bytes != c.holding.holds {
		c.hold(bytes - c.holding.holds)
		c.holding.holds = bytes
	}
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
		worst.expel(errHoarding)
		m.left.Broadcast() // It may be settling.
	}
}

func (s *Server) worstHoarder() (worst *conn) {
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
func (m *memory) settle(c *conn) {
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
func (m *memory) forget(c *conn) {
	m.held.Add(-c.holding.bytes.Swap(0))
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.leaving, c)
	m.left.Broadcast()
}

// decode counts the request, and returns the bytes to give back once it is answered.
func (c *conn) decode(frame *wire.Frame) (req kmsg.Request, clientID string, held int, err error) {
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
	// Only a Produce request's records are let go before its answer.
	if held = requestBytes + frame.Entries*entryBytes; isProduce {
		held += len(clientID) + frame.NameBytes
	} else {
		held += 2 * frame.Size
	}
	if c.hold(held); held > shareBytes {
		m.settle(c)
	}
	if c.closed.Load() {
		return nil, "", held, errClosed
	}
	return req, clientID, held, nil
}

// awaitShare returns when the connection may be read again.
func (c *conn) awaitShare() error {
	for c.unanswered.Load() > 0 && c.holding.bytes.Load() > shareBytes && c.server.memory.held.Load() > maxHeldBytes/2 {
		select {
		case <-c.holding.answered:
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
	}
	return nil
}

// describesAtLength lists the requests whose answers may be far longer than they are, and whose replies
// neither wait nor hold anything. Metadata may wait, so it takes its own turn.
func describesAtLength(key int16) bool {
	switch kmsg.Key(key) {
	case kmsg.DescribeACLs, kmsg.DescribeConfigs, kmsg.DescribeLogDirs, kmsg.DescribeClientQuotas, kmsg.DescribeUserSCRAMCredentials:
		return true
	}
	return false
}

// takeTurn comes before the building of a long answer, which is counted only once it is encoded. It
// reports whether anyone is left to read one.
func (c *conn) takeTurn() bool {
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

func (c *conn) endTurn() {
	if c.holding.hasTurn {
		c.holding.hasTurn = false
		<-c.server.memory.turns
	}
}

// takeTurnFor lets a short answer pass, so that clients find their leaders however many ask for everything.
func (c *conn) takeTurnFor(req *kmsg.MetadataRequest, view *metadata.View) bool {
	partitions := len(req.Topics)
	for i := 0; i < len(req.Topics) && partitions <= lightPartitions; i++ {
		if topic, err := findTopic(view, req.Topics[i].Topic, req.Topics[i].TopicID); err == nil {
			partitions += topic.Partitions()
		}
	}
	all := req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
	return !all && partitions <= lightPartitions || c.takeTurn()
}
