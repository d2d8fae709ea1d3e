package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/failover"
)

const (
	// recoveryLimit is how long service has to return after a fault.
	recoveryLimit = 60 * time.Second
	// stallLimit is how long a healthy deployment may acknowledge nothing.
	stallLimit = 20 * time.Second
	// statusLimit is how long the status has to agree with what the clients saw.
	statusLimit = 5 * time.Second

	clientPoll = 10 * time.Millisecond
)

// startLoad starts the clients, which are told only of one zone's brokers, and returns once every
// partition and the group are served.
func (r *run) startLoad(ctx context.Context, zone string, rate int) (err error) {
	r.load, err = workload.Start(ctx, workload.Config{
		Bootstrap:      r.deployment.Processes.In(zone).With(deploy.Broker).Addresses(),
		Rate:           rate,
		ClientDefaults: r.config.ClientDefaults,
	})
	if err != nil {
		return err
	}
	r.step("producers and a consumer group are running at %d records a second, bootstrapped from %s only", rate, zone)
	_, err = r.awaitService(ctx, 0, stallLimit)
	return err
}

// awaitAcks waits until that many records have been acknowledged in all.
func (r *run) awaitAcks(ctx context.Context, total int) error {
	acked, since := r.load.Acked(), time.Now()
	for acked < total {
		if err := sleep(ctx, clientPoll); err != nil {
			return err
		}
		if n := r.load.Acked(); n > acked {
			acked, since = n, time.Now()
		} else if time.Since(since) > stallLimit {
			return fmt.Errorf("nothing was acknowledged for %v, after %d records", stallLimit, acked)
		}
	}
	r.step("%d records acknowledged", acked)
	return nil
}

// chooseLeaders picks an etcd member and a controller as the configuration asks.
func (r *run) chooseLeaders(zone string) deploy.Leaders {
	r.report.Leaders = r.config.Leaders
	if r.report.Leaders == Random {
		r.report.Leaders = pick([]Placement{InZone, Elsewhere})
	}
	candidates := r.deployment.Processes.In(zone)
	if r.report.Leaders == Elsewhere {
		candidates = r.deployment.Processes.Outside(zone)
	}
	return deploy.Leaders{Etcd: pick(candidates.With(deploy.Etcd)).Name, Controller: pick(candidates.With(deploy.Controller)).Name}
}

func pick[S ~[]E, E any](from S) E { return from[rand.IntN(len(from))] }

// confirmLeaders is the last look before a fault. It moves a leadership back if it has strayed, and
// requires the protection that the promises depend on.
func (r *run) confirmLeaders(ctx context.Context, want deploy.Leaders) error {
	if err := r.deployment.PlaceLeaders(ctx, want); err != nil {
		return err
	}
	_, err := r.deployment.Await(ctx, statusLimit, func(s failover.Status) error {
		if have := deploy.LeadersOf(s); have != want || !s.Protected {
			return fmt.Errorf("not ready for the fault: protected is %t, and the leaders are %+v", s.Protected, have)
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.report.EtcdLeader, r.report.Controller = want.Etcd, want.Controller
	r.step("confirmed: protected, etcd's leader is %s, and %s is elected (%s)", want.Etcd, want.Controller, r.report.Leaders)
	return nil
}

// lagStandby freezes one of a standby's mirror workers, and returns it. Its partitions fall behind, as
// they would over a real distance, so what they have in flight dies with the active cluster. The other
// worker's are shipped with their acks held up behind those, so their retries must be recognised.
func (r *run) lagStandby(ctx context.Context, zone string) (deploy.Processes, error) {
	if r.config.StandbyLag == 0 {
		return nil, nil
	}
	worker := deploy.Processes{pick(r.deployment.Processes.In(zone).With(deploy.Mirror))}
	if err := worker.Freeze(); err != nil {
		return nil, err
	}
	r.step("froze %v, so that %s is %v behind on its partitions", worker, zone, r.config.StandbyLag)
	return worker, sleep(ctx, r.config.StandbyLag)
}

// inject does something to the deployment while writes are in flight, and notes when.
func (r *run) inject(ctx context.Context, failure func() error) error {
	for r.load.InFlight() == 0 {
		if err := sleep(ctx, time.Millisecond); err != nil {
			return err
		}
	}
	began := r.load.Now()
	err := failure()
	r.fault = &fault{began: began, done: r.load.Now()}
	return err
}

// awaitRecovery waits until the clients are served after the latest fault, and reports how long it took.
func (r *run) awaitRecovery(ctx context.Context) error {
	recovery, err := r.awaitService(ctx, r.fault.done, recoveryLimit)
	produce, commit := recovery.Produced-r.fault.began, recovery.Committed-r.fault.began
	rto := max(produce, commit)
	r.report.ProduceRTO = milliseconds(produce, len(recovery.Silent) == 0)
	r.report.CommitRTO = milliseconds(commit, recovery.Committed > 0)
	r.report.RTO = milliseconds(rto, recovery.Complete())
	if err != nil {
		return err
	}
	r.step("service is back: every partition acknowledged after %d ms, and the group committed after %d ms", produce.Milliseconds(), commit.Milliseconds())
	if limit := r.config.MaxRTO; limit > 0 && rto > limit {
		r.fail(fmt.Errorf("recovery took %d ms, which is over the limit of %v", rto.Milliseconds(), limit))
	}
	return nil
}

func milliseconds(d time.Duration, known bool) *int64 {
	if !known {
		return nil
	}
	return new(d.Milliseconds())
}

func (r *run) awaitService(ctx context.Context, since, limit time.Duration) (history.Recovery, error) {
	for {
		recovery := r.load.RecoveryAfter(since)
		switch overdue := r.load.Now()-since > limit; {
		case recovery.Complete():
			return recovery, nil
		case overdue && len(recovery.Silent) > 0:
			return recovery, fmt.Errorf("no service within %v: partitions %v acknowledged nothing new", limit, recovery.Silent)
		case overdue:
			return recovery, fmt.Errorf("no service within %v: the group had no new commit acknowledged", limit)
		}
		if err := sleep(ctx, clientPoll); err != nil {
			return recovery, err
		}
	}
}

// expectActive fails the drill unless that region is active in that term.
func (r *run) expectActive(ctx context.Context, region string, term int) {
	status, err := r.deployment.Await(ctx, statusLimit, func(s failover.Status) error {
		if s.Active != region || s.Term != term {
			return fmt.Errorf("%s is active in term %d", s.Active, s.Term)
		}
		return nil
	})
	r.report.Active, r.report.Term = status.Active, status.Term
	if err != nil {
		r.fail(fmt.Errorf("%s should be active in term %d, but %w", region, term, err))
		return
	}
	r.step("%s is active in term %d", region, term)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
