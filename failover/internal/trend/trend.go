// Package trend is each controller's memory of the last minutes' traffic, so that whoever opens the
// page sees what led up to the present. Its size and its cost do not grow with partitions.
package trend

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/regions"
)

const (
	// Every is the time between samples.
	Every = 2 * time.Second
	// maxSamples make ten minutes.
	maxSamples = 300
	askLimit   = Every * 3 / 4
)

// Sample covers the time since the one before. What is nil was not measured.
type Sample struct {
	// At is in Unix milliseconds.
	At int64 `json:"at"`
	// Records and Bytes were acknowledged each second.
	Records *float64 `json:"records,omitempty"`
	Bytes   *float64 `json:"bytes,omitempty"`
	// Silent counts the active brokers that these leave out.
	Silent int `json:"silent,omitempty"`
	// Median and P99 are the acks' seconds. They are nil too if there was no ack.
	Median *float64 `json:"median,omitempty"`
	P99    *float64 `json:"p99,omitempty"`
	Lag    *int64   `json:"lag,omitempty"`
}

// Standing is what the brokers' counters do not say.
type Standing struct {
	Active string
	// Lag counts the acknowledged records that the standby lacks.
	Lag *int64
	// Records is the rate of an active cluster that has no brokers of ours.
	Records *float64
}

// Recorder keeps the samples.
type Recorder struct {
	topology *regions.Topology
	standing func() Standing

	mu   sync.Mutex
	ring []Sample
	// oldest is its index, once the ring is full.
	oldest int
}

// New returns one that fills once Run is called. standing must not block.
func New(t *regions.Topology, standing func() Standing) *Recorder {
	return &Recorder{topology: t, standing: standing}
}

// Run samples until ctx ends.
func (r *Recorder) Run(ctx context.Context) error {
	caller := serve.NewCaller(r.topology.Identity())
	defer caller.Close()
	ticker := time.NewTicker(Every)
	defer ticker.Stop()
	last := r.poll(ctx, caller)
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		now, standing := r.poll(ctx, caller), r.standing()
		r.add(between(last, now, r.topology.BrokersHTTP(standing.Active), standing))
		last = now
	}
}

// poll asks the standby's brokers too, so that they can be measured from the moment of a promotion.
func (r *Recorder) poll(ctx context.Context, caller *serve.Caller) counters {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	c := counters{at: time.Now(), brokers: make(map[string]measure.Traffic)}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, b := range r.topology.Brokers() {
		asking.Go(func() {
			var traffic measure.Traffic
			if caller.Ask(ctx, b.HTTP, measure.TrafficPath, nil, &traffic) == nil {
				mu.Lock()
				defer mu.Unlock()
				c.brokers[b.HTTP] = traffic
			}
		})
	}
	asking.Wait()
	return c
}

func (r *Recorder) add(s Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.ring) < maxSamples {
		r.ring = append(r.ring, s)
		return
	}
	r.ring[r.oldest], r.oldest = s, (r.oldest+1)%maxSamples
}

// Samples lists all that are kept, oldest first.
func (r *Recorder) Samples() []Sample {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Concat(r.ring[r.oldest:], r.ring[:r.oldest])
}
