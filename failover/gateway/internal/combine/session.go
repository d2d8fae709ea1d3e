package combine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/holds"
)

const (
	// Requests with acks=0 are copied. A connection is not read while its copies weigh maxCopiedOfOne, or
	// while those of all weigh maxCopiedBytes.
	maxCopiedOfOne, maxCopiedBytes = 4 << 20, 64 << 20
	// maxHolds is the limit for all connections together.
	maxHolds = 1 << 17
	// A request's timeout is taken as at least minTimeout by the gateway's own waits, and at most maxTimeout.
	minTimeout, maxTimeout = time.Second, 5 * time.Minute
	// unheardTimeout is the least for acks=0, to which clients give no timeout of any meaning.
	unheardTimeout = 30 * time.Second
)

var errTooManyHolds = errors.New("too many of its batches wait to be sent again")

// Session is one client connection's producing.
type Session struct {
	c      *Combiner
	caller forward.Caller
	hangUp func(error)
	// answered wakes Handle.
	answered chan struct{}

	// sender is that of the last request. It belongs to Handle.
	sender  forward.Sender
	encoded []byte
	// redirected belongs to it too.
	redirected bool

	// The rest is guarded by c.mu.
	lanes map[partitionKey]*lane
	holds holds.Set
	// weight is that of the unanswered requests.
	weight int
	standing
	// fault is why no more requests are taken.
	fault error
}

// OnFault comes before Handle. hangUp closes the connection, for a failure that has no answer to go in, as
// with acks=0. It must not block, nor call the Session. Without it, the next Handle returns the failure.
func (s *Session) OnFault(hangUp func(error)) { s.hangUp = hangUp }

// Redirect is called between Handles. It has one batch refused as by a former leader, so that its client asks for
// Metadata. Only an idempotent producer is sure to send that again, and in order.
func (s *Session) Redirect() { s.redirected = true }

// Session begins a connection's producing.
func (c *Combiner) Session(caller forward.Caller) *Session {
	return &Session{c: c, caller: caller, hangUp: func(error) {}, answered: make(chan struct{}, 1), lanes: make(map[partitionKey]*lane)}
}

// Close follows the connection's end. Batches with acks=0 still go to their brokers.
func (s *Session) Close() {
	s.c.mu.Lock()
	defer s.c.mu.Unlock()
	s.endLocked()
}

// endLocked fails all that awaits an answer. Failing only some would let the others overtake them.
func (s *Session) endLocked() {
	if s.fault == nil {
		s.fault = context.Canceled
	}
	for _, l := range s.lanes {
		if l.awaited() {
			l.giveUp(errClosing)
		}
	}
	s.c.holds -= len(s.holds)
	s.holds = nil
}

func (s *Session) failLocked(reason error) {
	if s.fault == nil {
		s.fault = reason
		s.hangUp(reason)
	}
}

// request is a Produce request until it is answered.
type request struct {
	session  *Session
	sender   []byte
	clientID string
	// unheard is set for acks=0.
	unheard, inTurn bool
	// due is the end of the client's timeout, and expires that of the gateway's patience.
	due, expires time.Time
	weight       int
	// counted is the link whose broker last counted it as a request.
	counted *pipe
	// open counts the batches without an answer, and those whose bytes a link's writer has yet to send.
	open int
	done chan struct{}
	// mutedUntil is the end of the longest throttle among its answers.
	mutedUntil time.Time
}

// releaseLocked takes one from open.
func (r *request) releaseLocked() {
	if r.open--; r.open > 0 {
		return
	}
	s := r.session
	s.weight -= r.weight
	if r.unheard {
		s.c.copies.Release(int64(min(r.weight, maxCopiedBytes)))
	}
	close(r.done)
	select {
	case s.answered <- struct{}{}:
	default:
	}
}

// Handle is called by the connection's reader, in order, and may block for back-pressure or a throttle.
// reply is nil for acks=0, and is otherwise called once. req's bytes must stay as they are until it has
// returned, which it does promptly once ctx ends. An error from either closes the connection.
func (s *Session) Handle(ctx context.Context, clientID string, req *kmsg.ProduceRequest) (reply func() (kmsg.Response, error), err error) {
	r := &request{session: s, sender: s.encode(clientID, req), clientID: clientID, unheard: req.Acks == 0, open: 1, done: make(chan struct{})}
	resp := &kmsg.ProduceResponse{Version: req.Version, Topics: make([]kmsg.ProduceResponseTopic, len(req.Topics))}
	var few [4]*entry
	entries := few[:0]
	for i, t := range req.Topics {
		answers := make([]kmsg.ProduceResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: t.Topic, Partitions: answers}
		for j, p := range t.Partitions {
			answers[j].Default()
			answers[j].Partition, answers[j].BaseOffset = p.Partition, -1
			e := &entry{request: r, answer: &answers[j], Batch: forward.Batch{Sender: r.sender, Topic: t.Topic, Partition: p.Partition, Records: p.Records}}
			if e.header, err = batch.ParseProduced(p.Records); err != nil {
				e.header.ProducerID = -1 // The broker says what is wrong with it.
			}
			entries, r.weight = append(entries, e), r.weight+e.Weight()
		}
	}
	if err := s.awaitTurn(ctx, r); err != nil {
		return nil, err
	}
	now, timeout := time.Now(), min(time.Duration(req.TimeoutMillis)*time.Millisecond, maxTimeout)
	if r.unheard {
		if err := s.c.copies.Acquire(ctx, int64(min(r.weight, maxCopiedBytes))); err != nil {
			return nil, err
		}
		for _, e := range entries {
			e.Records = bytes.Clone(e.Records)
		}
		now, timeout = time.Now(), max(timeout, unheardTimeout)
	}
	r.due, r.expires = now.Add(timeout), now.Add(max(timeout, minTimeout))

	if err := s.enqueue(r, entries, now); err != nil || r.unheard {
		return nil, err
	}
	return func() (kmsg.Response, error) {
		select {
		case <-r.done:
		case <-ctx.Done():
			s.c.mu.Lock()
			s.endLocked()
			s.c.mu.Unlock()
			<-r.done
		}
		resp.ThrottleMillis = s.announce(ctx, r, resp.Version)
		return resp, nil
	}, nil
}

