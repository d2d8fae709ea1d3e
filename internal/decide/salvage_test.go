package decide

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// aftermath is etcd after east, on brokers 1 to 3, has lost an async partition to west, which had 50
// of its records and resumed at 1050.
type aftermath struct {
	*testing.T
	records  map[Key]Record
	revision stream.Revision
	topic    *Topic
	now      time.Time
	silent   stream.BrokerID
}

var eastAndWest = []Region{{Name: "east"}, {Name: "west"}}

func newAftermath(t *testing.T) *aftermath {
	a := &aftermath{T: t, records: make(map[Key]Record), now: time.Unix(1e9, 0)}
	a.topic = &Topic{
		ID: stream.TopicID{1}, Name: "orders", MinInSync: 2, Mirroring: Mirroring{Protection: Async},
		Replicas: map[string][][]stream.BrokerID{"east": {{1, 2, 3}}, "west": {{4, 5, 6}}},
	}
	a.put(ReignKey, Reign{Term: 1, Active: "east", Regions: eastAndWest})
	a.put(TopicKey(a.topic.Name), a.topic)
	for id := range stream.BrokerID(6) {
		a.put(BrokerKey(id+1), Broker{Session: 1, Since: 1, Live: true})
	}
	a.put(PartitionKey("east", a.id()), Partition{ISR: []Member{{1, 1}, {2, 1}}})
	a.promote("west", "east", LossAsync, stream.Gap{Term: 2, From: 50, To: 1050})
	a.put(ExceptionKey("east", a.id()), Exception{})
	return a
}

func (a *aftermath) Revision() stream.Revision { return a.revision }
func (a *aftermath) Get(key Key) Record        { return a.records[key] }

func (a *aftermath) Under(prefix Key) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for _, key := range slices.Sorted(maps.Keys(a.records)) {
			if key.Under(prefix) && !yield(a.records[key]) {
				return
			}
		}
	}
}

func (a *aftermath) view() View           { return View{a} }
func (a *aftermath) id() stream.Partition { return stream.Partition{Topic: a.topic.ID} }

func (a *aftermath) put(key Key, value any) {
	a.revision++
	a.records[key] = Record{Key: key, Value: value, Revision: a.revision}
}

func (a *aftermath) promote(active, former string, loss Loss, gaps ...stream.Gap) {
	term := max(a.view().Reign().Term, 1) + 1
	reign := Reign{Term: term - 1, Active: former, Regions: a.view().Reign().Regions}.succeeded(term, active)
	reign.Loss = loss
	a.put(ReignKey, reign)
	record := a.view().Copy(active, a.topic, 0).Partition
	record.Gaps, record.GapsTerm = gaps, term
	a.put(PartitionKey(active, a.id()), record)
}

func (a *aftermath) apply(w Write) (landed bool) {
	for _, g := range w.Guards {
		for r := range a.Under(g.Key) {
			if g.Test == NoPutSince && r.Revision > g.Revision {
				return false
			}
		}
		if g.Test == Is && a.Get(g.Key).Revision != g.Revision {
			return false
		}
	}
	for _, c := range w.Changes {
		a.put(c.Key, c.Value)
	}
	return true
}

func runOf(term stream.Term, election int32, from, to stream.Offset) stream.Run {
	return stream.Run{Epoch: term.Epoch(election), From: from, To: to}
}

// cut is the tail that a broker would describe now.
func (a *aftermath) cut(broker stream.BrokerID, runs ...stream.Run) stream.Tail {
	c := a.view().Copy([]string{"east", "west"}[(broker-1)/3], a.topic, 0)
	t := DescribeTail(a.view(), c, broker, runs[len(runs)-1].Epoch, a.now)
	t.From = runs[0].From
	for _, r := range runs {
		t.Runs = append(t.Runs, stream.TailRun{Run: r})
	}
	return t
}

