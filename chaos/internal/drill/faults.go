package drill

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/page"
	"github.com/holdfast/holdfast/internal/failpoint"
)

// Fault is a kind of thing that a drill does to a deployment.
type Fault string

const (
	faultKill        Fault = "kill"
	faultGatewayKill Fault = "gateway_kill"
	faultStop        Fault = "stop"
	faultFreeze      Fault = "freeze"
	faultWipe        Fault = "wipe"
	faultPowerLoss   Fault = "power_loss"
	faultEtcdOutage  Fault = "etcd_outage"
	faultCrashPoint  Fault = "controller_crash"
	faultDiskFull    Fault = "disk_full"
	faultFailedSync  Fault = "failed_fsync"
	faultFlippedByte Fault = "flipped_byte"
	faultTornTail    Fault = "torn_tail"
	faultStoreStop   Fault = "store_stop"
	faultWANDrop     Fault = "wan_drop"
	faultWANReset    Fault = "wan_reset"
	faultWANThrottle Fault = "wan_throttle"
	faultWANDelay    Fault = "wan_delay"
	faultIsolation   Fault = "isolation"
)

// harm is what the faults have done that is yet to be undone.
type harm struct {
	// mayEnd holds the processes that were ended, or armed to end.
	mayEnd  map[*deploy.Process]bool
	frozen  deploy.Processes
	full    deploy.Processes
	failing deploy.Processes
	links   map[route]deploy.Link
	// wounds are for the deployment itself to repair.
	wounds []wound
}

func noHarm() harm {
	return harm{mayEnd: map[*deploy.Process]bool{}, links: map[route]deploy.Link{}}
}

func without(ps, others deploy.Processes) deploy.Processes {
	return ps.Where(func(p *deploy.Process) bool { return !slices.Contains(others, p) })
}

// unharmed selects the processes that no fault has ended, armed to end, or frozen.
func (r *run) unharmed(ps deploy.Processes) deploy.Processes {
	return without(ps, r.harm.frozen).Where(func(p *deploy.Process) bool { return !r.harm.mayEnd[p] })
}

// inject does something to the deployment while writes are in flight, and notes what and when.
func (r *run) inject(kind Fault, do func() error, format string, args ...any) {
	r.await(stallLimit, func() error {
		if r.load.InFlight() == 0 {
			return errors.New("no write is in flight")
		}
		return nil
	})
	began := r.load.Now()
	r.must(do())
	r.latest = moment{began: began, done: r.load.Now()}
	r.count(kind, began, fmt.Sprintf(format, args...))
}

func (r *run) count(kind Fault, at time.Duration, text string) {
	r.report.Faults++
	r.report.FaultsByKind[kind]++
	r.mark(page.Mark{At: at, Kind: page.Fault, Text: text})
}

// repair undoes something, and notes what and when.
func (r *run) repair(do func() error, format string, args ...any) {
	began := r.load.Now()
	r.must(do())
	r.latest = moment{began: began, done: r.load.Now(), repair: true}
	r.mark(page.Mark{At: began, Kind: page.Repair, Text: fmt.Sprintf(format, args...)})
}

