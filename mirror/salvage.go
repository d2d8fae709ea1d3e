package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/metadata"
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
	Selection = stranded.Selection
	// SalvageReport lists stranded ranges and tails.
	SalvageReport = stranded.Report
	// StrandedRange is consecutive stranded records, and what became of them.
	StrandedRange = stranded.Range
	// PairRange is what a StrandedRange adds in a pair.
	PairRange = stranded.PairRange
	// LastingKey is a key whose last value in a region is in such a range.
	LastingKey = stranded.Key
	// Tail is what one broker has set aside of one partition.
	Tail = stranded.Tail
	// StrandedRecord is one record, with its origin.
	StrandedRecord = stranded.Record
	// Replay counts what a replay would do, or did.
	Replay = stranded.Replay
	// Tally is the counts of a Replay.
	Tally = stranded.Tally
	// RangeTally is those of one of its ranges.
	RangeTally = stranded.RangeTally
	// Operator is who asks and why.
	Operator = stranded.Operator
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
