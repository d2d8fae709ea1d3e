package api

// Quotas on the bytes of Produce and Fetch.
//
// As in Kafka, a request is served and then paid for: its connection is not read until the debt is paid
// off, and the answer says how long that is (KIP-219). That alone would give every new connection a
// request for nothing. So a connection's first is served only once the debt before it is paid.

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/quota"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// maxThrottle bounds one wait, during which nobody would notice that the client has left.
	maxThrottle = 5 * time.Minute
	// maxParkedBytes bounds the first requests that wait for a debt, which leave the budget meanwhile.
	maxParkedBytes = 32 << 20
	// recheckEvery is how soon a wait ends once its quota has changed.
	recheckEvery = time.Second
	// fetchesPerBurst keeps answers small, so that a consumer is slowed evenly, not stopped for minutes.
	fetchesPerBurst = 2

	// Clients of earlier versions do not hold back by themselves, so their answers are delayed.
	firstPromptProduce, firstPromptFetch = 6, 8
)

// quotas is a broker's account of its clients.
type quotas struct {
	meters [len(decide.Rates{})]quota.Meter
	// none is the latest view that was found to have no quota.
	none   atomic.Pointer[metadata.View]
	parked atomic.Int64
}

// throttle is a connection's standing. It belongs to the reader, except while fetching is open.
type throttle struct {
	accounts [len(decide.Rates{})]account
	mute     pause
	// fetching is closed once a fetch has been charged, which only its reply can do.
	fetching chan struct{}
}

// account is a connection's part in one flow.
type account struct {
	client
	revision stream.Revision
	decide.Allowance
	// inTurn is set if the connection's last mute covered all the debt that there was. Those that share a
	// rate then take turns, however much the others have spent since.
	inTurn bool
}

// client is what picks a quota.
type client struct {
	flow     decide.Flow
	user, id string
}

// pause is a wait that lasts only while the client's allowance is the same.
type pause struct {
	client
	decide.Allowance
	until time.Time
}

// metered runs a handler, in its connection's reader, under the caller's quota.
func (s *Server) metered(ctx context.Context, r route, c *call, req kmsg.Request, size int) reply {
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		if a := s.accountOf(c, decide.Produced); a != nil {
			return s.meterProduce(ctx, r, c, a, req, size)
		}
	case *kmsg.FetchRequest:
		if a := s.accountOf(c, decide.Fetched); a != nil {
			return s.meterFetch(ctx, r, c, a, req)
		}
	}
	return r.handle(s, ctx, c, req)
}

// accountOf is nil if no quota applies.
func (s *Server) accountOf(c *call, flow decide.Flow) *account {
	view := s.cfg.Metadata.View()
	// Without security everyone has a member's role.
	if view == s.quotas.none.Load() || c.role == trust.Member && s.cfg.Topology.Security != nil {
		return nil
	}
	a, who := &c.conn.throttle.accounts[flow], client{flow, strings.TrimPrefix(c.principal, "User:"), c.clientID}
	if a.client != who || a.revision != view.Revision() {
		if !view.HasQuotas() {
			s.quotas.none.Store(view)
			return nil
		}
		allowed := view.Allowance(flow, who.user, who.id)
		*a = account{who, view.Revision(), allowed, a.inTurn && allowed == a.Allowance}
	}
	if a.Rate == 0 {
		return nil
	}
	return a
}

// charge mutes the connection for the debt. One that is not in turn is charged only within tolerance.
func (c *conn) charge(a *account, bytes int, tolerance time.Duration) quota.Bill {
	if a.inTurn {
		tolerance = quota.AnyDebt
	}
	now := time.Now()
	bill := c.server.quotas.meters[a.flow].Charge(now, a.Allowance, bytes, tolerance)
	if a.inTurn = bill.After <= maxThrottle; bill.After > 0 {
		c.throttle.mute = pause{a.client, a.Allowance, now.Add(min(bill.After, maxThrottle))}
	}
	return bill
}

// awaitQuota returns when the connection may be read again. Its requests wait in the kernel meanwhile,
// where they take nothing from the budget.
func (c *conn) awaitQuota() error {
	t := &c.throttle
	if t.fetching != nil {
		select {
		case <-t.fetching:
			t.fetching = nil
		case <-c.Context().Done():
			return c.Context().Err()
		}
	}
	if t.mute.until.IsZero() {
		return nil
	}
	c.server.sitOut(c.Context(), t.mute)
	t.mute = pause{}
	return c.Context().Err()
}

func (s *Server) sitOut(ctx context.Context, p pause) {
	for left := time.Until(p.until); left > 0; left = time.Until(p.until) {
		select {
		case <-time.After(min(left, recheckEvery)):
		case <-ctx.Done():
			return
		}
		if s.cfg.Metadata.View().Allowance(p.flow, p.user, p.id) != p.Allowance {
			return
		}
	}
}

