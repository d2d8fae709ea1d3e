package group

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/stream"
)

func TestRefusedJoinLeavesNothingBehind(t *testing.T) {
	long := strings.Repeat("x", maxIDBytes+1)
	for name, c := range map[string]struct {
		change func(*JoinRequest)
		want   error
	}{
		"no group id":        {func(r *JoinRequest) { r.Group = "" }, kerr.InvalidGroupID},
		"long group id":      {func(r *JoinRequest) { r.Group = long }, kerr.InvalidGroupID},
		"invented member id": {func(r *JoinRequest) { r.Member.ID = long }, kerr.UnknownMemberID},
		"long instance id":   {func(r *JoinRequest) { r.Member.InstanceID = long }, kerr.InvalidRequest},
		"no type":            {func(r *JoinRequest) { r.ProtocolType = "" }, kerr.InconsistentGroupProtocol},
		"long type":          {func(r *JoinRequest) { r.ProtocolType = long }, kerr.InvalidRequest},
		"no protocols":       {func(r *JoinRequest) { r.Protocols = nil }, kerr.InconsistentGroupProtocol},
		"many protocols":     {func(r *JoinRequest) { r.Protocols = make([]Protocol, maxProtocols+1) }, kerr.InvalidRequest},
		"long protocol":      {func(r *JoinRequest) { r.Protocols[0].Name = long }, kerr.InvalidRequest},
		"large subscription": {func(r *JoinRequest) { r.Protocols[0].Metadata = make([]byte, maxMemberBytes) }, kerr.GroupMaxSizeReached},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(t *testing.T, f *fixture) {
				r := joinRequest("")
				c.change(&r)
				f.want(watch(t, f.Join(t.Context(), r))(), c.want)
				if groups, err := f.List(t.Context()); len(groups) > 0 || err != nil {
					t.Errorf("listed %v, %v", groups, err)
				}
			})
		})
	}
}

func TestPromisedIDsCountAsMembers(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		r := joinRequest("")
		r.RequireMemberID, r.ClientID = true, strings.Repeat("é", 1<<14)
		var last Joined
		for range maxMembers {
			var err error
			last, err = f.Join(t.Context(), r)(t.Context())
			f.want(err, kerr.MemberIDRequired)
		}
		if len(last.MemberID) > 2*maxIDBytes {
			t.Errorf("the member id has %d bytes", len(last.MemberID))
		}
		f.want(watch(t, f.Join(t.Context(), r))(), kerr.GroupMaxSizeReached)
		f.want(watch(t, f.Join(t.Context(), joinRequest(last.MemberID)))(), errWaiting)
	})
}

func TestOversizedAssignmentIsRefused(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		j := f.join()
		f.want(watch(t, f.sync(j, strings.Repeat("x", maxAssignmentBytes+1)))(), kerr.MessageTooLarge)
		f.want(watch(t, f.sync(j, "less"))(), kerr.RebalanceInProgress)
	})
}

func TestCommitRefusesOnlyItsBadOffsets(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		good := Offset{TopicPartition{"orders", 0}, Position{Offset: 1, Metadata: strings.Repeat("x", maxOffsetMetadataBytes)}}
		f.wantAll(f.Commit(ctx, CommitRequest{Group: "g", Generation: -1, Offsets: []Offset{
			{TopicPartition{"", 0}, Position{}},
			{TopicPartition{"orders", 4}, Position{}},
			{TopicPartition{"orders", -1}, Position{}},
			good,
			{good.TopicPartition, Position{Offset: 2, Metadata: good.Metadata + "x"}},
		}})(ctx), kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition, nil, kerr.OffsetMetadataTooLarge)
		f.wantCommitted(1, nil)

		good.Offset = 3
		tooMany := slices.Repeat([]Offset{good}, maxCommitBytes/maxOffsetMetadataBytes)
		f.want(f.Commit(ctx, CommitRequest{Group: "g", Generation: -1, Offsets: tooMany})(ctx)[0], kerr.InvalidCommitOffsetSize)
		f.wantCommitted(1, nil)
	})
}

func TestUnacknowledgedWritesAreBounded(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.log.hold()
		for range maxWrites {
			f.commit(1)
		}
		f.want(watch(t, f.commit(2))(), kerr.CoordinatorNotAvailable)
		f.log.release(1)
		f.want(watch(t, f.commit(3))(), errWaiting)
	})
}

