package drill

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const archiveRecordBytes = 10_000

// archive is a bulk topic whose every record follows from its number, so that any amount can be checked with no history.
// The nth is at offset n/bulkPartitions of partition n%bulkPartitions, and n milliseconds younger than the first.
type archive struct {
	*bulk
	seed  uint64
	first time.Time
}

func (r *run) newArchive(name string, settings ...string) *archive {
	return &archive{r.newBulk(name, archiveRecordBytes, settings...), r.config.Seed, time.Now().Add(-time.Hour).Truncate(time.Millisecond)}
}

func (a *archive) bytes() int64 { return int64(a.sent) * archiveRecordBytes }

// record fills the buffer, which becomes its value.
func (a *archive) record(n int, buffer []byte) *kgo.Record {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], a.seed)
	binary.BigEndian.PutUint64(seed[8:], uint64(n))
	_, _ = rand.NewChaCha8(seed).Read(buffer) // It cannot fail.
	return &kgo.Record{Key: fmt.Append(nil, n), Value: buffer, Partition: int32(n % bulkPartitions), Timestamp: a.first.Add(time.Duration(n) * time.Millisecond)}
}

// transferLimit allows for a megabyte a second.
func transferLimit(bytes int64) time.Duration {
	return recoveryLimit + time.Duration(bytes/megabyte)*time.Second
}

// extend returns once that many more bytes of values have been acknowledged.
func (r *run) extend(a *archive, bytes int64) {
	ctx, cancel := context.WithTimeout(r.ctx, transferLimit(bytes))
	defer cancel()
	began, outcome := time.Now(), kgo.AbortingFirstErrPromise(a.client)
	for end := a.bytes() + bytes; a.bytes() < end && ctx.Err() == nil; a.sent++ {
		a.client.Produce(ctx, a.record(a.sent, make([]byte, archiveRecordBytes)), outcome.Promise())
	}
	r.must(a.client.Flush(ctx))
	r.must(errors.Join(outcome.Err(), ctx.Err()))
	r.step("%d MB more of %s acknowledged, in %.1f s", bytes/megabyte, a.name, time.Since(began).Seconds())
}

// replay has a fresh client read all that is written so far. The function waits for it, and requires that every record was right.
func (r *run) replay(a *archive) (await func() (took time.Duration)) {
	client, err := kgo.NewClient(append(r.deployment.AsUser(), kgo.SeedBrokers(r.deployment.Entrances().Addresses()...), kgo.ClientID("replay"),
		kgo.ConsumeTopics(a.name), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.MetadataMinAge(250*time.Millisecond))...)
	r.must(err)
	began, count, size := time.Now(), a.sent, a.bytes()
	ctx, cancel := context.WithTimeout(r.ctx, transferLimit(size)+r.config.Duration)
	done := make(chan error, 1)
	go func() {
		defer cancel()
		defer client.Close()
		done <- a.compare(ctx, client, count)
	}()
	return func() time.Duration {
		r.must(<-done)
		took := time.Since(began)
		r.step("a fresh client read %d MB of %s from its start in %.1f s, and every key, value, offset and time is as written", size/megabyte, a.name, took.Seconds())
		return took
	}
}

func (a *archive) compare(ctx context.Context, client *kgo.Client, count int) error {
	var next [bulkPartitions]int64
	buffer := make([]byte, archiveRecordBytes)
	for read := 0; read < count; {
		fetches := client.PollFetches(ctx)
		// A store that is down may only delay the records.
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("the replay of %s failed after %d of %d records, at the offsets %v: %w", a.name, read, count, next, err)
		}
		for got := range fetches.RecordsAll() {
			if got.Offset != next[got.Partition] {
				return fmt.Errorf("partition %d of %s gave offset %d, where %d comes next", got.Partition, a.name, got.Offset, next[got.Partition])
			}
			next[got.Partition]++
			n := int(got.Offset)*bulkPartitions + int(got.Partition)
			if want := a.record(n, buffer); !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) || !got.Timestamp.Equal(want.Timestamp) {
				return fmt.Errorf("partition %d of %s has another record at offset %d than was written: its key is %.20q", got.Partition, a.name, got.Offset, got.Key)
			}
			if n < count {
				read++
			}
		}
	}
	return nil
}

// expectFoundByTime searches every partition for some times, most of which only the store holds.
func (r *run) expectFoundByTime(a *archive) {
	const searches = 8
	ctx, cancel := context.WithTimeout(r.ctx, recoveryLimit)
	defer cancel()
	for range searches {
		n := r.rng.IntN(a.sent - bulkPartitions)
		listed, err := kadm.NewClient(a.client).ListOffsetsAfterMilli(ctx, a.first.UnixMilli()+int64(n), a.name)
		r.must(errors.Join(err, listed.Error()))
		for m := n; m < n+bulkPartitions; m++ {
			if got, found := listed.Lookup(a.name, int32(m%bulkPartitions)); !found || got.Offset != int64(m/bulkPartitions) {
				r.must(fmt.Errorf("a search by time in partition %d of %s found offset %d, and not %d", m%bulkPartitions, a.name, got.Offset, m/bulkPartitions))
			}
		}
	}
	r.step("%d searches by time found the right offset in every partition", searches)
}
