package group

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Join adds a member to a group, or renews one. The answer comes when the rebalance has all its
// members. It keeps no reference to the request's slices.
func (c *Coordinator) Join(ctx context.Context, r JoinRequest) Pending[Joined] {
	r.ClientID, r.ClientHost = shorten(r.ClientID), shorten(r.ClientHost)
	protocols := make([]Protocol, len(r.Protocols))
	for i, p := range r.Protocols {
		protocols[i] = Protocol{p.Name, bytes.Clone(p.Metadata)}
	}
	r.Protocols = protocols

	var pending Pending[Joined]
	if err := c.step(ctx, r.Group, func(now time.Time, p *partition, e *entry) error {
		// Clients know a static leader's former id by this prefix.
		freshID := cmp.Or(r.Member.InstanceID, r.ClientID) + "-" + rand.Text()
		if err := p.roomToJoinLocked(e, r.profile(freshID)); err != nil {
			return err
		}
		var t ticket
		t, pending = p.joins.parkLocked(p)
		e.group.join(now, t, r, freshID)
		return nil
	}); err != nil {
		return refused[Joined](err)
	}
	return pending
}

// Sync asks for a member's assignment. The answer comes when the leader's has been acknowledged in
// the log. It keeps no reference to the request's map or slices.
func (c *Coordinator) Sync(ctx context.Context, r SyncRequest) Pending[Synced] {
	assignments := make(map[string][]byte, len(r.Assignments))
	for id, assignment := range r.Assignments {
		assignments[id] = bytes.Clone(assignment)
	}
	r.Assignments = assignments

	var pending Pending[Synced]
	err := c.step(ctx, r.Group, func(now time.Time, p *partition, e *entry) error {
		if err := p.roomToAssignLocked(e, r.Assignments); err != nil {
			return err
		}
		var t ticket
		t, pending = p.syncs.parkLocked(p)
		e.group.sync(now, t, r)
		return nil
	})
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = kerr.RebalanceInProgress // as in Kafka: clients do not expect the other here
	}
	if err != nil {
		return refused[Synced](err)
	}
	return pending
}

// Heartbeat keeps a member's session alive, and tells it of a rebalance.
func (c *Coordinator) Heartbeat(ctx context.Context, groupID string, who Member, generation int32) error {
	err := c.step(ctx, groupID, func(now time.Time, _ *partition, e *entry) error {
		return e.group.heartbeat(now, who, generation)
	})
	// As in Kafka, because Java's consumer takes this error for fatal here. No session runs out and
	// no partition changes hands during a load.
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return nil
	}
	return err
}

// Leave removes members in one rebalance. It returns an outcome for each, or one error for all.
func (c *Coordinator) Leave(ctx context.Context, groupID string, members []Member) (outcomes []error, err error) {
	if len(members) > maxMembers {
		return nil, kerr.InvalidRequest
	}
	err = c.step(ctx, groupID, func(now time.Time, _ *partition, e *entry) error {
		outcomes = e.group.leave(now, members)
		return nil
	})
	return outcomes, err
}

// step gives one membership event to a group, and carries out its effects.
func (c *Coordinator) step(ctx context.Context, groupID string, event func(time.Time, *partition, *entry) error) error {
	if groupID == "" {
		return kerr.InvalidGroupID // though offsets may be committed under it, as in Kafka
	}
	return c.with(ctx, groupID, func(p *partition) error {
		now, e := time.Now(), p.findLocked(groupID)
		err := event(now, p, e)
		p.settleLocked(now, e)
		return err
	})
}

func shorten(s string) string {
	return strings.Clone(strings.ToValidUTF8(s[:min(len(s), maxIDBytes)], ""))
}
