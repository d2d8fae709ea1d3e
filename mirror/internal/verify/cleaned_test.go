package verify_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/mirror"
)

// put writes a batch of one record, which a header names.
func (g verified) put(name, key string, value []byte) {
	g.t.Helper()
	promise := kgo.AbortingFirstErrPromise(g.client)
	g.client.Produce(g.t.Context(), &kgo.Record{Topic: "t", Key: []byte(key), Value: value, Headers: []kgo.RecordHeader{{Key: name}}}, promise.Promise())
	g.must(g.client.Flush(g.t.Context()))
	g.must(promise.Err())
}

// count sets how many records a batch on a broker's disk says it has. With none, it passes for compacted.
func (g verified) count(broker, name string, records uint32) {
	g.t.Helper()
	g.alter(broker, name, func(h batch.Header, b []byte) {
		binary.BigEndian.PutUint32(b[batch.HeaderSize-4:], records)
		batch.SetProducer(b, h.ProducerID, h.ProducerEpoch, h.BaseSequence)
	})
}

// The topic's policy is delete, as it may be after its logs were compacted.
func TestVerifyComparesEachKeysLatestValue(t *testing.T) {
	g := startVerified(t, 1)
	g.put("old-apple", "apple", []byte("1"))
	g.put("old-berry", "berry", []byte("2"))
	g.put("new-apple", "apple", []byte("3"))
	g.put("no-berry", "berry", nil)
	g.put("one-cherry", "cherry", []byte("value"))
	g.want(false, mirror.Same, 5)
	differs := func(offset int64, detail string) {
		t.Helper()
		if _, got := g.want(false, mirror.Differs, offset); !strings.Contains(got.Detail, detail) {
			t.Fatalf("it says %q, want %q", got.Detail, detail)
		}
	}

	g.count("west-broker-1", "no-berry", 0)
	differs(3, "tombstone in east, and west has the value of offset 1")
	g.count("west-broker-1", "old-berry", 0)
	g.count("east-broker-1", "old-apple", 0)
	g.want(false, mirror.Same, 5)

	g.count("east-broker-1", "new-apple", 0)
	differs(2, "latest value in west, and east has no value")
	g.count("east-broker-1", "new-apple", 1)
	g.rewrite("west-broker-1", "one-cherry")
	differs(4, "different records")

	var below kadm.Offsets
	below.AddOffset("t", 0, 5, -1)
	g.put("one-date", "date", []byte("4"))
	deleted, err := kadm.NewClient(g.client).DeleteRecords(t.Context(), below)
	g.must(err)
	g.must(deleted.Error())
	g.want(false, mirror.Same, 6)
}

func TestVerifyRaisesNoFalseAlarmWhileCleanersRun(t *testing.T) {
	g := startVerified(t, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0")
	var passes atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var verifying sync.WaitGroup
	defer verifying.Wait()
	defer stop()
	verifying.Go(func() {
		for ctx.Err() == nil {
			report, _ := g.verifier.Verify(ctx, mirror.VerifyOptions{Topics: []string{"t"}, OnlyNew: passes.Add(1)%2 == 0})
			for _, c := range report.Partitions {
				if c.Verdict == mirror.Differs || c.Verdict == mirror.Corrupt {
					t.Errorf("a false alarm: %+v", c)
				}
			}
		}
	})

	producer, err := kgo.NewClient(kgo.SeedBrokers(g.Bootstrap()...), kgo.TransactionalID("t"), kgo.DefaultProduceTopic("t"),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))
	g.must(err)
	defer producer.Close()
	random := rand.New(rand.NewPCG(1, 2))
	for round := 0; round < 40 || passes.Load() < 20; round++ {
		var records []*kgo.Record
		for range 10 {
			records = append(records, &kgo.Record{Key: fmt.Append(nil, random.IntN(30)), Value: [][]byte{nil, []byte("a"), []byte("b")}[random.IntN(3)]})
		}
		g.must(producer.BeginTransaction())
		g.must(producer.ProduceSync(ctx, records...).FirstErr())
		g.must(producer.EndTransaction(ctx, round%3 != 0))
	}
	stop()
	verifying.Wait()
	if report, got := g.verify(mirror.VerifyOptions{Wait: time.Minute}); got.Verdict != mirror.Same || got.Offset < 400 {
		t.Fatalf("got %+v", report)
	}
}