func (s *Session) encode(clientID string, req *kmsg.ProduceRequest) []byte {
	last, id := &s.sender, req.TransactionID
	sameID := id == last.TransactionalID || id != nil && last.TransactionalID != nil && *id == *last.TransactionalID
	if s.encoded == nil || !sameID || last.ClientID != clientID || last.Version != req.Version || last.Acks != req.Acks {
		*last = forward.Sender{Caller: s.caller, ClientID: clientID, TransactionalID: id, Version: req.Version, Acks: req.Acks}
		s.encoded = last.Encode()
	}
	return s.encoded
}

func (s *Session) enqueue(r *request, entries []*entry, now time.Time) error {
	c := s.c
	c.mu.Lock()
	defer c.mu.Unlock()
	s.weight += r.weight
	defer r.releaseLocked()
	if c.stopped {
		return errStopped
	} else if s.fault != nil {
		return s.fault
	}
	r.open += len(entries)
	for _, e := range entries {
		before := len(s.holds)
		var cause *refusal
		held := errors.As(s.holds.Take(e.Topic, e.Partition, e.header), &cause)
		c.holds += len(s.holds) - before
		switch {
		case held:
			s.refuseLocked(e, cause)
		case s.redirected && e.header.ProducerID >= 0 && !r.unheard:
			s.redirected = false
			s.refuseLocked(e, errRedirected)
		case len(e.Records) > forward.MaxRecordBytes:
			s.refuseLocked(e, refuse(kerr.MessageTooLarge, fmt.Sprintf("the batch is %d bytes long, which no topic's max.message.bytes allows", len(e.Records))))
		default:
			s.laneLocked(partitionKey{e.Topic, e.Partition}, now).add(e, now)
		}
	}
	return nil
}

// refuseLocked answers a batch with an error. If its producer retries that, the batches that it has
// pipelined behind it are refused as they come. A hold that is there already is of a later batch, and stays.
func (s *Session) refuseLocked(e *entry, why *refusal) {
	if e.inDoubt && why.code != kerr.RequestTimedOut.Code {
		why = errInDoubt // Any other code would say that it was not written.
	}
	e.answer.ErrorCode, e.answer.ErrorMessage = why.code, why.message
	if e.request.unheard {
		s.failLocked(fmt.Errorf("partition %d of %.249q, with acks=0: %w", e.Partition, e.Topic, why))
	} else if s.fault == nil && kerr.IsRetriable(why) && !s.holds.Has(e.Topic, e.Partition, e.header) {
		before := len(s.holds)
		added := s.holds.Add(e.Topic, e.Partition, e.header, why)
		if s.c.holds += len(s.holds) - before; !added || len(s.holds) > before && s.c.holds > maxHolds {
			s.failLocked(errTooManyHolds)
		}
	}
	e.request.releaseLocked()
}

// refusal is an error as a client gets it.
type refusal struct {
	code    int16
	message *string
}

func refuse(code *kerr.Error, message string) *refusal { return &refusal{code.Code, &message} }

func (r *refusal) Unwrap() error { return kerr.ErrorForCode(r.code) }

func (r *refusal) Error() string {
	if r.message == nil {
		return r.Unwrap().Error()
	}
	return *r.message
}

var errRedirected = refuse(kerr.NotLeaderForPartition, "a gateway has returned")

// All are REQUEST_TIMED_OUT, which every client retries, and none takes to mean that nothing was written.
var (
	errInDoubt = refuse(kerr.RequestTimedOut, "the gateway lost the leader before the batch was safe; it may or may not be kept")
	errExpired = refuse(kerr.RequestTimedOut, "no leader took the batch from the gateway in time; see holdfast status")
	errCrowded = refuse(kerr.RequestTimedOut, "the partition is stalled, and the gateway has no more room for its batches; see holdfast status")
	errClosing = refuse(kerr.RequestTimedOut, "the connection is closing; the batch may or may not be kept")
	errStopped = refuse(kerr.RequestTimedOut, "the gateway is stopping; the batch may or may not be kept")
)
