package salvage_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// beginThree is three regions of one broker and one worker. No leader drops a standby within a test's time.
func beginThree(t *testing.T, onStandbyLoss string) *story {
	s := beginWith(t, testgroup.Options{Regions: 3, Brokers: 1, Mirrors: 1, StandbyTimeout: 2 * testgroup.Patience, Adjust: func(t *regions.Topology) {
		t.Policy.OnStandbyLoss, t.Policy.Salvage.ResendWait = onStandbyLoss, time.Millisecond
	}})
	s.create("orders", decide.Sync)
	s.create("clicks", decide.Async)
	s.write("orders", of("a"))
	s.write("clicks", of("p"))
	s.awaitLevel("west", "south")
	return s
}

func (s *story) awaitActive(region string) {
	s.Helper()
	s.until(func() error {
		if active := s.view().Active(); active != region {
			return fmt.Errorf("%s is active, not %s", active, region)
		}
		return nil
	})
}

// awaitLevel waits until the standbys are in sync, and have all of both topics.
func (s *story) awaitLevel(standbys ...string) {
	s.Helper()
	s.until(func() error {
		for _, standby := range standbys {
			if v := s.view(); decide.InSync(v.View, standby, v.Live) != nil {
				return fmt.Errorf("%s: %w", standby, decide.InSync(v.View, standby, v.Live))
			}
			for _, topic := range []string{"orders", "clicks"} {
				p := s.measure(topic)
				if !slices.ContainsFunc(p.Standbys, func(o measure.Standby) bool { return o.Region == standby && o.Known && o.Confirmed == p.End }) {
					return fmt.Errorf("%s lacks some of %s: %+v", standby, topic, p)
				}
			}
		}
		return nil
	})
}

func (s *story) onCall() *failover.Client {
	client, err := failover.NewClient(s.Topology)
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

func (s *story) change(action, region, mode string) error {
	_, err := s.onCall().ChangeStandby(s.Context(), "ann", failover.StandbyChange{Action: action, Region: region, Mode: mode})
	return err
}

func (s *story) move(m failover.Move) {
	s.Helper()
	client := s.onCall()
	m.Who, m.Timeout = "ann", testgroup.Patience/2
	plan, err := client.Plan(s.Context(), m)
	s.must(err)
	_, err = client.Carry(s.Context(), plan, func(failover.Step) {})
	s.must(err)
	s.awaitActive(m.To)
}

func TestTwoRegionsAreLostInTurnAndAStandbyThatWasAheadIsSalvaged(t *testing.T) {
	s := beginThree(t, regions.Continue)
	s.Stop("west-mirror-1")
	s.write("clicks", of("q"))
	s.awaitLevel("south")
	s.Stop("east-broker-1")
	s.awaitActive("west")
	s.Group.Run("west-mirror-1")

	// East never answers, so only south has q. It gives up that one record, and keeps the rest.
	r := s.awaitRange("clicks", in(decide.SalvageProtected))
	if r.Region != "south" || r.From != 1 || r.To != 2 || r.Complete || s.Logged("from=1 to=2 may_hold_ack=true") != 1 {
		t.Fatalf("the range is %+v", r)
	}
	s.write("orders", of("b"))
	s.awaitLevel("south")
	s.write("orders", of("c"))
	s.Stop("west-broker-1")
	s.awaitActive("south")
	s.write("orders", of("d"))
	s.wantValues("orders", "a", "b", "c", "d")
	s.wantValues("clicks.salvaged", "q")

	s.Group.Run("east-broker-1", "west-broker-1")
	s.awaitLevel("east", "west")
	s.awaitRange("clicks", func(r stranded.Range) bool { return r.Complete })
	s.awaitNoTails("clicks")
	s.wantValues("clicks.salvaged", "q")
}

func TestAnAsyncStandbyIsForcedAndARemovedRegionComesBackEmpty(t *testing.T) {
	s := beginThree(t, regions.Continue)
	s.must(s.change(failover.SetStandby, "south", regions.Async))
	s.must(s.change(failover.RemoveStandby, "west", ""))
	s.until(func() error {
		west := stream.BrokerID(s.Topology.Regions[1].Brokers[0].ID)
		orders := stream.Partition{Topic: s.view().Topic("orders").ID, Index: index}
		if h := metadata.AskHoldings(s.Context(), s.Topology)[west]; h.Disk == 0 || h.Logs[orders.String()].End > 0 || s.view().Outdated("west", west) {
			return fmt.Errorf("west holds %v", h.Logs)
		}
		return nil
	})
	s.Stop("south-mirror-1")
	stranded := s.write("orders", of("b")) // It waits for neither.
	s.Stop("east-broker-1")
	s.AwaitLog(decide.ErrAsyncStandby.Error())
	s.Group.Run("south-mirror-1")
	s.move(failover.Move{To: "south", Forced: true, AcceptDataLoss: true})
	if next := s.write("orders", of("c")); next <= stranded {
		t.Fatalf("offset %d follows %d", next, stranded)
	}

	// East is removed while it is away, and its stranded record is salvaged all the same.
	s.must(s.change(failover.RemoveStandby, "east", ""))
	s.must(s.change(failover.AddStandby, "west", regions.Async))
	s.Group.Run("east-broker-1")
	s.awaitRange("orders", in(decide.SalvageProtected))
	s.wantValues("orders.salvaged", "b")
	s.must(s.change(failover.AddStandby, "east", ""))
	s.awaitLevel("east", "west")

	// A switchover to an async standby strands nothing, and needs no third region.
	s.Stop("east-broker-1")
	last := s.write("orders", of("d"))
	s.move(failover.Move{To: "west"})
	if next := s.write("orders", of("e")); next != last+1 {
		t.Errorf("offset %d follows %d", next, last)
	}
	s.wantValues("orders", "a", "c", "d", "e")
}

func TestBlockGoesOnWithoutOneStandbyButNotWithoutBoth(t *testing.T) {
	s := beginThree(t, regions.Block)
	s.Stop("south-broker-1")
	s.write("orders", of("b"))
	s.Stop("west-broker-1")
	s.until(func() error {
		if s.view().Live(stream.BrokerID(s.Topology.Regions[1].Brokers[0].ID)) {
			return errors.New("west counts as live")
		}
		return nil
	})
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, 500
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: of("c")}}}}
	resp, err := s.ask(s.Context(), "orders", req)
	s.must(err)
	if err := kerr.ErrorForCode(resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode); !errors.Is(err, kerr.RequestTimedOut) {
		t.Fatalf("a write without any standby: %v", err)
	}

	// South becomes the one that protects, partition by partition, and west may then be dropped.
	s.Group.Run("south-broker-1")
	s.write("orders", of("d"))
	s.must(s.change(failover.RemoveStandby, "west", ""))
	if err := s.change(failover.RemoveStandby, "south", ""); err == nil || !strings.Contains(err.Error(), "on_standby_loss is block") {
		t.Errorf("the removal of the last standby: %v", err)
	}
}
