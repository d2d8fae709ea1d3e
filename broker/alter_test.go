package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// alterRequest sets each name=value, and deletes each bare name.
func alterRequest(topic string, changes ...string) *kmsg.IncrementalAlterConfigsRequest {
	r := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, change := range changes {
		c := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: change, Op: kmsg.IncrementalAlterConfigOpDelete}
		if name, value, set := strings.Cut(change, "="); set {
			c.Name, c.Op, c.Value = name, kmsg.IncrementalAlterConfigOpSet, &value
		}
		r.Configs = append(r.Configs, c)
	}
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{r}}
}

func (s *socket) alter(req *kmsg.IncrementalAlterConfigsRequest) kmsg.IncrementalAlterConfigsResponseResource {
	s.t.Helper()
	return ask[*kmsg.IncrementalAlterConfigsResponse](s, req).Resources[0]
}

// wantChosen checks all the settings that are not defaults.
func (s *socket) wantChosen(topic, want string) {
	s.t.Helper()
	var got []string
	for _, c := range ask[*kmsg.DescribeConfigsResponse](s, &kmsg.DescribeConfigsRequest{
		Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}},
	}).Resources[0].Configs {
		if c.Source != kmsg.ConfigSourceDefaultConfig {
			got = append(got, c.Name+"="+*c.Value)
		}
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("the settings are %q, want %q", got, want)
	}
}

func alterInEveryVersion(t *testing.T, s *socket) {
	topic, large := s.topic(1, "holdfast.max.stranded=7"), batchOf(strings.Repeat("x", 200))
	for version := range int16(2) {
		set := alterRequest(topic, "max.message.bytes=100", "holdfast.priority=0")
		set.Version, set.ValidateOnly = version, true
		wantCode(t, "validate", s.alter(set).ErrorCode, nil)
		s.wantChosen(topic, "holdfast.max.stranded=7")

		set.ValidateOnly = false
		wantCode(t, "set", s.alter(set).ErrorCode, nil)
		wantCode(t, "set again", s.alter(set).ErrorCode, nil)
		s.wantChosen(topic, "holdfast.max.stranded=7 holdfast.priority=0 max.message.bytes=100")
		s.wantRefused("a batch over the new limit", produceRequest(topic, large), kerr.MessageTooLarge)

		unset := alterRequest(topic, "max.message.bytes", "holdfast.priority", "holdfast.max.lag.ms")
		unset.Version = version
		wantCode(t, "delete", s.alter(unset).ErrorCode, nil)
		s.wantChosen(topic, "holdfast.max.stranded=7")
		s.wantWritten(produceRequest(topic, large), int64(version))
	}
}

func alterRefusals(t *testing.T, s *socket) {
	topic := s.topic(1)
	const good = "holdfast.max.lag.ms=500"
	ofBroker, appending, valueless, twice := alterRequest("1", "num.partitions=2"), alterRequest(topic, "retention.ms=1"), alterRequest(topic, good), alterRequest(topic, good)
	ofBroker.Resources[0].ResourceType = kmsg.ConfigResourceTypeBroker
	appending.Resources[0].Configs[0].Op = kmsg.IncrementalAlterConfigOpAppend
	valueless.Resources[0].Configs[0].Value = nil
	twice.Resources = append(twice.Resources, twice.Resources...)
	for _, c := range []struct {
		req     *kmsg.IncrementalAlterConfigsRequest
		want    *kerr.Error
		mention string
	}{
		{alterRequest(topic, good, "min.insync.replicas=2"), kerr.InvalidConfig, "replication factor"},
		{alterRequest(topic, good, "holdfast.protection=none"), kerr.InvalidConfig, "cannot become none"},
		{alterRequest(topic, good, "holdfast.priority=3"), kerr.InvalidConfig, "from 0 to 2"},
		{alterRequest(topic, good, "max.message.bytes=0"), kerr.InvalidConfig, "16777216"},
		{alterRequest(topic, good, "segment.age"), kerr.InvalidConfig, "no topic config"},
		{alterRequest(topic, good, "holdfast.max.lag.ms"), kerr.InvalidRequest, "more than once"},
		{alterRequest(stream.OffsetsTopic, "holdfast.protection=async"), kerr.InvalidConfig, "internal"},
		{ofBroker, kerr.InvalidRequest, "holdfast.yaml"},
		{appending, kerr.InvalidConfig, "set or deleted"},
		{valueless, kerr.InvalidRequest, "no value"},
		{twice, kerr.InvalidRequest, "more than once"},
	} {
		for _, c.req.ValidateOnly = range []bool{true, false} {
			got := s.alter(c.req)
			if wantCode(t, fmt.Sprint(c.req), got.ErrorCode, c.want); !strings.Contains(*got.ErrorMessage, c.mention) {
				t.Errorf("%q does not mention %q", *got.ErrorMessage, c.mention)
			}
		}
	}
	wantCode(t, "no such topic", s.alter(alterRequest("absent", good)).ErrorCode, kerr.UnknownTopicOrPartition)
	s.wantChosen(topic, "")
}

func TestATopicThatTurnsSyncIsUnprotectedUntilTheStandbyHasCaughtUp(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: time.Hour})
	east := dial(t, g.Bootstrap()[0])
	topic := east.topic(1, "holdfast.protection=async")
	g.AwaitHealth()
	g.Stop(westMirrors...)
	east.wantWritten(produceRequest(topic, batchOf("unshipped")), 0)
	protected := func() bool {
		return g.Await("any status", func(s failover.Status) bool { return s.Term > 0 }).Protected
	}
	if !protected() {
		t.Fatal("an async topic within its bound leaves the group unprotected")
	}

	wantCode(t, "alter", east.alter(alterRequest(topic, "holdfast.protection=sync")).ErrorCode, nil)
	if protected() {
		t.Fatal("the standby lacks an acknowledged record of a sync topic, and the group counts as protected")
	}
	g.Stop("east-broker-1")
	g.AwaitLog("west cannot take over: it is out of sync")
	g.Run("east-broker-1")
	served(t, g, 0, topic)
	if protected() {
		t.Fatal("the group became protected with no mirror worker")
	}

	g.Run(westMirrors...)
	g.Await("protection", func(s failover.Status) bool { return s.Protected })
	g.Wipe("east-broker-1")
	west := served(t, g, 1, topic)
	west.wantLog(topic, "unshipped")
	west.wantWritten(produceRequest(topic, batchOf("with no gap")), 1)
}
