package adopt

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
)

// MirrorMaker 2 knows a flow by the alias of its source. In the flow's target, it has the group ALIAS-mm2,
// notes in mm2-status.ALIAS.internal which topics it writes, and sends heartbeats and checkpoints. Inside
// a Connect cluster it has only the last two, for the names of the others are then anyone's choice.

// ErrRunning refuses to share topics with MirrorMaker 2.
var ErrRunning = errors.New("MirrorMaker 2 still runs")

const (
	heartbeats        = "heartbeats"
	checkpointsSuffix = ".checkpoints.internal"
	remedy            = "stop it, and try again"
)

func isHeartbeats(topic string) bool {
	return topic == heartbeats || strings.HasSuffix(topic, "."+heartbeats)
}

// RefuseRunning fails if a live MirrorMaker 2 is known to write a topic that the pair would copy. It takes a
// few requests, and passes where it cannot tell: the lanes then find its records foreign.
func RefuseRunning(ctx context.Context, pair ledger.Pair, reign ledger.Reign, s scope.Scope) error {
	aliases, _ := liveAliases(ctx, pair.Target.Cluster)
	if len(aliases) == 0 {
		return nil
	}
	reign = orFounding(reign, pair, s.Names)
	source, _ := pair.Source.WholeLayout(ctx)
	for _, alias := range aliases {
		written, _ := writtenBy(ctx, pair.Target.Cluster, alias)
		for _, topic := range written {
			across, named := reign.Across(pair.Target.Self, topic)
			if _, exists := source.Topics[across]; exists && named && !isHeartbeats(topic) && copies(pair, reign, s, across) {
				return fmt.Errorf("%w, in the group %s-mm2 of %s, and writes topic %s; exclude its topics, or stop it and see holdfast mirror adopt --help",
					ErrRunning, alias, pair.Target.Name, topic)
			}
		}
	}
	return nil
}

// liveAliases has the flows whose workers are in their group.
func liveAliases(ctx context.Context, c *kafka.Cluster) (aliases []string, err error) {
	groups, err := c.Admin.ListGroups(ctx)
	for _, g := range groups.Sorted() {
		// Brokers have told the state since Kafka 2.6.
		if alias, named := strings.CutSuffix(g.Group, "-mm2"); named && g.ProtocolType == "connect" && g.State != "Empty" && g.State != "Dead" {
			aliases = append(aliases, alias)
		}
	}
	return aliases, err
}

