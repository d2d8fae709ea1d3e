package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/holdfast/holdfast/internal/lab"
)

// What a deployment's folder holds, besides data/, [lab.ConfigFile] and [lab.ProcessesFile].
const (
	logFolder       = "logs"
	failpointFolder = "failpoints"
	// A folder has a WAN if it has wanFile. Its servers then run on the files in siteFolder.
	wanFile    = "wan.json"
	siteFolder = "sites"
)

// resolve gives a folder one spelling, since its path identifies its processes.
func resolve(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// lockFolder waits until nobody else is starting or stopping the folder's processes.
func lockFolder(ctx context.Context, dir string) (io.Closer, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return folder, nil
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = pause(ctx)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), folder.Close())
		}
	}
}

// readProcesses needs no configuration, so that a broken one cannot keep a deployment from stopping.
func readProcesses(dir string) (Processes, error) {
	path := filepath.Join(dir, lab.ProcessesFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var all Processes
	if err = json.Unmarshal(data, &all); err == nil && slices.Contains(all, nil) {
		err = errors.New("an entry is null")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); stop the processes whose --config is in that folder, then delete the file", path, err)
	}
	for _, p := range all {
		p.dir = dir
	}
	return all, nil
}

func writeProcesses(dir string, all Processes) error {
	data, err := json.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, lab.ProcessesFile), append(data, '\n'))
}

// replaceFile never lets a reader see half a file.
func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// removeFile accepts a file that is not there.
func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