func (a *aftermath) claim(tails ...stream.Tail) (Write, bool) {
	return Claim(a.view(), Search{Topic: a.topic, Tails: tails, Answered: func(id stream.BrokerID) bool { return id != a.silent }, Now: a.now})
}

// wantClaimed claims all that there is to, and compares the ranges. A * marks a complete one.
func (a *aftermath) wantClaimed(want string, tails ...stream.Tail) {
	a.Helper()
	for range 10 {
		if w, due := a.claim(tails...); due && !a.apply(w) {
			a.Fatal("a claim on the latest view did not land")
		}
	}
	if _, due := a.claim(tails...); due {
		a.Fatal("the claims never end")
	}
	var got []string
	for _, s := range a.view().Stranded(a.id()) {
		got = append(got, fmt.Sprintf("%d-%d%s", s.From, s.To, map[bool]string{true: "*"}[a.view().Complete(s)]))
	}
	if strings.Join(got, " ") != want {
		a.Fatalf("the ranges are %q, want %q", got, want)
	}
}

func (a *aftermath) settle(state SalvageState) {
	for _, s := range a.view().Stranded(a.id()) {
		s.State = state
		a.put(s.Key(), s)
	}
}

func (a *aftermath) wantFate(want Fate, tails ...stream.Tail) {
	a.Helper()
	for _, t := range tails {
		if got := FateOf(a.view(), a.topic, t); got != want {
			a.Fatalf("the fate of %v is %q, want %q", t.Runs, got, want)
		}
		soon, late := Disposable(a.view(), a.topic, t, t.CutAt.Add(TailLife-1)), Disposable(a.view(), a.topic, t, t.CutAt.Add(100*TailLife))
		if soon != (want == TailSpent) || late != (want == TailSpent || want == TailExpires) {
			a.Fatalf("a tail that is %s is deleted: at once %t, in the end %t", want, soon, late)
		}
	}
}

func TestOnlyAPromotionThatMayStrandLeavesAcksInATail(t *testing.T) {
	for name, c := range map[string]struct {
		protection Protection
		loss       Loss
		outOfSync  bool
		broker     stream.BrokerID
		want       bool
	}{
		"async, automatic":          {Async, LossAsync, false, 1, true},
		"async, drained":            {Async, LossNone, false, 1, false},
		"async, the former standby": {Async, LossAsync, false, 4, false},
		"sync, automatic":           {Sync, LossAsync, false, 1, false},
		"sync, forced and in sync":  {Sync, LossOutOfSync, false, 1, false},
		"sync, forced and behind":   {Sync, LossOutOfSync, true, 1, true},
		"sync, etcd recovered":      {Sync, LossUnknown, false, 4, true},
		"none, drained":             {None, LossNone, false, 1, true},
	} {
		a := newAftermath(t)
		a.topic.Protection = c.protection
		reign := a.view().Reign()
		reign.Loss = c.loss
		a.put(ReignKey, reign)
		if c.outOfSync {
			a.put(ExceptionKey("west", a.id()), Exception{})
		}
		tail := a.cut(c.broker, runOf(1, 1, 50, 60))
		if tail.MayHoldAck != c.want {
			t.Errorf("%s: may hold an ack is %t", name, tail.MayHoldAck)
		} else if !c.want {
			a.wantClaimed("", tail)
			a.wantFate(TailExpires, tail)
		}
	}
}

func TestATailIsKeptUntilItsCopiesAreProtected(t *testing.T) {
	a := newAftermath(t)
	tail := a.cut(1, runOf(1, 1, 50, 70), runOf(1, 2, 70, 100))
	a.wantFate(TailUnexamined, tail)
	a.wantClaimed("50-70* 70-100*", tail)
	for _, state := range []SalvageState{SalvageFound, SalvageCopied, SalvageHeld} {
		a.settle(state)
		a.wantFate(TailNeeded, tail)
	}
	a.settle(SalvageProtected)
	a.wantFate(TailSpent, tail)
	if got := FateOf(a.view(), nil, tail); got != TailExpires {
		t.Errorf("the tail of a deleted topic is %s", got)
	}
}

