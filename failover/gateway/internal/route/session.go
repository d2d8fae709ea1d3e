package route

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/forward"
)

const (
	// holdLimit is how long a request with no timeout of its own waits for a leader. It outlasts the promotion
	// after a silent zone, and is less than clients wait for an answer.
	holdLimit = 8 * time.Second
	// maxWait bounds the timeouts that clients ask for.
	maxWait = 5 * time.Minute
)

// Session is one client's connection. A request is carried out by its reply, so only once those before it are answered,
// whichever brokers they went to and however often. Only commits go ahead: see commits.go.
type Session struct {
	router *Router
	caller forward.Caller
	// ctx ends what outlives a request.
	ctx    context.Context
	cancel context.CancelFunc

	mu sync.Mutex
	// queue has the calls that are not answered, in order. queued tells of a new one.
	queue  []*call
	queued chan struct{}

	// changed belongs to the reader. It is closed once the last change is answered, or is nil.
	changed chan struct{}

	// redirected is set until a fetch has been refused for it.
	redirected atomic.Bool

	// These belong to the writer.
	fetcher fetcher
	convoy  *convoy
}

// call is a request in a session.
type call struct {
	*Session
	// ctx ends with the client's connection.
	ctx      context.Context
	req      kmsg.Request
	clientID string
	arrived  time.Time
}

// Session begins one for a client.
func (r *Router) Session(caller forward.Caller) *Session {
	s := &Session{router: r, caller: caller, queued: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Redirect has the next fetch refused as by a former leader, so that its client asks for Metadata.
func (s *Session) Redirect() { s.redirected.Store(true) }

// Close gives up what the session still awaits from brokers.
func (s *Session) Close() { s.cancel() }

// Handle is called by the connection's reader, in order, and reply once by its writer, in order. An error from either
// must close the connection. A reply that is a [*Fetched] must be sent by its own method.
func (s *Session) Handle(ctx context.Context, clientID string, req kmsg.Request) (reply func() (kmsg.Response, error), err error) {
	rule, known := rules[kmsg.Key(req.Key())]
	if !known {
		return nil, fmt.Errorf("a gateway does not route %s", kmsg.NameForKey(req.Key()))
	}
	c := &call{Session: s, ctx: ctx, req: req, clientID: clientID, arrived: time.Now()}
	var answered chan struct{}
	if rule.precedesProduce {
		answered = make(chan struct{})
		s.changed = answered
	}
	s.mu.Lock()
	s.queue = append(s.queue, c)
	s.mu.Unlock()
	nudge(s.queued)
	return func() (kmsg.Response, error) {
		defer s.dequeue(answered)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		resp, err := rule.serve(c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
		}
		resp.SetVersion(req.GetVersion())
		return resp, nil
	}, nil
}

func (s *Session) dequeue(answered chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queue = slices.Delete(s.queue, 0, 1); answered != nil {
		close(answered)
	}
}

// AwaitChanges is called by the reader before it passes on a Produce request, which must not overtake the deletion of
// records, say, or the end of a transaction.
func (s *Session) AwaitChanges(ctx context.Context) error {
	if s.changed == nil {
		return nil
	}
	select {
	case <-s.changed:
		s.changed = nil
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *call) asker() asker {
	return asker{c.caller, c.clientID, c.req.Key() == kmsg.Fetch.Int16()}
}

// after is when a timeout of the request ends. It counts from arrival, so that the waits of pipelined requests do not add up.
func (c *call) after(millis int32) time.Time {
	return c.arrived.Add(min(time.Duration(millis)*time.Millisecond, maxWait))
}

// deadline is when the call stops waiting for a leader.
func (c *call) deadline() time.Time {
	// ListOffsets has a timeout only in its last versions, and that is for tiered storage.
	if timed, ok := c.req.(kmsg.TimeoutRequest); ok && timed.Timeout() > 0 && c.req.Key() != kmsg.ListOffsets.Int16() {
		return c.after(timed.Timeout())
	}
	return c.arrived.Add(holdLimit)
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
