// Package datadir gives one process the sole use of a data folder, and remembers whose it is.
//
// The folder holds two files of this package's. Callers keep their data in subfolders.
//
//	lock        held with flock while the folder is open; contains the holder's pid
//	owner.json  {"version": 1, "group": …, "node": …, "cluster": …}
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	lockFile      = "lock"
	ownerFile     = "owner.json"
	ownerVersion  = 1
	maxOwnerBytes = 4 << 10
)

type owner struct {
	Version int    `json:"version"`
	Group   string `json:"group"`
	Node    string `json:"node"`
	Cluster string `json:"cluster,omitempty"` // empty until BindCluster
}

// Dir is an open data folder.
type Dir struct {
	path string
	lock *os.File

	mu    sync.Mutex
	owner owner
}

// Open creates the folder if need be, locks it, and claims it for a node of a cluster group. It
// refuses a folder that is in use or that is another's.
func Open(path, group, node string) (*Dir, error) {
	d := &Dir{path: filepath.Clean(path)}
	if err := makeFolder(d.path); err != nil {
		return nil, fmt.Errorf("cannot create data folder %s: %w; set data_dir to a folder that this user can write", d.path, err)
	}
	if err := d.takeLock(); err != nil {
		return nil, err
	}
	if err := d.claim(group, node); err != nil {
		d.lock.Close()
		return nil, err
	}
	return d, nil
}

// BindCluster ties the folder to a cluster id for good, and refuses any other id from then on.
func (d *Dir) BindCluster(id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch d.owner.Cluster {
	case id:
		return nil
	case "":
		bound := d.owner
		bound.Cluster = id
		return d.write(bound)
	}
	return fmt.Errorf("data folder %s belongs to cluster %s, but etcd holds cluster %s; "+
		"configure the etcd that the folder was used with, or move the folder away to join with no data",
		d.path, d.owner.Cluster, id)
}

// Close releases the folder. The lock file stays: removing it would let two processes lock two
// files of the same name.
func (d *Dir) Close() error { return d.lock.Close() }

func (d *Dir) takeLock() error {
	f, err := os.OpenFile(filepath.Join(d.path, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("cannot lock data folder %s: %w; set data_dir to a folder that this user can write", d.path, err)
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		defer f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("data folder %s is locked by %s; stop it, or give this server another data_dir", d.path, holder(f))
		}
		return fmt.Errorf("cannot lock data folder %s: %w; put it on a local file system", d.path, err)
	}
	// The pid only improves a message, so a full disk must not keep the folder from opening.
	if f.Truncate(0) == nil {
		_, _ = fmt.Fprintln(f, os.Getpid())
	}
	d.lock = f
	return nil
}

func holder(lock *os.File) string {
	text, _ := io.ReadAll(io.LimitReader(lock, 32))
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return fmt.Sprintf("process %d", pid)
	}
	return "another process"
}

func (d *Dir) claim(group, node string) error {
	name := filepath.Join(d.path, ownerFile)
	f, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return d.write(owner{Version: ownerVersion, Group: group, Node: node})
	}
	if err != nil {
		return fmt.Errorf("cannot tell whose data folder %s is: %w; let this user read it", d.path, err)
	}
	defer f.Close()

	data, err := io.ReadAll(io.LimitReader(f, maxOwnerBytes+1))
	if err != nil {
		return fmt.Errorf("cannot tell whose data folder %s is: %w; check its disk", d.path, err)
	}
	// Unmarshal fills in what it can, so another version is recognised even if its fields differ.
	err = json.Unmarshal(data, &d.owner)
	switch o := d.owner; {
	case o.Version != 0 && o.Version != ownerVersion:
		return fmt.Errorf("data folder %s has format version %d, and this holdfast reads version %d; run the release that wrote it, or a newer one",
			d.path, o.Version, ownerVersion)
	case err != nil || len(data) > maxOwnerBytes || o.Version == 0 || o.Group == "" || o.Node == "":
		return fmt.Errorf("%s is damaged; if the folder is %s's, delete that one file and start again", name, node)
	case o.Group != group:
		return fmt.Errorf("data folder %s belongs to group %q, not %q; correct the group's name, or give %s another data_dir", d.path, o.Group, group, node)
	case o.Node != node:
		return fmt.Errorf("data folder %s belongs to node %q, not %q; start it as %s, or give %s another data_dir", d.path, o.Node, node, o.Node, node)
	}
	return nil
}

func (d *Dir) write(o owner) error {
	data, err := json.Marshal(o)
	if err == nil {
		err = WriteFile(filepath.Join(d.path, ownerFile), append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("cannot record the owner of data folder %s: %w; check its free space and permissions", d.path, err)
	}
	d.owner = o
	return nil
}
