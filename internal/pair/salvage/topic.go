package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/settings"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

// defaultMessageBytes is Kafka's max.message.bytes.
const defaultMessageBytes = 1<<20 + 12

// limits are the settings of a topic that salvage goes by.
type limits struct {
	compacted    bool
	messageBytes int
	minInSync    int
}

func settingsOf(ctx context.Context, in *ledger.Ledger, topic string) (limits, error) {
	const policy, size, inSync = "cleanup.policy", "max.message.bytes", "min.insync.replicas"
	d := settings.Describe(ctx, in.Client, []string{topic}, policy, size, inSync)[topic]
	if d.Err != nil {
		return limits{}, fmt.Errorf("read the settings of %s in %s: %w", topic, in.Name, d.Err)
	}
	bytes, _ := strconv.Atoi(d.Set[size].Text) // Or it is the default.
	replicas, _ := strconv.Atoi(d.Set[inSync].Text)
	return limits{strings.Contains(d.Set[policy].Text, "compact"), cmp.Or(bytes, defaultMessageBytes), max(replicas, 1)}, nil
}

// salvagedHome is the origin's name for the topic that takes a topic's copies.
func (p Pair) salvagedHome(home string) string {
	room := stream.MaxTopicName - len(p.Reign.Names.Prefix)
	switch {
	case isSalvaged(home):
		return home
	case len(home+stranded.TopicSuffix) <= room:
		return home + stranded.TopicSuffix
	}
	tagged := fmt.Sprintf(".%08x%s", crc32.ChecksumIEEE([]byte(home)), stranded.TopicSuffix)
	return home[:max(room-len(tagged), 0)] + tagged
}

// salvagedSeat names the topic whose active cluster takes a topic's copies. That is the salvaged topic
// itself if it is mirrored, for a topic may have moved without it.
func (p Pair) salvagedSeat(home string) string {
	if salvaged := p.salvagedHome(home); p.Scope.TakesTopic(salvaged) {
		return salvaged
	}
	return home
}

// salvagedPartition finds or creates the partition that takes a range's copies.
func (p Pair) salvagedPartition(ctx context.Context, s ledger.Stranded, in *ledger.Ledger) (place, error) {
	want := kafka.Partition{Topic: p.NameIn(in.Self, p.salvagedHome(p.home(s))), Index: s.Index}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	at, err := locate(ctx, in, want)
	if !errors.Is(err, errGone) {
		return at, err
	}
	if err := p.createSalvaged(ctx, s, in, want.Topic); err != nil {
		return at, fmt.Errorf("create %s of %s: %w", want, in.Name, err)
	}
	return at, kafka.Persist(ctx, func() (err error) {
		if at, err = locate(ctx, in, want); err == nil {
			_, err = at.offset(ctx, kafka.End)
		}
		return err
	})
}

func (p Pair) createSalvaged(ctx context.Context, s ledger.Stranded, in *ledger.Ledger, name string) error {
	tail := p.tail(s)
	original, err := settingsOf(ctx, tail.in, s.Topic)
	if err != nil {
		return err
	}
	theirs, err := tail.in.Layout(ctx, s.Topic)
	if err != nil {
		return err
	}
	sibling := p.NameIn(in.Self, p.home(s))
	ours, err := in.Layout(ctx, sibling, name)
	if err != nil {
		return err
	}
	partitions := max(int(s.Index)+1, len(theirs.Topics[s.Topic].Leaders), len(ours.Topics[sibling].Leaders))
	if ours.Topics[name].Err == nil {
		widened, err := in.Admin.UpdatePartitions(ctx, partitions, name)
		if err = cmp.Or(err, widened.Error()); errors.Is(err, kerr.InvalidPartitions) {
			return nil // Another worker was first.
		}
		return err
	}
	configs := map[string]*string{
		// The copies keep their timestamps, and may be past any retention as they are written.
		"cleanup.policy": new("delete"), "retention.ms": new("-1"), "retention.bytes": new("-1"), "message.timestamp.type": new("CreateTime"),
		"max.message.bytes": new(strconv.Itoa(min(original.messageBytes, math.MaxInt32-stranded.OriginBytes) + stranded.OriginBytes)),
	}
	replicas := cmp.Or(ours.Topics[sibling].Replicas, -1)
	if replicas > 0 {
		here, err := settingsOf(ctx, in, sibling)
		if err != nil {
			return err
		}
		configs["min.insync.replicas"] = new(strconv.Itoa(min(here.minInSync, replicas)))
	}
	anyTime := new(strconv.FormatInt(math.MaxInt64, 10))
	// Kafka has had the first two since 3.6, and the third until 4.0.
	for _, times := range []map[string]*string{
		{"message.timestamp.before.max.ms": anyTime, "message.timestamp.after.max.ms": anyTime},
		{"message.timestamp.difference.max.ms": anyTime},
		{},
	} {
		maps.Copy(times, configs)
		if _, err = in.Admin.CreateTopic(ctx, int32(partitions), int16(replicas), times, name); !errors.Is(err, kerr.InvalidConfig) {
			break
		}
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}
