package group

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/stream"
)

// CommitRequest stores offsets. A negative Generation makes it a simple commit, which outside a
// transaction only a group with no members takes.
type CommitRequest struct {
	Group      string
	Member     Member
	Generation int32
	Offsets    []Offset
}

// Transaction is a producer's open transaction.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	// Verify has its coordinator confirm that a partition of the offsets topic is part of it.
	Verify func(context.Context, stream.Partition) error
}

// Outcomes waits for a request's records to be acknowledged, and gives an outcome for each of its items.
type Outcomes func(context.Context) []error

// offsetRecordBytes is at least what an offset takes in a batch, besides its group id and metadata.
const offsetRecordBytes = 56

// Commit appends the offsets. Commits take effect in the order of the calls, even those whose wait is
// given up.
func (c *Coordinator) Commit(ctx context.Context, r CommitRequest) Outcomes {
	return c.commit(ctx, r, nil).outcomes
}

// CommitIn is Commit for offsets that count only if the transaction commits. For the transaction's
// first in a partition, it waits for Verify before it returns.
func (c *Coordinator) CommitIn(ctx context.Context, t Transaction, r CommitRequest) Outcomes {
	a := &attempt{items: make([]error, len(r.Offsets))}
	switch {
	case r.Group == "":
		a.refusal = kerr.InvalidGroupID
	case t.ProducerID < 0:
		a.refusal = kerr.InvalidProducerIDMapping
	default:
		a = c.commit(ctx, r, &producer{t.ProducerID, t.ProducerEpoch, log.Unverified})
	}
	if !errors.Is(a.refusal, log.ErrUnverified) {
		return a.outcomes
	}
	verified := a.partition.leader.Bounds().End
	limited, cancel := context.WithDeadline(ctx, a.deadline)
	defer cancel()
	switch err := t.Verify(limited, a.partition.id); {
	case err != nil:
		a.refusal = cmp.Or(transactionRefusal(err), error(kerr.CoordinatorNotAvailable))
	case closed(a.partition.leader.Done()):
		a.refusal = kerr.NotCoordinator
	default:
		a = c.commit(ctx, r, &producer{t.ProducerID, t.ProducerEpoch, verified})
	}
	return a.outcomes
}

// transactionRefusal is what a client is told if err is a verdict on its transaction, and otherwise nil.
func transactionRefusal(err error) error {
	switch {
	case errors.Is(err, kerr.InvalidProducerEpoch), errors.Is(err, kerr.ProducerFenced):
		return kerr.InvalidProducerEpoch
	case errors.Is(err, kerr.InvalidProducerIDMapping):
		return kerr.InvalidProducerIDMapping
	case errors.Is(err, kerr.InvalidTxnState):
		return kerr.InvalidTxnState
	case errors.Is(err, kerr.InvalidRequest):
		return kerr.InvalidRequest
	case errors.Is(err, kerr.PolicyViolation):
		return kerr.PolicyViolation
	case errors.Is(err, kerr.ConcurrentTransactions):
		return kerr.CoordinatorLoadInProgress // Every client retries this one, and not the other.
	}
	return nil
}

// attempt is a request that was refused as a whole, or whose items were each refused or written.
type attempt struct {
	refusal   error
	items     []error
	partition *partition
	last      *write // nil if there was nothing to write
	deadline  time.Time
}

// try runs change under the lock of the group's partition. It returns its last write.
func (c *Coordinator) try(ctx context.Context, groupID string, items []error, change func(time.Time, *partition, *entry) (*write, error)) *attempt {
	a := &attempt{items: items}
	a.refusal = c.with(ctx, groupID, func(p *partition) (err error) {
		now, e := time.Now(), p.findLocked(groupID)
		a.partition, a.deadline = p, now.Add(commitTimeout)
		a.last, err = change(now, p, e)
		p.settleLocked(now, e)
		return err
	})
	return a
}

func (a *attempt) wait(ctx context.Context) error {
	if a.refusal != nil {
		return a.refusal
	}
	return a.partition.await(ctx, a.last, a.deadline)
}

func (a *attempt) outcomes(ctx context.Context) []error {
	err := a.wait(ctx)
	for i := range a.items {
		a.items[i] = cmp.Or(a.items[i], err)
	}
	return a.items
}

func (c *Coordinator) commit(ctx context.Context, r CommitRequest, in *producer) *attempt {
	// As in Kafka, a partition that does not exist gets that answer, whatever else is wrong.
	items, ids, resolve := make([]error, len(r.Offsets)), make([]stream.Partition, len(r.Offsets)), c.resolver()
	for i, o := range r.Offsets {
		var exists bool
		if ids[i], exists = resolve(o.TopicPartition); !exists {
			items[i] = kerr.UnknownTopicOrPartition
		}
	}
	return c.try(ctx, r.Group, items, func(now time.Time, p *partition, e *entry) (*write, error) {
		if err := e.group.commit(now, r.Member, r.Generation, in != nil); err != nil {
			return nil, err
		}
		var records []record
		size, added, metadata := 0, 0, 0
		for i, o := range r.Offsets {
			if items[i] == nil && len(o.Metadata) > maxOffsetMetadataBytes {
				items[i] = kerr.OffsetMetadataTooLarge
			}
			if items[i] != nil {
				continue
			}
			old, known := e.offsets[ids[i]]
			if !known {
				added++
			}
			if in != nil {
				old = committed{} // It stays until the transaction ends.
			}
			metadata += max(len(o.Metadata)-len(old.Metadata), 0)
			size += offsetRecordBytes + len(r.Group) + len(o.Metadata)
			records = append(records, record{kind: kindOffset, group: r.Group, partition: ids[i], position: o.Position})
		}
		switch {
		case len(records) == 0:
			return nil, nil
		case size > maxCommitBytes:
			return nil, kerr.InvalidCommitOffsetSize
		case in != nil && p.pendingCount+len(records) > maxPending:
			return nil, kerr.CoordinatorNotAvailable
		}
		if err := p.roomLocked(e, added, metadata); err != nil {
			return nil, err
		}
		return p.appendLocked(now, e, records, in)
	})
}

// commit decides whether offsets may be committed. Outside a transaction it counts as a heartbeat.
func (g *group) commit(now time.Time, who Member, generation int32, transactional bool) error {
	switch {
	case generation < 0 && g.state == Empty:
		return nil // a simple commit, from a client that assigns its own partitions
	case generation < 0 && transactional && who == Member{}:
		return nil // from a producer that does not know its consumer's generation (before KIP-447)
	case g.unused():
		return kerr.IllegalGeneration
	}
	m, err := g.current(who, generation)
	if err != nil || transactional {
		return err
	}
	// In PreparingRebalance members still own their partitions, and commit before giving them up.
	if g.state == CompletingRebalance {
		return kerr.RebalanceInProgress
	}
	m.heard(now)
	return nil
}
