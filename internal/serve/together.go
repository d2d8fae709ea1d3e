package serve

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
)

// Together runs a server's parts until all have returned. The first to fail stops the others, and
// its error is the result. A part that merely reports the end of ctx has not failed.
func Together(ctx context.Context, parts ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, part := range parts {
		group.Go(func() error {
			if err := part(ctx); !errors.Is(err, ctx.Err()) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
