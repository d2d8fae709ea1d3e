package drill

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/chaos/internal/workload"
)

const (
	// steadyRate is the records a second of all drills but zone-loss.
	steadyRate = 2000
	// recoveryLimit is how long service, and then health, has to return after a fault.
	recoveryLimit = 60 * time.Second
	// stallLimit is how long a healthy deployment may acknowledge nothing.
	stallLimit = 20 * time.Second
)

// startLoad starts the clients, which are told only of east's brokers or of the gateways, and returns once every
// partition and the group are served.
func (r *run) startLoad(rate int) {
	load, err := workload.Start(r.ctx, workload.Config{
		Bootstrap: r.entrances(r.brokers(east)), Rate: rate, ClientDefaults: r.config.ClientDefaults, Impatient: !r.plan.bare,
		Settings: r.plan.settings(), Credentials: r.deployment.AsUser(),
	})
	r.must(err)
	r.load = load
	r.mu.Lock()
	r.report.loadBegan = time.Since(r.report.page.Began) - load.Now()
	r.mu.Unlock()
	way := "bootstrapped from " + east + " only"
	if r.config.Gateway {
		way = "through " + r.gateways.String()
	}
	r.step("producers and a consumer group are running at %d records a second, %s", rate, way)
	r.awaitService()
	r.expectGuarded()
}

// awaitAcks waits until that many more records have been acknowledged.
func (r *run) awaitAcks(more int) {
	for total := r.load.Acked() + more; r.load.Acked() < total; {
		acked := r.load.Acked()
		r.await(stallLimit, func() error {
			if r.load.Acked() == acked {
				return fmt.Errorf("nothing more was acknowledged than %d records", acked)
			}
			return nil
		})
	}
	r.step("%d records acknowledged", r.load.Acked())
}

// lacking says who has had no answer yet.
func lacking(recovery history.Recovery) error {
	switch {
	case len(recovery.Silent) > 0:
		return fmt.Errorf("no service: partitions %v acknowledged nothing new", recovery.Silent)
	case !recovery.Complete():
		return errors.New("no service: the group had no new commit acknowledged")
	}
	return nil
}

// awaitService waits until every partition and the group have had a new write acknowledged.
func (r *run) awaitService() { r.awaitServiceWithin(stallLimit) }

func (r *run) awaitServiceWithin(limit time.Duration) {
	since := r.load.Now()
	r.await(limit, func() error { return lacking(r.load.RecoveryAfter(since)) })
}

// awaitRecovery waits until the clients are served after the latest fault or repair, and reports how
// long that took if nothing has taken longer.
func (r *run) awaitRecovery() {
	m := r.latest
	var recovery history.Recovery
	// This also runs when the wait fails, and the report then says that service never returned.
	defer func() {
		produce, commit := recovery.Produced-m.began, recovery.Committed-m.began
		rto := milliseconds(max(produce, commit), recovery.Complete())
		if r.latest.timed = true; rto == nil || r.report.RTO == nil || *rto > *r.report.RTO {
			r.slowest, r.report.RTO, r.report.RTOFromRepair = r.latest, rto, m.repair
			r.report.ProduceRTO = milliseconds(produce, len(recovery.Silent) == 0)
			r.report.CommitRTO = milliseconds(commit, recovery.Committed > 0)
		}
	}()
	r.await(recoveryLimit, func() error {
		recovery = r.load.RecoveryAfter(m.done)
		return lacking(recovery)
	})
	produce, commit := recovery.Produced-m.began, recovery.Committed-m.began
	r.step("clients are served: every partition acknowledged after %d ms, and the group committed after %d ms", produce.Milliseconds(), commit.Milliseconds())
	if limit, rto := r.config.MaxRTO, max(produce, commit); limit > 0 && rto > limit {
		r.fail(fmt.Errorf("recovery took %d ms, which is over the limit of %v", rto.Milliseconds(), limit))
	}
}

func milliseconds(d time.Duration, known bool) *int64 {
	if !known {
		return nil
	}
	return new(d.Milliseconds())
}

// expectSilence waits that long, and requires that nothing sent since the latest fault or repair has
// been acknowledged, although records are waiting.
func (r *run) expectSilence(d time.Duration) {
	r.sleep(d)
	got, none := r.load.RecoveryAfter(r.latest.done), r.load.RecoveryAfter(r.load.Now()+time.Hour)
	switch answered := len(none.Silent) - len(got.Silent); {
	case answered > 0:
		r.must(fmt.Errorf("%d partitions acknowledged records at a time when none could be safe", answered))
	case got.Committed > 0:
		r.must(errors.New("the group had a commit acknowledged at a time when none could be safe"))
	case r.load.InFlight() == 0:
		r.must(errors.New("no record is waiting, so the silence proves nothing"))
	}
	r.step("for %v nothing new was acknowledged, and %d records are waiting", d, r.load.InFlight())
}

// expectFreshRead has a client with no past read all that was acknowledged so far.
func (r *run) expectFreshRead() {
	r.must(r.load.ReadsAfresh(r.ctx, r.deployment.Entrances().Addresses()))
	r.step("a fresh client read every acknowledged record")
}

// restore mends every fault, and requires service, the repair of all damage, and then full health.
func (r *run) restore() {
	if r.mend(); !r.latest.timed {
		r.awaitRecovery()
	}
	r.awaitBank()
	r.awaitRepairs()
	r.awaitHealth()
}
