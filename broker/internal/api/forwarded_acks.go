package api

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// requestOverhead is about what a Produce request has besides its names and records.
	requestOverhead = 36
	// ackFrameBytes is the size from which acks go into another frame.
	ackFrameBytes = 1 << 20
)

// charge is admitProduce for a forwarded batch. It leaves the waits to a helper and to the gateway.
func (in *inlet) charge(c *call, f *forwarded, b forward.Batch, now time.Time) error {
	a := in.server.accountOf(c, decide.Produced)
	if a == nil {
		return nil
	}
	size := len(b.Records)
	if b.First {
		size += requestOverhead + len(c.clientID) + len(b.Topic)
	}
	// The account is shared by all connections of one sender.
	a.inTurn = b.InTurn
	bill := c.conn.charge(a, size, debtTolerance(f.req.Acks, b.TimeoutMillis))
	if f.inTurn = a.inTurn; bill.After > 0 {
		f.mutedUntil = c.conn.throttle.mute.until
	}
	if !bill.Charged {
		return errOverQuota
	}
	if bill.Before > 0 && !b.InTurn {
		f.debt, f.deadline = &pause{a.client, a.Allowance, now.Add(bill.Before)}, f.deadline.Add(bill.Before)
	}
	return nil
}

// refuse answers a batch that was not appended.
func (in *inlet) refuse(f *forwarded, err error) {
	f.records = nil
	f.result.ErrorCode, f.result.ErrorMessage = errorCode(err), errorMessage(err)
	switch {
	case errors.Is(err, kerr.NotLeaderForPartition):
		in.answer(forward.Unwritten, f)
	case kerr.IsRetriable(err):
		in.answer(forward.Refused, f)
	default:
		in.answer(forward.Settled, f)
	}
}

// await answers batches of one leader when they are visible, or at once if their producers want no ack.
// Those of one append become visible together, so one wait and one answer usually serve them all.
func (in *inlet) await(written ...*forwarded) {
	written = slices.DeleteFunc(written, func(f *forwarded) bool {
		if f.records = nil; f.req.Acks == 0 {
			in.answer(forward.Settled, f)
		}
		return f.req.Acks == 0
	})
	if len(written) == 0 {
		return
	}
	in.helpers.Go(func() {
		leader, end, deadline := written[0].leader, stream.Offset(0), written[0].deadline
		for _, f := range written {
			if end = max(end, f.span.End); f.deadline.Before(deadline) {
				deadline = f.deadline
			}
		}
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		if leader.AwaitUntil(in.ctx, end, timer.C) == nil {
			start := leader.Bounds().Start
			for _, f := range written {
				f.acknowledge(start)
			}
			in.answer(forward.Settled, written...)
			return
		}
		slices.SortStableFunc(written, func(a, b *forwarded) int { return a.deadline.Compare(b.deadline) })
		for _, f := range written {
			timer.Reset(time.Until(f.deadline))
			switch f.await(in.ctx, timer.C); {
			case f.result.ErrorCode == 0:
				in.answer(forward.Settled, f)
			case deposed(leader):
				in.answer(forward.Unknown, f)
			default:
				in.answer(forward.Refused, f)
			}
		}
	})
}

// answer counts batches as a connection counts its answers, and queues their acks. A run halts before the
// gateway can hear why, and so before it can say that the run has ended.
func (in *inlet) answer(fate forward.Fate, all ...*forwarded) {
	now := time.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, f := range all {
		ack := forward.Ack{
			ID: f.id, Fate: fate, InTurn: f.inTurn, Code: f.result.ErrorCode, Message: f.result.ErrorMessage,
			Base: stream.Offset(f.result.BaseOffset), LogStart: stream.Offset(f.result.LogStartOffset), AppendTime: f.result.LogAppendTime,
		}
		if f.mutedUntil.After(now) {
			ack.Throttle = f.mutedUntil.Sub(now)
		}
		if ack.Halts() {
			in.halted[f.run] = struct{}{}
		}
		if ack.Code == 0 {
			in.tally.Produced(f.header.Records, f.header.Size)
		} else {
			in.server.cfg.Metrics.Refused(kmsg.Produce.Int16(), ack.Code)
		}
		if f.req.Acks != 0 {
			in.tally.Forwarded(now.Sub(f.arrived), f.first, ack.Code == 0)
		} else if f.first {
			in.tally.Unanswered(kmsg.Produce.Int16())
		}
		if n := len(in.acks); n == 0 || len(in.acks[n-1]) >= ackFrameBytes {
			in.acks = append(in.acks, make([]byte, 0, 64*len(all)))
		}
		last := &in.acks[len(in.acks)-1]
		*last, in.freed = ack.AppendTo(*last), in.freed+f.weight
	}
	select {
	case in.acked <- struct{}{}:
	default:
	}
}

// write gives a batch's weight back as it takes the ack, so the window also bounds the acks that wait.
func (in *inlet) write() {
	beat := time.NewTimer(link.NextBeat())
	defer beat.Stop()
	for err := error(nil); err == nil; err = in.conn.Flush() {
		select {
		case <-in.acked:
			in.mu.Lock()
			frames := in.acks
			in.acks, in.weight, in.freed = nil, in.weight-in.freed, 0
			in.mu.Unlock()
			for _, acks := range frames {
				_ = in.conn.Send(link.Message{Kind: link.Forwarded, Data: acks}) // Flush fails too.
			}
		case <-beat.C:
			beat.Reset(link.NextBeat())
			_ = in.conn.Send(link.Message{Kind: link.Heartbeat})
		case <-in.ctx.Done():
			return
		}
	}
}
