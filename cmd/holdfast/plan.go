package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/sizing"
)

// capacity is a flag of plan that says what one broker, worker or partition can do.
type capacity struct {
	flag   string
	kind   dimension
	value  *float64
	source string
	usage  string
}

func planCommand() *cobra.Command {
	load, figures := sizing.Load{Peak: 1, Compression: 1}, sizing.Defaults
	cmd := &cobra.Command{
		Use:   "plan --rate N --size BYTES --retention TIME",
		Short: "Size the brokers, disks, WAN and partitions for a load",
		Long: `Size a cluster group for a load. It is arithmetic on figures for one broker, which it prints, and needs no deployment.
The measured ones are from a small machine: replace them with what holdfast bench finds on yours.
It exits with 1 if the load passes a limit of one cluster group.`,
		Example: `  holdfast plan --rate 700k --size 100B --retention 7d
  holdfast plan --rate 100G/day --peak 2 --size 1KB --retention 7d --local-retention 6h --broker-disk 4TB`,
		Args: noArguments,
	}
	output, flags := addOutputFlag(cmd), cmd.Flags()
	flags.SortFlags = false
	flags.Var(quantity{aMessageRate, &load.Rate}, "rate", "messages a second on average, such as 700k, or 100G/day")
	flags.Var(quantity{aSize, &load.Size}, "size", "a message's key, value and headers, before compression")
	flags.Var(quantity{aSpan, &load.Retention}, "retention", "how long messages are kept, such as 7d")
	flags.Var(quantity{aSpan, &load.LocalRetention}, "local-retention", "use tiered storage, and keep this much on the brokers")
	flags.Var(quantity{aNumber, &load.Peak}, "peak", "how many times the average the busiest rate is")
	flags.Var(quantity{aNumber, &load.Compression}, "compression", "how many times smaller the producers' codec makes the batches")
	flags.IntVar(&load.Replicas, "replicas", 3, "replicas in each region")
	flags.IntVar(&load.Standbys, "standbys", 1, "regions that stand by")
	flags.IntVar(&load.Readers, "readers", 1, "how many times each message is consumed")
	flags.IntVar(&load.Partitions, "partitions", 0, "at least this many partitions, over all topics")
	each := []capacity{
		{"broker-write", aByteRate, &figures.BrokerWrite, "measured", "what a broker's replicas take a second, before compression"},
		{"broker-messages", aMessageRate, &figures.BrokerMessages, "measured", "the same, in small messages"},
		{"broker-read", aByteRate, &figures.BrokerRead, "measured", "what a broker sends a second, if it takes nothing"},
		{"broker-network", aByteRate, &figures.BrokerNetwork, "assumed", "a broker's network, each way"},
		{"broker-disk", aSize, &figures.BrokerDisk, "assumed", "a broker's disk, of which 80% is filled"},
		{"broker-replicas", aNumber, &figures.BrokerReplicas, "assumed", "the replicas that a broker holds"},
		{"worker-rate", aByteRate, &figures.Worker, "measured", "what a mirror worker carries a second"},
		{"partition-rate", aByteRate, &figures.Partition, "assumed", "what one partition's consumer takes a second"},
		{"utilization", aShare, &figures.Utilization, "assumed", "how much of a broker, a worker or the WAN the peak may take"},
	}
	for _, f := range each {
		flags.Var(quantity{f.kind, f.value}, f.flag, f.usage)
	}

	cmd.RunE = func(*cobra.Command, []string) error {
		if err := checkLoad(load, figures); err != nil {
			return usageError{err}
		}
		plan := sizing.Size(load, figures)
		err := output.print(plan, func(p *page) {
			planPage(p, plan)
			p.line("\nFrom these figures:")
			for _, f := range each {
				p.line("  --%s %v\t%s\t%s", f.flag, quantity{f.kind, f.value}, either(flags.Changed(f.flag), "given", f.source), f.usage)
			}
		})
		for _, l := range plan.Passed() {
			err = errors.Join(err, fmt.Errorf("this needs %s %s, and the limit is %s; spread the topics over several cluster groups, or give the figures of larger machines",
				roughly(l.Used), l.Name, roughly(l.Most)))
		}
		return err
	}
	return cmd
}

