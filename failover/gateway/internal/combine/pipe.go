package combine

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// frameBytes is the size at which a frame takes no more batches, and waits no longer.
const frameBytes = 256 << 10

// pipe is an open link to a broker. All but conn and the channels is guarded by the Combiner's mutex.
type pipe struct {
	c      *Combiner
	broker stream.BrokerID
	conn   *link.Conn
	// filled tells the writer that there is something to send, and urgent that it must not linger.
	filled, urgent chan struct{}

	lastID forward.BatchID
	flying map[forward.BatchID]flight
	weight int
	// blocked has the partitions that wait for room.
	blocked map[*partition]struct{}

	outbox []parcel
	// outboxBytes are to be sent by outboxDue.
	outboxBytes int
	outboxDue   time.Time
	// ended has the halted runs that the broker has yet to be told it may forget.
	ended []forward.RunID
	// writingSince is zero unless the writer has taken batches, and not yet sent them.
	writingSince time.Time
}

// flight is a batch that the broker has yet to answer. Its entry counts only while its run has a lane.
type flight struct {
	run    *run
	entry  *entry
	weight int
}

// parcel is a batch for the writer. It keeps its request open, whose bytes it points into.
type parcel struct {
	forward.Batch
	request *request
}

// use opens a link, and returns when it has broken.
func (c *Combiner) use(ctx context.Context, b regions.Broker, hello link.Hello) error {
	conn, err := link.Dial(ctx, c.cfg.Topology.Identity(), b.Link, hello)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, conn.Close)
	p := &pipe{
		c: c, broker: stream.BrokerID(b.ID), conn: conn, filled: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		flying: make(map[forward.BatchID]flight), blocked: make(map[*partition]struct{}),
	}
	c.mu.Lock()
	c.pipes[p.broker] = p
	c.reviewLocked(time.Now())
	c.mu.Unlock()

	written := make(chan struct{})
	go func() {
		defer close(written)
		defer cancel()
		p.write(ctx)
	}()
	err = p.read()
	cancel()
	<-written

	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pipes, p.broker)
	p.brokenLocked()
	c.reviewLocked(time.Now())
	return err
}

func (p *pipe) brokenLocked() {
	for _, unsent := range p.outbox {
		// It never left, so it is not in doubt.
		if f := p.flying[unsent.ID]; f.run != nil && f.run.lane != nil {
			f.entry.flying = false
		}
		unsent.request.releaseLocked()
	}
	for _, f := range p.flying {
		if l := f.run.lane; l != nil {
			l.abandon()
			l.endRun()
		}
	}
}

// cutIfStuck breaks the link of a broker that speaks but does not read, for its writer keeps requests open.
func (p *pipe) cutIfStuck(now time.Time) {
	if !p.writingSince.IsZero() && now.Sub(p.writingSince) >= 2*link.SilentLimit {
		p.conn.Close()
	}
}

// room is what is left of the window. It is negative if the last batch was larger than that.
func (p *pipe) room() int { return forward.Window - p.weight }

