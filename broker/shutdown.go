package broker

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
)

const (
	// A shutdown gives up its duties for at most shutdownLimit. It ends sooner if none has gone for
	// shutdownStall, which outlasts a leader's wait for its acks, or if etcd is silent for etcdPatience.
	shutdownLimit = 10 * time.Second
	shutdownStall = 3 * time.Second
	etcdPatience  = time.Second
	shutdownPoll  = 25 * time.Millisecond
)

var errStalled = errors.New("the other brokers or the standby do not answer")

// shutDown spares clients the errors of a crash. Nothing else depends on it, so it may be cut short.
func (b *broker) shutDown(ctx context.Context) {
	s := b.serving.Load()
	if s == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, shutdownLimit)
	defer cancel()
	b.Logger.Info("shutting down: handing over")
	if err := b.handOver(ctx, s); err != nil {
		b.Logger.Warn("stopping without a full handover; the controller elects the rest", "reason", err)
	}
	s.server.Drain(ctx, 0)
}

// handOver says in etcd that the broker is leaving, and waits for the leaders to act on that: its own
// give way, and the others take it out of their ISRs.
func (b *broker) handOver(ctx context.Context, s *session) error {
	fewest, progressed := math.MaxInt, time.Now()
	for {
		v := b.metadata.View()
		w, due := decide.Leave(v.View, s.self)
		left := decide.Duties(v.View, b.self.Region, s.self) + s.replicas.Unfinished()
		switch {
		case !due && left == 0:
			return nil
		case left < fewest:
			fewest, progressed = left, time.Now()
		case time.Since(progressed) > shutdownStall:
			return errStalled
		}
		// Once it is not due the write is empty, and only finds out whether etcd is there.
		patient, cancel := context.WithTimeout(ctx, etcdPatience)
		err := b.metadata.Apply(patient, w)
		if cancel(); err != nil {
			return err
		}
		time.Sleep(shutdownPoll)
	}
}
