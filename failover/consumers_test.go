package failover_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror"
)

func (g *observed) commit(group, topic string, partition int32, offset int64) {
	g.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	g.check(kadm.NewClient(g.kafka).CommitAllOffsets(g.t.Context(), group, offsets))
}

// wantLag compares each partition's "committed end records hours", with the age cut to whole hours.
func (g *observed) wantLag(group string, want ...string) {
	g.t.Helper()
	lag, err := g.client.Lag(g.t.Context(), group)
	g.check(err)
	var got []string
	for _, found := range lag.Groups {
		for _, p := range found.Partitions {
			g.want(p.Records != nil || found.Records == nil, "no total of what is unknown", found)
			hours := "null"
			if p.Seconds != nil {
				hours = fmt.Sprint(int(*p.Seconds / 3600))
			}
			got = append(got, strings.Join([]string{asJSON(p.Committed), asJSON(p.End), asJSON(p.Records), hours}, " "))
		}
	}
	if asJSON(got) != asJSON(want) {
		g.t.Errorf("the lag is %q, want %q; problems: %q", got, want, lag.Problems)
	}
}

func (g *observed) wantRefusal(err error, text string) {
	g.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		g.t.Errorf("got %v, want an error that says %q", err, text)
	}
}

func hoursAgo(n int) time.Time { return time.Now().Add(-time.Duration(n)*time.Hour - time.Minute) }

func TestLagIsUnknownWhereALeaderIsSilent(t *testing.T) {
	g := observe(t, testgroup.Options{Brokers: 3})
	ctx := t.Context()
	_, err := kadm.NewClient(g.kafka).CreateTopic(ctx, 3, -1, map[string]*string{"message.timestamp.after.max.ms": new("86400000")}, "orders")
	g.check(err)
	g.AwaitHealth()
	g.write("orders", 0, hoursAgo(5), hoursAgo(4), hoursAgo(3))
	g.write("orders", 1, hoursAgo(2), hoursAgo(-9))
	g.commit("billing", "orders", 0, 1)
	g.commit("billing", "orders", 2, 77)
	g.commit("mail", "orders", 0, 3)
	g.commit("mail", "orders", 1, 1)
	g.wantLag("billing", "1 3 2 4", "null 2 2 2", "77 0 0 0")
	g.wantLag("", "1 3 2 4", "null 2 2 2", "77 0 0 0", "3 3 0 0", "1 2 1 0", "null 0 0 0")
	_, err = g.client.Lag(ctx, "biling")
	g.wantRefusal(err, `no group "biling"`)

	// A leader that is not the group's coordinator falls silent, with nobody left to replace it.
	admin := kadm.NewClient(g.kafka)
	topics, err := admin.ListTopics(ctx, "orders")
	g.check(err)
	coordinator := admin.FindGroupCoordinators(ctx, "billing")["billing"].NodeID
	want, silent := []string{"1 3 2 4", "null 2 2 2", "77 0 0 0"}, int32(0)
	if topics["orders"].Partitions[0].Leader == coordinator {
		silent = 1
	}
	want[silent] = strings.Fields(want[silent])[0] + " null null null"
	g.Stop("east-controller", "west-controller", "witness-controller")
	g.freeze(fmt.Sprint("east-broker-", topics["orders"].Partitions[silent].Leader))
	g.wantLag("billing", want...)

	g.Stop(fmt.Sprint("east-broker-", coordinator))
	_, err = g.client.Lag(ctx, "billing")
	g.wantRefusal(err, "does not answer")
	lag, err := g.client.Lag(ctx, "")
	g.check(err)
	g.want(strings.Contains(asJSON(lag.Problems), "groups may be missing"), "a warning", lag)
}

