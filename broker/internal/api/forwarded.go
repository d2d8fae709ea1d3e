package api

// Batches from a gateway. They get the checks of Produce, as their own clients'.
//
// The link's reader never waits for a partition or a client. It appends what it can, a frame's batches
// for one partition together. A batch that must wait is parked, with all of its run that follow it.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// maxTogether bounds the batches of one append, among which repeats are found by a search.
	maxTogether = 256
	// maxSenderBytes bounds the senders that a link keeps parsed, each counted with senderOverhead.
	maxSenderBytes, senderOverhead = 16 << 20, 1 << 10
	// maxHalted is far more runs than a window holds, and a gateway ends each within a second.
	maxHalted = 1 << 20
)

var (
	errWindow = errors.New("the gateway has more batches unanswered than a link allows")
	errHalted = refuse(kerr.NotLeaderForPartition, "an earlier batch must be sent again first")
	// errTurnedAway is for when the broker closes its own clients' connections (invariant 8).
	errTurnedAway = refuse(kerr.NotLeaderForPartition, "the broker is cut off, or shutting down")
)

// inlet is the broker's end of one link of batches.
type inlet struct {
	server *Server
	conn   *link.Conn
	tally  *metrics.Tally
	// ctx ends with the link, and helpers are its goroutines.
	ctx     context.Context
	helpers sync.WaitGroup
	// acked wakes the writer.
	acked chan struct{}

	// These belong to the reader. gathered has the present frame's batches that are yet to be appended.
	senders     map[string]*sender
	senderBytes int
	gathered    map[target][]*forwarded
	together    []*replica.Produced
	scratch     []byte
	// admits is whether the broker served clients when the frame came.
	admits bool

	mu     sync.Mutex
	halted map[forward.RunID]struct{}
	// parked has the runs that a helper is appending, with the batches that it has yet to take.
	parked map[forward.RunID][]*forwarded
	// acks are yet to be written, and freed is the weight of their batches. weight includes it.
	acks          [][]byte
	weight, freed int
}

type target struct {
	topic string
	index int32
}

// sender stands in for a client's connection and its request.
type sender struct {
	call call
	req  kmsg.ProduceRequest
}

// forwarded is a batch from its frame to its ack.
type forwarded struct {
	appended
	produced replica.Produced
	result   kmsg.ProduceResponseTopicPartition

	id     forward.BatchID
	run    forward.RunID
	first  bool
	weight int
	req    *kmsg.ProduceRequest

	arrived, deadline time.Time
	// debt is what its client must sit out before the append, and mutedUntil the end of its throttle.
	debt       *pause
	mutedUntil time.Time
	inTurn     bool
}

// ServeBatches serves a link from a gateway, until it breaks or ctx ends.
func (s *Server) ServeBatches(ctx context.Context, conn *link.Conn) {
	// Only a gateway may say who its clients are.
	if _, err := s.cfg.Topology.Gateway(conn.Peer.From); err != nil {
		s.cfg.Topology.Identity().Refused("a link of batches", conn.Peer.From, err)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, conn.Close)
	in := &inlet{
		server: s, conn: conn, tally: s.cfg.Metrics.Tally(), ctx: ctx, acked: make(chan struct{}, 1),
		senders: make(map[string]*sender), gathered: make(map[target][]*forwarded),
		halted: make(map[forward.RunID]struct{}), parked: make(map[forward.RunID][]*forwarded),
	}
	defer s.inlets.succeed(conn.Peer.From, cancel)()
	defer in.helpers.Wait()
	defer cancel()
	in.helpers.Go(func() {
		defer cancel()
		in.write()
	})
	if err := in.read(); errors.Is(err, forward.ErrMalformed) || errors.Is(err, errWindow) {
		s.cfg.Logger.Warn("closing a gateway's link", "gateway", conn.Peer.From, "error", err)
	}
}

// inlets has the latest link of each gateway.
type inlets struct {
	mu     sync.Mutex
	latest map[string]tenure
}

type tenure struct {
	end   func()
	ended chan struct{}
}

// succeed ends the gateway's last link, whose batches could otherwise be appended after their retries.
func (is *inlets) succeed(gateway string, end func()) (ended func()) {
	next := tenure{end, make(chan struct{})}
	is.mu.Lock()
	if is.latest == nil {
		is.latest = make(map[string]tenure)
	}
	last, found := is.latest[gateway]
	is.latest[gateway] = next
	is.mu.Unlock()
	if found {
		last.end()
		<-last.ended
	}
	return func() { close(next.ended) }
}

func (in *inlet) read() error {
	for in.ctx.Err() == nil {
		m, err := in.conn.Receive()
		if err != nil {
			return err
		}
		if m.Kind != link.Forwarded {
			continue
		}
		now := time.Now()
		in.admits = in.server.Admits()
		if err := forward.ParseFrame(m.Data, in.forget, func(b forward.Batch) error { return in.take(b, now) }); err != nil {
			return err
		}
		for key := range in.gathered {
			in.appendGathered(key)
		}
	}
	return nil
}

func (in *inlet) forget(run forward.RunID) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.halted, run)
}

