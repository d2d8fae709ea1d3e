// Package holds keeps a producer's order on a connection that has refused one of its batches. Brokers
// and gateways both need it.
package holds

import (
	"math"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// maxHolds bounds a connection's holds. One that needs more is closed, which is safe, because a
	// producer starts a new connection with its oldest unacknowledged batch.
	maxHolds = 16_384
)

// Set keeps an idempotent producer's pipelined batches from overtaking one that was refused.
//
// A partition takes any sequence from a producer that it does not know. So if a first batch were
// refused just before this broker became leader, and the second taken just after, the first could
// never be written in order. Hence the batches that directly follow a refused one are refused too.
//
// Any other batch ends the hold. It shows that the producer has gone back to its oldest
// unacknowledged batch, has changed its epoch, or has got on with another broker in the meantime.
type Set map[holdKey]hold

type holdKey struct {
	topic    string
	index    int32
	producer int64
}

type hold struct {
	epoch int16
	// next is the sequence that follows the last refused batch.
	next  int32
	cause error
}

// Take ends the producer's hold on a partition, and returns its cause if h must be refused for it.
func (hs Set) Take(topic string, index int32, h batch.Header) error {
	key := holdKey{topic, index, h.ProducerID}
	held, ok := hs[key]
	delete(hs, key)
	if ok && held.epoch == h.ProducerEpoch && held.next == h.BaseSequence {
		return held.cause
	}
	return nil
}

// Has reports whether h's producer has a hold on a partition.
func (hs Set) Has(topic string, index int32, h batch.Header) bool {
	_, ok := hs[holdKey{topic, index, h.ProducerID}]
	return ok
}

// Add notes that h was refused and will be sent again. It reports false if there is no room.
func (hs *Set) Add(topic string, index int32, h batch.Header, cause error) bool {
	if h.ProducerID < 0 || len(topic) > stream.MaxTopicName { // Such a name can never be written to.
		return true
	}
	if len(*hs) == maxHolds {
		return false
	}
	if *hs == nil {
		*hs = make(Set)
	}
	// Sequences wrap from the largest int32 to 0.
	(*hs)[holdKey{topic, index, h.ProducerID}] = hold{h.ProducerEpoch, (h.BaseSequence + h.Records) & math.MaxInt32, cause}
	return true
}
