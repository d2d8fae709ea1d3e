package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
)

// TestLosingOneProcess kills one process of each kind in turn, or with HOLDFAST_EVERY_PROCESS=1 each of
// the 16. None may cause a failover, lose anything, or get the standby dropped.
func TestLosingOneProcess(t *testing.T) {
	if testing.Short() {
		t.Skip("runs a whole deployment")
	}
	executable := filepath.Join(t.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", executable, "../cmd/holdfast").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	config := DrillConfig{
		Name: "one-process", Executable: executable,
		OnStep: func(s Step) { t.Logf("%6d ms  %s", s.At, s.Text) },
	}
	report, err := perform(t.Context(), config, loseEachProcess)
	if err != nil || !report.Passed {
		t.Fatalf("error %v; evidence in %s\n%s", err, report.Evidence, strings.Join(report.Failures, "\n"))
	}
}

// victim names a process when its turn comes, since the leaders move.
type victim func(failover.Status) string

func victims(all deploy.Processes) []victim {
	var list []victim
	add := func(p *deploy.Process) { list = append(list, func(failover.Status) string { return p.Name }) }
	if os.Getenv("HOLDFAST_EVERY_PROCESS") == "1" {
		for _, p := range all {
			add(p)
		}
		return list
	}
	add(all.In("east").With(deploy.Broker)[0])
	add(all.In("west").With(deploy.Broker)[0])
	add(all.In("west").With(deploy.Mirror)[0])
	return append(list,
		func(s failover.Status) string { return deploy.LeadersOf(s).Controller },
		func(s failover.Status) string { return deploy.LeadersOf(s).Etcd })
}

func loseEachProcess(ctx context.Context, r *run) error {
	if err := r.startLoad(ctx, "east", 4000); err != nil {
		return err
	}
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	var unprotected error
	watcher.Go(func() { unprotected = watchProtection(watching, r.deployment) })

	var err error
	for _, next := range victims(r.deployment.Processes) {
		if err = loseProcess(ctx, r, next); err != nil {
			break
		}
	}
	stop()
	watcher.Wait()
	r.expectActive(ctx, "east", 1)
	return errors.Join(err, unprotected, neverLogged(r.deployment.Processes, "standby dropped"))
}

func loseProcess(ctx context.Context, r *run, next victim) error {
	d := r.deployment
	status, err := d.Await(ctx, recoveryLimit, deploy.Healthy)
	if err != nil {
		return err
	}
	name := next(status)
	process := d.Processes.Named(name)
	if len(process) != 1 {
		return fmt.Errorf("the status names %q, which is no process", name)
	}
	if err := r.inject(ctx, process.Kill); err != nil {
		return err
	}
	r.step("killed %s", name)
	if err := r.awaitRecovery(ctx); err != nil {
		return err
	}
	// The restart waits until the others have seen the loss and acted on it.
	if _, err := d.Await(ctx, recoveryLimit, doingWithout(name)); err != nil {
		return err
	}
	if err := d.Restart(ctx); err != nil {
		return err
	}
	if _, err := d.Await(ctx, recoveryLimit, deploy.Healthy); err != nil {
		return err
	}
	r.step("restarted %s, and the deployment is healthy", name)
	_, err = r.awaitService(ctx, r.load.Now(), recoveryLimit)
	return err
}

func doingWithout(name string) deploy.Condition {
	return func(s failover.Status) error {
		leaders := deploy.LeadersOf(s)
		if leaders.Etcd == "" || leaders.Etcd == name || leaders.Controller == "" || leaders.Controller == name {
			return fmt.Errorf("without %s, the leaders are %+v", name, leaders)
		}
		for _, n := range s.Nodes {
			if n.Name == name && n.Up {
				return fmt.Errorf("%s is still listed as up", name)
			}
		}
		return nil
	}
}

// watchProtection returns as soon as a status shows a failover or a standby that is out of sync.
func watchProtection(ctx context.Context, d *deploy.Deployment) error {
	for sleep(ctx, 100*time.Millisecond) == nil {
		status, err := d.Status(ctx)
		if err != nil {
			continue // etcd is electing
		}
		for _, region := range status.Regions {
			if region.OutOfSync > 0 || status.Term != 1 {
				return fmt.Errorf("in term %d, %s has %d partitions out of sync", status.Term, region.Name, region.OutOfSync)
			}
		}
	}
	return nil
}

func neverLogged(all deploy.Processes, message string) error {
	for _, p := range all {
		log, err := os.ReadFile(p.LogFile())
		if err != nil {
			return err
		}
		if strings.Contains(string(log), message) {
			return fmt.Errorf("%s logged %q", p.Name, message)
		}
	}
	return nil
}
