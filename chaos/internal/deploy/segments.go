package deploy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// segment is a file of a broker's log. It is read here without the broker's code, so that a mistake
// there cannot hide itself.
type segment struct {
	partition, path string
	size            int64
}

// segments lists a broker's segments that are not empty, by partition and then offset.
func (p *Process) segments() ([]segment, error) {
	if p.Role != Broker {
		return nil, fmt.Errorf("%s is not a broker, and has no segments", p.Name)
	}
	var all []segment
	err := filepath.WalkDir(p.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == "aside" && path != p.DataDir {
			return fs.SkipDir
		}
		partition := filepath.Base(filepath.Dir(path))
		if _, foreign := stream.ParsePartition(partition); err == nil && foreign == nil && strings.HasSuffix(path, ".log") {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil && info.Size() > 0 {
				all = append(all, segment{partition, path, info.Size()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // a running broker has just removed it, or the disk is wiped
		}
		return err
	})
	return all, err
}

// LogBytes is the size of all of a broker's segments.
func (p *Process) LogBytes() (bytes int64, err error) {
	all, err := p.segments()
	for _, s := range all {
		bytes += s.size
	}
	return bytes, err
}

// ReplicatedBytes is what a cluster would hold if every partition had the policy's replicas, each as large as its largest.
func (d *Deployment) ReplicatedBytes(region string) (bytes int64, _ error) {
	largest := make(map[string]int64)
	for _, p := range d.Processes.InRegion(region).With(Broker) {
		all, err := p.segments()
		if err != nil {
			return 0, err
		}
		sizes := make(map[string]int64)
		for _, s := range all {
			sizes[s.partition] += s.size
			largest[s.partition] = max(largest[s.partition], sizes[s.partition])
		}
	}
	for _, size := range largest {
		bytes += size * int64(d.policy.Topics.ReplicationFactor)
	}
	return bytes, nil
}

// batches calls each with every batch in turn, and stops at the first that is not whole and sound.
// The bytes are valid only during the call.
func (s segment) batches(each func(h batch.Header, b []byte)) error {
	file, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer file.Close()
	r := bufio.NewReaderSize(file, 256<<10)
	var buffer []byte
	for position := int64(0); position < s.size; position += int64(len(buffer)) {
		if buffer, err = readBatch(r, buffer, s.size-position); err == nil {
			var h batch.Header
			if h, err = batch.Check(buffer); err == nil {
				each(h, buffer)
			}
		}
		if err != nil {
			return fmt.Errorf("%s, at byte %d: %w", s.path, position, err)
		}
	}
	return nil
}

// readBatch reads the next batch into the buffer, or as much of it as is left.
func readBatch(r *bufio.Reader, buffer []byte, left int64) ([]byte, error) {
	head, err := r.Peek(int(min(batch.HeaderSize, left)))
	if err != nil {
		return nil, err
	}
	h, err := batch.ParseHeader(head)
	if err != nil {
		return nil, err
	}
	buffer = append(buffer[:0], make([]byte, min(int64(h.Size), left))...)
	_, err = io.ReadFull(r, buffer)
	return buffer, err
}
