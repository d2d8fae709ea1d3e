package main

import (
	"bufio"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// drill runs a drill that must pass and leave nothing behind, and checks fields of its JSON.
func (u user) drill(want map[string]any, args ...string) (result, map[string]any) {
	u.Helper()
	u.needsDeployment()
	// The folder outlives the test if the drill keeps evidence in it.
	dir, err := os.MkdirTemp("", "holdfast-test-")
	if err != nil {
		u.Fatal(err)
	}
	r := u.expect(exitOK, append([]string{"drill", "--dir", dir, "-o", "json"}, args...)...)
	var report map[string]any
	r.decode(&report)
	maps.Copy(want, map[string]any{"passed": true, "lost": 0.0, "duplicated": 0.0, "reordered": 0.0, "commits_lost": 0.0})
	for field, value := range want {
		if !reflect.DeepEqual(report[field], value) {
			u.Errorf("%s is %v, want %v", field, report[field], value)
		}
	}
	if err := os.Remove(dir); err != nil {
		u.Errorf("the drill left something behind: %v", err)
	}
	return r, report
}

func TestZoneLoss(t *testing.T) {
	r, report := newUser(t).drill(map[string]any{
		"active": "west", "term": 2.0, "promotions": 1.0, "etcd_leader": "east-etcd", "controller": "east-controller",
		"secure": true, "refusals": 6.0 * (6 + 3), // six kinds, at six brokers before and three after
	}, "zone-loss", "--leaders", "in-zone", "--secure")
	for field, least := range map[string]float64{"acked": 100_000, "in_flight_at_fault": 1, "commits_acked": 1, "rto_ms": 1} {
		if n, _ := report[field].(float64); n < least {
			t.Errorf("%s is %v, want at least %v", field, report[field], least)
		}
	}
	if !strings.Contains(r.stderr, "killed all 7 processes in east") {
		t.Errorf("the steps are not on standard error:\n%s", r.stderr)
	}
}

func TestBrokerLoss(t *testing.T) {
	newUser(t).drill(map[string]any{
		"active": "east", "term": 1.0, "promotions": 0.0, "rtt_ms": 0.0, "secure": false,
		"faults": 4.0, "faults_by_kind": map[string]any{"kill": 2.0, "wipe": 2.0},
	}, "broker-loss")
}

func TestZoneFreezeAndItsReport(t *testing.T) {
	u := newUser(t)
	u.drill(map[string]any{"active": "west", "term": 2.0, "seed": 12345.0}, "zone-freeze", "--seed", "12345", "--report", "freeze.html")
	html, err := os.ReadFile(filepath.Join(u.home, "freeze.html"))
	if err != nil {
		t.Fatal(err)
	}
	result{t: t, stdout: string(html)}.mentions("holdfast drill zone-freeze --seed 12345", "froze all 7 processes in east", "west was promoted", "<svg")
}

// TestTransactionsDrill has the same faults with no gateway.
func TestRandomDrill(t *testing.T) {
	_, report := newUser(t).drill(map[string]any{"rtt_ms": 30.0, "gateway": true}, "random", "--seed", "1", "--duration", "20s", "--gateway")
	kinds, _ := report["faults_by_kind"].(map[string]any)
	if kinds["gateway_kill"] == nil || len(kinds) < 2 {
		t.Errorf("the faults were %v", kinds)
	}
}

func TestTransactionsDrill(t *testing.T) {
	_, report := newUser(t).drill(map[string]any{"rtt_ms": 30.0}, "transactions", "--seed", "1", "--duration", "8s")
	figures, _ := report["figures"].(map[string]any)
	for _, name := range []string{"committed_transactions", "aborted_transactions", "compacted_records"} {
		if n, _ := figures[name].(float64); n < 1 {
			t.Errorf("%s is %v", name, figures[name])
		}
	}
}

func TestPairSwitchoverDrill(t *testing.T) {
	u := newUser(t)
	// Only the flag takes a drill to other clusters.
	u.env = []string{configVariable + "=absent.yaml"}
	u.drill(map[string]any{"active": "east", "term": 3.0, "promotions": 2.0, "skipped": 0.0, "replayed": 0.0, "scratch": nil}, "pair-switchover", "--report", "pair.html")
	html, err := os.ReadFile(filepath.Join(u.home, "pair.html"))
	if err != nil {
		t.Fatal(err)
	}
	result{t: t, stdout: string(html)}.mentions("west was promoted", "east was promoted", "replayed", "<svg")
}

// Nothing listens at the file's addresses, so each refusal comes before any connection.
func TestAScratchTopicOutOfScopeIsRefused(t *testing.T) {
	const regions = "version: 1\ngroup: g\nregions:\n- {name: a, kind: kafka, bootstrap: '127.0.0.1:1'}\n- {name: b, kind: kafka, bootstrap: '127.0.0.1:2'}\n"
	for _, c := range []struct{ mirroring, stem, message string }{
		{"{topics: {include: 'orders.*'}}", "holdfast-drill", "topic would be named holdfast-drill-"},
		{"{topics: {include: 'orders.*'}, groups: {include: billing}}", "orders-drill", "group would be named orders-drill-"},
		{"{}", "__drill", "does not mirror"},
		{"{}", "a b", "cannot begin a topic's name"},
	} {
		u := newUser(t)
		file := filepath.Join(u.home, "pair.yaml")
		if err := os.WriteFile(file, []byte(regions+"mirroring: "+c.mirroring), 0o600); err != nil {
			t.Fatal(err)
		}
		u.expect(exitUsage, "drill", "pair-switchover", "--config", file, "--scratch", c.stem, "--yes").mentions(c.message, "--scratch")
	}
}

func TestDrillsAreListed(t *testing.T) {
	u := newUser(t)
	var drills []struct{ Name, Description string }
	u.expect(exitOK, "drill", "--list", "-o", "json").decode(&drills)
	text := u.expect(exitOK, "drill", "--list")
	text.mentions("zone-loss", "stretched-zone-loss", "random")
	if lines := strings.Count(text.stdout, "\n"); lines != len(drills) {
		t.Errorf("the text has %d drills, and the JSON %d", lines, len(drills))
	}
	for _, d := range drills {
		text.mentions(d.Name, d.Description)
	}
}

func TestADrillRefusesBadFlagsBeforeItStarts(t *testing.T) {
	for args, message := range map[string]string{
		"--list zone-loss":                    "no drill name",
		"--list --seed 1":                     "--seed does not apply",
		"zone-loss --duration 1m":             "does not apply to zone-loss, only to",
		"random --leaders in-zone":            "does not apply to random",
		"wan-cut --standby-lag 1ms":           "only to zone-loss",
		"random --duration 0s":                "out of range",
		"failback --history-mb 1":             "out of range",
		"wan-cut --rtt -1ms":                  "out of range",
		"wan-cut --rtt 1h":                    "out of range",
		"pair-workers --rtt 10ms":             "leave out --rtt",
		"pair-workers --gateway":              "leave out --gateway",
		"pair-workers --secure":               "leave out --secure",
		"pair-failover --config a.yaml":       "kills processes",
		"pair-switchover --yes":               "only to pair-switchover with --config",
		"pair-switchover --config=":           "--config is empty",
		"zone-loss --config a.yaml --dry-run": "only to pair-switchover with --config",
		"random --seed -1":                    "--seed",
		"zone-loss --report absent/out.html":  "cannot write the report",
		"zone-loss --report .":                "cannot write the report",
		"zone-loss --report=":                 "cannot write the report",
	} {
		t.Run(args, func(t *testing.T) {
			u := newUser(t)
			u.expect(exitUsage, strings.Fields("drill "+args)...).mentions(message)
			if left, err := os.ReadDir(u.home); err != nil || len(left) > 0 {
				t.Errorf("left %v behind (%v)", left, err)
			}
		})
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
