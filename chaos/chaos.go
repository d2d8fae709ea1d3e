// Package chaos runs a deployment on one machine, and drills: scripted failures under the load of real
// Kafka clients, judged only by what those clients saw.
//
// A deployment listens only on loopback. A fault touches only the processes, files and proxy of the deployment
// that its drill started, and a drill on a pair that someone runs moves only its own scratch topic.
package chaos

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/lab"
)

const watchInterval = 500 * time.Millisecond

// UpConfig describes a local deployment.
type UpConfig struct {
	// Dir holds the configuration, the data and the logs.
	Dir string
	// Executable is the holdfast binary.
	Executable string
	// BasePort is the first of 200 ports. Zero means the folder's old ones, or those from 19000.
	BasePort int
	// Detach lets the processes outlive this program.
	Detach bool
	// RTT is the round trip between sites; above zero, a proxy carries all traffic between them. Nil
	// means the folder's old one, or none.
	RTT *time.Duration
	// Secure puts TLS on every address, and has every client log in. Nil means the folder's old choice, or none.
	Secure *bool
	// Gateway gives the folder one at the witness site.
	Gateway bool
	// Regions is 2 or 3, and Brokers is how many each has. Zero means the folder's old number, or two regions of three.
	// An old folder gains the servers that it lacks.
	Regions, Brokers int
}

// Local is a deployment as Up left it.
type Local struct {
	// Config is the path of its configuration.
	Config string
	// Started counts the processes that Up had to start, out of Processes.
	Started, Processes int
	Status             failover.Status
	// Pages has the address of each controller's on-call page.
	Pages []string
	// Gateways has their Kafka addresses.
	Gateways []string
	// Clients is nil without security.
	Clients *ClientFiles
}

// ClientFiles are what clients need of a secure deployment.
type ClientFiles = deploy.ClientFiles

// Up starts whichever of the folder's processes are not running, on their old data and ports, and
// returns once the deployment serves. If one of them ends before that, Up stops the others that it
// started, and returns that process's own error.
func Up(ctx context.Context, c UpConfig) (Local, error) {
	o := deploy.Options{Dir: c.Dir, Executable: c.Executable, BasePort: c.BasePort, Tied: !c.Detach, AutoCreate: true, Regions: c.Regions, Brokers: c.Brokers}
	if c.RTT != nil {
		o.RTT, o.RTTGiven = *c.RTT, true
	}
	if c.Secure != nil {
		o.Secure, o.SecureGiven = *c.Secure, true
	}
	if c.Gateway {
		o.Gateways = 1
	}
	d, err := deploy.Up(ctx, o)
	if err != nil {
		return Local{}, err
	}
	defer d.Close()
	local := Local{
		Config:  filepath.Join(d.Dir, lab.ConfigFile),
		Started: len(d.Started), Processes: len(d.Processes), Status: d.StatusAtStart,
		Pages: failover.PageAddresses(d.Operator()), Gateways: d.Processes.With(deploy.Gateway).Addresses(),
	}
	if d.Secure() {
		local.Clients = new(d.ClientFiles())
	}
	return local, nil
}

// Brokers lists the process ids of the brokers that are running from a folder that Up wrote. Any other folder has none.
func Brokers(dir string) (pids []int, err error) {
	running, err := deploy.Running(dir)
	for _, p := range running.With(deploy.Broker) {
		pids = append(pids, p.PID)
	}
	return pids, err
}

// Watch calls ended for each process that ends, and returns when none is left or ctx is done. It
// restarts nothing.
func (l Local) Watch(ctx context.Context, ended func(name, logFile string)) error {
	var before deploy.Processes
	for {
		now, err := deploy.Running(filepath.Dir(l.Config))
		if err != nil {
			return err
		}
		for _, p := range before {
			if !slices.ContainsFunc(now, func(q *deploy.Process) bool { return q.PID == p.PID }) {
				ended(p.Name, p.LogFile())
			}
		}
		if before = now; len(now) == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchInterval):
		}
	}
}

// Down stops the folder's processes, controllers first so that nothing fails over, and keeps their
// data. It returns how many were running.
func Down(ctx context.Context, dir string) (int, error) {
	stopped, err := deploy.Down(ctx, dir)
	return len(stopped), err
}

// RunWAN is the proxy between a deployment's sites, on the file that Up wrote for it. It returns nil
// when ctx ends.
func RunWAN(ctx context.Context, path string) error { return deploy.RunWAN(ctx, path) }
