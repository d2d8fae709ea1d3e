// Package translate says where a consumer's position in one cluster of a pair is in the other, by the
// offset maps in their ledgers. It only reads, and where no map is known it fails and does not guess.
// Its [Position] and its errors are those of a group's translation too.
package translate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// clusterLimit is how long a translation waits for a cluster before it makes do with the other's ledger.
const clusterLimit = 2 * time.Second

// The reasons why a position cannot be translated.
var (
	ErrNoPartition = errors.New("no such partition")
	ErrOutsideLog  = errors.New("the offset is outside the log")
	ErrMapUnknown  = errors.New("the offset map is not known yet")
)

// Position is the offset that a consumer reads next.
type Position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// Match says how well a position translates.
type Match string

// The matches.
const (
	// MatchExact is a position from which a consumer misses no record that both clusters have, and repeats none.
	MatchExact Match = "exact"
	// MatchAhead is past what is known to be copied, and becomes the end of that.
	MatchAhead Match = "ahead"
	// MatchStranded is among records that only its own cluster has, and becomes the place where they were cut off.
	MatchStranded Match = "stranded"
	// MatchDeleted is at a record that a cluster has deleted, and becomes the first after it that is left.
	MatchDeleted Match = "deleted"
)

// PairTranslation says where a position in one cluster of a pair is in the other.
type PairTranslation struct {
	Position
	Region     string `json:"region"`
	ToRegion   string `json:"to_region"`
	ToTopic    string `json:"to_topic"`
	Translated int64  `json:"translated"`
	Match      Match  `json:"match"`
	// Term is the topic's present one, as far as the clusters that answer know.
	Term int `json:"term"`
	// Source is the region whose ledger had the map.
	Source string `json:"source"`
}

// side is a partition in one cluster.
type side struct {
	*ledger.Ledger
	partition kafka.Partition
	// err is why the ledger cannot be read, and down means that the cluster cannot either.
	err  error
	down bool
	copy *ledger.Copy
}

// Pair translates a position in the pair's Source to its Target, whichever is active. It needs
// only a cluster to which the partition has been copied, and never guesses.
func Pair(ctx context.Context, pair ledger.Pair, p Position) (PairTranslation, error) {
	if p.Offset < 0 {
		return PairTranslation{}, fmt.Errorf("%w: %d is negative", ErrOutsideLog, p.Offset)
	}
	from, to := &side{Ledger: pair.Source}, &side{Ledger: pair.Target}
	var reigns [2]ledger.Reign
	var reading sync.WaitGroup
	reading.Go(func() { reigns[0] = from.reign(ctx) })
	reigns[1] = to.reign(ctx)
	reading.Wait()
	reign := reigns[0].Merge(reigns[1])
	if reign.Origin == "" {
		return PairTranslation{}, fmt.Errorf("%w: %w; %w; see holdfast status", ErrMapUnknown, cmp.Or(from.err, ledger.ErrNoLedger), cmp.Or(to.err, ledger.ErrNoLedger))
	}
	across, named := reign.Across(from.Self, p.Topic)
	if !named || p.Partition < 0 {
		return PairTranslation{}, notMirrored(from, p)
	}
	from.read(ctx, kafka.Partition{Topic: p.Topic, Index: p.Partition})
	to.read(ctx, kafka.Partition{Topic: across, Index: p.Partition})

	// The later head has every term.
	var holder *side
	var translate func(stream.Offset) stream.Offset
	var tails []offsetmap.Span
	var end stream.Offset
	var fromID, toID stream.TopicID
	switch {
	case to.copy != nil && (from.copy == nil || to.copy.Term >= from.copy.Term):
		m := to.copy.Map()
		holder, translate, tails, end, fromID, toID = to, m.Forward, m.SourceTails, m.End.Source, to.copy.SourceID, to.copy.TargetID
	case from.copy != nil:
		m := from.copy.Map()
		holder, translate, tails, end, fromID, toID = from, m.Backward, m.TargetTails, m.End.Target, from.copy.TargetID, from.copy.SourceID
	default:
		for _, s := range []*side{to, from} {
			if s.err != nil && !errors.Is(s.err, ledger.ErrNoLedger) && reign.Seat(from.Self, p.Topic) != (ledger.Seat{Active: s.Self, Term: 1}) {
				return PairTranslation{}, fmt.Errorf("%w: it may be in the ledger of %s: %w", ErrMapUnknown, s.Name, s.err)
			}
		}
		return PairTranslation{}, notMirrored(from, p)
	}
	if fault := holder.copy.Fault; fault != nil && (fault.Cause == ledger.Diverged || fault.Cause == ledger.Shrunk) {
		return PairTranslation{}, fmt.Errorf("%w: %s", ErrMapUnknown, fault.Message)
	}
	fromLog, fromErr := from.log(ctx, fromID)
	toLog, toErr := to.log(ctx, toID)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return PairTranslation{}, err
	}
	offset := stream.Offset(p.Offset)
	if offset > fromLog.To {
		return PairTranslation{}, fmt.Errorf("%w: %s ends at %d in %s, so no consumer of it has been at %d", ErrOutsideLog, from.partition, fromLog.To, from.Name, offset)
	}
	translated, match := translate(offset), MatchExact
	switch {
	case slices.ContainsFunc(tails, func(t offsetmap.Span) bool { return t.From < offset && offset <= t.To }), offset > end && holder == to && to.copy.Sealed:
		match = MatchStranded
	case offset > end:
		match = MatchAhead
	case translated < toLog.From, offset < fromLog.From:
		match = MatchDeleted
	}
	return PairTranslation{
		Position: p, Region: from.Name, ToRegion: to.Name, ToTopic: across, Translated: int64(max(translated, toLog.From)), Match: match,
		Term: int(reign.Seat(from.Self, p.Topic).Term), Source: holder.Name,
	}, nil
}

