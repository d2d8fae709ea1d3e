package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/wan"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// portWAN is the place of the WAN's HTTP address. Its routes follow.
const portWAN = 3 * portsPerSite

// Link is what is wrong with one direction between two sites.
type Link = wan.Link

var errNoWAN = errors.New("this deployment has no WAN; start it with a round trip")

// Impair replaces the state of the direction from one site to another. The zero Link mends it, and so
// does a restart of the WAN's process.
func (d *Deployment) Impair(ctx context.Context, from, to string, l Link) error {
	proxy := d.Processes.With(WAN)
	if len(proxy) == 0 {
		return errNoWAN
	}
	return wan.Impair(ctx, d.member.Identity(), proxy[0].HTTP, from, to, l)
}

// Heal mends every direction. Without a WAN there is nothing to mend.
func (d *Deployment) Heal(ctx context.Context) error {
	proxy := d.Processes.With(WAN)
	if len(proxy) == 0 {
		return nil
	}
	return wan.Heal(ctx, d.member.Identity(), proxy[0].HTTP)
}

// LinkBytes counts what has crossed the WAN on the brokers' links, both ways: mirroring, and the probes.
func (d *Deployment) LinkBytes(ctx context.Context) (total int64, err error) {
	proxy := d.Processes.With(WAN)
	if len(proxy) == 0 {
		return 0, errNoWAN
	}
	counts, err := wan.Carried(ctx, d.member.Identity(), proxy[0].HTTP)
	for _, b := range d.member.Brokers() {
		total += counts[b.Link]
	}
	return total, err
}

// RunWAN is the proxy between a deployment's sites, on the file that Up wrote for it. It returns nil when ctx ends.
func RunWAN(ctx context.Context, path string) error {
	first, err := loadWAN(path)
	if err != nil {
		return err
	}
	plans := make(chan wan.Plan)
	go func() {
		for last := first; ctx.Err() == nil; {
			time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
			if c, err := wan.Load(path); err != nil || slices.Equal(c.Routes, last.Routes) {
				continue
			}
			if next, err := loadWAN(path); err == nil {
				select {
				case plans <- next:
					last = next
				case <-ctx.Done():
				}
			}
		}
	}()
	return wan.Run(ctx, first, plans)
}

func loadWAN(path string) (p wan.Plan, err error) {
	if p.Config, err = wan.Load(path); err != nil {
		return p, fmt.Errorf("%w: %w", regions.ErrInvalid, err)
	}
	t, err := regions.Load(filepath.Join(filepath.Dir(path), lab.ConfigFile))
	if err != nil {
		return p, err
	}
	self, err := asMember(t)
	if err != nil {
		return p, err
	}
	p.Keys = wan.Keys{Self: self.Identity(), Members: map[string]*trust.Identity{}}
	for _, m := range t.EtcdMembers() {
		member, err := t.AsServer(m.Name, nil)
		if err != nil {
			return p, err
		}
		p.Members[m.Region] = member.Identity()
	}
	return p, nil
}

// crossing lists those of a region's addresses that other sites dial, but for etcd's peer address.
func crossing(r *regions.Region) []*string {
	var addresses []*string
	for i := range r.Brokers {
		addresses = append(addresses, &r.Brokers[i].Link)
	}
	if r.Controller != nil {
		addresses = append(addresses, &r.Controller.Link)
	}
	if r.Etcd != nil {
		addresses = append(addresses, &r.Etcd.Client, &r.Etcd.HTTP)
	}
	return addresses
}

