package metadata

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/textfile"
)

// A snapshot is read through etcd's ordinary API, so it has one group's keys and needs no right to any
// other. It is not in etcd's own format, which etcd's tools would put back as if it were current.
//
//	{"format": "holdfast-snapshot", "version": 1, "sha256": …,
//	 "snapshot": {"group": …, "taken_at": …, "era": …, "revision": …, "records": {<key>: <its value in etcd>}}}
//
// The sum is of "snapshot" without white space.
const (
	snapshotFormat   = "holdfast-snapshot"
	snapshotVersion  = 1
	maxSnapshotBytes = 512 << 20
)

type snapshotFile struct {
	Format   string          `json:"format"`
	Version  int             `json:"version"`
	SHA256   string          `json:"sha256"`
	Snapshot json.RawMessage `json:"snapshot"`
}

type snapshotBody struct {
	Group    string                         `json:"group"`
	TakenAt  time.Time                      `json:"taken_at"`
	Era      decide.Era                     `json:"era"`
	Revision stream.Revision                `json:"revision"`
	Records  map[decide.Key]json.RawMessage `json:"records"`
}

// Snapshot is what a group's keys once were. Nothing may act on it as on a store's view.
type Snapshot struct {
	*View
	Group   string
	TakenAt time.Time
}

// Snapshot reads every key at one revision, with a quorum's confirmation.
func (s *Store) Snapshot(ctx context.Context) (*Snapshot, error) {
	if err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	v := s.View()
	if v.Term() == 0 {
		return nil, errors.New("etcd holds no group, so there is nothing to save; run holdfast status")
	}
	return &Snapshot{View: v, Group: s.group, TakenAt: time.Now().UTC().Truncate(time.Second)}, nil
}

// Marshal gives the snapshot's file.
func (s *Snapshot) Marshal() ([]byte, error) {
	body := snapshotBody{Group: s.Group, TakenAt: s.TakenAt, Era: s.Era(), Revision: s.Revision(), Records: map[decide.Key]json.RawMessage{}}
	for r := range s.Under("") {
		value, err := encode(r.Value)
		if err != nil {
			return nil, err
		}
		body.Records[r.Key] = json.RawMessage(value)
	}
	inner, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(snapshotFile{Format: snapshotFormat, Version: snapshotVersion, SHA256: fmt.Sprintf("%x", sha256.Sum256(inner)), Snapshot: inner})
	if len(data) >= maxSnapshotBytes {
		return nil, fmt.Errorf("the snapshot would be over the limit of %d MiB", maxSnapshotBytes>>20)
	}
	return append(data, '\n'), err
}

// ReadSnapshot verifies a file, and every record in it.
func ReadSnapshot(r io.Reader) (*Snapshot, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSnapshotBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxSnapshotBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB, so holdfast etcd snapshot did not write it", maxSnapshotBytes>>20)
	}
	var file snapshotFile
	var inner bytes.Buffer
	var body snapshotBody
	switch err := json.Unmarshal([]byte(textfile.Decode(data)), &file); {
	case file.Format != snapshotFormat:
		return nil, errors.New("it is cut short, or is not a file of holdfast etcd snapshot; etcdctl's snapshots cannot be used")
	case file.Version != snapshotVersion:
		return nil, fmt.Errorf("it has format version %d, and this release reads %d; run the release that wrote it", file.Version, snapshotVersion)
	case err != nil || json.Compact(&inner, file.Snapshot) != nil || fmt.Sprintf("%x", sha256.Sum256(inner.Bytes())) != file.SHA256 || json.Unmarshal(inner.Bytes(), &body) != nil:
		return nil, errors.New("it is damaged, for its checksum is wrong; use another snapshot")
	}
	var records []decide.Record
	for key, raw := range body.Records {
		value, err := decode(key, raw)
		if err != nil {
			return nil, err
		}
		records = append(records, decide.Record{Key: key, Value: value, Revision: body.Revision})
	}
	return &Snapshot{View: newView(emptySnapshot(body.Era).with(body.Revision, records)), Group: body.Group, TakenAt: body.TakenAt}, nil
}
