package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
)

func (r release) archive(arch string, binary []byte) (file, error) {
	name := fmt.Sprintf("holdfast_%s_linux_%s", r.version, arch)
	data, err := r.tarball(under(name+"/", slices.Concat(
		[]file{{path: "holdfast", data: binary, executable: true}}, r.docs, under("systemd/", r.units), under("share/", r.completions))))
	return file{path: name + ".tar.gz", data: data}, err
}

// tarball gives everything to root, and lists each folder before its files, as dpkg requires.
func (r release) tarball(files []file) ([]byte, error) {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	listed := map[string]bool{}
	for _, f := range files {
		path := ""
		for part := range strings.SplitAfterSeq(f.path, "/") {
			if path += part; listed[path] {
				continue
			}
			listed[path] = true
			header := &tar.Header{Name: path, Typeflag: tar.TypeDir, Mode: 0o755, Uname: "root", Gname: "root", ModTime: r.at, Format: tar.FormatGNU}
			if !strings.HasSuffix(path, "/") {
				header.Typeflag, header.Size = tar.TypeReg, int64(len(f.data))
				if !f.executable {
					header.Mode = 0o644
				}
			}
			if err := w.WriteHeader(header); err != nil {
				return nil, err
			}
		}
		if _, err := w.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), zipped.Close())
	return out.Bytes(), err
}
