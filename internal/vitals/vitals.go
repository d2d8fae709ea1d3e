// Package vitals is what a server tells `holdfast doctor` of itself and of its host.
package vitals

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vfs"
)

// Path answers GET with a [Report], on every server.
const Path = "/internal/v1/vitals"

// Report is one server's.
type Report struct {
	Group string    `json:"group"`
	Name  string    `json:"name"`
	Now   time.Time `json:"now"`
	// List is a digest of the servers that it knows of. Unapplied says why it does not run on all of its file.
	List      string `json:"list"`
	Unapplied string `json:"unapplied,omitempty"`
	// MaxOpenFiles is 0 if it is unknown.
	MaxOpenFiles uint64 `json:"max_open_files"`
	// Disk is that of the data folder, if there is one.
	Disk *Disk `json:"disk,omitempty"`
	// Keys is nil without security.
	Keys *Keys `json:"keys,omitempty"`
}

// Disk is a file system's size, or why it is unknown.
type Disk struct {
	TotalBytes int64  `json:"total_bytes"`
	FreeBytes  int64  `json:"free_bytes"`
	Error      string `json:"error,omitempty"`
}

// Keys says how a server's folder of certificates is kept.
type Keys struct {
	// OwnExposed is set if every user of the host can read the server's key.
	OwnExposed bool `json:"own_exposed"`
	// Strays are the authorities' folder and the operators' keys, where they lie beside it.
	Strays []string `json:"strays,omitempty"`
}

// Take measures this host for a server. One with no data has no dataDir.
func Take(group, name, dataDir string, self *trust.Identity) Report {
	r := Report{Group: group, Name: name}
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		r.MaxOpenFiles = limit.Cur
	}
	if dataDir != "" {
		r.Disk = diskOf(dataDir)
	}
	if self != nil {
		r.Keys = keysOf(self)
	}
	r.Now = time.Now()
	return r
}

// diskOf measures the file system that holds a folder, or that will once the folder is made.
func diskOf(dir string) *Disk {
	total, free, err := vfs.Space(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return diskOf(parent)
	} else if err != nil {
		return &Disk{Error: err.Error()}
	}
	return &Disk{TotalBytes: total, FreeBytes: free}
}

func keysOf(self *trust.Identity) *Keys {
	folder := filepath.Dir(self.Certificate)
	keys := &Keys{OwnExposed: Exposed(trust.KeyFile(self.Certificate))}
	// The folder may well be closed to the server, and is a stray all the same.
	if entries, err := os.ReadDir(filepath.Join(folder, trust.PrivateFolder)); len(entries) > 0 || errors.Is(err, fs.ErrPermission) {
		keys.Strays = append(keys.Strays, trust.PrivateFolder+"/")
	}
	for _, operator := range self.Operators {
		if _, err := os.Stat(filepath.Join(folder, operator+".key")); err == nil {
			keys.Strays = append(keys.Strays, operator+".key")
		}
	}
	return keys
}

// Exposed reports whether a file's mode lets every user read or write it.
func Exposed(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Perm()&0o006 != 0
}
