package drill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/chaos/internal/page"
	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/stream"
)

// The sites of a drill's deployment. East is active at first, and only some drills have south.
const east, west, south, witness = "east", "west", "south", "witness"

const (
	// A wait looks again after a tenth of the time that it has taken so far, within these bounds.
	minPoll, maxPoll = 5 * time.Millisecond, 500 * time.Millisecond
	// statusPause spares the servers, every one of which a status asks.
	statusPause   = 50 * time.Millisecond
	watchInterval = 500 * time.Millisecond
)

// run is one performance of a script. Its methods are the steps that scripts are made of. As in a
// test, a step that cannot be done fails the drill and ends the script.
type run struct {
	ctx        context.Context
	config     Config
	plan       plan
	rng        *rand.Rand
	deployment *deploy.Deployment
	// configFile is what the commands are given.
	configFile string
	// guest is nil until a secure deployment has that user.
	guest *auth.Login
	// pair is nil unless the clusters are one.
	pair *pairRun
	// servers is every process but the WAN and the gateways. Those stand beside the clients, and so outlive their site.
	servers, gateways deploy.Processes
	// stores has each region's, if the plan asks for them.
	stores map[string]storeServer
	// load is nil until the clients start, and history until they have stopped.
	load    *workload.Workload
	history *history.History
	// bank and books are the same for the transactional clients, which only one script has.
	bank  *workload.Bank
	books *history.Bank
	// compacted lists the topics that compaction may rewrite while the drill runs.
	compacted []stream.TopicID
	// review, if a script sets it, amends the checker's verdict with what only the script knows.
	review func(history.Verdict) history.Verdict
	// reign is who the script expects to be active.
	reign reign
	harm  harm
	// latest is the last fault or repair, and slowest the one that took longest to recover from.
	latest, slowest moment

	// mu guards what the watcher touches too.
	mu     sync.Mutex
	report Report
	// wasOutOfSync is whether any status has shown an exception.
	wasOutOfSync bool
	// uninterrupted counts the failures from before any interrupt. Later ones may be its doing.
	uninterrupted int
}

type reign struct {
	active string
	term   int
}

// moment is when something was done to the deployment, on the history's clock. Recovery is timed
// from began, and only what was sent after done counts towards it.
type moment struct {
	began, done time.Duration
	// timed is set once the recovery from it is known.
	timed bool
	// repair tells a repair from a fault.
	repair bool
}

func newRun(ctx context.Context, c Config, p plan) *run {
	return &run{
		ctx: ctx, config: c, plan: p, rng: seeded(c.Seed), reign: reign{east, 1},
		harm: noHarm(),
		report: Report{
			Drill: c.Name, Seed: c.Seed, RTT: c.RTT.Milliseconds(), ClientDefaults: c.ClientDefaults, Secure: c.Secure, Gateway: c.Gateway,
			Failures: []string{}, FaultsByKind: map[Fault]int{},
			page: page.Page{Description: p.Description, Began: time.Now(), RTT: c.RTT, Secure: c.Secure, Gateway: c.Gateway},
		},
	}
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func pick[S ~[]E, E any](rng *rand.Rand, from S) E { return from[rng.IntN(len(from))] }

func shuffled[S ~[]E, E any](rng *rand.Rand, from S) S {
	out := make(S, len(from))
	for i, j := range rng.Perm(len(from)) {
		out[i] = from[j]
	}
	return out
}

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(rng.Int64N(int64(most-least)))).Round(time.Millisecond)
}

func otherRegion(region string) string {
	if region == east {
		return west
	}
	return east
}

func (r *run) brokers(region string) deploy.Processes {
	return r.servers.InRegion(region).With(deploy.Broker)
}

// one picks a process.
func (r *run) one(from deploy.Processes) deploy.Processes { return deploy.Processes{pick(r.rng, from)} }

// attempt runs steps, and reports whether they got to their end.
func (r *run) attempt(steps func()) (finished bool) {
	var wg sync.WaitGroup
	wg.Go(func() {
		steps()
		finished = true
	})
	wg.Wait()
	return finished
}

