package metrics

import (
	"hash/maphash"
	"sync"

	"github.com/holdfast/holdfast/internal/stream"
)

// sentSlots is how many readings a broker remembers at most.
const sentSlots = 1 << 15

// Reader is as much as a fetch tells of its sender. It names no group.
type Reader struct{ Principal, Host, ClientID string }

type reading struct {
	Reader
	partition stream.Partition
}

// sent remembers the last unbroken run of offsets that each reading was sent. Readings that hash to one
// slot displace each other, which can only lower the count.
type sent struct {
	seed  maphash.Seed
	mu    sync.Mutex
	slots *[sentSlots]run
}

type run struct {
	hash     uint64
	from, to stream.Offset
}

func newSent() sent { return sent{seed: maphash.MakeSeed(), slots: new([sentSlots]run)} }

// add returns how many of the offsets were sent before.
func (s *sent) add(r reading, from, to stream.Offset) stream.Offset {
	hash := maphash.Comparable(s.seed, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := &s.slots[hash%sentSlots]
	again := min(to, slot.to) - max(from, slot.from)
	if slot.hash != hash || again < 0 {
		*slot = run{hash, from, to}
		return 0
	}
	slot.from, slot.to = min(from, slot.from), max(to, slot.to)
	return again
}

// Fetched counts batches that are sent to a consumer. Their offsets must not span a gap.
func (m *Broker) Fetched(to Reader, p stream.Partition, base, end stream.Offset, bytes int) {
	m.fetchedBytes.Add(uint64(bytes))
	if again := m.sent.add(reading{to, p}, base, end); again > 0 {
		m.reread.Add(uint64(again))
	}
}
