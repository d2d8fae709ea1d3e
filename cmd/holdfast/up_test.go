package main

import (
	"bufio"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/datadir"
)

// status is what scripts rely on.
type status struct {
	Active    string `json:"active"`
	Term      int    `json:"term"`
	Protected bool   `json:"protected"`
	Bootstrap string `json:"bootstrap"`
}

func (u user) dir() string { return filepath.Join(u.home, defaultDir) }

func (u user) stopAtEnd(dir string) { u.Cleanup(func() { u.try("down", "--dir", dir) }) }

// TestADeploymentsLife shares one deployment among steps that follow from each other.
func TestADeploymentsLife(t *testing.T) {
	u := newUser(t)
	u.needsDeployment()
	base := u.basePort()
	u.stopAtEnd(u.dir())
	for _, step := range []struct {
		name string
		run  func(user)
	}{
		{"two ups at once start one deployment", func(u user) { u.upTwice(base) }},
		{"status", user.checkStatus},
		{"topics", user.checkTopics},
		{"topic settings", user.checkSettings},
		{"quotas", user.checkQuotas},
		{"users", user.checkUsers},
		{"produce and consume", user.checkRecords},
		{"verify", user.checkVerify},
		{"watch", user.checkWatch},
		{"lag and offsets", user.checkConsumers},
		{"bad lines", user.checkBadLines},
		{"bench", user.checkBench},
		{"transactions and a trimmed log", user.checkCommittedReads},
		{"a rerun starts only what died", user.checkRerun},
		{"down", user.checkDown},
		{"a foreign data folder", user.checkForeignFolder},
		{"the foreground, on the old data", user.checkForeground},
		{"switchover, pause and history", user.checkMoves},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(user{T: t, home: u.home}) }) {
			return
		}
	}
}

func (u user) upTwice(base int) {
	args := []string{"up", "--detach", "--gateway", "--base-port", fmt.Sprint(base)}
	var rivalOutput strings.Builder
	rival := u.command(args...)
	rival.Stdout, rival.Stderr = &rivalOutput, &rivalOutput
	if err := rival.Start(); err != nil {
		u.Fatal(err)
	}
	r := u.try(args...)
	if err := rival.Wait(); err != nil || r.status != exitOK {
		u.Fatalf("%v\n%s\n%s", err, &rivalOutput, r.stderr)
	}
	r.stdout += rivalOutput.String()
	r.mentions("Started 17 of 17", "All 17 processes were already running", "gateway    "+u.processes(u.dir())["witness-gateway-1"].Address)

	counts := map[string]int{}
	for _, p := range u.processes(u.dir()) {
		counts[p.Region+" "+p.Role]++
		stores := p.Role == "broker" || p.Role == "etcd"
		if p.PID <= 0 || p.Zone == "" || free(p.Address) || free(p.HTTP) || filepath.IsAbs(p.DataDir) != stores {
			u.Errorf("processes.json has %+v", p)
		}
	}
	want := map[string]int{
		"east broker": 3, "east mirror": 2, "east controller": 1, "east etcd": 1,
		"west broker": 3, "west mirror": 2, "west controller": 1, "west etcd": 1,
		"witness controller": 1, "witness etcd": 1, "witness gateway": 1,
	}
	if !maps.Equal(counts, want) {
		u.Errorf("the processes are %v", counts)
	}
	u.expect(exitUsage, "up", "--detach", "--base-port", fmt.Sprint(base+1)).mentions("keeps its ports")
}

func (u user) checkStatus() {
	u.awaitHealth()
	var s status
	u.expect(exitOK, "status", "-o", "json").decode(&s)
	if s.Active != "east" || s.Term != 1 || !s.Protected || !strings.Contains(s.Bootstrap, u.processes(u.dir())["east-broker-1"].Address) {
		u.Errorf("status is %+v", s)
	}
	u.expect(exitOK, "status").mentions("east is active in term 1, serving and protected", "(elected)", "(leader)", "witness 1/1 up at 127.0.0.1:", "No problems")
	u.expect(exitUsage, "broker", "--name", "nobody").mentions("nobody", "east-broker-1")
}

func (u user) awaitHealth() {
	u.Helper()
	u.eventually("status is healthy", func() bool { return u.try("status").status == exitOK })
}

