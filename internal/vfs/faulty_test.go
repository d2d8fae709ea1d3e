package vfs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
)

func TestFaulty(t *testing.T) {
	var full, syncFails bool
	dir := t.TempDir()
	disk := Faulty(OS(), Faults{Full: func() bool { return full }, SyncFails: func() bool { return syncFails }})
	old, fresh := filepath.Join(dir, "old"), filepath.Join(dir, "new")
	f := create(t, disk, old, []byte("abcd"))
	write := func(at int64) error { _, err := f.WriteAt([]byte("xy"), at); return err }

	full = true
	_, creating := disk.Create(fresh)
	for _, err := range []error{creating, disk.Mkdir(fresh), write(3), f.Truncate(5)} {
		if !IsFull(err) {
			t.Errorf("a full disk gave %v", err)
		}
	}
	if err := disk.Mkdir(dir); !errors.Is(err, fs.ErrExist) {
		t.Errorf("making a folder that exists gave %v", err)
	}
	must(t, write(2), f.Truncate(1), f.Sync())
	create(t, disk, old, nil)
	must(t, disk.Remove(old))

	full, syncFails = false, true
	must(t, write(100))
	for _, err := range []error{f.Sync(), disk.SyncDir(dir)} {
		if !errors.Is(err, syscall.EIO) {
			t.Errorf("a failing sync gave %v", err)
		}
	}
}
