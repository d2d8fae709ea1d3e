package rehearsal

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/runbooks"
)

// Exit statuses.
const done, failed = 0, 1

// patience only keeps a broken build from hanging the tests.
const patience = time.Minute

// operator follows one page, from its first command to its last. What a page asks for in words, such
// as starting a server, the case does through the site.
type operator struct {
	*testing.T
	*site
	// values replace the page's placeholders.
	values map[string]string
	// left is the page's commands that are yet to be run.
	left []string
	// certificate is empty for the admin's.
	certificate string
}

func (s *site) follow(t *testing.T, c pageCase) {
	page, ok := runbooks.Find(c.page)
	if !ok {
		t.Fatalf("there is no runbook %s", c.page)
	}
	o := &operator{T: t, site: s, values: map[string]string{}}
	var err error
	o.left, err = commandsOf(page.Text)
	o.must(err)
	if c.follow(o); len(o.left) > 0 {
		t.Errorf("the case does not run %q", o.left)
	}
}

func (o *operator) must(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

// run runs the page's next command, which must be the holdfast command named, and exit as given.
func (o *operator) run(name string, status int) output {
	o.Helper()
	return o.expect(o.next(name), status)
}

// agree is run for a command that shows its plan and asks. There is no terminal, so --yes answers.
func (o *operator) agree(name string) output {
	o.Helper()
	return o.expect(o.next(name)+" --yes", done)
}

// repeat is run for a command that the page says to repeat: until it exits as given, and says the texts.
func (o *operator) repeat(name string, status int, texts ...string) output {
	o.Helper()
	line := o.next(name)
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if out := o.shell(line); out.status == status && out.lacks(texts) == nil || time.Now().After(deadline) {
			return out.exits(status).says(texts...)
		}
	}
}

func (o *operator) next(name string) string {
	o.Helper()
	if len(o.left) == 0 || !strings.Contains(o.left[0]+" ", "holdfast "+name+" ") {
		o.Fatalf("the case expects holdfast %s next, but the page goes on with %q", name, o.left)
	}
	line := o.left[0]
	o.left = o.left[1:]
	return placeholder.ReplaceAllStringFunc(line, func(word string) string {
		if _, ok := o.values[word]; !ok {
			o.Fatalf("the case has no value for %s in %q", word, line)
		}
		return o.values[word]
	})
}

// do runs a command that is not on the page, to set the scene or to check an effect. It must succeed.
func (o *operator) do(line string) output {
	o.Helper()
	return o.expect(line, done)
}

func (o *operator) expect(line string, status int) output {
	o.Helper()
	return o.shell(line).exits(status)
}

// shell runs a line as a user would, in the deployment's folder and with nothing to read.
func (o *operator) shell(line string) output {
	o.Helper()
	ctx, cancel := context.WithTimeout(o.Context(), patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = o.Dir, &stdout, &stderr, time.Second
	cmd.Env = append(os.Environ(), "HOLDFAST_CONFIG="+filepath.Join(o.Dir, lab.ConfigFile), "HOLDFAST_CERT="+o.certificate,
		"PATH="+filepath.Dir(o.binary)+string(filepath.ListSeparator)+os.Getenv("PATH"))
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		o.must(err)
	}
	return output{t: o.T, line: line, stdout: stdout.String(), stderr: stderr.String(), status: cmd.ProcessState.ExitCode()}
}

// output is what a command did.
type output struct {
	t                    *testing.T
	line, stdout, stderr string
	status               int
}

// exits also logs the command, so that a run with -v shows what the operator would see.
func (out output) exits(status int) output {
	out.t.Helper()
	out.t.Logf("$ %s\n%.3000s%s", out.line, out.stdout, out.stderr)
	if out.status != status {
		out.t.Fatalf("the exit status is %d, want %d", out.status, status)
	}
	return out
}

func (out output) lacks(texts []string) (missing []string) {
	for _, text := range texts {
		if !strings.Contains(out.stdout+out.stderr, text) {
			missing = append(missing, text)
		}
	}
	return missing
}

func (out output) says(texts ...string) output {
	out.t.Helper()
	if missing := out.lacks(texts); missing != nil {
		out.t.Errorf("%s does not say %q", out.line, missing)
	}
	return out
}

func (out output) decode(into any) {
	out.t.Helper()
	if err := json.Unmarshal([]byte(out.stdout), into); err != nil {
		out.t.Fatalf("%s: %v", out.line, err)
	}
}
