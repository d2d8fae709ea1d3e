package drill

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
)

func rehearse(t *testing.T, dir string, p plan) Report {
	if testing.Short() {
		t.Skip("runs a whole deployment")
	}
	executable := filepath.Join(t.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", executable, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	config := Config{
		Name: "test", Executable: executable, Dir: dir, Seed: 42, RTT: time.Duration(p.DefaultRTT) * time.Millisecond,
		OnStep: func(s Step) { t.Logf("%6d ms  %s", s.At, s.Text) },
	}
	report, err := perform(t.Context(), config, p)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestAnUnbiddenExitFailsTheDrillAndKeepsTheEvidence(t *testing.T) {
	report := rehearse(t, t.TempDir(), plan{script: func(r *run) { r.must(r.servers.Named("west-mirror-1").Kill()) }})
	if report.Passed || len(report.Failures) != 1 || !strings.Contains(report.Failures[0], "west-mirror-1 ended by itself") {
		t.Fatalf("passed is %t, with failures %q", report.Passed, report.Failures)
	}
	if report.Acked == 0 {
		t.Error("the history was not judged")
	}
	var kept Report
	data, err := os.ReadFile(filepath.Join(report.Evidence, reportFile))
	if err == nil {
		err = json.Unmarshal(data, &kept)
	}
	if err != nil || kept.Seed != 42 {
		t.Errorf("the kept report has seed %d (%v)", kept.Seed, err)
	}
	for _, name := range []string{historyFile, "logs/east-broker-1.log"} {
		if info, err := os.Stat(filepath.Join(report.Evidence, name)); err != nil || info.Size() == 0 {
			t.Errorf("%s was not kept (%v)", name, err)
		}
	}
}

func TestAnInterruptKeepsOnlyEarlierFailuresAndTheirEvidence(t *testing.T) {
	for _, earlier := range [][]string{nil, {"a record was lost"}} {
		ctx, interrupt := context.WithCancel(t.Context())
		r, dir := newRun(ctx, Config{}, plan{}), t.TempDir()
		for _, failure := range earlier {
			r.fail(errors.New(failure))
		}
		interrupt()
		r.fail(ctx.Err())
		err := r.conclude(dir)
		if err == nil || r.report.Passed || !slices.Equal(r.report.Failures, append(earlier, err.Error())) {
			t.Errorf("after %q: the error is %v, and the failures %q", earlier, err, r.report.Failures)
		}
		_, missing := os.Stat(filepath.Join(dir, reportFile))
		if failed := len(earlier) > 0; (missing == nil) != failed || (r.report.Evidence == dir) != failed {
			t.Errorf("after %q: the evidence is %q (%v)", earlier, r.report.Evidence, missing)
		}
	}
}

// TestLosingOneProcess kills a mirror worker and both leaders in turn, or with HOLDFAST_EVERY_PROCESS=1
// each of the 16 processes. None may cause a failover, lose anything, or get the standby dropped.
func TestLosingOneProcess(t *testing.T) {
	report := rehearse(t, "", plan{script: func(r *run) {
		for _, next := range victims(r.servers) {
			name := next(r.awaitHealth())
			r.kill(r.servers.Named(name))
			r.awaitRecovery()
			// The restart waits until the others have seen the loss and acted on it.
			r.awaitStatus(recoveryLimit, doingWithout(name))
			r.restore()
		}
		r.expectNeverDropped()
	}})
	requirePassed(t, report)
}

// With no controller to depose them, the leaders wake as leaders, and with records that the standby has not confirmed.
func TestLeadersThatStoodStillDoNotBlameTheStandby(t *testing.T) {
	requirePassed(t, rehearse(t, "", plan{wan: true, policy: impatient, Info: Info{DefaultRTT: wanRTT}, script: func(r *run) {
		r.kill(r.servers.With(deploy.Controller))
		r.freeze(r.brokers(east))
		r.sleep(shortWait + time.Second)
		r.restore()
		r.expectNeverDropped()
	}}))
}

func requirePassed(t *testing.T, report Report) {
	t.Helper()
	if !report.Passed {
		t.Fatalf("evidence in %s\n%s", report.Evidence, strings.Join(report.Failures, "\n"))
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
	add(all.In("west").With(deploy.Mirror)[0])
	return append(list,
		func(s failover.Status) string { return deploy.LeadersOf(s).Controller },
		func(s failover.Status) string { return deploy.LeadersOf(s).Etcd })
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
