package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

func TestADrainIsFollowedInterruptedCancelledAndFinished(t *testing.T) {
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 2, Adjust: func(t *regions.Topology) {
		t.Policy.Topics.ReplicationFactor, t.Policy.Topics.MinInSyncReplicas = 1, 1
	}})
	u := newUser(t)
	config, err := g.Topology.Marshal()
	if err == nil {
		err = os.WriteFile(filepath.Join(u.home, "holdfast.yaml"), config, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	u.env = []string{configVariable + "=holdfast.yaml"}
	u.expect(exitOK, "topic", "create", "orders", "--partitions", "1")
	var records strings.Builder // several batches, however they are compressed
	for range 60 {
		for range 4000 {
			records.WriteString(rand.Text())
		}
		records.WriteByte('\n')
	}
	u.typing(records.String()).expect(exitOK, "produce", "orders")
	holder := func() string {
		var dry changed[failover.RebalancePlan]
		u.expect(exitOK, "rebalance", "--dry-run", "-o", "json").decode(&dry)
		return fmt.Sprint(slices.MaxFunc(dry.Plan.Brokers, func(a, b failover.BrokerShare) int { return int(a.Before.Bytes - b.Before.Bytes) }).ID)
	}
	first := holder()

	u.expect(exitUsage, "rebalance", "--drain", "east-broker-1").mentions("give brokers' ids")
	slow := u.command("rebalance", "--drain", first, "--throttle", "10kB", "--yes")
	progress, err := os.Create(filepath.Join(u.home, "progress"))
	if slow.Stderr = progress; err == nil {
		defer progress.Close()
		err = slow.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = slow.Process.Kill() })
	printed := func(text string) bool {
		all, _ := os.ReadFile(progress.Name())
		return strings.Contains(string(all), text)
	}
	u.eventually("the progress is shown", func() bool { return printed("MB to go") })
	if err := slow.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if _ = slow.Wait(); slow.ProcessState.ExitCode() != exitFailed || !printed("the moves go on") {
		t.Errorf("interrupted, it ends with %v", slow.ProcessState)
	}

	u.expect(exitOK, "rebalance", "status").mentions("orders", "10kB")
	u.expect(exitOK, "rebalance", "cancel", "--yes").mentions("This takes back", "Done.")
	u.expect(exitOK, "rebalance", "status").mentions("No move is under way", "Broker "+first+" is drained, but keeps")
	u.expect(exitOK, "rebalance", "cancel").mentions("No move is under way")
	u.expect(exitOK, "rebalance", "--yes").mentions("Done.")
	if holder() == first {
		t.Errorf("broker %s still has the records", first)
	}
	u.expect(exitOK, "history").mentions("drains ["+first+"]", "cancels")
}
