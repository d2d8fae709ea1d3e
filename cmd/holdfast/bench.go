package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/chaos"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/regions"
)

func benchCommand() *cobra.Command {
	cmd := family("bench", "Measure any Kafka-protocol cluster",
		benchmark("produce", "Measure the rate of producers, and the time to their acks", `  holdfast bench produce --bootstrap kafka:9092
  holdfast bench produce --producers 64 --wait --record-bytes 100`),
		benchmark("consume", "Measure the rate of consumers that catch up, or tail a topic", `  holdfast bench consume --backlog-mb 2000
  holdfast bench consume --topic orders --tail --groups 50`),
		benchmark("latency", "Measure the time to an ack, and to a waiting consumer, at a steady rate", `  holdfast bench latency --rate 5000`),
		benchmark("mirror [-- COMMAND]", "Measure how quickly a mirror copies a backlog: holdfast's, or the one that the command runs",
			`  holdfast bench mirror --from kafka-a:9092 --to kafka-b:9092

  # A command must be the mirror's own process, or exec it, and copy `+lab.BenchPrefix+`* under the same names.
  holdfast bench mirror --from kafka-a:9092 --to kafka-b:9092 -- connect-mirror-maker.sh mm2.properties`),
		benchmark("recovery -- COMMAND", "Run a command that causes a fault, and measure until every partition acks again",
			`  holdfast bench recovery --bootstrap kafka:9092 -- docker kill kafka-1`),
	)
	cmd.Long = `Put a load on any cluster that speaks Kafka's protocol, and measure it.

A benchmark makes a scratch topic, and deletes it afterwards. It takes all that the cluster will give, so keep it
away from one that others depend on. Progress goes to standard error. A record is timed from when it was due.`
	return cmd
}

func benchmark(use, short, example string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Example: example, Args: func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && (cmd.ArgsLenAtDash() != 0 || !strings.Contains(use, "COMMAND")) {
			return fmt.Errorf("%q is out of place; use it as: holdfast bench %s", args[0], use)
		}
		return nil
	}}
	c := chaos.DefaultBenchConfig(cmd.Name())
	output := addOutputFlag(cmd)
	settings := addBenchFlags(cmd, &c)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if c.Settings, err = parseSettings(*settings, nil); err != nil {
			return err
		}
		if c.Command = args; c.Wait && !cmd.Flags().Changed("linger") {
			c.Linger = 0
		}
		for _, name := range []string{"partitions", "replication-factor", "set", "backlog-mb"} {
			if c.Topic != "" && cmd.Flags().Changed(name) {
				return usagef("--%s is for a scratch topic; leave it out, or --topic", name)
			}
		}
		if err := c.Validate(); err != nil {
			return usageError{err}
		}
		aim := aimAtCluster
		if c.Name == "mirror" {
			aim = aimAtPair
		}
		if err := aim(cmd, &c); err != nil {
			return err
		}
		c.Progress, c.Notice = printBenchSecond, func(text string) { fmt.Fprintln(os.Stderr, text) }
		measure := chaos.Bench
		if c.Name == "mirror" && len(args) == 0 {
			measure = benchOwnMirror
		}
		result, err := measure(cmd.Context(), c)
		// One that could not tidy up has its figures all the same.
		if err != nil && result.Records == 0 {
			return err
		}
		return errors.Join(err, output.print(result, func(p *page) { benchPage(p, c.Name, result) }))
	}
	return cmd
}

