package failover

import (
	"context"
	"log/slog"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Client looks at a cluster group from outside. It asks etcd and the servers themselves, so it
// works whichever controllers are down.
type Client struct {
	topology *regions.Topology
	store    *metadata.Store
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
	watching, stop := context.WithCancel(ctx)
	var err error
	watchErr := serve.Together(watching, c.store.Run, func(ctx context.Context) error {
		defer stop()
		err = c.store.Elect(ctx, controller)
		return nil
	})
	if watchErr != nil {
		return watchErr
	}
	return err
}
