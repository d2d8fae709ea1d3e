package main

import (
	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/mirror"
)

func offsetsCommand() *cobra.Command {
	return family("offsets", "Translate an offset across promotions, or reset a group's offsets",
		translateCommand(), resetCommand())
}

func translateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "translate --topic TOPIC --partition N --offset N",
		Short: "Say where a consumer's position is in the present term",
		Long: `Say where a consumer's position is in the present term. One in a gap that a promotion left becomes
the gap's end, and any other stays as it is. Offsets that are committed to Holdfast need no translating.

With Apache Kafka, say where a position in one cluster is in the other. Either may be down.`,
		Args: noArguments,
	}
	output := addOutputFlag(cmd)
	var position mirror.Position
	cmd.Flags().StringVar(&position.Topic, "topic", "", "the topic's `name`")
	cmd.Flags().Int32VarP(&position.Partition, "partition", "p", 0, "the partition's `number`")
	cmd.Flags().Int64Var(&position.Offset, "offset", 0, "the `offset` that the consumer would read next")
	cmd.Flags().String("region", "", "with Apache Kafka: the `region` that has this topic and offset (default the first)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if position.Topic == "" || !cmd.Flag("partition").Changed || !cmd.Flag("offset").Changed {
			return usagef("give --topic, --partition and --offset")
		}
		if position.Partition < 0 || position.Offset < 0 {
			return usagef("--partition and --offset cannot be negative")
		}
		if paired(cmd) {
			return pairTranslate(cmd, output, position)
		}
		client, err := openRegionless(cmd)
		if err != nil {
			return err
		}
		defer client.Close()
		t, err := client.Translate(cmd.Context(), position)
		if err != nil {
			return err
		}
		return output.print(t, func(p *page) { translationPage(p, t) })
	}
	return cmd
}

func translationPage(p *page, t mirror.Translation) {
	if t.Gap == nil {
		p.line("Offset %d of %s/%d is in no gap, so it stays %d in term %d.", t.Offset, t.Topic, t.Partition, t.Translated, t.Term)
		return
	}
	p.line("Offset %d of %s/%d becomes %d in term %d.", t.Offset, t.Topic, t.Partition, t.Translated, t.Term)
	p.line("It is in the gap that term %d began with, from %d up to %d.", t.Gap.Term, t.Gap.From, t.Gap.To)
	switch where := t.Stranded; {
	case where == nil:
		p.line("No stranded record is known to have had it. One is found only once its region is back.")
	case where.Resent:
		p.line("Its record was stranded, and its producer sent it again, after the gap.")
	case where.LeftOut:
		p.line("It was stranded, and has no copy: it held no committed record, or one that was sent again; see holdfast salvage show %s.", t.Topic)
	case where.Topic == "":
		p.line("Its record was stranded, and has no copy (its state is %s); see holdfast salvage list.", where.State)
	case where.Exact:
		p.line("Its record was stranded, and is now at offset %d of %s/%d.", where.Offset, where.Topic, t.Partition)
	default:
		p.line("Its record was stranded. Look for its origin headers from offset %d of %s/%d.", where.Offset, where.Topic, t.Partition)
	}
}
