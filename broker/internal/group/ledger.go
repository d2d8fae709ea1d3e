package group

import (
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// ledger is exactly what a replay of the acknowledged log gives for one group. Of two commits for a
// partition, the later in the log wins, whenever their transactions end. Compaction keeps that same one.
type ledger struct {
	offsets map[stream.Partition]committed
	// pending has the offsets of open transactions, by producer.
	pending map[int64]map[stream.Partition]committed
	// recorded says that the group has a record since its last tombstone.
	recorded bool
}

// committed is a position, with where and when its record was written.
type committed struct {
	Position
	at      stream.Offset
	written time.Time
}

func (l *ledger) blank() bool { return !l.recorded && len(l.offsets) == 0 && len(l.pending) == 0 }

// applyLocked takes the log's next batch.
func (p *partition) applyLocked(h batch.Header, records []logged) {
	p.applied = h.End()
	if h.EndsTransaction() {
		p.endTransactionLocked(h.ProducerID, h.Ending.Commit)
	}
	for _, r := range records {
		if r.kind == kindReading {
			continue
		}
		e, o := p.findLocked(r.group), committed{r.position, r.at, r.written}
		p.groups[r.group] = e
		if !r.tombstone || r.kind == kindGroup {
			e.recorded = !r.tombstone
		}
		switch {
		case r.kind == kindGroup:
		case r.tombstone:
			p.deleteOffsetLocked(e, r.partition)
		case h.Transactional():
			p.setPendingLocked(e, h.ProducerID, r.partition, o)
		default:
			p.setOffsetLocked(e, r.partition, o)
		}
	}
}

func (p *partition) setOffsetLocked(e *entry, id stream.Partition, o committed) {
	if e.offsets == nil {
		e.offsets = map[stream.Partition]committed{}
	}
	old, known := e.offsets[id]
	if !known {
		p.offsetCount++
	}
	if !known || old.at < o.at {
		e.offsets[id] = o
		p.metadataBytes += len(o.Metadata) - len(old.Metadata)
	}
}

func (p *partition) setPendingLocked(e *entry, producer int64, id stream.Partition, o committed) {
	if p.open[producer] == nil {
		p.open[producer] = map[*entry]bool{}
	}
	p.open[producer][e] = true
	if e.pending == nil {
		e.pending = map[int64]map[stream.Partition]committed{}
	}
	if e.pending[producer] == nil {
		e.pending[producer] = map[stream.Partition]committed{}
	}
	old, known := e.pending[producer][id]
	if !known {
		p.pendingCount++
	}
	p.metadataBytes += len(o.Metadata) - len(old.Metadata)
	e.pending[producer][id] = o
}

// endTransactionLocked finds nothing to end if compaction has already settled the transaction's records.
func (p *partition) endTransactionLocked(producer int64, commit bool) {
	for e := range p.open[producer] {
		for id, o := range e.pending[producer] {
			if p.metadataBytes -= len(o.Metadata); commit {
				p.setOffsetLocked(e, id, o)
			}
		}
		p.pendingCount -= len(e.pending[producer])
		delete(e.pending, producer)
	}
	delete(p.open, producer)
}

// deleteOffsetLocked takes the pending offsets too, since their records come before the tombstone.
func (p *partition) deleteOffsetLocked(e *entry, id stream.Partition) {
	if old, known := e.offsets[id]; known {
		p.metadataBytes -= len(old.Metadata)
		delete(e.offsets, id)
		p.offsetCount--
	}
	for producer, offsets := range e.pending {
		if old, known := offsets[id]; known {
			p.metadataBytes -= len(old.Metadata)
			delete(offsets, id)
			p.pendingCount--
		}
		if len(offsets) == 0 {
			delete(e.pending, producer)
		}
	}
}