// name says in a few words which processes these are.
func (r *run) name(ps deploy.Processes) string {
	others := without(r.servers, ps)
	if len(others) == 0 {
		return fmt.Sprintf("all %d processes", len(ps))
	}
	var names []string
	for _, p := range slices.Concat(r.servers, r.gateways) {
		name := p.Name
		if zone := r.servers.In(p.Zone); p.Role != deploy.Gateway && len(zone) > 2 && len(others.In(p.Zone)) == 0 {
			name = fmt.Sprintf("all %d processes in %s", len(zone), p.Zone)
		}
		if slices.Contains(ps, p) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

func (r *run) letEnd(ps deploy.Processes) {
	for _, p := range ps {
		r.harm.mayEnd[p] = true
	}
}

// end wraps a fault that ends the processes.
func (r *run) end(ps deploy.Processes, how func() error) func() error {
	return func() error {
		r.letEnd(ps)
		return how()
	}
}

func (r *run) kill(ps deploy.Processes) { r.killAs(faultKill, ps) }

// killAs, like the other faults that random overlaps, neither does nor counts what would change nothing.
func (r *run) killAs(kind Fault, ps deploy.Processes) {
	if ps = ps.Running(); len(ps) == 0 {
		return
	}
	r.inject(kind, r.end(ps, ps.Kill), "killed %s with SIGKILL", r.name(ps))
}

func (r *run) stopCleanly(ps deploy.Processes) {
	r.inject(faultStop, r.end(ps, ps.StopCleanly), "stopped %s with SIGTERM, and it exited cleanly", r.name(ps))
}

// stop takes any exit status: a process that has only just started does not handle signals yet.
func (r *run) stop(ps deploy.Processes) {
	if ps = ps.Running(); len(ps) == 0 {
		return
	}
	r.inject(faultStop, r.end(ps, ps.Stop), "stopped %s with SIGTERM", r.name(ps))
}

func (r *run) wipe(ps deploy.Processes) {
	r.inject(faultWipe, r.end(ps, ps.Kill), "killed %s with SIGKILL, and deleted the data", r.name(ps))
	r.must(ps.Wipe())
}

func (r *run) freeze(ps deploy.Processes) { r.freezeAs(faultFreeze, ps) }

func (r *run) freezeAs(kind Fault, ps deploy.Processes) {
	if ps = without(ps.Running(), r.harm.frozen); len(ps) == 0 {
		return
	}
	r.harm.frozen = append(r.harm.frozen, ps...)
	r.inject(kind, ps.Freeze, "froze %s with SIGSTOP", r.name(ps))
}

// breakEtcd kills or freezes two members of etcd, or all three.
func (r *run) breakEtcd() {
	members := shuffled(r.rng, r.servers.With(deploy.Etcd))[r.rng.IntN(2):]
	if r.rng.IntN(2) == 0 {
		r.killAs(faultEtcdOutage, members)
	} else {
		r.freezeAs(faultEtcdOutage, members)
	}
}

func each(ps deploy.Processes, do func(*deploy.Process, string) error, point string) error {
	var errs []error
	for _, p := range ps {
		errs = append(errs, do(p, point))
	}
	return errors.Join(errs...)
}

func arm(ps deploy.Processes, point string) error { return each(ps, (*deploy.Process).Arm, point) }
func disarm(ps deploy.Processes, point string) error {
	return each(ps, (*deploy.Process).Disarm, point)
}

func (r *run) fillDisks(brokers deploy.Processes) {
	if brokers = without(r.unharmed(brokers), r.harm.full); len(brokers) == 0 {
		return
	}
	r.harm.full = append(r.harm.full, brokers...)
	r.inject(faultDiskFull, func() error { return arm(brokers, failpoint.DiskFull) }, "filled the disk of %v", brokers)
}

func (r *run) failSyncs(brokers deploy.Processes) {
	if brokers = r.unharmed(brokers); len(brokers) == 0 {
		return
	}
	r.harm.failing = append(r.harm.failing, brokers...)
	r.inject(faultFailedSync, r.end(brokers, func() error { return arm(brokers, failpoint.SyncFails) }), "made every fsync fail on %v", brokers)
}

// route is one direction between two sites.
type route struct{ from, to string }

func bothWays(a, b string) []route { return []route{{a, b}, {b, a}} }

// someWays picks one direction between two sites, or both.
func (r *run) someWays(a, b string) []route {
	both := bothWays(a, b)
	return pick(r.rng, [][]route{both[:1], both[1:], both})
}

// worse adds one trouble to another, so that a later fault never undoes an earlier one.
func worse(a, b deploy.Link) deploy.Link {
	rate := min(a.BytesPerSecond, b.BytesPerSecond)
	if rate == 0 {
		rate = max(a.BytesPerSecond, b.BytesPerSecond)
	}
	return deploy.Link{Drop: a.Drop || b.Drop, Reset: a.Reset || b.Reset, BytesPerSecond: rate, ExtraDelay: max(a.ExtraDelay, b.ExtraDelay)}
}

// worsened selects the routes that still carry traffic, and that the link would make worse.
func (h harm) worsened(link deploy.Link, routes []route) []route {
	return slices.DeleteFunc(slices.Clone(routes), func(way route) bool {
		old := h.links[way]
		return old.Drop || old.Reset || h.links[route{way.to, way.from}].Reset || worse(old, link) == old
	})
}

func (r *run) impair(link deploy.Link, routes []route) {
	if routes = r.harm.worsened(link, routes); len(routes) == 0 {
		return
	}
	kind, what := faultWANDelay, fmt.Sprintf("delaying traffic by %v", link.ExtraDelay)
	switch {
	case link.Drop:
		kind, what = faultWANDrop, "silently dropping traffic"
	case link.Reset:
		kind, what = faultWANReset, "resetting connections"
	case link.BytesPerSecond > 0:
		kind, what = faultWANThrottle, fmt.Sprintf("throttling traffic to %d bytes a second", link.BytesPerSecond)
	}
	where := fmt.Sprintf("from %s to %s", routes[0].from, routes[0].to)
	if len(routes) > 1 {
		where = fmt.Sprintf("between %s and %s", routes[0].from, routes[0].to)
	}
	r.inject(kind, func() error { return r.setLinks(link, routes) }, "the WAN is %s %s", what, where)
}

// isolate drops all traffic between a site and the others. Clients still reach it.
func (r *run) isolate(site string) {
	var routes []route
	for _, other := range []string{east, west, witness} {
		if other != site {
			routes = append(routes, bothWays(site, other)...)
		}
	}
	drop := deploy.Link{Drop: true}
	if len(r.harm.worsened(drop, routes)) == 0 {
		return
	}
	r.inject(faultIsolation, func() error { return r.setLinks(drop, routes) }, "cut %s off from the other sites", site)
}

func (r *run) setLinks(link deploy.Link, routes []route) error {
	for _, way := range routes {
		r.harm.links[way] = worse(r.harm.links[way], link)
		if err := r.deployment.Impair(r.ctx, way.from, way.to, r.harm.links[way]); err != nil {
			return err
		}
	}
	return nil
}

// start starts processes that were ended, and waits for nothing.
func (r *run) start(ps deploy.Processes) {
	r.repair(func() error { return r.deployment.Spawn(ps) }, "started %s", r.name(ps))
	for _, p := range ps {
		delete(r.harm.mayEnd, p)
	}
}

// mend undoes every fault, and waits for nothing.
func (r *run) mend() {
	h := r.harm
	down := slices.Concat(r.servers, r.gateways).Where(func(p *deploy.Process) bool { return h.mayEnd[p] })
	h.frozen = without(h.frozen, down)
	var done []string
	if len(h.links) > 0 {
		done = append(done, "mended the WAN")
	}
	if len(h.full) > 0 {
		done = append(done, "freed space on "+r.name(h.full))
	}
	if len(h.frozen) > 0 {
		done = append(done, "woke "+r.name(h.frozen))
	}
	if len(down) > 0 {
		done = append(done, "started "+r.name(down))
	}
	if len(done) == 0 {
		return
	}
	r.repair(func() (err error) {
		if len(h.links) > 0 {
			err = r.deployment.Heal(r.ctx)
		}
		// A process that was armed to end and has not may be about to, so it is ended for certain.
		return errors.Join(err, down.Kill(), disarm(h.failing, failpoint.SyncFails), disarm(h.full, failpoint.DiskFull),
			h.frozen.Thaw(), r.deployment.Spawn(down))
	}, "%s", strings.Join(done, "; "))
	r.harm = noHarm()
	r.harm.wounds = h.wounds
}
