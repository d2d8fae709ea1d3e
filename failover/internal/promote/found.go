package promote

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	askBrokersLimit = 2 * time.Second
	// A wait for brokers is part of every first start, so it is looked at often and logged late.
	askBrokersAgain, quietWait = 50 * time.Millisecond, 5 * time.Second
)

// Found begins term 1 if no controller has, and returns once the view shows a founded group. An etcd
// that is empty may have lost the group, so the brokers are asked first. The store must be running.
func Found(ctx context.Context, t *regions.Topology, store *metadata.Store, logger *slog.Logger) error {
	if store.View().Era() != (decide.Era{}) {
		_, err := store.Founded(ctx) // Only the recovery that began an era gives it a reign.
		return err
	}
	var id [16]byte
	rand.Read(id[:])
	// Between two Kafka clusters, etcd's reign is only there so that the controllers can elect one of them.
	var founders []decide.Region
	for _, region := range slices.Concat(t.Clusters(), t.Sides())[:max(len(t.Clusters()), 1)] {
		founders = append(founders, decide.Region{Name: region.Name, Async: region.Mode == regions.Async})
	}
	w := decide.Found(base64.RawURLEncoding.EncodeToString(id[:]), founders...)
	v, err := store.Wait(ctx, func(v *metadata.View) bool { return v.Revision() > 0 })
	var toldLost, toldWaiting bool
	for began := time.Now(); err == nil && v.Term() == 0; v, err = store.View(), ctx.Err() {
		pause := troubledPause
		switch holder, unheard := askBrokers(ctx, t); {
		case holder != "":
			// The view may only be behind that broker's.
			if !toldLost && store.Refresh(ctx) == nil && store.View().Term() == 0 {
				toldLost = true
				logger.Error("etcd is empty, but a broker holds the group, so no new one is founded; see holdfast runbook etcd-total-loss", "broker", holder)
			}
		case unheard == "":
			_ = store.Apply(ctx, w) // The view says whether it landed.
			pause = metadata.RetryAfter
		case time.Since(began) < quietWait:
			pause = askBrokersAgain
		case !toldWaiting:
			toldWaiting = true
			logger.Warn("etcd is empty; a new group is founded once most brokers of each region have said that they hold none", "waiting_for", unheard)
		}
		metadata.Pause(ctx, v, pause)
	}
	return err
}

// askBrokers names a broker that holds a group, or else a region in which most brokers did not answer.
func askBrokers(ctx context.Context, t *regions.Topology) (holder, unheard string) {
	ctx, cancel := context.WithTimeout(ctx, askBrokersLimit)
	defer cancel()
	answers := metadata.AskHoldings(ctx, t)
	for _, cluster := range t.Clusters() {
		heard := 0
		for _, b := range cluster.Brokers {
			if h, answered := answers[stream.BrokerID(b.ID)]; h.Backup != nil {
				return b.Name, ""
			} else if answered {
				heard++
			}
		}
		if 2*heard <= len(cluster.Brokers) {
			unheard = cluster.Name
		}
	}
	return "", unheard
}
