// Package salvage brings a pair's stranded records back. The steward finds the ranges (find.go) and
// copies them to a salvaged topic (duty.go), and a person may export them (report.go) or replay them
// (replay.go). A record is copied only if the partition that takes the copies shows none of it (log.go).
package salvage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stranded"
)

const (
	// silenceLimit is how long a command waits for a cluster before it goes on without.
	silenceLimit = 4 * time.Second
	// patience is how long a partition may make no progress. It outlasts an election.
	patience = 30 * time.Second
	// maxRanges bounds what a ledger holds.
	maxRanges = 100_000
)

var errPromoted = errors.New("another region was promoted meanwhile")

// Pair salvages where either cluster is Apache Kafka. Kafka cannot truncate, so a tail is a span of a
// partition that applications can read too, and the ranges' state is in the ledgers.
type Pair struct {
	ledger.Pair
	Scope scope.Scope
	// Reign and Down are as of Open. Down says, by cluster id, why a ledger could not be read.
	Reign ledger.Reign
	Down  map[string]error
}

// Open syncs both ledgers. One cluster may be down.
func Open(ctx context.Context, clusters ledger.Pair, s scope.Scope) (Pair, error) {
	p := Pair{Pair: clusters, Scope: s, Down: map[string]error{}}
	both, errs := p.both(), make([]error, 2)
	var reading sync.WaitGroup
	for i, l := range both {
		reading.Go(func() {
			asking, cancel := context.WithTimeout(ctx, silenceLimit)
			defer cancel()
			if _, errs[i] = l.Layout(asking); errs[i] == nil {
				errs[i] = syncIfAny(ctx, l)
			}
		})
	}
	reading.Wait()
	if errs[0] != nil && errs[1] != nil {
		return p, errors.Join(errs...)
	}
	for i, l := range both {
		if errs[i] != nil {
			p.Down[l.Self] = errs[i]
		}
	}
	err := p.learn()
	if err == nil && p.Reign.Origin == "" {
		err = errors.Join(errs[0], errs[1], fmt.Errorf("nothing has been mirrored between %s and %s; start holdfast mirror", p.Source.Name, p.Target.Name))
	}
	return p, err
}

// syncIfAny does without the ledger of a cluster that was never mirrored to, or that we may only copy from.
func syncIfAny(ctx context.Context, l *ledger.Ledger, only ...ledger.Page) error {
	err := l.Sync(ctx, only...)
	if errors.Is(err, ledger.ErrNoLedger) || errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil
	}
	return err
}

// learn takes the reign from the ledgers as they are synced.
func (p *Pair) learn() error {
	sources, sourceErr := p.Source.Reign()
	targets, targetErr := p.Target.Reign()
	p.Reign = targets.Merge(sources)
	return errors.Join(sourceErr, targetErr)
}

func (p Pair) both() []*ledger.Ledger { return []*ledger.Ledger{p.Source, p.Target} }

// From is the pair with the cluster of that id as its Source.
func (p Pair) From(cluster string) ledger.Pair {
	if cluster == p.Source.Self {
		return p.Pair
	}
	return p.Reversed()
}

// NameIn is a cluster's name for a topic of the origin.
func (p Pair) NameIn(cluster, home string) string {
	if cluster == p.Reign.Origin {
		return home
	}
	return p.Reign.Names.Away(home)
}

func (p Pair) home(s ledger.Stranded) string {
	home, _ := p.Reign.Home(s.Cluster, s.Topic) // Only topics that have one are mirrored.
	return home
}

func (p Pair) seat(home string) ledger.Seat { return p.Reign.Seat(p.Reign.Origin, home) }

// tail is where a range's own records are.
func (p Pair) tail(s ledger.Stranded) place {
	return place{p.From(s.Cluster).Source, s.Partition, s.TopicID}
}

// isSalvaged reports whether a topic takes copies. Its own tails go back into it, and not into yet another.
func isSalvaged(topic string) bool { return strings.HasSuffix(topic, stranded.TopicSuffix) }

// readTail calls each for a range's committed records from at.next on. It fails with errGone if the
// topic has been deleted. A salvaged topic's copies keep their origins.
func (p Pair) readTail(ctx context.Context, s ledger.Stranded, at *passage, each func(stranded.Record) error) error {
	tail := p.tail(s)
	if err := tail.check(ctx); err != nil {
		return err
	}
	err := tail.readStable(ctx, at, s.To, func(b kafka.Batch, r batch.Record) error {
		if origin, ok := stranded.OriginOf(r); ok && isSalvaged(p.home(s)) && origin.FoundIn != 0 && origin.Index == s.Index {
			return each(origin)
		}
		return each(stranded.Record{
			Record: r, Topic: s.Topic, Index: s.Index, Epoch: b.Epoch, Region: tail.in.Name,
			Sender: stranded.Producer{ID: -1}, TopicID: s.TopicID, FoundIn: s.Term,
		})
	})
	if err != nil {
		return err
	}
	return tail.check(ctx)
}

