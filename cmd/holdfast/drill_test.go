package main

import (
	"bufio"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestZoneLoss(t *testing.T) {
	u := newUser(t)
	u.needsDeployment()
	// The folder outlives the test if the drill keeps evidence in it.
	dir, err := os.MkdirTemp("", "holdfast-test-")
	if err != nil {
		t.Fatal(err)
	}
	r := u.expect(exitOK, "drill", "zone-loss", "--leaders", "in-zone", "--dir", dir, "-o", "json")
	var report map[string]any
	r.decode(&report)
	for field, want := range map[string]any{
		"passed": true, "lost": 0.0, "duplicated": 0.0, "reordered": 0.0, "commits_lost": 0.0,
		"active": "west", "term": 2.0, "etcd_leader": "east-etcd", "controller": "east-controller",
	} {
		if report[field] != want {
			t.Errorf("%s is %v, want %v", field, report[field], want)
		}
	}
	for field, least := range map[string]float64{"acked": 100_000, "in_flight_at_fault": 1, "commits_acked": 1, "rto_ms": 1} {
		if n, _ := report[field].(float64); n < least {
			t.Errorf("%s is %v, want at least %v", field, report[field], least)
		}
	}
	if !strings.Contains(r.stderr, "killed all 7 processes in east") {
		t.Errorf("the steps are not on standard error:\n%s", r.stderr)
	}
	if err := os.Remove(dir); err != nil {
		t.Errorf("the drill left something behind: %v", err)
	}
}

func TestAKilledDrillLeavesNoProcess(t *testing.T) {
	u := newUser(t)
	u.needsDeployment()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ends a process with its parent")
	}
	drill := u.command("drill", "zone-loss", "--dir", u.home)
	stdout, err := drill.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := drill.Start(); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(stdout); !strings.Contains(lines.Text(), "processes are up"); {
		if !lines.Scan() {
			t.Fatalf("the drill ended: %v", drill.Wait())
		}
	}
	folders, err := filepath.Glob(filepath.Join(u.home, "holdfast-zone-loss-*"))
	if err != nil || len(folders) != 1 {
		t.Fatalf("the drill's folders are %v (%v)", folders, err)
	}
	u.stopAtEnd(folders[0])

	if err := drill.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = drill.Wait() // it was killed
	u.eventually("the drill's processes have ended", func() bool { return len(u.listening(folders[0])) == 0 })
}
