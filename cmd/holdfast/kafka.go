package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/kafka"
)

const (
	// requestLimit is how long a one-off request may take, a failover included.
	requestLimit = 30 * time.Second
	// retryInterval lets a client follow a failover at once.
	retryInterval = 250 * time.Millisecond
)

// configuredCluster is the deployment's brokers, or the cluster of a pair in which a topic is active.
func configuredCluster(cmd *cobra.Command, topic string) (kafka.Endpoint, error) {
	topology, err := loadTopology(cmd)
	if err != nil {
		return kafka.Endpoint{}, err
	}
	if !topology.Paired() {
		own := kafka.Endpoint{Name: topology.Group, Options: topology.KafkaOptions()}
		for _, b := range topology.Brokers() {
			own.Bootstrap = append(own.Bootstrap, b.Address)
		}
		return own, nil
	}
	origin, other, _, err := topology.Pair()
	if err != nil {
		return kafka.Endpoint{}, err
	}
	active, _, err := activeFirst(cmd.Context(), origin, other, topic)
	if err == nil {
		err = probe(cmd.Context(), active)
	}
	return active, err
}

// connect returns a client of the configured cluster, or an error if none of its brokers answers. The
// command's first argument, if any, is a topic.
func connect(cmd *cobra.Command, options ...kgo.Opt) (*kgo.Client, error) {
	cluster, err := configuredCluster(cmd, cmd.Flags().Arg(0))
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(append(options, cluster.Options...),
		kgo.SeedBrokers(cluster.Bootstrap...), kgo.ClientID("holdfast-"+cmd.Name()), kgo.MetadataMinAge(retryInterval),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryInterval }))...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), requestLimit)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("no broker in %s answers (%w); see `holdfast status`, or start them with `holdfast up`", configPath(cmd), err)
	}
	return client, nil
}

// administer runs a one-off exchange with the deployment.
func administer(cmd *cobra.Command, exchange func(context.Context, *kadm.Client) error) error {
	client, err := connect(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), requestLimit)
	defer cancel()
	return exchange(ctx, kadm.NewClient(client))
}

func findTopic(ctx context.Context, admin *kadm.Client, name string) (kadm.TopicDetail, error) {
	topics, err := admin.ListTopics(ctx, name)
	if err == nil {
		err = topics[name].Err
	}
	if err != nil {
		return kadm.TopicDetail{}, topicError("find", name, err, "")
	}
	return topics[name], nil
}

// requireTopic fails at once where a client would wait for the topic to appear.
func requireTopic(cmd *cobra.Command, name string) error {
	return administer(cmd, func(ctx context.Context, admin *kadm.Client) error {
		_, err := findTopic(ctx, admin, name)
		return err
	})
}

// topicError prefers the broker's message to the protocol's general one.
func topicError(verb, name string, err error, message string) error {
	var code *kerr.Error
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("there is no topic %q; see `holdfast topic list`, or make it with `holdfast topic create`", name)
	case message != "" && errors.As(err, &code):
		return fmt.Errorf("%s topic %q: %s (%s)", verb, name, message, code.Message)
	}
	return fmt.Errorf("%s topic %q: %w", verb, name, err)
}