func TestATailIsNotJudgedWithoutTheGaps(t *testing.T) {
	a := newAftermath(t)
	tail := a.cut(1, runOf(1, 1, 50, 100))
	many := make([]stream.Gap, recordedGaps)
	for i := range many {
		many[i] = stream.Gap{Term: stream.Term(5 + i), From: stream.Offset(5000 + 2*i), To: stream.Offset(5001 + 2*i)}
	}
	for _, gaps := range [][]stream.Gap{nil, many} {
		a.promote("west", "east", LossAsync, gaps...)
		a.wantClaimed("", tail)
		a.wantFate(TailUnexamined, tail)
	}
}

func TestATailOfTheLastISRShutsOutTheOthers(t *testing.T) {
	a := newAftermath(t)
	best, divergent := a.cut(1, runOf(1, 1, 50, 70), runOf(1, 2, 70, 100)), a.cut(3, runOf(1, 1, 50, 200))
	a.wantClaimed("", divergent)
	a.wantClaimed("50-70* 70-100*", divergent, best)

	// What a longer one adds was never acknowledged, for the first had every ack.
	longer := a.cut(2, runOf(1, 1, 50, 70), runOf(1, 2, 70, 110))
	delete(a.records, ExceptionKey("east", a.id()))
	a.wantClaimed("50-70* 70-100*", divergent, best, longer)
	a.wantFate(TailNeeded, divergent, best, longer)
	a.settle(SalvageProtected)
	a.wantFate(TailExpires, divergent, longer)
}

func TestALesserTailIsALastResortAndABetterOneAddsTheRest(t *testing.T) {
	a := newAftermath(t)
	lesser, best := a.cut(3, runOf(1, 1, 60, 70)), a.cut(1, runOf(1, 1, 50, 100))
	delete(a.records, ExceptionKey("east", a.id()))
	a.silent = 1
	a.wantClaimed("", lesser)
	a.now = a.now.Add(LastResortAfter)
	a.wantClaimed("60-70", lesser)
	a.settle(SalvageProtected)
	a.wantFate(TailUnexamined, best)
	a.wantClaimed("50-60* 60-70* 70-100*", best)
}

func TestABetterTailThatAddsNothingStillCompletesTheRanges(t *testing.T) {
	a := newAftermath(t)
	lesser, best := a.cut(3, runOf(1, 1, 50, 100)), a.cut(1, runOf(1, 1, 50, 100))
	delete(a.records, ExceptionKey("east", a.id()))
	a.wantClaimed("50-100", lesser)
	a.settle(SalvageProtected)
	a.wantFate(TailUnexamined, best)
	a.wantClaimed("50-100*", best)
	a.wantFate(TailSpent, best)
}

func TestTheISROfANewIncarnationIsNotTheLastOne(t *testing.T) {
	a := newAftermath(t)
	for _, id := range []stream.BrokerID{1, 2} {
		a.put(BrokerKey(id), Broker{Session: 2, Since: 2, Live: true})
	}
	w, _ := Elect(a.view(), a.view().Copy("east", a.topic, 0))
	a.apply(w)
	// Its leader had nothing, so it cuts records that the active has too.
	tail := a.cut(3, runOf(1, 1, 0, 80))
	if !tail.Intact {
		t.Fatal("the new ISR lacks broker 3")
	}
	a.wantClaimed("", tail)
	delete(a.records, ExceptionKey("east", a.id()))
	a.wantClaimed("50-80", tail)
}

func TestAFollowersFirstCutIsNotItsWholeTail(t *testing.T) {
	a := newAftermath(t)
	first, second := a.cut(2, runOf(1, 1, 95, 100)), a.cut(2, runOf(1, 1, 50, 95))
	a.wantClaimed("", first)
	a.wantClaimed("50-95*", first, second)
}

