// Package workload runs the clients of a drill, and records what they see: keyed idempotent
// producers, a consumer group, and a committer of offsets that are never overwritten. They are
// ordinary franz-go clients, and none is ever restarted.
package workload

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

const (
	topic      = "drill"
	group      = "drill"
	partitions = 12
	producers  = 4
	members    = 2

	// eagerRetry is the tuned clients' MetadataMinAge and retry backoff.
	eagerRetry = 250 * time.Millisecond
	// patience is how long a stage of Finish goes on without progress.
	patience = 15 * time.Second
)

// Config describes a workload.
type Config struct {
	// Bootstrap is all that the clients are told about the deployment.
	Bootstrap []string
	// Rate is the records a second that the producers send together.
	Rate int
	// ClientDefaults leaves franz-go's MetadataMinAge and retry backoff alone.
	ClientDefaults bool
}

// Workload is a set of running clients.
type Workload struct {
	*recorder
	config  Config
	clients []*kgo.Client
	// Writers stop before readers, so that the group can catch up.
	writers, readers *crew
}

// crew is goroutines that stop together.
type crew struct {
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup
}

func newCrew(ctx context.Context) *crew {
	c := &crew{}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *crew) start(work func(context.Context)) { c.wg.Go(func() { work(c.ctx) }) }

func (c *crew) stop() {
	c.cancel()
	c.wg.Wait()
}

// Start creates the topic and starts the clients. They run until Finish or Close, or until ctx ends.
func Start(ctx context.Context, config Config) (*Workload, error) {
	w := &Workload{recorder: newRecorder(), config: config, readers: newCrew(ctx)}
	w.writers = newCrew(w.readers.ctx)
	if err := w.start(ctx); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Workload) start(ctx context.Context) error {
	admin, err := w.connect("committer")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if created, err := kadm.NewClient(admin).CreateTopic(ctx, partitions, -1, nil, topic); err != nil {
		return fmt.Errorf("create topic %s: %w %s", topic, err, created.ErrMessage)
	}
	w.writers.start(func(ctx context.Context) { w.commitAside(ctx, admin) })

	for i := range members {
		client, err := w.connect(fmt.Sprint("member-", i), memberOptions()...)
		if err != nil {
			return err
		}
		w.readers.start(func(ctx context.Context) { w.consume(ctx, client) })
	}
	for i := range producers {
		client, err := w.connect(fmt.Sprint("producer-", i), producerOptions()...)
		if err != nil {
			return err
		}
		w.writers.start(func(ctx context.Context) { w.produce(ctx, client, i) })
	}
	return nil
}

func (w *Workload) connect(name string, options ...kgo.Opt) (*kgo.Client, error) {
	options = append(options, kgo.SeedBrokers(w.config.Bootstrap...), kgo.ClientID(name), kgo.WithContext(w.readers.ctx))
	if !w.config.ClientDefaults {
		options = append(options, eagerOptions()...)
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	w.clients = append(w.clients, client)
	return client, nil
}

func eagerOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.MetadataMinAge(eagerRetry),
		kgo.RetryBackoffFn(func(int) time.Duration { return eagerRetry }),
	}
}

// Finish stops the writers, lets the group catch up, and then has a fresh client read everything back
// from the given brokers. Whatever the deployment does, it returns: what could not be done shows in
// the history.
func (w *Workload) Finish(ctx context.Context, brokers []string) (*history.History, error) {
	w.writers.stop()
	awaitProgress(ctx, w.InFlight)
	awaitProgress(ctx, w.backlog)
	// The group stops before the final read, so that it cannot have seen further than that read does.
	w.Close()

	h := w.snapshot()
	var err error
	h.Final, err = readFinal(ctx, brokers, h.Commits)
	return h, err
}

// Close stops every client at once. It may be called again.
func (w *Workload) Close() {
	w.readers.stop()
	w.writers.stop()
	for _, client := range w.clients {
		client.Close()
	}
	w.clients = nil
}

// awaitProgress waits until nothing is left, or what is left has stopped shrinking.
func awaitProgress(ctx context.Context, left func() int64) {
	least, since := left(), time.Now()
	for least > 0 && time.Since(since) < patience && pause(ctx, 20*time.Millisecond) {
		if n := left(); n < least {
			least, since = n, time.Now()
		}
	}
}

// pause sleeps, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
