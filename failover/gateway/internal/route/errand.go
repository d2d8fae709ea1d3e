package route

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A broker that the view names, and that refuses, is asked again after a pause that doubles between these.
	firstPause, lastPause = 10 * time.Millisecond, 250 * time.Millisecond
	// maxHangUps is how often a broker may close a request's stream, as it does to one that is over a limit.
	maxHangUps = 3
)

var errDeposed = errors.New("the broker no longer leads")

// errand is a request as a set of keys, each of which belongs to some broker: partitions, groups, or just one.
type errand[K comparable, A any] struct {
	keys []K
	// once is set for a change that must not be repeated if its answer is lost.
	once bool
	// locate is nil while a key's broker cannot be asked.
	locate func(*atlas, K) *peer
	// request asks for some of the keys.
	request func(*atlas, []K) kmsg.Request
	// read finds their answers. One is misplaced if it says only to ask again, or elsewhere.
	read func(a *atlas, resp kmsg.Response, asked []K, found func(key K, answer A, misplaced bool))
}

// share is the keys of one broker, and how it went.
type share[K any] struct {
	keys []K
	resp kmsg.Response
	err  error
}

// run asks until every key has its answer. Past the call's deadline a refusal is an answer too, and a key with no broker
// goes to home for one, so the gateway words none itself. It fails if even that cannot be had.
func (e errand[K, A]) run(c *call) (map[K]A, error) {
	r, answers, hangUps := c.router, make(map[K]A, len(e.keys)), 0
	for left, pause := e.keys, firstPause; ; pause = min(2*pause, lastPause) {
		a, last := r.atlas.Load(), !time.Now().Before(c.deadline())
		shares, again := e.divide(a, left, last)
		if last && len(again) > 0 {
			return nil, errNoBroker
		}
		e.askAll(c, a, shares)
		for p, s := range shares {
			asked := len(again)
			if s.err == nil {
				e.read(a, s.resp, s.keys, func(key K, answer A, misplaced bool) {
					if answers[key] = answer; misplaced && !last {
						again = append(again, key)
					}
				})
			} else {
				if p.linked() && !errors.Is(s.err, errDeposed) {
					hangUps++
				}
				// A wait on a coordinator may be long, so its loss is met even past the deadline, by a last round.
				if e.once || hangUps == maxHangUps || c.ctx.Err() != nil || last && r.atlas.Load() == a {
					return nil, fmt.Errorf("%s did not answer, so the outcome is unknown: %w", p.Name, s.err)
				}
				again = append(again, s.keys...)
			}
			if len(again) > asked {
				r.repeated.Add(1)
			}
		}
		if left = again; len(left) == 0 {
			return answers, nil
		}
		if err := c.hold(a, min(pause, time.Until(c.deadline()))); err != nil {
			return nil, err
		}
	}
}

func (e errand[K, A]) divide(a *atlas, keys []K, last bool) (shares map[*peer]*share[K], homeless []K) {
	shares = make(map[*peer]*share[K])
	seen := make(map[K]bool, len(keys))
	for _, key := range keys {
		if seen[key] {
			continue
		}
		seen[key] = true
		p := e.locate(a, key)
		if p == nil && last {
			p = a.home
		}
		if p == nil {
			homeless = append(homeless, key)
			continue
		}
		if shares[p] == nil {
			shares[p] = new(share[K])
		}
		shares[p].keys = append(shares[p].keys, key)
	}
	return shares, homeless
}

func (e errand[K, A]) askAll(c *call, a *atlas, shares map[*peer]*share[K]) {
	var asking sync.WaitGroup
	defer asking.Wait()
	for p, s := range shares {
		q := encode(c.clientID, e.request(a, s.keys))
		asking.Go(func() {
			s.resp, s.err = q.resp, c.ask(a, p, q, func(later *atlas) bool {
				return !e.once && slices.ContainsFunc(s.keys, func(key K) bool {
					next := e.locate(later, key)
					return next != nil && next != p
				})
			})
		})
	}
}

// ask fills q's response. It stops waiting once an atlas shows that another broker has taken over, for this one may be frozen.
func (c *call) ask(a *atlas, p *peer, q *question, replaced func(*atlas) bool) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	done, who, within := make(chan error, 1), c.asker(), c.router.answers
	go func() {
		taken, err := p.exchange(ctx, who, q, within)
		taken.release()
		done <- err
	}()
	for {
		select {
		case err := <-done:
			return err
		case <-a.redrawn:
			if a = c.router.atlas.Load(); replaced(a) {
				return errDeposed
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// hold waits for a later atlas, for at most limit.
func (c *call) hold(a *atlas, limit time.Duration) error {
	c.router.held.Add(1)
	defer c.router.held.Add(-1)
	select {
	case <-a.redrawn:
	case <-time.After(limit):
	case <-c.ctx.Done():
	}
	return c.ctx.Err()
}

// whole sends a request as it is, to one broker.
func (c *call) whole(once bool, locate func(*atlas) *peer, misplaced func(kmsg.Response) bool) (kmsg.Response, error) {
	answers, err := errand[struct{}, kmsg.Response]{
		keys:    make([]struct{}, 1),
		once:    once,
		locate:  func(a *atlas, _ struct{}) *peer { return locate(a) },
		request: func(*atlas, []struct{}) kmsg.Request { return c.req },
		read: func(_ *atlas, resp kmsg.Response, _ []struct{}, found func(struct{}, kmsg.Response, bool)) {
			found(struct{}{}, resp, misplaced(resp))
		},
	}.run(c)
	return answers[struct{}{}], err
}

// atHome sends a request that any broker can answer.
func (c *call) atHome(once bool) (kmsg.Response, error) {
	return c.whole(once, func(a *atlas) *peer { return a.home }, func(kmsg.Response) bool { return false })
}