func TestSeveralPromotionsBeforeAClusterReturns(t *testing.T) {
	a := newAftermath(t)
	// East is forced to take over again, and both regions then have acks that the log lacks.
	a.promote("east", "west", LossOutOfSync, stream.Gap{Term: 3, From: 50, To: 3000})
	east, west := a.cut(1, runOf(1, 1, 50, 100)), a.cut(4, runOf(2, 0, 1050, 1060))
	west.From, west.Intact = 50, true
	a.wantClaimed("50-100*", east)
	a.wantFate(TailUnexamined, west)
	a.wantClaimed("50-100* 1050-1060*", east, west)

	// A broker that slept through it all returns after a switchover.
	a.settle(SalvageProtected)
	a.promote("west", "east", LossNone, stream.Gap{Term: 3, From: 50, To: 3000})
	late := a.cut(3, runOf(1, 1, 50, 90))
	a.wantClaimed("50-100* 1050-1060*", late)
	a.wantFate(TailSpent, late)
}

func TestTheTailsOfTwoReignsOfOneClusterAreBothTaken(t *testing.T) {
	a := newAftermath(t)
	a.promote("east", "west", LossOutOfSync, stream.Gap{Term: 3, From: 50, To: 3000})
	first := a.cut(1, runOf(1, 1, 50, 100))
	a.promote("west", "east", LossOutOfSync, stream.Gap{Term: 4, From: 50, To: 5000})
	second := a.cut(1, runOf(3, 0, 3000, 3010))
	second.From = 50
	a.wantClaimed("50-100* 3000-3010*", first, second)
}

func TestManyEpochsAreClaimedInSeveralWritesAndALateOneIsRefused(t *testing.T) {
	a := newAftermath(t)
	var runs []stream.Run
	var want []string
	for i := range stream.Offset(2*rangesPerWrite + 1) {
		runs, want = append(runs, runOf(1, int32(i), 50+i, 51+i)), append(want, fmt.Sprintf("%d-%d*", 50+i, 51+i))
	}
	tail := a.cut(1, runs...)
	late, _ := a.claim(tail)
	a.wantClaimed(strings.Join(want, " "), tail)
	if a.apply(late) {
		t.Error("a late claim has undone what followed it")
	}
}

func TestCopiesAreProtectedOnlyOnAStandbyThatIsInSyncAndHasThem(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(a *aftermath, s *Stranded, salvaged stream.Partition)
		want  bool
	}{
		"all is well":          {func(*aftermath, *Stranded, stream.Partition) {}, true},
		"a copy is unshipped":  {func(_ *aftermath, s *Stranded, _ stream.Partition) { s.Copies.To++ }, false},
		"a resend is":          {func(_ *aftermath, s *Stranded, _ stream.Partition) { s.Copies.ResentTo = 2001 }, false},
		"of an earlier term":   {func(_ *aftermath, s *Stranded, _ stream.Partition) { s.Copies.Term-- }, false},
		"the topic is another": {func(_ *aftermath, s *Stranded, _ stream.Partition) { s.SalvagedID[1]++ }, false},
		"out of sync":          {func(a *aftermath, _ *Stranded, p stream.Partition) { a.put(ExceptionKey("east", p), Exception{}) }, false},
	} {
		a := newAftermath(t)
		delete(a.records, ExceptionKey("east", a.id()))
		salvaged := &Topic{ID: stream.TopicID{2}, Name: "orders.salvaged", Replicas: a.topic.Replicas}
		a.put(TopicKey(salvaged.Name), salvaged)
		s := Stranded{TopicID: a.topic.ID, State: SalvageCopied, Salvaged: salvaged.Name, SalvagedID: salvaged.ID, Copies: &Copies{Term: 2, To: 2000}}
		c.spoil(a, &s, stream.Partition{Topic: salvaged.ID})
		w, due := Protect(a.view(), s, func(string, stream.Partition) stream.Offset { return 2000 })
		if due != c.want {
			t.Errorf("%s: protected is %t", name, due)
		}
		if a.put(BlanketKey("east"), Exception{}); due && a.apply(w) {
			t.Errorf("%s: the write landed after the standby was dropped", name)
		}
	}
}

