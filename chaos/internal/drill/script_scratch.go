package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/ledger"
	moving "github.com/holdfast/holdfast/internal/move"
)

// playScratch is play for clusters that are not the drill's. It has no process to harm.
func (r *run) playScratch(s *Scratch) (err error) {
	r.deployment, r.configFile, r.reign = &deploy.Deployment{}, s.file, reign{s.Active.Name, s.Term}
	r.pair = &pairRun{topic: s.Name, standby: s.Standby.Name}
	r.report.Scratch, r.report.page.Clusters = s.Name, s.Active.Name+" and "+s.Standby.Name
	if r.pair.client, err = failover.NewPair(s.topology); err != nil {
		return err
	}
	defer r.pair.client.Close()

	finished := r.attempt(func() {
		r.startApplication(workload.ApplicationConfig{Active: s.Active, Standby: s.Standby, Group: s.Name, Rate: lab.ScratchRate})
		only := regexp.QuoteMeta(s.Name)
		for range 2 {
			r.leaveGroupBehind(lab.ScratchRate)
			// These clients have the workers' credentials, which a fence may have to let through.
			r.timeSwitchover(func() { r.pair.app.StopProducers(r.ctx) }, "--topics="+only, "--groups="+only, "--producers-stopped")
			r.awaitAcks(lab.ScratchRate)
		}
	})
	switch {
	case finished:
		r.fail(r.judgePair())
		if r.history != nil {
			r.attempt(r.expectPairVerified)
		}
	case r.load != nil:
		// A move that failed leaves records uncopied or unread, which is no loss.
		r.load.Close()
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), 2*recoveryLimit)
	defer cancel()
	r.step("deleting the topic and the group from both clusters")
	if err := r.removeScratch(ctx, s); err != nil {
		r.failDespiteInterrupt(fmt.Errorf("the drill could not clean up: %w; delete the group %s from both clusters, the topic %s from %s and then %s from %s",
			err, s.Name, s.Active.Topic, s.Active.Name, s.Standby.Topic, s.Standby.Name))
	}
	return nil
}

// removeScratch undoes the drill, wherever that stopped. It deletes the topic as an operator should: from its
// active cluster first, or a worker would create it again.
func (r *run) removeScratch(ctx context.Context, s *Scratch) error {
	pair, err := ledger.Connect(ctx, s.Active.Endpoint, s.Standby.Endpoint)
	if err != nil {
		return err
	}
	defer pair.Close()
	reign, err := awaitRest(ctx, pair)
	if err != nil {
		return err
	}
	names, seat := map[*ledger.Ledger]string{pair.Source: s.Active.Topic, pair.Target: s.Standby.Topic}, reign.Seat(reign.Origin, s.Name)
	if seat.Active != pair.Source.Self {
		pair = pair.Reversed()
	}
	remove := func(l *ledger.Ledger) error {
		return errors.Join(deleteTopic(ctx, l.Cluster, names[l]), deleteGroup(ctx, l.Cluster, s.Name))
	}
	if err := remove(pair.Source); err != nil {
		return err
	}
	if r.load != nil {
		if err := r.operate(ctx, new(any), append(append([]string{"mirror", "accept"}, unasked...), "--", s.Name)...); err != nil {
			return err
		}
	}
	if err := remove(pair.Target); err != nil {
		return err
	}
	for l, name := range names {
		// A seat that is left at the standby would count as a topic that has moved.
		if seat.Active != reign.All.Active {
			err = errors.Join(err, l.Learn(ctx, r.config.Name, reign.Promote(reign.All.Active, s.Name)))
		}
		err = errors.Join(err, fence.Lift(ctx, l, r.config.Name, func(topic string) bool { return topic == name }))
	}
	return err
}

// awaitRest waits for a worker to end any switchover that its command has left, since that needs its topic.
func awaitRest(ctx context.Context, pair ledger.Pair) (reign ledger.Reign, err error) {
	err = kafka.Persist(ctx, func() error {
		sight := moving.Glance(ctx, pair)
		reign = sight.Reign
		for _, side := range sight.Sides() {
			if err := side.Err(); err != nil {
				return err
			}
			if side.Operation != nil || side.Hold != nil {
				return fmt.Errorf("a move is still under way in %s", side.Name)
			}
		}
		return nil
	})
	return reign, err
}

// deleteTopic returns once the cluster no longer lists it.
func deleteTopic(ctx context.Context, c *kafka.Cluster, name string) error {
	return kafka.Persist(ctx, func() error {
		layout, err := c.Layout(ctx, name)
		if err != nil || errors.Is(layout.Topics[name].Err, kerr.UnknownTopicOrPartition) {
			return err
		}
		_, err = c.Admin.DeleteTopic(ctx, name)
		return fmt.Errorf("delete topic %s from %s: %w", name, c.Name, cmp.Or(err, errors.New("it is still listed")))
	})
}

// deleteGroup outwaits the session of a member that an interrupt kept from leaving.
func deleteGroup(ctx context.Context, c *kafka.Cluster, name string) error {
	for {
		_, err := c.Admin.DeleteGroup(ctx, name)
		if err == nil || errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		if !kafka.Passing(err) && !errors.Is(err, kerr.NonEmptyGroup) || !kafka.Pause(ctx, time.Second) {
			return fmt.Errorf("delete group %s from %s: %w", name, c.Name, err)
		}
	}
}
