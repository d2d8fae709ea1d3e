package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func topicCommand() *cobra.Command {
	return family("topic", "Create, list, describe, alter, grow and delete topics",
		topicCreateCommand(), topicListCommand(), topicDescribeCommand(), topicAlterCommand(), topicGrowCommand(), topicElectCommand(), topicDeleteCommand())
}

type topicSummary struct {
	Name              string `json:"name"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`
}

func summarizeTopic(t kadm.TopicDetail) topicSummary {
	return topicSummary{Name: t.Topic, Partitions: len(t.Partitions), ReplicationFactor: t.Partitions.NumReplicas()}
}

func topicCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create TOPIC", Short: "Create a topic in every region", Args: oneArgument("topic name")}
	output := addOutputFlag(cmd)
	partitions := cmd.Flags().Int32P("partitions", "p", -1, "the number of partitions; -1 takes the configuration's")
	replicas := cmd.Flags().Int16P("replication-factor", "r", -1, "the replicas in each region; -1 takes the configuration's")
	settings := cmd.Flags().StringArray("set", nil, "a topic setting as `key=value`, such as holdfast.protection=async; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *partitions < 1 && *partitions != -1 || *replicas < 1 && *replicas != -1 {
			return usagef("--partitions and --replication-factor must be at least 1")
		}
		configs, err := parseSettings(*settings, nil)
		if err != nil {
			return err
		}
		return administer(cmd, func(ctx context.Context, admin *kadm.Client) error {
			created, err := admin.CreateTopic(ctx, *partitions, *replicas, configs, args[0])
			if err != nil {
				return topicError("create", args[0], err, created.ErrMessage)
			}
			t := topicSummary{Name: args[0], Partitions: int(created.NumPartitions), ReplicationFactor: int(created.ReplicationFactor)}
			return output.print(t, func(p *page) {
				p.line("Created topic %s (partitions: %d, replicas in each region: %d).", t.Name, t.Partitions, t.ReplicationFactor)
			})
		})
	}
	return cmd
}

func topicListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the topics", Args: noArguments}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return administer(cmd, func(ctx context.Context, admin *kadm.Client) error {
			details, err := admin.ListTopics(ctx)
			if err != nil {
				return fmt.Errorf("list the topics: %w", err)
			}
			topics := []topicSummary{}
			for _, t := range details.Sorted() {
				topics = append(topics, summarizeTopic(t))
			}
			return output.print(topics, func(p *page) {
				p.line("TOPIC\tPARTITIONS\tREPLICAS")
				for _, t := range topics {
					p.line("%s\t%d\t%d", t.Name, t.Partitions, t.ReplicationFactor)
				}
			})
		})
	}
	return cmd
}

type topicDescription struct {
	Name       string                 `json:"name"`
	ID         string                 `json:"id"`
	Partitions []partitionDescription `json:"partitions"`
	Settings   []topicSetting         `json:"settings"`
}

// partitionDescription has -1 for a leader or an offset that there is none of at the moment.
type partitionDescription struct {
	Partition int32   `json:"partition"`
	Leader    int32   `json:"leader"`
	Epoch     int32   `json:"leader_epoch"`
	Replicas  []int32 `json:"replicas"`
	ISR       []int32 `json:"isr"`
	Start     int64   `json:"start_offset"`
	End       int64   `json:"end_offset"`
}

func topicDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "describe TOPIC", Short: "Show a topic's settings, and its partitions in the active region", Args: oneArgument("topic name")}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return administer(cmd, func(ctx context.Context, admin *kadm.Client) error {
			t, err := describeTopic(ctx, admin, args[0])
			if err != nil {
				return err
			}
			return output.print(t, func(p *page) {
				p.line("Topic %s (id %s)\n\nPARTITION\tLEADER\tEPOCH\tREPLICAS\tISR\tSTART\tEND", t.Name, t.ID)
				for _, d := range t.Partitions {
					p.line("%d\t%s\t%d\t%v\t%v\t%s\t%s", d.Partition, orDash(int64(d.Leader)), d.Epoch, d.Replicas, d.ISR, orDash(d.Start), orDash(d.End))
				}
				settingsPage(p, t.Settings)
			})
		})
	}
	return cmd
}

func describeTopic(ctx context.Context, admin *kadm.Client, name string) (topicDescription, error) {
	detail, err := findTopic(ctx, admin, name)
	if err != nil {
		return topicDescription{}, err
	}
	settings, err := describeSettings(ctx, admin, name)
	if err != nil {
		return topicDescription{}, err
	}
	// A partition with no leader has no offsets to give, which must not hide the others.
	starts, _ := admin.ListStartOffsets(ctx, name)
	ends, _ := admin.ListEndOffsets(ctx, name)
	offset := func(listed kadm.ListedOffsets, partition int32) int64 {
		if o, ok := listed.Lookup(name, partition); ok && o.Err == nil {
			return o.Offset
		}
		return -1
	}
	t := topicDescription{Name: name, ID: detail.ID.String(), Settings: settings}
	for _, p := range detail.Partitions.Sorted() {
		t.Partitions = append(t.Partitions, partitionDescription{
			Partition: p.Partition, Leader: p.Leader, Epoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
			Start: offset(starts, p.Partition), End: offset(ends, p.Partition),
		})
	}
	return t, nil
}

func orDash(n int64) string { return either(n < 0, "-", fmt.Sprint(n)) }
