package salvage

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
)

// nextSequence asks the leader, which remembers a producer whose batches have been deleted. It counts
// batches that are not visible yet, so this returns only once all of those can be read.
func (p *partition) nextSequence(ctx context.Context, producer int64) (int32, error) {
	for began := time.Now(); ; {
		sequence, err := p.askSequence(ctx, producer)
		if err == nil {
			err = p.awaitVisible(ctx)
		}
		if err == nil {
			return sequence, nil
		}
		if err := p.recoverFrom(ctx, err, began); err != nil {
			return 0, err
		}
	}
}

func (p *partition) askSequence(ctx context.Context, producer int64) (int32, error) {
	req := kmsg.NewPtrDescribeProducersRequest()
	req.Topics = []kmsg.DescribeProducersRequestTopic{{Topic: p.topic.Name, Partitions: []int32{p.index}}}
	resp, err := p.request(ctx, req)
	if err != nil {
		return 0, err
	}
	for _, t := range resp.(*kmsg.DescribeProducersResponse).Topics {
		for _, answer := range t.Partitions {
			if answer.ErrorCode != 0 {
				return 0, kerr.ErrorForCode(answer.ErrorCode)
			}
			for _, known := range answer.ActiveProducers {
				if known.ProducerID == producer {
					return advance(known.LastSequence, 1), nil
				}
			}
		}
	}
	return 0, nil // A partition takes any sequence from a producer that it does not know.
}

// awaitVisible waits until the leader shows all that its log has now.
func (p *partition) awaitVisible(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	id := stream.Partition{Topic: p.topic.ID, Index: p.index}
	first, err := measure.One(ctx, p.Topology.Identity(), p.leader.HTTP, id)
	for now := first; err == nil; now, err = measure.One(ctx, p.Topology.Identity(), p.leader.HTTP, id) {
		if !now.Active || now.Term != p.term || now.Fence != first.Fence {
			return errors.New("its leader has changed")
		} else if now.Visible >= first.End {
			return nil
		}
		time.Sleep(retryPause)
	}
	return err
}
