package salvage_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

func (s *story) client(topic string, opts ...kgo.Opt) *kgo.Client {
	s.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(s.leader(topic).Address), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(20*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))...)
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

// open writes values in a new transaction, and returns what ends it and waits for its marker.
func (s *story) open(topic string, values ...string) (end func(commit bool)) {
	s.Helper()
	client := s.client(topic, kgo.TransactionalID(values[0]), kgo.TransactionTimeout(5*time.Minute))
	s.must(client.BeginTransaction())
	for _, v := range values {
		s.must(client.ProduceSync(s.Context(), &kgo.Record{Topic: topic, Partition: index, Key: []byte(v[:1]), Value: []byte(v)}).FirstErr())
	}
	return func(commit bool) {
		s.Helper()
		before := s.measure(topic).End
		s.must(client.EndTransaction(s.Context(), kgo.TransactionEndTry(commit)))
		s.until(func() error { return unless(s.measure(topic).Visible > before, "there is no marker") })
	}
}

func unless(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

func (s *story) trim(topic string, to stream.Offset) {
	s.Helper()
	var below kadm.Offsets
	below.AddOffset(topic, index, int64(to), -1)
	deleted, err := kadm.NewClient(s.client(topic)).DeleteRecords(s.Context(), below)
	s.must(errors.Join(err, deleted.Error()))
}

// force promotes a region that is out of sync.
func (s *story) force(target string) {
	s.Helper()
	s.until(func() error {
		v := s.view()
		if v.Active() == target {
			return nil
		}
		w, err := decide.Promote(v.View, decide.Promotion{Target: target, Loss: decide.LossOutOfSync}, v.Live)
		if err == nil {
			err = s.salvage.Store.Apply(s.Context(), w)
		}
		return errors.Join(fmt.Errorf("%s has not been promoted", target), err)
	})
}

func (s *story) outcomes(read func(context.Context, stranded.Selection, func(stranded.Record) error) error, topic string) (all []string) {
	s.Helper()
	s.must(read(s.Context(), stranded.Selection{Topic: topic}, func(r stranded.Record) error {
		all = append(all, fmt.Sprintf("%s:%s", r.Value, r.Outcome))
		return nil
	}))
	return all
}

func TestOnlyWhatCommittedIsRepublished(t *testing.T) {
	s := begin(t, 1, time.Second, time.Millisecond)
	s.create("bank", decide.Sync)
	s.write("bank", of("shipped"))
	s.stall("bank")
	s.write("bank", of("trimmed", "kept"))      // 1, 2
	commit := s.open("bank", "debit", "credit") // 3, 4
	abort := s.open("bank", "aborted")          // 5
	s.open("bank", "undecided")                 // 6
	abort(false)                                // 7
	s.write("bank", of("plain"))                // 8
	commit(true)                                // 9
	s.trim("bank", 2)
	s.Stop("east-broker-1")
	s.force("west")
	s.Group.Run("east-broker-1")

	r := s.awaitRange("bank", in(decide.SalvageHeld))
	if c := r.Copies; r.From != 2 || r.To != 10 || r.Count != 6 || !r.Complete || c.Records != 4 || c.Aborted != 1 || c.Undecided != 1 || c.Resent != 0 {
		t.Fatalf("the range is %+v with copies %+v", r, c)
	}
	s.wantValues("bank.salvaged", "kept", "debit", "credit", "plain")
	for offset, want := range map[stream.Offset]decide.Whereabouts{
		5: {State: r.State, LeftOut: true}, 7: {State: r.State, LeftOut: true}, 8: {State: r.State, Topic: "bank.salvaged", Offset: 3, Exact: true},
	} {
		if got, _ := s.view().Locate(r.Partition(), offset); got != want {
			t.Errorf("offset %d went to %+v, want %+v", offset, got, want)
		}
	}
	want := []string{"kept:", "debit:committed", "credit:committed", "aborted:aborted", "undecided:undecided", "plain:"}
	if got := s.outcomes(s.salvage.ExportTails, "bank"); !slices.Equal(got, want) {
		t.Errorf("the tails export %q", got)
	}
	if got := s.outcomes(s.salvage.Export, "bank"); !slices.Equal(got, slices.Delete(want, 3, 4)) {
		t.Errorf("the range exports %q", got)
	}
	if tails := s.report("bank").Tails; len(tails) != 1 || tails[0].Fate != decide.TailNeeded || tails[0].Count != 6 {
		t.Errorf("with a record undecided, the tails are %+v", tails)
	}
	s.wantReplay("bank", stranded.Tally{Write: 4, Uncommitted: 2})
	s.until(func() error { return unless(s.measure("bank").Start > 0, "west has not taken over the start of east") })
	s.wantValues("bank", "kept", "debit", "credit", "plain")

	gone, err := s.salvage.Discard(t.Context(), []stranded.Range{r}, stranded.Operator{Who: "me"})
	if s.must(err); len(gone) != 1 || gone[0].Count != 1 || gone[0].State != decide.SalvageProtected {
		t.Errorf("the discard gives %+v", gone)
	}
	s.awaitNoTails("bank")

	// Retention does not make a replay that has finished write again.
	s.trim("bank", s.measure("bank").End)
	s.wantReplay("bank", stranded.Tally{Back: 4, Uncommitted: 2})
	// One that has not finished goes on with its producer's sequence, which no batch shows any more.
	s.until(func() error {
		v := s.view()
		stranded := v.Stranded(r.Partition())[0]
		if stranded.Replayed == nil {
			return nil
		}
		stranded.Replayed = nil
		return errors.Join(errors.New("it still counts as replayed"), s.salvage.Store.Apply(t.Context(), decide.Amend(v.View, stranded)))
	})
	s.wantReplay("bank", stranded.Tally{Write: 4, Uncommitted: 2})

	s.trim("bank.salvaged", 1)
	if err := s.salvage.Export(t.Context(), stranded.Selection{Topic: "bank"}, func(stranded.Record) error { return nil }); err == nil {
		t.Error("an export lacks a deleted copy, and does not say so")
	}
	if s.view().Topic(stream.TransactionsTopic+".salvaged") != nil || len(s.report(stream.TransactionsTopic).Tails) == 0 {
		t.Error("the coordinators' records were republished, or their tail is gone")
	}
}

func TestAReplayIntoALogThatHasBeenCompacted(t *testing.T) {
	s := begin(t, 1, time.Hour, time.Millisecond)
	compacted := []string{"cleanup.policy", "compact", "segment.ms", "1", "min.cleanable.dirty.ratio", "0"}
	s.create("table", decide.Async, compacted...)
	// No standby holds back the cleaner of this one, so its tail is compacted.
	s.create("cache", decide.None, compacted...)
	s.write("cache", of("a1"))
	s.write("cache", of("a2", "b1"))
	s.write("cache", of("a3"))
	s.until(func() error {
		s.write("cache", of("z"))
		client := s.client("cache", kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"cache": {index: kgo.NewOffset().AtStart()}}))
		defer client.Close()
		return unless(client.PollRecords(t.Context(), 1).Records()[0].Offset == 2, "the cache has not been compacted")
	})
	s.stall("table")
	s.write("table", of("a1", "b1", "c1", "d1", "e1"))
	s.loseEast()
	s.Group.Run("east-broker-1")
	s.awaitRange("table", in(decide.SalvageProtected))
	cache := s.awaitRange("cache", in(decide.SalvageHeld))
	if got := s.exported(s.salvage.Export, "cache"); !slices.Equal(got[:2], []string{"b1", "a3"}) || cache.Count != int64(len(got)) {
		t.Errorf("%d records are reported, and the export is %q", cache.Count, got)
	}
	s.wantReplay("cache", stranded.Tally{Write: cache.Count})

	s.write("table", of("a2"))
	s.write("table", of("a3"))
	s.write("table", batch.Build(batch.Record{Key: []byte("b")}))
	s.open("table", "c-aborted")(false)
	s.open("table", "d2")(true)
	s.until(func() error {
		s.write("table", of("z"))
		plan, err := s.salvage.PlanReplay(t.Context(), stranded.Selection{Topic: "table"})
		return errors.Join(err, unless(plan.Cleaned, "the log has not been compacted"))
	})
	s.open("table", "f-aborted", "e-aborted")(false)
	s.wantReplay("table", stranded.Tally{Write: 2, HeldBack: 3})
	s.wantReplay("table", stranded.Tally{Back: 2, HeldBack: 3})

	client := s.client("table", kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"table": {index: kgo.NewOffset().AtStart()}}))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	latest := map[string]string{}
	for latest["e"] == "" {
		fetches := client.PollFetches(ctx)
		s.must(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { latest[string(r.Key)] = string(r.Value) })
	}
	if got := fmt.Sprint(latest); got != "map[a:a3 b: c:c1 d:d2 e:e1 z:z]" {
		t.Errorf("the table is %s", got)
	}
}
