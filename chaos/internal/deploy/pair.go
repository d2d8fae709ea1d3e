package deploy

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/regions"
)

// UpPair starts a pair in a new folder, and returns once both clusters serve. Each is a deployment of one
// region, on a file of its own, that knows nothing of the other. ConfigFile declares them `kind: kafka`, and
// has the workers. Of the options only the folder, the executable, the base port and Tied apply. The result has
// no Status, and is not to be restarted as a whole. On failure, UpPair stops what it started.
func UpPair(ctx context.Context, o Options) (*Deployment, error) {
	if err := os.MkdirAll(filepath.Join(o.Dir, logFolder), 0o755); err != nil {
		return nil, err
	}
	dir, err := resolve(o.Dir)
	if err != nil {
		return nil, err
	}
	d := &Deployment{Dir: dir, options: o}
	pair := newLayout(o.basePort()).Topology
	pair.Regions = slices.DeleteFunc(pair.Regions, func(r regions.Region) bool { return len(r.Brokers) == 0 })
	var clusters []*Deployment
	for i, r := range pair.Regions {
		foreign := regions.Region{Name: r.Name, Kind: regions.Kafka, Mirrors: r.Mirrors}
		r.Mirrors, r.ObjectStore = nil, nil
		cluster, err := alone(dir, r)
		if err != nil {
			return nil, err
		}
		defer cluster.Close()
		foreign.Bootstrap = cluster.Processes.With(Broker).Addresses()
		pair.Regions[i], clusters, d.Processes = foreign, append(clusters, cluster), append(d.Processes, cluster.Processes...)
	}
	if pair, err = install(dir, lab.ConfigFile, pair); err != nil {
		return nil, err
	}
	d.Processes = append(d.Processes, describe(pair, dir)...)
	d.member, d.operator = pair, pair

	if err = d.Spawn(d.Processes); err == nil {
		var starting errgroup.Group
		for _, cluster := range clusters {
			starting.Go(func() error { return cluster.awaitStart(ctx, restart) }) // A first start would wait for a standby.
		}
		err = starting.Wait()
	}
	if err != nil {
		return nil, errors.Join(err, d.Processes.Stop())
	}
	return d, nil
}

// alone describes a deployment of one region, whose processes are about to be started.
func alone(dir string, r regions.Region) (*Deployment, error) {
	file := r.Name + ".yaml"
	policy := regions.Policy{Storage: regions.StoragePolicy{JournalMB: localJournalMB}}
	t, err := install(dir, file, &regions.Topology{Version: 1, Group: r.Name, Regions: []regions.Region{r}, Policy: policy})
	if err != nil {
		return nil, err
	}
	d := &Deployment{Dir: dir, Processes: describe(t, dir), member: t, operator: t}
	for _, p := range d.Processes {
		p.Config = file
	}
	d.Started = d.Processes
	d.client, err = failover.NewClient(t)
	return d, err
}

// install writes a configuration, and returns it as a server will read it.
func install(dir, file string, t *regions.Topology) (*regions.Topology, error) {
	path := filepath.Join(dir, file)
	data, err := t.Marshal()
	if err == nil {
		err = replaceFile(path, data)
	}
	if err != nil {
		return nil, err
	}
	return regions.Load(path)
}
