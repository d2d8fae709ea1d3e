package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/regions"
)

// pairFlag marks the flags that describe a pair, since a command may have its own of the same name.
const pairFlag = "pair"

// withPairFlags are the commands that take --from and --to in place of a file, as do their subcommands.
var withPairFlags = []string{"mirror", "status", "verify", "lag", "offsets", "history", "pause", "resume", "salvage", "topic", "produce", "consume"}

func addPairFlags(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		if !slices.Contains(withPairFlags, cmd.Name()) {
			continue
		}
		for _, sub := range cmd.Commands() {
			addPairFlagsTo(sub)
		}
		if cmd.Name() == "mirror" || !cmd.HasSubCommands() {
			addPairFlagsTo(cmd)
		}
	}
}

// addPairFlagsTo lists the flags only in the help of mirror, to which the other commands' help points.
func addPairFlagsTo(cmd *cobra.Command) {
	hidden := cmd.Name() != "mirror"
	if hidden {
		cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\n\nTo name two Apache Kafka clusters without a file, give --from and --to, with the\nproperties, patterns and prefix that `holdfast mirror --help` describes."
	}
	flags := pflag.NewFlagSet(pairFlag, pflag.ContinueOnError)
	flags.String("from", "", "the source Kafka cluster's `hosts`, as host:port,host:port")
	flags.String("to", "", "the target Kafka cluster's `hosts`")
	flags.String("from-properties", "", "a Kafka client's properties `file`, with the credentials for --from")
	flags.String("to-properties", "", "a Kafka client's properties `file`, with the credentials for --to")
	flags.StringArray("topics", nil, "only the topics whose whole names match this `regex` (default all); may be repeated")
	flags.StringArray("exclude-topics", nil, "leave out the topics that match this `regex`")
	flags.StringArray("groups", nil, "only the groups whose whole names match this `regex` (default all); may be repeated")
	flags.StringArray("exclude-groups", nil, "leave out the groups that match this `regex`")
	flags.StringArray("exclude-configs", nil, "leave out the topic settings that match this `regex`")
	flags.String("prefix", "", "put this `text` before each topic's name in the target")
	flags.Bool("no-acls", false, "do not copy ACLs")
	flags.VisitAll(func(f *pflag.Flag) {
		f.Annotations, f.Hidden = map[string][]string{pairFlag: nil}, hidden
	})
	cmd.Flags().AddFlagSet(flags)
}

// needsFile explains why a command whose --to names a region lacks --from.
func needsFile(cmd *cobra.Command, err error) error {
	if unknown, is := errors.AsType[*pflag.NotExistError](err); is && unknown.GetSpecifiedName() == "from" {
		return fmt.Errorf("`%s` takes no --from: name the clusters in a file (see docs/apache-kafka.md), and give --config FILE --to REGION", cmd.CommandPath())
	}
	return err
}

// pairFlags reads the flags that describe a pair, and reports whether any is given.
func pairFlags(cmd *cobra.Command) (flags scope.Flags, given bool) {
	texts := map[string]*string{
		"from": &flags.From, "to": &flags.To, "from-properties": &flags.FromProperties, "to-properties": &flags.ToProperties, "prefix": &flags.Prefix,
	}
	lists := map[string]*[]string{
		"topics": &flags.Topics, "exclude-topics": &flags.ExcludeTopics, "groups": &flags.Groups, "exclude-groups": &flags.ExcludeGroups,
		"exclude-configs": &flags.ExcludeConfigs,
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if _, ours := f.Annotations[pairFlag]; !ours {
			return
		}
		given = true
		if list, is := f.Value.(pflag.SliceValue); is {
			*lists[f.Name] = list.GetSlice()
		} else if at := texts[f.Name]; at != nil {
			*at = f.Value.String()
		} else {
			flags.NoACLs = f.Value.String() == "true"
		}
	})
	return flags, given
}

func flagTopology(cmd *cobra.Command, flags scope.Flags) (*regions.Topology, error) {
	switch {
	case cmd.Flag("config").Changed:
		return nil, usagef("--config and the flags that go with --from and --to each describe the clusters; give one or the other")
	case flags.From == "" || flags.To == "":
		return nil, usagef("name both clusters, as in --from kafka-a:9092 --to kafka-b:9092")
	}
	for name, path := range map[string]string{"from-properties": flags.FromProperties, "to-properties": flags.ToProperties} {
		if path == "" && cmd.Flags().Changed(name) {
			return nil, usagef("--%s is empty; name a file, or leave it out", name)
		}
	}
	topology, err := regions.ParseFlags(flags)
	if err != nil {
		return nil, usageError{err}
	}
	return topology, nil
}

// paired reports whether the command is to work on a pair. A file that cannot be read is none, and
// the command says why when it loads that.
func paired(cmd *cobra.Command) bool {
	if _, given := pairFlags(cmd); given {
		return true
	}
	topology, err := loadTopology(cmd)
	return err == nil && topology.Paired()
}

// withPair gives work both clusters, with the first of the configuration as Source, whichever is active.
// One of them may be down. Their ledgers are not yet synced.
func withPair(cmd *cobra.Command, work func(ledger.Pair, scope.Scope) error) error {
	topology, err := loadTopology(cmd)
	if err != nil {
		return err
	}
	origin, other, s, err := topology.Pair()
	if err != nil {
		return err
	}
	pair, err := ledger.Connect(cmd.Context(), origin, other)
	if err != nil {
		return cmp.Or(probe(cmd.Context(), origin, other), err)
	}
	defer pair.Close()
	return work(pair, s)
}
