package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/kafka"
)

const (
	// groupsPerTransaction keeps a transaction short: a consumer that starts meanwhile waits for its end.
	groupsPerTransaction = 200
	// transactionLimit ends one that a coordinator holds up.
	transactionLimit = 10 * time.Second
	// abortLimit is how long an abort may take, even when the worker is stopping.
	abortLimit = time.Second
	// connections is how many commits a broker is given at once, since Kafka serves each connection in turn.
	connections  = 4
	groupsAtOnce = 32
	// busyPause is short, because a coordinator is busy for a moment after every transaction.
	busyPause = 10 * time.Millisecond
)

var errInterrupted = errors.New("a group of the same transaction came alive or committed meanwhile")

// committer commits offsets in transactions, which a promotion can fence.
type committer struct {
	target *kafka.Cluster
	pool   []*kafka.Cluster
	id     string
	// writer is nil once a transaction's fate is unknown, or another has taken the id.
	writer *kafka.Writer
	taken  time.Time
}

// take makes sure of a writer. The reign must be read afterwards.
func (c *committer) take(ctx context.Context) (err error) {
	if c.writer == nil || time.Since(c.taken) > renewEvery {
		ctx, cancel := context.WithTimeout(ctx, transactionLimit)
		defer cancel()
		c.writer, err = c.target.NewWriter(ctx, c.id)
		c.taken = time.Now()
	}
	return err
}

// commit lands the plans' steps, but for the refused topics of each group. With errInterrupted it has
// landed none. After any other error the id must be taken again.
func (c *committer) commit(ctx context.Context, plans []plan) (refused map[string]map[string]error, err error) {
	if len(plans) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, transactionLimit)
	defer cancel()
	t := &transaction{committer: c, refused: map[string]map[string]error{}}
	if err = t.stage(ctx, plans); err == nil && !t.open {
		return t.refused, nil
	}
	if err == nil {
		err = t.check(ctx, plans)
	}
	if err == nil {
		err = c.writer.End(ctx, true)
	} else {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortLimit)
		defer cancel()
		if aborted := c.writer.End(ctx, false); errors.Is(err, errInterrupted) {
			err = cmp.Or(aborted, err)
		}
	}
	if err != nil && !errors.Is(err, errInterrupted) {
		// The next epoch aborts what is left, and keeps a late request out of a later transaction.
		c.writer = nil
		err = fmt.Errorf("commit offsets in %s as %s: %w", c.target.Name, c.id, err)
	}
	return t.refused, err
}

type transaction struct {
	*committer
	mu      sync.Mutex
	open    bool
	refused map[string]map[string]error
}

func (t *transaction) stage(ctx context.Context, plans []plan) error {
	// No request is cancelled for another's failure, so that none is on its way when the abort is.
	var staging errgroup.Group
	staging.SetLimit(groupsAtOnce)
	for i, p := range plans {
		send := func() error { return t.send(ctx, t.pool[i%len(t.pool)], p) }
		if i > 0 {
			staging.Go(send)
		} else if err := send(); err != nil { // The first waits for the last transaction's markers.
			return err
		}
	}
	return staging.Wait()
}

func (t *transaction) send(ctx context.Context, over *kafka.Cluster, p plan) error {
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = t.id, t.writer.ID, t.writer.Epoch, p.group
	err := whileBusy(ctx, func() error {
		resp, err := add.RequestWith(ctx, t.target.Client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	if err == nil {
		t.mu.Lock()
		t.open = true
		t.mu.Unlock()
		req := t.request(p)
		err = whileBusy(ctx, func() error {
			resp, err := req.RequestWith(ctx, over.Client)
			if err != nil {
				return err
			}
			for _, topic := range resp.Topics {
				for _, answer := range topic.Partitions {
					if err := kerr.ErrorForCode(answer.ErrorCode); concernsGroup(err) {
						t.refuse(p.group, topic.Topic, err)
					} else if err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	if !concernsGroup(err) {
		return err
	}
	for _, s := range p.steps {
		t.refuse(p.group, s.target.Topic, err)
	}
	return nil
}

// request has no generation, and no leader epoch: the source's epochs mean nothing in the target.
func (t *transaction) request(p plan) *kmsg.TxnOffsetCommitRequest {
	req, topics := kmsg.NewPtrTxnOffsetCommitRequest(), map[string][]kmsg.TxnOffsetCommitRequestTopicPartition{}
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = t.id, t.writer.ID, t.writer.Epoch, p.group
	for _, s := range p.steps {
		one := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		one.Partition, one.Offset, one.Metadata = s.target.Index, int64(s.to.Offset), &s.to.Metadata
		topics[s.target.Topic] = append(topics[s.target.Topic], one)
	}
	for topic, partitions := range topics {
		req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
	}
	return req
}

func (t *transaction) refuse(group, topic string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.refused[group] == nil {
		t.refused[group] = map[string]error{}
	}
	t.refused[group][topic] = err
}

// check looks again once the offsets are pending, since a coordinator takes them even from under a
// group's members. Whoever joins after this waits for the transaction, and a later commit wins over it.
func (t *transaction) check(ctx context.Context, plans []plan) error {
	names := make([]string, len(plans))
	for i, p := range plans {
		names[i] = p.group
	}
	states, held := t.target.DescribeGroups(ctx, names...), t.target.Commits(ctx, kafka.End, names...)
	for _, p := range plans {
		if err := cmp.Or(states[p.group].Err, held[p.group].Err); err != nil {
			return fmt.Errorf("look at group %q again: %w", p.group, err)
		}
		if states[p.group].Live() {
			return errInterrupted
		}
		for _, s := range p.steps {
			if now, has := held[p.group].At[s.target]; has && now.Offset != s.held && now.Offset != s.to.Offset {
				return errInterrupted
			}
		}
	}
	return nil
}

// concernsGroup reports whether an error is a plain refusal that leaves the transaction sound for other groups.
func concernsGroup(err error) bool {
	for _, refusal := range []error{
		kerr.GroupAuthorizationFailed, kerr.TopicAuthorizationFailed, kerr.UnknownTopicOrPartition, kerr.InvalidGroupID, kerr.GroupIDNotFound,
		kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.OffsetMetadataTooLarge, kerr.InvalidCommitOffsetSize,
	} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	return false
}

// whileBusy repeats an attempt for as long as a coordinator asks for that.
func whileBusy(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		busy := errors.Is(err, kerr.ConcurrentTransactions) || errors.Is(err, kerr.CoordinatorLoadInProgress)
		if !busy || !kafka.Pause(ctx, busyPause) {
			return err
		}
	}
}
