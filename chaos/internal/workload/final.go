package workload

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/internal/stream"
)

// groupsPerRequest keeps a request for offsets small, however long the drill was.
const groupsPerRequest = 100

// freshReader is a client with no past. It is always impatient, since a seed may be silent.
func (w *Workload) freshReader(name string, brokers []string) (*client, error) {
	return newClient(name, brokers, slices.Concat(w.config.Credentials, eagerOptions(), impatientOptions(), []kgo.Opt{
		kgo.ConsumeTopics(w.topic), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()),
	}))
}

// ReadsAfresh has a new client read each partition from its start, and returns an error unless it is
// served, intact, every record that has been acknowledged so far.
func (w *Workload) ReadsAfresh(ctx context.Context, bootstrap []string) error {
	c, err := w.freshReader("fresh-reader", bootstrap)
	if err != nil {
		return err
	}
	defer c.Close()
	ends := w.ackedEnds()
	log, whole, complaint := w.readLog(ctx, c, ends)
	if err := cmp.Or(ctx.Err(), complaint); err != nil {
		return fmt.Errorf("a fresh reader failed: %w", err)
	}
	if short := slices.DeleteFunc(slices.Sorted(maps.Keys(ends)), func(p int32) bool { return whole[p] }); len(short) > 0 {
		return fmt.Errorf("a fresh reader got no further for %v, short of what partitions %v had acknowledged", patience, short)
	}
	return w.compare(log, ends)
}

// Leaders asks a new client who leads each partition of the default topic, by their addresses.
func Leaders(ctx context.Context, bootstrap []string, credentials ...kgo.Opt) (map[stream.Partition]string, error) {
	c, err := newClient("leader-finder", bootstrap, append(impatientOptions(), credentials...))
	if err != nil {
		return nil, err
	}
	defer c.Close()
	m, err := kadm.NewClient(c.Client).Metadata(ctx, DefaultTopic)
	if err != nil {
		return nil, err
	}
	leaders, t := map[stream.Partition]string{}, m.Topics[DefaultTopic]
	for _, b := range m.Brokers {
		for _, p := range t.Partitions {
			if p.Leader == b.NodeID {
				leaders[stream.Partition{Topic: stream.TopicID(t.ID), Index: p.Partition}] = net.JoinHostPort(b.Host, fmt.Sprint(b.Port))
			}
		}
	}
	if len(leaders) < partitions {
		return nil, fmt.Errorf("only %d of %d partitions have a leader", len(leaders), partitions)
	}
	return leaders, nil
}

// Compacted asks a new client which topics are compacted, the brokers' own included.
func Compacted(ctx context.Context, bootstrap []string, credentials ...kgo.Opt) (ids []stream.TopicID, err error) {
	c, err := newClient("topic-finder", bootstrap, append(impatientOptions(), credentials...))
	if err != nil {
		return nil, err
	}
	defer c.Close()
	admin := kadm.NewClient(c.Client)
	topics, err := admin.ListTopicsWithInternal(ctx)
	if err != nil {
		return nil, err
	}
	described, err := admin.DescribeTopicConfigs(ctx, topics.Names()...)
	for _, t := range described {
		err = cmp.Or(err, t.Err)
		if slices.ContainsFunc(t.Configs, func(c kadm.Config) bool {
			return c.Key == "cleanup.policy" && strings.Contains(c.MaybeValue(), "compact")
		}) {
			ids = append(ids, stream.TopicID(topics[t.Name].ID))
		}
	}
	return ids, err
}

// readFinal reads the whole log, and every slot of each group that was committed to.
func (w *Workload) readFinal(ctx context.Context, brokers []string) (history.Final, error) {
	c, err := w.freshReader("final-reader", brokers)
	if err != nil {
		return history.Final{}, err
	}
	defer c.Close()
	admin := kadm.NewClient(c.Client)

	var final history.Final
	var wg sync.WaitGroup
	wg.Go(func() { final.Offsets = readOffsets(ctx, admin, w.topic, w.groups()) })
	// A complaint is in the history already.
	final.Log, final.Whole, _ = w.readLog(ctx, c, readEnds(ctx, admin, w.topic))
	wg.Wait()
	return final, ctx.Err()
}

// readEnds returns the end offset of each partition that will give one.
func readEnds(ctx context.Context, admin *kadm.Client, topic string) map[int32]int64 {
	ends := map[int32]int64{}
	retry(ctx, func(ctx context.Context) int {
		// An error comes with the answers of the other brokers, and shows as a missing partition.
		listed, _ := admin.ListEndOffsets(ctx, topic)
		for p, end := range listed[topic] {
			if end.Err == nil && end.Offset >= 0 {
				ends[p] = end.Offset
			}
		}
		return partitions - len(ends)
	})
	return ends
}

// readLog reads up to the ends, or until patience runs out. The error is the first that should never occur.
func (r *recorder) readLog(ctx context.Context, c *client, ends map[int32]int64) (log []history.Record, whole map[int32]bool, complaint error) {
	reached, whole := map[int32]int64{}, map[int32]bool{}
	for deadline := time.Now().Add(patience); ; {
		for p, end := range ends {
			if reached[p] >= end {
				whole[p] = true
			}
		}
		if len(whole) == len(ends) || time.Now().After(deadline) || ctx.Err() != nil {
			return log, whole, complaint
		}
		poll, cancel := context.WithDeadline(ctx, deadline)
		records, err := r.poll(poll, c)
		cancel()
		for _, record := range records {
			// A client that rewinds is given offsets again, and complains. That is no duplicate. Nor is
			// it progress when a partition grows past its end while another is stuck.
			if p := record.Partition; record.Offset >= reached[p] {
				log = append(log, record)
				reached[p] = record.Offset + 1
				if !whole[p] {
					deadline = time.Now().Add(patience)
				}
			}
		}
		if err != nil {
			complaint = cmp.Or(complaint, err)
			pause(ctx, commitInterval)
		}
	}
}

func readOffsets(ctx context.Context, admin *kadm.Client, topic string, unread []string) map[history.Slot]int64 {
	offsets := map[history.Slot]int64{}
	retry(ctx, func(ctx context.Context) int {
		n := min(len(unread), groupsPerRequest)
		asked := unread[:n:n]
		unread = unread[n:]
		responses := admin.FetchManyOffsets(ctx, asked...)
		for _, name := range asked {
			response, ok := responses[name]
			if !ok || response.Err != nil || response.Fetched.Error() != nil {
				unread = append(unread, name)
				continue
			}
			for p := range int32(partitions) {
				offset := history.NoOffset
				if found, ok := response.Fetched.Lookup(topic, p); ok {
					offset = found.At
				}
				offsets[history.Slot{Group: name, Partition: p}] = offset
			}
		}
		return len(unread)
	})
	return offsets
}

// retry repeats an attempt, which says how much is left to do, until nothing is or patience runs out
// with no progress.
func retry(ctx context.Context, attempt func(context.Context) (left int)) {
	least, since := math.MaxInt, time.Now()
	for least > 0 && time.Since(since) < patience && ctx.Err() == nil {
		bounded, cancel := context.WithTimeout(ctx, impatientRetries)
		left := attempt(bounded)
		cancel()
		if left < least {
			least, since = left, time.Now()
		} else {
			pause(ctx, eagerRetry)
		}
	}
}
