package metadata

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// writesPerRequest leaves each write room under etcd's limit of 128 operations a transaction,
	// which counts the nested ones.
	writesPerRequest = 64
	// RetryAfter is how long a writer waits for a new view before it tries again without one.
	RetryAfter = 200 * time.Millisecond
	// eventsPerCall keeps a change to thousands of partitions from flooding the log.
	eventsPerCall = 3
)

// Apply tries writes that change different keys, in batches. Each lands or not by its own guards,
// and only a later view says which did. It returns once the view shows those known to have landed.
func (s *Store) Apply(ctx context.Context, writes ...decide.Write) error {
	_, err := s.try(ctx, writes)
	return err
}

// Record adds an entry to the history, once. Its action, author and time name it.
func (s *Store) Record(ctx context.Context, e decide.Entry) error {
	return s.update(ctx, func(v *View) (decide.Write, error) {
		for _, o := range v.History() {
			if o.Action == e.Action && o.Who == e.Who && o.At.Equal(e.At) {
				return decide.Write{}, errDone
			}
		}
		return decide.Recorded(v.View, decide.Write{}, e), nil
	})
}

// errDone is how a decision tells update that the view already shows what was wanted.
var errDone = errors.New("done")

// update decides on the latest view and writes, until the write lands or ctx ends. A decision
// that fails also returns guards for what it saw, and stands only if etcd still agrees with them.
func (s *Store) update(ctx context.Context, decision func(*View) (decide.Write, error)) error {
	for {
		v := s.View()
		w, refusal := decision(v)
		if errors.Is(refusal, errDone) {
			return nil
		}
		landed, err := s.try(ctx, []decide.Write{w})
		if landed == 1 {
			return refusal
		}
		if errors.Is(err, ErrNotMember) {
			return err
		}
		if !Pause(ctx, v, RetryAfter) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

func (s *Store) try(ctx context.Context, writes []decide.Write) (landed int, err error) {
	era := s.View().Era()
	var changedAt stream.Revision
	events := make(map[string]int)
	defer func() {
		for event, count := range events {
			if count > eventsPerCall {
				s.logger.Info(event, "more", count-eventsPerCall)
			}
		}
	}()
	for batch := range batches(writes) {
		response, err := s.send(ctx, era, batch)
		if err != nil {
			return landed, err
		}
		all := response.Responses[0].GetResponseTxn()
		for i, w := range batch {
			if !all.Succeeded || !all.Responses[i].GetResponseTxn().Succeeded {
				continue
			}
			landed++
			if len(w.Changes) > 0 {
				changedAt = stream.Revision(response.Header.Revision)
			}
			if w.Event != "" {
				if events[w.Event]++; events[w.Event] <= eventsPerCall {
					s.logger.Info(w.Event, w.Attrs...)
				}
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := s.Wait(ctx, func(v *View) bool { return v.Revision() >= changedAt }); err != nil {
		return landed, fmt.Errorf("%w: the watch is behind: %w", ErrUnavailable, err)
	}
	return landed, nil
}

// batches ends one before a write that compares what an earlier one changes. etcd makes all of a request's comparisons
// before any of its changes, so two writes that exclude each other would both land.
func batches(writes []decide.Write) iter.Seq[[]decide.Write] {
	return func(yield func([]decide.Write) bool) {
		for first := 0; first < len(writes); {
			end := first + 1
			for end < min(first+writesPerRequest, len(writes)) && !comparesAny(writes[end].Guards, writes[first:end]) {
				end++
			}
			if !yield(writes[first:end]) {
				return
			}
			first = end
		}
	}
}

func comparesAny(guards []decide.Guard, earlier []decide.Write) bool {
	for _, w := range earlier {
		for _, c := range w.Changes {
			for _, g := range guards {
				if g.Key == c.Key || g.Test != decide.Is && c.Key.Under(g.Key) || c.Prefix && g.Key.Under(c.Key) {
					return true
				}
			}
		}
	}
	return false
}

func (s *Store) send(ctx context.Context, era decide.Era, batch []decide.Write) (*clientv3.TxnResponse, error) {
	if s.Relayed() {
		return nil, ErrNotMember
	}
	ours, err := s.stillOurs(era)
	if err != nil {
		return nil, err
	}
	// etcd reads a key's whole value for each comparison, and a topic's may be 200 KB. It makes all the
	// comparisons before any change, so those that the writes share need be made only once.
	shared := slices.DeleteFunc(slices.Clone(batch[0].Guards), func(g decide.Guard) bool {
		return len(batch) == 1 || slices.ContainsFunc(batch, func(w decide.Write) bool { return !slices.Contains(w.Guards, g) })
	})
	ops := make([]clientv3.Op, len(batch))
	for i, w := range batch {
		w.Guards = slices.DeleteFunc(slices.Clone(w.Guards), func(g decide.Guard) bool { return slices.Contains(shared, g) })
		if ops[i], err = transaction(s.root(era), w); err != nil {
			return nil, err
		}
	}
	return hedged(ctx, s.etcd, func(ctx context.Context, member *endpoint) (*clientv3.TxnResponse, error) {
		response, err := member.Txn(ctx).If(ours...).Then(clientv3.OpTxn(comparisons(s.root(era), shared), ops, nil)).Commit()
		if err == nil && !response.Succeeded {
			err = errForeign
		}
		return response, err
	})
}

func comparisons(root string, guards []decide.Guard) []clientv3.Cmp {
	compares := make([]clientv3.Cmp, len(guards))
	for i, g := range guards {
		key := root + string(g.Key)
		switch g.Test {
		case decide.Is:
			compares[i] = clientv3.Compare(clientv3.ModRevision(key), "=", int64(g.Revision))
		case decide.Empty:
			compares[i] = clientv3.Compare(clientv3.CreateRevision(key), "=", 0).WithPrefix()
		case decide.NoPutSince:
			compares[i] = clientv3.Compare(clientv3.ModRevision(key), "<", int64(g.Revision)+1).WithPrefix()
		}
	}
	return compares
}

func transaction(root string, w decide.Write) (clientv3.Op, error) {
	ops := make([]clientv3.Op, len(w.Changes))
	for i, c := range w.Changes {
		key := root + string(c.Key)
		switch {
		case c.Prefix:
			ops[i] = clientv3.OpDelete(key, clientv3.WithPrefix())
		case c.Value == nil:
			ops[i] = clientv3.OpDelete(key)
		default:
			value, err := encode(c.Value)
			if err != nil {
				return clientv3.Op{}, fmt.Errorf("encode %s: %w", c.Key, err)
			}
			ops[i] = clientv3.OpPut(key, value)
		}
	}
	return clientv3.OpTxn(comparisons(root, w.Guards), ops, nil), nil
}
