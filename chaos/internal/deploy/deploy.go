// Package deploy runs a whole deployment on one machine, as separate processes in one folder, and
// does to those processes what a failure would.
package deploy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/regions"
)

// Options says where and how to run a deployment.
type Options struct {
	Dir string
	// Executable is the holdfast binary.
	Executable string
	// BasePort is the first of Ports ports. Zero means the folder's old ones, or DefaultBasePort.
	BasePort int
	// Tied makes the processes die with this program, however it ends.
	Tied bool
}

// Deployment is a folder and its processes. It is for one goroutine, except for Status.
type Deployment struct {
	// Dir is absolute.
	Dir       string
	Processes Processes
	// Started is what the latest start had to start, and StatusAtStart is what ended its wait.
	Started       Processes
	StatusAtStart failover.Status

	options Options
	client  *failover.Client
}

// Up starts the folder's processes that are not running, and returns once the deployment serves. A
// folder with no configuration gets one. On failure, Up stops what it started.
func Up(ctx context.Context, o Options) (*Deployment, error) {
	if o.BasePort != 0 && (o.BasePort < 1024 || o.BasePort > 1<<16-Ports) {
		return nil, fmt.Errorf("%w: base port %d is out of range; choose one from 1024 to %d", regions.ErrInvalid, o.BasePort, 1<<16-Ports)
	}
	if err := os.MkdirAll(filepath.Join(o.Dir, logFolder), 0o755); err != nil {
		return nil, fmt.Errorf("%w; choose a folder that this user can write", err)
	}
	dir, err := resolve(o.Dir)
	if err != nil {
		return nil, err
	}
	lock, err := lockFolder(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	topology, err := configure(dir, o.BasePort)
	if err != nil {
		return nil, err
	}
	d := &Deployment{Dir: dir, Processes: describe(topology, dir), options: o}
	if err := d.adopt(); err != nil {
		return nil, err
	}
	if d.client, err = failover.NewClient(topology); err != nil {
		return nil, err
	}
	if err := d.start(ctx); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// configure loads the folder's configuration, writing it first if there is none.
func configure(dir string, basePort int) (*regions.Topology, error) {
	path := filepath.Join(dir, ConfigFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if basePort == 0 {
			basePort = DefaultBasePort
		}
		if err := writeConfig(path, layout(basePort)); err != nil {
			return nil, err
		}
	}
	t, err := regions.Load(path)
	if err != nil {
		return nil, err
	}
	if first := t.Brokers()[0].Address; basePort != 0 && first != loopback(basePort+portKafka) {
		return nil, fmt.Errorf("%w: %s has its first broker on %s, and a deployment keeps its ports; leave out --base-port, or choose another --dir",
			regions.ErrInvalid, path, first)
	}
	return t, nil
}

func writeConfig(path string, t *regions.Topology) error {
	// A folder keeps its ports, so it is not given ones that it cannot have.
	if err := describe(t, "").checkPorts(); err != nil {
		return fmt.Errorf("%w with --base-port", err)
	}
	data, err := t.Marshal()
	if err != nil {
		return err
	}
	return replaceFile(path, data)
}

// adopt takes the pids of an earlier Up.
func (d *Deployment) adopt() error {
	earlier, err := readProcesses(d.Dir)
	if err != nil {
		return err
	}
	for _, old := range earlier {
		if same := d.Processes.With(old.Role).Named(old.Name); len(same) > 0 {
			same[0].PID = old.PID
		} else if old.running() {
			return fmt.Errorf("%s is running, but is no longer in %s; run `holdfast down` first", old.Name, filepath.Join(d.Dir, ConfigFile))
		}
	}
	return nil
}

// Restart starts the processes that are not running, as a second Up would.
func (d *Deployment) Restart(ctx context.Context) error {
	lock, err := lockFolder(ctx, d.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	return d.start(ctx)
}

func (d *Deployment) start(ctx context.Context) error {
	d.Started = d.Processes.Where(func(p *Process) bool { return !p.running() })
	d.Started.awaitGone(killWait) // if one lingers, checkPorts names it
	if err := d.Started.checkPorts(); err != nil {
		return err
	}
	// What there is to wait for depends on the disks as they are before the start.
	occasion := d.occasion()
	err := d.spawnAll()
	if err == nil {
		err = d.awaitStart(ctx, occasion)
	}
	if err != nil {
		return errors.Join(err, d.Started.stop())
	}
	return nil
}

func (d *Deployment) spawnAll() error {
	for _, p := range d.Started {
		if err := p.spawn(d.options.Executable, d.options.Tied); err != nil {
			return err
		}
		// Each pid is recorded at once, so that Down finds it even if this program is killed here.
		if err := writeProcesses(d.Dir, d.Processes); err != nil {
			return err
		}
	}
	return nil
}

// Close releases the connection to the deployment, and leaves its processes running.
func (d *Deployment) Close() { d.client.Close() }

// Running lists the folder's live processes, whoever started them.
func Running(dir string) (Processes, error) {
	all, err := readProcesses(dir)
	return all.Running(), err
}

// Down stops the folder's processes and keeps their data. It returns those that were running.
func Down(ctx context.Context, dir string) (Processes, error) {
	missing := fmt.Errorf("there is no deployment in %s; name the folder that `holdfast up` used with --dir", dir)
	dir, err := resolve(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missing
	}
	if err != nil {
		return nil, err
	}
	lock, err := lockFolder(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	all, err := readProcesses(dir)
	if err != nil {
		return nil, err
	}
	if all == nil {
		return nil, missing
	}
	running := all.Running()
	if err := all.stop(); err != nil {
		return nil, err
	}
	return running, nil
}
