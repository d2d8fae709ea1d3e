package salvage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// AblePath is a worker's route. It answers if the worker can take its share.
const AblePath = "/internal/v1/salvaging"

const (
	// A round follows each change in etcd, but no sooner than roundPause after the last. With no change
	// it follows after busyPause while there is work, and otherwise after idlePause.
	roundPause, busyPause, idlePause = 250 * time.Millisecond, 500 * time.Millisecond, 10 * time.Second
	// ableTimeout is how long another worker has to say that it is there.
	ableTimeout = time.Second
	// A range that fails is tried again after a pause that doubles up to lastRetry.
	lastRetry = time.Minute
	// parallelPartitions is how many one worker copies at a time.
	parallelPartitions = 4
	// maxRanges bounds what etcd holds. Beyond it, tails stay as they are.
	maxRanges = 100_000
	maxNote   = 400
)

// Able serves AblePath.
func Able(store *metadata.Store) http.Handler {
	return serve.JSON(func(*http.Request) (any, error) {
		if !store.Reachable() {
			return nil, serve.Refuse(http.StatusServiceUnavailable, "this worker cannot reach etcd")
		}
		return struct{}{}, nil
	})
}

type worker struct {
	Group
	self   regions.Mirror
	logger *slog.Logger

	term     stream.Term
	attempts map[decide.Key]*attempt
	// censusAt is when the brokers may next be asked for readers.
	censusAt time.Time
	full     bool
}

// Work does one worker's share until ctx ends. Sharing only saves effort: it is safe for any number of
// workers to do the same step at once, or long after they were presumed dead.
func Work(ctx context.Context, g Group, self regions.Mirror, logger *slog.Logger) error {
	w := &worker{Group: g, self: self, logger: logger}
	for {
		v, pause := g.Store.View(), idlePause
		if v.Term() > 1 && w.round(ctx, v) {
			pause = busyPause
		}
		select {
		case <-time.After(roundPause):
		case <-ctx.Done():
		}
		if !metadata.Pause(ctx, v, pause) {
			return ctx.Err()
		}
	}
}

// round takes each range as far as it can go now, and reports whether any has further to go.
func (w *worker) round(ctx context.Context, v *metadata.View) (busy bool) {
	if v.Term() != w.term {
		w.term, w.attempts = v.Term(), nil
	}
	live := slices.DeleteFunc(w.Topology.Brokers(), func(b regions.Broker) bool { return !v.Live(stream.BrokerID(b.ID)) })
	found := listTails(ctx, w.Topology.Identity(), live)
	mine := w.share(ctx, v)
	busy = w.claim(ctx, v, found, mine)

	open := func() (ranges []decide.Stranded) {
		v = w.Store.View()
		for _, s := range v.AllStranded() {
			if s.State == decide.SalvageFound || s.State == decide.SalvageCopied || s.Readers == nil || !s.Readers.Final {
				if busy = true; v.Term() == w.term && mine(s.Partition()) {
					ranges = append(ranges, s)
				}
			}
		}
		return ranges
	}
	ranges := open()
	w.findReaders(ctx, v, live, ranges)
	ranges = open()
	w.copyRanges(ctx, v, found, ranges)
	ranges = open()
	w.protect(ctx, v, ranges)
	return busy
}

// share says which partitions are this worker's. The active region's workers come first, for they have
// nothing to mirror, and are next to the logs that salvage searches.
func (w *worker) share(ctx context.Context, v *metadata.View) func(stream.Partition) bool {
	able := sync.OnceValue(func() []regions.Mirror {
		ctx, cancel := context.WithTimeout(ctx, ableTimeout)
		defer cancel()
		all := w.Topology.Mirrors()
		var asking sync.WaitGroup
		for i, m := range all {
			asking.Go(func() {
				if m != w.self && serve.Ask(ctx, w.Topology.Identity(), m.HTTP, AblePath, nil, new(struct{})) != nil {
					all[i] = regions.Mirror{}
				}
			})
		}
		asking.Wait()
		near := slices.ContainsFunc(all, func(m regions.Mirror) bool { return m.Region == v.Active() })
		return slices.DeleteFunc(all, func(m regions.Mirror) bool { return m.Name == "" || (near && m.Region != v.Active()) })
	})
	return func(p stream.Partition) bool {
		return slices.Contains(able(), w.self) && !slices.ContainsFunc(able(), func(m regions.Mirror) bool {
			return decide.Rendezvous(m.Name, p) > decide.Rendezvous(w.self.Name, p)
		})
	}
}

