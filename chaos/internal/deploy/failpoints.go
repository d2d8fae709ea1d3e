package deploy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/failpoint"
)

// Arm arms one of the process's failpoints, whether or not it is running. It stays armed over restarts.
func (p *Process) Arm(name string) error {
	if !p.failpoints {
		return fmt.Errorf("cannot arm %s in %s: the deployment was started without failpoints", name, p.Name)
	}
	if err := os.MkdirAll(filepath.Join(p.dir, failpointFolder), 0o755); err != nil {
		return err
	}
	return os.WriteFile(p.failpoint(name), nil, 0o644)
}

// Disarm undoes Arm. The point need not be armed.
func (p *Process) Disarm(name string) error { return removeFile(p.failpoint(name)) }

// Defuse disarms a point that fires once, and reports whether it had fired. The process removes the same
// file before it crashes, so exactly one of the two wins.
func (p *Process) Defuse(name string) (fired bool, err error) {
	if err = os.Remove(p.failpoint(name)); errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	return false, err
}

// Armed reports whether the point is armed. One that fires once no longer is when it has.
func (p *Process) Armed(name string) bool {
	_, err := os.Stat(p.failpoint(name))
	return err == nil
}

func (p *Process) failpoint(name string) string {
	return failpoint.Path(filepath.Join(p.dir, failpointFolder), p.Name, name)
}

// environment never lets a server inherit failpoints.
func (p *Process) environment() []string {
	const prefix = failpoint.Variable + "="
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, prefix) })
	if p.failpoints {
		env = append(env, prefix+filepath.Join(p.dir, failpointFolder))
	}
	return env
}
