package metadata

import (
	"hash/maphash"
	"iter"
	"sync/atomic"

	"github.com/hashicorp/go-memdb"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	table     = "records"
	byKey     = "id"
	byTopicID = "topic_id"
)

// row is a record with the strings that go-memdb indexes it by.
type row struct {
	Key, TopicID string
	record       decide.Record
}

func newRow(r decide.Record) *row {
	row := &row{Key: string(r.Key), record: r}
	if t, ok := r.Value.(*decide.Topic); ok {
		row.TopicID = t.ID.String()
	}
	return row
}

// snapshot implements decide.Records on go-memdb, whose copies share all that has not changed.
type snapshot struct {
	era      decide.Era
	db       *memdb.MemDB
	revision stream.Revision
	changed  stream.Revision
	trail    []step
	// A partition's record is only on the shelves. Its exception is in the tree too, which finds a standby's first.
	shelves shelves
	// lately has Get's answers, each in the place that its key hashes to, and lateTopics has TopicByID's. Every
	// request looks up its topic, and a search of the tree costs as much as the append.
	lately     [256]atomic.Pointer[row]
	lateTopics [256]atomic.Pointer[decide.Topic]
}

var latelySeed = maphash.MakeSeed()

func emptySnapshot(era decide.Era) *snapshot {
	return &snapshot{era: era, db: must(memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{
		table: {Name: table, Indexes: map[string]*memdb.IndexSchema{
			byKey:     {Name: byKey, Unique: true, Indexer: &memdb.StringFieldIndex{Field: "Key"}},
			byTopicID: {Name: byTopicID, AllowMissing: true, Indexer: &memdb.StringFieldIndex{Field: "TopicID"}},
		}},
	}}))}
}

// with returns a copy that has the records. One with no value is a deletion.
func (s *snapshot) with(revision stream.Revision, records []decide.Record) *snapshot {
	next := &snapshot{era: s.era, db: s.db.Snapshot(), revision: revision, changed: s.changed, shelves: s.shelves}
	txn := next.db.Txn(true)
	var own [len(shelves{})]bool
	for _, r := range records {
		next.changed = max(next.changed, r.Revision)
		var kept *row
		if r.Value != nil {
			kept = newRow(r)
		}
		at, shelved := spotOf(r.Key)
		if shelved {
			next.shelves.put(&s.shelves, &own, at, kept)
		}
		switch {
		case shelved && at.prefix == decide.PartitionsPrefix:
		case kept == nil:
			must(txn.DeleteAll(table, byKey, string(r.Key)))
		default:
			must(0, txn.Insert(table, kept))
		}
	}
	txn.Commit()
	next.trail = s.trailTo(next, records)
	return next
}

func (s *snapshot) Revision() stream.Revision { return s.revision }

func (s *snapshot) Get(key decide.Key) decide.Record {
	if at, shelved := spotOf(key); shelved {
		return s.shelves.get(at)
	}
	place := &s.lately[maphash.String(latelySeed, string(key))%uint64(len(s.lately))]
	if known := place.Load(); known != nil && known.Key == string(key) {
		return known.record
	}
	found, _ := must(s.db.Txn(false).First(table, byKey, string(key))).(*row)
	if found == nil {
		found = &row{Key: string(key)}
	}
	place.Store(found)
	return found.record
}

// OfPartition implements [decide.Numbered].
func (s *snapshot) OfPartition(prefix decide.Key, region string, p stream.Partition) decide.Record {
	return s.shelves.get(spotFor(prefix, region, p))
}

func (s *snapshot) Under(prefix decide.Key) iter.Seq[decide.Record] {
	return func(yield func(decide.Record) bool) {
		rows := must(s.db.Txn(false).Get(table, byKey+"_prefix", string(prefix)))
		shelved := s.shelves.partitionsUnder(prefix)
		for next, _ := rows.Next().(*row); next != nil || len(shelved) > 0; {
			first := next
			if len(shelved) > 0 && (next == nil || shelved[0].Key < next.Key) {
				first, shelved = shelved[0], shelved[1:]
			} else {
				next, _ = rows.Next().(*row)
			}
			if !yield(first.record) {
				return
			}
		}
	}
}

// must is for go-memdb, whose only errors are disagreements with the schema above.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
