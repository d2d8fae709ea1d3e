package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sony/gobreaker/v2"
)

const (
	// A call may take patience, and a second more for each slowestRate bytes. An upload may stand still for patience.
	patience    = 10 * time.Second
	slowestRate = 256 << 10
	// listPatience is for all the pages of a listing.
	listPatience = time.Minute

	failuresToTrip = 5
	rest           = 2 * time.Second
	// trials is how many calls may be under way after a rest, so that one long upload does not keep the readers out.
	trials = 8
)

var errStalled = errors.New("it has stopped taking the bytes")

// backend is given only valid keys, and sizes above zero to get.
type backend interface {
	put(ctx context.Context, key string, r io.Reader, size int64) error
	get(ctx context.Context, key string, offset int64, p []byte) error
	list(ctx context.Context, prefix string) ([]Object, error)
	folders(ctx context.Context, prefix string) ([]string, error)
	delete(ctx context.Context, key string) error
}

// guarded puts time limits and a breaker before a backend.
type guarded struct {
	backend  backend
	name     string
	patience time.Duration
	breaker  *gobreaker.CircuitBreaker[struct{}]
}

// callerError is a failure that says nothing of the store.
type callerError struct{ error }

func (e callerError) Unwrap() error { return e.error }

func guard(b backend, name string) *guarded {
	return &guarded{backend: b, name: name, patience: patience, breaker: gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:      rest,
		MaxRequests:  trials,
		ReadyToTrip:  func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= failuresToTrip },
		IsSuccessful: answered,
		IsExcluded:   func(err error) bool { return errors.As(err, new(callerError)) },
	})}
}

func answered(err error) bool {
	return err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrShort)
}

func (g *guarded) allowance(size int64) time.Duration {
	return g.patience + time.Duration(size/slowestRate)*time.Second
}

func (g *guarded) call(ctx context.Context, verb, key string, limit time.Duration, do func(context.Context) error) error {
	_, err := g.breaker.Execute(func() (struct{}, error) {
		limited, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		err := do(limited)
		if err != nil && ctx.Err() != nil {
			err = callerError{ctx.Err()}
		}
		return struct{}{}, err
	})
	switch {
	case err == nil:
		return nil
	case answered(err) || errors.As(err, new(callerError)):
		return fmt.Errorf("%s %q in %s: %w", verb, key, g.name, err)
	}
	return fmt.Errorf("%w: %s %q in %s: %w", ErrUnavailable, verb, key, g.name, err)
}

func (g *guarded) Put(ctx context.Context, key string, r io.Reader, size int64) error {
	if err := check(keySyntax, key); err != nil {
		return err
	}
	if size < 0 || size > MaxBytes {
		return fmt.Errorf("put %q: %d bytes is not within the limit of %d", key, size, int64(MaxBytes))
	}
	return g.call(ctx, "put", key, g.allowance(size), func(ctx context.Context) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		from := &source{r: r, left: size, patience: g.patience}
		from.stall = time.AfterFunc(g.patience, func() { cancel(errStalled) })
		err := g.backend.put(ctx, key, from, size)
		if own := from.close(); own != nil {
			return callerError{own}
		}
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

func (g *guarded) Get(ctx context.Context, key string, offset int64, p []byte) error {
	if err := check(keySyntax, key); err != nil {
		return err
	}
	if offset < 0 || offset > MaxBytes {
		return fmt.Errorf("get %q: offset %d is in no object", key, offset)
	}
	if len(p) == 0 {
		return nil
	}
	return g.call(ctx, "get", key, g.allowance(int64(len(p))), func(ctx context.Context) error { return g.backend.get(ctx, key, offset, p) })
}

func (g *guarded) List(ctx context.Context, prefix string) (found []Object, err error) {
	if err := check(prefixSyntax, prefix); err != nil {
		return nil, err
	}
	if err := g.call(ctx, "list", prefix, listPatience, func(ctx context.Context) error {
		found, err = g.backend.list(ctx, prefix)
		return err
	}); err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(o Object) bool { return check(keySyntax, o.Key) != nil }) // Those are someone else's.
	slices.SortFunc(found, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	return found, nil
}

func (g *guarded) Folders(ctx context.Context, prefix string) (names []string, err error) {
	if err := check(folderSyntax, prefix); err != nil {
		return nil, err
	}
	if err := g.call(ctx, "list", prefix, listPatience, func(ctx context.Context) error {
		names, err = g.backend.folders(ctx, prefix)
		return err
	}); err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return check(keySyntax, name) != nil })
	slices.Sort(names)
	return names, nil
}

func (g *guarded) Delete(ctx context.Context, key string) error {
	if err := check(keySyntax, key); err != nil {
		return err
	}
	return g.call(ctx, "delete", key, g.patience, func(ctx context.Context) error { return g.backend.delete(ctx, key) })
}
