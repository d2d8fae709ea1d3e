package workload

import (
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

const (
	keysPerProducer = 64
	// producerBuffer bounds a producer's unanswered records. In an outage it fills, and the producer
	// waits.
	producerBuffer = 2500
	sendInterval   = 5 * time.Millisecond
	// maxCatchUp bounds the burst of a producer that has had to wait.
	maxCatchUp = 100 * time.Millisecond
)

func producerOptions() []kgo.Opt {
	return []kgo.Opt{kgo.DefaultProduceTopic(topic), kgo.MaxBufferedRecords(producerBuffer)}
}

// produce sends one producer's share of the rate, going round its own keys.
func (w *Workload) produce(ctx context.Context, client *kgo.Client, producer int) {
	room := make(chan struct{}, producerBuffer)
	gap := time.Second * producers / time.Duration(w.config.Rate)
	due, sent := w.Now(), 0
	for pause(ctx, sendInterval) {
		now := w.Now()
		for due = max(due, now-maxCatchUp); due < now; due += gap {
			select {
			case room <- struct{}{}:
			case <-ctx.Done():
				return
			}
			key := producer*keysPerProducer + sent%keysPerProducer
			value := w.beginSend(key)
			// A record outlives this loop, so that stopping the loop leaves no outcome unknown.
			client.Produce(w.readers.ctx, encode(key, value), func(r *kgo.Record, err error) {
				w.endSend(value, position(r), err)
				<-room
			})
			sent++
		}
	}
}

// encode makes a record that is readable in any console consumer, and that cannot be altered unnoticed.
func encode(key int, value history.Value) *kgo.Record {
	k := strconv.AppendInt([]byte("key-"), int64(key), 10)
	return &kgo.Record{Key: k, Value: payload(k, value)}
}

func payload(key []byte, value history.Value) []byte {
	b := strconv.AppendInt(make([]byte, 0, 32), int64(value), 10)
	return fmt.Appendf(b, " %08x", crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, b))
}

func decode(r *kgo.Record) history.Record {
	number, _, _ := strings.Cut(string(r.Value), " ")
	n, err := strconv.ParseInt(number, 10, 64)
	value := history.Value(n)
	if err != nil || string(payload(r.Key, value)) != string(r.Value) {
		value = history.Garbled
	}
	return history.Record{Position: position(r), Value: value}
}

func position(r *kgo.Record) history.Position {
	return history.Position{Partition: r.Partition, Offset: r.Offset}
}
