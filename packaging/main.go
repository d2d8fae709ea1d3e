// Packaging writes the archives, the Debian packages and their checksums. `make dist` runs it in the
// repository's root. The same commit gives the same bytes.
//
//	packaging NATIVE-BINARY FOLDER ARCH=BINARY...
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 3 {
		return errors.New("usage: packaging NATIVE-BINARY FOLDER ARCH=BINARY")
	}
	native, folder := args[0], args[1]
	r, err := describe(native)
	if err != nil {
		return err
	}
	if r.contents, err = gather(native); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	var sums strings.Builder
	for _, arg := range args[2:] {
		arch, path, _ := strings.Cut(arg, "=")
		binary, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		for _, pack := range []func(string, []byte) (file, error){r.archive, r.deb} {
			f, err := pack(arch, binary)
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(folder, f.path), f.data, 0o644); err != nil {
				return err
			}
			fmt.Println(filepath.Join(folder, f.path))
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(f.data), f.path)
		}
	}
	return os.WriteFile(filepath.Join(folder, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

// release is what every platform's packages share.
type release struct {
	// version has no leading v.
	version string
	// at is the commit's time, which every file gets.
	at time.Time
	contents
}

var semanticVersion = regexp.MustCompile(`^v?(\d+\.\d+\.\d+(?:[-+][0-9A-Za-z.+-]*[0-9A-Za-z])?)$`)

// describe asks the binary, so that a package's version cannot differ from `holdfast version`.
func describe(native string) (release, error) {
	out, err := exec.Command(native, "version", "-o", "json").Output()
	if err != nil {
		return release{}, fmt.Errorf("%s version: %w", native, err)
	}
	var build struct{ Version string }
	if err := json.Unmarshal(out, &build); err != nil {
		return release{}, err
	}
	match := semanticVersion.FindStringSubmatch(build.Version)
	if match == nil {
		return release{}, fmt.Errorf("the version is %q; build in a git checkout, or name one: make dist VERSION=v1.2.3", build.Version)
	}
	r := release{version: match[1], at: time.Now().Truncate(time.Second)}
	info, err := buildinfo.ReadFile(native)
	if err != nil {
		return release{}, err
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			r.at, err = time.Parse(time.RFC3339, setting.Value)
		}
	}
	return r, err
}
