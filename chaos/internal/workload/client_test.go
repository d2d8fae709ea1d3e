package workload

import (
	"context"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
)

func TestOnlyErrorsThatNoFaultExcusesAreForbidden(t *testing.T) {
	for _, err := range []error{
		nil, io.EOF, os.ErrDeadlineExceeded, context.Canceled, kgo.ErrClientClosed, errNoAnswer,
		kerr.NotLeaderForPartition, kerr.RequestTimedOut, kerr.NotEnoughReplicas, kerr.KafkaStorageError,
		kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.NotCoordinator, kerr.CoordinatorLoadInProgress,
		kerr.IllegalGeneration, kerr.RebalanceInProgress, &kgo.ErrGroupSession{Err: kerr.UnknownMemberID},
	} {
		if forbidden(err) {
			t.Errorf("%v would fail a drill", err)
		}
	}
	for _, err := range []error{
		&kgo.ErrDataLoss{}, kerr.OffsetOutOfRange, kerr.OutOfOrderSequenceNumber, kerr.UnknownServerError, kerr.CorruptMessage,
		fmt.Errorf("wrapped: %w", kerr.InvalidProducerEpoch), &kgo.ErrGroupSession{Err: kerr.InconsistentGroupProtocol},
	} {
		if !forbidden(err) {
			t.Errorf("%v would go unnoticed", err)
		}
	}
}

// The errors come from franz-go itself, so that this fails if their words change.
func TestADamagedBatchIsForbidden(t *testing.T) {
	const magic = 16
	for at := magic; at <= batch.HeaderSize; at++ {
		damaged := batch.Build(batch.Record{Value: []byte("v")})
		damaged[at] ^= 0x40
		got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: damaged}, kgo.DefaultDecompressor(), nil)
		if !forbidden(got.Err) {
			t.Errorf("damage at byte %d gives %v, which would go unnoticed", at, got.Err)
		}
	}
}
