package deploy

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strconv"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/regions"
)

const (
	// DefaultBasePort is below the ephemeral range, where an outgoing connection could take the port
	// of a process that is down.
	DefaultBasePort = 19000
	// Ports is the size of a deployment's port range.
	Ports = 200

	// ReservePorts picks from these, which are below the ephemeral range too.
	firstSparePort, spareRanges = 20000, 60

	brokersPerRegion = 3
	mirrorsPerRegion = 2
	maxGateways      = portGatewayHTTP - portGateway
	// localJournalMB is small, since all the brokers write theirs out on one disk as they first start.
	localJournalMB = 16
)

// Each site has a block of ports. These are the places in it.
const (
	portKafka          = 0
	portBrokerLink     = 10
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

// layout is two regions of one zone each and a witness, on loopback.
func layout(basePort int) *regions.Topology {
	return &regions.Topology{Version: 1, Group: "local", Regions: []regions.Region{
		site("east", basePort, 1, brokersPerRegion, mirrorsPerRegion),
		site("west", basePort+portsPerSite, 1+brokersPerRegion, brokersPerRegion, mirrorsPerRegion),
		site("witness", basePort+2*portsPerSite, 0, 0, 0),
	}}
}

func site(name string, base, firstID, brokers, mirrors int) regions.Region {
	node := func(suffix string, http int) regions.Node {
		return regions.Node{Name: name + "-" + suffix, Region: name, Zone: name, HTTP: loopback(base + http)}
	}
	etcd := node("etcd", portEtcdHTTP)
	r := regions.Region{
		Name:       name,
		Controller: &regions.Controller{Node: node("controller", portControllerHTTP), Link: loopback(base + portControllerLink)},
		Etcd: &regions.EtcdMember{
			Node: etcd, Client: loopback(base + portEtcdClient), Peer: loopback(base + portEtcdPeer),
			DataDir: filepath.Join("data", etcd.Name),
		},
	}
	for i := range brokers {
		n := node(fmt.Sprint("broker-", i+1), portBrokerHTTP+i)
		r.Brokers = append(r.Brokers, regions.Broker{
			Node: n, ID: int32(firstID + i), Address: loopback(base + portKafka + i), Link: loopback(base + portBrokerLink + i),
			DataDir: filepath.Join("data", n.Name),
		})
	}
	for i := range mirrors {
		r.Mirrors = append(r.Mirrors, regions.Mirror{Node: node(fmt.Sprint("mirror-", i+1), portMirrorHTTP+i)})
	}
	return r
}

// addGateways puts them at the witness site, where no region's loss takes them.
func addGateways(t *regions.Topology, basePort, count int) {
	r, base := &t.Regions[2], basePort+2*portsPerSite
	for i := range count {
		n := regions.Node{Name: fmt.Sprint(r.Name, "-gateway-", i+1), Region: r.Name, Zone: r.Name, HTTP: loopback(base + portGatewayHTTP + i)}
		r.Gateways = append(r.Gateways, regions.Gateway{Node: n, Address: loopback(base + portGateway + i)})
	}
}

// stretch gives each of a region's brokers a zone of its own, and likewise its mirror workers. The rest
// is in the first zone.
func stretch(r *regions.Region) {
	zone := func(i int) string { return fmt.Sprintf("%s-%c", r.Name, 'a'+i) }
	for i := range r.Brokers {
		r.Brokers[i].Zone = zone(i)
	}
	for i := range r.Mirrors {
		r.Mirrors[i].Zone = zone(i)
	}
	r.Controller.Zone, r.Etcd.Zone = zone(0), zone(0)
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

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

// ReservePorts finds a free port range. It listens on the range's last port, which no process uses,
// so that no other caller picks the range even while some of its processes are down.
func ReservePorts() (basePort int, reservation io.Closer, err error) {
	for _, i := range rand.Perm(spareRanges) {
		base := firstSparePort + i*Ports
		ln, err := net.Listen("tcp", loopback(base+Ports-1))
		if err != nil {
			continue
		}
		t := layout(base)
		addGateways(t, base, maxGateways)
		network, err := planWAN(t, loopback(base+portWAN), 0)
		if err == nil && append(describe(t, ""), describeWAN(network, "")).checkPorts() == nil {
			return base, ln, nil
		}
		if err := ln.Close(); err != nil {
			return 0, nil, err
		}
	}
	return 0, nil, fmt.Errorf("no range of %d ports from %d to %d is free on 127.0.0.1; stop some other deployments",
		Ports, firstSparePort, firstSparePort+spareRanges*Ports-1)
}
