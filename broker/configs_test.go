package broker_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

func (s *socket) configs(kind kmsg.ConfigResourceType, name string, names ...string) kmsg.DescribeConfigsResponseResource {
	s.t.Helper()
	return ask[*kmsg.DescribeConfigsResponse](s, &kmsg.DescribeConfigsRequest{
		Version: 4, IncludeSynonyms: true, IncludeDocumentation: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: names}},
	}).Resources[0]
}

// A tool that copies a topic gives the copy all that it was told of the original.
func copyEverySetting(t *testing.T, s *socket) {
	var all []string
	for _, c := range s.configs(kmsg.ConfigResourceTypeTopic, s.topic(1)).Configs {
		if all = append(all, c.Name+"="+*c.Value); *c.Documentation == "" || c.Source != kmsg.ConfigSourceDefaultConfig {
			t.Errorf("%s is described as %+v", c.Name, c)
		}
	}
	for _, want := range []string{"cleanup.policy=delete", "retention.ms=604800000", "min.cleanable.dirty.ratio=0.5", "message.timestamp.after.max.ms=3600000"} {
		if !slices.Contains(all, want) {
			t.Errorf("the defaults lack %s: %q", want, all)
		}
	}
	wantCode(t, "the copy", s.create(topicSpec(s.name()+".copy", 1, all...)).ErrorCode, nil)
	s.wantChosen(s.name()+".copy", strings.Join(all, " "))
}

func describeSynonymsAndBrokers(t *testing.T, s *socket) {
	topic := s.topic(1, "retention.ms= 0100 ")
	var got []string
	for _, c := range s.configs(kmsg.ConfigResourceTypeTopic, topic, "retention.ms").Configs[0].ConfigSynonyms {
		got = append(got, fmt.Sprint(c.Source, " ", c.Name, "=", *c.Value))
	}
	for _, c := range s.configs(kmsg.ConfigResourceTypeBroker, "1", "auto.create.topics.enable", "log.retention.ms").Configs {
		got = append(got, fmt.Sprint(c.Source, " ", c.Name, "=", *c.Value, " ", c.ReadOnly))
	}
	if want := []string{
		"DYNAMIC_TOPIC_CONFIG retention.ms=100", "DEFAULT_CONFIG log.retention.ms=604800000",
		"STATIC_BROKER_CONFIG auto.create.topics.enable=false true", "DEFAULT_CONFIG log.retention.ms=604800000 true",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if defaults := s.configs(kmsg.ConfigResourceTypeBroker, ""); defaults.ErrorCode != 0 || len(defaults.Configs) > 0 {
		t.Errorf("the cluster's altered defaults are %+v", defaults)
	}
	wantCode(t, "no such broker", s.configs(kmsg.ConfigResourceTypeBroker, "7").ErrorCode, kerr.InvalidRequest)
	wantCode(t, "a logger", s.configs(kmsg.ConfigResourceTypeBrokerLogger, "1").ErrorCode, kerr.InvalidRequest)
}

func appendAndSubtract(t *testing.T, s *socket) {
	topic := s.topic(1)
	ctx, client := s.franz()
	for _, step := range []struct {
		op          kadm.IncrementalOp
		value, want string
	}{
		{kadm.AppendConfig, "compact", "delete,compact"},
		{kadm.AppendConfig, "compact, delete", "delete,compact"},
		{kadm.SubtractConfig, "delete,other", "compact"},
	} {
		answers, err := kadm.NewClient(client).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Op: step.op, Name: "cleanup.policy", Value: &step.value}}, topic)
		check(t, err)
		check(t, answers[0].Err)
		s.wantChosen(topic, "cleanup.policy="+step.want)
	}
}

func (s *socket) replaceConfigs(version int16, validateOnly bool, topic, name, value string) int16 {
	s.t.Helper()
	return ask[*kmsg.AlterConfigsResponse](s, &kmsg.AlterConfigsRequest{Version: version, ValidateOnly: validateOnly, Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
	}}}).Resources[0].ErrorCode
}

func replaceInEveryVersion(t *testing.T, s *socket) {
	topic, had := s.topic(1, "retention.ms=5"), "retention.ms=5"
	for version, name := range []string{"segment.ms", "delete.retention.ms", "retention.bytes"} {
		wantCode(t, "validate", s.replaceConfigs(int16(version), true, topic, name, "7"), nil)
		wantCode(t, "a bad value", s.replaceConfigs(int16(version), false, topic, name, "seven"), kerr.InvalidConfig)
		s.wantChosen(topic, had)
		wantCode(t, "replace", s.replaceConfigs(int16(version), false, topic, name, "7"), nil)
		had = name + "=7"
		s.wantChosen(topic, had)
	}
}

