package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// file is one entry of an archive. A folder's path ends in a slash.
type file struct {
	path       string
	data       []byte
	executable bool
}

// contents are what ships beside the binary. Archives and packages put each kind in another place.
type contents struct {
	docs, units []file
	// completions have the paths that the shells search under /usr/share.
	completions []file
}

func gather(native string) (contents, error) {
	var c contents
	// The pages keep their places, so that their links to each other work.
	for _, root := range []string{"LICENSE", "README.md", "CONTRIBUTING.md", "docs", "runbooks"} {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || filepath.Ext(path) == ".go" || strings.HasPrefix(entry.Name(), ".") {
				return err
			}
			data, err := os.ReadFile(path)
			c.docs = append(c.docs, file{path: filepath.ToSlash(path), data: data})
			return err
		})
		if err != nil {
			return c, err
		}
	}
	for _, role := range []string{"broker", "controller", "etcd", "gateway", "mirror"} {
		unit, err := fill("packaging/holdfast.service", "@ROLE@", role)
		if err != nil {
			return c, err
		}
		c.units = append(c.units, file{path: "holdfast-" + role + "@.service", data: unit})
	}
	for _, shell := range []struct{ name, path string }{
		{"bash", "bash-completion/completions/holdfast"},
		{"fish", "fish/vendor_completions.d/holdfast.fish"},
		{"zsh", "zsh/vendor-completions/_holdfast"},
	} {
		script, err := exec.Command(native, "completion", shell.name).Output()
		if err != nil {
			return c, fmt.Errorf("%s completion %s: %w", native, shell.name, err)
		}
		c.completions = append(c.completions, file{path: shell.path, data: script})
	}
	return c, nil
}

// fill reads a file, and replaces each old with its new.
func fill(path string, oldnew ...string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return []byte(strings.NewReplacer(oldnew...).Replace(string(data))), err
}

func under(folder string, files []file) []file {
	moved := make([]file, len(files))
	for i, f := range files {
		f.path = folder + f.path
		moved[i] = f
	}
	return moved
}
