package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

func TestSalvage(t *testing.T) {
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: time.Hour, Adjust: func(t *regions.Topology) {
		t.Policy.Salvage.ResendWait = time.Millisecond
	}})
	u := newUser(t)
	config, err := g.Topology.Marshal()
	if err == nil {
		err = os.WriteFile(filepath.Join(u.home, "holdfast.yaml"), config, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	u.env = []string{configVariable + "=holdfast.yaml"}
	u.expect(0, "salvage", "list").prints("No stranded records are known.\n")
	u.expect(0, "topic", "create", "orders", "--set", "holdfast.protection=async")
	u.expect(0, "topic", "create", "scratch", "--set", "holdfast.protection=none")
	g.AwaitHealth()
	g.Stop("west-mirror-1", "west-mirror-2")
	u.typing("one\n\x00\xff\x1b[2J\n").expect(0, "produce", "orders")
	u.typing("temporary\n").expect(0, "produce", "scratch")
	g.Stop("east-broker-1")
	g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" })
	u.expect(0, "salvage", "list").mentions("There may be more", "east-broker-1 does not answer", "east has not caught up")
	u.expect(1, "salvage", "replay", "orders", "--yes").mentions("no stranded records")

	g.Run("east-broker-1")
	var report mirror.SalvageReport
	list := func() {
		report = mirror.SalvageReport{}
		u.expect(0, "salvage", "list", "-o", "json").decode(&report)
	}
	u.eventually("the copies are protected", func() bool {
		list()
		return len(report.Ranges) == 2 && report.Ranges[0].State == decide.SalvageProtected && report.Ranges[0].Readers != nil && len(report.Tails) == 1
	})
	show := func(args ...string) result {
		r := u.expect(0, args...)
		t.Logf("holdfast %s\n%s", strings.Join(args, " "), r.stdout)
		return r
	}
	show("salvage", "list").mentions("protected in orders.salvaged", "held in tails")
	show("salvage", "show", "orders").mentions("offsets 0-1: 2 records", "stranded in east by term 2", "no group has committed")
	u.expect(1, "salvage", "show", "orders", "--partition", "1").mentions("no stranded records")
	u.expect(2, "salvage", "show", "orders", "--term", "1")

	u.expect(0, "salvage", "export", "orders", "out.jsonl").mentions("Wrote 2 records")
	u.expect(1, "salvage", "export", "scratch", "out.jsonl").mentions("exists")
	exported, err := os.ReadFile(filepath.Join(u.home, "out.jsonl"))
	var last exportedRecord
	if lines := strings.Split(string(exported), "\n"); err != nil || len(lines) != 3 || json.Unmarshal([]byte(lines[1]), &last) != nil ||
		string(last.Value) != "\x00\xff\x1b[2J" || last.Offset != 1 || last.Key != nil || len(last.Headers) != 0 {
		t.Errorf("the export is %q: %v", exported, err)
	}
	u.expect(1, "salvage", "export", "absent", "none.jsonl")
	if _, err := os.Stat(filepath.Join(u.home, "none.jsonl")); err == nil {
		t.Error("an export that failed has left a file")
	}

	show("salvage", "replay", "orders", "--dry-run").mentions("put 2 records back", "may have sent these records again")
	u.expect(1, "salvage", "replay", "orders").mentions("add --yes")
	u.expect(0, "salvage", "replay", "orders", "--yes", "--reason", "billing asked").mentions("Put 2 records back")
	var again changed[mirror.Replay]
	if u.expect(0, "salvage", "replay", "orders", "--yes", "-o", "json").decode(&again); again.Result == nil || again.Result.Write != 0 || again.Result.Back != 2 {
		t.Errorf("a second replay gives %+v", again)
	}
	u.expect(0, "consume", "orders", "--from-beginning", "--max", "1").prints("one\n")

	u.expect(0, "salvage", "discard", "orders", "--yes").mentions("Nothing was changed")
	u.expect(1, "salvage", "discard", "scratch").mentions("exist nowhere else", "add --yes")
	u.expect(0, "salvage", "export", "scratch", "scratch.jsonl", "--tails").mentions("Wrote 1 record ")
	show("salvage", "discard", "scratch", "--yes").mentions("Discarded 1 record ")
	u.eventually("the tail is deleted", func() bool { list(); return len(report.Tails) == 0 })
	u.expect(1, "salvage", "replay", "scratch", "--yes").mentions("discarded")
	show("history").mentions("Stranded: 2 records of orders (2 protected)", "Stranded: 1 record of scratch (1 discarded)",
		"salvage-replay: done", "billing asked", "salvage-discard: done")
}
