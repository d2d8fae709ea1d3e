package objects

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/vfs"
)

const (
	// uploads holds the files that are being written. No key can name it.
	uploads = ".uploads"
	// abandonedAfter is how long such a file is left alone after its last write.
	abandonedAfter = time.Hour
	// placeAttempts bounds the races that a Put may lose to a Delete, which removes folders that it has emptied.
	placeAttempts = 8
)

// folder keeps each object as a file. It never makes the folder itself: one that is missing, as on a share that
// is not mounted, is a store that is down, and not one that is empty.
type folder string

func (f folder) path(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

// unlessGone returns err, unless it is the whole folder that is missing.
func (f folder) unlessGone(err error) error {
	if _, gone := os.Stat(string(f)); gone != nil {
		return fmt.Errorf("%w; create the folder, or mount it", gone)
	}
	return err
}

func (f folder) put(_ context.Context, key string, r io.Reader, _ int64) error {
	if err := f.mkdirs(uploads); err != nil {
		return f.unlessGone(err)
	}
	f.sweep()
	file, err := os.OpenFile(f.path(uploads+"/"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	// Hiding the file's ReadFrom lets the larger buffer be used.
	if _, err = io.CopyBuffer(struct{ io.Writer }{file}, r, make([]byte, 256<<10)); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.place(file.Name(), key)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // Failing that, a sweep takes it.
	}
	return err
}

// place syncs every folder on the way, since whoever made one may not have yet.
func (f folder) place(file, key string) (err error) {
	for range placeAttempts {
		if err = f.mkdirs(path.Dir(key)); err == nil {
			err = os.Rename(file, f.path(key))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	for dir := key; err == nil && dir != "."; {
		dir = path.Dir(dir)
		err = vfs.OS().SyncDir(f.path(dir))
	}
	return err
}

func (f folder) mkdirs(dir string) error {
	if dir == "." {
		return nil
	}
	if err := f.mkdirs(path.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(f.path(dir), 0o750); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// sweep removes what crashes have left. Its failures only leave that for the next time.
func (f folder) sweep() {
	entries, _ := os.ReadDir(f.path(uploads))
	for _, e := range entries {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(f.path(uploads + "/" + e.Name()))
		}
	}
}

func (f folder) get(_ context.Context, key string, offset int64, p []byte) error {
	file, err := os.Open(f.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return f.unlessGone(ErrNotFound)
	} else if err != nil {
		return err
	}
	defer file.Close()
	if _, err = file.ReadAt(p, offset); errors.Is(err, io.EOF) {
		return ErrShort
	}
	return err
}

func (f folder) entries(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(f.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, f.unlessGone(nil)
	}
	return entries, err
}

func (f folder) list(ctx context.Context, prefix string) (found []Object, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	dir, begins := path.Split(prefix)
	entries, err := f.entries(dir)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), begins) || e.Name() == uploads {
			continue
		}
		if e.IsDir() {
			below, err := f.list(ctx, dir+e.Name()+"/")
			if err != nil {
				return nil, err
			}
			found = append(found, below...)
			continue
		}
		info, err := e.Info()
		if err == nil {
			found = append(found, Object{Key: dir + e.Name(), Size: info.Size(), Modified: info.ModTime()})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		} else if err := f.unlessGone(nil); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (f folder) folders(_ context.Context, prefix string) (names []string, err error) {
	entries, err := f.entries(prefix)
	for _, e := range entries {
		if e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// delete does not sync: an object that a crash brings back is an orphan, and is collected again.
func (f folder) delete(_ context.Context, key string) error {
	if err := os.Remove(f.path(key)); errors.Is(err, fs.ErrNotExist) {
		return f.unlessGone(nil)
	} else if err != nil {
		return err
	}
	for dir := path.Dir(key); dir != "." && os.Remove(f.path(dir)) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}
