package failover

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/mirror"
)

// Translate says where a consumer's position is in the present term. It needs a quorum of etcd, for
// without one the present term is not known.
func (c *Client) Translate(ctx context.Context, p mirror.Position) (mirror.Translation, error) {
	if err := c.store.Refresh(ctx); err != nil {
		return mirror.Translation{}, termUnknown(err)
	}
	return mirror.Translate(ctx, c.topology, c.store.View(), p)
}

func termUnknown(err error) error {
	return fmt.Errorf("the present term is not known: %w; see holdfast runbook etcd-quorum-loss", err)
}
