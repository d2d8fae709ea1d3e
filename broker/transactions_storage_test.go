package broker_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// Using up a producer id's epochs also fills the coordinator's log enough to be compacted.
func TestACoordinatorResumesFromACompactedLog(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1, CleanEvery: 50 * time.Millisecond})
	s := dial(t, g.Bootstrap()[0])
	topic := s.topic(1, "retention.ms=-1") // The test's records are dated 1970.
	open := s.transactor(idOn("open", 0), time.Minute)
	open.put(topic, 0, "before")

	worn := s.transactor(idOn(strings.Repeat("worn", 10), 0), time.Minute)
	anew := (&transactor{id: worn.id, producer: -1, epoch: -1, timeout: time.Minute}).initRequest(4)
	for worn.epoch < math.MaxInt16-1 {
		n := min(200, math.MaxInt16-1-int(worn.epoch))
		s.send(slices.Repeat([]kmsg.Request{anew}, n)...)
		for range n {
			worn.epoch++
			if resp := receive[*kmsg.InitProducerIDResponse](s, anew); resp.ProducerID != worn.producer || resp.ProducerEpoch != worn.epoch {
				t.Fatalf("got %+v, want epoch %d", resp, worn.epoch)
			}
		}
	}
	worn.put(topic, 0, "aborted")
	old := *worn
	if wantCode(t, "the init after the last epoch", worn.init(), nil); worn.producer == old.producer || worn.epoch != 0 {
		t.Fatalf("producer %d goes on as %d, epoch %d", old.producer, worn.producer, worn.epoch)
	}
	eventually(t, "the log to be compacted", func() bool {
		h, err := batch.ParseHeader(s.fetch(fetchRequest(stream.TransactionsTopic, 2))[0].RecordBatches)
		return err == nil && (h.Base > 2 || h.Records == 0)
	})

	g.Stop("east-broker-1")
	g.Run("east-broker-1")
	s = served(t, g, 0, topic)
	open.socket, worn.socket, old.socket = s, s, s
	wantCode(t, "the old id", old.add(topic, 0), kerr.InvalidProducerIDMapping)
	if wantCode(t, "its init again", old.init(), nil); old.producer != worn.producer || old.epoch != 0 {
		t.Fatalf("a repeat gives producer %d, epoch %d", old.producer, old.epoch)
	}
	worn.put(topic, 0, "anew")
	worn.finish(true)
	open.put(topic, 0, "after")
	open.finish(true)
	wantCommitted(t, s.address, topic, 0, "before anew after")
}

func TestADeposedCoordinatorsMarkerIsRefusedWhereItsProducerWasForgotten(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	s := dial(t, g.Bootstrap()[0])
	topic := s.topic(1)
	x := s.transactor(topic, time.Minute)
	x.put(topic, 0, "first")
	x.finish(true)
	marker, err := batch.ParseHeader(s.fetch(fetchRequest(topic, 1))[0].RecordBatches)
	check(t, err)
	g.Stop("east-broker-1")
	g.Run("east-broker-1")
	s = served(t, g, 0, topic)

	const remembered, atOnce = 4096, 128
	for first := int64(0); first < remembered; first += atOnce {
		var others []kmsg.Request
		for id := first; id < first+atOnce; id++ {
			b := batch.Build(batch.Record{Timestamp: 1})
			batch.SetProducer(b, id, 0, 0)
			others = append(others, produceRequest(topic, b))
		}
		s.send(others...)
		for _, req := range others {
			wantCode(t, "another producer", receive[*kmsg.ProduceResponse](s, req).Topics[0].Partitions[0].ErrorCode, nil)
		}
	}
	x.socket = s
	x.put(topic, 0, "aborted")
	check(t, serve.Ask(t.Context(), nil, g.Topology.Brokers()[0].HTTP, transaction.MarkPath, transaction.Markers{
		ID: []byte(x.id), Producer: transaction.Producer{ID: x.producer, Epoch: x.epoch}, Partitions: []stream.Partition{{Topic: s.topicID(topic)}},
		Commit: true, Coordinator: marker.Ending.Coordinator, Decision: marker.Ending.Decision,
	}, new([]stream.Partition)))
	x.finish(false)
	wantCommitted(t, s.address, topic, 0, "first")
}
