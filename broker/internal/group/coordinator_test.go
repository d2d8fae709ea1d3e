package group

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

func TestCommitsPipelineAndShowOnlyOnceAcknowledged(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.log.hold()
		first, second := watch(t, f.commit(9)), watch(t, f.commit(5))
		f.want(first(), errWaiting)
		if len(f.log.batches) != 2 {
			t.Fatalf("%d batches were appended, want both", len(f.log.batches))
		}
		f.wantCommitted(-1, nil)
		f.log.release(1)
		f.want(first(), nil)
		f.want(second(), errWaiting)
		f.wantCommitted(9, nil)
		f.log.release(1)
		f.want(second(), nil)
		f.wantCommitted(5, nil)
	})
}

func TestAbandonedCommitsStillTakeEffect(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.log.hold()
		_, err := f.commit(1)(t.Context())
		f.want(err, kerr.CoordinatorNotAvailable)
		gone, disconnect := context.WithCancel(t.Context())
		disconnect()
		_, err = f.commit(2)(gone)
		f.want(err, kerr.CoordinatorNotAvailable)
		f.log.release(1)
		f.wantCommitted(1, nil)
		f.log.release(1)
		f.wantCommitted(2, nil)
	})
}

func TestAssignmentWaitsForItsRecord(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.log.hold()
		synced := watch(t, f.sync(f.join(), "all"))
		f.want(synced(), errWaiting)
		f.log.release(1)
		f.want(synced(), nil)
	})
}

func TestEndOfLeadershipAnswersWhatIsParked(t *testing.T) {
	for name, end := range map[string]func(*fixture){"deposed": (*fixture).depose, "closed": (*fixture).Close} {
		t.Run(name+" with writes", func(t *testing.T) {
			withFixture(t, func(t *testing.T, f *fixture) {
				f.log.hold()
				committed, synced := watch(t, f.commit(1)), watch(t, f.sync(f.join(), "all"))
				end(f)
				f.want(committed(), kerr.NotCoordinator)
				f.want(synced(), kerr.NotCoordinator)
				f.wantCommitted(-1, kerr.NotCoordinator)
			})
		})
		t.Run(name+" with a join", func(t *testing.T) {
			withFixture(t, func(t *testing.T, f *fixture) {
				f.join()
				joined := watch(t, f.Join(t.Context(), joinRequest("")))
				f.want(joined(), errWaiting)
				end(f)
				f.want(joined(), kerr.NotCoordinator)
				if groups, err := f.List(t.Context()); len(groups)+len(f.partitions)+f.logged.Len() > 0 || err != nil {
					t.Errorf("lists %v, %v; keeps %d partitions; logged %q", groups, err, len(f.partitions), &f.logged)
				}
			})
		})
	}
}

func TestMembersCarryOnAfterFailover(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		ctx, j := t.Context(), f.join()
		f.want(watch(t, f.sync(j, "all"))(), nil)
		before, err := f.Describe(ctx, "g")
		f.want(err, nil)
		time.Sleep(9 * time.Second)
		f.failOver(0)

		if after, err := f.Describe(ctx, "g"); err != nil || after.State != Stable || !reflect.DeepEqual(after, before) {
			t.Fatalf("described as %+v, %v; before it was %+v", after, err, before)
		}
		for range 3 {
			time.Sleep(9 * time.Second)
			f.want(f.Heartbeat(ctx, "g", j.member(), j.Generation), nil)
		}
		offsets := []Offset{{TopicPartition{"orders", 3}, Position{7, 2, "note"}}}
		f.wantAll(f.Commit(ctx, CommitRequest{"g", j.member(), j.Generation, offsets})(ctx), nil)

		// A member that never reaches the next coordinator is removed, and then no timer runs.
		f.failOver(0)
		if got, err := f.FetchAll(ctx, "g"); err != nil || !reflect.DeepEqual(got, []Fetched{{offsets[0].TopicPartition, offsets[0].Position, false}}) {
			t.Errorf("fetched %v, %v; want %v", got, err, offsets)
		}
		time.Sleep(10 * time.Second)
		synctest.Wait()
		if groups, err := f.List(ctx); err != nil || !reflect.DeepEqual(groups, []Summary{{"g", Empty, "consumer"}}) {
			t.Errorf("listed %v, %v", groups, err)
		}
		if f.partitions[0].groups["g"].timer.Stop() {
			t.Error("an empty group has a timer")
		}
	})
}

func TestLoadWaitsForTheWholeLog(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.commit(1)
		f.commit(2)
		f.log.hold()
		f.failOver(0)
		f.log.release(1)
		f.wantCommitted(-1, kerr.CoordinatorLoadInProgress)
		f.want(watch(t, f.commit(3))(), kerr.CoordinatorLoadInProgress)
		_, err := f.List(t.Context())
		f.want(err, kerr.CoordinatorLoadInProgress)
		f.want(f.Heartbeat(t.Context(), "g", Member{ID: "member"}, 1), nil)
		f.want(watch(t, f.sync(Joined{}, ""))(), kerr.RebalanceInProgress)
		f.log.release(1)
		f.wantCommitted(2, nil)
	})
}

func TestUnknownVersionIsNotLoaded(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		key, value := record{kind: kindOffset, group: "another"}.encode()
		value[0] = recordVersion + 1
		_, err := f.log.AppendVerified(batch.Build(batch.Record{Key: key, Value: value}), log.Unverified)
		f.want(err, nil)
		f.wantCommitted(-1, kerr.CoordinatorNotAvailable)
		f.want(watch(t, f.commit(1))(), kerr.CoordinatorNotAvailable)
		if logged := f.logged.String(); strings.Count(logged, "offset 0: record version 2: written by a newer") != 1 {
			t.Errorf("logged %q", logged)
		}
	})
}

func TestFailuresOfTheLogPass(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.want(watch(t, f.commit(1))(), nil)
		j := f.join()

		f.log.set(func() { f.log.appendErr = kerr.NotEnoughReplicas })
		f.want(watch(t, f.sync(j, "all"))(), kerr.CoordinatorNotAvailable)
		f.want(f.Heartbeat(t.Context(), "g", j.member(), j.Generation), kerr.RebalanceInProgress)
		_, err := f.Leave(t.Context(), "g", []Member{j.member()})
		f.want(err, nil)

		f.log.set(func() { f.log.appendErr, f.log.readErr = errors.New("no space"), errors.New("bad sector") })
		f.want(watch(t, f.commit(2))(), kerr.NotCoordinator)
		f.wantCommitted(-1, kerr.CoordinatorNotAvailable)

		f.log.set(func() { f.log.appendErr, f.log.readErr = nil, nil })
		time.Sleep(loadRetry)
		f.wantCommitted(1, nil)
	})
}

func TestRecreatedTopicHasNoOffsets(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.want(watch(t, f.commit(1))(), nil)
		f.setTopic("orders", topic{stream.TopicID{3}, 4})
		f.wantCommitted(-1, nil)
		if got, err := f.FetchAll(t.Context(), "g"); len(got) > 0 || err != nil {
			t.Errorf("fetched %v, %v", got, err)
		}
	})
}

func TestNoOffsetsTopicYet(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.setTopic("offsets", topic{})
		f.wantCommitted(-1, kerr.CoordinatorNotAvailable)
	})
}
