// Package thin is the steward's duty to keep the offset maps of compacted topics small. Such a topic
// never passes its retention, and each of its transactions adds a run. A thinned map still gives
// every reader the same next record.
package thin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/settings"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	passEvery = 10 * time.Minute
	// leastBytes is the size below which a map is left alone.
	leastBytes = 64 << 10
	// chunkOverhead is about what a chunk's key and envelope take in the ledger.
	chunkOverhead = 80
	cleanupPolicy = "cleanup.policy"
)

// notes is on the Notes page, by partition.
var notes = ledger.Table[note]("thinned")

// note is how large a partition's stored chunks were left, when its log was last read.
type note struct {
	TargetID stream.TopicID `json:"target_id"`
	Bytes    int            `json:"bytes"`
}

func nameOf(p kafka.Partition) string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Size is about what chunks take in the ledger.
func Size(chunks []offsetmap.Chunk) (bytes int) {
	for _, c := range chunks {
		bytes += chunkOverhead + c.Size()*4/3
	}
	return bytes
}

// Follow returns when ctx ends or the pen is lost. A map that is not thinned is still right, so other
// errors are only logged.
func Follow(ctx context.Context, s ledger.Steward) error {
	for kafka.Pause(ctx, passEvery) {
		if err := Pass(ctx, s, leastBytes); errors.Is(err, errStewardLost) {
			return err
		} else if err != nil && ctx.Err() == nil {
			s.Logger.Warn("offset maps cannot be thinned", "reason", err)
		}
	}
	return ctx.Err()
}

// errStewardLost tells the loss of the Notes page from that of a lane.
var errStewardLost = errors.New("note the maps' sizes")

// thinned is a new beginning for a series.
type thinned struct {
	series int64
	chunks []offsetmap.Chunk
	// end is that of the chunks which it replaces.
	end stream.Offset
}

// Pass thins each map of a least size that has doubled since the last time. It takes each lane at most once.
func Pass(ctx context.Context, s ledger.Steward, least int) error {
	if err := s.Target.Sync(ctx); err != nil {
		return err
	}
	due, records, err := findDue(s.Target, least)
	if err != nil {
		return err
	}
	var topics []string
	for _, c := range due {
		topics = append(topics, c.Topic)
	}
	described := settings.Describe(ctx, s.Target.Client, slices.Compact(topics), cleanupPolicy)
	var failures []error
	results := map[kafka.Partition]thinned{}
	for _, c := range due {
		// The lanes prune the maps of other topics, by retention.
		if d := described[c.Topic]; !strings.Contains(d.Set[cleanupPolicy].Text, "compact") {
			failures = append(failures, d.Err)
			continue
		}
		chunks, err := survivors(ctx, s.Target.Cluster, c)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		// A small gain is not worth a lane's pause, and runs that repeat may even pack better whole.
		size := Size(c.Stored)
		if Size(chunks) <= size*3/4 {
			size, results[c.Partition] = Size(chunks), thinned{c.Series, chunks, c.Stored[len(c.Stored)-1].End().Target}
		}
		records = append(records, []ledger.Record{notes.Put(nameOf(c.Partition), note{c.TargetID, size})})
	}
	if err := lane.Amend(ctx, s.Target, s.Worker, slices.Collect(maps.Keys(results)), func(p kafka.Partition, c *ledger.Copy) (*ledger.Copy, error) {
		if t := results[p]; c != nil && c.Series == t.series && copying(&c.Head) {
			later := slices.DeleteFunc(c.Stored, func(chunk offsetmap.Chunk) bool { return chunk.End().Target <= t.end })
			c.Series, c.Stored = 0, slices.Concat(t.chunks, later)
		}
		return c, nil
	}); err != nil {
		return err
	}
	if err := s.Pen.WriteGroups(ctx, records...); err != nil {
		return fmt.Errorf("%w: %w", errStewardLost, err)
	}
	return errors.Join(failures...)
}

// copying leaves out a sealed head, which is final, and one that an operator may be about to change.
func copying(h *ledger.Head) bool { return h.Series != 0 && !h.Sealed && h.Fault == nil }

// findDue also has the deletions of the notes whose heads are gone.
func findDue(l *ledger.Ledger, least int) (due []*ledger.Copy, stale [][]ledger.Record, err error) {
	heads, headsErr := l.Heads()
	noted, notesErr := notes.All(l)
	if err := cmp.Or(headsErr, notesErr); err != nil {
		return nil, nil, err
	}
	for _, h := range heads {
		c, err := l.Copy(h.Partition)
		if err != nil {
			return nil, nil, err
		}
		threshold := max(1, least)
		if n := noted[nameOf(h.Partition)]; n != nil && n.TargetID == h.TargetID {
			threshold = max(threshold, 2*n.Bytes)
		}
		if delete(noted, nameOf(h.Partition)); c != nil && copying(&c.Head) && Size(c.Stored) >= threshold {
			due = append(due, c)
		}
	}
	for name := range noted {
		stale = append(stale, []ledger.Record{notes.Delete(name)})
	}
	return due, stale, nil
}
