// Package announce tells the webhooks of the history's entries, and of the loss and return of
// protection. Each receiver has its own goroutine and its own cursor in etcd, so one that is dead
// delays nothing but its own announcements.
package announce

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	formatVersion = 1
	// lookEvery is the pause between two attempts, and between two looks at the protection.
	lookEvery = time.Second
	// settle keeps an election, or the catching up after a switchover, from paging anyone.
	settle = 5 * time.Second
	// An announcement is given up after so many refusals, or at the first failure once it is so old.
	// It would otherwise hold back all that follow.
	maxRefusals = 5
	maxAge      = 24 * time.Hour
)

// announcement is the body of a request.
type announcement struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Event   string    `json:"event"`
	At      time.Time `json:"at"`
	Group   string    `json:"group"`
	// Active, Term and Bootstrap are as of sending, so that a late one points DNS at no deposed region.
	Active    string        `json:"active"`
	Term      int           `json:"term"`
	Bootstrap string        `json:"bootstrap"`
	Entry     *ledger.Entry `json:"entry,omitempty"`
	// MovedTo has the addresses of the cluster to which some topics of a pair have moved alone.
	MovedTo string `json:"moved_to,omitempty"`
}

// Run announces while the named controller is elected, until ctx ends. The store's view must show a
// founded group. latest is called only for a pair, and gives nil until that has been seen.
func Run(ctx context.Context, t *regions.Topology, controller string, store *metadata.Store, latest func() *Pair, logger *slog.Logger) {
	var announcers sync.WaitGroup
	var keys []string
	for i, webhook := range t.Webhooks {
		sum := sha256.Sum256([]byte(webhook.URL))
		a := &announcer{
			topology: t, store: store, receiver: newReceiver(webhook), key: hex.EncodeToString(sum[:8]), first: store.View().LastSeq(),
			latest: latest, began: time.Now(),
		}
		keys = append(keys, a.key)
		a.logger = logger.With("webhook", i+1, "host", a.receiver.host())
		// Failing over matters more than announcing it, so this stops nothing.
		if _, err := a.receiver.secret(); err != nil {
			a.logger.Error("this controller cannot sign announcements", "error", err)
		}
		announcers.Go(func() { a.run(ctx, controller) })
	}
	dropCursors(ctx, controller, store, keys)
	announcers.Wait()
}

// dropCursors forgets the receivers that are no longer configured, whenever the controller is elected.
func dropCursors(ctx context.Context, controller string, store *metadata.Store, kept []string) {
	for ctx.Err() == nil {
		v, err := store.Wait(ctx, func(v *metadata.View) bool {
			return v.Elected() == controller && len(decide.DropCursors(v.View, kept)) > 0
		})
		if err != nil {
			return
		}
		_ = store.Apply(ctx, decide.DropCursors(v.View, kept)...) // The view says whether they landed.
		metadata.Pause(ctx, v, lookEvery)
	}
}

// announcer serves one receiver.
type announcer struct {
	topology *regions.Topology
	store    *metadata.Store
	logger   *slog.Logger
	receiver *receiver
	key      string
	// first is where a new cursor begins: it is told nothing from before this controller started.
	first int64
	began time.Time
	// pair is nil unless the group is one, and is then what latest last gave.
	pair   *Pair
	latest func() *Pair

	// differs is since when the protection has not been as the cursor has it.
	differs, looked time.Time
	// present is the id of the announcement in hand, and the rest is how that has fared.
	present            string
	failures, refusals int
	finished           bool
}

func (a *announcer) run(ctx context.Context, controller string) {
	for ctx.Err() == nil {
		if a.store.View().Elected() != controller {
			a.differs = time.Time{}
		}
		v, err := a.store.Wait(ctx, func(v *metadata.View) bool { return v.Elected() == controller })
		if err != nil {
			return
		}
		if a.topology.Paired() {
			if a.pair = a.latest(); a.pair == nil {
				metadata.Pause(ctx, v, lookEvery)
				continue
			}
		}
		cursor, exists := v.Cursor(a.key)
		next, due := a.next(v, cursor, exists)
		if due != nil && !a.deliver(ctx, v, *due) {
			select {
			case <-time.After(lookEvery):
			case <-ctx.Done():
			}
			continue
		}
		if !exists || next != cursor {
			_ = a.store.Apply(ctx, decide.MoveCursor(v.View, a.key, next)) // The view says whether it landed.
		}
		metadata.Pause(ctx, v, lookEvery)
	}
}