// planWAN gives each site a port of its own for each server elsewhere. A route of the old plan keeps its port.
func planWAN(t *regions.Topology, old wan.Config) (wan.Config, error) {
	http, err := netip.ParseAddrPort(old.HTTP)
	if err != nil {
		return wan.Config{}, err
	}
	ports, kept := poolOf(int(http.Port())-portWAN, t), map[wan.Route]string{}
	for _, r := range old.Routes {
		if !ports.taken[r.Listen] {
			kept[wan.Route{Target: r.Target, From: r.From, To: r.To}], ports.taken[r.Listen] = r.Listen, true
		}
	}
	c := wan.Config{Version: wan.Version, HTTP: old.HTTP, RTT: old.RTT}
	add := func(from, to, target string) {
		r := wan.Route{Target: target, From: from, To: to}
		if r.Listen = kept[r]; r.Listen == "" {
			r.Listen = ports.take(portWAN)
		}
		c.Routes = append(c.Routes, r)
	}
	// etcd stores its peer addresses, so they are the same for every site.
	for _, m := range t.EtcdMembers() {
		add("", m.Region, m.Peer)
	}
	for _, from := range t.Regions {
		c.Sites = append(c.Sites, from.Name)
		for _, to := range t.Regions {
			if to.Name == from.Name {
				continue
			}
			for _, address := range crossing(&to) {
				add(from.Name, to.Name, *address)
			}
		}
	}
	if err := ports.err(); err != nil {
		return wan.Config{}, err
	}
	if err := c.Check(); err != nil {
		return wan.Config{}, fmt.Errorf("%w: %w", regions.ErrInvalid, err)
	}
	return c, nil
}

func writeWAN(dir string, c wan.Config) error {
	data, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, wanFile), append(data, '\n'))
}

func siteFile(site string) string { return filepath.Join(siteFolder, site+".yaml") }

// routeThrough brings the WAN's routes and the sites' files up to date with the folder's configuration,
// which its owner may have edited, and returns the processes that run on them.
func routeThrough(old wan.Config, t *regions.Topology, dir string) (Processes, error) {
	c, err := planWAN(t, old)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(c.Routes, old.Routes) {
		if err := writeWAN(dir, c); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(filepath.Join(dir, siteFolder), 0o755); err != nil {
		return nil, err
	}
	for _, site := range c.Sites {
		if err := writeSite(dir, site, c.Routes); err != nil {
			return nil, err
		}
	}
	servers := describe(t, dir)
	for _, p := range servers {
		p.Config = siteFile(p.Region)
	}
	return append(Processes{describeWAN(c, dir)}, servers...), nil
}

// writeSite writes the configuration as one site sees it.
func writeSite(dir, site string, routes []wan.Route) error {
	t, err := regions.Load(filepath.Join(dir, lab.ConfigFile))
	if err != nil {
		return err
	}
	via := map[string]string{}
	for _, r := range routes {
		if r.From == site || r.From == "" {
			via[r.Target] = r.Listen
		}
	}
	var paths []*string
	if s := t.Security; s != nil {
		paths = slices.DeleteFunc([]*string{&s.Certificates, &s.CAFile, &s.UsersCAFile}, func(path *string) bool { return *path == "" })
	}
	for _, r := range t.Regions {
		for _, address := range crossing(&r) {
			if r.Name != site {
				*address = via[*address]
			}
		}
		for i := range r.Brokers {
			paths = append(paths, &r.Brokers[i].DataDir)
		}
		if m := r.Etcd; m != nil {
			m.Peer, m.PeerListen = via[m.Peer], m.Peer
			paths = append(paths, &m.DataDir)
		}
	}
	// Relative paths keep the folder's own name, which may be any bytes, out of the file.
	for _, path := range paths {
		if *path, err = filepath.Rel(filepath.Join(dir, siteFolder), *path); err != nil {
			return err
		}
	}
	data, err := t.Marshal()
	if err != nil {
		return err
	}
	header := "# Each `holdfast up` writes this anew from ../" + lab.ConfigFile + ", with the WAN's ports for the other sites.\n"
	return replaceFile(filepath.Join(dir, siteFile(site)), append([]byte(header), data...))
}

func describeWAN(c wan.Config, dir string) *Process {
	p := &Process{Name: string(WAN), Role: WAN, Address: c.HTTP, HTTP: c.HTTP, Config: wanFile, dir: dir, listens: []string{c.HTTP}}
	for _, r := range c.Routes {
		p.listens = append(p.listens, r.Listen)
	}
	return p
}
