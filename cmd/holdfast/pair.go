package main

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/regions"
)

// pairFlag marks the flags that describe a pair, since a command may have its own of the same name.
const pairFlag = "pair"

// withoutPairFlags are the commands that cannot work on two Kafka clusters.
var withoutPairFlags = []string{"up", "down", "drill", "bench", "plan", "runbook", "recover", "rebalance", "standby", "import", "broker", "controller", "etcd", "wan"}

// addPairFlags lets the commands take --from and --to in place of a file, unless they have their own.
func addPairFlags(cmd *cobra.Command) {
	if slices.Contains(withoutPairFlags, cmd.Name()) {
		return
	}
	for _, sub := range cmd.Commands() {
		addPairFlags(sub)
	}
	if !cmd.Runnable() || cmd.Flags().Lookup("from") != nil || cmd.Flags().Lookup("to") != nil {
		return
	}
	flags := pflag.NewFlagSet(pairFlag, pflag.ContinueOnError)
	flags.String("from", "", "in place of a file: the source Kafka cluster's `hosts`, as host:port,host:port")
	flags.String("to", "", "in place of a file: the target Kafka cluster's `hosts`")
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
		f.Annotations = map[string][]string{pairFlag: nil}
		// The other commands' help has only what says where the clusters are.
		f.Hidden = cmd.Name() != "mirror" && !slices.Contains([]string{"from", "to", "from-properties", "to-properties"}, f.Name)
	})
	cmd.Flags().AddFlagSet(flags)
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
