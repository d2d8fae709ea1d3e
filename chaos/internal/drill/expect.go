package drill

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
)

// statusLimit is how long the status has to agree with what the clients saw.
const statusLimit = 10 * time.Second

func (r *run) awaitHealth() failover.Status {
	return r.awaitStatus(recoveryLimit, deploy.Healthy)
}

// awaitRegion waits until the status says something of a region.
func (r *run) awaitRegion(name, what string, is func(failover.RegionStatus) bool) {
	r.awaitStatus(recoveryLimit, func(s failover.Status) error {
		i := slices.IndexFunc(s.Regions, func(region failover.RegionStatus) bool { return region.Name == name })
		if i < 0 || !is(s.Regions[i]) {
			return fmt.Errorf("it is not so that %s %s: %+v", name, what, s.Regions)
		}
		return nil
	})
	r.step("%s %s", name, what)
}

// awaitDropped does not wait for every partition: an idle one has no ack to give, and may stay in sync.
func (r *run) awaitDropped(standby string) {
	r.awaitRegion(standby, "has been dropped", func(s failover.RegionStatus) bool { return s.OutOfSync > 0 })
}

func (r *run) awaitReadmitted(standby string) {
	r.awaitRegion(standby, "is in sync again", func(s failover.RegionStatus) bool { return s.OutOfSync == 0 })
}

// awaitShortHanded waits until a region goes on without one of its replicas.
func (r *run) awaitShortHanded(region string) {
	r.awaitRegion(region, "has a leader for every partition, and is short of a replica", func(s failover.RegionStatus) bool {
		return s.UnderReplicated > 0 && s.Leaderless == 0
	})
}

// expectReign requires the active region and the term that the script expects. Terms only rise, so
// this also shows that there was no other promotion.
func (r *run) expectReign() {
	s := r.awaitStatus(statusLimit, func(failover.Status) error { return nil })
	if have := (reign{s.Active, s.Term}); have != r.reign {
		r.must(fmt.Errorf("%s should be active in term %d, but %s is in term %d", r.reign.active, r.reign.term, have.active, have.term))
	}
	r.step("%s is active in term %d", s.Active, s.Term)
}

// expectFailover requires service, from the other region and in the next term.
func (r *run) expectFailover() { r.expectFailoverAmong(otherRegion(r.reign.active)) }

// expectFailoverAmong leaves the choice between standbys to the controller.
func (r *run) expectFailoverAmong(standbys ...string) {
	r.awaitRecovery()
	r.reign = reign{standbys[0], r.reign.term + 1}
	if s := r.awaitStatus(statusLimit, func(failover.Status) error { return nil }); slices.Contains(standbys, s.Active) {
		r.reign.active = s.Active
	}
	r.expectReign()
}

// expectNeverDropped requires that the standby has been in sync all along. A drop can be too short
// for any status to show, but whoever writes one logs it.
func (r *run) expectNeverDropped() {
	r.mu.Lock()
	seen := r.wasOutOfSync
	r.mu.Unlock()
	if n := r.logged(r.servers, decide.EventDropped); seen || n > 0 {
		r.must(fmt.Errorf("the standby should have stayed in sync, but was dropped; the logs say %q %d times", decide.EventDropped, n))
	}
	r.step("the standby was never dropped")
}

// logged counts the lines of the processes' logs that contain the text.
func (r *run) logged(ps deploy.Processes, text string) (lines int) {
	for _, p := range ps {
		n, err := p.Logged(text)
		r.must(err)
		lines += n
	}
	return lines
}

func (r *run) awaitLogged(ps deploy.Processes, text string) {
	r.await(stallLimit, func() error {
		if r.logged(ps, text) == 0 {
			return fmt.Errorf("none of %v has logged %q", ps, text)
		}
		return nil
	})
}

func (r *run) awaitEnded(ps deploy.Processes) {
	r.await(stallLimit, func() error {
		if left := ps.Running(); len(left) > 0 {
			return fmt.Errorf("%v should have ended", left)
		}
		return nil
	})
}

// expectEqualReplicas needs the clients stopped. Their last writes may still be on the way.
func (r *run) expectEqualReplicas() {
	r.await(statusLimit, func() error { return r.deployment.CompareReplicas(r.compacted...) })
	r.step("every replica in every region holds the same bytes or, if it is compacted, the same latest values")
	if r.bank != nil {
		r.expectVerified()
	}
}

// findCompacted notes the topics whose replicas may come to differ in their bytes.
func (r *run) findCompacted() {
	r.await(statusLimit, func() (err error) {
		r.compacted, err = workload.Compacted(r.ctx, r.servers.With(deploy.Broker).Addresses(), r.deployment.AsUser()...)
		return err
	})
}

// chooseLeaders picks an etcd member and a controller as the configuration asks.
func (r *run) chooseLeaders(zone string) deploy.Leaders {
	// The draw is made either way, so that naming the placement that a seed chose changes nothing else.
	r.report.Leaders = pick(r.rng, []Placement{InZone, Elsewhere})
	if r.config.Leaders != Random {
		r.report.Leaders = r.config.Leaders
	}
	candidates := r.servers.In(zone)
	if r.report.Leaders == Elsewhere {
		candidates = r.servers.Outside(zone)
	}
	return deploy.Leaders{Etcd: pick(r.rng, candidates.With(deploy.Etcd)).Name, Controller: pick(r.rng, candidates.With(deploy.Controller)).Name}
}

// confirmLeaders is the last look before a fault. It moves each leadership where it is wanted, and
// requires the protection that the promises depend on.
func (r *run) confirmLeaders(want deploy.Leaders) {
	r.must(r.deployment.PlaceLeaders(r.ctx, want))
	r.awaitStatus(statusLimit, func(s failover.Status) error {
		if have := deploy.LeadersOf(s); have != want || !s.Protected {
			return fmt.Errorf("not ready for the fault: protected is %t, and the leaders are %+v", s.Protected, have)
		}
		return nil
	})
	r.report.EtcdLeader, r.report.Controller = want.Etcd, want.Controller
	r.step("confirmed: protected, etcd's leader is %s, and %s is elected (%s)", want.Etcd, want.Controller, r.report.Leaders)
}

// expectNoEtcd requires that etcd cannot be read.
func (r *run) expectNoEtcd() {
	if _, err := r.status(r.ctx); err == nil {
		r.must(errors.New("etcd still answers"))
	}
	r.step("etcd does not answer")
}