// fail makes the drill fail if err is not nil, and lets it go on.
func (r *run) fail(err error) {
	if err == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Failures = append(r.report.Failures, err.Error())
	if r.ctx.Err() == nil {
		r.uninterrupted = len(r.report.Failures)
	}
}

// failDespiteInterrupt is fail for what an interrupt cannot have caused.
func (r *run) failDespiteInterrupt(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Failures = slices.Insert(r.report.Failures, r.uninterrupted, err.Error())
	r.uninterrupted++
}

// must makes the drill fail if err is not nil, and ends the attempt.
func (r *run) must(err error) {
	if err == nil {
		return
	}
	if r.fail(err); r.ctx.Err() == nil {
		r.step("FAILED: %v", err)
	}
	runtime.Goexit()
}

func (r *run) step(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stepLocked(fmt.Sprintf(format, args...))
}

func (r *run) stepLocked(text string) {
	step := Step{At: time.Since(r.report.page.Began).Milliseconds(), Text: text}
	r.report.Steps = append(r.report.Steps, step)
	if r.config.OnStep != nil {
		r.config.OnStep(step)
	}
}

// mark is a step that the report's timeline shows too.
func (r *run) mark(m page.Mark) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.markLocked(m)
}

func (r *run) markLocked(m page.Mark) {
	r.report.page.Marks = append(r.report.page.Marks, m)
	r.stepLocked(m.Text)
}

func (r *run) sleep(d time.Duration) {
	select {
	case <-r.ctx.Done():
		r.must(r.ctx.Err())
	case <-time.After(d):
	}
}

// await waits until check, which says what is still lacking, returns nil.
func (r *run) await(limit time.Duration, check func() error) {
	for began := time.Now(); ; r.sleep(min(max(time.Since(began)/10, minPoll), maxPoll)) {
		r.must(r.unbidden())
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > limit {
			r.must(fmt.Errorf("after %v: %w", limit, err))
		}
	}
}

// awaitStatus returns the first status that meets the condition.
func (r *run) awaitStatus(limit time.Duration, condition deploy.Condition) (status failover.Status) {
	r.await(limit, func() (err error) {
		if status, err = r.status(r.ctx); err == nil {
			err = condition(status)
		}
		if err != nil {
			r.sleep(statusPause)
		}
		return err
	})
	return status
}

// unbidden names the processes that have ended although no fault told them to.
func (r *run) unbidden() error {
	var errs []error
	for _, p := range r.deployment.Processes {
		if !r.harm.mayEnd[p] && !running(p) {
			errs = append(errs, fmt.Errorf("%s ended by itself; its log is %s", p.Name, p.LogFile()))
		}
	}
	return errors.Join(errs...)
}

func running(p *deploy.Process) bool { return len(deploy.Processes{p}.Running()) > 0 }

// watch notes promotions and exceptions while the script is busy with other things. A status is slow
// while a process is frozen, so each is asked for without waiting for the one before.
func (r *run) watch(ctx context.Context) {
	var asking sync.WaitGroup
	defer asking.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchInterval):
			asking.Go(func() { _, _ = r.status(ctx) }) // etcd may be away
		}
	}
}

// status asks the deployment how it is, and notes what the report needs.
func (r *run) status(ctx context.Context) (failover.Status, error) {
	asked := time.Now()
	s, err := r.deployment.Status(ctx)
	if err != nil {
		return s, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, region := range s.Regions {
		r.wasOutOfSync = r.wasOutOfSync || region.OutOfSync > 0
	}
	if s.Term > r.report.Term {
		promotions := s.Term - max(r.report.Term, 1)
		if promotions >= recoveredTerm-1 {
			promotions = 1 // A recovery skips terms.
		}
		r.report.Active, r.report.Term, r.report.Promotions = s.Active, s.Term, r.report.Promotions+promotions
		if s.Term > 1 {
			// The term is the first thing that a status reads.
			at := asked.Sub(r.report.page.Began) - r.report.loadBegan
			r.markLocked(page.Mark{At: at, Kind: page.Promotion, Text: fmt.Sprintf("%s was promoted: term %d", s.Active, s.Term)})
		}
	}
	return s, nil
}
