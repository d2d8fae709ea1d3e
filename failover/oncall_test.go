package failover_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

// shift is a group, and whoever is on call for it.
type shift struct {
	*testing.T
	g *testgroup.Group
}

func (s shift) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s shift) refused(err error, text string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		s.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func (s shift) until(attempt func() error) {
	s.Helper()
	for deadline := time.Now().Add(testgroup.Patience / 2); ; time.Sleep(20 * time.Millisecond) {
		if err := attempt(); err == nil {
			return
		} else if time.Now().After(deadline) {
			s.Fatal(err)
		}
	}
}

func (s shift) client(name string) *failover.Client {
	c, err := failover.NewClient(s.g.As(name))
	s.must(err)
	s.Cleanup(c.Close)
	return c
}

func (s shift) store(name string) *metadata.Store {
	store, err := metadata.Open(s.g.As(name), slog.New(slog.DiscardHandler))
	s.must(err)
	s.Cleanup(store.Close)
	s.must(store.Refresh(s.Context()))
	return store
}

// write is a member's own, which the test sees land by reading afresh.
func (s shift) write(next func(decide.View) decide.Write) {
	store := s.store("east-broker-1")
	ctx, stop := context.WithCancel(s.Context())
	defer stop()
	s.must(serve.Together(ctx, store.Run, func(ctx context.Context) error {
		defer stop()
		return store.Apply(ctx, next(store.View().View))
	}))
}

// call sends a request as a script would, and returns the status and the body.
func (s shift) call(as *regions.Topology, address, method, path, body string, headers ...string) (int, string) {
	s.Helper()
	return s.callBy(as.Identity().DialNetwork, address, method, path, body, headers...)
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

func (s shift) callBy(dial dialer, address, method, path, body string, headers ...string) (int, string) {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, "http://"+address+path, strings.NewReader(body))
	s.must(err)
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	s.must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	s.must(err)
	return response.StatusCode, string(answer)
}

func (s shift) post(path, body string, status int, text string, headers ...string) {
	s.Helper()
	got, answer := s.call(s.g.As("admin"), s.g.Topology.Controllers()[0].HTTP, http.MethodPost, path, body, headers...)
	if got != status || !strings.Contains(answer, text) {
		s.Errorf("%s %s: %d %s; want %d with %q", path, body, got, answer, status, text)
	}
}

func (s shift) lastEntry() failover.Entry {
	s.Helper()
	entries, err := s.client("viewer").History(s.Context())
	s.must(err)
	return entries[len(entries)-1]
}

func (s shift) wantLastEntry(action, who string) {
	s.Helper()
	if e := s.lastEntry(); e.Action != action || e.Who != who {
		s.Errorf("the last entry is %+v, want %s by %s", e, action, who)
	}
}

func TestAnOperatorWritesThroughTheControllers(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, Secure: true})
	s, ctx := shift{t, g}, t.Context()
	admin, viewer := s.client("admin"), s.client("viewer")
	toWest := failover.Move{To: "west", Who: "someone else", Timeout: 20 * time.Second}

	// A reader may plan, and no more. A user without a role may not even that.
	plan, err := viewer.Plan(ctx, toWest)
	s.must(err)
	_, err = viewer.Carry(ctx, plan, nil)
	s.refused(err, "lacks the role operate")
	_, err = viewer.Pause(ctx, "viewer", "why")
	s.refused(err, "lacks the role operate")
	_, err = failover.NewClient(g.As("app"))
	s.refused(err, "lacks the role read")
	_, err = admin.PlanRecovery(ctx, failover.RecoveryRequest{To: "west"})
	s.refused(err, "a server's certificate")

	// The history goes by the certificate, and a request that comes late changes nothing.
	for _, changed := range []bool{true, false} {
		if r, err := admin.Pause(ctx, "someone else", "new switches"); err != nil || r.Changed != changed || r.Pause.Who != "admin" {
			t.Fatalf("the pause gives %+v, %v", r, err)
		}
	}
	if r, err := admin.Resume(ctx, "someone else", ""); err != nil || !r.Changed || r.Paused {
		t.Fatalf("the resume gives %+v, %v", r, err)
	}
	s.post("/v1/pause", `{"reason": "late", "since": 0}`, http.StatusConflict, "resumed meanwhile")
	s.post("/v1/pause", `{"reason": "why", "who": "someone else"}`, http.StatusBadRequest, "unknown field")
	s.post("/v1/pause", `{}`, http.StatusBadRequest, "give a reason")
	s.post("/v1/pause", `{"reason": "two\nlines"}`, http.StatusBadRequest, "one line")
	s.post("/v1/failover", `{"to": "west"}`, http.StatusConflict, "still serves")
	s.post("/v1/failover", `{"to": "west", "agreed": {"term": 1, "accepted": {"growing": true}}}`, http.StatusConflict, "still serves")
	s.post("/v1/failover", `{"to": "west", "accept_data_loss": true, "dryrun": true}`, http.StatusBadRequest, "unknown field")
	s.post("/v1/failover", `{"to": "west", "accept_data_loss": true, "dry_run": true}`, http.StatusOK, `"state":"ready"`)
	s.post("/v1/switchover", `{"to": "north"}`, http.StatusBadRequest, "east or west")
	s.post("/v1/switchover", `{"to": "west", "timeout_seconds": 1e30}`, http.StatusBadRequest, "out of range")
	s.post("/v1/switchover", `{"to": "west", "expect_active": "west"}`, http.StatusConflict, "east is active")
	s.post("/v1/switchover", `{"to": "west", "agreed": {"term": 7}}`, http.StatusConflict, "the plan was for term 7")
	s.wantLastEntry(decide.ActionResume, "admin")

	change := failover.StandbyChange{Action: failover.SetStandby, Region: "west", Mode: regions.Async}
	_, err = viewer.ChangeStandby(ctx, "viewer", change)
	s.refused(err, "lacks the role operate")
	if done, err := admin.ChangeStandby(ctx, "someone else", change); err != nil || !done.Changed || len(done.Warnings) != 1 {
		t.Fatalf("the change of mode gives %+v, %v", done, err)
	}
	s.wantLastEntry(decide.ActionStandby, "admin")
	s.post("/v1/standby", `{"action": "remove", "region": "west", "since": 0}`, http.StatusConflict, "since the plan")
	s.post("/v1/standby", `{"action": "remove", "region": "east"}`, http.StatusConflict, "is active")
	s.post("/v1/standby", `{"action": "add", "region": "north"}`, http.StatusBadRequest, "east or west")
	s.post("/v1/standby", `{"action": "set", "region": "west"}`, http.StatusBadRequest, "sync or async")
	s.post("/v1/standby", `{"action": "set", "region": "west", "mode": "sync"}`, http.StatusOK, `"changed":true`)

	// A switchover, which sets aside a topic that is not mirrored.
	kafka, err := kgo.NewClient(g.As("admin").KafkaOptions(kgo.SeedBrokers(g.Bootstrap()...))...)
	s.must(err)
	defer kafka.Close()
	_, err = kadm.NewClient(kafka).CreateTopic(ctx, 1, -1, map[string]*string{stream.ProtectionConfig: new("none")}, "scratch")
	s.must(err)
	s.must(kafka.ProduceSync(ctx, &kgo.Record{Topic: "scratch", Value: []byte("kept")}).FirstErr())
	g.AwaitHealth()
	plan, err = admin.Plan(ctx, toWest)
	s.must(err)
	entry, err := admin.Carry(ctx, plan, func(failover.Step) {})
	if s.must(err); entry.Who != "admin" || entry.Outcome != decide.Done || entry.Term != 2 {
		t.Errorf("the switchover ended as %+v", entry)
	}
	s.post("/v1/switchover", `{"to": "west"}`, http.StatusOK, `"state":"already-active"`)
	repeated, err := json.Marshal(map[string]any{"to": "east", "id": entry.Operation})
	s.must(err)
	s.post("/v1/switchover", string(repeated), http.StatusOK, `"plan":null`)
	var entries []failover.Entry
	s.must(serve.Ask(ctx, g.As("viewer").Identity(), g.Topology.Controllers()[1].HTTP, "/v1/history", nil, &entries))
	if last := entries[len(entries)-1]; !reflect.DeepEqual(last, *entry) {
		t.Errorf("/v1/history ends with %+v, want %+v", last, *entry)
	}

	scratch, by := mirror.Selection{Topic: "scratch"}, mirror.Operator{Who: "someone else"}
	s.must(mirror.WithSalvage(ctx, g.As("viewer"), func(salvage mirror.Salvage) error {
		s.until(func() error {
			if r := salvage.Report(ctx, scratch); len(r.Ranges) != 1 || r.Ranges[0].State != decide.SalvageHeld {
				return errors.New("the record is not held")
			}
			return nil
		})
		s.refused(salvage.Export(ctx, scratch, func(mirror.StrandedRecord) error { t.Error("a reader got a record"); return nil }), "lacks the role operate")
		return nil
	}))
	s.must(mirror.WithSalvage(ctx, g.As("admin"), func(salvage mirror.Salvage) error {
		done, err := salvage.Replay(ctx, scratch, by)
		s.must(err)
		s.wantLastEntry("salvage-replay", "admin")
		ranges := salvage.Report(ctx, scratch).Ranges
		if done.Write != 1 || ranges[0].Replayed == nil || ranges[0].Replayed.Records != 1 {
			t.Errorf("the replay did %+v, and left %+v", done, ranges)
		}
		discarded, err := salvage.Discard(ctx, ranges, by)
		if s.wantLastEntry("salvage-discard", "admin"); len(discarded) != 1 || discarded[0].State != decide.SalvageDiscarded {
			t.Errorf("the discard gives %+v", discarded)
		}
		return err
	}))

	// With the controllers gone, a broker takes the one write that must not wait for them.
	g.Stop("east-controller", "west-controller", "witness-controller")
	_, err = admin.Pause(ctx, "", "why")
	s.refused(err, "no controller answers")
	s.write(func(v decide.View) decide.Write {
		return decide.Submit(v, decide.Operation{Action: decide.ActionSwitchover, From: "west", To: "east", Term: 2, Who: "ann"}, 7, time.Now())
	})
	store := s.store("admin")
	op, _ := store.View().Operation()
	elsewhere := op
	elsewhere.Steps = []decide.Step{{Name: decide.StepDraining}}
	s.must(store.GiveUp(ctx, store.View(), elsewhere, "stuck"))
	if _, stands := store.View().Operation(); !stands {
		t.Fatal("an operation was given up at another step than its own")
	}
	s.must(store.GiveUp(ctx, store.View(), op, "stuck"))
	if _, stands := store.View().Operation(); stands || s.lastEntry().Detail != "given up by admin: stuck" {
		t.Errorf("the operation ended as %+v", s.lastEntry())
	}
}

