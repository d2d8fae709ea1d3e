package promote_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

var (
	eastMirrors = []string{"east-mirror-1", "east-mirror-2"}
	westMirrors = []string{"west-mirror-1", "west-mirror-2"}
	controllers = []string{"east-controller", "west-controller", "witness-controller"}
)

// site is a group of two regions, with one topic for each protection that the test names.
type site struct {
	*testing.T
	*testgroup.Group
	ctx   context.Context
	kafka *kgo.Client
}

func newSite(t *testing.T, policy func(*regions.Policy), protections ...string) site {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), testgroup.Patience)
	t.Cleanup(cancel)
	s := site{T: t, ctx: ctx, Group: testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Adjust: func(t *regions.Topology) {
		if policy != nil {
			policy(&t.Policy)
		}
	}})}
	s.kafka = s.connect()
	for _, protection := range protections {
		_, err := kadm.NewClient(s.kafka).CreateTopic(ctx, 1, 1, map[string]*string{stream.ProtectionConfig: &protection}, protection)
		s.check(err)
		s.write(protection, "first")
	}
	s.AwaitHealth()
	return s
}

func (s site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) refused(err error, texts ...string) {
	s.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			s.Fatalf("want an error with %q, got: %v", text, err)
		}
	}
}

func (s site) connect(options ...kgo.Opt) *kgo.Client {
	const retry = 20 * time.Millisecond
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.Bootstrap()...), kgo.MetadataMinAge(retry), kgo.ProducerLinger(0),
		kgo.RetryBackoffFn(func(int) time.Duration { return retry }))...)
	s.check(err)
	s.Cleanup(client.Close)
	return client
}

func (s site) write(topic, value string) (offset int64) {
	s.Helper()
	record, err := s.kafka.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).First()
	s.check(err)
	return record.Offset
}

// wantLog writes a last record, and reads up to it.
func (s site) wantLog(topic, want string) {
	s.Helper()
	s.write(topic, "end")
	reader := s.connect(kgo.ConsumeTopics(topic))
	var values []string
	for !slices.Contains(values, "end") {
		fetches := reader.PollFetches(s.ctx)
		s.check(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	if got := strings.Join(values[:len(values)-1], " "); got != want {
		s.Errorf("%s holds %q, want %q", topic, got, want)
	}
}

// operator is a new client each time, as each command is.
func (s site) operator() *failover.Client {
	client, err := failover.NewClient(s.Topology)
	s.check(err)
	s.Cleanup(client.Close)
	return client
}

func toWest(change ...func(*failover.Move)) failover.Move {
	m := failover.Move{To: "west", Who: "ann@desk", Why: "a test", Timeout: testgroup.Patience}
	for _, c := range change {
		c(&m)
	}
	return m
}

func forced(m *failover.Move)    { m.Forced = true }
func accepting(m *failover.Move) { m.Forced, m.AcceptDataLoss = true, true }

// move plans and carries out. at, if set, runs as the named step is told.
func (s site) move(ctx context.Context, m failover.Move, step string, at func()) (*failover.Entry, error) {
	client := s.operator()
	plan, err := client.Plan(ctx, m)
	if err != nil {
		return nil, err
	}
	return client.Carry(ctx, plan, func(told failover.Step) {
		if told.Name == step {
			at()
		}
	})
}

func (s site) view() *metadata.View {
	store, err := metadata.Open(s.Topology, slog.New(slog.DiscardHandler))
	s.check(err)
	defer store.Close()
	s.check(store.Refresh(s.ctx))
	return store.View()
}

// wantHistory takes "action:outcome" for each entry, and requires that no operation or drain is left.
func (s site) wantHistory(active string, want ...string) []failover.Entry {
	s.Helper()
	entries, err := s.operator().History(s.ctx)
	s.check(err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Action+":"+string(e.Outcome))
	}
	v := s.view()
	if _, busy := v.Operation(); !slices.Equal(got, want) || v.Active() != active || busy || v.Drain() != (decide.Drain{}) {
		s.Fatalf("%s is active, busy is %t, the drain is %v, and the history is %+v", v.Active(), busy, v.Drain(), entries)
	}
	return entries
}
