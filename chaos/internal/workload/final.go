package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

// readFinal reads the whole log, and every slot that was committed to, with a client that has no past.
func readFinal(ctx context.Context, brokers []string, commits []history.Commit) (history.Final, error) {
	client, err := kgo.NewClient(append(eagerOptions(),
		kgo.SeedBrokers(brokers...), kgo.ClientID("final-reader"), kgo.ConsumeTopics(topic),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxWait(eagerRetry))...)
	if err != nil {
		return history.Final{}, fmt.Errorf("start the final reader: %w", err)
	}
	defer client.Close()
	admin := kadm.NewClient(client)

	var final history.Final
	var wg sync.WaitGroup
	wg.Go(func() { final.Offsets = readOffsets(ctx, admin, commits) })
	final.Log, final.Whole = readLog(ctx, client, readEnds(ctx, admin))
	wg.Wait()
	return final, ctx.Err()
}

// readEnds returns the end offset of each partition that will give one.
func readEnds(ctx context.Context, admin *kadm.Client) map[int32]int64 {
	ends := map[int32]int64{}
	retry(ctx, func(ctx context.Context) bool {
		// An error comes with the answers of the other brokers, and shows as a missing partition.
		listed, _ := admin.ListEndOffsets(ctx, topic)
		for p, end := range listed[topic] {
			if end.Err == nil && end.Offset >= 0 {
				ends[p] = end.Offset
			}
		}
		return len(ends) == partitions
	})
	return ends
}

func readLog(ctx context.Context, client *kgo.Client, ends map[int32]int64) (log []history.Record, whole map[int32]bool) {
	reached, whole := map[int32]int64{}, map[int32]bool{}
	for deadline := time.Now().Add(patience); ; {
		for p, end := range ends {
			if reached[p] >= end {
				whole[p] = true
			}
		}
		if len(whole) == len(ends) || time.Now().After(deadline) || ctx.Err() != nil {
			return log, whole
		}
		poll, cancel := context.WithDeadline(ctx, deadline)
		for _, r := range decodeAll(client.PollFetches(poll)) {
			// A client that rewinds is given offsets again. That is neither progress nor a duplicate.
			if r.Offset >= reached[r.Partition] {
				log = append(log, r)
				reached[r.Partition] = r.Offset + 1
				deadline = time.Now().Add(patience)
			}
		}
		cancel()
	}
}

func readOffsets(ctx context.Context, admin *kadm.Client, commits []history.Commit) map[history.Slot]int64 {
	unread := map[string]bool{}
	for _, c := range commits {
		unread[c.Group] = true
	}
	offsets := map[history.Slot]int64{}
	retry(ctx, func(ctx context.Context) bool {
		for name, response := range admin.FetchManyOffsets(ctx, slices.Collect(maps.Keys(unread))...) {
			if response.Err != nil || response.Fetched.Error() != nil {
				continue
			}
			delete(unread, name)
			for p := range int32(partitions) {
				offset := history.NoOffset
				if found, ok := response.Fetched.Lookup(topic, p); ok {
					offset = found.At
				}
				offsets[history.Slot{Group: name, Partition: p}] = offset
			}
		}
		return len(unread) == 0
	})
	return offsets
}

// retry repeats an attempt until it succeeds or patience runs out.
func retry(ctx context.Context, attempt func(context.Context) bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !attempt(ctx) {
		if !pause(ctx, eagerRetry) {
			return
		}
	}
}
