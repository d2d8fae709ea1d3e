package deploy

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/regions"
)

const (
	// Ports is the size of a deployment's port range.
	Ports = 200

	brokersPerRegion = 3
	mirrorsPerRegion = 2
	maxGateways      = portGatewayHTTP - portGateway
	// localJournalMB is small, since all the brokers write theirs out on one disk as they first start.
	localJournalMB = 16
)

// Each site has a block of ports. These are the places in it.
const (
	portKafka          = 0
	portBrokerLink     = portKafka + lab.MaxBrokers
	portBrokerHTTP     = 20
	portMirrorHTTP     = 30
	portControllerLink = 35
	portControllerHTTP = 36
	portEtcdClient     = 40
	portEtcdPeer       = 41
	portEtcdHTTP       = 42
	portGateway        = 43
	portGatewayHTTP    = 46
	portsPerSite       = 50
)

// place is where a site's servers would like their ports.
type place struct {
	name string
	port int
}

// The first three sites have a block each. The other two take what those leave free.
var (
	clusterPlaces = []place{{"east", 0}, {"west", portsPerSite}, {"south", 2 * portsPerSite}}
	witnessPlaces = []place{{"witness", 2 * portsPerSite}, {"witness-2", portsPerSite + portMirrorHTTP}}
)

// layout is a topology on loopback, and the ports that it has left.
type layout struct {
	*regions.Topology
	ports *portPool
}

// newLayout is two regions of one zone each and a witness.
func newLayout(basePort int) layout {
	l := layout{&regions.Topology{Version: 1, Group: "local"}, newPortPool(basePort)}
	l.addCluster(0, brokersPerRegion)
	l.addCluster(1, brokersPerRegion)
	l.Regions = append(l.Regions, l.site(witnessPlaces[0]))
	return l
}

func (l layout) node(p place, suffix string, http int) regions.Node {
	return regions.Node{Name: p.name + "-" + suffix, Region: p.name, Zone: p.name, HTTP: l.ports.take(p.port + http)}
}

// region is nil if there is none of that name.
func (l layout) region(name string) *regions.Region {
	if i := slices.IndexFunc(l.Regions, func(r regions.Region) bool { return r.Name == name }); i >= 0 {
		return &l.Regions[i]
	}
	return nil
}

func (l layout) site(p place) regions.Region {
	etcd := l.node(p, "etcd", portEtcdHTTP)
	return regions.Region{
		Name:       p.name,
		Controller: &regions.Controller{Node: l.node(p, "controller", portControllerHTTP), Link: l.ports.take(p.port + portControllerLink)},
		Etcd: &regions.EtcdMember{
			Node: etcd, Client: l.ports.take(p.port + portEtcdClient), Peer: l.ports.take(p.port + portEtcdPeer),
			DataDir: filepath.Join("data", etcd.Name),
		},
	}
}

// addCluster adds the nth of clusterPlaces, after the other clusters.
func (l layout) addCluster(nth, brokers int) {
	p := clusterPlaces[nth]
	r := l.site(p)
	if nth == 0 || l.CanTier() {
		r.ObjectStore = &regions.ObjectStore{Folder: filepath.Join(storeFolder, p.name)}
	}
	for i := range mirrorsPerRegion {
		r.Mirrors = append(r.Mirrors, regions.Mirror{Node: l.node(p, fmt.Sprint("mirror-", i+1), portMirrorHTTP+i)})
	}
	l.Regions = slices.Insert(l.Regions, len(l.Clusters()), r)
	l.fill(nth, brokers)
}

// addThirdRegion adds a second witness too, since it takes five members of etcd to outlive two sites.
func (l layout) addThirdRegion(brokers int) {
	if l.region(clusterPlaces[2].name) == nil {
		l.addCluster(2, brokers)
	}
	if l.region(witnessPlaces[1].name) == nil {
		l.Regions = append(l.Regions, l.site(witnessPlaces[1]))
	}
}

