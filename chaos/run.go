package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/chaos/internal/workload"
)

// historyFile is kept in the folder of a failed drill.
const historyFile = "history.jsonl"

// run is one performance of a script. Its methods in steps.go are what scripts are made of.
type run struct {
	config     DrillConfig
	began      time.Time
	report     Report
	deployment *deploy.Deployment
	// load is nil until the script starts it.
	load *workload.Workload
	// fault is the latest one, or nil.
	fault *fault
}

// fault is when a failure was injected, on the history's clock. Recovery is timed from began, and
// only what was sent after done counts towards it.
type fault struct {
	began, done time.Duration
}

func (r *run) step(format string, args ...any) {
	step := Step{At: time.Since(r.began).Milliseconds(), Text: fmt.Sprintf(format, args...)}
	r.report.Steps = append(r.report.Steps, step)
	if r.config.OnStep != nil {
		r.config.OnStep(step)
	}
}

// fail makes the drill fail if err is not nil, and lets it go on.
func (r *run) fail(err error) {
	if err != nil {
		r.report.Failures = append(r.report.Failures, err.Error())
	}
}

// play gives a script a deployment, and judges whatever its clients saw.
func (r *run) play(ctx context.Context, dir string, steps script) error {
	basePort, reservation, err := deploy.ReservePorts()
	if err != nil {
		return err
	}
	defer reservation.Close()
	r.step("starting a deployment in %s, on ports %d-%d", dir, basePort, basePort+deploy.Ports-1)
	d, err := deploy.Up(ctx, deploy.Options{Dir: dir, Executable: r.config.Executable, BasePort: basePort, Tied: true})
	if err != nil {
		return err
	}
	defer d.Close()
	r.deployment = d
	r.step("%d processes are up; %s is active and protected", len(d.Processes), d.StatusAtStart.Active)

	r.fail(steps(ctx, r))
	if r.load != nil {
		r.fail(r.judge(ctx))
	}
	return d.Processes.Kill()
}

func (r *run) judge(ctx context.Context) error {
	r.step("stopping the clients, and reading the whole log with a fresh one")
	h, err := r.load.Finish(ctx, r.deployment.Processes.With(deploy.Broker).Addresses())
	if err != nil {
		return err
	}
	r.record(history.Check(h))
	if r.fault != nil {
		r.report.AckedBefore, r.report.InFlight = h.SendsAt(r.fault.began)
	}
	r.step("checked %d acknowledged records and %d commits against %d records in the log", r.report.Acked, r.report.CommitsAcked, len(h.Final.Log))
	if len(r.report.Failures) == 0 {
		return nil
	}

	file, err := os.Create(filepath.Join(r.deployment.Dir, historyFile))
	if err != nil {
		return err
	}
	return errors.Join(h.Encode(file), file.Close())
}
