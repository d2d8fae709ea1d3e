package metadata

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"

	"github.com/holdfast/holdfast/internal/etcddial"
	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

const (
	// callTimeout bounds a call. Without a deadline, one to a frozen member lasts as long as the freeze.
	callTimeout = 3 * time.Second
	// hedgeAfter is how long a call waits for one member before it also asks the next. It also
	// repeats a call that a member forwarded to a leader that has died, which gets no answer.
	hedgeAfter = 250 * time.Millisecond
)

// ErrUnavailable means that no member of etcd answered with a quorum behind it. A write that fails
// with it may still land.
var ErrUnavailable = errors.New("etcd has no quorum, or cannot be reached")

// endpoints has a client for each member of etcd. One client for all would send calls to a frozen
// member in turn, and could leave its watch there.
type endpoints struct {
	// all follows the configuration, and is never empty.
	all func() []*endpoint
	// quickest is the one that last answered first.
	quickest atomic.Pointer[endpoint]
}

type endpoint struct {
	address string
	*clientv3.Client
}

func dialEndpoints(t *regions.Topology, logger *slog.Logger) (*endpoints, error) {
	as, first, failed := t.EtcdIdentity(), true, errors.New("the configuration names no etcd")
	e := &endpoints{all: follow.Derived(t, func(now *regions.Topology, last []*endpoint) []*endpoint {
		next, err := redial(now.EtcdEndpoints(), last, as)
		if err != nil && first {
			failed = err
		} else if err != nil {
			logger.Error("cannot take up the changed members of etcd, so the old ones stay", "error", err)
		}
		first = false
		return next
	})}
	if len(e.all()) == 0 {
		return nil, failed
	}
	e.quickest.Store(e.all()[0])
	return e, nil
}

// redial keeps the clients whose addresses stay, and closes the others. On failure it returns them all as they were.
func redial(addresses []string, old []*endpoint, as *trust.Identity) (next []*endpoint, err error) {
	for _, address := range addresses {
		member := at(old, address)
		if member == nil {
			if member, err = dialEndpoint(address, as); err != nil {
				closeExcept(next, old)
				return old, err
			}
		}
		next = append(next, member)
	}
	closeExcept(old, next)
	return next, nil
}

// at is nil if no member has the address.
func at(members []*endpoint, address string) *endpoint {
	if i := slices.IndexFunc(members, func(member *endpoint) bool { return member.address == address }); i >= 0 {
		return members[i]
	}
	return nil
}

func closeExcept(members, kept []*endpoint) {
	for _, member := range members {
		if !slices.Contains(kept, member) {
			member.Close()
		}
	}
}

func dialEndpoint(address string, as *trust.Identity) (*endpoint, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            []string{"http://" + address},
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		Logger:               zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), etcddial.As(as), grpc.WithConnectParams(grpc.ConnectParams{
			// gRPC's own backoff grows to two minutes.
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: callTimeout,
		})},
	})
	if err != nil {
		return nil, fmt.Errorf("etcd at %s: %w", address, err)
	}
	return &endpoint{address: address, Client: client}, nil
}

func (e *endpoints) close() { closeExcept(e.all(), nil) }

// ranked puts the connected members first, and the quickest first among them.
func (e *endpoints) ranked() []*endpoint {
	quickest := e.quickest.Load()
	var connected, rest []*endpoint
	for _, member := range e.all() {
		switch {
		case member.ActiveConnection().GetState() != connectivity.Ready:
			rest = append(rest, member)
		case member == quickest:
			connected = slices.Insert(connected, 0, member)
		default:
			connected = append(connected, member)
		}
	}
	return append(connected, rest...)
}

// hedged returns the first answer to a call that is safe to make more than once.
func hedged[T any](ctx context.Context, e *endpoints, call func(context.Context, *endpoint) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), callTimeout)
	defer cancel()
	type answer struct {
		value T
		err   error
		from  *endpoint
	}
	answers := make(chan answer)
	hedge := time.NewTicker(hedgeAfter)
	defer hedge.Stop()

	order := e.ranked()
	asked := 0
	ask := func() {
		member := order[asked%len(order)]
		asked++
		go func() {
			value, err := call(ctx, member)
			select {
			case answers <- answer{value, err, member}:
			case <-ctx.Done():
			}
		}()
	}
	ask()
	last := context.DeadlineExceeded
	for {
		select {
		case a := <-answers:
			if a.err == nil {
				e.quickest.Store(a.from)
				return a.value, nil
			}
			if errors.Is(a.err, errUnreadable) {
				return a.value, a.err
			}
			if ctx.Err() == nil {
				last = a.err
			}
		case <-hedge.C:
			ask()
		case <-ctx.Done():
			var none T
			return none, fmt.Errorf("%w: %w", ErrUnavailable, last)
		}
	}
}
