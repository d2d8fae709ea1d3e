package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror/internal/repair"
	"github.com/holdfast/holdfast/mirror/internal/salvage"
	"github.com/holdfast/holdfast/regions"
)

// etcdTimeout is how long etcd has to give a first view.
const etcdTimeout = 5 * time.Second

// What a person does with stranded records.
type (
	// Salvage reports, exports, replays and discards them.
	Salvage = salvage.Group
	// Selection picks some by topic, partition and term.
	Selection = salvage.Selection
	// SalvageReport lists stranded ranges and tails.
	SalvageReport = salvage.Report
	// StrandedRange is consecutive stranded records, and what became of them.
	StrandedRange = salvage.Range
	// Tail is what one broker has set aside of one partition.
	Tail = salvage.Tail
	// StrandedRecord is one record, with its origin.
	StrandedRecord = salvage.Record
	// Replay counts what a replay would do, or did.
	Replay = salvage.Replay
	// Operator is who asks and why.
	Operator = salvage.Operator
)

// WithSalvage calls use with a Salvage that works until use returns. It needs etcd and brokers, but no
// worker. Only a certificate that is no member's needs a controller, to replay or discard.
func WithSalvage(ctx context.Context, t *regions.Topology, use func(Salvage) error) error {
	store, err := metadata.Open(t, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer store.Close()
	reading, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	if err := store.Refresh(reading); err != nil {
		return fmt.Errorf("cannot read the stranded ranges: %w; see holdfast status", err)
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	watchErr := serve.Together(watching, store.Run, func(context.Context) error {
		defer stop()
		err = use(Salvage{Topology: t, Store: store})
		return nil
	})
	if watchErr != nil {
		return watchErr
	}
	return err
}

// The same, and more, for a pair.
type (
	// PairSalvage is Salvage where either cluster is Apache Kafka.
	PairSalvage = salvage.Pair
	// Repair goes on past a pair's faults, or reseeds a topic.
	Repair = repair.Pair
	// Acceptance is the plan, or the outcome, of going on past faults.
	Acceptance = repair.Acceptance
	// Reseed is that of a reseed.
	Reseed = repair.Reseed
)

// OpenSalvage reads a pair's ledgers. It needs no worker, and one cluster may be down.
func OpenSalvage(ctx context.Context, pair ledger.Pair, s scope.Scope) (PairSalvage, error) {
	return salvage.OpenPair(ctx, pair, s)
}