func (in *inlet) sender(encoded []byte) (*sender, error) {
	if known := in.senders[string(encoded)]; known != nil {
		return known, nil
	}
	s, err := forward.ParseSender(encoded)
	if err != nil {
		return nil, err
	}
	if in.senderBytes += 2*len(encoded) + senderOverhead; in.senderBytes > maxSenderBytes {
		clear(in.senders)
		in.senderBytes = 2*len(encoded) + senderOverhead
	}
	parsed := &sender{
		call: call{conn: &conn{server: in.server, host: s.Host}, clientID: s.ClientID, caller: caller{principal: s.Principal, role: s.Role}},
		req:  kmsg.ProduceRequest{Version: s.Version, TransactionID: s.TransactionalID, Acks: s.Acks},
	}
	in.senders[string(encoded)] = parsed
	return parsed, nil
}

// take checks a batch, and then gathers, parks or refuses it.
func (in *inlet) take(b forward.Batch, now time.Time) error {
	from, err := in.sender(b.Sender)
	if err != nil {
		return err
	}
	from.call.arrived = now
	f := &forwarded{id: b.ID, run: b.Run, first: b.First, weight: b.Weight(), req: &from.req, arrived: now, deadline: from.call.deadline(b.TimeoutMillis)}
	f.result.Partition = b.Partition
	f.appended = appended{name: b.Topic, topic: in.server.cfg.Metadata.View().Topic(b.Topic), records: b.Records, answer: &f.result}

	in.mu.Lock()
	overrun := in.weight >= forward.Window || len(in.halted) > maxHalted
	in.weight += f.weight
	_, halted := in.halted[f.run]
	in.mu.Unlock()
	if overrun {
		return errWindow
	}
	if halted {
		err = errHalted
	} else if err = in.check(from, f, now); !errors.Is(err, kerr.NotLeaderForPartition) {
		// The gateway sends again what is not led here, which is not the client's to pay for.
		if over := in.charge(&from.call, f, b, now); over != nil {
			err = over
		}
	}
	// What became of the run's last batch decides what becomes of this one.
	key, large := target{b.Topic, b.Partition}, len(b.Records) >= forward.LargeBytes
	if others := in.gathered[key]; len(others) > 0 && (large || len(others) == maxTogether || others[0].leader != f.leader ||
		slices.ContainsFunc(others, func(o *forwarded) bool { return o.run == f.run })) {
		in.appendGathered(key)
	}
	if err != nil {
		in.refuse(f, err)
	} else if !in.divert(f, f.debt != nil) {
		if in.gathered[key] = append(in.gathered[key], f); large {
			in.appendGathered(key)
		}
	}
	return nil
}

// check is Produce's, without the holds, which the gateway keeps.
func (in *inlet) check(from *sender, f *forwarded, now time.Time) (err error) {
	if err := from.call.mayTransact(f.req); err != nil {
		return err
	}
	if err := from.call.mayProduce(f.name, f.topic); err != nil {
		return err
	}
	if err := f.parse(f.req); err != nil {
		return err
	}
	if f.leader, err = in.server.leader(f.topic, f.result.Partition, stream.NoEpoch); err != nil {
		return err
	}
	if !in.admits {
		return errTurnedAway
	}
	return admitRecords(f.topic, f.records, now)
}

// divert refuses a batch whose run has halted, and parks one that must wait or follows one that does. It
// reports whether it did either.
func (in *inlet) divert(f *forwarded, mustWait bool) bool {
	in.mu.Lock()
	_, halted := in.halted[f.run]
	queue, parked := in.parked[f.run]
	if !halted && (parked || mustWait) {
		f.records = bytes.Clone(f.records)
		in.parked[f.run] = append(queue, f)
	}
	in.mu.Unlock()
	if halted {
		in.refuse(f, errHalted)
	} else if mustWait && !parked {
		in.helpers.Go(func() { in.appendParked(f.run) })
	}
	return halted || parked || mustWait
}

// appendGathered appends batches that have one leader, and are each of another run.
func (in *inlet) appendGathered(key target) {
	all := in.gathered[key]
	delete(in.gathered, key)
	for _, f := range all {
		f.produced = replica.Produced{Header: f.header, Records: f.records}
		in.together = append(in.together, &f.produced)
	}
	all[0].leader.ProduceAll(in.together, &in.scratch)
	clear(in.together)
	in.together = in.together[:0]

	written := all[:0]
	for _, f := range all {
		f.produced.Records = nil
		if err := f.produced.Err; errors.Is(err, replica.ErrMustWait) || errors.Is(err, log.ErrUnverified) {
			in.divert(f, true)
		} else if err = f.took(f.produced.Span, err); err != nil {
			in.refuse(f, err)
		} else {
			written = append(written, f)
		}
	}
	in.await(written...)
}

// appendParked appends a run's batches as a connection's reader would, until none is left.
func (in *inlet) appendParked(run forward.RunID) {
	for {
		in.mu.Lock()
		queue := in.parked[run]
		if len(queue) == 0 {
			delete(in.parked, run)
			in.mu.Unlock()
			return
		}
		f := queue[0]
		queue[0], in.parked[run] = nil, queue[1:]
		_, halted := in.halted[run]
		in.mu.Unlock()

		err := errHalted
		if !halted {
			err = in.appendWaiting(f)
		}
		if err != nil {
			in.refuse(f, err)
		} else {
			in.await(f)
		}
	}
}

func (in *inlet) appendWaiting(f *forwarded) error {
	if f.debt != nil {
		in.server.sitOut(in.ctx, *f.debt)
	}
	if err := in.ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", kerr.RequestTimedOut, err)
	}
	err := f.append(in.ctx, f.deadline, log.Unverified)
	if errors.Is(err, log.ErrUnverified) {
		err = in.server.appendOpeners(in.ctx, f.req, f.deadline, []*appended{&f.appended})[0]
	}
	return err
}
