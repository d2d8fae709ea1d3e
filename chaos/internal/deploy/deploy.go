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
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/lab"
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
	// Failpoints lets Process.Arm reach the servers that this Deployment starts.
	Failpoints bool

	// The rest shapes a new folder. An old one keeps its shape: zero values accept it, and others are
	// refused if they differ. It may only gain regions, brokers and gateways.

	// RTT is the round trip between any two sites. Above zero, it implies WAN.
	RTT time.Duration
	// RTTGiven makes even an RTT of zero a demand.
	RTTGiven bool
	// WAN runs the proxy between the sites even with no delay.
	WAN bool
	// Secure gives the folder certificates, a security section, and User. SecureGiven makes even false a demand.
	Secure, SecureGiven bool
	// Readers are a secure folder's security.readers, who get certificates too.
	Readers []string
	// Stretched spreads east over zones east-a, east-b and east-c.
	Stretched bool
	// Regions is 2, the default, or 3, which adds region south and site witness-2.
	Regions int
	// Brokers is how many each region has, up to MaxBrokers. Zero means three. EastBrokers overrides it for east.
	Brokers, EastBrokers int
	// Gateways is how many the witness site has, up to 3.
	Gateways int
	// Stores replaces the folders that those clusters would have for their object stores.
	Stores map[string]regions.ObjectStore
	Policy regions.Policy
	// AutoCreate turns on topics.auto_create in a new folder. Unlike Policy, it demands nothing of an old one.
	AutoCreate bool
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
	policy  regions.Policy
	client  *failover.Client
	// member goes by a server's certificate, and operator by the one that commands take.
	member, operator *regions.Topology
	// tls and login are nil without security.
	tls   *auth.TLS
	login *auth.Login
}

// Up starts the folder's processes that are not running, and returns once the deployment serves. A
// folder with no configuration gets one. On failure, Up stops what it started.
func Up(ctx context.Context, o Options) (*Deployment, error) {
	if err := o.check(); err != nil {
		return nil, err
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

	topology, all, err := configure(dir, o)
	if err != nil {
		return nil, err
	}
	for _, p := range all {
		p.failpoints = o.Failpoints
	}
	d := &Deployment{Dir: dir, Processes: all, options: o, policy: topology.Policy}
	if err := d.adopt(); err != nil {
		return nil, err
	}
	if err := d.identify(topology); err != nil {
		return nil, err
	}
	if d.client, err = failover.NewClient(d.member); err != nil {
		return nil, err
	}
	if err = d.awaitTakeUp(ctx); err == nil {
		err = d.start(ctx)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// adopt takes the pids of an earlier Up.
func (d *Deployment) adopt() error {
	earlier, err := readProcesses(d.Dir)
	if err != nil {
		return err
	}
	for _, old := range earlier {
		if same := d.Processes.With(old.Role).Named(old.Name); len(same) > 0 && same[0].Config == old.Config {
			same[0].PID = old.PID
		} else if old.running() {
			return fmt.Errorf("%s is running, but not as %s now describes it; run `holdfast down` first", old.Name, filepath.Join(d.Dir, lab.ConfigFile))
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

// Spawn starts those of the processes that are not running, and does not wait for them to serve.
func (d *Deployment) Spawn(ps Processes) error {
	lock, err := lockFolder(context.Background(), d.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	stopped, err := ps.startable()
	if err != nil {
		return err
	}
	return d.spawnAll(stopped)
}

// startable selects the processes that are not running, and checks that their ports are free.
func (ps Processes) startable() (Processes, error) {
	stopped := ps.Where(func(p *Process) bool { return !p.running() })
	stopped.awaitGone(killWait) // if one lingers, checkPorts names it
	return stopped, stopped.checkPorts()
}

func (d *Deployment) start(ctx context.Context) (err error) {
	if d.Started, err = d.Processes.startable(); err != nil {
		return err
	}
	// What there is to wait for depends on the disks as they are before the start.
	occasion := d.occasion()
	err = d.spawnAll(d.Started)
	if err == nil {
		err = d.awaitStart(ctx, occasion)
	}
	if err == nil && d.Secure() {
		err = d.admitUser(ctx, occasion)
	}
	if err != nil {
		return errors.Join(err, d.Started.Stop())
	}
	return nil
}

func (d *Deployment) spawnAll(ps Processes) error {
	if err := makeStores(d.member, d.Dir); err != nil {
		return err
	}
	for _, p := range ps {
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

// Entrances are what clients connect to: the gateways if there are any, or else the brokers.
func (d *Deployment) Entrances() Processes {
	if gateways := d.Processes.With(Gateway); len(gateways) > 0 {
		return gateways
	}
	return d.Processes.With(Broker)
}

// Close releases the connection to the deployment, and leaves its processes running.
func (d *Deployment) Close() { d.client.Close() }

// Running lists the folder's live processes, whoever started them.
func Running(dir string) (Processes, error) {
	if resolved, err := resolve(dir); err == nil {
		dir = resolved
	}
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
	if err := all.Stop(); err != nil {
		return nil, err
	}
	return running, nil
}
