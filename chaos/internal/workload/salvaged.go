package workload

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

const salvagedSuffix = ".salvaged"

// ReadSalvaged has a fresh client add the topic's salvaged records to a finished history, which from
// then on allows for stranding.
func (w *Workload) ReadSalvaged(ctx context.Context, brokers []string, h *history.History) error {
	topic := w.topic + salvagedSuffix
	c, err := newClient("salvage-reader", brokers, slices.Concat(w.config.Credentials, eagerOptions(), impatientOptions(), []kgo.Opt{
		kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()),
	}))
	if err != nil {
		return err
	}
	defer c.Close()
	h.MayStrand = true
	unread := readEnds(ctx, kadm.NewClient(c.Client), topic)
	if len(unread) < partitions {
		return fmt.Errorf("only %d partitions of %s can be read", len(unread), topic)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for reached := map[int32]int64{}; ; {
		for p, end := range unread {
			if reached[p] >= end {
				delete(unread, p)
			}
		}
		if len(unread) == 0 {
			return nil
		}
		fetches := c.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", topic, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			h.Final.Salvaged, reached[r.Partition] = append(h.Final.Salvaged, w.atOrigin(r)), r.Offset+1
		})
	}
}

// atOrigin counts a copy as garbled unless its headers name this topic, its partition, and an offset.
func (w *Workload) atOrigin(r *kgo.Record) history.Record {
	headers := map[string]string{}
	for _, h := range r.Headers {
		headers[h.Key] = string(h.Value)
	}
	record := decode(r)
	offset, err := strconv.ParseInt(headers["holdfast.origin.offset"], 10, 64)
	if record.Offset = offset; err != nil || headers["holdfast.origin.topic"] != w.topic || headers["holdfast.origin.partition"] != fmt.Sprint(r.Partition) {
		record.Value = history.Garbled
	}
	return record
}
