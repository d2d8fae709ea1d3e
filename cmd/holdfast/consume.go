package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
)

// maxPollRecords bounds what is printed at a time.
const maxPollRecords = 1000

type consumer struct {
	group     string
	count     int
	separator string
	output    *format
}

func consumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one a line",
		Long: `Print a topic's records, one a line, until Ctrl-C or --max.

It prints a transaction's records once that has committed, and waits for one that is open.
With -o json, each line is an object. A key or value that is not UTF-8 is in key_base64 or value_base64.
With --group, it resumes from the group's offsets, and commits only what it has printed.`,
		Example: "  holdfast consume greetings --from-beginning --max 1",
		Args:    oneArgument("topic name"),
	}
	c := consumer{output: addOutputFlag(cmd)}
	flags := cmd.Flags()
	flags.StringVarP(&c.group, "group", "g", "", "consume as a member of the group with this `id`")
	fromBeginning := flags.Bool("from-beginning", false, "start at the oldest record, not the next one, where there is no committed offset")
	uncommitted := flags.Bool("uncommitted", false, "print the records of open and aborted transactions too")
	flags.IntVarP(&c.count, "max", "n", 0, "stop after this many records; 0 never stops")
	flags.StringVarP(&c.separator, "key-separator", "K", "", "print each key and this `text` before its value")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if c.count < 0 {
			return usagef("--max cannot be negative")
		}
		if err := requireTopic(cmd, args[0]); err != nil {
			return err
		}
		start := kgo.NewOffset().AtEnd()
		if *fromBeginning {
			start = kgo.NewOffset().AtStart()
		}
		options := []kgo.Opt{kgo.ConsumeTopics(args[0]), kgo.ConsumeStartOffset(start)}
		// If retention has deleted the next record, the oldest that is left follows.
		options = append(options, kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
		if !*uncommitted {
			options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		}
		if c.group != "" {
			options = append(options, kgo.ConsumerGroup(c.group), kgo.AutoCommitMarks())
		}
		client, err := connect(cmd, options...)
		if err != nil {
			return err
		}
		defer client.Close()
		return errors.Join(c.print(cmd.Context(), client, os.Stdout), c.commit(cmd.Context(), client))
	}
	return cmd
}

func (c *consumer) print(ctx context.Context, client *kgo.Client, out io.Writer) error {
	for printed := 0; c.count == 0 || printed < c.count; {
		want := maxPollRecords
		if c.count > 0 {
			want = min(want, c.count-printed)
		}
		fetches := client.PollRecords(ctx, want)
		if ctx.Err() != nil {
			return nil
		}
		records := fetches.Records()
		var text []byte
		for _, r := range records {
			line, err := c.line(r)
			if err != nil {
				return err
			}
			text = append(append(text, line...), '\n')
		}
		if _, err := out.Write(text); err != nil {
			return err
		}
		client.MarkCommitRecords(records...)
		printed += len(records)
		if err := fetchError(fetches); err != nil {
			return err
		}
	}
	return nil
}

// fetchError returns the first error that the client does not recover from, and warns of the others.
func fetchError(fetches kgo.Fetches) error {
	for _, f := range fetches.Errors() {
		if !errors.As(f.Err, new(*kgo.ErrDataLoss)) && !errors.As(f.Err, new(*kgo.ErrGroupSession)) {
			return topicError("consume", f.Topic, f.Err, "")
		}
		fmt.Fprintln(os.Stderr, "warning:", f.Err)
	}
	return nil
}

func (c *consumer) commit(ctx context.Context, client *kgo.Client) error {
	if c.group == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	if err := client.CommitMarkedOffsets(ctx); err != nil {
		return fmt.Errorf("commit for group %q: %w; its next member may be given some records again", c.group, err)
	}
	return nil
}

type recordJSON struct {
	Topic       string  `json:"topic"`
	Partition   int32   `json:"partition"`
	Offset      int64   `json:"offset"`
	Timestamp   int64   `json:"timestamp_ms"`
	Key         *string `json:"key"`
	Value       *string `json:"value"`
	KeyBase64   []byte  `json:"key_base64,omitempty"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

func (c *consumer) line(r *kgo.Record) ([]byte, error) {
	switch {
	case *c.output == formatJSON:
		j := recordJSON{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli()}
		j.Key, j.KeyBase64 = textOrBytes(r.Key)
		j.Value, j.ValueBase64 = textOrBytes(r.Value)
		return json.Marshal(j)
	case c.separator != "":
		return fmt.Appendf(nil, "%s%s%s", r.Key, c.separator, r.Value), nil
	}
	return r.Value, nil
}

func textOrBytes(b []byte) (*string, []byte) {
	if b == nil || !utf8.Valid(b) {
		return nil, b
	}
	return new(string(b)), nil
}
