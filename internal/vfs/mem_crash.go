package vfs

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
)

// sectorBytes is the unit in which writes tear. It is far below any real disk's, so that the small
// writes of a test tear too.
const sectorBytes = 32

// Kill ends the process: m and its files stop working. It returns the next process's view, in which
// everything is still there, and what was unsynced is still unsynced.
func (m *Mem) Kill() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dead = true
	return &Mem{mu: m.mu, root: m.root}
}

// Crash cuts the power: m and its files stop working. It returns the disk as the next process finds
// it. What was synced is there. The seed chooses which unsynced writes and names are there too, in
// any combination, and which of those writes are torn. Seed 0 keeps none of them.
func (m *Mem) Crash(seed uint64) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dead = true
	return newCrash(seed).disk(m.root)
}

// Snapshot returns what Crash(0) would, and leaves m running.
func (m *Mem) Snapshot() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return newCrash(0).disk(m.root)
}

type crash struct {
	random *rand.Rand
	odds   float64 // that an unsynced change survives
	copies map[*node]*node
	fates  map[*fate]bool // of the names that it has decided
}

func newCrash(seed uint64) *crash {
	c := &crash{random: rand.New(rand.NewPCG(seed, 0)), copies: map[*node]*node{}, fates: map[*fate]bool{}}
	if seed != 0 {
		c.odds = []float64{0.1, 0.5, 0.9}[c.random.IntN(3)]
	}
	return c
}

func (c *crash) disk(root *node) *Mem { return &Mem{mu: new(sync.Mutex), root: c.survivor(root)} }

func (c *crash) survives() bool { return c.random.Float64() < c.odds }

func (c *crash) survivor(n *node) *node {
	if c.copies[n] == nil {
		if n.names == nil {
			c.copies[n] = c.file(n)
		} else {
			c.copies[n] = c.folder(n)
		}
	}
	return c.copies[n]
}

func (c *crash) folder(n *node) *node {
	names := maps.Clone(n.durableNames)
	for _, l := range n.links {
		if _, decided := c.fates[l.fate]; !decided {
			c.fates[l.fate] = l.fate.synced || c.survives()
		}
		if c.fates[l.fate] {
			l.apply(names)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		names[name] = c.survivor(names[name])
	}
	return &node{names: names, durableNames: maps.Clone(names)}
}

func (c *crash) file(n *node) *node {
	data := slices.Clone(n.durableData)
	for _, w := range n.writes {
		switch {
		case !c.survives():
		case w.resize || c.random.IntN(4) > 0:
			data = w.apply(data)
		default:
			data = c.tear(w, data)
		}
	}
	return &node{data: data, durableData: slices.Clone(data)}
}

// tear applies some of a write's sectors. The file may have grown to hold all of them.
func (c *crash) tear(w write, data []byte) []byte {
	if c.survives() {
		data = write{at: w.at + int64(len(w.data))}.apply(data)
	}
	for at, rest := w.at, w.data; len(rest) > 0; {
		n := min(len(rest), int(sectorBytes-at%sectorBytes))
		if c.survives() {
			data = write{at: at, data: rest[:n]}.apply(data)
		}
		at, rest = at+int64(n), rest[n:]
	}
	return data
}
