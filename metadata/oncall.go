package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/regions"
)

// giveUpPath is the one on-call route that brokers serve too, for it is needed when the controllers are gone.
const giveUpPath = "/v1/give-up"

const (
	// maxRequests is how many calls of one on-call route a server works on at once.
	maxRequests = 16
	// requestLimit is how long it works on one.
	requestLimit = 20 * time.Second
)

// OnCall makes a route by which an operator changes the shared state. do is given the caller's name, which
// no request can choose. Its error is 503 if the request may yet take effect, and otherwise 400 or 409.
func OnCall[Q any](t *regions.Topology, do func(ctx context.Context, who string, q Q) (any, error)) serve.Route {
	return serve.For(trust.Operator, serve.AtMost(maxRequests, http.StatusTooManyRequests, serve.JSON(func(r *http.Request) (any, error) {
		who := serve.Peer(r).Name
		if err := CheckHost(t, r); err != nil {
			return nil, err
		}
		if t.Security == nil {
			from, _, _ := net.SplitHostPort(r.RemoteAddr) // It is a socket's.
			who = "anonymous@" + from
		}
		var q Q
		if err := serve.DecodeStrictly(r, &q); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(r.Context(), requestLimit)
		defer cancel()
		answer, err := do(ctx, who, q)
		status := http.StatusConflict
		switch {
		case err == nil, errors.As(err, new(*serve.Refusal)):
			return answer, err
		case errors.Is(err, regions.ErrInvalid):
			status = http.StatusBadRequest
		case errors.Is(err, ErrUnavailable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
			status = http.StatusServiceUnavailable
		}
		return nil, serve.Refuse(status, "%v", err)
	})))
}

// CheckHost keeps out a web page whose own name has been pointed at this server. With security, TLS does that.
func CheckHost(t *regions.Topology, r *http.Request) error {
	if t.Security == nil && !ownHost(t, r.Host) {
		return serve.Refuse(http.StatusForbidden, "%.100q is not this server's name; call it by its address in the configuration", r.Host)
	}
	return nil
}

func ownHost(t *regions.Topology, authority string) bool {
	hostOf := func(address string) string {
		if host, _, err := net.SplitHostPort(address); err == nil {
			return strings.ToLower(host)
		}
		return strings.ToLower(strings.Trim(address, "[]"))
	}
	host := hostOf(authority)
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost" || slices.ContainsFunc(t.Servers(), func(s regions.Server) bool { return hostOf(s.HTTP) == host })
}

// Request has a controller make a change for a store that is [Store.Relayed], and returns once the view
// shows it. The route must be safe to repeat: where one controller fails, the next is asked.
func (s *Store) Request(ctx context.Context, path string, question, answer any) error {
	if err := s.relay.self.Lacks(trust.Operator); err != nil {
		return err
	}
	servers := s.relay.servers
	if path != giveUpPath {
		servers = servers[:len(s.topology.Controllers())]
	}
	if err := s.relay.request(ctx, slices.Clone(servers), path, question, answer); err != nil {
		return err
	}
	for attempts := 3; ; attempts-- {
		if err := s.Refresh(ctx); err == nil {
			return nil
		} else if attempts == 1 {
			return fmt.Errorf("the request was taken, but its effect cannot be read: %w; run the command again", err)
		}
	}
}

// request goes only to a server that has just read etcd, so that none waits in a frozen one's socket.
func (r *relay) request(ctx context.Context, servers []regions.Node, path string, question, answer any) error {
	var unconfirmed error
	for {
		server, err := r.first(ctx, servers, quorumPath, nil, new(struct{}))
		if errors.Is(err, errNoRelay) {
			err = errors.New("no controller answers, and only one can write to etcd for a user; start one, or name a server's certificate with --cert")
		}
		if err != nil {
			return cmp.Or(unconfirmed, err)
		}
		asking, cancel := context.WithTimeout(ctx, requestLimit+callTimeout)
		err = r.caller.Ask(asking, server.HTTP, path, question, answer)
		cancel()
		if refusal, refused := errors.AsType[*serve.Refusal](err); err == nil || (refused && refusal.Status != http.StatusServiceUnavailable) {
			if err != nil && unconfirmed != nil {
				return fmt.Errorf("%w\n%s refuses it: %w", unconfirmed, server.Name, err)
			}
			return err
		}
		unconfirmed = fmt.Errorf("%s has not confirmed the request, which may still take effect; run the command again: %w", server.Name, err)
		servers = slices.DeleteFunc(servers, func(n regions.Node) bool { return n.Region == server.Region })
	}
}

// giveUpRequest names the step at which the operation was seen, so that one that has gone on is left alone.
type giveUpRequest struct {
	Operation int64  `json:"operation"`
	Step      string `json:"step"`
	Reason    string `json:"reason"`
}

// GiveUp ends an operation if it is still at the same step. Only a later view says whether it was.
func (s *Store) GiveUp(ctx context.Context, v *View, op decide.Operation, reason string) error {
	if s.Relayed() {
		return s.Request(ctx, giveUpPath, giveUpRequest{op.ID, op.Last().Name, reason}, new(struct{}))
	}
	return s.Apply(ctx, decide.GiveUp(v.View, op, reason, time.Now()))
}

func (s *Store) serveGiveUp(ctx context.Context, who string, q giveUpRequest) (any, error) {
	if q.Operation == 0 || q.Step == "" || q.Reason == "" {
		return nil, serve.Refuse(http.StatusBadRequest, "give the operation, the step that it is at, and a reason")
	}
	if err := valid.Reason(q.Reason); err != nil {
		return nil, err
	}
	if _, err := s.CaughtUp(ctx); err != nil {
		return nil, err
	}
	var answer struct {
		Ended bool `json:"ended"`
	}
	err := s.update(ctx, func(v *View) (decide.Write, error) {
		op, _ := v.Operation()
		if answer.Ended = op.ID != q.Operation; answer.Ended || op.Last().Name != q.Step {
			return decide.Write{}, errDone
		}
		answer.Ended = true // If this write lands.
		return decide.GiveUp(v.View, op, "given up by "+who+": "+q.Reason, time.Now()), nil
	})
	return answer, err
}
