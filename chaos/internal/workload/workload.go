// Package workload runs the clients of a drill, and records what they see: keyed idempotent
// producers, a consumer group, and committers of offsets that are never overwritten. They are
// ordinary franz-go clients, and none is ever restarted. A Bank is a second workload, of transactions.
// An Application is one for a pair, whose clients are started anew in each cluster that becomes active.
package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

// DefaultTopic names a workload's topic and group, unless its Config does.
const DefaultTopic = "drill"

const (
	partitions = 12
	producers  = 4
	members    = 2
	committers = 4

	// patience is how long a fresh reader goes on without progress.
	patience = 15 * time.Second
	// writerPatience outlasts a produce request to a silent broker, and the dial after it.
	writerPatience = 35 * time.Second
	// groupPatience outlasts a rebalance that waits for a member that is gone.
	groupPatience = 75 * time.Second
)

// Config describes a workload.
type Config struct {
	// Bootstrap is all that the clients are told about the deployment.
	Bootstrap []string
	// Credentials are the clients' options for TLS and SASL.
	Credentials []kgo.Opt
	// Topic names the topic and its consumer group. Workloads with different ones may share a deployment.
	Topic string
	// Settings are the topic's configs, such as holdfast.protection.
	Settings map[string]string
	// Rate is the records a second that the producers send together.
	Rate int
	// ClientDefaults leaves franz-go's MetadataMinAge and retry backoff alone.
	ClientDefaults bool
	// Impatient gives requests and dials about 2 s, so that a silent zone is left within seconds. The
	// group's sessions then expire in a long outage, and its members join again.
	Impatient bool
}

// Workload is a set of running clients.
type Workload struct {
	*recorder
	config  Config
	clients []*client
	// Writers stop before readers, so that the group can catch up.
	writers, readers *crew
	// fenceDue makes a producer that is denied the topic stop, where it would otherwise complain.
	fenceDue atomic.Bool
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

// dismiss is stop, but gives up waiting for those who have something to finish.
func (c *crew) dismiss(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	go func() {
		c.stop()
		cancel()
	}()
	<-ctx.Done()
}

// Start creates the topic and starts the clients. They run until Finish or Close, or until ctx ends.
func Start(ctx context.Context, config Config) (*Workload, error) {
	if config.Rate <= 0 {
		return nil, fmt.Errorf("a workload needs a positive rate, not %d", config.Rate)
	}
	w := &Workload{recorder: newRecorder(cmp.Or(config.Topic, DefaultTopic)), config: config, readers: newCrew(ctx)}
	w.writers = newCrew(w.readers.ctx)
	if err := w.start(ctx); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Workload) createTopic(ctx context.Context) error {
	admin, err := w.connect("admin")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	settings := map[string]*string{}
	for name, value := range w.config.Settings {
		settings[name] = &value
	}
	if created, err := kadm.NewClient(admin.Client).CreateTopic(ctx, partitions, -1, settings, w.topic); err != nil {
		return fmt.Errorf("create topic %s: %w %s", w.topic, err, created.ErrMessage)
	}
	return nil
}

func (w *Workload) start(ctx context.Context) error {
	if err := w.createTopic(ctx); err != nil {
		return err
	}
	for i := range committers {
		c, err := w.connect(fmt.Sprint("committer-", i))
		if err != nil {
			return err
		}
		w.writers.start(func(ctx context.Context) { w.commitAside(ctx, c, i) })
	}
	for i := range members {
		c, err := w.connect(fmt.Sprint("member-", i), memberOptions(w.group, w.topic, w.config.Impatient)...)
		if err != nil {
			return err
		}
		w.readers.start(func(ctx context.Context) { w.consume(ctx, c) })
	}
	return w.startProducers()
}

func (w *Workload) startProducers() error {
	for i := range int32(producers) {
		name := fmt.Sprint("producer-", i)
		c, err := w.connect(name, w.producerOptions(name)...)
		if err != nil {
			return err
		}
		w.writers.start(func(ctx context.Context) { w.produce(ctx, c, i) })
	}
	return nil
}

func (w *Workload) connect(name string, options ...kgo.Opt) (*client, error) {
	c, err := w.dial(name, options...)
	if err == nil {
		w.clients = append(w.clients, c)
	}
	return c, err
}

// dial makes a client that is the caller's to close.
func (w *Workload) dial(name string, options ...kgo.Opt) (*client, error) {
	options = slices.Concat(options, w.config.Credentials, []kgo.Opt{kgo.WithContext(w.readers.ctx)})
	if !w.config.ClientDefaults {
		options = append(options, eagerOptions()...)
	}
	if w.config.Impatient {
		options = append(options, impatientOptions()...)
	}
	return newClient(name, w.config.Bootstrap, options)
}

// Finish stops the writers, lets the group catch up, and then has a fresh client read everything back
// from the given brokers. Whatever the deployment does, it returns: what could not be done shows in
// the history.
func (w *Workload) Finish(ctx context.Context, brokers []string) (*history.History, error) {
	w.writers.stop()
	awaitProgress(ctx, writerPatience, w.InFlight)
	if w.InFlight() == 0 && !w.complained() {
		awaitProgress(ctx, groupPatience, w.backlog)
	} else {
		// The verdict is already certain.
		awaitProgress(ctx, patience, w.backlog)
	}
	// The group stops before the final read, so that it cannot have seen further than that read does.
	w.Close()

	final, err := w.readFinal(ctx, brokers)
	return w.finished(final), err
}

// Close stops every client at once. It may be called again.
func (w *Workload) Close() {
	w.seal()
	w.hangUp()
}

func (w *Workload) hangUp() {
	w.readers.stop()
	w.writers.stop()
	// Together, since each may wait for a broker that is silent.
	var wg sync.WaitGroup
	for _, c := range w.clients {
		wg.Go(c.Close)
	}
	wg.Wait()
	w.clients = nil
}

// awaitProgress waits until nothing is left, or what is left has stopped shrinking.
func awaitProgress(ctx context.Context, limit time.Duration, left func() int64) {
	least, since := left(), time.Now()
	for least > 0 && time.Since(since) < limit && pause(ctx, 20*time.Millisecond) {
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
