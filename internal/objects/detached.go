package objects

import (
	"context"
	"io"
)

// maxDetached bounds the threads that a share which hangs can hold.
const maxDetached = 64

// detached gives time limits a hold on a backend whose calls cannot be interrupted, by leaving those behind.
type detached struct {
	backend backend
	slots   chan struct{}
}

func detach(b backend) detached { return detached{b, make(chan struct{}, maxDetached)} }

func apart[T any](ctx context.Context, d detached, do func() (T, error)) (none T, _ error) {
	select {
	case d.slots <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	var value T
	done := make(chan error, 1)
	go func() {
		defer func() { <-d.slots }()
		err := ctx.Err()
		if err == nil {
			value, err = do()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (d detached) put(ctx context.Context, key string, r io.Reader, size int64) error {
	_, err := apart(ctx, d, func() (any, error) { return nil, d.backend.put(ctx, key, r, size) })
	return err
}

// get reads into a buffer of its own, since a call that is left behind must not write to the caller's.
func (d detached) get(ctx context.Context, key string, offset int64, p []byte) error {
	own, err := apart(ctx, d, func() ([]byte, error) {
		own := make([]byte, len(p))
		return own, d.backend.get(ctx, key, offset, own)
	})
	copy(p, own)
	return err
}

func (d detached) list(ctx context.Context, prefix string) ([]Object, error) {
	return apart(ctx, d, func() ([]Object, error) { return d.backend.list(ctx, prefix) })
}

func (d detached) folders(ctx context.Context, prefix string) ([]string, error) {
	return apart(ctx, d, func() ([]string, error) { return d.backend.folders(ctx, prefix) })
}

func (d detached) delete(ctx context.Context, key string) error {
	_, err := apart(ctx, d, func() (any, error) { return nil, d.backend.delete(ctx, key) })
	return err
}
