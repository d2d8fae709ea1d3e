package metadata

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// bytesPerRequest keeps a request of several records under etcd's limit of 1.5 MiB.
const bytesPerRequest = 512 << 10

// ErrOvertaken means that another recovery began after this one had looked at etcd.
var ErrOvertaken = errors.New("another recovery has begun")

// Quorum is what a member holds that has a quorum behind it. Members differ if they are of
// different etcd clusters.
type Quorum struct {
	Endpoint string
	Era      decide.Era
	// Reign is zero if the era has none yet.
	Reign    decide.Reign
	Revision stream.Revision

	member *endpoint
	seen   sighting
}

// Quorums asks every member at once, and leaves out those that have no quorum or do not answer.
func (s *Store) Quorums(ctx context.Context) ([]Quorum, error) {
	if s.Relayed() {
		return nil, ErrNotMember
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	members := s.etcd.all()
	answers, errs := make([]Quorum, len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			var seen sighting
			// Which reign to read depends on the era, which may change between two looks.
			for asked, first := seen.era, true; errs[i] == nil && (first || seen.era != asked); first = false {
				asked = seen.era
				seen, _, errs[i] = s.look(ctx, member.impatient(), asked, quorum)
			}
			answers[i] = Quorum{Endpoint: member.address, Era: seen.era, Reign: seen.reign, Revision: seen.revision, member: member, seen: seen}
		})
	}
	asking.Wait()
	var quorums []Quorum
	for i, err := range errs {
		if errors.Is(err, errUnreadable) {
			return nil, err
		} else if err == nil {
			quorums = append(quorums, answers[i])
		}
	}
	return quorums, nil
}

// BeginEra starts an era with no records on q's etcd, unless that has changed since. Every process
// that meets the era stops what it was doing, for good. The store moves into it.
func (s *Store) BeginEra(ctx context.Context, q Quorum, term stream.Term) (decide.Era, error) {
	era := decide.Era{Term: term, ID: strings.ToLower(rand.Text()[:8])}
	value, err := encode(era)
	if err != nil {
		return era, err
	}
	ops := []clientv3.Op{clientv3.OpPut(s.eraKey(), value)}
	if q.Era != (decide.Era{}) && q.Reign.Term == 0 {
		// A recovery that was cut short left these, and nothing has acted on them.
		ops = append(ops, clientv3.OpDelete(s.root(q.Era), clientv3.WithPrefix()))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := q.member.Txn(ctx).If(
		clientv3.Compare(clientv3.ModRevision(s.eraKey()), "=", int64(q.seen.eraRevision)),
		clientv3.Compare(clientv3.ModRevision(s.root(q.Era)+string(decide.ReignKey)), "=", int64(q.seen.reignRevision)),
	).Then(ops...).Commit()
	if err != nil {
		return era, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if !response.Succeeded {
		return era, ErrOvertaken
	}
	s.etcd.quickest.Store(q.member)
	_ = s.meet(era) // It only says that the store has moved.
	return era, nil
}

// Fill makes writes in an era that this store has begun, and returns a view that shows them. The
// store need not be running.
func (s *Store) Fill(ctx context.Context, era decide.Era, writes ...decide.Write) (*View, error) {
	for len(writes) > 0 {
		n, err := fitting(writes)
		if err != nil {
			return nil, err
		}
		if _, err := s.send(ctx, era, writes[:n]); errors.Is(err, errForeign) {
			return nil, ErrOvertaken
		} else if err != nil {
			return nil, err
		}
		writes = writes[n:]
	}
	if err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	if v := s.View(); v.Era() == era {
		return v, nil
	}
	return nil, ErrOvertaken
}

// fitting counts the writes that make one request. It refuses a record that a view could not hold,
// for that would stop every process.
func fitting(writes []decide.Write) (n int, err error) {
	for size := 0; n < min(len(writes), writesPerRequest); n++ {
		for _, c := range writes[n].Changes {
			if c.Value == nil {
				continue
			}
			value, err := encode(c.Value)
			if err == nil {
				_, err = decode(c.Key, []byte(value))
			}
			if err != nil {
				return 0, err
			}
			size += len(value)
		}
		if n > 0 && size > bytesPerRequest {
			break
		}
	}
	return n, nil
}
