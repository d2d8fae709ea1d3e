package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/door"
	"github.com/holdfast/holdfast/internal/holds"
	"github.com/holdfast/holdfast/internal/wire"
)

// conn is what a broker keeps for one client's connection. It is a door.Session.
type conn struct {
	*door.Conn
	server *Server
	// host is the client's address, without the port.
	host     string
	throttle throttle
	tally    *metrics.Tally

	// These belong to the reader. holdsBytes is what it has counted for the holds.
	holds          holds.Set
	holdsBytes     int
	regionsPresent int

	// These belong to the writer. refusalDue keeps regionReturned until a fetch has partitions to refuse,
	// and timer is for a reply's wait.
	refusalDue bool
	timer      *time.Timer
	// acks counts the batches that the answer at hand acknowledges.
	acks   int
	reader reader
}

func (s *Server) open(socket *door.Conn) door.Session {
	c := &conn{Conn: socket, server: s, host: socket.Host(), tally: s.cfg.Metrics.Tally(), regionsPresent: s.regionsPresent(), timer: time.NewTimer(maxWait)}
	c.timer.Stop()
	return c
}

func (c *conn) Handle(ctx context.Context, req door.Request) reply {
	s, frame := c.server, req.Frame
	from := &call{conn: c, frame: frame, clientID: req.ClientID, arrived: req.Arrived, caller: caller{req.Principal, req.Role}}
	answer := s.metered(ctx, s.routes[frame.Key], from, req.Body, frame.Size)
	frame.Handled()
	c.countHolds()
	switch {
	case answer == nil:
		c.tally.Unanswered(frame.Key)
	case describesAtLength(frame.Key):
		return func() kmsg.Response {
			if !c.TakeTurn() {
				return nil
			}
			return answer()
		}
	}
	return answer
}

func (c *conn) Pace() error { return c.awaitQuota() }

func (c *conn) Answer(correlationID int32, resp kmsg.Response, arrived time.Time) error {
	var answer wire.Answer
	if fetched, ok := resp.(*fetchResponse); ok {
		defer fetched.close()
		answer = wire.EncodeFetch(correlationID, &fetched.FetchResponse, fetched.records)
		c.countFetched(fetched)
		fetched.sources = nil // They would be held for as long as the client takes to read.
		resp = &fetched.FetchResponse
	} else {
		answer = wire.Encode(correlationID, resp)
	}
	c.tally.Answered(resp, time.Since(arrived), c.acks)
	c.acks = 0
	return c.Send(answer)
}

func (c *conn) Close() {}
