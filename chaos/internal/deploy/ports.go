package deploy

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"

	"github.com/holdfast/holdfast/regions"
)

// ReservePorts picks from these, which are below the ephemeral range.
const firstSparePort, spareRanges = 20000, 60

// usablePorts leaves the last of a range to ReservePorts.
const usablePorts = Ports - 1

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// portPool hands out the ports of a deployment's range.
type portPool struct {
	base  int
	taken map[string]bool
	// short counts the ports that were asked for when none was left.
	short int
}

func newPortPool(base int) *portPool {
	return &portPool{base: base, taken: map[string]bool{loopback(base + portWAN): true}}
}

// take returns the first free address from a place in the range on, and then from its start.
func (p *portPool) take(place int) string {
	for i := range usablePorts {
		if address := loopback(p.base + (place+i)%usablePorts); !p.taken[address] {
			p.taken[address] = true
			return address
		}
	}
	p.short++
	return ""
}

// err says whether every take has had a port.
func (p *portPool) err() error {
	if p.short > 0 {
		return fmt.Errorf("%w: the servers and the WAN would need %d ports, and have %d; ask for fewer brokers, or leave out --rtt",
			regions.ErrInvalid, usablePorts+p.short, usablePorts)
	}
	return nil
}

// ReservePorts finds a free port range. It listens on the range's last port, which no process uses,
// so that no other caller picks the range even while some of its processes are down.
func ReservePorts() (basePort int, reservation io.Closer, err error) {
	for _, i := range rand.Perm(spareRanges) {
		base := firstSparePort + i*Ports
		ln, err := net.Listen("tcp", loopback(base+usablePorts))
		if err != nil {
			continue
		}
		all := new(Process)
		for port := range usablePorts {
			all.listens = append(all.listens, loopback(base+port))
		}
		if (Processes{all}).checkPorts() == nil {
			return base, ln, nil
		}
		if err := ln.Close(); err != nil {
			return 0, nil, err
		}
	}
	return 0, nil, fmt.Errorf("no range of %d ports from %d to %d is free on 127.0.0.1; stop some other deployments",
		Ports, firstSparePort, firstSparePort+spareRanges*Ports-1)
}

// poolOf is what is left of a range once a topology has its ports.
func poolOf(base int, t *regions.Topology) *portPool {
	pool := newPortPool(base)
	for _, s := range t.Servers() {
		for _, l := range s.Listeners {
			pool.taken[l.Listen] = true
		}
	}
	return pool
}
