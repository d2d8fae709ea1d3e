// Package bench puts a load on any cluster that speaks Kafka's protocol, through franz-go, and
// measures it. It knows nothing of Holdfast, so that a peer gets the very same treatment.
//
// A record is timed from when it was due, not from when it was sent: a cluster that holds its
// producers back is charged for the wait.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/lab"
)

// patience is how long a cluster may make no progress before a benchmark gives up.
const patience = time.Minute

// Setup is where a benchmark runs, and for how long.
type Setup struct {
	Cluster kafka.Endpoint
	// Topic names one that exists. Without it, a scratch topic is made as the next three say, and deleted afterwards.
	Topic      string
	Partitions int32
	Replicas   int16
	Settings   map[string]*string

	// Ramp goes unmeasured, before Duration.
	Ramp, Duration time.Duration
	// Retry is the clients' pause before they ask for metadata or send again. Zero leaves franz-go's own.
	Retry time.Duration
	// Servers are the processes on this machine whose processor time and memory are measured.
	Servers []int
	// Progress, if set, is told of each second, and Notice of each stage.
	Progress func(Second)
	Notice   func(string)
}

func (s Setup) notify(format string, args ...any) {
	if s.Notice != nil {
		s.Notice(fmt.Sprintf(format, args...))
	}
}

func (s Setup) client(options ...kgo.Opt) (*kgo.Client, error) {
	common := []kgo.Opt{kgo.SeedBrokers(s.Cluster.Bootstrap...), kgo.ClientID("holdfast-bench"), kgo.DisableClientMetrics()}
	if s.Retry > 0 {
		common = append(common, kgo.MetadataMinAge(s.Retry), kgo.RetryBackoffFn(func(int) time.Duration { return s.Retry }))
	}
	return kgo.NewClient(slices.Concat(common, s.Cluster.Options, options)...)
}

func scratchName() string { return lab.BenchPrefix + strings.ToLower(rand.Text()[:8]) }

// onTopic runs work with Topic and Partitions filled in, once every partition has a leader that answers.
func (s Setup) onTopic(ctx context.Context, work func(Setup, *kadm.Client) (Result, error)) (r Result, err error) {
	if _, err := look(s.Servers); err != nil {
		return r, err
	}
	client, err := s.client()
	if err != nil {
		return r, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	scratch := s.Topic == ""
	if scratch {
		s.Topic = scratchName()
		// An interrupt must not leave it unknown whether the topic was made.
		made, err := admin.CreateTopic(context.WithoutCancel(ctx), s.Partitions, s.Replicas, s.Settings, s.Topic)
		if err != nil {
			return r, fmt.Errorf("create a scratch topic: %w", withMessage(err, made.ErrMessage))
		}
		defer func() { err = errors.Join(err, deleteTopic(ctx, admin, s.Topic)) }()
	}
	for deadline := time.Now().Add(patience); ; {
		ends, err := endsOf(ctx, admin, s.Topic)
		if err == nil {
			s.Partitions = int32(len(ends))
			return work(s, admin)
		}
		if !scratch || time.Now().After(deadline) || !kafka.Pause(ctx, kafka.RetryAfter) {
			return r, fmt.Errorf("topic %q does not serve: %w; name another with --topic, or leave that out", s.Topic, err)
		}
	}
}

func withMessage(err error, message string) error {
	if message == "" {
		return err
	}
	return errors.New(message)
}

func deleteTopic(ctx context.Context, admin *kadm.Client, topic string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience/2)
	defer cancel()
	if deleted, err := admin.DeleteTopic(ctx, topic); err != nil {
		return fmt.Errorf("the scratch topic %s is left, for you to delete: %w", topic, withMessage(err, deleted.ErrMessage))
	}
	return nil
}

func endsOf(ctx context.Context, admin *kadm.Client, topic string) (map[int32]kadm.ListedOffset, error) {
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err == nil {
		err = ends.Error()
	}
	return ends[topic], err
}
