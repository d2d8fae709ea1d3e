package deploy

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// storeFolder holds a folder for each cluster's object store.
const storeFolder = "objects"

// makeStores makes those folders. Brokers never do, and any other is the user's.
func makeStores(t *regions.Topology, dir string) error {
	for _, r := range t.Regions {
		if own := filepath.Join(dir, storeFolder, r.Name); r.ObjectStore != nil && r.ObjectStore.Folder == own {
			if err := os.MkdirAll(own, 0o750); err != nil {
				return err
			}
		}
	}
	return nil
}

// TopicBytes is the size of a broker's segments of one topic.
func (p *Process) TopicBytes(topic stream.TopicID) (bytes int64, err error) {
	all, err := p.segments()
	for _, s := range all {
		if strings.HasPrefix(s.partition, topic.String()) {
			bytes += s.size
		}
	}
	return bytes, err
}
