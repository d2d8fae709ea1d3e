// Package lane copies partitions from a cluster that speaks Kafka's protocol to another, exactly once,
// for a reader of any isolation level. A lane is the partitions of one page of the ledger.
//
// Three rules make it so:
//
//  1. Plan, then append. A record is appended only if the stored head's plan has it next.
//  2. Fence, then look. Whoever finds another's plan open has a marker written, after which the
//     partition refuses that writer, and then reads what landed.
//  3. Only the log counts. A batch with no answer is looked for before anything is sent again.
package lane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// tick is how often the ledger and the survey are taken in, and progress is stored.
	tick       = 100 * time.Millisecond
	pulseEvery = time.Second
	// lease is how long after a write to the ledger a lane may append. The marker is the fence. This is for
	// a worker that wakes after the target has forgotten the marker's producer.
	lease = 5 * time.Second
	// stopLimit is how long a lane that is told to stop tries to close its plans.
	stopLimit = 2 * time.Second
)

// Config says which lane to work.
type Config struct {
	ledger.Pair
	Page   ledger.Page
	Survey *Survey
	// Copied counts the records that have landed.
	Copied *atomic.Int64
	Worker string
	Logger *slog.Logger
}

// ErrRestart ends a lane that needs a new pen at once, to fence its own batches.
var ErrRestart = errors.New("the lane begins again")

// lane is one hold of a page. All its state belongs to one loop, which starts I/O and takes the results.
type lane struct {
	Config
	// from and to are the lane's own connections.
	from, to *kafka.Cluster
	pen      *ledger.Pen

	order  []*partition
	places map[kafka.Partition]int
	turn   int
	// roundTrip is a moving average of the appends'.
	roundTrip time.Duration

	source, target *layout
	sourceSeen     time.Time
	problem        string
	// pulsed is when the last pulse was sent, and confirmed when the last write that succeeded was.
	pulsed, confirmed time.Time

	fetching, sending          map[stream.BrokerID]bool
	saving, looking, beginning bool
	due, stopping              bool
	ended                      error

	spawn func(work func(context.Context) (result func()))
}

// Run takes the lane and works it until ctx ends, when it returns nil, or until the lane is lost. The
// target's ledger must be kept in sync meanwhile.
func Run(ctx context.Context, cfg Config) (err error) {
	l := &lane{Config: cfg, places: map[kafka.Partition]int{}, fetching: map[stream.BrokerID]bool{}, sending: map[stream.BrokerID]bool{}}
	if l.from, err = kafka.Open(cfg.Source.Endpoint); err != nil {
		return err
	}
	defer l.from.Close()
	if l.to, err = kafka.Open(cfg.Target.Endpoint); err != nil {
		return err
	}
	defer l.to.Close()
	if l.pen, err = take(ctx, cfg.Target, l.to, cfg.Page, cfg.Worker); err != nil {
		return err
	}
	if err := l.load(ctx); err != nil {
		return err
	}
	return l.loop(ctx)
}

func (l *lane) load(ctx context.Context) error {
	// One that cannot be sealed stays unfenced below, and so is tried again.
	if err := sealPage(ctx, l.Target, l.pen, l.Page); err != nil && !errors.Is(err, errUnsettled) {
		return err
	}
	if err := l.pen.Sync(ctx); err != nil {
		return err
	}
	copies, err := copiesOf(l.Target, l.Page)
	for _, c := range copies {
		p := &partition{progress: resume(*c), unfenced: len(c.Plan) > 0, mustLook: true}
		if !p.unfenced {
			p.Writer, p.Sequence = l.pen.Writer.Producer, 0
		}
		p.rewind()
		l.put(p)
	}
	return err
}

// put adds a partition, or replaces it.
func (l *lane) put(p *partition) {
	p.since = time.Now()
	if i, known := l.places[p.Partition]; known {
		l.order[i].note, l.order[i] = nil, p
		return
	}
	l.places[p.Partition], l.order = len(l.order), append(l.order, p)
}

func (l *lane) restartIf(condition bool, reason string) {
	if condition && l.ended == nil {
		l.ended = fmt.Errorf("%w: %s", ErrRestart, reason)
	}
}

func (l *lane) loop(ctx context.Context) error {
	// What is on its way may finish after ctx, so that the plans can be closed.
	io, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var working sync.WaitGroup
	defer working.Wait()
	defer cancel()
	results := make(chan func())
	l.spawn = func(work func(context.Context) func()) {
		working.Go(func() {
			select {
			case results <- work(io):
			case <-io.Done():
			}
		})
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	stop, limit := ctx.Done(), (<-chan time.Time)(nil)
	for l.ended = l.refresh(); l.ended == nil; {
		if l.act(); l.stopping && !l.saving && len(l.sending) == 0 {
			return nil
		}
		select {
		case result := <-results:
			result()
		case <-ticker.C:
			if err := l.refresh(); err != nil {
				return err
			}
			l.due = true
		case <-stop:
			l.stopping, stop, limit = true, nil, time.After(stopLimit)
		case <-limit:
			return nil
		}
	}
	return l.ended
}

// act starts whatever can be started.
func (l *lane) act() {
	if !l.stopping {
		if !l.looking {
			l.startLook()
		}
		if !l.beginning && l.due {
			l.startBeginning()
		}
		l.startSends()
		l.startFetches()
	}
	if !l.saving {
		l.startSave()
	}
}

// leased goes by both clocks, since the monotonic one stands still in a suspended machine.
func (l *lane) leased() bool {
	return time.Since(l.confirmed) < lease && time.Since(l.confirmed.Round(0)) < lease
}

// startSave stores the heads that hold up an append and, at a tick, all that have changed.
func (l *lane) startSave() {
	var groups [][]ledger.Record
	var whose []*partition
	for _, p := range l.order {
		fixed := p.unfenced || p.doubt
		blocked := len(p.queue) > 0 && !fixed && !l.stopping && !p.covered()
		closing := len(p.Plan) > 0 && !fixed && !p.sending && (l.stopping || (l.due && p.plan(false) == nil))
		// A look goes by the plan as it was.
		if !p.looking && (blocked || closing || (p.dirty && (l.due || l.stopping))) {
			l.report(p)
			p.saving, p.promising = true, p.plan(l.stopping)
			groups, whose = append(groups, p.records(p.promising)...), append(whose, p)
		}
	}
	now := time.Now()
	if l.due && now.Sub(l.pulsed) >= pulseEvery {
		l.pulsed, groups = now, append(groups, []ledger.Record{l.pen.Pulse(l.sourceSeen, l.problem)})
	}
	if l.due, l.saving = false, len(groups) > 0; !l.saving {
		return
	}
	l.spawn(func(ctx context.Context) func() {
		err := l.pen.WriteGroups(ctx, groups...)
		return func() {
			if l.saving = false; err != nil {
				l.ended = err
				return
			}
			l.confirmed = now
			for _, p := range whose {
				p.saving, p.Plan = false, p.promising
			}
		}
	})
}

// report logs a partition's fault when it comes, and when it goes.
func (l *lane) report(p *partition) {
	switch {
	case p.Fault != nil && p.Fault.Cause != p.reported:
		p.reported = p.Fault.Cause
		l.Logger.Warn("partition stopped", "topic", p.Topic, "partition", p.Index, "cause", p.Fault.Cause, "detail", p.Fault.Message)
	case p.Fault == nil && p.reported != "":
		p.reported = ""
		l.Logger.Info("partition goes on", "topic", p.Topic, "partition", p.Index)
	}
}