func TestAReaderSeesWhatAMemberSees(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, EtcdAtEachSite: true, Secure: true})
	s, ctx := shift{t, g}, t.Context()
	viewer, member := s.client("viewer"), s.client("east-broker-1")
	agree := func(active string, healthy ...bool) failover.Status {
		t.Helper()
		var got failover.Status
		s.until(func() error {
			got, _ = viewer.Status(ctx) // Errors are among the problems.
			want, _ := member.Status(ctx)
			if got.Active != active || got.Protected != want.Protected || !slices.Equal(got.Etcd, want.Etcd) || !reflect.DeepEqual(got.Nodes, want.Nodes) ||
				!slices.EqualFunc(got.Etcd, healthy, func(m failover.EtcdStatus, healthy bool) bool { return m.Healthy == healthy }) {
				return errors.New("the reader sees " + strings.Join(got.Problems, "; ") + ", and the member " + strings.Join(want.Problems, "; "))
			}
			return nil
		})
		return got
	}
	agree("east", true, true, true)

	// A view has all but the credentials, and follows deletions too.
	const user = decide.UsersPrefix + "alice"
	relayed := s.store("admin")
	for _, pause := range []any{decide.Pause{Who: "ann"}, nil} {
		s.write(func(decide.View) decide.Write {
			return decide.Write{Changes: []decide.Change{{Key: user, Value: decide.User{}}, {Key: decide.PauseKey, Value: pause}}}
		})
		s.must(relayed.Refresh(ctx))
		direct := s.store("east-broker-1").View()
		if got := relayed.View(); got.Get(decide.PauseKey).Value != pause || got.Get(user).Value != nil || direct.Get(user).Value == nil ||
			!reflect.DeepEqual(got.Topics(), direct.Topics()) {
			t.Errorf("the view has the pause %v and the user %v", got.Get(decide.PauseKey), got.Get(user))
		}
	}

	// The first controller's port falls silent, and the others are gone.
	g.Stop("east-controller", "west-controller", "witness-controller")
	silent, err := net.Listen("tcp", g.Topology.Controllers()[0].HTTP)
	s.must(err)
	if status, err := s.client("viewer").Status(ctx); err != nil || status.Active != "east" {
		t.Errorf("with a silent controller the status is %+v, %v", status, err)
	}
	silent.Close()

	g.Stop("east-etcd")
	agree("east", false, true, true)
	g.Stop("west-etcd")
	if status := agree("", false, false, false); status.LastSeen == nil || status.LastSeen.Active != "east" || !strings.Contains(status.Problems[0], "no quorum") {
		t.Errorf("without a quorum the status is %+v", status)
	}
	if stale, _ := relayed.Stale(ctx); stale == nil || stale.Active() != "east" || stale.Get(user).Value != nil {
		t.Errorf("the last member holds %+v", stale)
	}
}

func TestWithoutSecurityNoWebPageCanOperate(t *testing.T) {
	t.Parallel()
	s := shift{t, testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})}
	const body = `{"reason": "why"}`
	s.post("/v1/pause", body, http.StatusUnsupportedMediaType, "Content-Type", "Content-Type", "text/plain")
	s.post("/v1/pause", body, http.StatusForbidden, "web page", "Origin", "https://page.example")
	s.post("/v1/pause", body, http.StatusForbidden, "not this server's name", "Host", "page.example:80")
	s.post("/v1/pause", body, http.StatusOK, `"changed":true`, "Content-Type", "application/json; charset=utf-8")
	s.wantLastEntry(decide.ActionPause, "anonymous@127.0.0.1")
}
