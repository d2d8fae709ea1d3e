package metrics

import (
	"hash/maphash"
	"sync"

	"github.com/holdfast/holdfast/internal/stream"
)

// sentSlots is how many readings, each of one partition by one reader, a broker remembers at most.
const sentSlots = 1 << 15

var seed = maphash.MakeSeed()

// Reader stands for as much as a fetch tells of its sender, which names no group.
type Reader uint64

// ReaderOf is worth keeping for a connection's next fetch.
func ReaderOf(principal, host, clientID string) Reader {
	return Reader(maphash.Comparable(seed, [...]string{principal, host, clientID}))
}

// sent remembers the last unbroken run of offsets that each reading was sent. Readings that hash to one
// slot displace each other, which can only lower the count.
type sent []struct {
	sync.Mutex
	reading  uint64
	from, to stream.Offset
}

func newSent() sent { return make(sent, sentSlots) }

// add returns how many of the offsets were sent before.
func (s sent) add(r Reader, p stream.Partition, from, to stream.Offset) stream.Offset {
	reading := uint64(r) ^ maphash.Comparable(seed, p)
	slot := &s[reading%sentSlots]
	slot.Lock()
	defer slot.Unlock()
	again := min(to, slot.to) - max(from, slot.from)
	if slot.reading != reading || again < 0 {
		slot.reading, slot.from, slot.to = reading, from, to
		return 0
	}
	slot.from, slot.to = min(from, slot.from), max(to, slot.to)
	return again
}