// writtenBy has the topics that a flow says it has written, or none if it does not say.
func writtenBy(ctx context.Context, c *kafka.Cluster, alias string) ([]string, error) {
	name := "mm2-status." + alias + ".internal"
	layout, err := c.Layout(ctx, name)
	if err != nil {
		return nil, err
	}
	keys := map[string]bool{}
	for index := range int32(len(layout.Topics[name].Leaders)) {
		if err := read(ctx, c, kafka.Partition{Topic: name, Index: index}, 0, func(r batch.Record) { keys[string(r.Key)] = r.Value != nil }); err != nil {
			return nil, err
		}
	}
	var topics []string
	for key, live := range keys {
		if rest, ofTopic := strings.CutPrefix(key, "status-topic-"); ofTopic && live {
			topic, _, _ := strings.Cut(rest, ":connector-")
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics, nil
}

// read calls each for the records from an offset on, committed or not.
func read(ctx context.Context, c *kafka.Cluster, p kafka.Partition, from stream.Offset, each func(batch.Record)) error {
	start, startErr := c.Offset(ctx, kafka.Start, p)
	end, endErr := c.Offset(ctx, kafka.End, p)
	if err := cmp.Or(startErr, endErr); err != nil {
		return fmt.Errorf("read %s of %s: %w", p, c.Name, err)
	}
	return c.Scan(ctx, kafka.End, p, max(from, start), end, func(b kafka.Batch) error {
		if !b.Shown() {
			return nil
		}
		return batch.Records(b.Bytes, func(r batch.Record) error { each(r); return nil })
	})
}

// watch looks for signs of MirrorMaker 2 in a target, from when it is made.
type watch struct {
	cluster *kafka.Cluster
	// topics are those being taken over.
	topics map[string]bool
	// ends has where each partition ended that is to be adopted, or has heartbeats or checkpoints.
	ends map[kafka.Partition]stream.Offset
}

func newWatch(ctx context.Context, c *kafka.Cluster, layout kafka.Layout, partitions []*Partition) (*watch, error) {
	w := &watch{cluster: c, topics: map[string]bool{}, ends: map[kafka.Partition]stream.Offset{}}
	for _, p := range partitions {
		if isHeartbeats(p.Topic) {
			continue
		}
		if w.topics[p.TargetTopic] = true; p.Action == Adopt {
			w.ends[p.target()] = p.head.Done.Target
		}
	}
	var signs []kafka.Partition
	for name, t := range layout.Topics {
		for index := range int32(len(t.Leaders)) {
			if name == heartbeats || strings.HasSuffix(name, checkpointsSuffix) {
				signs = append(signs, kafka.Partition{Topic: name, Index: index})
			}
		}
	}
	for p, end := range c.Offsets(ctx, kafka.End, signs...) {
		if w.ends[p] = end.Offset; end.Err != nil {
			return nil, fmt.Errorf("ask %s where %s ends: %w", c.Name, p, end.Err)
		}
	}
	return w, nil
}

// check fails if the partitions have new records, or a flow lives that is not known to write other topics.
func (w *watch) check(ctx context.Context) error {
	aliases, err := liveAliases(ctx, w.cluster)
	if err != nil {
		return fmt.Errorf("list the groups of %s, to see whether MirrorMaker 2 runs: %w", w.cluster.Name, err)
	}
	signs := map[string]string{}
	for _, alias := range aliases {
		signs[alias] = fmt.Sprintf("its group %s-mm2 has members, as it does for 10 s after a kill", alias)
	}
	partitions := slices.SortedFunc(maps.Keys(w.ends), kafka.Partition.Compare)
	ends := w.cluster.Offsets(ctx, kafka.End, partitions...)
	for _, p := range partitions {
		if end := ends[p]; end.Err != nil {
			return fmt.Errorf("ask %s where %s ends: %w", w.cluster.Name, p, end.Err)
		} else if end.Offset == w.ends[p] {
			continue
		}
		grown := false
		err := read(ctx, w.cluster, p, w.ends[p], func(r batch.Record) {
			alias, checkpoint := strings.CutSuffix(p.Topic, checkpointsSuffix)
			switch {
			case w.topics[p.Topic]:
				grown = true
			case checkpoint:
				signs[alias] = cmp.Or(signs[alias], "it writes to "+p.Topic)
			default:
				alias = heartbeatAlias(r.Key)
				signs[alias] = cmp.Or(signs[alias], fmt.Sprintf("it sends heartbeats from %q", alias))
			}
		})
		if grown {
			return fmt.Errorf("%w, or something else writes: %s of %s has new records from offset %d; %s", ErrRunning, p, w.cluster.Name, w.ends[p], remedy)
		}
		// Without the right to read them, that these topics grow must do.
		if errors.Is(err, kerr.TopicAuthorizationFailed) && !w.topics[p.Topic] {
			return fmt.Errorf("%w: %s of %s grows; %s", ErrRunning, p.Topic, w.cluster.Name, remedy)
		} else if err != nil {
			return err
		}
	}
	for _, alias := range slices.Sorted(maps.Keys(signs)) {
		// A flow that cannot show that it writes other topics is taken to write ours.
		written, _ := writtenBy(ctx, w.cluster, alias)
		if len(written) == 0 || slices.ContainsFunc(written, func(topic string) bool { return w.topics[topic] }) {
			return fmt.Errorf("%w towards %s: %s; %s", ErrRunning, w.cluster.Name, signs[alias], remedy)
		}
	}
	return nil
}

// heartbeatAlias reads a heartbeat's key, which begins with the source's alias, after two bytes of length.
func heartbeatAlias(key []byte) string {
	if len(key) < 2 {
		return ""
	}
	return string(key[2:min(len(key), 2+int(binary.BigEndian.Uint16(key)))])
}
