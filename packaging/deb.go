package main

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// debianVersion sorts a pre-release before its release, as Go does. To Debian a hyphen would begin a revision.
func debianVersion(version string) string {
	version, build, _ := strings.Cut(version, "+")
	version = strings.Replace(version, "-", "~", 1)
	if build != "" {
		version += "+" + build
	}
	return strings.ReplaceAll(version, "-", ".")
}

func (r release) deb(arch string, binary []byte) (file, error) {
	files := slices.Concat(
		[]file{{path: "etc/holdfast/"}, {path: "usr/bin/holdfast", data: binary, executable: true}},
		under("usr/lib/systemd/system/", r.units), under("usr/share/", r.completions), under("usr/share/doc/holdfast/", r.docs))
	data, err := r.tarball(under("./", files))
	if err != nil {
		return file{}, err
	}
	control, err := r.control(arch, files)
	if err != nil {
		return file{}, err
	}

	// A package is an ar archive of these three, in this order: see deb(5).
	out := bytes.NewBufferString("!<arch>\n")
	for _, member := range []file{{path: "debian-binary", data: []byte("2.0\n")}, {path: "control.tar.gz", data: control}, {path: "data.tar.gz", data: data}} {
		fmt.Fprintf(out, "%-16s%-12d%-6d%-6d%-8o%-10d`\n", member.path, r.at.Unix(), 0, 0, 0o100644, len(member.data))
		if out.Write(member.data); len(member.data)%2 == 1 {
			out.WriteByte('\n')
		}
	}
	return file{path: fmt.Sprintf("holdfast_%s_%s.deb", debianVersion(r.version), arch), data: out.Bytes()}, nil
}

func (r release) control(arch string, installed []file) ([]byte, error) {
	var sums bytes.Buffer
	kib := 0
	for _, f := range installed {
		if kib += (len(f.data) + 1023) / 1024; !strings.HasSuffix(f.path, "/") {
			fmt.Fprintf(&sums, "%x  %s\n", md5.Sum(f.data), f.path)
		}
	}
	files := []file{{path: "md5sums", data: sums.Bytes()}}
	for _, name := range []string{"control", "postinst", "prerm", "postrm"} {
		data, err := fill("packaging/debian/"+name, "@VERSION@", debianVersion(r.version), "@ARCH@", arch, "@KIB@", strconv.Itoa(kib))
		if err != nil {
			return nil, err
		}
		files = append(files, file{path: name, data: data, executable: name != "control"})
	}
	return r.tarball(under("./", files))
}
