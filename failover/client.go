package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Client looks at a cluster group from outside. It asks etcd and the servers themselves, so it
// works whichever controllers are down. With a certificate that is no member's it reads etcd through any
// controller or broker, and writes through a controller.
type Client struct {
	topology *regions.Topology
	store    *metadata.Store
	// running is set in a controller, whose store is kept current anyway.
	running bool
}

// NewClient connects on first use.
func NewClient(t *regions.Topology) (*Client, error) {
	store, err := metadata.Open(t, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	return &Client{topology: t, store: store}, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.store.Close() }

// HandOver makes the named controller the elected one. If that is down, another takes over again.
func (c *Client) HandOver(ctx context.Context, controller string) error {
	if _, err := c.topology.Controller(controller); err != nil {
		return err
	}
	if err := c.store.Refresh(ctx); err != nil {
		return err
	}
	return c.watching(ctx, func(ctx context.Context) error { return c.store.Elect(ctx, controller) })
}

// current reads the state of a founded group, with a quorum's confirmation.
func (c *Client) current(ctx context.Context) (*metadata.View, error) {
	if err := c.store.Refresh(ctx); errors.Is(err, metadata.ErrUnavailable) {
		return nil, fmt.Errorf("%w; see holdfast runbook etcd-quorum-loss", err)
	} else if err != nil {
		return nil, err
	}
	v := c.store.View()
	if v.Term() == 0 {
		return nil, errNotFounded
	}
	return v, nil
}

// watching keeps the view current while work runs, which a write needs.
func (c *Client) watching(ctx context.Context, work func(context.Context) error) (err error) {
	if c.running {
		return work(ctx)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watchErr := serve.Together(ctx, c.store.Run, func(ctx context.Context) error {
		defer stop()
		err = work(ctx)
		return nil
	})
	return cmp.Or(watchErr, err)
}
