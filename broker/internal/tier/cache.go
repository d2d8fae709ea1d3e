package tier

import (
	"container/list"
	"sync"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
)

const (
	// grace is how long an entry is kept for a reader that has yet to finish with it. Without that, more
	// readers than the cache has room for would evict each other's downloads, and none would get on.
	grace = 5 * time.Second
	// maxPinned is how long a client that does not read its answer may keep others out of the cache.
	maxPinned = 30 * time.Second
	// entryBytes is charged for each entry, beside its data.
	entryBytes = 4 << 10
	// retryAfter is how long a failure is the answer.
	retryAfter = time.Second
)

// cache holds summaries and blocks in memory, so that a replay neither writes to the disk that the tail
// syncs nor pushes the tail out of the page cache. Its limit covers what is being downloaded or sent.
type cache struct {
	limit int64

	mu      sync.Mutex
	entries map[string]*entry
	// An entry that has a value is in one of these, least recently used first.
	pinned, wanted, spare list.List
	// used is the size of all entries, and spareBytes that of those that may be evicted.
	used, spareBytes int64
}

type entry struct {
	key  string
	size int64
	// Neither is set while it loads.
	value any
	err   error

	waiting map[*Shelf]struct{}
	pins    int
	usedAt  time.Time
	in      *list.List
	element *list.Element
}

func (c *cache) size() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

// pin returns an entry that has a value, or why there is none. With ErrPending, s is woken when there may be
// one, unless the cache is full. The caller must load any entry that is fresh, and then call fill.
func (c *cache) pin(key string, size int64, s *Shelf) (e *entry, fresh bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e = c.entries[key]; e == nil {
		if e = c.reserveLocked(key, size, c.limit); e == nil {
			return nil, false, ErrPending
		}
		fresh = true
	}
	switch {
	case e.err != nil:
		return e, false, e.err
	case e.value == nil:
		e.waiting[s] = struct{}{}
		return e, fresh, ErrPending
	}
	c.moveLocked(e, &c.pinned)
	e.pins, e.usedAt = e.pins+1, time.Now()
	return e, false, nil
}

// expect returns a fresh entry for what nobody has asked for yet, or nil. Those leave half of the cache
// to what readers wait for.
func (c *cache) expect(key string, size int64) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[key] != nil {
		return nil
	}
	return c.reserveLocked(key, size, c.limit/2)
}

// reserveLocked adds an entry, unless those that cannot be evicted would then exceed a share of the limit.
func (c *cache) reserveLocked(key string, size, share int64) *entry {
	for c.wanted.Len() > 0 && time.Since(oldest(&c.wanted).usedAt) >= grace {
		c.moveLocked(oldest(&c.wanted), &c.spare)
	}
	for size += entryBytes; c.used-c.spareBytes+size > share; {
		if share < c.limit || c.pinned.Len() == 0 || time.Since(oldest(&c.pinned).usedAt) < maxPinned {
			return nil
		}
		stuck := oldest(&c.pinned)
		if chunk, ok := stuck.value.(*log.Chunk); ok {
			chunk.Drop()
		}
		c.removeLocked(stuck)
	}
	for c.used+size > c.limit {
		c.removeLocked(oldest(&c.spare))
	}
	e := &entry{key: key, size: size, waiting: map[*Shelf]struct{}{}}
	c.entries[key], c.used = e, c.used+size
	return e
}

func oldest(l *list.List) *entry { return l.Front().Value.(*entry) }

// fill ends an entry's loading, and wakes those who waited.
func (c *cache) fill(e *entry, value any, err error) {
	c.mu.Lock()
	waiting := e.waiting
	if e.waiting = nil; err == nil {
		e.value, e.usedAt = value, time.Now()
		c.moveLocked(e, &c.wanted)
	} else {
		e.err, c.used, e.size = err, c.used-e.size+entryBytes, entryBytes
		time.AfterFunc(retryAfter, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.removeLocked(e)
		})
	}
	c.mu.Unlock()
	for s := range waiting {
		s.changed()
	}
}

// unpin is told whether the reader has finished with the entry.
func (c *cache) unpin(e *entry, finished bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.pins--; e.pins > 0 || e.in == nil {
		return
	}
	if e.usedAt = time.Now(); finished {
		c.moveLocked(e, &c.spare)
	} else {
		c.moveLocked(e, &c.wanted)
	}
}

func (c *cache) removeLocked(e *entry) {
	c.moveLocked(e, nil)
	delete(c.entries, e.key)
	c.used -= e.size
}

// moveLocked takes nil for no list.
func (c *cache) moveLocked(e *entry, to *list.List) {
	if e.in == &c.spare {
		c.spareBytes -= e.size
	}
	if e.in != nil {
		e.in.Remove(e.element)
	}
	if e.in = to; to != nil {
		e.element = to.PushBack(e)
	}
	if to == &c.spare {
		c.spareBytes += e.size
	}
}