// claim records the ranges that the tails hold, and reports whether any tail was still unexamined. The
// view is from before they were listed.
func (w *worker) claim(ctx context.Context, v *metadata.View, found shelves, mine func(stream.Partition) bool) (unexamined bool) {
	var writes []decide.Write
	for p, all := range found.tails {
		topic := v.TopicOf(p)
		if !slices.ContainsFunc(all, func(t kept) bool { return decide.FateOf(v.View, topic, t.Tail) == decide.TailUnexamined }) {
			continue
		}
		if unexamined = true; !mine(p) {
			continue
		}
		search := decide.Search{
			Topic: topic, Index: p.Index, Answered: func(id stream.BrokerID) bool { return found.answered[id] }, Hold: held(topic), Now: time.Now(),
		}
		for _, t := range all {
			search.Tails = append(search.Tails, t.Tail)
		}
		if write, ok := decide.Claim(v.View, search); ok {
			writes = append(writes, write)
		}
	}
	if len(writes) == 0 {
		return unexamined
	}
	room := max(maxRanges-len(v.AllStranded()), 0)
	if room == 0 && !w.full {
		w.logger.Error("salvage has stopped, for etcd lists too many stranded ranges; tails are kept, and deleting a topic deletes its ranges", "limit", maxRanges)
	}
	w.full = room == 0
	w.apply(ctx, writes[:min(len(writes), room)])
	return unexamined
}

// apply leaves what does not land to the next round.
func (w *worker) apply(ctx context.Context, writes []decide.Write) {
	if len(writes) > 0 {
		_ = w.Store.Apply(ctx, writes...)
	}
}

func (w *worker) copyRanges(ctx context.Context, v *metadata.View, found shelves, ranges []decide.Stranded) {
	attempts, queues := make(map[decide.Key]*attempt), make(map[stream.Partition][]decide.Stranded)
	for _, s := range ranges {
		if !uncopied(v, s) {
			continue
		}
		if attempts[s.Key()] = w.attempts[s.Key()]; attempts[s.Key()] == nil {
			attempts[s.Key()] = new(attempt)
		}
		queues[s.Partition()] = append(queues[s.Partition()], s)
	}
	w.attempts = attempts

	var copying errgroup.Group
	copying.SetLimit(parallelPartitions)
	for _, queue := range queues {
		copying.Go(func() error {
			for _, s := range queue {
				// Copies keep their order, unless a range is stuck. One that is offloaded may only lack its store for now.
				a := attempts[s.Key()]
				err := w.copyRange(ctx, v, found, s, a)
				if errors.Is(err, errWaiting) || err != nil && found.offloaded(s.Partition(), s.Run) {
					break
				}
			}
			return nil
		})
	}
	_ = copying.Wait() // Each range's error is in its record.
}

func (w *worker) copyRange(ctx context.Context, v *metadata.View, found shelves, s decide.Stranded, a *attempt) error {
	if time.Now().Before(a.retryAt) {
		return errResting
	}
	err := w.republish(ctx, v, found, s, a)
	if err == nil || ctx.Err() != nil || errors.Is(err, errPromoted) {
		return err
	}
	if !errors.Is(err, errWaiting) {
		a.retryAt, a.failures = time.Now().Add(min(busyPause<<min(a.failures, 10), lastRetry)), a.failures+1
		w.logger.Warn("cannot salvage a range yet", "topic", v.TopicByID(s.TopicID).Name, "partition", s.Index, "from", s.From, "error", err)
	}
	// Without etcd there is no one to tell.
	_ = w.amend(ctx, v.Term(), s, func(now *decide.Stranded) bool {
		now.Note = fmt.Sprintf("%.*s", maxNote, err)
		return uncopied(w.Store.View(), *now)
	})
	return err
}

// protect lets go of the tails whose copies the standby has.
func (w *worker) protect(ctx context.Context, v *metadata.View, ranges []decide.Stranded) {
	leaders := sync.OnceValue(func() map[stream.Partition]measure.Partition {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		var addresses []string
		for _, b := range w.Topology.Brokers() {
			if b.Region == v.Active() {
				addresses = append(addresses, b.HTTP)
			}
		}
		return measure.Cluster(ctx, w.Topology.Identity(), addresses)
	})
	confirmed := func(region string, p stream.Partition) stream.Offset {
		leader := leaders()[p]
		for _, s := range leader.Standbys {
			if s.Region == region && s.Known && leader.Term == v.Term() {
				return s.Confirmed
			}
		}
		return 0
	}
	var writes []decide.Write
	for _, s := range ranges {
		if write, ok := decide.Protect(v.View, s, confirmed); ok {
			writes = append(writes, write)
		}
	}
	w.apply(ctx, writes)
}
