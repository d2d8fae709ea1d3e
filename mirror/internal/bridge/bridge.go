// Package bridge carries a group's committed log from the active cluster to a standby, and the
// standby's acks back. A worker keeps a bridge between each active broker and each of its own region.
//
// A bridge holds no state and changes no byte: each active leader spreads its partitions over the
// workers whose bridges are open, and the standby's leader checks the term, the order and every CRC.
// So a worker may die, freeze or wake at any moment, and acks only pause until another takes over.
package bridge

import (
	"context"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// bridge joins one active broker to one of the standby's. Each pair has its own, so that a broker
// that stalls holds up only its own partitions.
type bridge struct {
	as                   *trust.Identity
	worker, cluster, era string
	source, sink         regions.Broker
	meter                *Meter
}

func (b bridge) keep(ctx context.Context, logger *slog.Logger) {
	defer b.meter.breakers.Delete(b.ends())
	link.Keep(ctx, logger, func() error {
		b.meter.breakers.Store(b.ends(), breakerHalfOpen)
		defer b.meter.breakers.Store(b.ends(), breakerOpen)
		return b.run(ctx)
	})
}

func (b bridge) ends() ends { return ends{b.source.Name, b.sink.Name} }

// run opens both links and relays until either breaks. It then closes both, which is how each
// broker learns that the other is gone.
func (b bridge) run(ctx context.Context) error {
	// The sink comes first: once the source has a link, it routes partitions onto it.
	sink, err := b.dial(ctx, b.sink, link.Source, b.source)
	if err != nil {
		return err
	}
	defer sink.Close()
	source, err := b.dial(ctx, b.source, link.Sink, b.sink)
	if err != nil {
		return err
	}
	defer source.Close()
	b.meter.breakers.Store(b.ends(), breakerClosed)

	both, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { source.Close(); sink.Close() })()
	both.Go(func() error { return source.Relay(sink, func(bytes int) { b.meter.shipped.Add(float64(bytes)) }) })
	both.Go(func() error { return sink.Relay(source, func(int) {}) })
	return both.Wait()
}

func (b bridge) dial(ctx context.Context, to regions.Broker, role link.Role, speakingFor regions.Broker) (*link.Conn, error) {
	return link.Dial(ctx, b.as, to.Link, link.Hello{
		Cluster: b.cluster, Era: b.era, From: b.worker, To: to.Name, Role: role, Broker: stream.BrokerID(speakingFor.ID),
	})
}
