package log

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// A tail's description is an envelope around a stream.Tail as JSON. It is written after the tail's
// batches and before the cut, and deleted after them, so batches that left a log are never unlisted.
const (
	descriptionSuffix = ".tail"
	descriptionMagic  = "HFTL"
)

// ErrNoTail says that the store has no tail of that name, or that the tail lacks the offset.
var ErrNoTail = errors.New("there is no such tail")

// catalog caches the descriptions, which are read on first use.
type catalog struct {
	mu    sync.Mutex
	tails map[string]stream.Tail // by path without suffix
	// unreadable says what is wrong with each description that cannot be used. Its tail is kept.
	unreadable map[string]string
}

func (s *Store) tailPath(p stream.Partition, name string) string {
	return s.path(asideName, p.String(), name)
}

// Tails lists the tails that were set aside, and the descriptions that cannot be read.
func (s *Store) Tails() (tails []stream.Tail, unreadable []string, err error) {
	s.aside.mu.Lock()
	defer s.aside.mu.Unlock()
	if err := s.loadTailsLocked(); err != nil {
		return nil, nil, err
	}
	return slices.SortedFunc(maps.Values(s.aside.tails), func(a, b stream.Tail) int {
		return cmp.Or(a.Partition().Compare(b.Partition()), cmp.Compare(a.Name, b.Name))
	}), slices.Sorted(maps.Values(s.aside.unreadable)), nil
}

func (s *Store) loadTailsLocked() error {
	if err := s.err(); err != nil || s.aside.tails != nil {
		return err
	}
	tails, unreadable := make(map[string]stream.Tail), make(map[string]string)
	folders, err := s.list(s.path(asideName))
	if err != nil {
		return err
	}
	for _, folder := range folders {
		p, err := stream.ParsePartition(folder)
		if err != nil {
			continue
		}
		files, err := s.list(s.path(asideName, folder))
		if err != nil {
			return err
		}
		for _, file := range files {
			name, described := strings.CutSuffix(file, descriptionSuffix)
			if !described {
				continue
			}
			if t, err := s.readDescription(p, name); err == nil {
				tails[s.tailPath(p, name)] = t
			} else {
				unreadable[s.tailPath(p, name)] = fmt.Sprintf("%s: %v", s.tailPath(p, file), err)
			}
		}
	}
	s.aside.tails, s.aside.unreadable = tails, unreadable
	return nil
}

func (s *Store) readDescription(p stream.Partition, name string) (t stream.Tail, err error) {
	data, err := s.readFile(s.tailPath(p, name) + descriptionSuffix)
	if err != nil {
		return t, err
	}
	d, err := openEnvelope(data, descriptionMagic)
	if err == nil {
		err = json.Unmarshal(d.rest, &t)
	}
	if err == nil && (t.Partition() != p || t.Name != name) {
		err = fmt.Errorf("%w: it describes %s of partition %s", ErrCorrupt, t.Name, t.Partition())
	}
	return t, err
}

// describe durably lists a tail whose batches are in place.
func (s *Store) describe(t stream.Tail) error {
	path := s.tailPath(t.Partition(), t.Name)
	// A cut that a crash interrupted may have left the log with less than the file has.
	if old, err := s.readDescription(t.Partition(), t.Name); err == nil {
		t.MayHoldAck = t.MayHoldAck || old.MayHoldAck
		err := s.withFile(path+segmentSuffix, func(_ vfs.File, size int64) error {
			if t.Bytes < old.Bytes && old.Bytes <= size {
				t.Runs, t.Bytes = old.Runs, old.Bytes
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	body, err := json.Marshal(t)
	if err != nil {
		return err
	}
	e := append(newEnvelope(descriptionMagic), body...)
	if err := s.replaceFile(path+descriptionSuffix, writeBytes(e.seal())); err != nil {
		return err
	}
	s.aside.mu.Lock()
	if s.aside.tails != nil {
		s.aside.tails[path] = t
		delete(s.aside.unreadable, path)
	}
	s.aside.mu.Unlock()
	return s.syncDir(filepath.Dir(path))
}

// tail looks a name up, so that no name from outside becomes a path.
func (s *Store) tail(p stream.Partition, name string) (stream.Tail, error) {
	s.aside.mu.Lock()
	defer s.aside.mu.Unlock()
	if err := s.loadTailsLocked(); err != nil {
		return stream.Tail{}, err
	}
	t := s.aside.tails[s.tailPath(p, name)]
	if t.Name != name || t.Partition() != p || name == "" {
		return stream.Tail{}, ErrNoTail
	}
	return t, nil
}

// TailRun finds the run of a tail that holds an offset.
func (s *Store) TailRun(p stream.Partition, name string, from stream.Offset) (stream.Tail, stream.TailRun, error) {
	t, err := s.tail(p, name)
	for _, r := range t.Runs {
		if r.From <= from && from < r.To {
			return t, r, nil
		}
	}
	return t, stream.TailRun{}, cmp.Or(err, ErrNoTail)
}

// OpenTail reads a tail's batches, from the start of the run that holds an offset, which is not
// offloaded. It does not verify them.
func (s *Store) OpenTail(p stream.Partition, name string, from stream.Offset) (io.ReadCloser, error) {
	t, run, err := s.TailRun(p, name, from)
	if err != nil {
		return nil, err
	}
	f, err := s.fs.Open(s.tailPath(p, t.Name) + segmentSuffix)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, run.Position, t.Bytes-run.Position), f}, nil
}

// DeleteTail durably removes a tail that Tails has listed, unless it has been cut again since.
func (s *Store) DeleteTail(listed stream.Tail) error {
	p := listed.Partition()
	return s.Log(p).mutate("delete a tail of", func() error {
		t, err := s.tail(p, listed.Name)
		if errors.Is(err, ErrNoTail) {
			return nil
		} else if err != nil || !t.CutAt.Equal(listed.CutAt) {
			return err
		}
		path := s.tailPath(p, t.Name)
		dir := filepath.Dir(path)
		s.Log(p).copied.Store(nil) // It may be of this very file.
		for _, suffix := range []string{segmentSuffix, descriptionSuffix} {
			if err := s.remove(path + suffix); err != nil {
				return err
			}
			if err := s.syncDir(dir); err != nil {
				return err
			}
		}
		s.aside.mu.Lock()
		delete(s.aside.tails, path)
		s.aside.mu.Unlock()
		if left, err := s.list(dir); err != nil || len(left) > 0 {
			return err
		}
		return s.remove(dir) // If a crash brings it back, it is empty.
	})
}