func (u user) checkTopics() {
	u.expect(exitOK, "topic", "create", "wide", "--partitions", "3")
	u.expect(exitFailed, "topic", "create", "wide").mentions("wide", "TOPIC_ALREADY_EXISTS")
	u.expect(exitFailed, "topic", "create", "../escape").mentions("../escape")
	u.expect(exitOK, "topic", "list").mentions("wide")

	var described topicDescription
	u.expect(exitOK, "topic", "describe", "wide", "-o", "json").decode(&described)
	if len(described.Partitions) != 3 || len(described.Partitions[0].Replicas) != 3 {
		u.Errorf("described as %+v", described)
	}

	u.expect(exitOK, "topic", "grow", "wide", "--partitions", "4").mentions("has 4 partitions")
	u.expect(exitFailed, "topic", "grow", "wide", "--partitions", "2").mentions("has 4 partitions", "INVALID_PARTITIONS")
	u.expect(exitOK, "topic", "elect", "wide").mentions("moved: 0")
	if config, err := os.ReadFile(filepath.Join(u.home, defaultConfig)); !strings.Contains(string(config), "auto_create: true") {
		u.Errorf("up does not turn on the creation of topics: %s, %v", config, err)
	}

	var refused changed[topicSummary]
	if u.expect(exitFailed, "topic", "delete", "wide", "-o", "json").decode(&refused); refused.Plan.Name != "wide" || refused.Applied || !strings.Contains(refused.Error, "--yes") {
		u.Errorf("a deletion that nobody agreed to printed %+v", refused)
	}
	u.expect(exitOK, "topic", "delete", "wide", "--dry-run").mentions("cannot be undone")
	u.expect(exitOK, "topic", "delete", "wide", "--yes")
	u.expect(exitFailed, "topic", "delete", "wide").mentions(`no topic "wide"`)
	for _, args := range []string{"topic describe absent", "topic delete absent", "topic grow absent -p 2", "topic elect absent", "produce absent", "consume absent"} {
		u.expect(exitFailed, strings.Fields(args)...).mentions(`no topic "absent"`)
	}
}

func (u user) checkSettings() {
	shows := func(want ...topicSetting) {
		// The broker that is asked may not be the one that made the change.
		u.eventually(fmt.Sprint("the settings are ", want), func() bool {
			var described topicDescription
			u.expect(exitOK, "topic", "describe", "tuned", "-o", "json").decode(&described)
			return !slices.ContainsFunc(want, func(s topicSetting) bool { return !slices.Contains(described.Settings, s) })
		})
	}
	u.expect(exitOK, "topic", "create", "tuned", "--set", "holdfast.protection=async", "--set", "holdfast.priority=2")
	shows(topicSetting{"holdfast.protection", "async", false}, topicSetting{"holdfast.priority", "2", false})
	u.expect(exitOK, "topic", "alter", "tuned", "--set", "holdfast.max.stranded=5", "--unset", "holdfast.priority").
		mentions("holdfast.max.stranded is 5", "holdfast.priority has its default")
	shows(topicSetting{"holdfast.max.stranded", "5", false}, topicSetting{"holdfast.priority", "1", true})
	u.expect(exitOK, "topic", "describe", "tuned").mentions("holdfast.protection", "async", "-1 (default)")
	u.expect(exitFailed, "topic", "alter", "tuned", "--set", "compression.type=lz4").mentions("in the producer")
	u.expect(exitFailed, "topic", "alter", "absent", "--unset", "holdfast.priority").mentions(`no topic "absent"`)
}

func (u user) checkRecords() {
	u.expect(exitOK, "topic", "create", "notes")
	u.typing("a:one\r\nb:two:2\n:\nc:\xff").expect(exitOK, "produce", "notes", "--key-separator", ":").mentions("acknowledged: 4")
	u.expect(exitOK, "consume", "notes", "--from-beginning", "--max", "4", "-K", "=").prints("a=one\nb=two:2\n=\nc=\xff\n")

	u.expect(exitOK, "consume", "notes", "--from-beginning", "--group", "g", "--max", "3").prints("one\ntwo:2\n\n")
	var next recordJSON
	u.expect(exitOK, "consume", "notes", "--from-beginning", "--group", "g", "--max", "1", "-o", "json").decode(&next)
	if next.Offset != 3 || next.Key == nil || *next.Key != "c" || string(next.ValueBase64) != "\xff" {
		u.Errorf("the group resumed with %+v", next)
	}
}

func (u user) checkBadLines() {
	longest := strings.Repeat("x", maxLineBytes)
	u.expect(exitOK, "topic", "create", "long")
	u.typing(longest+"\r\n"+longest+"y\nunsent\n").expect(exitFailed, "produce", "long").mentions("line 2", "limit", "acknowledged: 1")
	u.typing("k:v\nkeyless\n").expect(exitFailed, "produce", "long", "-K", ":").mentions("line 2", "acknowledged: 1")
	u.expect(exitOK, "consume", "long", "--from-beginning", "--max", "2").prints(longest + "\nv\n")
}

