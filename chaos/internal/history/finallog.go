package history

import (
	"cmp"
	"iter"
	"slices"
)

// finalLog is the final read, indexed. A long drill has millions of records, so the index takes four
// bytes for each, and a map holds only what is wrong.
type finalLog struct {
	Final
	// partitions holds each one's indexes into Log, in the order of their offsets.
	partitions map[int32][]int32
}

func indexLog(f Final) finalLog {
	log := finalLog{Final: f, partitions: map[int32][]int32{}}
	for i, r := range f.Log {
		log.partitions[r.Partition] = append(log.partitions[r.Partition], int32(i))
	}
	return log
}

// find returns the index in Log of the record at a position.
func (l finalLog) find(p Position) (int32, bool) {
	indexes := l.partitions[p.Partition]
	// A log with no holes needs no search.
	if p.Offset >= 0 && p.Offset < int64(len(indexes)) && l.Log[indexes[p.Offset]].Offset == p.Offset {
		return indexes[p.Offset], true
	}
	n, ok := slices.BinarySearchFunc(indexes, p.Offset, func(i int32, offset int64) int { return cmp.Compare(l.Log[i].Offset, offset) })
	if !ok {
		return 0, false
	}
	return indexes[n], true
}

// covers reports whether the read went far enough to have found a record at the position.
func (l finalLog) covers(p Position) bool {
	indexes := l.partitions[p.Partition]
	return l.Whole[p.Partition] || len(indexes) > 0 && p.Offset <= l.Log[indexes[len(indexes)-1]].Offset
}

// missing finds the records that the log does not have. Where its read stopped short, nothing is
// known of the rest.
func (l finalLog) missing(records iter.Seq[Record]) (absent, unknown []Position) {
	for r := range records {
		switch i, ok := l.find(r.Position); {
		case ok && l.Log[i] == r:
		case l.covers(r.Position):
			absent = append(absent, r.Position)
		default:
			unknown = append(unknown, r.Position)
		}
	}
	return absent, unknown
}

// conflicts finds the positions at which the sightings differ from the log, or from each other.
func (l finalLog) conflicts(sightings ...iter.Seq[Record]) []Position {
	var found []Position
	outside := map[Position]Value{}
	for _, records := range sightings {
		for r := range records {
			first := r.Value
			if i, ok := l.find(r.Position); ok {
				first = l.Log[i].Value
			} else if v, ok := outside[r.Position]; ok {
				first = v
			} else {
				outside[r.Position] = first
			}
			if first != r.Value {
				found = append(found, r.Position)
			}
		}
	}
	return found
}
