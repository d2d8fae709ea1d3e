package drill

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/chaos/internal/seaweed"
	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/regions"
)

// storeServer is a region's object store, as faults see it.
type storeServer interface {
	Start(context.Context) error
	Kill() error
	// Wipe deletes the objects of one that is killed.
	Wipe() error
	Close() error
}

// folderStore is down while its folder has another name.
type folderStore string

func (f folderStore) away() string { return string(f) + ".stopped" }

func (f folderStore) Start(context.Context) error {
	return errors.Join(os.MkdirAll(f.away(), 0o750), os.Rename(f.away(), string(f)))
}

func (f folderStore) Kill() error  { return os.Rename(string(f), f.away()) }
func (f folderStore) Wipe() error  { return os.RemoveAll(f.away()) }
func (f folderStore) Close() error { return nil }

// startStores gives each region a store that the script can stop. The caller closes them, whatever it returns.
func (r *run) startStores(dir string) (map[string]regions.ObjectStore, error) {
	dir, err := filepath.Abs(filepath.Join(dir, "stores"))
	if err != nil {
		return nil, err
	}
	settings := map[string]regions.ObjectStore{}
	r.stores = map[string]storeServer{}
	for _, region := range []string{east, west} {
		folder := filepath.Join(dir, region)
		if r.config.SeaweedFS == "" {
			r.stores[region], settings[region] = folderStore(folder), regions.ObjectStore{Folder: folder}
			continue
		}
		server, err := seaweed.New(r.config.SeaweedFS, folder)
		if err != nil {
			return nil, err
		}
		r.stores[region], settings[region] = server, server.Store
		r.step("starting SeaweedFS for %s at %s", region, server.Store.Endpoint)
	}
	var starting errgroup.Group
	for _, s := range r.stores {
		starting.Go(func() error { return s.Start(r.ctx) })
	}
	return settings, starting.Wait()
}

func (r *run) closeStores() {
	for _, s := range r.stores {
		r.fail(s.Close())
	}
}

// storedBytes is the size of all that the brokers have in a region's store.
func (r *run) storedBytes(region string) (bytes int64, err error) {
	store, err := objects.Open(objects.Config(*r.deployment.Operator().ObjectStore(region)))
	if err != nil {
		return 0, err
	}
	found, err := store.List(r.ctx, "")
	for _, o := range found {
		if o.Key != seaweed.ProbeKey {
			bytes += o.Size
		}
	}
	return bytes, err
}
