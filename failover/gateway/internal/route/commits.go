package route

// A commit takes a round trip to the standby, and a consumer may send them faster than that. So those that follow
// each other go down one stream without waiting. If one has to be sent again, so are all behind it, which keeps the last the last.

import (
	"context"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/forward"
)

// maxConvoyBytes is as much as a stream always has room for, so that sending never waits for an answer to be read.
const maxConvoyBytes = forward.StreamWindow / 2

// convoy is a stream with commits of one group on it.
type convoy struct {
	peer   *peer
	who    asker
	group  string
	stream io.ReadWriteCloser
	// keep undoes the watch that closes the stream with the session.
	keep func() bool
	// sent has the commits whose answers are unread, and bytes counts their frames.
	sent  []*question
	bytes int
}

func (c *call) offsetCommit(req *kmsg.OffsetCommitRequest) (kmsg.Response, error) {
	if c.convoy == nil {
		c.formConvoy(req.Group)
	}
	if c.convoy != nil {
		resp, err := c.nextOfConvoy(true)
		if err == nil && commitCode(resp.(*kmsg.OffsetCommitResponse)) == 0 {
			if len(c.convoy.sent) == 0 {
				c.disband(true)
			}
			return resp, nil
		}
		// The broker must be done with the others, or one might land after its successor.
		for err == nil && len(c.convoy.sent) > 0 {
			_, err = c.nextOfConvoy(false)
		}
		c.disband(err == nil)
		c.router.repeated.Add(1)
	}
	return coordinated(c, groups, req.Group, repeatable, commitCode)
}

// commitCode is 0 unless the commit is misplaced.
func commitCode(resp *kmsg.OffsetCommitResponse) int16 {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if notCoordinating(p.ErrorCode) {
				return p.ErrorCode
			}
		}
	}
	return 0
}

// formConvoy sends the call, unless it has no coordinator or is too large.
func (c *call) formConvoy(group string) {
	p := c.router.atlas.Load().coordinator(groups, group)
	if p == nil {
		return
	}
	s, err := p.borrow(c.asker())
	if err != nil {
		return
	}
	c.convoy = &convoy{peer: p, who: c.asker(), group: group, stream: s, keep: context.AfterFunc(c.Session.ctx, func() { s.Close() })}
	if err := c.sendAhead(0); err != nil || len(c.convoy.sent) == 0 {
		c.disband(err == nil)
	}
}

// sendAhead sends the queue's commits but the first few, up to any request that their order matters to.
func (c *call) sendAhead(skip int) error {
	c.mu.Lock()
	queue, v := slices.Clone(c.queue), c.convoy
	c.mu.Unlock()
	for _, next := range queue {
		commit, isCommit := next.req.(*kmsg.OffsetCommitRequest)
		switch {
		case next.req.Key() == kmsg.Heartbeat.Int16():
		case !isCommit || commit.Group != v.group:
			return nil
		case skip > 0:
			skip--
		default:
			q := encode(next.clientID, commit)
			if v.bytes+len(q.frame) > maxConvoyBytes {
				return nil
			}
			v.sent, v.bytes = append(v.sent, q), v.bytes+len(q.frame)
			if _, err := v.stream.Write(q.frame); err != nil {
				return err
			}
		}
	}
	return nil
}

// nextOfConvoy waits for the oldest answer. With more, that is the call's own, and later commits are sent meanwhile.
func (c *call) nextOfConvoy(more bool) (kmsg.Response, error) {
	v, done := c.convoy, make(chan error, 1)
	q := v.sent[0]
	go func() {
		taken, err := q.receive(c.ctx, v.stream, c.router.answers)
		taken.release()
		done <- err
	}()
	for {
		a := c.router.atlas.Load()
		if p := a.coordinator(groups, v.group); p != nil && p != v.peer {
			return nil, errDeposed
		}
		if more {
			if err := c.sendAhead(len(v.sent)); err != nil {
				return nil, err
			}
		}
		select {
		case err := <-done:
			v.sent, v.bytes = v.sent[1:], v.bytes-len(q.frame)
			return q.resp, err
		case <-c.queued:
		case <-a.redrawn:
		case <-c.ctx.Done():
			return nil, c.ctx.Err()
		}
	}
}

// disband gives the stream back if it is sound, and awaits no answer.
func (c *call) disband(sound bool) {
	v := c.convoy
	if c.convoy = nil; v.keep() && sound {
		v.peer.giveBack(v.who, v.stream)
	} else {
		v.stream.Close()
	}
}
