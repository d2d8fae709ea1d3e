package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover/gateway/internal/combine"
	"github.com/holdfast/holdfast/failover/gateway/internal/route"
	"github.com/holdfast/holdfast/internal/door"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/wire"
)

var errNotForwarded = errors.New("its request was not served")

// session is what a gateway keeps for one client's connection. It is a door.Session.
type session struct {
	gateway *gateway
	conn    *door.Conn
	// present is made by the first request. former is who the client was before it went on from its
	// certificate to SASL, and may still have replies to give.
	present, former *standing
	// returns is the router's count, as of the last request.
	returns uint64
}

// standing carries the requests of one caller.
type standing struct {
	caller   forward.Caller
	routed   *route.Session
	combined *combine.Session
}

func (g *gateway) open(conn *door.Conn) door.Session {
	return &session{gateway: g, conn: conn, returns: g.router.Returns()}
}

func (s *session) Handle(ctx context.Context, req door.Request) door.Reply {
	caller := forward.Caller{Principal: req.Principal, Role: req.Role, Host: s.conn.Host()}
	if s.present == nil || s.present.caller != caller {
		s.former, s.present = s.present, &standing{caller, s.gateway.router.Session(caller), s.gateway.combiner.Session(caller)}
		s.present.combined.OnFault(func(err error) { s.conn.Expel(blame(ctx, err)) })
	}
	// A client that knows only this gateway would be stranded by its loss, as in a rolling restart: some never go
	// back to their bootstrap list, and a routine refresh is minutes away.
	if returns := s.gateway.router.Returns(); returns != s.returns {
		s.returns = returns
		s.present.routed.Redirect()
		s.present.combined.Redirect()
	}
	reply, err := s.present.forward(ctx, req)
	if err != nil {
		s.conn.HangUp(blame(ctx, err))
		return nil
	}
	if reply == nil {
		s.gateway.requests.count(req.Frame.Key, time.Since(req.Arrived))
		return nil
	}
	return func() kmsg.Response {
		resp, err := reply()
		if err == nil {
			return resp
		}
		if ctx.Err() == nil {
			s.conn.Expel(blame(ctx, err))
		}
		return nil
	}
}

func (st *standing) forward(ctx context.Context, req door.Request) (reply func() (kmsg.Response, error), err error) {
	produce, ok := req.Body.(*kmsg.ProduceRequest)
	if !ok {
		return st.routed.Handle(ctx, req.ClientID, req.Body)
	}
	if err := st.routed.AwaitChanges(ctx); err != nil {
		return nil, err
	}
	return st.combined.Handle(ctx, req.ClientID, produce)
}

// blame marks an error for the log, unless it only follows from the connection's end.
func blame(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", errNotForwarded, err)
}

// Pace has nothing to wait for: back-pressure and quotas hold Handle.
func (s *session) Pace() error { return nil }

func (s *session) Answer(correlationID int32, resp kmsg.Response, arrived time.Time) error {
	s.gateway.requests.count(resp.Key(), time.Since(arrived))
	if fetched, ok := resp.(*route.Fetched); ok {
		return fetched.Send(s.conn, correlationID)
	}
	return s.conn.Send(wire.Encode(correlationID, resp))
}

func (s *session) Close() {
	for _, st := range []*standing{s.present, s.former} {
		if st != nil {
			st.routed.Close()
			st.combined.Close()
		}
	}
}