// fill gives the nth of clusterPlaces, if it is there, at least so many brokers. The first three of each have
// the ids 1 to 9, and the rest 14, 15, … in east, 24, 25, … in west, and 34, 35, … in south.
func (l layout) fill(nth, brokers int) {
	p := clusterPlaces[nth]
	r := l.region(p.name)
	for i := 0; r != nil && len(r.Brokers) < brokers; i++ {
		suffix, id := fmt.Sprint("broker-", i+1), nth*brokersPerRegion+i+1
		if _, err := l.Broker(p.name + "-" + suffix); err == nil {
			continue
		}
		if i >= brokersPerRegion {
			id = (nth+1)*lab.MaxBrokers + i + 1
		}
		n := l.node(p, suffix, portBrokerHTTP+i)
		if len(r.Brokers) > 0 {
			n.Zone = r.Brokers[i%min(len(r.Brokers), brokersPerRegion)].Zone
		}
		r.Brokers = append(r.Brokers, regions.Broker{
			Node: n, ID: int32(id), Address: l.ports.take(p.port + portKafka + i), Link: l.ports.take(p.port + portBrokerLink + i),
			DataDir: filepath.Join("data", n.Name),
		})
	}
}

// addGateways brings them up to a count, at the witness site, where no region's loss takes them.
func (l layout) addGateways(count int) {
	p := witnessPlaces[0]
	for r := l.region(p.name); r != nil && len(l.Gateways()) < count; {
		i := len(r.Gateways)
		r.Gateways = append(r.Gateways, regions.Gateway{
			Node: l.node(p, fmt.Sprint("gateway-", i+1), portGatewayHTTP+i), Address: l.ports.take(p.port + portGateway + i),
		})
	}
}

// stretch deals a region's brokers out over three zones, and likewise its mirror workers. The rest
// is in the first zone.
func stretch(r *regions.Region) {
	zone := func(i int) string { return fmt.Sprintf("%s-%c", r.Name, 'a'+i%brokersPerRegion) }
	for i := range r.Brokers {
		r.Brokers[i].Zone = zone(i)
	}
	for i := range r.Mirrors {
		r.Mirrors[i].Zone = zone(i)
	}
	r.Controller.Zone, r.Etcd.Zone = zone(0), zone(0)
}

// describe lists the processes that a topology calls for, with no pids.
func describe(t *regions.Topology, dir string) Processes {
	var all Processes
	add := func(role Role, n regions.Node, dataDir string, addresses ...string) {
		if dataDir != "" && !filepath.IsAbs(dataDir) {
			dataDir = filepath.Join(dir, dataDir)
		}
		p := &Process{
			Name: n.Name, Role: role, Region: n.Region, Zone: n.Zone, HTTP: n.HTTP, DataDir: dataDir,
			dir: dir, listens: append(addresses, n.HTTP),
		}
		p.Address = p.listens[0]
		all = append(all, p)
	}
	for _, m := range t.EtcdMembers() {
		add(Etcd, m.Node, m.DataDir, m.Client, m.Peer)
	}
	for _, b := range t.Brokers() {
		add(Broker, b.Node, b.DataDir, b.Address, b.Link)
	}
	for _, m := range t.Mirrors() {
		add(Mirror, m.Node, "")
	}
	for _, g := range t.Gateways() {
		add(Gateway, g.Node, "", g.Address)
	}
	for _, c := range t.Controllers() {
		add(Controller, c.Node, "", c.Link)
	}
	return all
}

// checkPorts refuses a port in use as its server would, but before anything has started. Otherwise
// another deployment on the same ports could answer in the place of this one.
func (ps Processes) checkPorts() error {
	for _, p := range ps {
		for _, address := range p.listens {
			ln, err := serve.Listen(p.Name, address)
			if err != nil {
				return err
			}
			if err := ln.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}