func checkLoad(l sizing.Load, f sizing.Figures) error {
	const mostSize, mostReplicas, mostStandbys = 16 << 20, 9, 2
	switch {
	case l.Rate == 0 || l.Size == 0 || l.Retention == 0:
		return errors.New("give --rate, --size and --retention, as in `holdfast plan --rate 700k --size 100B --retention 7d`")
	case l.LocalRetention > l.Retention:
		return errors.New("--local-retention is longer than --retention; shorten it, or leave it out for no tiered storage")
	case l.Peak < 1:
		return errors.New("--peak is a multiple of the average; use 1 or more")
	case l.Compression < 1:
		return errors.New("--compression is how many times smaller a batch becomes; use 1 or more, such as 4 for a quarter")
	case l.Size/l.Compression > mostSize:
		return errors.New("--size is over the largest batch, which is 16MiB; give one message's size")
	case l.Replicas < 1 || l.Replicas > mostReplicas:
		return fmt.Errorf("--replicas is out of range; use 1 to %d", mostReplicas)
	case l.Standbys < 0 || l.Standbys > mostStandbys:
		return fmt.Errorf("--standbys is out of range; use 0 to %d", mostStandbys)
	case l.Readers < 0 || l.Partitions < 0 || l.Readers > math.MaxInt32:
		return errors.New("--readers or --partitions is out of range; use a count from 0 up")
	case f.Utilization > 1:
		return errors.New("--utilization is over 100%; write it as 60% or 0.6")
	}
	return nil
}

func planPage(p *page, plan sizing.Plan) {
	const day = 24 * 60 * 60
	l := plan.Load
	p.line("Load\t%s messages a second, and %s a day: %s a second, and %s a day, as stored", roughly(l.Rate), roughly(l.Rate*day), scaled(plan.Stored, "B"), scaled(plan.Stored*day, "B"))
	var needs []string
	for _, n := range plan.Needs {
		needs = append(needs, fmt.Sprintf("%s %.1f", n.Resource, n.Brokers))
	}
	p.line("Brokers\t%s %s, bound by %s (%s), with one to spare", grouped(int64(plan.Brokers)),
		either(l.Standbys > 0, fmt.Sprintf("in each of %d regions", 1+l.Standbys), "in one region"), plan.BoundBy, strings.Join(needs, ", "))
	p.line("Disks\t%s used of %s on each broker", scaled(plan.DiskUsed, "B"), scaled(plan.Figures.BrokerDisk, "B"))
	if plan.ObjectStore > 0 {
		p.line("Object store\t%s in each region", scaled(plan.ObjectStore, "B"))
	}
	p.line("Partitions\tat least %s", grouped(int64(plan.Partitions)))
	if l.Standbys > 0 {
		p.line("Mirror workers\t%s in each region, with one to spare", grouped(int64(plan.Workers)))
		p.line("WAN\t%s to each standby, which %s", scaled(plan.WAN, "bit/s"), known(plan.CatchUp, "leaves no room to catch up after an outage", func(seconds float64) string {
			return "makes up for an hour's outage in " + counted(int64(math.Ceil(seconds/60-1e-9)), "minute")
		}))
	}
	for i, limit := range plan.Limits {
		p.line("%s\t%s of %s %s", either(i == 0, "Limits", ""), roughly(limit.Used), roughly(limit.Most), limit.Name)
	}
}

// roughly is a count of any size.
func roughly(n float64) string {
	if n < 10 && n != math.Trunc(n) || n >= 1e18 {
		return strconv.FormatFloat(n, 'g', 2, 64)
	}
	return grouped(int64(math.Round(n)))
}

// scaled is byteSize for any unit, and for amounts that no int64 holds.
func scaled(n float64, unit string) string {
	prefixes := []string{"", "k", "M", "G", "T", "P", "E"}
	for n >= 999.5 && len(prefixes) > 1 {
		n, prefixes = n/1000, prefixes[1:]
	}
	return strconv.FormatFloat(n, 'g', 3, 64) + " " + prefixes[0] + unit
}
