package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/lab"
)

// sleeper starts a process that has p's arguments, as an earlier Up would have, and does not reap it.
func sleeper(t *testing.T, p *Process) {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-c", "echo; read line"}, p.arguments()...)...)
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	p.PID = cmd.Process.Pid
}

func TestAZombieCountsAsDead(t *testing.T) {
	p := &Process{Name: "east-broker-1", Role: Broker, dir: t.TempDir()}
	sleeper(t, p)
	if !p.running() || p.gone() {
		t.Fatal("a live process counts as dead")
	}
	if err := (Processes{p}).Kill(); err != nil {
		t.Fatal(err)
	}
	if p.running() || !p.gone() {
		t.Fatal("a zombie counts as alive")
	}
}

func TestDownLeavesAReusedPidAlone(t *testing.T) {
	other := &Process{Name: "east-broker-1", Role: Broker, dir: t.TempDir()}
	sleeper(t, other)

	dir := t.TempDir()
	if err := writeProcesses(dir, Processes{{Name: other.Name, Role: other.Role, PID: other.PID}}); err != nil {
		t.Fatal(err)
	}
	if stopped, err := Down(t.Context(), dir); err != nil || len(stopped) > 0 {
		t.Fatalf("stopped %v, with error %v", stopped, err)
	}
	if left := (Processes{other}).awaitGone(20 * time.Millisecond); len(left) == 0 {
		t.Fatal("Down ended the process of another folder")
	}
}

func TestDownRefusesADamagedList(t *testing.T) {
	for _, content := range []string{"", "{", "[null]"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, lab.ProcessesFile), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := Down(t.Context(), dir); err == nil {
			t.Errorf("%q was accepted", content)
		}
	}
}

func TestACleanStopNeedsStatusZeroInTime(t *testing.T) {
	for onTerm, want := range map[string]string{"exit 0": "", "exit 3": "exit status 3", "": "signal: killed"} {
		p := &Process{Name: "east-broker-1", Role: Broker, dir: t.TempDir()}
		must(t, os.Mkdir(filepath.Join(p.dir, logFolder), 0o755))
		// The shell takes the first argument, which is the role, for its script.
		script := "trap '" + onTerm + "' TERM; echo ready; while :; do sleep 0.05; done"
		must(t, os.WriteFile(filepath.Join(p.dir, string(p.Role)), []byte(script), 0o644))
		must(t, p.spawn("sh", true))
		for ready := 0; ready == 0 && p.running(); time.Sleep(time.Millisecond) {
			ready, _ = p.Logged("ready")
		}
		if err := (Processes{p}).StopCleanly(); want == "" {
			must(t, err)
		} else {
			mentions(t, err, want)
		}
	}
}
