package salvage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror/internal/salvage"
)

func TestStrandedRecordsAreRepublishedWithTheirOrigin(t *testing.T) {
	s := begin(t, 1, time.Hour, time.Hour)
	s.create("orders", decide.Async, stream.MaxMessageBytesConfig, "2000")
	s.write("orders", of("shipped"))
	s.until(func() error { return s.commit(t.Context(), "behind", "orders", 1) })
	s.stall("orders")

	binary := batch.Record{Timestamp: 1234, Key: []byte{0, 0xff}, Value: nil, Headers: batch.Headers{}.With("trace", "\x00\xfe", "trace", "")}
	dense, err := batch.Compress(batch.Build(batch.Record{Timestamp: 99, Value: bytes.Repeat([]byte("x"), 100_000)}), batch.Zstd)
	s.must(err)
	s.write("orders", batch.Build(binary))
	s.write("orders", dense)
	s.write("orders", sentBy(1, 0, "acked"))
	s.write("orders", sentBy(1, 1, "resent", "too"))
	s.write("orders", sentBy(2, 0, "last"))
	epoch := s.view().Route(s.view().Topic("orders"), index).Epoch

	// This commit is stranded too, for it waits for the standby.
	committed := func() (end stream.Offset) {
		for id, p := range measure.Cluster(t.Context(), nil, []string{s.Topology.Brokers()[0].HTTP}) {
			if id.Topic == s.view().Topic(stream.OffsetsTopic).ID {
				end += p.Committed
			}
		}
		return end
	}
	before := committed()
	var committing sync.WaitGroup
	committing.Go(func() { _ = s.commit(t.Context(), "early", "orders", 3) })
	s.until(func() error { return map[bool]error{true: errors.New("east lacks the commit")}[committed() == before] })
	s.loseEast()
	committing.Wait()

	resumed := s.write("orders", sentBy(2, 1, "next"))
	s.write("orders", sentBy(1, 1, "resent"))
	for group, offsets := range map[string][]stream.Offset{"late": {7, resumed + 1}, "translated": {resumed}} {
		for _, offset := range offsets {
			s.until(func() error { return s.commit(t.Context(), group, "orders", offset) })
		}
	}

	s.Group.Run("east-broker-1")
	s.awaitRange("orders", func(r stranded.Range) bool { return strings.HasPrefix(r.Note, "waiting until") })
	s.write("orders", sentBy(1, 2, "too"))
	r := s.awaitRange("orders", func(r stranded.Range) bool { return r.Readers != nil && r.Readers.Final })
	if want := (stream.Run{Epoch: epoch, From: 1, To: 7}); r.Run != want || r.Term != 2 || r.State != decide.SalvageProtected || !r.Complete ||
		r.Copies.Records != 4 || r.Copies.Resent != 2 {
		t.Errorf("the range is %+v with copies %+v", r, r.Copies)
	}
	if want := []decide.Reader{{Group: "early", Offset: 3}, {Group: "late", Offset: 7}}; !slices.Equal(r.Readers.Groups, want) {
		t.Errorf("it was read by %+v, want %+v", r.Readers.Groups, want)
	}
	for offset, want := range map[stream.Offset]decide.Whereabouts{
		4: {State: r.State, Resent: true}, 6: {State: r.State, Topic: "orders.salvaged", Offset: 3, Exact: true},
	} {
		if got, _ := s.view().Locate(r.Partition(), offset); got != want {
			t.Errorf("offset %d went to %+v, want %+v", offset, got, want)
		}
	}

	s.wantValues("orders.salvaged", "", strings.Repeat("x", 100_000), "acked", "last")
	got := s.read("orders.salvaged")[0]
	var want []kgo.RecordHeader
	for pair := range slices.Chunk([]string{
		"trace", "\x00\xfe", "trace", "", "holdfast.origin.topic", "orders", "holdfast.origin.partition", "1", "holdfast.origin.offset", "1",
		"holdfast.origin.epoch", fmt.Sprint(epoch), "holdfast.origin.term", "1", "holdfast.origin.region", "east", "holdfast.origin.producer", "none",
	}, 2) {
		want = append(want, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	if !bytes.Equal(got.Key, binary.Key) || got.Value != nil || got.Timestamp.UnixMilli() != 1234 || !reflect.DeepEqual(got.Headers, want) {
		t.Errorf("the first copy is %+v", got)
	}
	if salvaged := s.view().Topic("orders.salvaged"); salvaged.Protection != decide.Sync || salvaged.Partitions() != 2 || salvaged.Cleaning().RetentionMs != -1 {
		t.Errorf("the salvaged topic is %+v", salvaged)
	}

	s.awaitNoTails("orders")
	if tails := s.report(stream.OffsetsTopic); len(tails.Ranges) > 0 || len(tails.Tails) != 1 || tails.Tails[0].Expires.Sub(tails.Tails[0].CutAt) != 7*24*time.Hour {
		t.Errorf("the commit, which was never acknowledged, is reported as %+v", tails)
	}

	// With its tail gone, a replay reads the copies.
	s.wantReplay("orders", stranded.Tally{Write: 4, Resent: 2})
	s.wantReplay("orders", stranded.Tally{Back: 4, Resent: 2})
	s.wantValues("orders", "shipped", "next", "resent", "too", "", strings.Repeat("x", 100_000), "acked", "last")
	if replayed := s.read("orders")[4]; !reflect.DeepEqual(replayed.Headers, want) {
		t.Errorf("a replayed record has the headers %q", replayed.Headers)
	}
}

// awaitCut leaves east a standby with its tails set aside, and no worker running.
func (s *story) awaitCut(topic string) {
	s.Helper()
	s.Group.Run("east-broker-1")
	s.awaitRange(topic, func(r stranded.Range) bool { return r.Note != "" })
	s.Await("east to be in sync", func(status failover.Status) bool { return status.Protected })
	s.Stop(eastMirrors...)
}

func TestATailOutlivesCopiesThatAreStrandedInTheirTurn(t *testing.T) {
	s := begin(t, 1, time.Second, time.Hour)
	s.create("orders", decide.Async)
	s.stall("orders")
	s.write("orders", sentBy(1, 0, "a", "b", "c"))
	s.loseEast()
	s.awaitCut("orders")

	s.write("orders", sentBy(1, 3, "d"))
	s.Group.Run(westMirrors...)
	s.awaitRange("orders", in(decide.SalvageCopied))
	s.wantValues("orders.salvaged", "a", "b", "c")
	if tails := s.report("orders").Tails; len(tails) != 1 || tails[0].Fate != decide.TailNeeded {
		t.Fatalf("with the copies in one region, the tails are %+v", tails)
	}

	// This promotion has no time, so salvage waits for no producer after it.
	s.Wipe("west-broker-1")
	s.force("east")
	s.Group.Run("west-broker-1")
	r := s.awaitRange("orders", in(decide.SalvageProtected))
	s.wantValues("orders.salvaged", "a", "b", "c")
	if first := s.read("orders.salvaged")[0].Offset; r.Copies.Term != 3 || int64(r.Copies.From) != first || first == 0 {
		t.Errorf("the copies begin at %d, and are recorded as %+v", first, r.Copies)
	}
	s.awaitNoTails("orders")
}

func TestAReplicaOutsideTheLastISRIsTheLastResort(t *testing.T) {
	s := begin(t, 3, time.Hour, time.Millisecond)
	s.create("orders", decide.Async)
	s.write("orders", of("shipped"))
	s.stall("orders")
	s.write("orders", of("a", "b"))
	s.loseEast()
	s.Wipe("east-broker-1", "east-broker-2")
	s.Group.Run("east-broker-1", "east-broker-2")
	s.Await("east to be copied anew", func(status failover.Status) bool { return status.Protected })
	if report := s.report("orders"); len(report.Ranges) > 0 || len(report.Unknown) != 1 {
		t.Fatalf("with the only tail on a broker that is down, salvage reports %+v", report)
	}

	s.Group.Run("east-broker-3")
	if r := s.awaitRange("orders", in(decide.SalvageProtected)); r.Complete || r.From != 1 {
		t.Errorf("the range is %+v", r)
	}
	s.wantValues("orders.salvaged", "a", "b")
	s.awaitNoTails("orders")
}

// killing runs three of something at once, and ends them all whenever the topic has grown, until it has
// so many records. It returns how often they ended with only some of those written.
func (s *story) killing(topic string, records int64, run func(ctx context.Context, n int)) (halfWay int) {
	s.Helper()
	size := func() int64 { p := s.measure(topic); return p.Gaps.Records(0, p.End) }
	for had := size(); had < records; had = size() {
		ctx, kill := context.WithCancel(s.Context())
		var running sync.WaitGroup
		for n := range 3 {
			running.Go(func() { run(ctx, n) })
		}
		func() {
			defer running.Wait()
			defer kill()
			s.until(func() error {
				if now := size(); now < min(had+records/4, records) {
					return fmt.Errorf("%s has %d records", topic, now)
				}
				return nil
			})
		}()
		if size() < records {
			halfWay++
		}
	}
	return halfWay
}

func TestEachRecordIsCopiedOnceThroughKillsAndRivals(t *testing.T) {
	s := begin(t, 1, time.Second, time.Hour)
	s.create("orders", decide.Async, stream.MaxMessageBytesConfig, "1500")
	s.stall("orders")
	var values []string
	for i := range 900 {
		values = append(values, fmt.Sprint("v", i))
	}
	for i := 0; i < len(values); i += 100 {
		s.write("orders", sentBy(1, int32(i), values[i:i+100]...))
	}
	s.loseEast()
	s.awaitCut("orders")
	s.write("orders", sentBy(1, int32(len(values)), "next"))

	// None of these answers the others, so each takes every partition for its own.
	kills := s.killing("orders.salvaged", int64(len(values)), func(ctx context.Context, n int) {
		_ = salvage.Work(ctx, s.salvage, s.Topology.Mirrors()[n], slog.New(slog.DiscardHandler))
	})
	s.Group.Run(eastMirrors...)
	r := s.awaitRange("orders", in(decide.SalvageProtected))
	s.wantValues("orders.salvaged", values...)
	if want := []decide.CopyRun{{Length: 900}}; kills == 0 || !slices.Equal(r.Copies.Runs, want) {
		t.Errorf("after %d kills the map is %+v", kills, r.Copies)
	}

	kills = s.killing("orders", int64(1+len(values)), func(ctx context.Context, _ int) {
		if _, err := s.salvage.Replay(ctx, stranded.Selection{Topic: "orders"}, stranded.Operator{Who: "me"}); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	})
	s.wantReplay("orders", stranded.Tally{Back: 900})
	s.wantValues("orders", append([]string{"next"}, values...)...)
	if history := s.view().History(); kills == 0 || history[len(history)-1].Action != stranded.ActionReplay || history[len(history)-1].Outcome != decide.Done {
		t.Errorf("after %d kills the history is %+v", kills, history)
	}
}

func TestTopicsThatAreUnmirroredCompactedMisnamedOrDeleted(t *testing.T) {
	s := begin(t, 1, time.Hour, time.Millisecond)
	long := strings.Repeat("n", 249)
	s.create("scratch", decide.None)
	s.create("taken.salvaged", decide.Sync)
	s.create("table", decide.Async, "cleanup.policy", "compact,delete")
	for _, name := range []string{"taken", long} {
		s.create(name, decide.Async)
	}
	s.write("table", of("a0", "b0", "c0"))
	s.stall("table", "taken", long)
	for _, name := range []string{"scratch", "taken", long} {
		s.write(name, sentBy(1, 0, "one", "two")) // This producer never returns.
	}
	s.write("table", of("a1", "b1", "c1", "c2"))
	s.loseEast()
	s.write("table", of("b2"))
	s.Group.Run("east-broker-1")

	for _, name := range []string{"taken", long} {
		r := s.awaitRange(name, in(decide.SalvageProtected))
		if tag := "." + r.TopicID.String()[:8] + ".salvaged"; !strings.HasSuffix(r.Salvaged, tag) || !strings.HasPrefix(r.Salvaged, name[:5]) {
			t.Errorf("the copies of %s went to %s", name, r.Salvaged)
		}
		s.wantValues(r.Salvaged, "one", "two")
	}
	s.wantValues("taken.salvaged")

	// A producer that sends a record again after salvage has run is still noticed by a replay.
	s.write("taken", sentBy(1, 1, "two"))
	s.wantReplay("taken", stranded.Tally{Write: 1, Resent: 1})

	s.awaitRange("table", in(decide.SalvageProtected))
	s.wantReplay("table", stranded.Tally{Write: 3, HeldBack: 1})
	s.wantReplay("table", stranded.Tally{Back: 3, HeldBack: 1})
	s.wantValues("table", "a0", "b0", "c0", "b2", "a1", "c1", "c2")

	held := s.awaitRange("scratch", in(decide.SalvageHeld))
	if got := s.exported(s.salvage.Export, "scratch"); !slices.Equal(got, []string{"one", "two"}) || s.view().Topic("scratch.salvaged") != nil {
		t.Errorf("the unmirrored topic exports %q, or was republished", got)
	}
	s.wantReplay("scratch", stranded.Tally{Write: 2})
	s.wantValues("scratch", "one", "two")

	// A tail that has rotted is refused.
	files, err := filepath.Glob(filepath.Join(s.Topology.Brokers()[0].DataDir, "log", "aside", held.Partition().String(), "*.log"))
	s.must(err)
	good, err := os.ReadFile(files[0])
	s.must(err)
	s.must(os.WriteFile(files[0], bytes.Replace(good, []byte("two"), []byte("twu"), 1), 0o600))
	if _, err := s.salvage.PlanReplay(t.Context(), stranded.Selection{Topic: "scratch"}); err == nil || !strings.Contains(err.Error(), "east-broker-1") {
		t.Errorf("a corrupt tail gives %v", err)
	}
	s.must(os.WriteFile(files[0], good, 0o600))

	s.must(s.salvage.Store.DeleteTopic(t.Context(), held.TopicID))
	if report := s.report("scratch"); len(report.Ranges) > 0 || len(report.Tails) != 1 || !report.Tails[0].TopicDeleted || report.Tails[0].Expires.IsZero() {
		t.Errorf("a deleted topic is reported as %+v", report)
	}
	if got := s.exported(s.salvage.ExportTails, "scratch"); !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("its tail exports %q", got)
	}
}

func TestASalvagedTopicGainsThePartitionsOfItsOriginal(t *testing.T) {
	s := begin(t, 1, time.Hour, time.Hour)
	s.create("orders", decide.Async)
	// This is left from a salvage before the topic had its second partition.
	narrow, err := metadata.NewTopic(s.Topology, metadata.TopicSpec{
		Name: "orders.salvaged", Partitions: 1, Configs: map[string]string{"holdfast.salvaged.from": s.view().Topic("orders").ID.String(), "retention.ms": "-1"},
	})
	s.must(err)
	s.must(s.salvage.Store.CreateTopic(t.Context(), narrow))
	s.write("orders", of("shipped"))
	s.stall("orders")
	s.write("orders", of("stranded"))
	s.loseEast()
	s.Group.Run("east-broker-1")
	s.awaitRange("orders", in(decide.SalvageProtected))
	s.wantValues("orders.salvaged", "stranded")
}