// readRange calls each for a range's records, in order: from its copies once it has them, since the tail
// may be cleaned or reseeded away.
func (p Pair) readRange(ctx context.Context, s ledger.Salvage, each func(stranded.Record) error) error {
	if s.Done.Next < s.To || isSalvaged(p.home(s.Stranded)) {
		at := passage{next: s.From}
		err := p.readTail(ctx, s.Stranded, &at, each)
		if err == nil && at.trimmed > 0 {
			err = fmt.Errorf("%d offsets have been deleted from %s", at.trimmed, p.tail(s.Stranded))
		}
		return err
	} else if s.Done.Records == 0 {
		return nil
	}
	// The copies are where they were made. If that cluster is lost, they may have been mirrored.
	copies := place{p.From(s.Done.Cluster).Source, kafka.Partition{Topic: s.Done.Topic, Index: s.Index}, s.Done.TopicID}
	at, to := passage{next: s.Done.At.From}, s.Done.At.To
	err := p.Down[s.Done.Cluster]
	if err == nil {
		err = copies.check(ctx)
	}
	if err != nil {
		name, _ := p.Reign.Across(s.Done.Cluster, s.Done.Topic)
		mirrored, otherErr := locate(ctx, p.From(s.Done.Cluster).Target, kafka.Partition{Topic: name, Index: s.Index})
		if otherErr == nil {
			to, otherErr = mirrored.offset(ctx, kafka.Stable)
		}
		if otherErr != nil {
			return fmt.Errorf("the copies cannot be read: %w", errors.Join(err, otherErr))
		}
		copies, at.next = mirrored, 0
	}
	left, seen := s.Done.Records, stranded.CopyRuns{}
	err = copies.readStable(ctx, &at, to, func(_ kafka.Batch, c batch.Record) error {
		r, ok := stranded.OriginOf(c)
		if _, twice := seen.Find(r.Offset); !ok || twice || r.TopicID != s.TopicID || r.Offset < s.From || r.Offset >= s.To {
			return nil
		}
		left, seen = left-1, seen.With(r.Offset, c.Offset)
		return each(r)
	})
	if err == nil && left > 0 {
		err = fmt.Errorf("%s lacks %d of the copies; a consumer gets the rest", copies, left)
	}
	return err
}

// Ranges lists the selected ranges, with those that no worker has noted yet. It fails if it cannot look
// for those in both clusters, and then still has the others.
func (p Pair) Ranges(ctx context.Context, sel stranded.Selection) ([]ledger.Salvage, error) {
	all, err := p.Salvages()
	if err == nil && len(p.Down) == 0 {
		for _, way := range []ledger.Pair{p.Pair, p.Reversed()} {
			more, wayErr := p.neverMirrored(ctx, way, all)
			all, err = append(all, more...), errors.Join(err, wayErr)
		}
	}
	return slices.DeleteFunc(all, func(s ledger.Salvage) bool {
		across, _ := p.Reign.Across(s.Cluster, s.Topic)
		return !sel.Has(s.Topic, s.Index, s.Term) && !sel.Has(across, s.Index, s.Term)
	}), err
}

// writable fails unless a cluster is active for a topic, nothing is mirrored into that any more, and no
// switchover is draining it.
func (p Pair) writable(ctx context.Context, in *ledger.Ledger, home string) error {
	for _, l := range p.both() {
		if p.Down[l.Self] != nil {
			continue
		}
		if err := syncIfAny(ctx, l, ledger.Control); err != nil {
			return err
		}
	}
	if err := p.learn(); err != nil {
		return err
	}
	if p.seat(home).Active != in.Self {
		return errPromoted
	}
	if hold, err := ledger.Holds.Get(in, ""); err != nil {
		return err
	} else if hold != nil && (len(hold.Topics) == 0 || slices.Contains(hold.Topics, home)) {
		return fmt.Errorf("a switchover has fenced %s; see holdfast status", in.Name)
	}
	return nil
}

// sealed fails while a worker of an earlier term could still append to a partition of a promoted cluster.
func sealed(ctx context.Context, at place) error {
	if err := syncIfAny(ctx, at.in, ledger.LaneOf(at.Partition)); err != nil {
		return err
	}
	c, err := at.in.Copy(at.Partition)
	if c != nil && c.Series != 0 && c.TargetID == at.id && !c.Sealed {
		return fmt.Errorf("the promotion of %s has not finished; see holdfast status", at.in.Name)
	}
	return err
}