func TestLocateSaysWhereARecordWent(t *testing.T) {
	a := newAftermath(t)
	copies := &Copies{From: 7, Runs: []CopyRun{{From: 50, At: 7, Length: 5}, {From: 58, At: 12, Length: 2}}, Abridged: true}
	copied := Stranded{TopicID: a.topic.ID, Run: runOf(1, 1, 50, 70), State: SalvageCopied, Salvaged: "s", Copies: copies}
	found := Stranded{TopicID: a.topic.ID, Run: runOf(1, 2, 65, 80), State: SalvageFound}
	a.put(copied.Key(), copied)
	a.put(found.Key(), found)
	for offset, want := range map[stream.Offset]Whereabouts{
		49: {}, 80: {},
		54: {State: SalvageCopied, Topic: "s", Offset: 11, Exact: true},
		55: {State: SalvageCopied, Resent: true},
		59: {State: SalvageCopied, Topic: "s", Offset: 13, Exact: true},
		60: {State: SalvageCopied, Topic: "s", Offset: 7},
		65: {State: SalvageFound},
	} {
		if got, known := a.view().Locate(a.id(), offset); got != want || known != (want != Whereabouts{}) {
			t.Errorf("offset %d: got %+v, %t, want %+v", offset, got, known, want)
		}
	}
}

func TestReadersAreMergedWithinTheLimit(t *testing.T) {
	var many Readers
	for i := range maxReaders + 3 {
		many.Groups = append(many.Groups, Reader{Group: fmt.Sprintf("g%02d", i), Offset: 5})
	}
	got := Readers{Groups: []Reader{{Group: "g00", Offset: 9}, {Group: "g01", Offset: 1}}}.With(many)
	if len(got.Groups) != maxReaders || got.More != 3 || got.Groups[0].Offset != 9 || got.Groups[1].Offset != 5 {
		t.Errorf("got %+v", got)
	}
}

func TestARunIsSalvagedOnlyIfNoTailCanListMoreOfIt(t *testing.T) {
	a := newAftermath(t)
	record := func(from, to stream.Offset, term stream.Term, state SalvageState, whole bool) {
		s := Stranded{TopicID: a.topic.ID, Run: runOf(1, 0, from, to), Term: term, Region: "east", State: state, Whole: whole}
		a.put(s.Key(), s)
	}
	want := func(why string, from, to stream.Offset, salvaged bool) {
		t.Helper()
		if Salvaged(a.view(), a.topic, 0, runOf(1, 0, from, to)) != salvaged {
			t.Errorf("%s: offsets %d to %d: want %v", why, from, to, salvaged)
		}
	}
	want("nothing is listed", 50, 70, false)
	record(60, 70, 2, SalvageProtected, false)
	want("a range has all of it", 62, 68, true)
	want("its end is not listed", 60, 71, false)
	want("a better tail may have its start", 50, 70, false)
	record(55, 60, 2, SalvageCopied, true)
	want("a part is not safe yet", 55, 70, false)
	record(55, 60, 2, SalvageDiscarded, true)
	want("two ranges have it", 55, 70, true)
	want("its start had expired", 50, 70, true)
	want("its start is in the active log", 40, 70, false)

	a.promote("east", "west", LossOutOfSync, stream.Gap{Term: 3, From: 40, To: 2050})
	want("a later promotion has stranded its start", 40, 70, false)
	record(40, 55, 3, SalvageProtected, false)
	want("that is salvaged too", 40, 70, true)
	want("its start is in the active log still", 30, 70, false)
	a.topic.Protection = None
	want("an unmirrored log goes whole", 30, 70, true)
}
