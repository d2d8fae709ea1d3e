package golden

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/regions"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

// objectStore is the role that folders gives to a region's object store.
const objectStore = "objects"

// folders lists the servers that keep data, and the object stores as if they were servers.
func folders(topology *regions.Topology) []regions.Server {
	all := slices.DeleteFunc(slices.Clone(topology.Servers()), func(s regions.Server) bool { return s.DataDir == "" })
	for _, cluster := range topology.Clusters() {
		node := &regions.Node{Name: cluster.Name + "-" + objectStore}
		all = append(all, regions.Server{Node: node, Role: objectStore, DataDir: cluster.ObjectStore.Folder})
	}
	return all
}

// pack archives each folder under its name. Files that lost reports are left empty.
func pack(t *testing.T, topology *regions.Topology, lost func(name string) bool) []byte {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	archive := tar.NewWriter(zipped)
	for _, s := range folders(topology) {
		check(t, fs.WalkDir(os.DirFS(s.DataDir), ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case name == "tls":
				return fs.SkipDir // It has a private key.
			case err != nil || entry.IsDir() || name == "lock" || strings.HasSuffix(name, ".tmp"):
				return err
			}
			data := readFile(t, s.DataDir, name)
			if lost(name) {
				data = nil
			}
			if err := archive.WriteHeader(&tar.Header{Name: s.Name + "/" + name, Mode: 0o600, Size: int64(len(data))}); err != nil {
				return err
			}
			_, err = archive.Write(data)
			return err
		}))
	}
	check(t, errors.Join(archive.Close(), zipped.Close()))
	return packed.Bytes()
}

// unpack fills the data folders of the servers that are wanted.
func unpack(t *testing.T, release string, topology *regions.Topology, wanted func(regions.Server) bool) {
	zipped, err := gzip.NewReader(bytes.NewReader(readFile(t, release, "group.tar.gz")))
	check(t, err)
	for archive := tar.NewReader(zipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		check(t, err)
		for _, s := range folders(topology) {
			if name, ok := strings.CutPrefix(header.Name, s.Name+"/"); ok && wanted(s) {
				path := filepath.Join(s.DataDir, name)
				check(t, os.MkdirAll(filepath.Dir(path), 0o700))
				writeSparse(t, path, archive, header.Size)
			}
		}
	}
}

// writeSparse skips zeros, of which etcd's log has 64 MB.
func writeSparse(t *testing.T, path string, from io.Reader, size int64) {
	f, err := os.Create(path)
	check(t, err)
	chunk, zeros := make([]byte, 64<<10), make([]byte, 64<<10)
	for at := int64(0); at < size; at += int64(len(chunk)) {
		chunk = chunk[:min(int64(len(chunk)), size-at)]
		if _, err = io.ReadFull(from, chunk); err == nil && !bytes.Equal(chunk, zeros[:len(chunk)]) {
			_, err = f.WriteAt(chunk, at)
		}
		check(t, err)
	}
	check(t, errors.Join(f.Truncate(size), f.Close()))
}
