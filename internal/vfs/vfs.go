// Package vfs is how the log reaches a disk: the real one, or one in memory that can lose power.
//
// Nothing is durable until it is synced. A file's bytes and size need File.Sync. Its name, like
// every creation, removal and renaming, needs FS.SyncDir of the folder that holds it.
package vfs

import (
	"errors"
	"io"
	"sync"
	"syscall"
)

// FS is a file system. Its errors match fs.ErrNotExist and fs.ErrExist where those apply.
type FS interface {
	// Create opens a file for reading and writing, and makes or empties it.
	Create(path string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// OpenDirect is Open for a file that one goroutine overwrites and syncs, again and again. Writes of
	// whole sectors bypass the page cache, if the system allows that. They still need Sync.
	OpenDirect(path string) (File, error)
	// Mkdir makes one folder, whose parent must exist.
	Mkdir(path string) error
	// Remove deletes a file or an empty folder. Files that are open stay readable.
	Remove(path string) error
	// Rename moves a file, replacing any at the new path. A crash keeps all of that or none.
	Rename(from, to string) error
	// List returns the names in a folder, sorted.
	List(dir string) ([]string, error)
	// SyncDir makes a folder's names durable.
	SyncDir(dir string) error
	// Free is the share, from 0 to 1, that is free of the disk that holds a folder.
	Free(dir string) (float64, error)
}

// File is an open file. It has no position, so any number of goroutines may share it.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the bytes and the size durable. After a failure the bytes may still be readable
	// yet never reach the disk, even if a later Sync succeeds.
	Sync() error
	// Evict hints that nobody will soon read the bytes below a position. It loses nothing.
	Evict(below int64)
	// Send writes n bytes from offset to w, with sendfile if w is a *net.TCPConn and the system
	// has it. It returns io.ErrUnexpectedEOF if the file ends first.
	Send(w io.Writer, offset, n int64) (int64, error)
}

// IsFull reports whether err means that the disk, or the user's share of it, is full.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// copyBuffers are small, for one is held as long as its peer does not read.
var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// copyRange is Send by way of a buffer.
func copyRange(w io.Writer, r io.ReaderAt, offset, n int64) (int64, error) {
	buf := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buf)
	// Hiding w's ReadFrom keeps it from allocating a buffer of its own.
	sent, err := io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(r, offset, n), buf[:])
	if err == nil && sent < n {
		err = io.ErrUnexpectedEOF
	}
	return sent, err
}
