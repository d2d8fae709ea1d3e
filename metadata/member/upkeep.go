package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
)

// Compaction frees pages within etcd's database, and only defragmenting shrinks the file. A member
// answers nobody meanwhile, so it goes ahead only if the others can spare it.
//
// Members take turns by their reports, and not by a key, which a full etcd could not write. Each says
// that it wants the turn before it asks the others, so of two that want it, at least one sees the other.

// limits are smaller in tests.
type limits struct {
	// quota is the size of the file at which etcd raises the alarm NOSPACE, and refuses writes.
	quota int64
	// waste is the least free space that is worth a pause.
	waste int64
	// every is the mean time between two looks.
	every time.Duration
}

var standardLimits = limits{quota: 2 << 30, waste: 64 << 20, every: 10 * time.Second}

// upkeepTimeout bounds the requests of one look. Nothing interrupts the defragmenting itself.
const upkeepTimeout = 30 * time.Second

// wasteful is whether half of a file is free, and that is enough to matter.
func (l limits) wasteful(size, inUse int64) bool { return size-inUse >= max(l.waste, size/2) }

// roomy leaves a margin, so that an alarm that is cleared does not return at once.
func (l limits) roomy(size int64) bool { return size <= l.quota/10*9 }

// upkeep looks after one run of etcd.
type upkeep struct {
	*member
	server *server
	// squeezed is the revision at which a full database was last made as small as it can be.
	squeezed int64
}

// keepUp returns when ctx ends. It logs a trouble once, until there is another.
func (m *member) keepUp(ctx context.Context, s *server) {
	u, said := upkeep{member: m, server: s}, ""
	// The waits differ, so that two that have given way to each other do not meet again.
	for sleep(ctx, m.limits.every/2+rand.N(m.limits.every)) {
		switch err := u.look(ctx); {
		case err == nil:
			said = ""
		case ctx.Err() == nil && !errors.Is(err, errTurnTaken) && err.Error() != said:
			said = err.Error()
			m.log.Warn("etcd's database needs shrinking", "but", err)
		}
	}
}

var errTurnTaken = errors.New("another member is defragmenting")

func (u *upkeep) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, upkeepTimeout)
	defer cancel()
	etcd := u.server.etcd.Server
	alarms := slices.DeleteFunc(etcd.Alarms(), func(a *etcdserverpb.AlarmMember) bool { return a.Alarm != etcdserverpb.AlarmType_NOSPACE })
	switch db := etcd.Backend(); {
	case len(alarms) > 0:
		return u.makeRoom(ctx, alarms)
	case u.limits.wasteful(db.Size(), db.SizeInUse()):
		return u.defragment(ctx, false)
	}
	return nil
}

// makeRoom gives up all history, which costs a watch that is behind only a fresh read.
func (u *upkeep) makeRoom(ctx context.Context, alarms []*etcdserverpb.AlarmMember) error {
	etcd := u.server.etcd.Server
	revision, db := etcd.KV().Rev(), etcd.Backend()
	// A compaction that another member asked for may have freed more since the last try.
	if !u.limits.roomy(db.Size()) && (revision != u.squeezed || u.limits.roomy(db.SizeInUse())) {
		_, err := etcd.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: revision, Physical: true})
		if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
			return fmt.Errorf("it is full, and cannot be compacted: %w", err)
		}
		if err := u.defragment(ctx, true); err != nil {
			return err
		}
		u.squeezed = revision
	}
	if !u.limits.roomy(db.Size()) {
		return fmt.Errorf("its keys alone fill the quota of %d MiB, so it refuses writes; see docs/etcd.md", u.limits.quota>>20)
	}
	// Each member answers for its own alarm. One that is away must not hold up every write.
	reports := u.survey(ctx)
	for _, a := range alarms {
		if owner := etcd.Cluster().Member(types.ID(a.MemberID)); owner != nil && reports[owner.Name].Running {
			continue
		}
		if _, err := etcd.Alarm(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: a.MemberID, Alarm: a.Alarm}); err != nil {
			return fmt.Errorf("the alarm cannot be cleared: %w", err)
		}
		u.log.Info("etcd has room again, and its alarm is cleared", "bytes", db.Size())
	}
	return nil
}

// defragment spares the quorum unless etcd is full: then it takes no write anyway.
func (u *upkeep) defragment(ctx context.Context, full bool) error {
	etcd := u.server.etcd.Server
	voters := 0
	for _, peer := range etcd.Cluster().Members() {
		if !peer.IsLearner {
			voters++
		}
	}
	if !full && voters < 3 {
		return nil // It can never be spared. Free pages are used again, so the file does not grow for this.
	}
	u.wantsTurn.Store(true)
	defer u.wantsTurn.Store(false)
	reports := u.survey(ctx)
	for _, r := range reports {
		if r.WantsTurn {
			return errTurnTaken
		}
	}
	for _, other := range u.others() {
		if !full && u.quorumOf(ctx, other) == 0 {
			return fmt.Errorf("that waits until %s is well", other.Name)
		}
	}
	// It does nothing for a follower.
	if err := cmp.Or(etcd.TryTransferLeadershipOnShutdown(), ctx.Err()); err != nil && !full {
		return fmt.Errorf("this member cannot hand over the lead: %w", err)
	}
	began, before, led := time.Now(), etcd.Backend().Size(), etcd.Leader() == etcd.MemberID()
	if err := etcd.Defragment(); err != nil {
		return fmt.Errorf("it failed: %w; the disk needs room for a second copy", err)
	}
	u.log.Info("etcd's database is defragmented", "from_bytes", before, "to_bytes", etcd.Backend().Size(), "as_leader", led, "took", time.Since(began))
	return nil
}

// sleep reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