// announce returns an answer's throttle time, and first waits that long unless the answer is prompt.
func (s *Server) announce(ctx context.Context, c *call, mute pause, prompt bool) (millis int32) {
	left := time.Until(mute.until)
	if left <= 0 {
		return 0
	}
	if !prompt {
		c.frame.Uncharge()
		s.sitOut(ctx, mute)
	}
	return int32((left + time.Millisecond - 1) / time.Millisecond)
}

func (s *Server) meterProduce(ctx context.Context, r route, c *call, a *account, req *kmsg.ProduceRequest, size int) reply {
	var answer reply
	switch err := s.admitProduce(ctx, c, a, req, size); {
	case err == nil:
		answer = r.handle(s, ctx, c, req)
	case req.Acks == 0 || ctx.Err() != nil:
		c.conn.HangUp(err)
	default:
		answer = ready(refuseProduce(c.conn, req, err))
	}
	mute := c.conn.throttle.mute
	if answer == nil || mute.until.IsZero() {
		return answer
	}
	return func() kmsg.Response {
		resp := answer().(*kmsg.ProduceResponse)
		resp.ThrottleMillis = s.announce(ctx, c, mute, req.Version >= firstPromptProduce)
		return resp
	}
}

var errOverQuota = refuse(kerr.RequestTimedOut,
	"the client is over its producer_byte_rate, and nothing was written; send it again after the throttle time")

// admitProduce charges a request. If its connection is not in turn, it waits for the debt before it.
func (s *Server) admitProduce(ctx context.Context, c *call, a *account, req *kmsg.ProduceRequest, size int) error {
	if a.inTurn {
		c.conn.charge(a, size, quota.AnyDebt)
		return nil
	}
	tolerance := debtTolerance(req.Acks, req.TimeoutMillis)
	defer s.quotas.parked.Add(-int64(size))
	if s.quotas.parked.Add(int64(size)) > maxParkedBytes {
		tolerance = 0
	}
	bill := c.conn.charge(a, size, tolerance)
	if !bill.Charged {
		return errOverQuota
	}
	if bill.Before == 0 {
		return nil
	}
	c.frame.Uncharge()
	s.sitOut(ctx, pause{a.client, a.Allowance, time.Now().Add(bill.Before)})
	c.arrived = time.Now()
	return ctx.Err()
}

// debtTolerance is the longest that a request waits for a debt. A producer that gave up would send it
// again, and this copy would be written late.
func debtTolerance(acks int16, timeoutMillis int32) time.Duration {
	if acks == 0 {
		return maxThrottle
	}
	return max(min(maxThrottle, time.Duration(timeoutMillis)*time.Millisecond/2), 0)
}

// refuseProduce refuses every batch, with an error that its producer retries.
func refuseProduce(c *conn, req *kmsg.ProduceRequest, err error) *kmsg.ProduceResponse {
	resp, code, message := new(kmsg.ProduceResponse), errorCode(err), errorMessage(err)
	for _, t := range req.Topics {
		answers := make([]kmsg.ProduceResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			answers[i].Default()
			answers[i].Partition, answers[i].BaseOffset, answers[i].ErrorCode, answers[i].ErrorMessage = p.Partition, -1, code, message
			if h, bad := batch.ParseProduced(p.Records); bad == nil && !c.holds.Add(t.Topic, p.Partition, h, err) {
				c.HangUp(err)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ProduceResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	return resp
}

// meterFetch takes the records out of the answer if there is a debt and the connection is not in turn.
func (s *Server) meterFetch(ctx context.Context, r route, c *call, a *account, req *kmsg.FetchRequest) reply {
	req.MaxBytes = int32(min(float64(req.MaxBytes), float64(a.Rate)*quota.Burst.Seconds()/fetchesPerBurst))
	if !a.inTurn && s.quotas.meters[a.flow].Charge(time.Now(), a.Allowance, 0, 0).Before > 0 {
		req.MaxBytes = 0 // What would be taken out need not be read.
	}
	answer := r.handle(s, ctx, c, req)
	if answer == nil {
		return nil
	}
	charged := make(chan struct{})
	c.conn.throttle.fetching = charged
	return func() kmsg.Response {
		resp := answer()
		fetched, served := resp.(*fetchResponse)
		if !served {
			close(charged)
			return resp
		}
		if !c.conn.charge(a, fetched.recordBytes(), 0).Charged {
			fetched.close()
			clear(fetched.records)
		}
		mute := c.conn.throttle.mute
		close(charged)
		fetched.ThrottleMillis = s.announce(ctx, c, mute, req.Version >= firstPromptFetch)
		return fetched
	}
}

func (r *fetchResponse) recordBytes() (n int) {
	for _, records := range r.records {
		if records != nil {
			n += records.Len()
		}
	}
	return n
}
