package group

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/stream"
)

// partition holds the groups of one partition of the offsets topic, during one leadership.
type partition struct {
	id      stream.Partition
	leader  leader
	unwatch func()
	logger  *slog.Logger
	running *sync.WaitGroup
	ctx     context.Context // ends when the state is dropped
	cancel  context.CancelFunc

	openedAt time.Time
	loaded   chan struct{} // closed when the load has ended, well or not
	failedAt time.Time     // when the load failed; set before loaded closes
	readings *readings     // belongs to Coordinator.tend

	mu     sync.Mutex
	groups map[string]*entry
	// applied is how far the log has been replayed into the groups' ledgers. It is never past what is visible.
	applied stream.Offset
	// open has, by producer, the groups in each transaction that has no marker below applied.
	open                      map[int64]map[*entry]bool
	offsetCount, pendingCount int // over all groups
	metadataBytes             int // of those offsets
	held                      footprint
	following                 bool     // follow runs
	writes                    []*write // appended and not yet applied, in log order
	writeBytes                int
	lastTicket                ticket
	joins                     parked[Joined]
	syncs                     parked[Synced]
	warnedFull                bool
}

// entry is one group.
type entry struct {
	id    string
	group *group
	ledger
	held    footprint // its share of the partition's
	writes  []*write  // its share of the partition's
	timer   *time.Timer
	timerAt time.Time // zero unless the timer runs
}

func newPartition(c *Coordinator, id stream.Partition, l leader) *partition {
	p := &partition{
		id: id, leader: l, unwatch: l.Watch(c.wake), logger: c.logger.With("offsets_partition", id.Index), running: &c.running,
		openedAt: time.Now(), loaded: make(chan struct{}),
		groups: map[string]*entry{}, open: map[int64]map[*entry]bool{}, joins: parked[Joined]{}, syncs: parked[Synced]{},
	}
	p.ctx, p.cancel = context.WithCancel(c.ctx)
	return p
}

// closeLocked ends all work on the partition. Whatever is parked answers NOT_COORDINATOR.
func (p *partition) closeLocked() {
	p.cancel()
	for _, e := range p.groups {
		e.stopTimer()
	}
}

// findLocked returns the group's entry, or a blank one that the partition does not keep.
func (p *partition) findLocked(id string) *entry {
	if e := p.groups[id]; e != nil {
		return e
	}
	return &entry{id: id, group: newGroup()}
}

// settleLocked follows every event: it carries out the effects, and keeps or forgets the group.
func (p *partition) settleLocked(now time.Time, e *entry) {
	out := e.group.takeEffects()
	p.joins.answer(out.joins)
	p.syncs.answer(out.syncs)
	if out.store != nil {
		if _, err := p.appendLocked(now, e, []record{{kind: kindGroup, group: e.id, snapshot: out.store}}, nil); err != nil {
			e.group.stored(now, out.store, err)
			p.settleLocked(now, e)
			return
		}
	}
	if e.group.unused() && e.blank() && len(e.writes) == 0 {
		delete(p.groups, e.id)
	} else {
		p.groups[e.id] = e
	}
	p.weighLocked(e)
	p.scheduleLocked(now, e)
}

// scheduleLocked leaves alone a timer that will fire too early, which is what each heartbeat makes it.
func (p *partition) scheduleLocked(now time.Time, e *entry) {
	next := e.group.nextTick()
	if next.IsZero() || p.ctx.Err() != nil {
		e.stopTimer()
		return
	}
	if !e.timerAt.IsZero() && !next.Before(e.timerAt) {
		return
	}
	e.timerAt = next
	if e.timer == nil {
		e.timer = time.AfterFunc(next.Sub(now), func() { p.tick(e) })
	} else {
		e.timer.Reset(next.Sub(now))
	}
}

func (p *partition) tick(e *entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil || p.groups[e.id] != e {
		return
	}
	now := time.Now()
	e.timerAt = time.Time{}
	e.group.tick(now)
	p.settleLocked(now, e)
}

func (e *entry) stopTimer() {
	if e.timer != nil {
		e.timer.Stop()
	}
	e.timerAt = time.Time{}
}

// parked holds the requests whose tickets have no answer yet.
type parked[T any] map[ticket]chan answer[T]

// parkLocked issues a ticket, and returns the wait for its answer.
func (w parked[T]) parkLocked(p *partition) (ticket, Pending[T]) {
	p.lastTicket++
	answered := make(chan answer[T], 1)
	w[p.lastTicket] = answered
	dropped := p.ctx.Done()
	return p.lastTicket, func(ctx context.Context) (none T, _ error) {
		select {
		case a := <-answered:
			return a.value, a.err
		case <-dropped:
			return none, kerr.NotCoordinator
		case <-ctx.Done():
			return none, kerr.CoordinatorNotAvailable
		}
	}
}

func (w parked[T]) answer(answers []answer[T]) {
	for _, a := range answers {
		w[a.ticket] <- a
		delete(w, a.ticket)
	}
}
