package transaction

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/stream"
)

// Question asks a coordinator which of some partitions are part of a producer's transaction.
type Question struct {
	ID         []byte             `json:"id"`
	Producer   Producer           `json:"producer"`
	Partitions []stream.Partition `json:"partitions"`
}

// Confirmation answers a Question.
type Confirmation struct {
	// Code is Kafka's for why none is, or 0.
	Code int16 `json:"code,omitempty"`
	// Added is in the question's order.
	Added []bool `json:"added,omitempty"`
	// AsOf is the offset of the record that says so.
	AsOf stream.Offset `json:"as_of"`
}

// Verify asks a producer's coordinator whether it may open its transaction in partitions that this
// broker leads (KIP-890). Each error is nil, INVALID_TXN_STATE for one that is not part of it,
// INVALID_PRODUCER_EPOCH, INVALID_PRODUCER_ID_MAPPING, or COORDINATOR_LOAD_IN_PROGRESS for "ask again".
func (c *Coordinator) Verify(ctx context.Context, id string, producer Producer, partitions []stream.Partition) []error {
	confirmed, err := c.askCoordinator(ctx, Question{[]byte(id), producer, partitions})
	errs := make([]error, len(partitions))
	for i, p := range partitions {
		if errs[i] = err; err != nil {
			continue
		}
		// A coordinator that has been deposed may not know of the decision, but its marker tells.
		if l, err := c.cfg.Replicas.Leader(p); !confirmed.Added[i] || (err == nil && l.Decided(producer.ID, confirmed.AsOf)) {
			errs[i] = kerr.InvalidTxnState
		}
	}
	return errs
}

func (c *Coordinator) askCoordinator(ctx context.Context, q Question) (confirmed Confirmation, err error) {
	v := c.cfg.Metadata.View()
	p, err := partitionFor(v, string(q.ID))
	if errors.Is(err, kerr.InvalidRequest) {
		return confirmed, kerr.InvalidProducerIDMapping
	}
	if err == nil {
		coordinator, _ := leaderOf(v, p)
		confirmed, err = call(ctx, c, coordinator, ConfirmPath, q, (*Coordinator).Confirm)
	}
	switch {
	case err != nil:
	case confirmed.Code == kerr.ProducerFenced.Code:
		return confirmed, kerr.InvalidProducerEpoch
	case confirmed.Code == kerr.InvalidProducerIDMapping.Code:
		return confirmed, kerr.InvalidProducerIDMapping
	case confirmed.Code == 0 && len(confirmed.Added) == len(q.Partitions):
		return confirmed, nil
	}
	return confirmed, kerr.CoordinatorLoadInProgress
}

// Confirm is the coordinator's side of Verify.
func (c *Coordinator) Confirm(ctx context.Context, q Question) (Confirmation, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	w := c.decide(ctx, Request{ID: string(q.ID), Arrived: time.Now()}, func(s State, m moment) (*State, error) {
		return nil, s.admit(m, q.Producer)
	})
	confirmed := Confirmation{AsOf: w.offset}
	for _, p := range q.Partitions {
		confirmed.Added = append(confirmed.Added, w.state.Phase == Ongoing && w.state.has(p))
	}
	if w.p != nil && (w.err != nil || slices.Contains(confirmed.Added, false)) {
		w = w.attested() // A deposed coordinator must not fail a transaction that only its successor knows of.
	}
	_, err := w.Wait(ctx)
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return Confirmation{Code: refusal.Code}, nil
	}
	return confirmed, err
}
