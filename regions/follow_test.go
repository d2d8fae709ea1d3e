package regions

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/follow"
)

var grown = edit("    controller:", `      - {name: b2, id: 1, address: ":9192", link: ":9193", http: ":9200", data_dir: data/b2}`+"\n    controller:")

func TestAServerTakesUpOnlyASoundListOfServers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "holdfast.yaml")
	first, err := Parse([]byte(smallest), file)
	if err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	live := first.Following("b1")
	look := fileLook{t: live, path: file, logger: slog.New(slog.NewTextHandler(&log, nil))}
	var veto error
	live.Vet(func([]Broker) error { return veto })
	const keepPolicy = "policy: {topics: {replication_factor: 1}}\n"
	for _, step := range []struct {
		file      string
		veto      error
		brokers   int
		unapplied string
	}{
		{smallest, nil, 1, ""},
		{grown + keepPolicy, nil, 2, ""},
		{grown[:len(grown)-20], nil, 2, "not valid YAML"},
		{"", nil, 2, "is empty"},
		{strings.Replace(smallest, "orders", "other", 1), nil, 2, "for the group other"},
		{smallest + "security: {certificates: certs}", nil, 2, "adds or removes `security`"},
		{edit("name: b1", "name: b3"), nil, 2, "does not list b1"},
		{edit(":9092", ":9091"), nil, 2, "the entry of b1 itself"},
		{edit("id: 0", "id: 7"), nil, 2, "the entry of b1 itself"},
		{smallest, errors.New("b2 holds replicas"), 2, "b2 holds replicas"},
		{smallest, nil, 1, ""},
		{grown + "policy: {on_standby_loss: block}", nil, 2, "needs a restart for the changes to policy"},
	} {
		if err := os.WriteFile(file, []byte(step.file), 0o600); err != nil {
			t.Fatal(err)
		}
		before, changed, unseen := len(live.Brokers()), live.Changed(), string(look.seen) != step.file
		veto = step.veto
		if look.again(); unseen && len(live.Brokers()) != before {
			t.Fatalf("one look was enough for\n%s", step.file)
		}
		look.again()
		look.again()
		if got := live.unapplied(); len(live.Brokers()) != step.brokers || !strings.Contains(got, step.unapplied) || (got == "") != (step.unapplied == "") {
			t.Fatalf("it has %d brokers and says %q, want %d and %q, for\n%s", len(live.Brokers()), got, step.brokers, step.unapplied, step.file)
		}
		if (changed != live.Changed()) != (before != step.brokers) || (live.ListDigest() == first.ListDigest()) != (step.brokers == 1) {
			t.Fatalf("the change was misreported for\n%s", step.file)
		}
	}
	if live.Policy != first.Policy || strings.Count(log.String(), "level=ERROR") != 7 || strings.Count(log.String(), "took up") != 3 {
		t.Errorf("the policy is %+v, and the log\n%s", live.Policy, &log)
	}
}

func TestEachFollowsTheList(t *testing.T) {
	live := parse(t, grown).Following("c1")
	ids := follow.Derived(live, func(now *Topology, last []int) []int { return append(last, len(now.Brokers())) })
	events := make(chan string, 8)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer close(events)
		follow.Each(ctx, live, live.Brokers, func(ctx context.Context, b Broker) {
			if b.Name == "b2" {
				events <- "+" + b.Link
			}
			<-ctx.Done()
			events <- "-" + b.Link
		})
	}()
	expect := func(want ...string) {
		t.Helper()
		for _, event := range want {
			if got := <-events; got != event {
				t.Fatalf("got %q, want %q", got, event)
			}
		}
	}
	takeUp := func(next *Topology) {
		if err := live.TakeUp(next); err != nil {
			t.Fatal(err)
		}
	}
	expect("+127.0.0.1:9193")
	takeUp(parse(t, strings.Replace(grown, "9193", "9194", 1)))
	expect("-127.0.0.1:9193", "+127.0.0.1:9194")
	takeUp(live.Without("b2"))
	expect("-127.0.0.1:9194")
	stop()
	expect("-127.0.0.1:9093", "")
	if ids(); !slices.Equal(ids(), []int{2, 1}) {
		t.Errorf("derived %v", ids())
	}
}