func TestLagSeesPastMarkersAndSaysWhenItFindsNoCoordinators(t *testing.T) {
	g := observe(t, testgroup.Options{})
	ctx := t.Context()
	g.topic("orders", 1)
	producer := g.dial(kgo.TransactionalID("till"))
	for _, at := range []time.Time{hoursAgo(5), hoursAgo(3)} {
		g.check(producer.BeginTransaction())
		g.check(producer.ProduceSync(ctx, &kgo.Record{Topic: "orders", Timestamp: at}).FirstErr())
		g.check(producer.EndTransaction(ctx, kgo.TryCommit))
	}
	g.until("the last marker", func() bool {
		ends, err := kadm.NewClient(g.kafka).ListEndOffsets(ctx, "orders")
		return err == nil && ends["orders"][0].Offset == 4
	})
	g.commit("billing", "orders", 0, 1)
	g.commit("mail", "orders", 0, 3)
	g.wantLag("", "1 4 3 3", "3 4 0 0")

	g.Stop("east-controller", "west-controller", "witness-controller")
	store, err := metadata.Open(g.Topology, slog.New(slog.DiscardHandler))
	g.check(err)
	defer store.Close()
	g.check(store.Refresh(ctx))
	g.check(store.DeleteTopic(ctx, store.View().Topic(stream.OffsetsTopic).ID))
	g.until("a warning", func() bool {
		lag, err := g.client.Lag(ctx, "")
		return err == nil && strings.Contains(asJSON(lag.Problems), "knows of "+stream.OffsetsTopic)
	})
}

