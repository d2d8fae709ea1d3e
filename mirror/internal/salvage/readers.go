package salvage

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/tails"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// A census reads the whole offsets topic, so it gets long, and one that fails is not repeated at once.
const censusTimeout, censusRetry = 2 * time.Minute, 2 * time.Second

// findReaders records the groups that had read each range: when it is found, and for the last time when
// it has come to rest and the standby has set aside whatever commits were stranded with it.
func (w *worker) findReaders(ctx context.Context, v *metadata.View, brokers []regions.Broker, ranges []decide.Stranded) {
	offsets := v.Topic(stream.OffsetsTopic)
	if offsets == nil || len(ranges) == 0 || time.Now().Before(w.censusAt) {
		return
	}
	commitsAside := true
	for _, region := range v.Standbys() {
		for i := range int32(offsets.Partitions()) {
			commitsAside = commitsAside && !v.OutOfSync(region, stream.Partition{Topic: offsets.ID, Index: i})
		}
	}
	final := func(s decide.Stranded) bool { return commitsAside && (s.Settled() || s.State == decide.SalvageHeld) }
	ranges = slices.DeleteFunc(slices.Clone(ranges), func(s decide.Stranded) bool { return s.Readers != nil && (s.Readers.Final || !final(s)) })

	for some := range slices.Chunk(ranges, tails.MaxSpans) {
		found, complete := takeCensus(ctx, w.Topology.Identity(), brokers, offsets.Partitions(), some)
		if !complete {
			w.censusAt = time.Now().Add(censusRetry)
			return
		}
		writes := make([]decide.Write, len(some))
		for i, s := range some {
			if s.Readers != nil {
				found[i] = found[i].With(*s.Readers)
			}
			found[i].Final = final(s)
			s.Readers = &found[i]
			writes[i] = decide.Amend(v.View, s)
		}
		w.apply(ctx, writes)
	}
}

// takeCensus is complete if every partition of the offsets topic was read.
func takeCensus(ctx context.Context, as *trust.Identity, brokers []regions.Broker, partitions int, ranges []decide.Stranded) (found []decide.Readers, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, censusTimeout)
	defer cancel()
	spans := make([]tails.Span, len(ranges))
	for i, s := range ranges {
		spans[i] = tails.Span{Topic: s.TopicID, Index: s.Index, From: s.From, GapTo: s.GapTo, Term: s.Term}
	}
	answers, errs := make([]tails.Census, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, b := range brokers {
		asking.Go(func() { errs[i] = serve.Ask(ctx, as, b.HTTP, tails.ReadersPath, spans, &answers[i]) })
	}
	asking.Wait()

	found = make([]decide.Readers, len(ranges))
	read := make(map[int32]bool)
	for b, census := range answers {
		if errs[b] != nil || len(census.Readers) != len(ranges) {
			continue
		}
		for _, index := range census.Led {
			read[index] = true
		}
		for i := range found {
			found[i] = found[i].With(census.Readers[i])
		}
	}
	return found, len(read) == partitions
}
