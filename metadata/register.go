package metadata

import (
	"context"
	"reflect"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// Register starts a broker's session, and records what its disk has lost. The view shows the
// session on return.
func (s *Store) Register(ctx context.Context, id stream.BrokerID, disk stream.DiskID, damaged []stream.Partition) (stream.Session, error) {
	var tried decide.Broker
	for {
		v := s.View()
		seen := v.Broker(id)
		seen.Live = true // A controller may have had its say already.
		if tried.Session != 0 && reflect.DeepEqual(seen, tried) {
			return tried.Session, nil
		}
		var w decide.Write
		w, tried = decide.Register(v.View, id, disk, damaged)
		if err := s.Apply(ctx, w); err != nil && ctx.Err() == nil {
			s.logger.Warn("cannot register yet", "error", err)
		}
		if !Pause(ctx, v, RetryAfter) {
			return 0, ctx.Err()
		}
	}
}

// Elect makes a controller the elected one, whichever is now.
func (s *Store) Elect(ctx context.Context, controller string) error {
	return s.update(ctx, func(v *View) (decide.Write, error) { return decide.TakeOver(v.View, controller), nil })
}