func (u user) checkRerun() {
	before := u.processes(u.dir())
	victim := before["west-broker-2"]
	if err := syscall.Kill(victim.PID, syscall.SIGKILL); err != nil {
		u.Fatal(err)
	}
	u.eventually("status is unhealthy", func() bool { return u.try("status").status == exitFailed })
	var s status
	if u.expect(exitFailed, "status", "-o", "json").decode(&s); s.Active != "east" {
		u.Errorf("status is %+v", s)
	}
	if err := os.RemoveAll(victim.DataDir); err != nil {
		u.Fatal(err)
	}

	u.expect(exitOK, "up", "--detach").mentions("Started 1 of 17", "page       http://"+u.processes(u.dir())["east-controller"].HTTP+"/")
	for name, p := range u.processes(u.dir()) {
		if restarted := p.PID != before[name].PID; restarted != (name == victim.Name) || p.Address != before[name].Address {
			u.Errorf("%+v became %+v", before[name], p)
		}
	}
	u.awaitHealth()
}

func (u user) checkDown() {
	u.expect(exitOK, "down").mentions("Stopped 17")
	u.expectNothingListening(u.dir())
	u.expect(exitOK, "down").mentions("Nothing was running")
	stopped := u.expect(exitFailed, "status")
	if stopped.mentions("holdfast up --detach"); strings.Contains(stopped.stdout+stopped.stderr, "etcd-quorum-loss") {
		u.Error("a deployment that is only stopped is sent to a recovery")
	}
	var s status
	if u.expect(exitFailed, "status", "-o", "json").decode(&s); s.Protected {
		u.Error("a stopped deployment is protected")
	}
	u.expect(exitFailed, "topic", "list").mentions("no broker")
}

func (u user) expectNothingListening(dir string) {
	u.Helper()
	if names := u.listening(dir); len(names) > 0 {
		u.Errorf("%v still run", names)
	}
}

func (u user) checkForeignFolder() {
	all := u.processes(u.dir())
	mine, theirs := all["east-broker-1"].DataDir, all["west-broker-1"].DataDir
	swap := func() {
		for _, move := range [][2]string{{mine, mine + "-aside"}, {theirs, mine}, {mine + "-aside", theirs}} {
			if err := os.Rename(move[0], move[1]); err != nil {
				u.Fatal(err)
			}
		}
	}
	swap()
	defer swap()
	u.expect(exitFailed, "up", "--detach").mentions("belongs to node", "east-broker-1", "west-broker-1")
	u.expectNothingListening(u.dir())
}

func (u user) checkForeground() {
	up := u.command("up")
	up.Stderr = os.Stderr
	stdout, err := up.StdoutPipe()
	if err != nil {
		u.Fatal(err)
	}
	if err := up.Start(); err != nil {
		u.Fatal(err)
	}
	for lines := bufio.NewScanner(stdout); !strings.Contains(lines.Text(), "Ctrl-C"); {
		if !lines.Scan() {
			u.Fatalf("up ended: %v", up.Wait())
		}
	}
	u.expect(exitOK, "consume", "notes", "--from-beginning", "--max", "1").prints("one\n")
	u.expect(exitOK, "consume", "long", "--from-beginning", "--max", "1", "-o", "json").mentions(`"offset":0`)
	u.checkStatus()

	if err := up.Process.Signal(os.Interrupt); err != nil {
		u.Fatal(err)
	}
	if err := up.Wait(); err != nil {
		u.Errorf("up ended with %v", err)
	}
	u.expectNothingListening(u.dir())
}

func TestUpRefusesAPortInUse(t *testing.T) {
	u := newUser(t)
	base := u.basePort()
	ln, err := net.Listen("tcp", address(base+1))
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	u.stopAtEnd(u.dir())
	u.expect(exitFailed, "up", "--detach", "--base-port", fmt.Sprint(base)).mentions("east-broker-2", address(base+1), "in use")
	if _, err := os.Stat(filepath.Join(u.home, defaultConfig)); err == nil {
		t.Error("the folder is tied to ports that it never had")
	}
}

func TestUpRefusesALockedFolder(t *testing.T) {
	u := newUser(t)
	u.needsDeployment()
	dir := filepath.Join(u.home, "a folder's name")
	locked, err := datadir.Open(filepath.Join(dir, "data", "west-broker-3"), "local", "west-broker-3")
	if err != nil {
		t.Fatal(err)
	}
	defer locked.Close()
	u.stopAtEnd(dir)
	u.expect(exitFailed, "up", "--detach", "--dir", dir, "--base-port", fmt.Sprint(u.basePort())).
		mentions("west-broker-3", fmt.Sprint("locked by process ", os.Getpid()))
	u.expectNothingListening(dir)
}