func TestFullPartitionServesWhatItHas(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		commit := func(id string, index int32) error {
			return f.Commit(ctx, CommitRequest{Group: id, Generation: -1, Offsets: []Offset{{TopicPartition{"orders", index}, Position{}}}})(ctx)[0]
		}
		for i := range maxGroups {
			f.want(commit(strconv.Itoa(i), 0), nil)
		}
		f.want(commit("g", 0), kerr.PolicyViolation)
		f.want(watch(t, f.Join(ctx, joinRequest("")))(), kerr.PolicyViolation)
		f.want(commit("0", 1), nil)

		f.want(f.with(ctx, "0", func(p *partition) error { p.offsetCount = maxOffsets; return nil }), nil)
		f.want(commit("0", 2), kerr.PolicyViolation)
		f.want(commit("0", 1), nil)
		if n := strings.Count(f.logged.String(), "is full"); n != 1 {
			t.Errorf("warned %d times", n)
		}
	})
}

// footprint is that of the fixture's one partition, with the bytes of its offsets' metadata.
func (f *fixture) footprint() (held footprint, metadata int) {
	f.want(f.with(context.Background(), "g", func(p *partition) error { held, metadata = p.held, p.metadataBytes; return nil }), nil)
	return held, metadata
}

func TestGroupsShareABoundOnMembersAndAssignments(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		join := func(group int, member string) (Joined, error) {
			r := joinRequest(member)
			r.Group, r.Protocols = strconv.Itoa(group), []Protocol{{"range", make([]byte, 1<<20)}}
			return f.Join(ctx, r)(ctx)
		}
		assign := func(group int, j Joined) error {
			_, err := f.Sync(ctx, SyncRequest{
				Group: strconv.Itoa(group), Member: j.member(), Generation: j.Generation,
				Assignments: map[string][]byte{j.MemberID: make([]byte, maxAssignmentBytes)},
			})(ctx)
			return err
		}
		const joinable, assignable = maxAllMemberBytes>>20 - 1, maxAllAssignmentBytes / maxAssignmentBytes
		joined := make([]Joined, joinable)
		for i := range joined {
			var err error
			joined[i], err = join(i, "")
			f.want(err, nil)
		}
		_, err := join(joinable, "")
		f.want(err, kerr.PolicyViolation)
		for i := range assignable {
			f.want(assign(i, joined[i]), nil)
		}
		f.want(assign(assignable, joined[assignable]), kerr.PolicyViolation)

		// A group that does not grow can still rebalance.
		again, err := join(0, joined[0].MemberID)
		f.want(err, nil)
		f.want(assign(0, again), nil)

		time.Sleep(2 * maxSessionTimeout)
		if held, _ := f.footprint(); held != (footprint{}) {
			t.Errorf("with every member gone, the partition counts %+v", held)
		}
	})
}

func TestGroupsShareABoundOnOffsetMetadata(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		const fit = maxAllMetadataBytes / maxOffsetMetadataBytes
		f.setTopic("wide", topic{id: stream.TopicID{99}, partitions: fit + 1})
		commit := func(index, bytes int) error {
			o := Offset{TopicPartition{"wide", int32(index)}, Position{Metadata: strings.Repeat("x", bytes)}}
			return f.Commit(ctx, CommitRequest{Group: strconv.Itoa(index % 2), Generation: -1, Offsets: []Offset{o}})(ctx)[0]
		}
		for i := range fit {
			f.want(commit(i, maxOffsetMetadataBytes), nil)
		}
		f.want(commit(fit, 1), kerr.PolicyViolation)
		f.want(commit(fit, 0), nil)
		f.want(commit(0, maxOffsetMetadataBytes), nil)
		f.want(commit(0, 0), nil)
		f.want(commit(fit, 1), nil)

		f.want(f.Delete(ctx, "0")(ctx), nil)
		f.want(f.Delete(ctx, "1")(ctx), nil)
		if _, metadata := f.footprint(); metadata != 0 {
			t.Errorf("with every group deleted, the partition counts %d bytes", metadata)
		}
	})
}

func TestATransactionsMetadataCountsUntilItIsReplacedOrAborted(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		wantBytes := func(want int) {
			t.Helper()
			if _, got := f.footprint(); got != want {
				t.Errorf("the partition counts %d bytes, want %d", got, want)
			}
		}
		for producer, metadata := range []string{"a", "bb", "cccc"} {
			r := CommitRequest{Group: "g", Generation: -1, Offsets: []Offset{{TopicPartition{"orders", 0}, Position{Metadata: metadata}}}}
			f.want(f.CommitIn(ctx, confirmed(int64(producer)), r)(ctx)[0], nil)
		}
		wantBytes(7)
		f.log.mark(0, true)
		f.log.mark(1, true)
		wantBytes(6)
		f.log.mark(2, false)
		wantBytes(2)
		f.failOver(0)
		wantBytes(2)
	})
}