func TestReset(t *testing.T) {
	g := observe(t, testgroup.Options{})
	ctx := t.Context()
	g.topic("orders", 2)
	g.write("orders", 0, hoursAgo(5), hoursAgo(4), hoursAgo(3), hoursAgo(2))
	g.write("orders", 1, hoursAgo(9))
	g.commit("billing", "orders", 0, 3)
	plan := func(r failover.ResetRequest) (failover.ResetPlan, error) {
		r.Group, r.Topic = "billing", "orders"
		return g.client.PlanReset(ctx, r)
	}
	wantPlan := func(r failover.ResetRequest, want string) failover.ResetPlan {
		t.Helper()
		p, err := plan(r)
		g.check(err)
		var got [][]any
		for _, move := range p.Partitions {
			got = append(got, []any{move.From, move.To, move.Skipped, move.Reread})
		}
		if asJSON(got) != want {
			t.Errorf("%+v gives %s, want %s", r, asJSON(got), want)
		}
		return p
	}
	wantPlan(failover.ResetRequest{Target: failover.ToEarliest}, "[[3,0,0,3],[null,0,null,null]]")
	wantPlan(failover.ResetRequest{Target: failover.ToTime, Time: time.UnixMilli(-1)}, "[[3,0,0,3],[null,0,null,null]]")
	wantPlan(failover.ResetRequest{Target: failover.ToOffset, Offset: 4, Partition: new(int32(0))}, "[[3,4,1,0]]")
	outdated := wantPlan(failover.ResetRequest{Target: failover.ToLatest}, "[[3,4,1,0],[null,1,null,null]]")
	_, err := plan(failover.ResetRequest{Target: failover.ToOffset, Offset: 2})
	g.wantRefusal(err, "outside partition 1 of orders; choose one from 0 to 1")
	_, err = plan(failover.ResetRequest{Partition: new(int32(2))})
	g.wantRefusal(err, "partitions 0 to 1")
	g.wantLag("billing", "3 4 1 2", "null 1 1 9")

	byTime := failover.ResetRequest{Target: failover.ToTime, Time: hoursAgo(4).Add(-time.Minute)}
	g.check(g.client.Reset(ctx, wantPlan(byTime, "[[3,1,0,2],[null,1,null,null]]")))
	g.wantRefusal(g.client.Reset(ctx, outdated), "has moved")
	again := wantPlan(byTime, "[[1,1,0,0],[1,1,0,0]]")
	g.want(!again.Changes(), "nothing to do", again)

	pending := wantPlan(failover.ResetRequest{Target: failover.ToEarliest}, "[[1,0,0,1],[1,0,0,1]]")
	consumer := g.dial(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	if r := consumer.PollRecords(ctx, 1).Records()[0]; r.Partition != 0 || r.Offset != 1 {
		t.Errorf("the group resumed at %d of partition %d", r.Offset, r.Partition)
	}
	_, err = plan(byTime)
	g.wantRefusal(err, "live members")
	g.wantRefusal(g.client.Reset(ctx, pending), "live members")
}

func TestAGapIsTranslatedAndIsNoRecords(t *testing.T) {
	const resumed = 2 + 100
	g := observe(t, testgroup.Options{StandbyTimeout: time.Hour})
	ctx := t.Context()
	g.topic("clicks", 1, "protection=async", "max.stranded=100")
	g.topic("orders", 1)
	g.write("clicks", 0, hoursAgo(8), hoursAgo(7))
	g.commit("early", "clicks", 0, 1)
	g.commit("late", "clicks", 0, 3)
	g.awaitLevel()
	g.stopWorkers()
	g.write("clicks", 0, hoursAgo(6), hoursAgo(5))
	g.Stop("east-broker-1")
	s := g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" && s.Serving })
	g.want(s.Next.Runbook == "failback" && s.Salvage.Awaits == "east", "advice to bring east back", s)
	g.write("clicks", 0, hoursAgo(2))
	g.until("the coordinators to load", func() bool {
		lag, err := g.client.Lag(ctx, "")
		return err == nil && len(lag.Problems) == 0 && asJSON(lag.Groups[1].Partitions[0].Committed) == "102"
	})
	g.wantLag("", "1 103 2 7", "102 103 1 2")
	plan, err := g.client.PlanReset(ctx, failover.ResetRequest{Group: "early", Topic: "clicks", Target: failover.ToOffset, Offset: 50})
	g.check(err)
	g.want(plan.Partitions[0].To == resumed && is(plan.Partitions[0].Skipped, 1), "a move to the gap's end", plan)

	translate := func(topic string, offset int64) (answer mirror.Translation, status int) {
		path := fmt.Sprintf("/v1/offsets/translate?topic=%s&partition=0&offset=%d", topic, offset)
		var refusal *serve.Refusal
		err := serve.Ask(ctx, nil, g.Topology.Controllers()[2].HTTP, path, nil, &answer)
		if errors.As(err, &refusal) {
			return answer, refusal.Status
		}
		g.check(err)
		return answer, http.StatusOK
	}
	wantMap := func(source string) {
		t.Helper()
		for offset, want := range map[int64]int64{0: 0, 1: 1, 2: resumed, resumed - 1: resumed, resumed: resumed, resumed + 1: resumed + 1} {
			got, err := g.client.Translate(ctx, mirror.Position{Topic: "clicks", Offset: offset})
			g.check(err)
			g.want(got.Translated == want && got.Source == source && got.InGap == (offset != want), fmt.Sprint(want, " from ", source), got)
			g.want(is(got.Gap, mirror.Gap{Term: 2, From: 2, To: resumed}) == got.InGap, "the gap", got)
			served, _ := translate("clicks", offset)
			g.want(asJSON(served) == asJSON(got), "the same from a controller as "+asJSON(got), served)
		}
	}
	wantStatus := func(topic string, offset int64, want int) {
		t.Helper()
		if _, got := translate(topic, offset); got != want {
			t.Errorf("offset %d of %q gets status %d, want %d", offset, topic, got, want)
		}
	}
	wantMap("leader")
	wantStatus("orders", 0, http.StatusOK)
	wantStatus("clicks", resumed+2, http.StatusBadRequest)
	wantStatus("clicks", -1, http.StatusBadRequest)
	wantStatus("", 0, http.StatusBadRequest)
	wantStatus("absent", 0, http.StatusNotFound)

	// When east is back, the answer says where each stranded record went.
	g.Run("east-broker-1", "west-mirror-1", "west-mirror-2")
	var got mirror.Translation
	g.until("salvage to end", func() bool {
		got, _ = g.client.Translate(ctx, mirror.Position{Topic: "clicks", Offset: 3})
		return got.Stranded != nil && got.Stranded.State == "protected"
	})
	g.want(asJSON(got.Stranded) == `{"state":"protected","topic":"clicks.salvaged","offset":1,"exact":true}`, "the second copy", got)
	s = g.AwaitHealth()
	g.want(*s.Salvage == failover.PendingSalvage{}, "nothing pending", s)
	g.Stop("east-broker-1")
	g.Await("the drop", func(s failover.Status) bool { return s.Term > 0 && s.Regions[0].OutOfSync > 0 })

	// Without the leader, etcd has the gap. That it lists none for another partition proves nothing.
	g.Stop("west-broker-1")
	wantMap("etcd")
	wantStatus("orders", 0, http.StatusServiceUnavailable)
	g.Stop("etcd")
	wantStatus("clicks", 0, http.StatusServiceUnavailable)
}
