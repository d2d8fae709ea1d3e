package metadata

import (
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const shelfSize = 32

// shelves has the records of single partitions, by their numbers. Most of a large group's work is to look
// these up, and the tree would take ten times as long. Like the tree, a copy shares all that has not changed.
type shelves [256]map[shelfName]*shelf

type shelf [shelfSize]*row

type shelfName struct {
	prefix decide.Key
	region string
	topic  stream.TopicID
	number int32
}

// spot is where one record goes.
type spot struct {
	shelfName
	index int32
}

func spotFor(prefix decide.Key, region string, p stream.Partition) spot {
	return spot{shelfName{prefix, region, p.Topic, p.Index / shelfSize}, p.Index % shelfSize}
}

// spotOf reports false for a key that is not one partition's, such as a blanket exception's.
func spotOf(key decide.Key) (spot, bool) {
	for _, prefix := range []decide.Key{decide.PartitionsPrefix, decide.ExceptionsPrefix} {
		if rest, ok := strings.CutPrefix(string(key), string(prefix)); ok {
			if region, name, _ := strings.Cut(rest, "/"); strings.Contains(name, "-") {
				p, err := stream.ParsePartition(name)
				return spotFor(prefix, region, p), err == nil
			}
		}
	}
	return spot{}, false
}

func (at spot) partition() stream.Partition {
	return stream.Partition{Topic: at.topic, Index: at.number*shelfSize + at.index}
}

func (n shelfName) rack() uint8 { return n.topic[0] + uint8(n.number) }

func (s *shelves) get(at spot) decide.Record {
	if found := s[at.rack()][at.shelfName]; found != nil && found[at.index] != nil {
		return found[at.index].record
	}
	return decide.Record{}
}

// put changes a copy of old, and leaves old as it is. A nil row is a deletion.
func (s *shelves) put(old *shelves, own *[len(shelves{})]bool, at spot, r *row) {
	rack := at.rack()
	if !own[rack] {
		own[rack], s[rack] = true, make(map[shelfName]*shelf, len(old[rack])+1)
		maps.Copy(s[rack], old[rack])
	}
	target := s[rack][at.shelfName]
	switch target {
	case nil:
		target = new(shelf)
	case old[rack][at.shelfName]:
		target = new(*target)
	}
	if target[at.index], s[rack][at.shelfName] = r, target; *target == (shelf{}) {
		delete(s[rack], at.shelfName)
	}
}

// partitionsUnder lists, in key order, the partitions' own records that have the prefix.
func (s *shelves) partitionsUnder(prefix decide.Key) (rows []*row) {
	if !prefix.Under(decide.PartitionsPrefix) && !decide.PartitionsPrefix.Under(prefix) {
		return nil
	}
	for _, rack := range s {
		for name, found := range rack {
			for _, r := range found {
				if r != nil && name.prefix == decide.PartitionsPrefix && r.record.Key.Under(prefix) {
					rows = append(rows, r)
				}
			}
		}
	}
	slices.SortFunc(rows, func(a, b *row) int { return strings.Compare(a.Key, b.Key) })
	return rows
}
