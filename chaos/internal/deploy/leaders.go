package deploy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/failover"
)

// moveLimit is how long both leaderships have to move.
const moveLimit = 15 * time.Second

// Leaders names etcd's leader and the elected controller. A name is empty while there is none.
type Leaders struct {
	Etcd, Controller string
}

// LeadersOf reads the leaders from a status.
func LeadersOf(s failover.Status) Leaders {
	leaders := Leaders{Controller: s.Controller}
	for _, m := range s.Etcd {
		if m.Leader {
			leaders.Etcd = m.Name
		}
	}
	return leaders
}

// PlaceLeaders moves whichever leadership is not where it is wanted, and returns once the status shows
// both there.
func (d *Deployment) PlaceLeaders(ctx context.Context, want Leaders) error {
	_, err := d.Await(ctx, moveLimit, func(s failover.Status) error {
		ctx, cancel := context.WithTimeout(ctx, moveLimit/3)
		defer cancel()
		switch have := LeadersOf(s); {
		case have.Etcd != want.Etcd:
			return errors.Join(fmt.Errorf("etcd's leader is %q, not %s", have.Etcd, want.Etcd), d.moveEtcdLeader(ctx, have.Etcd, want.Etcd))
		case have.Controller != want.Controller:
			return errors.Join(fmt.Errorf("the elected controller is %q, not %s", have.Controller, want.Controller), d.client.HandOver(ctx, want.Controller))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("place the leaders: %w", err)
	}
	return nil
}

func (d *Deployment) moveEtcdLeader(ctx context.Context, from, to string) error {
	// Only the leader can give its leadership away.
	client, err := d.dialEtcd(d.Processes.Named(from))
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := client.MemberList(ctx)
	if err != nil {
		return err
	}
	for _, m := range members.Members {
		if m.Name == to {
			_, err := client.MoveLeader(ctx, m.ID)
			return err
		}
	}
	return fmt.Errorf("etcd has no member named %s", to)
}
