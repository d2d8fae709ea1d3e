package workload

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// probePartitions gives each broker of a cluster one to lead.
	probePartitions = 3
	probeInterval   = 10 * time.Millisecond
)

// probeProtections are those of the probe's topics, in order.
var probeProtections = []string{"sync", "async"}

// Probe measures how long the brokers take no writes, leaving out the time that a client needs to find
// the new leader: it offers a record for every partition of its own topics to every broker, all the time.
type Probe struct {
	crew *crew

	mu sync.Mutex
	// acked is when each partition last acknowledged a record.
	acked   map[probed]time.Time
	longest time.Duration
}

type probed struct {
	topic     string
	partition int32
}

func probeTopic(protection string) string { return "probe-" + protection }

// StartProbe creates a sync and an async topic, and returns once all their partitions take writes.
func StartProbe(ctx context.Context, brokers []string, credentials ...kgo.Opt) (*Probe, error) {
	admin, err := newClient("probe", brokers, append(eagerOptions(), credentials...))
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	for _, protection := range probeProtections {
		settings := map[string]*string{stream.ProtectionConfig: &protection}
		if created, err := kadm.NewClient(admin.Client).CreateTopic(ctx, probePartitions, -1, settings, probeTopic(protection)); err != nil {
			return nil, fmt.Errorf("create the probe's topic: %w %s", err, created.ErrMessage)
		}
	}
	p := &Probe{crew: newCrew(ctx), acked: map[probed]time.Time{}}
	for _, address := range brokers {
		c, err := newClient("probe", []string{address}, append([]kgo.Opt{kgo.WithContext(p.crew.ctx)}, credentials...))
		if err != nil {
			p.Stop()
			return nil, err
		}
		p.crew.start(func(ctx context.Context) { p.offer(ctx, c) })
	}
	if awaitProgress(ctx, patience, p.silent); p.silent() > 0 {
		p.Stop()
		return nil, fmt.Errorf("%d of the probe's partitions acknowledged nothing", p.silent())
	}
	p.Longest()
	return p, nil
}

func (p *Probe) offer(ctx context.Context, c *client) {
	defer c.Close()
	for pause(ctx, probeInterval) {
		request := kmsg.NewPtrProduceRequest()
		request.Acks, request.TimeoutMillis = -1, int32(patience.Milliseconds())
		record := batch.Build(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("probe")})
		for _, protection := range probeProtections {
			t := kmsg.ProduceRequestTopic{Topic: probeTopic(protection)}
			for i := range int32(probePartitions) {
				t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: slices.Clone(record)})
			}
			request.Topics = append(request.Topics, t)
		}
		if response, err := request.RequestWith(ctx, c.SeedBrokers()[0]); err == nil {
			p.note(response)
		}
	}
}

func (p *Probe) note(response *kmsg.ProduceResponse) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, t := range response.Topics {
		for _, answer := range t.Partitions {
			if answer.ErrorCode != 0 {
				continue
			}
			id := probed{t.Topic, answer.Partition}
			if last, ok := p.acked[id]; ok {
				p.longest = max(p.longest, now.Sub(last))
			}
			p.acked[id] = now
		}
	}
}

func (p *Probe) silent() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return int64(len(probeProtections)*probePartitions - len(p.acked))
}

// Longest is the most time between two acks of one partition since the last call. A silence that has
// not ended counts as far as it has got, and again in full in the next call.
func (p *Probe) Longest() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	longest := p.longest
	for _, last := range p.acked {
		longest = max(longest, time.Since(last))
	}
	p.longest = 0
	return longest
}

// Stop ends the probe's clients.
func (p *Probe) Stop() { p.crew.stop() }
