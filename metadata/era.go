package metadata

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// The addresses of etcd outlive its contents: a member may come back empty, or with what it held
// before a recovery, and even with a quorum. So every read, watch and write checks whom it is
// speaking to, and a process only ever moves to a later era (invariant 13).
//
//	/holdfast/<group>/              the root of the first era's keys
//	/holdfast/<group>@era           the present era, unless it is the first
//	/holdfast/<group>@<term>-<id>/  the root of a later era's keys
const eraName decide.Key = "@era"

// How long a new store waits for every member to name its era. A server waits longer than a command,
// for it begins to write at once, and may start on a host that is busy starting others.
const (
	stragglerWait       = 500 * time.Millisecond
	serverStragglerWait = 2 * time.Second
)

var (
	errForeign = errors.New("it answers, but has lost this group's metadata or is from before a recovery; see holdfast runbook etcd-total-loss")
	errMovedOn = errors.New("the store has moved on to a later era")
)

// recovered ends a pinned store.
type recovered struct{ era decide.Era }

func (r recovered) Error() string { return "etcd has been recovered, and is in era " + r.era.String() }

// Follow calls serve with a store whose views are all of one era, beginning with the given one. When
// etcd has a later era, the store's Run fails; once serve has returned that error, it is called again.
func Follow(t *regions.Topology, logger *slog.Logger, era decide.Era, serve func(*Store) error) error {
	for {
		s, err := open(t, logger, era, true)
		if err != nil {
			return err
		}
		t.Vet(s.mayForget)
		err = serve(s)
		s.Close()
		var next recovered
		if !errors.As(err, &next) {
			return err
		}
		if era = next.era; s.View().Revision() > 0 {
			logger.Warn("etcd has been recovered: starting afresh", "era", era.String())
		}
	}
}

func (s *Store) eraKey() string { return "/holdfast/" + s.group + string(eraName) }

func (s *Store) root(era decide.Era) string {
	if era == (decide.Era{}) {
		return "/holdfast/" + s.group + "/"
	}
	return "/holdfast/" + s.group + "@" + era.String() + "/"
}

// meet takes note of an era that some member has. It fails if that is later than the store's.
func (s *Store) meet(era decide.Era) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case era.Term <= s.View().Era().Term:
		return nil
	case s.pinned:
		return recovered{era}
	}
	s.publishLocked(emptySnapshot(era))
	return errMovedOn
}

// sighting is what one member holds.
type sighting struct {
	era decide.Era
	// reign is that of the era that was asked about, or zero.
	reign decide.Reign
	// revision is etcd's own, and eraRevision and reignRevision are those of the two keys.
	revision, eraRevision, reignRevision stream.Revision
}

// holds reports whether the member is in an era, and has its cluster if that is known.
func (seen sighting) holds(era decide.Era, clusterID string) bool {
	return seen.era == era && (clusterID == "" || seen.reign.ClusterID == clusterID)
}

// A look is answered by a member alone, or with a quorum behind it.
var (
	alone  = []clientv3.OpOption{clientv3.WithSerializable()}
	quorum []clientv3.OpOption
)

// look asks a member what it holds and, in the same transaction, for one more range if one is given.
func (s *Store) look(ctx context.Context, member clientv3.KV, era decide.Era, how []clientv3.OpOption, also ...clientv3.Op) (seen sighting, more *clientv3.GetResponse, err error) {
	ops := []clientv3.Op{clientv3.OpGet(s.eraKey(), how...), clientv3.OpGet(s.root(era)+string(decide.ReignKey), how...)}
	response, err := member.Txn(ctx).Then(append(ops, also...)...).Commit()
	if err != nil {
		return seen, nil, err
	}
	seen.revision = stream.Revision(response.Header.Revision)
	if seen.era, seen.eraRevision, err = only[decide.Era](eraName, response.Responses[0]); err != nil {
		return seen, nil, err
	}
	seen.reign, seen.reignRevision, err = only[decide.Reign](decide.ReignKey, response.Responses[1])
	if len(also) > 0 {
		more = (*clientv3.GetResponse)(response.Responses[2].GetResponseRange())
	}
	return seen, more, err
}

// only decodes the answer to a read of one key. It is zero if there is no such key.
func only[T any](key decide.Key, response *etcdserverpb.ResponseOp) (value T, revision stream.Revision, err error) {
	for _, kv := range response.GetResponseRange().Kvs {
		decoded, err := decode(key, kv.Value)
		if err != nil {
			return value, 0, err
		}
		value, revision = decoded.(T), stream.Revision(kv.ModRevision)
	}
	return value, revision, nil
}

// impatient fails at once on a port that refuses it, where etcd's client would wait out its deadline.
func (e *endpoint) impatient() clientv3.KV {
	return clientv3.NewKVFromKVClient(etcdserverpb.NewKVClient(e.ActiveConnection()), nil)
}

// latestEra asks every member, so that a process that starts does not begin with old members that
// have a quorum between them. One that it misses here is met by its watch.
func (s *Store) latestEra(ctx context.Context) (latest decide.Era) {
	wait := stragglerWait
	if s.pinned {
		wait = serverStragglerWait
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	members := s.etcd.all()
	eras := make(chan decide.Era, len(members))
	for _, member := range members {
		go func() {
			seen, _, _ := s.look(ctx, member.impatient(), decide.Era{}, alone) // A failure names the first era.
			eras <- seen.era
		}()
	}
	for range members {
		if era := <-eras; era.Term > latest.Term {
			latest = era
		}
	}
	return latest
}

// stillOurs is the condition of every write: the member is in the era, and has not lost its keys.
func (s *Store) stillOurs(era decide.Era) ([]clientv3.Cmp, error) {
	ours := []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(s.eraKey()), "=", 0)}
	if era != (decide.Era{}) {
		value, err := encode(era)
		if err != nil {
			return nil, err
		}
		ours[0] = clientv3.Compare(clientv3.Value(s.eraKey()), "=", value)
	}
	if s.View().Term() > 0 {
		ours = append(ours, clientv3.Compare(clientv3.CreateRevision(s.root(era)+string(decide.ReignKey)), ">", 0))
	}
	return ours, nil
}
