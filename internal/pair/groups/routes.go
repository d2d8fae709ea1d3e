package groups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// errUnmapped is a partition, or a part of one, whose positions cannot be translated.
var errUnmapped = errors.New("there is no offset map")

// route is how positions in one partition of the source reach the target, as of one pass.
type route struct {
	target             kafka.Partition
	term               stream.Term
	sourceID, targetID stream.TopicID
	// err, if set, means that only target is.
	err error

	offsets offsetmap.Map
	series  int64
	// diverged is the source offset past which the map speaks of records that the source has lost.
	diverged stream.Offset
	// start is the target's log's.
	start stream.Offset
	// known has this pass's translations, and earlier the last one's: most groups stand still, and a
	// translation unpacks a chunk.
	known, earlier map[stream.Offset]stream.Offset
}

// translate never gives an offset that the target has deleted, or has yet to be given.
func (r *route) translate(source stream.Offset) (stream.Offset, error) {
	if r.err != nil {
		return none, r.err
	}
	if source > r.diverged {
		return none, fmt.Errorf("%w past the point where the source lost records", errUnmapped)
	}
	target, found := r.known[source]
	if !found {
		if target, found = r.earlier[source]; !found {
			target = r.offsets.Forward(source)
		}
		r.known[source] = target
	}
	return max(target, r.start), nil
}

// inherit keeps those of the last pass's translations that copying cannot have changed.
func (r *route) inherit(last *route) {
	if last == nil || last.series != r.series || last.targetID != r.targetID || !slices.Equal(last.offsets.TargetTails, r.offsets.TargetTails) {
		return
	}
	r.earlier = last.known
	if chunks := last.offsets.Chunks; last.offsets.End != r.offsets.End {
		maps.DeleteFunc(r.earlier, func(source, _ stream.Offset) bool {
			return len(chunks) == 0 || source >= chunks[len(chunks)-1].End().Source
		})
	}
}

// next passes over the target's offsets that hold no record.
func (r *route) next(target stream.Offset) stream.Offset {
	return max(target, r.start, r.offsets.Forward(r.offsets.Backward(target)))
}

// stranded reports whether a reader has read records that only the target has, recorded as a tail or not yet.
func (r *route) stranded(target stream.Offset) bool {
	return target > r.offsets.End.Target || slices.ContainsFunc(r.offsets.TargetTails, func(t offsetmap.Span) bool { return t.From < target && target <= t.To })
}

// findRoutes has a route for each partition of the source that a group reads, and that the reign has
// mirrored to the target.
func (f *follower) findRoutes(ctx context.Context, reign ledger.Reign, read map[string]kafka.Commits) (map[kafka.Partition]*route, error) {
	routes, seen := map[kafka.Partition]*route{}, map[kafka.Partition]bool{}
	sourceTopics, targetTopics := map[string]bool{}, map[string]bool{}
	add := func(p kafka.Partition) {
		if seen[p] {
			return
		}
		seen[p] = true
		home, named := reign.Home(f.Source.Self, p.Topic)
		if seat := reign.Seat(f.Source.Self, p.Topic); named && f.Scope.TakesTopic(home) && seat.Active == f.Source.Self {
			across, _ := reign.Across(f.Source.Self, p.Topic)
			routes[p] = &route{target: kafka.Partition{Topic: across, Index: p.Index}, term: seat.Term}
			sourceTopics[p.Topic], targetTopics[across] = true, true
		}
	}
	for _, commits := range read {
		for p := range commits.At {
			add(p)
		}
		for p := range commits.Unknown {
			add(p)
		}
	}
	// The ids are read after the offsets, so those are not of a later topic with the same name.
	source, err := f.source.Layout(ctx, slices.Collect(maps.Keys(sourceTopics))...)
	if err != nil {
		return nil, err
	}
	if source.ClusterID != f.Source.Self {
		return nil, fmt.Errorf("%s: %w", f.Source.Name, ledger.ErrReplaced)
	}
	target, err := f.target.Layout(ctx, slices.Collect(maps.Keys(targetTopics))...)
	if err != nil {
		return nil, err
	}
	var mapped []kafka.Partition
	for p, r := range routes {
		if errors.Is(source.Topics[p.Topic].Err, kerr.UnknownTopicOrPartition) {
			delete(routes, p) // The offsets have outlived their topic.
		} else if r.err = f.open(r, source.Topics[p.Topic], target); r.err == nil {
			r.inherit(f.routes[p])
			mapped = append(mapped, r.target)
		}
	}
	starts := f.target.Offsets(ctx, kafka.Start, mapped...)
	for _, r := range routes {
		if start := starts[r.target]; start.Err != nil {
			r.err = fmt.Errorf("%s does not say where its log starts: %w", f.Target.Name, start.Err)
		} else {
			r.start = start.Offset
		}
	}
	return routes, nil
}

// open gives a route its map, if that is of the present term and topics.
func (f *follower) open(r *route, source kafka.Topic, target kafka.Layout) error {
	c, err := f.Target.Copy(r.target)
	switch {
	case err != nil:
		return err
	case source.Err != nil:
		return fmt.Errorf("describe the topic in %s: %w", f.Source.Name, source.Err)
	case c == nil || c.Series == 0 || c.Sealed || c.Returning || c.Term != r.term:
		return fmt.Errorf("%w, for copying has not begun in this term", errUnmapped)
	case !f.Target.TailsNoted(&c.Head):
		return fmt.Errorf("%w until salvage has seen which groups had read the partition's tail", errUnmapped)
	case c.Fault != nil && c.Fault.Cause == ledger.Reseeding:
		return fmt.Errorf("%w, for the topic is being reseeded", errUnmapped)
	case c.Fault != nil && c.Fault.Cause == ledger.Shrunk:
		return fmt.Errorf("%w, for %s has lost copied records", errUnmapped, f.Target.Name)
	}
	at, err := target.Find(r.target)
	if err != nil {
		return fmt.Errorf("describe the topic in %s: %w", f.Target.Name, err)
	}
	if c.SourceID != source.ID || c.TargetID != at.ID {
		return fmt.Errorf("%w, for the topic has been deleted and made again", errUnmapped)
	}
	r.sourceID, r.targetID, r.series, r.offsets = c.SourceID, c.TargetID, c.Series, c.Map()
	r.known, r.diverged = map[stream.Offset]stream.Offset{}, offsetmap.Endless
	if c.Fault != nil && c.Fault.Cause == ledger.Diverged {
		r.diverged = c.Fault.Offsets.From
	}
	return nil
}