func addBenchFlags(cmd *cobra.Command, c *chaos.BenchConfig) (settings *[]string) {
	f := cmd.Flags()
	if c.Name == "mirror" {
		f.String("from", "", "the source cluster's `hosts`, as host:port,host:port")
		f.String("to", "", "the target cluster's `hosts`")
		f.String("from-properties", "", "a Kafka client's properties `file`, with the credentials for --from")
		f.String("to-properties", "", "a Kafka client's properties `file`, with the credentials for --to")
	} else {
		f.String("bootstrap", "", "the cluster's `hosts`, as host:port,host:port (default those of the configuration)")
		f.String("properties", "", "a Kafka client's properties `file`, with the credentials for --bootstrap")
		f.StringVar(&c.Topic, "topic", "", either(c.Name == "consume", "read", "write to")+" the topic of this `name` in place of a scratch one")
		f.IntSliceVar(&c.Servers, "pid", nil, "measure the processor time and memory of these `processes` of this machine (default the brokers of holdfast up)")
		f.DurationVar(&c.Ramp, "ramp", c.Ramp, "how long the load runs first, unmeasured")
		f.DurationVar(&c.Duration, "duration", c.Duration, either(c.Name == "recovery", "how long to wait for every partition", "how long to measure"))
	}
	f.Int32VarP(&c.Partitions, "partitions", "p", c.Partitions, "the scratch topic's partitions")
	f.Int16VarP(&c.Replicas, "replication-factor", "r", c.Replicas, "its replicas; -1 takes the cluster's default")
	settings = f.StringArray("set", nil, "one of its settings, as `key=value`; may be repeated")
	f.DurationVar(&c.Retry, "retry", c.Retry, "the clients' backoff and least age of metadata; 0 leaves franz-go's")
	f.IntVar(&c.RecordBytes, "record-bytes", c.RecordBytes, "the size of a record's value")
	f.IntVar(&c.BatchBytes, "batch-bytes", c.BatchBytes, "the largest batch, before compression")
	f.StringVar(&c.Compression, "compression", c.Compression, "the `codec`: none, gzip, snappy, lz4 or zstd")

	if c.Name == "consume" || c.Name == "mirror" {
		f.IntVar(&c.BacklogMB, "backlog-mb", c.BacklogMB, "how much to write to the scratch topic first, before compression")
	} else {
		f.IntVar(&c.Producers, "producers", c.Producers, "how many clients produce, each with its own connections")
		f.IntVar(&c.Rate, "rate", c.Rate, "the records a second of all producers; 0 is as many as the cluster takes")
		f.BoolVar(&c.Wait, "wait", false, "have each producer wait for a record's ack before the next, with no linger")
		if c.Name != "recovery" {
			f.BoolVar(&c.Spread, "spread", c.Spread, "give each record to the next partition, not a batch's worth to each")
		}
		f.DurationVar(&c.Linger, "linger", c.Linger, "how long a batch may wait to fill")
		f.IntVar(&c.BufferMB, "buffer-mb", c.BufferMB, "how much one producer may have unacknowledged")
	}
	if c.Name == "consume" {
		f.IntVar(&c.Groups, "groups", 0, "how many groups each read it all (default one consumer, in no group)")
		f.BoolVar(&c.Tail, "tail", false, "wait for new records, in place of reading from the start over and over")
	}
	return settings
}

func aimAtCluster(cmd *cobra.Command, c *chaos.BenchConfig) (err error) {
	bootstrap, properties := cmd.Flag("bootstrap"), cmd.Flag("properties")
	switch {
	case bootstrap.Changed && cmd.Flag("config").Changed:
		return usagef("--bootstrap and --config each name a cluster; give one or the other")
	case bootstrap.Changed:
		if c.Cluster, err = regions.Reach(bootstrap.Value.String(), properties.Value.String()); err != nil {
			return usageError{err}
		}
	case properties.Changed:
		return usagef("--properties goes with --bootstrap; a configuration has its own credentials")
	default:
		if c.Cluster, err = configuredCluster(cmd, c.Topic); err == nil && len(c.Servers) == 0 && filepath.Base(configPath(cmd)) == lab.ConfigFile {
			c.Servers, err = chaos.Brokers(filepath.Dir(configPath(cmd)))
		}
		if err != nil {
			return err
		}
	}
	return probe(cmd.Context(), c.Cluster)
}
