package detect

import (
	"context"
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	// A closed socket is redialled at once, so a process that was killed is found dead within
	// 0.1 s. One that fell silent takes link.SilentLimit and two dials, under 5 s.
	failuresToTrip = 3
	retryAfter     = 40 * time.Millisecond
	dialLimit      = 750 * time.Millisecond
	// openFor is how long a dead peer is left alone between attempts.
	openFor = 400 * time.Millisecond
)

var errOtherSession = errors.New("another session answers")

// probe listens to one peer, behind a circuit breaker. The peer is down while the breaker is not
// closed, so one broken connection or late heartbeat is no verdict.
type probe struct {
	as      *trust.Identity
	address string
	hello   link.Hello
	breaker *breaker
	// meant, if set, says whether the process that answers is the one to watch.
	meant func(link.Hello) bool
	// up is called on each sign of life, with its frame; down each time the breaker opens.
	up   func(link.Message)
	down func()
}

type breaker = gobreaker.CircuitBreaker[link.Message]

// BreakerStates are all that [Detector.Breakers] reports.
var BreakerStates = []string{gobreaker.StateClosed: "closed", gobreaker.StateHalfOpen: "half_open", gobreaker.StateOpen: "open"}

// Breakers has the state of each probe's breaker, by the name of its target.
func (d *Detector) Breakers() map[string]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	states := make(map[string]string)
	for target, b := range d.breakers {
		states[target] = BreakerStates[b.State()]
	}
	return states
}

// newBreaker replaces the target's last one.
func (d *Detector) newBreaker(target string) *breaker {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.breakers[target] = gobreaker.NewCircuitBreaker[link.Message](gobreaker.Settings{
		Name:        target,
		Timeout:     openFor,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= failuresToTrip },
	})
	return d.breakers[target]
}

func (p probe) run(ctx context.Context) {
	for ctx.Err() == nil {
		p.listen(ctx)
		pause := retryAfter
		if p.breaker.State() == gobreaker.StateOpen && ctx.Err() == nil {
			p.down()
			pause += openFor
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// listen opens a link and reads it until it fails, with each frame a success and the end a failure.
func (p probe) listen(ctx context.Context) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var conn *link.Conn
	for {
		m, err := p.breaker.Execute(func() (_ link.Message, err error) {
			if conn == nil {
				if conn, err = p.dial(ctx); err != nil {
					return link.Message{}, err
				}
			}
			return conn.Receive()
		})
		if err != nil {
			return
		}
		p.up(m)
	}
}

// dial opens a link that closes when ctx ends.
func (p probe) dial(ctx context.Context) (*link.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	conn, err := link.Dial(limited, p.as, p.address, p.hello)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, conn.Close)
	if p.meant != nil && !p.meant(conn.Peer) {
		return nil, errOtherSession
	}
	return conn, nil
}
