package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// A write of several groups is split into batches of about batchBytes.
	batchBytes = 512 << 10
	// maxBatchBytes is the topic's max.message.bytes, and so bounds one group after compression.
	maxBatchBytes = 8 << 20
	// renewAfter keeps the transactional id from expiring, which would give its next holder a producer
	// that cannot fence this one.
	renewAfter = time.Hour
	// A producer id that runs out of epochs is replaced by one that cannot fence it. So its epochs from
	// firstSpareEpoch on are only used to fence the page, and nobody keeps a pen that has one.
	firstSpareEpoch = math.MaxInt16 - 16
)

// ErrPenLost means that the page has another writer now, or that a write's fate is unknown. Whoever
// takes the pen again sees all that was written, and nothing of this pen lands after that.
var ErrPenLost = errors.New("the page's pen is lost")

// Pulse is the latest sign of life of a page's writer.
type Pulse struct {
	Worker string         `json:"worker"`
	Writer kafka.Producer `json:"writer"`
	At     time.Time      `json:"at"`
	// SourceSeen is when the heads' SourceEnd was last true, and zero if no writer has ever measured it.
	SourceSeen time.Time `json:"source_seen,omitzero"`
	// Problem is what holds up the whole page.
	Problem string `json:"problem,omitempty"`
}

var pulses = Table[Pulse]("pulse")

// Pulse is nil if the page has never been written.
func (l *Ledger) Pulse(p Page) (*Pulse, error) { return pulses.Get(l, fmt.Sprint(p)) }

// Pen is the right to write a page. It is safe for concurrent use.
type Pen struct {
	// Writer may write other partitions too, and is fenced in each as in the page.
	Writer *kafka.Writer
	ledger *Ledger
	page   Page
	worker string

	mu       sync.Mutex
	address  kafka.Address
	sequence kafka.Sequence
	renewed  time.Time
	end      stream.Offset
	lost     error
}

// Take fences the page's earlier writers, and then syncs it and Control. So the new holder sees every
// promotion that came before, and a later one fences it. It writes over a cluster's connections.
func (l *Ledger) Take(ctx context.Context, over *kafka.Cluster, page Page, worker string) (*Pen, error) {
	for {
		w, err := over.NewWriter(ctx, fmt.Sprintf("%s-%d", l.Topic(), page))
		if err != nil {
			return nil, err
		}
		p := &Pen{Writer: w, ledger: l, page: page, worker: worker, renewed: time.Now()}
		if err := p.Write(ctx, p.Pulse(time.Time{}, "")); err != nil {
			return nil, err
		}
		if w.Epoch < firstSpareEpoch {
			return p, errors.Join(p.Sync(ctx), l.Sync(ctx, Control))
		}
	}
}

// Pulse is the record that tells of this pen's holder. With a zero sourceSeen it keeps the last one, by
// which a failover dates its loss even if the workers have changed since the source died.
func (p *Pen) Pulse(sourceSeen time.Time, problem string) Record {
	if sourceSeen.IsZero() {
		// One that is damaged is replaced.
		if last, _ := p.ledger.Pulse(p.page); last != nil {
			sourceSeen = last.SourceSeen
		}
	}
	return pulses.Put(fmt.Sprint(p.page), Pulse{p.worker, p.Writer.Producer, time.Now(), sourceSeen, problem})
}

// Sync brings the ledger up to what this pen has written.
func (p *Pen) Sync(ctx context.Context) error {
	p.mu.Lock()
	end := p.end
	p.mu.Unlock()
	if err := p.ledger.identify(ctx); err != nil {
		return err
	}
	return p.ledger.readUpTo(ctx, p.page, end)
}

// Write stores all the records or none. It tries until ctx ends. Every error wraps ErrPenLost.
func (p *Pen) Write(ctx context.Context, records ...Record) error { return p.WriteGroups(ctx, records) }

// WriteGroups is Write for each group, in order, in as few requests as it can.
func (p *Pen) WriteGroups(ctx context.Context, groups ...[]Record) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lost == nil {
		if err := p.writeLocked(ctx, groups); err != nil {
			p.lost = fmt.Errorf("write %s of %s: %w: %w", p.ledger.partition(p.page), p.ledger.Name, ErrPenLost, err)
		}
	}
	return p.lost
}

func (p *Pen) writeLocked(ctx context.Context, groups [][]Record) error {
	// The monotonic clock stands still while a machine is suspended, and the wall clock may be set back.
	if max(time.Since(p.renewed), time.Since(p.renewed.Round(0))) > renewAfter {
		if _, err := p.Writer.Mark(ctx, p.ledger.partition(p.page)); err != nil {
			return err
		}
		p.renewed = time.Now()
	}
	var pending []batch.Record
	size, now := 0, time.Now().UnixMilli()
	for i, group := range groups {
		for _, r := range group {
			encoded := batch.Record{Timestamp: now, Key: []byte(r.key)}
			if r.value != nil {
				var err error
				if encoded.Value, err = json.Marshal(r.value); err != nil {
					return err
				}
			}
			pending, size = append(pending, encoded), size+len(encoded.Key)+len(encoded.Value)
		}
		if len(pending) > 0 && (size >= batchBytes || i == len(groups)-1) {
			if err := p.appendLocked(ctx, pending); err != nil {
				return err
			}
			pending, size = nil, 0
		}
	}
	return nil
}

func (p *Pen) appendLocked(ctx context.Context, records []batch.Record) error {
	b, err := batch.Compress(batch.Build(records...), batch.Snappy)
	if err != nil {
		return err
	}
	return kafka.Persist(ctx, func() (err error) {
		if p.address.Topic == "" {
			if p.address, err = p.ledger.Locate(ctx, p.ledger.partition(p.page)); err != nil {
				return err
			}
		}
		at := p.Writer.Append(ctx, kafka.Append{Address: p.address, Sequence: p.sequence, Batch: b})[0]
		if at.Err != nil {
			p.address = kafka.Address{}
			return at.Err
		}
		p.sequence, p.end = p.sequence.Plus(int64(len(records))), at.Offset+stream.Offset(len(records))
		return nil
	})
}

// Hold takes a page's pen for one piece of work, and begins again if another takes it meanwhile.
func (l *Ledger) Hold(ctx context.Context, page Page, who string, work func(*Pen) error) error {
	for {
		pen, err := l.Take(ctx, l.Cluster, page, who)
		if err == nil {
			err = work(pen)
		}
		if err == nil {
			return pen.Sync(ctx)
		}
		// The pause is random, so that two who keep fencing each other come apart.
		if !kafka.Fenced(err) || !kafka.Pause(ctx, rand.N(4*kafka.RetryAfter)) {
			return err
		}
	}
}

// Edit changes the Control page by compare-and-swap: what edit returns is written only if nobody has
// written the page since the ledger was synced for it. It may be called again, after its own write too.
func (l *Ledger) Edit(ctx context.Context, who string, edit func() ([]Record, error)) error {
	return l.Hold(ctx, Control, who, func(pen *Pen) error {
		records, err := edit()
		if err != nil {
			return err
		}
		return pen.Write(ctx, records...)
	})
}
