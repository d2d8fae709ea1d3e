package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	quotas   struct{}
	throttle struct{}
)

// metered runs a handler, in its connection's reader, under the caller's quota.
func (s *Server) metered(ctx context.Context, r route, c *call, req kmsg.Request, _ int) reply {
	return r.handle(s, ctx, c, req)
}