func alterInternalTopics(t *testing.T, s *socket) {
	for _, topic := range []string{stream.OffsetsTopic, "__transaction_state"} {
		for _, change := range []string{"cleanup.policy=delete", "cleanup.policy", "delete.retention.ms=0", "holdfast.protection=async", "max.message.bytes=100"} {
			wantCode(t, topic+" "+change, s.alter(alterRequest(topic, change)).ErrorCode, kerr.InvalidConfig)
		}
		wantCode(t, "a replacement, which would end its compaction", s.replaceConfigs(2, false, topic, "segment.ms", "60000"), kerr.InvalidConfig)
		wantCode(t, "its segments", s.alter(alterRequest(topic, "segment.ms=60000")).ErrorCode, nil)
		wantCode(t, "more partitions", s.grow(3, topic, 100).ErrorCode, kerr.InvalidTopicException)
	}
}

func refuseKeylessRecords(t *testing.T, s *socket) {
	topic := s.topic(1, "cleanup.policy=delete,compact")
	keyed, keyless := batch.Record{Timestamp: -1, Key: []byte{}}, batch.Record{Timestamp: -1, Value: []byte("v")}
	s.wantRefused("a record with no key", produceRequest(topic, batch.Build(keyed, keyless)), kerr.InvalidRecord)
	s.wantWritten(produceRequest(topic, batch.Build(keyed)), 0)
	wantCode(t, "alter", s.alter(alterRequest(topic, "cleanup.policy")).ErrorCode, nil)
	s.wantWritten(produceRequest(topic, batch.Build(keyless)), 1)
}

func boundTimestamps(t *testing.T, s *socket) {
	topic, now := s.topic(1), time.Now()
	at := func(timestamp int64) *kmsg.ProduceRequest {
		return produceRequest(topic, batch.Build(batch.Record{Timestamp: now.UnixMilli()}, batch.Record{Timestamp: timestamp}))
	}
	hours := func(n time.Duration) int64 { return now.Add(n * time.Hour).UnixMilli() }
	s.wantRefused("two hours ahead", at(hours(2)), kerr.InvalidTimestamp)
	s.wantRefused("the end of time", at(math.MaxInt64), kerr.InvalidTimestamp)
	s.wantWritten(at(0), 0)

	wantCode(t, "alter", s.alter(alterRequest(topic, "message.timestamp.after.max.ms=10800000", "message.timestamp.before.max.ms=7200000")).ErrorCode, nil)
	s.wantWritten(at(hours(2)), 2)
	s.wantWritten(at(hours(-1)), 4)
	s.wantWritten(at(-1), 6)
	s.wantRefused("three hours behind", at(hours(-3)), kerr.InvalidTimestamp)
	if got := s.produce(at(hours(0))); got.LogAppendTime != -1 {
		t.Errorf("a CreateTime topic answers with the time %d", got.LogAppendTime)
	}
}

func stampAppendTime(t *testing.T, s *socket) {
	topic := s.topic(1, "message.timestamp.type=LogAppendTime", "message.timestamp.before.max.ms=1")
	before := time.Now().UnixMilli()
	stamp := s.produce(sequenced(topic, 1, 0, 0, "a", "b")).LogAppendTime
	if stamp < before || stamp > time.Now().UnixMilli() {
		t.Fatalf("a batch that was sent at %d has the time %d", before, stamp)
	}
	eventually(t, "the clock to move", func() bool { return time.Now().UnixMilli() > stamp })
	if again := s.produce(sequenced(topic, 1, 0, 0, "a", "b")); again.BaseOffset != 0 || again.LogAppendTime != stamp {
		t.Errorf("its duplicate has offset %d and the time %d, want %d", again.BaseOffset, again.LogAppendTime, stamp)
	}
	var times []int64
	check(t, batch.Records(s.fetch(fetchRequest(topic, 0))[0].RecordBatches, func(r batch.Record) error {
		times = append(times, r.Timestamp)
		return nil
	}))
	if found := s.listOffset(7, topic, 0, stamp); !slices.Equal(times, []int64{stamp, stamp}) || found.Offset != 0 || found.Timestamp != stamp {
		t.Errorf("the records have the times %v, and a search for %d finds %+v", times, stamp, found)
	}
}
