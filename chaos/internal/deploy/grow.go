package deploy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast/holdfast/chaos/internal/wan"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
	"github.com/holdfast/holdfast/regions"
)

// takeUpLimit is how long running servers have to take up a changed configuration.
const takeUpLimit = 30 * time.Second

// AddBrokers lists more brokers in a region, and returns them once they serve. They hold nothing until a rebalance.
func (d *Deployment) AddBrokers(ctx context.Context, region string, more int) (Processes, error) {
	nth := slices.IndexFunc(clusterPlaces, func(p place) bool { return p.name == region })
	have := len(d.Processes.InRegion(region).With(Broker))
	if nth < 0 || have == 0 || have+more > lab.MaxBrokers {
		return nil, fmt.Errorf("%s has %d brokers, and cannot get %d more", region, have, more)
	}
	return d.add(ctx, func(l layout) { l.fill(nth, have+more) })
}

// AddRegion lists region south and site witness-2, and returns their processes once they answer and etcd has
// five members. South is no standby until `holdfast standby add` makes it one.
func (d *Deployment) AddRegion(ctx context.Context) (Processes, error) {
	return d.add(ctx, func(l layout) { l.addThirdRegion(brokersPerRegion) })
}

func (d *Deployment) add(ctx context.Context, edit func(layout)) (added Processes, err error) {
	before := d.Processes
	if err := d.relist(ctx, edit); err != nil {
		return nil, err
	}
	d.Started = d.Processes.Where(func(p *Process) bool { return !slices.Contains(before, p) })
	if err := d.Spawn(d.Started); err != nil {
		return nil, err
	}
	return d.Started, d.awaitStart(ctx, afterWipe)
}

// Remove stops processes, and returns once the others have taken up a configuration without them. They refuse
// one that lacks a broker with replicas. The data stays.
func (d *Deployment) Remove(ctx context.Context, ps Processes) error {
	if err := ps.Stop(); err != nil {
		return err
	}
	var names []string
	for _, p := range ps {
		names = append(names, p.Name)
	}
	return d.relist(ctx, func(l layout) { l.Regions = l.Without(names...).Regions })
}

// relist edits the configuration's servers, and waits for those that run to take it up.
func (d *Deployment) relist(ctx context.Context, edit func(layout)) error {
	lock, err := lockFolder(ctx, d.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := editServers(d.Dir, edit); err != nil {
		return err
	}
	t, all, err := configure(d.Dir, Options{})
	if err != nil {
		return err
	}
	for i, p := range all {
		p.failpoints = d.options.Failpoints
		if old := d.Processes.Named(p.Name); len(old) > 0 {
			all[i], old[0].listens = old[0], p.listens
		}
	}
	d.Processes = all
	if err := errors.Join(writeProcesses(d.Dir, all), d.member.TakeUp(t)); err != nil {
		return err
	}
	return d.awaitTakeUp(ctx)
}

// awaitTakeUp waits until no server that answers goes by another list of servers than the folder's.
func (d *Deployment) awaitTakeUp(ctx context.Context) error {
	want := d.member.ListDigest()
	behind := d.Processes.With(Etcd, Broker, Mirror, Gateway, Controller).Running()
	for deadline := time.Now().Add(takeUpLimit); ; {
		reports := make(map[*Process]*vitals.Report)
		var asking sync.WaitGroup
		for _, p := range behind {
			r := new(vitals.Report)
			reports[p] = r
			asking.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, answerLimit)
				defer cancel()
				_ = serve.Ask(ctx, d.member.Identity(), p.HTTP, vitals.Path, nil, r) // A silent one takes it up when it can.
			})
		}
		asking.Wait()
		if behind = behind.Where(func(p *Process) bool { return reports[p].List != "" && reports[p].List != want }); len(behind) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s has not taken up %s: %s", behind[0].Name, filepath.Join(d.Dir, lab.ConfigFile), reports[behind[0]].Unapplied)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// editServers rewrites the regions of a folder's configuration, if the edit changes them, and keeps the rest as
// it is written. New servers have their certificates before the file names them.
func editServers(dir string, edit func(layout)) error {
	path := filepath.Join(dir, lab.ConfigFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	old, err := regions.Parse(data, path)
	if err != nil {
		return err
	}
	network, err := wan.Load(filepath.Join(dir, wanFile))
	hasWAN := !errors.Is(err, fs.ErrNotExist)
	if hasWAN && err != nil {
		return fmt.Errorf("%w: %w", regions.ErrInvalid, err)
	}
	l := layout{new(regions.Topology), poolOf(basePortOf(old), old)}
	for _, r := range network.Routes {
		l.ports.taken[r.Listen] = true
	}
	data, err = editRegions(data, l, edit)
	if err := errors.Join(err, l.ports.err()); err != nil || data == nil {
		return err
	}
	next, err := regions.Parse(data, path)
	if err == nil && hasWAN {
		_, err = planWAN(next, network)
	}
	if err != nil {
		return err
	}
	known := describe(old, dir)
	added := describe(next, dir).Where(func(p *Process) bool { return len(known.Named(p.Name)) == 0 })
	if err := added.checkPorts(); err != nil {
		return err
	}
	for _, p := range added {
		if next.Security == nil {
			break
		}
		if _, err := next.Issuer().Issue([]string{p.Name}, nil, trust.Lifetime); err != nil {
			return err
		}
	}
	return replaceFile(path, data)
}

// editRegions fills a layout with a file's regions as they are written, and returns the file with the edit's
// result. That is nil if the edit has changed no server.
func editRegions(data []byte, l layout, edit func(layout)) ([]byte, error) {
	var file yaml.Node
	if err := yaml.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	keys := file.Content[0].Content
	i := slices.IndexFunc(keys, func(key *yaml.Node) bool { return key.Value == "regions" && key.Column == keys[0].Column })
	if i < 0 {
		return nil, fmt.Errorf("%w: %s has no plain `regions:`; add the servers by hand", regions.ErrInvalid, lab.ConfigFile)
	}
	if err := keys[i+1].Decode(&l.Regions); err != nil {
		return nil, err
	}
	before := l.ListDigest()
	if edit(l); l.ListDigest() == before {
		return nil, nil
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(keys[i+1].Encode(l.Regions), encoder.Encode(&file), encoder.Close())
	return out.Bytes(), err
}

// basePortOf goes by the first block's site that the topology still has.
func basePortOf(t *regions.Topology) int {
	for _, p := range clusterPlaces[:2] {
		if c, err := t.Controller(p.name + "-controller"); err == nil {
			if link, err := netip.ParseAddrPort(c.Link); err == nil {
				return int(link.Port()) - p.port - portControllerLink
			}
		}
	}
	return lab.DefaultBasePort
}
