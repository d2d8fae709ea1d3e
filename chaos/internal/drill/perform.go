package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/internal/lab"
)

// What a failed drill keeps in its folder, beside the logs and the data.
const (
	historyFile = "history.jsonl"
	bankFile    = "bank.jsonl"
	reportFile  = "report.json"
)

// crashSigns are what the Go runtime prints about a bug.
var crashSigns = []string{"panic: ", "panic serving", "fatal error: ", "WARNING: DATA RACE"}

// Perform runs a drill on a deployment of its own, whose processes end with it, or else on the clusters of
// the configuration's Scratch. One that fails keeps its folder, even if it is then interrupted; one that passes
// leaves nothing. The error is for a drill that could not begin or was interrupted, and the report then says so too.
func Perform(ctx context.Context, c Config) (Report, error) {
	p, _ := find(c.Name)
	if err := c.Validate(); err != nil {
		return Report{Drill: c.Name, Failures: []string{err.Error()}}, err
	}
	return perform(ctx, c, p)
}

func perform(ctx context.Context, c Config, p plan) (Report, error) {
	r := newRun(ctx, c, p)
	dir, err := makeFolder(c)
	if err != nil {
		r.fail(err)
		return r.report, err
	}

	r.fail(r.play(dir))
	err = r.conclude(dir)
	return r.report, err
}

// conclude gives the verdict, and keeps or removes the folder. The error is for an interrupt.
func (r *run) conclude(dir string) (err error) {
	if r.ctx.Err() != nil {
		err = errors.New("the drill was interrupted")
		r.report.Failures = r.report.Failures[:r.uninterrupted]
		if r.uninterrupted == 0 {
			// It has no verdict, and so no evidence to keep.
			err = errors.Join(err, os.RemoveAll(dir))
			r.fail(err)
			return err
		}
		r.fail(err)
	}
	if len(r.report.Failures) == 0 {
		r.fail(os.RemoveAll(dir))
	}
	if r.report.Passed = len(r.report.Failures) == 0; !r.report.Passed {
		r.report.Evidence = dir
		if r.pair != nil && r.pair.history != nil {
			r.fail(writeFile(filepath.Join(dir, historyFile), r.pair.history.Encode))
		} else if r.history != nil {
			r.fail(writeFile(filepath.Join(dir, historyFile), r.history.Encode))
		}
		if r.books != nil {
			r.fail(writeFile(filepath.Join(dir, bankFile), r.books.Encode))
		}
		r.fail(writeFile(filepath.Join(dir, reportFile), func(w io.Writer) error {
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", "  ")
			return encoder.Encode(r.report)
		}))
	}
	return err
}

func makeFolder(c Config) (dir string, err error) {
	if c.Dir != "" {
		err = os.MkdirAll(c.Dir, 0o755)
	}
	if err == nil {
		dir, err = os.MkdirTemp(c.Dir, "holdfast-"+c.Name+"-")
	}
	if err != nil {
		return "", fmt.Errorf("make the drill's folder: %w; choose another place with --dir", err)
	}
	return dir, nil
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// play gives the script a deployment, and judges whatever its clients saw.
func (r *run) play(dir string) error {
	if r.config.Scratch != nil {
		return r.playScratch(r.config.Scratch)
	}
	basePort, reservation, err := deploy.ReservePorts()
	if err != nil {
		return err
	}
	defer reservation.Close()
	if r.plan.Paired {
		return r.playPair(dir, basePort)
	}
	r.step("seed %d; starting a deployment in %s, on ports %d-%d, with %v between sites", r.config.Seed, dir, basePort, basePort+deploy.Ports-1, r.config.RTT)
	o := deploy.Options{
		Dir: dir, Executable: r.config.Executable, BasePort: basePort, Tied: true, Failpoints: !r.plan.bare,
		RTT: r.config.RTT, WAN: r.plan.wan, Stretched: r.plan.stretched, Regions: r.plan.regions,
		Policy: r.plan.policy, Secure: r.config.Secure,
	}
	if r.config.Gateway {
		o.Gateways = drillGateways
	}
	if r.plan.stores {
		defer r.closeStores()
		if o.Stores, err = r.startStores(dir); err != nil {
			return err
		}
	}
	d, err := deploy.Up(r.ctx, o)
	if err != nil {
		return err
	}
	defer d.Close()
	r.deployment, r.servers = d, d.Processes.With(deploy.Etcd, deploy.Broker, deploy.Mirror, deploy.Controller)
	r.gateways = d.Processes.With(deploy.Gateway)
	r.configFile = filepath.Join(d.Dir, lab.ConfigFile)
	r.step("%d processes are up; %s is active and protected", len(r.servers)+len(r.gateways), d.StatusAtStart.Active)
	if r.config.Secure {
		r.step("every address speaks TLS, and the clients log in as %s by %s, under ACLs", lab.User, d.Login().Mechanism)
	}

	watching, stop := context.WithCancel(r.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { r.watch(watching) })
	finished := r.attempt(r.act)
	if !finished && !r.plan.bare && r.load != nil && r.ctx.Err() == nil {
		// The history can only be judged if it can be read back.
		r.attempt(r.mend)
	}
	if r.load != nil {
		r.fail(r.judge())
	}
	if finished && !r.plan.bare {
		r.attempt(r.expectEqualReplicas)
	}
	stop()
	watcher.Wait()
	return r.dismantle(finished)
}

// dismantle looks for crashes and leaks, and ends the processes.
func (r *run) dismantle(finished bool) error {
	if finished {
		r.fail(r.unbidden())
	}
	for _, p := range r.deployment.Processes {
		for _, sign := range crashSigns {
			if n, err := p.Logged(sign); n > 0 || err != nil {
				r.fail(errors.Join(fmt.Errorf("%s has %d lines with %q", p.LogFile(), n, sign), err))
			}
		}
	}
	r.expectDiscretion()
	return r.deployment.Processes.Kill()
}

// act is the script, between the beginning and the end that all drills share.
func (r *run) act() {
	if r.plan.bare {
		r.plan.script(r)
		r.expectGuarded()
		return
	}
	rate := cmp.Or(r.plan.rate, steadyRate)
	r.startLoad(rate)
	r.awaitAcks(rate)
	r.awaitHealth()
	r.findCompacted()
	r.plan.script(r)
	r.restore()
	r.expectReign()
	r.expectGuarded()
}

func (r *run) judge() error {
	ofBank, err := r.judgeBank()
	if err != nil {
		r.load.Close()
		return err
	}
	r.step("stopping the clients, and reading the whole log with a fresh one")
	h, err := r.load.Finish(r.ctx, r.servers.With(deploy.Broker).Addresses())
	if err != nil {
		return err
	}
	r.history = h
	r.addSalvaged(h)
	verdict := history.Check(h)
	r.step("checked %d acknowledged records and %d commits against %d records in the log", verdict.Acked, verdict.CommitsAcked, len(h.Final.Log))
	if r.review != nil {
		verdict = r.review(verdict)
	}
	verdict.Anomalies = append(verdict.Anomalies, ofBank...)
	r.record(verdict)
	r.expectSalvaged()
	return nil
}