func (p *pipe) send(in *run, e *entry, now time.Time) {
	r, b := e.request, e.Batch
	p.lastID++
	b.ID, b.Run, b.First, b.InTurn = p.lastID, in.id, r.counted != p, r.inTurn
	b.TimeoutMillis = int32(max(r.due.Sub(now), 0).Milliseconds())
	r.counted = p
	r.open++
	p.flying[b.ID], p.weight = flight{in, e, b.Weight()}, p.weight+b.Weight()
	if p.outbox = append(p.outbox, parcel{b, r}); len(p.outbox) == 1 {
		if !now.Before(p.c.lingerEnds) {
			p.c.lingerEnds = now.Add(p.c.cfg.Topology.Policy.Gateway.Linger)
		}
		p.outboxDue = p.c.lingerEnds
		signal(p.filled)
	}
	if p.outboxBytes += len(b.Records); len(b.Records) >= forward.LargeBytes || p.outboxBytes >= frameBytes {
		signal(p.urgent)
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (p *pipe) write(ctx context.Context) {
	beat, lingered := time.NewTimer(link.NextBeat()), time.NewTimer(0)
	defer beat.Stop()
	defer lingered.Stop()
	var frame forward.Frame
	var spare []parcel
	for {
		select {
		case <-p.filled:
			if p.c.cfg.Topology.Policy.Gateway.Linger > 0 {
				p.c.mu.Lock()
				lingered.Reset(time.Until(p.outboxDue))
				p.c.mu.Unlock()
				select {
				case <-lingered.C:
				case <-p.urgent:
				case <-ctx.Done():
				}
			}
		case <-beat.C:
			beat.Reset(link.NextBeat())
			if p.conn.Tell(link.Message{Kind: link.Heartbeat}) != nil {
				return
			}
			continue
		case <-ctx.Done():
			return
		}
		parcels, ended := p.take(spare)
		err := p.writeFrames(&frame, parcels, ended)
		p.c.mu.Lock()
		for _, sent := range parcels {
			sent.request.releaseLocked()
		}
		p.writingSince = time.Time{}
		p.c.mu.Unlock()
		if err != nil {
			return
		}
		clear(parcels)
		spare = parcels[:0]
	}
}

// take empties the outbox. A run has ended only once all its batches are answered, so none is in there.
func (p *pipe) take(spare []parcel) (parcels []parcel, ended []forward.RunID) {
	p.c.mu.Lock()
	defer p.c.mu.Unlock()
	parcels, ended = p.outbox, p.ended
	p.outbox, p.ended, p.outboxBytes, p.writingSince = spare, nil, 0, time.Now()
	for _, stale := range []chan struct{}{p.filled, p.urgent} {
		select {
		case <-stale:
		default:
		}
	}
	return parcels, ended
}

func (p *pipe) writeFrames(frame *forward.Frame, parcels []parcel, ended []forward.RunID) error {
	defer frame.Begin(nil)
	p.c.batches.Add(float64(len(parcels)))
	for len(parcels) > 0 || len(ended) > 0 {
		frame.Begin(ended)
		ended = nil
		for first := true; len(parcels) > 0 && (first || frame.Len()+len(parcels[0].Records) <= frameBytes); first = false {
			frame.Add(&parcels[0].Batch)
			parcels = parcels[1:]
		}
		if err := p.conn.SendFrom(link.Message{Kind: link.Forwarded}, frame); err != nil {
			return err
		}
		p.c.frames.Inc()
		p.c.mu.Lock()
		p.writingSince = time.Now() // A slow link is not a stuck one.
		p.c.mu.Unlock()
	}
	return p.conn.Flush()
}

func (p *pipe) read() error {
	var acks []forward.Ack
	for {
		m, err := p.conn.Receive()
		if err != nil {
			return err
		}
		if m.Kind != link.Forwarded {
			continue
		}
		if acks, err = forward.ParseAcks(acks[:0], m.Data); err != nil {
			return err
		}
		if err := p.deliver(acks); err != nil {
			return err
		}
	}
}

func (p *pipe) deliver(acks []forward.Ack) error {
	p.c.mu.Lock()
	defer p.c.mu.Unlock()
	now := time.Now()
	for i := range acks {
		ack := &acks[i]
		f, ok := p.flying[ack.ID]
		if !ok {
			return fmt.Errorf("%w: an ack of batch %d, which is not awaited", forward.ErrMalformed, ack.ID)
		}
		delete(p.flying, ack.ID)
		r := f.run
		p.weight, r.weight, r.flying, r.halted = p.weight-f.weight, r.weight-f.weight, r.flying-1, r.halted || ack.Halts()
		if r.flying == 0 && r.halted {
			p.ended = append(p.ended, r.id)
			signal(p.filled)
		}
		if l := r.lane; l != nil {
			if l.answered(f.entry, ack, now); len(l.partition.line) > 0 {
				p.blocked[l.partition] = struct{}{}
			}
		}
	}
	if len(p.blocked) > 0 {
		blocked := p.blocked
		p.blocked = make(map[*partition]struct{})
		for partition := range blocked {
			partition.send(now)
		}
	}
	return nil
}