// next returns where the cursor is to go, and what must be delivered before it does.
func (a *announcer) next(v *metadata.View, c decide.Cursor, exists bool) (decide.Cursor, *announcement) {
	if !exists {
		return decide.Cursor{Seq: a.first}, nil
	}
	if a.pair != nil && c.Pair.Since == 0 {
		c.Pair.Since = a.began.UnixMilli()
	}
	// An older flip goes first, so that the receiver hears of things in their order.
	history := v.History()
	i := slices.IndexFunc(history, func(e decide.Entry) bool { return e.Seq > c.Seq })
	moved := a.pair.after(c.Pair)
	switch {
	case c.FlipsTold < c.Flips:
		event := "protection-restored"
		if c.FlipsTold = c.Flips; c.Flips%2 == 1 {
			event = "protection-lost"
		}
		return c, &announcement{ID: fmt.Sprintf("%s-%s-%d", v.ClusterID(), event, c.FlippedAt.UnixMilli()), Event: event, At: c.FlippedAt}
	case moved != nil:
		c.Pair.Term, c.Pair.Seq = moved.Term, moved.Seq
		return c, a.pair.announcement(v.ClusterID(), moved)
	case i >= 0:
		e, event := history[i], "action"
		if c.Seq = e.Seq; e.Stranding != nil {
			event = "promotion"
		}
		// A recovery of etcd may use a number again, but not in the same term.
		return c, &announcement{ID: fmt.Sprintf("%s-%d-%d", v.ClusterID(), e.Term, e.Seq), Event: event, At: e.At, Entry: &ledger.Entry{Entry: e}}
	case a.flipped(v, c.Flips%2 == 0):
		c.Flips, c.FlippedAt = c.Flips+1, a.differs.UTC()
	}
	return c, nil
}

// flipped reports whether the protection has, for long enough, not been as the receiver believes.
func (a *announcer) flipped(v *metadata.View, believed bool) bool {
	if (len(a.topology.Clusters()) == 1 && a.pair == nil) || time.Since(a.looked) < lookEvery {
		return false
	}
	a.looked = time.Now()
	protected := decide.Protected(v.View, v.Live)
	if a.pair != nil {
		protected = a.pair.Protected
	}
	if cursor, _ := v.Cursor(a.key); protected == believed {
		a.differs = time.Time{}
	} else if !a.differs.After(cursor.FlippedAt) {
		a.differs = a.looked
	}
	return protected != believed && time.Since(a.differs) >= settle
}

// deliver makes one attempt, and reports whether the announcement is done with.
func (a *announcer) deliver(ctx context.Context, v *metadata.View, body announcement) bool {
	if body.ID != a.present {
		a.present, a.failures, a.refusals, a.finished = body.ID, 0, 0, false
	}
	if a.finished {
		return true // Only the cursor's write is owed.
	}
	var addresses []string
	for _, b := range a.topology.Brokers() {
		if b.Region == v.Active() {
			addresses = append(addresses, b.Address)
		}
	}
	body.Version, body.Group = formatVersion, a.topology.Group
	body.Active, body.Term, body.Bootstrap = v.Active(), int(v.Term()), strings.Join(addresses, ",")
	if p := a.pair; p != nil {
		body.Active, body.Term, body.Bootstrap = p.Active, int(p.Term), p.Bootstrap[p.Active]
	}

	err := a.receiver.send(ctx, body)
	if errors.Is(err, errRefused) {
		a.refusals++
	}
	switch {
	case err == nil:
		a.logger.Info("announced", "event", body.Event, "id", body.ID)
		a.finished = true
	case ctx.Err() != nil || errors.Is(err, errResting):
	case a.refusals >= maxRefusals || time.Since(body.At) > maxAge:
		a.logger.Error("gave up an announcement", "event", body.Event, "id", body.ID, "error", err)
		a.finished = true
	default:
		if a.failures++; a.failures == 1 {
			a.logger.Warn("cannot announce yet", "event", body.Event, "id", body.ID, "error", err)
		}
	}
	return a.finished
}
