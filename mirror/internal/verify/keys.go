package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// Each replica compacts in its own time, so two logs may differ in bytes and still give each key the
// same latest committed value. They are then compared record by record, by hashes. A record that both
// hold must be the same. A key is a suspect while its latest record so far is in one log only, and
// those that remain are then looked up in the whole of both.

const (
	// maxSuspects bounds one partition's comparison to about 50 MB. More are taken a share at a time.
	maxSuspects = 1 << 18
	// convictingLooks is how many lookups in a row must find a key's records the same, and unequal. No
	// lookup is a snapshot: a cleaner may remove a record behind it, and the next one ahead of it. But a
	// record that the second finds was still there as the first ended, and so on. So if a later one had
	// let the other region remove it, the second would have met that, or the third would not find it.
	convictingLooks = 3
	// maxLooks ends lookups that cleaners keep disturbing.
	maxLooks = 8
)

// keyDifference is a record that the two regions cannot both be right about.
type keyDifference struct {
	offset stream.Offset
	detail string
}

func (d keyDifference) Error() string { return d.detail }

// latest is a key's last record in each region, the active first.
type latest [2]held

type held struct {
	offset stream.Offset // -1 if there is none
	live   bool
}

var nowhere = latest{{offset: -1}, {offset: -1}}

type suspect struct {
	latest
	// looks counts the lookups in a row that have found this.
	looks int
}

// compareKeys extends the agreement to an offset that is stable in both regions, or returns a keyDifference.
func (p *partition) compareKeys(ctx context.Context, to stream.Offset) error {
	var bytes int64
	for shares := []checksum.Share{{}}; len(shares) > 0; shares = shares[1:] {
		share, suspects := shares[0], make(map[checksum.Key]suspect)
		bytes = 0
		for from := p.known.end; from < to; {
			end, read, err := p.findSuspects(ctx, checksum.Question{From: from, To: to, Keys: &share}, suspects)
			if err != nil {
				return err
			}
			for from, bytes = end, bytes+read; len(suspects) > cmp.Or(p.maxSuspects, maxSuspects); {
				var later checksum.Share
				share, later = share.Halves()
				shares = append(shares, later)
				maps.DeleteFunc(suspects, func(k checksum.Key, _ suspect) bool { return !share.Has(k) })
			}
		}
		if err := p.trySuspects(ctx, share, suspects, to); err != nil {
			return err
		}
	}
	p.known.end, p.known.bytes = to, p.known.bytes+bytes
	return nil
}

// findSuspects compares as many records as one call to each region covers, and says where they end.
func (p *partition) findSuspects(ctx context.Context, q checksum.Question, suspects map[checksum.Key]suspect) (end stream.Offset, bytes int64, err error) {
	// While nobody is to be cleared, equal sums spare the lists.
	q.List = len(suspects) > 0
	active, err := p.ask(ctx, p.active, q)
	if err != nil {
		return 0, 0, err
	}
	q.To = active.End
	standby, err := p.ask(ctx, p.standby, q)
	if err == nil && !q.List {
		if active.End == standby.End && active.Sum == standby.Sum {
			return active.End, active.Bytes, nil
		}
		q.List, q.To = true, standby.End
		active, standby, err = p.askBoth(ctx, q)
	}
	if err != nil {
		return 0, 0, err
	}

	end = min(active.End, standby.End)
	ours, theirs := entriesBelow(active, end), entriesBelow(standby, end)
	for len(ours)+len(theirs) > 0 {
		switch {
		case len(theirs) == 0 || len(ours) > 0 && ours[0].Offset < theirs[0].Offset:
			suspects[ours[0].Key], ours = suspect{}, ours[1:]
		case len(ours) == 0 || theirs[0].Offset < ours[0].Offset:
			suspects[theirs[0].Key], theirs = suspect{}, theirs[1:]
		case ours[0] != theirs[0]:
			return 0, 0, keyDifference{ours[0].Offset, p.leaders() + " hold different records there"}
		default:
			delete(suspects, ours[0].Key)
			ours, theirs = ours[1:], theirs[1:]
		}
	}
	return end, min(active.Bytes, standby.Bytes), nil
}

func entriesBelow(a checksum.Answer, end stream.Offset) []checksum.Entry {
	return slices.DeleteFunc(slices.Collect(a.Entries.All()), func(e checksum.Entry) bool { return e.Offset >= end })
}

// trySuspects clears each key that has no value in either region, the same in both, or a record from
// an offset on, which a later comparison covers.
func (p *partition) trySuspects(ctx context.Context, share checksum.Share, suspects map[checksum.Key]suspect, to stream.Offset) error {
	for look := 0; len(suspects) > 0; look++ {
		if look == maxLooks {
			return errChanged
		}
		found, err := p.lookUp(ctx, share, suspects)
		if err != nil {
			return err
		}
		var convicted []keyDifference
		for key, now := range found {
			if now[0] == now[1] || !now[0].live && !now[1].live || max(now[0].offset, now[1].offset) >= to {
				delete(suspects, key)
				continue
			}
			s := suspects[key]
			if s.latest != now {
				s = suspect{latest: now}
			}
			s.looks++
			if suspects[key] = s; s.looks == convictingLooks {
				convicted = append(convicted, p.explain(now))
			}
		}
		if len(convicted) > 0 {
			return slices.MinFunc(convicted, func(a, b keyDifference) int { return cmp.Compare(a.offset, b.offset) })
		}
	}
	return nil
}

// lookUp finds the suspects' latest records, in all that each region has stable now.
func (p *partition) lookUp(ctx context.Context, share checksum.Share, suspects map[checksum.Key]suspect) (map[checksum.Key]latest, error) {
	active, standby, err := p.describe(ctx)
	if err != nil {
		return nil, err
	}
	found := make(map[checksum.Key]latest, len(suspects))
	for key := range suspects {
		found[key] = nowhere
	}
	ends := [...]stream.Offset{active.Stable, standby.Stable}
	for side, c := range [...]decide.Copy{p.active, p.standby} {
		for from := max(active.Start, standby.Start); from < ends[side]; {
			answer, err := p.ask(ctx, c, checksum.Question{From: from, To: ends[side], Keys: &share, List: true})
			if err != nil {
				return nil, err
			}
			for e := range answer.Entries.All() {
				if l, suspected := found[e.Key]; suspected {
					l[side] = held{e.Offset, !e.Void}
					found[e.Key] = l
				}
			}
			from = answer.End
		}
	}
	return found, nil
}

// explain names the later of a key's two records, which is the one that a region lacks.
func (p *partition) explain(l latest) keyDifference {
	has, lacks := p.active.Region, p.standby.Region
	if l[1].offset > l[0].offset {
		l[0], l[1], has, lacks = l[1], l[0], lacks, has
	}
	what, instead := "latest value", "has no value for that key"
	if !l[0].live {
		what = "tombstone"
	}
	if l[1].live {
		instead = fmt.Sprintf("has the value of offset %d", l[1].offset)
	}
	return keyDifference{l[0].offset, fmt.Sprintf("that is its key's %s in %s, and %s %s", what, has, lacks, instead)}
}
