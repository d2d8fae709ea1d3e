package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/holdfast/holdfast/internal/vfs"
)

// partialSuffix marks a file that is renamed once it is whole.
const partialSuffix = ".partial"

func (s *Store) path(names ...string) string {
	return filepath.Join(s.dir, filepath.Join(names...))
}

// sync runs one sync. A failure stops the store, and none is tried after that: the kernel reports a
// lost write only once, so a second try would succeed without having written anything.
func (s *Store) sync(run func() error) error {
	if err := s.err(); err != nil {
		return err
	}
	if s.options.OnSync != nil {
		defer func(began time.Time) { s.options.OnSync(time.Since(began)) }(time.Now())
	}
	return s.failOn(run())
}

func (s *Store) syncDir(dir string) error {
	return s.sync(func() error { return s.fs.SyncDir(dir) })
}

// syncRoot makes the store's own folder durable, once for all who have changed it.
func (s *Store) syncRoot() error {
	s.rootMu.Lock()
	defer s.rootMu.Unlock()
	if !s.rootDirty.Swap(false) {
		return s.err()
	}
	return s.syncDir(s.dir)
}

// makeDir durably makes a folder and any missing parents. It syncs even if the folder exists, since
// a process that was killed may have left it unsynced.
func (s *Store) makeDir(dir string) error {
	parent := filepath.Dir(filepath.Clean(dir))
	err := s.fs.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = s.makeDir(parent); err == nil {
			err = s.fs.Mkdir(dir)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return s.syncDir(parent)
}

// remove deletes a file, if it is there.
func (s *Store) remove(path string) error {
	if err := s.fs.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// list is empty for a folder that is not there.
func (s *Store) list(dir string) ([]string, error) {
	names, err := s.fs.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// withFile opens a file for as long as use runs.
func (s *Store) withFile(path string, use func(f vfs.File, size int64) error) error {
	f, err := s.fs.Open(path)
	if err != nil {
		return err
	}
	size, err := f.Size()
	if err == nil {
		err = use(f, size)
	}
	return errors.Join(err, f.Close())
}

func (s *Store) readFile(path string) (data []byte, err error) {
	err = s.withFile(path, func(f vfs.File, size int64) error {
		data = make([]byte, size)
		return readAt(f, data, 0)
	})
	return data, err
}

// readAt fills b, and calls a file that ends first corrupt.
func readAt(f vfs.File, b []byte, at int64) error {
	n, err := f.ReadAt(b, at)
	switch {
	case n == len(b):
		return nil
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%w: the file ends at byte %d, short of %d", ErrCorrupt, at+int64(n), at+int64(len(b)))
	}
	return err
}

// replaceFile gives path new contents, all or nothing. The caller syncs the folder.
func (s *Store) replaceFile(path string, fill func(io.Writer) error) error {
	if err := s.writeFile(path+partialSuffix, fill); err != nil {
		return err
	}
	return s.fs.Rename(path+partialSuffix, path)
}

// writeFile makes a file and syncs its contents, or else leaves none.
func (s *Store) writeFile(path string, fill func(io.Writer) error) error {
	f, err := s.fs.Create(path)
	if err != nil {
		return err
	}
	if err = fill(io.NewOffsetWriter(f, 0)); err == nil {
		err = s.sync(f.Sync)
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, s.remove(path))
	}
	return nil
}

// replaceRootFile durably replaces one of the store's own files.
func (s *Store) replaceRootFile(name string, fill func(io.Writer) error) error {
	if err := s.replaceFile(s.path(name), fill); err != nil {
		return err
	}
	s.rootDirty.Store(true)
	return s.syncRoot()
}

func writeBytes(b []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(b)
		return err
	}
}
