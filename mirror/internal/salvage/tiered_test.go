package salvage_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/mirror/internal/salvage"
)

func TestRecordsThatWereOffloadedAreSalvagedFromTheStore(t *testing.T) {
	s := begin(t, 1, time.Second, time.Millisecond)
	tiered := []string{"remote.storage.enable", "true", "local.retention.bytes", "0", "segment.bytes", "1024"}
	s.create("orders", decide.Sync, tiered...)
	s.create("scratch", decide.None, tiered...)
	count := func(pattern ...string) int {
		paths, err := filepath.Glob(filepath.Join(pattern...))
		s.must(err)
		return len(paths)
	}
	objects := func(topic string) int {
		return count(s.Topology.ObjectStore("east").Folder, "*", s.view().Topic(topic).ID.String(), "*", "*.v1")
	}
	var values []string
	for i := range 7 {
		values = append(values, fmt.Sprintf("%-400d", i))
	}

	// Two records fill a segment, so the cut falls inside the first object.
	s.write("orders", of(values[0]))
	s.stall("orders")
	for _, v := range values[1:] {
		s.write("orders", of(v))
		s.write("scratch", of(v))
	}
	s.until(func() error {
		left := count(s.Topology.Brokers()[0].DataDir, "log", s.view().Topic("orders").ID.String()+"-*", "*.log")
		return unless(left == 1 && objects("orders") == 3 && objects("scratch") == 2, "east has not offloaded")
	})
	s.Stop("east-broker-1")
	client, err := failover.NewClient(s.Topology)
	s.must(err)
	defer client.Close()
	s.until(func() error {
		plan, err := client.Plan(t.Context(), failover.Move{Forced: true, To: "west", AcceptDataLoss: true, Who: "me", Timeout: time.Minute})
		if err == nil {
			_, err = client.Carry(t.Context(), plan, func(failover.Step) {})
		}
		return err
	})
	s.write("orders", of("next"))

	// East follows again without its store, and salvage waits for that.
	s.StopStore("east")
	s.Group.Run(append(westMirrors, "east-broker-1")...)
	s.AwaitHealth()
	s.until(func() error {
		r := s.report("orders").Ranges // What was offloaded, and what was on the disk.
		return unless(len(r) == 2 && r[0].From == 1 && r[1].To == 7 && strings.Contains(r[0].Note, "object store"), fmt.Sprintf("salvage reports %+v", r))
	})
	s.RunStore("east")
	s.awaitNoTails("orders")
	s.wantValues("orders.salvaged", values[1:]...)
	s.until(func() error { return unless(objects("orders") <= 2, "the salvaged records' objects are kept") })

	var held []salvage.Range
	s.until(func() error {
		held = s.report("scratch").Ranges
		return unless(len(held) == 2 && held[0].State == decide.SalvageHeld, "the unmirrored topic's records are not held")
	})
	if got := s.exported(s.salvage.Export, "scratch"); len(got) != 6 || got[0] != values[1] {
		t.Fatalf("the unmirrored topic's tail has %d records", len(got))
	}
	_, err = s.salvage.Discard(t.Context(), held, salvage.Operator{Who: "me"})
	s.must(err)
	s.until(func() error { return unless(objects("scratch") == 0, "the discarded records' objects are kept") })

	// Of the first object, east shows only what west had.
	s.Stop("west-broker-1")
	s.until(func() error { return unless(s.view().Active() == "east", "east has not been promoted") })
	s.wantValues("orders", values[0], "next")
}
