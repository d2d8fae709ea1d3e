package decide

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/holdfast/holdfast/internal/stream"
)

// Rendezvous weighs a mirror worker for a partition, which goes to the heaviest live one. So when
// a worker comes or goes, only its own partitions move.
func Rendezvous(worker string, p stream.Partition) uint64 {
	key := binary.BigEndian.AppendUint32(append(make([]byte, 0, 96), p.Topic[:]...), uint32(p.Index))
	sum := sha256.Sum256(append(key, worker...))
	return binary.BigEndian.Uint64(sum[:])
}