func notMirrored(s *side, p Position) error {
	return fmt.Errorf("%w: nothing is mirrored to or from partition %d of topic %.255q in %s; see holdfast status", ErrNoPartition, p.Partition, p.Topic, s.Name)
}

func (s *side) reign(ctx context.Context) (r ledger.Reign) {
	probing, cancel := context.WithTimeout(ctx, clusterLimit)
	defer cancel()
	if _, s.err = s.Layout(probing); s.err != nil {
		s.down = true
	} else if s.err = s.Sync(ctx, ledger.Control); s.err == nil {
		r, s.err = s.Reign()
	}
	return r
}

// read leaves copy nil unless the ledger has a map.
func (s *side) read(ctx context.Context, p kafka.Partition) {
	if s.partition = p; s.err == nil {
		s.err = s.Sync(ctx, ledger.LaneOf(p))
	}
	if s.err == nil {
		s.copy, s.err = s.Copy(p)
	}
	if s.copy != nil && s.copy.Series == 0 {
		s.copy = nil
	}
}

// log is the partition's offsets, or all offsets if the cluster does not tell. It fails unless the topic has the id.
func (s *side) log(ctx context.Context, id stream.TopicID) (offsetmap.Span, error) {
	log := offsetmap.Span{To: offsetmap.Endless}
	if s.down {
		return log, nil
	}
	ctx, cancel := context.WithTimeout(ctx, clusterLimit)
	defer cancel()
	if at, err := s.Locate(ctx, s.partition); err == nil && at.ID != id {
		return log, fmt.Errorf("%w: %s has been deleted and made again in %s, and the map is of the old one; see holdfast status", ErrMapUnknown, s.partition.Topic, s.Name)
	} else if err != nil {
		return log, nil
	}
	if start, err := s.Offset(ctx, kafka.Start, s.partition); err == nil {
		log.From = start
	}
	if end, err := s.Offset(ctx, kafka.End, s.partition); err == nil {
		log.To = end
	}
	return log, nil
}
