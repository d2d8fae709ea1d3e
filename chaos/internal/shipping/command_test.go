//go:build shipping && linux

package shipping

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"runtime"
	"testing"
	"time"
)

const (
	checkout = "../../.."
	// These only keep a broken build from hanging the tests.
	commandLimit = 10 * time.Minute
	waitLimit    = 2 * time.Minute
)

// try returns standard output. Its error has all that was printed.
func try(dir string, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, &stdout, &stderr, time.Second
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	out, err := try(dir, command...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	began := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > waitLimit {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(250 * time.Millisecond)
	}
	t.Logf("after %.1f s, %s", time.Since(began).Seconds(), what)
}

// pack builds a checkout's packages for this machine, and returns their folder.
func pack(t *testing.T, source, version string) string {
	t.Helper()
	dist := t.TempDir()
	run(t, source, "make", "packages", "ARCHES="+runtime.GOARCH, "VERSION="+version, "BIN="+t.TempDir(), "DIST="+dist)
	return dist
}
