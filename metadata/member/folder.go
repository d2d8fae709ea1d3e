package member

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/holdfast/holdfast/internal/datadir"
)

const recordVersion = 1

// roster holds the ticket of each member that a cluster was founded with, by name.
type roster map[string]string

// record is stored as join/record.json.
type record struct {
	Version int    `json:"version"`
	Ticket  string `json:"ticket,omitempty"` // empty once spent
	Roster  roster `json:"roster,omitempty"` // only on the members that are in it
}

// folder is what a member keeps on disk: etcd's own files under etcd/, and its record.
type folder struct {
	record
	path string
	// hasLog is whether etcd has a write-ahead log here, which it creates before it takes any part
	// in raft.
	hasLog bool
}

func openFolder(path string) (*folder, error) {
	f := &folder{path: path}
	switch data, err := os.ReadFile(f.recordFile()); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(data, &f.record) != nil || f.Version != recordVersion:
		return nil, fmt.Errorf("%s is damaged, or not of format version %d; run the release that wrote it, or delete that one file",
			f.recordFile(), recordVersion)
	}

	// A folder that cannot be read must not pass for an empty one.
	logs, err := os.ReadDir(etcddir.ToWALDir(f.etcdDir()))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range logs {
		f.hasLog = f.hasLog || filepath.Ext(entry.Name()) == ".wal"
	}
	switch {
	case f.hasLog:
		return f, nil
	case f.Ticket != "":
		return f, f.discardEtcd() // whatever is there is from a first start that was cut short
	}
	if _, err := os.Stat(etcddir.ToBackendFileName(f.etcdDir())); !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("data folder %s has etcd's database but not its write-ahead log; move the folder away, and the member will replace itself", path)
	}
	return f, f.newTicket()
}

func (f *folder) etcdDir() string    { return filepath.Join(f.path, "etcd") }
func (f *folder) recordFile() string { return filepath.Join(f.path, "join", "record.json") }

func (f *folder) discardEtcd() error { return os.RemoveAll(f.etcdDir()) }

// newTicket gives up any place in a roster.
func (f *folder) newTicket() error { return f.save(rand.Text(), nil) }

func (f *folder) setRoster(r roster) error { return f.save(f.Ticket, r) }

// spendTicket notes that etcd has run here, so that losing etcd's files alone counts as a wipe.
func (f *folder) spendTicket() error {
	f.hasLog = true
	if f.Ticket == "" {
		return nil
	}
	return f.save("", f.Roster)
}

func (f *folder) save(ticket string, r roster) error {
	next := record{Version: recordVersion, Ticket: ticket, Roster: r}
	data, err := json.Marshal(next)
	if err == nil {
		err = datadir.WriteFile(f.recordFile(), data)
	}
	if err != nil {
		return fmt.Errorf("cannot write to data folder %s: %w; check its free space and permissions", f.path, err)
	}
	f.record = next
	return nil
}
