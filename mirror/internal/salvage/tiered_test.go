package salvage_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

// Two of a tiered topic's values fill a segment, and none that is sealed stays on a disk.
var tiered = []string{"remote.storage.enable", "true", "local.retention.bytes", "0", "segment.bytes", "1024"}

func tieredValues(n int) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprintf("%-400d", i))
	}
	return values
}

func (s *story) count(pattern ...string) int {
	paths, err := filepath.Glob(filepath.Join(pattern...))
	s.must(err)
	return len(paths)
}

// objects counts those of a topic in east's store.
func (s *story) objects(topic string) int {
	return s.count(s.Topology.ObjectStore("east").Folder, "*", s.view().Topic(topic).ID.String(), "*", "*.v1")
}

// segments counts those of a topic on east's first broker.
func (s *story) segments(topic string) int {
	return s.count(s.Topology.Brokers()[0].DataDir, "log", s.view().Topic(topic).ID.String()+"-*", "*.log")
}

func TestRecordsThatWereOffloadedAreSalvagedFromTheStore(t *testing.T) {
	s := begin(t, 1, time.Second, time.Millisecond)
	s.create("orders", decide.Sync, tiered...)
	s.create("scratch", decide.None, tiered...)
	values := tieredValues(7)

	// The cut falls inside the first object.
	s.write("orders", of(values[0]))
	s.stall("orders")
	for _, v := range values[1:] {
		s.write("orders", of(v))
		s.write("scratch", of(v))
	}
	s.until(func() error {
		return unless(s.segments("orders") == 1 && s.objects("orders") == 3 && s.objects("scratch") == 2, "east has not offloaded")
	})
	s.Stop("east-broker-1")
	s.force("west")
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
	s.until(func() error { return unless(s.objects("orders") <= 2, "the salvaged records' objects are kept") })

	var held []stranded.Range
	s.until(func() error {
		held = s.report("scratch").Ranges
		return unless(len(held) == 2 && held[0].State == decide.SalvageHeld, "the unmirrored topic's records are not held")
	})
	if got := s.exported(s.salvage.Export, "scratch"); len(got) != 6 || got[0] != values[1] {
		t.Fatalf("the unmirrored topic's tail has %d records", len(got))
	}
	_, err := s.salvage.Discard(t.Context(), held, stranded.Operator{Who: "me"})
	s.must(err)
	s.until(func() error { return unless(s.objects("scratch") == 0, "the discarded records' objects are kept") })

	// Of the first object, east shows only what west had.
	s.Stop("west-broker-1")
	s.until(func() error { return unless(s.view().Active() == "east", "east has not been promoted") })
	s.wantValues("orders", values[0], "next")
}

// One object has records that two promotions strand, the later ones first.
func TestAnObjectOutlivesTheSalvageOfItsLastRecords(t *testing.T) {
	s := beginWith(t, testgroup.Options{
		Regions: 3, Brokers: 1, Mirrors: 1, StandbyTimeout: time.Second, Tiered: true, CleanEvery: 20 * time.Millisecond,
		Adjust: func(t *regions.Topology) { t.Policy.Salvage.ResendWait = time.Millisecond },
	})
	s.create("orders", decide.Sync, tiered...)
	values := tieredValues(5)
	confirmed := func(region string, end stream.Offset) {
		s.until(func() error {
			has := func(o measure.Standby) bool { return o.Region == region && o.Known && o.Confirmed == end }
			return unless(slices.ContainsFunc(s.measure("orders").Standbys, has), region+" is behind")
		})
	}
	// It counts records and not ranges, for east may offload its last segment too as it returns.
	settled := func(want stream.Offset) {
		s.until(func() error {
			var records stream.Offset
			ranges := s.report("orders").Ranges
			for _, r := range ranges {
				if r.Settled() {
					records += r.To - r.From
				}
			}
			return unless(records == want, fmt.Sprintf("salvage reports %+v", ranges))
		})
	}
	s.write("orders", of(values[0]))
	s.write("orders", of(values[1]))
	confirmed("south", 2)
	s.Stop("south-broker-1")
	s.write("orders", of(values[2]))
	confirmed("west", 3)
	s.Stop("west-mirror-1")
	s.write("orders", of(values[3]))
	s.write("orders", of(values[4]))
	shared := func() bool {
		return s.count(s.Topology.ObjectStore("east").Folder, "*", "*", "*", fmt.Sprintf("%020d.%020d.*", 2, 4)) == 1
	}
	s.until(func() error { return unless(s.segments("orders") == 1 && shared(), "east has not offloaded") })

	s.Stop("east-broker-1")
	s.force("west")
	s.Group.Run("east-broker-1", "west-mirror-1")
	settled(2)

	// West is lost for good, so the third record is left only in east's second object.
	s.Stop("east-broker-1", "west-broker-1", "west-mirror-1")
	s.Group.Run("south-broker-1")
	s.force("south")
	s.write("orders", of("next"))
	s.Group.Run("east-broker-1")
	settled(3)
	s.until(func() error { return unless(!shared(), "the salvaged records' object is kept") })
	if !slices.ContainsFunc(s.read("orders.salvaged"), func(r *kgo.Record) bool { return string(r.Value) == values[2] }) {
		t.Fatal("the third record was not salvaged")
	}
	s.wantValues("orders", values[0], values[1], "next")
}

// A tail stays whole until all its ranges are settled: an export reads it all, and one range may have another's markers.
func TestObjectsStayWhileAnotherRangeOfTheirTailIsHeld(t *testing.T) {
	s := beginWith(t, testgroup.Options{
		Regions: 2, Brokers: 1, Mirrors: 1, StandbyTimeout: time.Second, Tiered: true, CleanEvery: 20 * time.Millisecond,
		Adjust: func(t *regions.Topology) { t.Policy.Salvage.ResendWait = time.Millisecond },
	})
	s.create("bank", decide.Sync, tiered...)
	s.AwaitHealth()
	s.Stop("west-mirror-1")
	values := tieredValues(3)
	for _, v := range values {
		s.write("bank", of(v))
	}
	s.open("bank", "undecided")
	s.until(func() error {
		return unless(s.segments("bank") == 1 && s.objects("bank") == 1, "east has not offloaded")
	})
	s.Stop("east-broker-1")
	s.force("west")
	s.Group.Run("east-broker-1", "west-mirror-1")

	var ranges []stranded.Range
	s.until(func() error {
		ranges = s.report("bank").Ranges
		return unless(len(ranges) == 2 && ranges[0].Settled() && ranges[1].HoldsUndecided(), fmt.Sprintf("salvage reports %+v", ranges))
	})
	// A leader's turn is up to four uploads and then its deletions, so after five more east has had its chance.
	before := s.objects("bank")
	s.until(func() error {
		s.write("bank", of(values...))
		return unless(s.objects("bank") >= before+5, "east does not upload")
	})
	if got := s.exported(s.salvage.ExportTails, "bank"); !slices.Equal(got, append(values, "undecided")) {
		t.Fatalf("the tail has %.10q", got)
	}
	_, err := s.salvage.Discard(t.Context(), ranges[1:], stranded.Operator{Who: "me"})
	s.must(err)
	s.until(func() error {
		return unless(s.count(s.Topology.ObjectStore("east").Folder, "*", "*", "*", fmt.Sprintf("%020d.%020d.*", 0, 2)) == 0, "the salvaged records' object is kept")
	})
}
