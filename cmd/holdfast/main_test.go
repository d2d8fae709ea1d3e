package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// commandLimit only keeps a broken build from hanging the tests.
const commandLimit = 3 * time.Minute

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "holdfast-test-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "holdfast")
	if out, err := exec.Command("go", "build", "-trimpath", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build: %v\n%s", err, out))
	}
	m.Run()
}

// user runs commands in a folder of their own.
type user struct {
	*testing.T
	home  string
	env   []string
	stdin string
}

func newUser(t *testing.T) user { return user{T: t, home: t.TempDir()} }

func (u user) typing(stdin string) user {
	u.stdin = stdin
	return u
}

func (u user) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	u.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.Stdin = u.home, strings.NewReader(u.stdin)
	cmd.Env = append(append(os.Environ(), configVariable+"="), u.env...)
	return cmd
}

type result struct {
	t              *testing.T
	stdout, stderr string
	status         int
}

func (u user) try(args ...string) result {
	u.Helper()
	var stdout, stderr bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		u.Fatal(err)
	}
	return result{t: u.T, stdout: stdout.String(), stderr: stderr.String(), status: cmd.ProcessState.ExitCode()}
}

func (u user) expect(status int, args ...string) result {
	u.Helper()
	r := u.try(args...)
	if r.status != status {
		u.Fatalf("holdfast %q: exit status %d, want %d\n%.4000s\n%s", args, r.status, status, r.stdout, r.stderr)
	}
	return r
}

func (r result) mentions(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			r.t.Errorf("%q is not in the output:\n%s%s", text, r.stdout, r.stderr)
		}
	}
}

func (r result) prints(want string) {
	r.t.Helper()
	if r.stdout != want {
		r.t.Errorf("printed %.200q, want %.200q", r.stdout, want)
	}
}

func (r result) decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), into); err != nil {
		r.t.Fatalf("%v in:\n%s", err, r.stdout)
	}
}

// changed is the JSON of a change, spelled out so that a change to the contract fails here.
type changed[T any] struct {
	Plan    T      `json:"plan"`
	Applied bool   `json:"applied"`
	Result  *T     `json:"result"`
	Error   string `json:"error"`
}

func (u user) eventually(what string, condition func() bool) {
	u.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.Fatalf("gave up waiting until %s", what)
		}
	}
}

func address(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func free(address string) bool {
	ln, err := net.Listen("tcp", address)
	return err == nil && ln.Close() == nil
}

// basePort reserves a range as drills do, by holding its last port.
func (u user) basePort() int {
	for _, i := range rand.Perm(60) {
		base := 20000 + 200*i
		ln, err := net.Listen("tcp", address(base+199))
		if err != nil {
			continue
		}
		u.Cleanup(func() { ln.Close() })
		port := base
		for free(address(port)) {
			port++
		}
		if port == base+199 {
			return base
		}
	}
	u.Fatal("no free port range")
	return 0
}

// process is an entry of processes.json, spelled out so that a change to the contract fails here.
type process struct {
	Name    string `json:"name"`
	Role    string `json:"role"`
	Region  string `json:"region"`
	Zone    string `json:"zone"`
	PID     int    `json:"pid"`
	Address string `json:"address"`
	HTTP    string `json:"http"`
	DataDir string `json:"data_dir"`
}

func (u user) processes(dir string) map[string]process {
	u.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "processes.json"))
	if err != nil {
		u.Fatal(err)
	}
	var list []process
	if err := json.Unmarshal(data, &list); err != nil {
		u.Fatal(err)
	}
	byName := map[string]process{}
	for _, p := range list {
		byName[p.Name] = p
	}
	return byName
}

// listening names the processes whose HTTP port is taken.
func (u user) listening(dir string) []string {
	var names []string
	for name, p := range u.processes(dir) {
		if !free(p.HTTP) {
			names = append(names, name)
		}
	}
	return names
}

func (u user) needsDeployment() {
	if testing.Short() {
		u.Skip("runs a whole deployment")
	}
}
