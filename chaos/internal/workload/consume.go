package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

const (
	commitInterval = 50 * time.Millisecond

	asideInterval = 10 * time.Millisecond
	// asideGroups is how many side groups are written in turn, to reach many coordinators.
	asideGroups = 16
	// asideValues is how many rising offsets a side slot is given.
	asideValues = 2
)

var errNoAnswer = errors.New("the response left this partition out")

func memberOptions() []kgo.Opt {
	return []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit()}
}

// consume is one member of the group. It commits only what it has recorded as read. Fetch errors are
// the client's to recover from; if it does not, the checker finds what the group missed.
func (w *Workload) consume(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		interval, cancel := context.WithTimeout(ctx, commitInterval)
		for interval.Err() == nil {
			w.read(decodeAll(client.PollFetches(interval)))
		}
		cancel()
		w.commit(ctx, client)
	}
}

func decodeAll(fetches kgo.Fetches) []history.Record {
	records := make([]history.Record, 0, fetches.NumRecords())
	fetches.EachRecord(func(r *kgo.Record) { records = append(records, decode(r)) })
	return records
}

func (w *Workload) commit(ctx context.Context, client *kgo.Client) {
	offsets := client.UncommittedOffsets()
	ends := map[int32]func(error){}
	for p, at := range offsets[topic] {
		ends[p] = w.beginCommit(history.Slot{Group: group, Partition: p}, at.Offset)
	}
	client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		for p, end := range ends {
			end(commitOutcome(response, err, p))
		}
	})
}

func commitOutcome(response *kmsg.OffsetCommitResponse, err error, partition int32) error {
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.Partition == partition {
				return kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return errNoAnswer
}

// commitAside makes the loss of a commit visible. The group's next commit would overwrite a lost one,
// so this gives a slot a few rising offsets and then never writes it again.
func (w *Workload) commitAside(ctx context.Context, client *kgo.Client) {
	for n := 0; pause(ctx, asideInterval); n++ {
		slot, offset := asideSlot(n/asideValues), int64(n%asideValues+1)
		partition := kmsg.NewOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset = slot.Partition, offset
		request := kmsg.NewPtrOffsetCommitRequest()
		request.Group = slot.Group
		request.Topics = []kmsg.OffsetCommitRequestTopic{{
			Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition},
		}}

		end := w.beginCommit(slot, offset)
		response, err := request.RequestWith(ctx, client)
		end(commitOutcome(response, err, slot.Partition))
	}
}

// asideSlot gives each n a slot of its own.
func asideSlot(n int) history.Slot {
	round := n / asideGroups
	return history.Slot{
		Group:     fmt.Sprint("side-", round/partitions*asideGroups+n%asideGroups),
		Partition: int32(round % partitions),
	}
}
