package deploy

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/holdfast/holdfast/internal/lab"
)

// Role is the server command that a process runs.
type Role string

// The roles.
const (
	Broker     Role = "broker"
	Mirror     Role = "mirror"
	Gateway    Role = "gateway"
	Controller Role = "controller"
	Etcd       Role = "etcd"
	// WAN is the proxy between the sites. It is in no region or zone.
	WAN Role = "wan"
)

// maxLastWords bounds how much of a log goes into an error.
const maxLastWords = 2 << 10

// Process is one server. Its JSON is an entry of processes.json, which scripts rely on.
type Process struct {
	Name   string `json:"name"`
	Role   Role   `json:"role"`
	Region string `json:"region"`
	Zone   string `json:"zone"`
	// PID is that of the latest start. The process may have ended since.
	PID int `json:"pid"`
	// Address is a broker's or a gateway's Kafka address, an etcd member's client address, a controller's link, or a
	// mirror worker's or the WAN's HTTP address.
	Address string `json:"address"`
	HTTP    string `json:"http"`
	DataDir string `json:"data_dir"`
	// Config is the file that it runs on, relative to the folder. Empty means ConfigFile.
	Config string `json:"config,omitempty"`

	dir        string
	listens    []string
	failpoints bool
	// child is nil unless this program started the process.
	child *child
}

type child struct {
	process *os.Process
	// logStart is where this start's output begins in the log.
	logStart int64
	exited   chan struct{}
	// state is set before exited is closed.
	state *os.ProcessState
}

// Processes is a selection from a deployment.
type Processes []*Process

// Where selects the processes that match.
func (ps Processes) Where(match func(*Process) bool) Processes {
	return slices.DeleteFunc(slices.Clone(ps), func(p *Process) bool { return !match(p) })
}

// In selects the processes of a zone.
func (ps Processes) In(zone string) Processes {
	return ps.Where(func(p *Process) bool { return p.Zone == zone })
}

// InRegion selects the processes of a site, whatever their zones.
func (ps Processes) InRegion(name string) Processes {
	return ps.Where(func(p *Process) bool { return p.Region == name })
}

// Outside selects the processes of all other zones.
func (ps Processes) Outside(zone string) Processes {
	return ps.Where(func(p *Process) bool { return p.Zone != zone && p.Role != WAN })
}

// With selects the processes that have one of the roles.
func (ps Processes) With(roles ...Role) Processes {
	return ps.Where(func(p *Process) bool { return slices.Contains(roles, p.Role) })
}

// Named selects the process of that name, if there is one.
func (ps Processes) Named(name string) Processes {
	return ps.Where(func(p *Process) bool { return p.Name == name })
}

// Running selects the processes that are alive.
func (ps Processes) Running() Processes { return ps.Where((*Process).running) }

// Addresses lists each Address.
func (ps Processes) Addresses() []string {
	addresses := make([]string, len(ps))
	for i, p := range ps {
		addresses[i] = p.Address
	}
	return addresses
}

// String lists the names.
func (ps Processes) String() string {
	names := make([]string, len(ps))
	for i, p := range ps {
		names[i] = p.Name
	}
	return strings.Join(names, ", ")
}

// LogFile is where the process's output goes, over all its starts.
func (p *Process) LogFile() string { return filepath.Join(p.dir, logFolder, p.Name+".log") }

// Logged counts the lines of the process's log that contain the text.
func (p *Process) Logged(text string) (int, error) {
	log, err := os.ReadFile(p.LogFile())
	count := 0
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, text) {
			count++
		}
	}
	return count, err
}

// arguments also identify the process: nothing else has this name and this absolute path.
func (p *Process) arguments() []string {
	return []string{string(p.Role), "--name", p.Name, "--config", filepath.Join(p.dir, cmp.Or(p.Config, lab.ConfigFile))}
}

// spawn starts the process in a session of its own, out of reach of the terminal's signals. A tied
// process is killed when this program ends.
func (p *Process) spawn(executable string, tied bool) error {
	log, err := os.OpenFile(p.LogFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	defer log.Close()
	c := &child{exited: make(chan struct{})}
	if c.logStart, err = log.Seek(0, io.SeekEnd); err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}

	cmd := exec.Command(executable, p.arguments()...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.dir, p.environment(), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if tied {
		DieWithParent(cmd.SysProcAttr)
	}
	started := make(chan error)
	go func() {
		// The kernel's "parent" is the thread that forked, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the state says more
			c.state = cmd.ProcessState
			close(c.exited)
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	c.process = cmd.Process
	p.PID, p.child = cmd.Process.Pid, c
	return nil
}

// running reports whether the pid is still this process, and is not on its way out.
func (p *Process) running() bool {
	if p.child != nil {
		return !p.gone()
	}
	if p.PID <= 0 || exiting(p.PID) {
		return false
	}
	return bytes.Contains(commandLine(p.PID), []byte("\x00"+strings.Join(p.arguments(), "\x00")+"\x00"))
}

// gone reports whether the process has given up its ports and locks. A zombie has.
func (p *Process) gone() bool {
	if p.child == nil {
		return p.PID <= 0 || !p.running() && !exiting(p.PID)
	}
	select {
	case <-p.child.exited:
		return true
	default:
		return false
	}
}

// handle returns what to signal, or nil if the process is not running.
func (p *Process) handle() *os.Process {
	if p.child != nil {
		return p.child.process
	}
	if p.PID <= 0 {
		return nil
	}
	// The handle is taken before the check. On Linux it is a pidfd, so a pid that is reused between
	// the check and the signal is still safe.
	handle, err := os.FindProcess(p.PID)
	if err != nil || !p.running() {
		return nil
	}
	return handle
}

// exitError explains the end of a child in its own words.
func (p *Process) exitError() error {
	return fmt.Errorf("%s ended (%v): %s\nits log is %s", p.Name, p.child.state, p.lastWords(), p.LogFile())
}

func (p *Process) lastWords() string {
	log, err := os.Open(p.LogFile())
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	end, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err.Error()
	}
	tail, err := io.ReadAll(io.NewSectionReader(log, max(p.child.logStart, end-maxLastWords), maxLastWords))
	if err != nil {
		return err.Error()
	}
	words := "\n" + string(tail)
	if i := strings.LastIndex(words, "\n"+lab.ErrorPrefix); i >= 0 {
		words = words[i+1+len(lab.ErrorPrefix):]
	}
	if words = strings.TrimSpace(words); words == "" {
		return "it printed nothing"
	}
	return words
}
