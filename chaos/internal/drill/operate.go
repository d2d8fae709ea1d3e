package drill

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
)

// rollBackLimit is how long an interrupted command has to undo what it began.
const rollBackLimit = time.Minute

// unasked are the flags of a command that would ask first.
var unasked = []string{"--yes", "--reason", "drill"}

// commandFlags aim a command at the drill's deployment, whatever the environment says. If that is secure, the
// command goes by the named certificate.
func (r *run) commandFlags(name string) []string {
	if !r.config.Secure {
		return []string{"--config", r.configFile}
	}
	return []string{"--config", r.configFile, "--cert", r.deployment.Certificates().Certificate(name)}
}

// operate runs the command that an operator would, and decodes what it prints, even if it fails.
func (r *run) operate(ctx context.Context, result any, args ...string) error {
	var stdout, stderr bytes.Buffer
	end := slices.Index(slices.Concat(args, []string{"--"}), "--")
	cmd := exec.CommandContext(ctx, r.config.Executable, slices.Concat(args[:end], []string{"-o", "json"}, r.commandFlags(trust.Admin), args[end:])...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// It gets one interrupt, from us and not from the terminal too, since a second would end it at once.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, rollBackLimit
	exit := cmd.Run()
	if err := errors.Join(exit, json.Unmarshal(stdout.Bytes(), result)); err != nil {
		return fmt.Errorf("holdfast %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}
