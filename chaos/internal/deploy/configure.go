package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast/holdfast/chaos/internal/wan"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// check refuses bad options before they leave anything on disk.
func (o Options) check() error {
	if o.BasePort != 0 && (o.BasePort < 1024 || o.BasePort > 1<<16-Ports) {
		return fmt.Errorf("%w: base port %d is out of range; choose one from 1024 to %d", regions.ErrInvalid, o.BasePort, 1<<16-Ports)
	}
	if o.Regions != 0 && (o.Regions < 2 || o.Regions > len(clusterPlaces)) {
		return fmt.Errorf("%w: a deployment has 2 or 3 regions, not %d", regions.ErrInvalid, o.Regions)
	}
	for _, brokers := range []int{o.Brokers, o.EastBrokers} {
		if brokers < 0 || brokers > lab.MaxBrokers {
			return fmt.Errorf("%w: a region has 1 to %d brokers, not %d", regions.ErrInvalid, lab.MaxBrokers, brokers)
		}
	}
	if o.Gateways > maxGateways {
		return fmt.Errorf("%w: there are ports for %d gateways, not %d", regions.ErrInvalid, maxGateways, o.Gateways)
	}
	if err := wan.CheckRTT(o.RTT); err != nil {
		return fmt.Errorf("%w: %w", regions.ErrInvalid, err)
	}
	_, err := o.filledPolicy()
	return err
}

func (o Options) basePort() int { return cmp.Or(o.BasePort, lab.DefaultBasePort) }

func (o Options) wantsWAN() bool { return o.WAN || o.RTT > 0 }

// brokersIn is how many the nth cluster is to have, or zero.
func (o Options) brokersIn(nth int) int {
	if nth == 0 {
		return cmp.Or(o.EastBrokers, o.Brokers)
	}
	return o.Brokers
}

// grow adds the servers that the options ask for and a layout lacks.
func (o Options) grow(l layout) {
	l.addGateways(o.Gateways)
	for nth := range clusterPlaces {
		l.fill(nth, o.brokersIn(nth))
	}
	if o.Regions == len(clusterPlaces) {
		l.addThirdRegion(cmp.Or(o.Brokers, len(l.Clusters()[0].Brokers)))
	}
}

// topology is what a new folder gets.
func (o Options) topology() *regions.Topology {
	l := newLayout(o.basePort())
	t := l.Topology
	for i := range t.Clusters() {
		r := &t.Regions[i]
		r.Brokers = r.Brokers[:min(len(r.Brokers), cmp.Or(o.brokersIn(i), brokersPerRegion))]
	}
	o.grow(l)
	for name, store := range o.Stores {
		l.region(name).ObjectStore = &store
	}
	t.Policy = o.Policy
	t.Policy.Topics.AutoCreate = t.Policy.Topics.AutoCreate || o.AutoCreate
	t.Policy.Storage.JournalMB = cmp.Or(t.Policy.Storage.JournalMB, localJournalMB)
	if o.Secure {
		t.Security = &regions.Security{Certificates: certificateFolder, Operators: []string{trust.Admin}, Readers: o.Readers}
	}
	if o.Stretched {
		stretch(&t.Regions[0])
	}
	return t
}

// filledPolicy is the policy as a server would read it.
func (o Options) filledPolicy() (regions.Policy, error) {
	data, err := o.topology().Marshal()
	if err != nil {
		return regions.Policy{}, err
	}
	t, err := regions.Parse(data, lab.ConfigFile)
	if err != nil {
		return regions.Policy{}, err
	}
	return t.Policy, nil
}

// configure loads the folder's configuration, writing it first if there is none, adds the servers that it
// lacks, and lists its processes.
func configure(dir string, o Options) (*regions.Topology, Processes, error) {
	path := filepath.Join(dir, lab.ConfigFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(dir, o); err != nil {
			return nil, nil, err
		}
	}
	t, err := regions.Load(path)
	if err != nil {
		return nil, nil, err
	}
	network, err := wan.Load(filepath.Join(dir, wanFile))
	hasWAN := !errors.Is(err, fs.ErrNotExist)
	if hasWAN && err != nil {
		return nil, nil, fmt.Errorf("%w: %w", regions.ErrInvalid, err)
	}
	policy, err := o.filledPolicy()
	if err != nil {
		return nil, nil, err
	}

	var conflict string
	switch first := t.Brokers()[0]; {
	case o.BasePort != 0 && first.Address != loopback(o.BasePort+portKafka):
		conflict = fmt.Sprintf("has its first broker on %s, and a deployment keeps its ports; leave out --base-port", first.Address)
	case o.wantsWAN() && !hasWAN:
		conflict = "has no WAN, and a deployment keeps its network; leave out --rtt"
	case (o.RTT != 0 || o.RTTGiven) && o.RTT != network.RTT:
		conflict = fmt.Sprintf("has a round trip of %v, and a deployment keeps its network; leave out --rtt", network.RTT)
	case o.Secure && t.Security == nil:
		conflict = "has no security, and a deployment keeps that choice; leave out --secure"
	case o.SecureGiven && !o.Secure && t.Security != nil:
		conflict = "is secure, and a deployment keeps that choice; leave out --secure=false"
	case o.Regions != 0 && o.Regions < len(t.Clusters()):
		conflict = "has three regions, and `up` removes none; leave out --regions, see docs/operations.md on removing servers"
	case o.brokersIn(0) != 0 && o.brokersIn(0) < len(t.Clusters()[0].Brokers):
		conflict = "has more brokers, and `up` removes none; leave out --brokers, see docs/operations.md on removing servers"
	case o.Stretched && first.Zone == first.Region:
		conflict = "is not stretched over zones; edit it"
	case o.Policy != regions.Policy{} && policy != t.Policy:
		conflict = "has another policy; edit it"
	}
	if conflict != "" {
		return nil, nil, fmt.Errorf("%w: %s %s, or choose another --dir", regions.ErrInvalid, path, conflict)
	}
	if err := editServers(dir, o.grow); err != nil {
		return nil, nil, err
	}
	if t, err = regions.Load(path); err != nil {
		return nil, nil, err
	}
	if !hasWAN {
		return t, describe(t, dir), nil
	}
	all, err := routeThrough(network, t, dir)
	return t, all, err
}

// create writes the configuration last, so that a folder which has one also has the WAN and certificates it was meant to.
func create(dir string, o Options) error {
	if o.Secure && strings.ContainsAny(dir, "\r\n") {
		return fmt.Errorf("%w: the clients' files cannot name the folder %q, which has a line break; choose another --dir", regions.ErrInvalid, dir)
	}
	t := o.topology()
	data, err := t.Marshal()
	if err != nil {
		return err
	}
	all := describe(t, dir)
	network := wan.Config{HTTP: loopback(o.basePort() + portWAN), RTT: o.RTT}
	if o.wantsWAN() {
		if network, err = planWAN(t, network); err != nil {
			return err
		}
		all = append(all, describeWAN(network, dir))
	}
	// A folder keeps its ports, so it is not given ones that it cannot have.
	if err := all.checkPorts(); err != nil {
		return fmt.Errorf("%w with --base-port", err)
	}
	if o.wantsWAN() {
		err = writeWAN(dir, network)
	} else {
		err = removeFile(filepath.Join(dir, wanFile))
	}
	if err == nil && o.Secure {
		err = issueCertificates(dir, data)
	}
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, lab.ConfigFile), data)
}
