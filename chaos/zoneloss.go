package chaos

import (
	"context"
	"errors"
)

// zoneLoss destroys the active zone under load: every process at once, and then the disks.
func zoneLoss(ctx context.Context, r *run) error {
	const (
		active, standby = "east", "west"
		rate            = 20_000
		acksBefore      = 80_000
		acksAfter       = 30_000
	)
	leaders := r.chooseLeaders(active)
	if err := r.deployment.PlaceLeaders(ctx, leaders); err != nil {
		return err
	}
	if err := r.startLoad(ctx, active, rate); err != nil {
		return err
	}
	if err := r.awaitAcks(ctx, acksBefore); err != nil {
		return err
	}
	if err := r.confirmLeaders(ctx, leaders); err != nil {
		return err
	}
	frozen, err := r.lagStandby(ctx, standby)
	if err != nil {
		return err
	}

	zone := r.deployment.Processes.In(active)
	if err := errors.Join(r.inject(ctx, zone.Kill), zone.Wipe()); err != nil {
		return err
	}
	r.step("killed all %d processes in %s with SIGKILL, and deleted their disks", len(zone), active)

	// The worker wakes after the promotion, with batches of the old term that must now be refused.
	err = errors.Join(r.awaitRecovery(ctx), frozen.Thaw())
	if err == nil {
		err = r.awaitAcks(ctx, r.load.Acked()+acksAfter)
	}
	r.expectActive(ctx, standby, 2)
	return err
}
