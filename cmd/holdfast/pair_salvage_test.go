package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/repair"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func TestAForeignWriteIsAcceptedSalvagedReseededAwayAndReplayed(t *testing.T) {
	t.Parallel()
	u, east, west := newUser(t), testkafka.Start(t, "east"), testkafka.Start(t, "west")
	line := func(words string) []string {
		return append(strings.Fields(words), "--from", strings.Join(east.Bootstrap, ","), "--to", strings.Join(west.Bootstrap, ","))
	}
	await := func(words, text string) {
		t.Helper()
		u.eventually(text, func() bool { return strings.Contains(u.try(line(words)...).stdout, text) })
	}
	home, away := kafka.Partition{Topic: "orders"}, kafka.Partition{Topic: "east.orders"}
	east.Create(home.Topic, 1, "cleanup.policy", "compact")
	east.Produce(testkafka.Numbered(home, 0, 10)...)
	u.expect(exitFailed, line("salvage list")...).mentions("nothing has been mirrored")
	testkafka.Go(t, func(ctx context.Context, logger *slog.Logger) error {
		return copying.Run(ctx, copying.Config{
			Source: east.Endpoint, Target: west.Endpoint, Scope: scope.Scope{Names: scope.Names{Prefix: "east."}}, Name: "worker", Logger: logger, FromOrigin: true,
		})
	})
	await("mirror reseed orders --dry-run", "Plan: delete east.orders in target")
	u.eventually("the copy", func() bool { return len(west.Read(kafka.End, away)) == 10 })
	u.expect(exitOK, line("salvage list")...).mentions("No stranded records")
	u.expect(exitOK, line("mirror accept orders")...).mentions("no fault to accept")
	u.expect(exitUsage, line("mirror accept orders --partition -1")...)
	u.expect(exitUsage, line("mirror reseed")...)
	u.expect(exitFailed, line("mirror reseed nothing/")...).mentions("no topic")

	west.Produce(&kgo.Record{Topic: away.Topic, Key: []byte("3"), Value: []byte("late")}, &kgo.Record{Topic: away.Topic, Key: []byte("new\x1b"), Value: []byte("late")})
	await("mirror accept east.orders --dry-run", "foreign")
	u.expect(exitFailed, line("mirror reseed orders --yes")...).mentions("holdfast mirror accept")
	u.expect(exitFailed, line("mirror accept orders")...).mentions("nothing was changed", "--yes")
	u.expect(exitOK, line("mirror accept orders --partition 0 --yes --reason stray")...).mentions("stay in target as a tail", "Accepted")
	await("salvage list", "protected in orders.salvaged; 1 stale key")
	u.expect(exitOK, line("salvage show orders --term 1")...).mentions("2 records, stranded in target", `"3" at offset`, "may be newer", `"new\x1b"`)
	u.expect(exitFailed, line("status")...).mentions("override newer ones (keys: 1)")
	u.expect(exitOK, line("salvage discard orders --dry-run")...).mentions("stop reporting")
	u.expect(exitOK, line("salvage replay orders --dry-run")...).mentions("put 1 record back in orders", "target still has up to 1 record")

	var reseed changed[repair.Reseed]
	if u.expect(exitOK, line("mirror reseed orders --yes -o json")...).decode(&reseed); reseed.Result == nil || len(reseed.Plan.OnlyStandby) != 1 {
		t.Fatalf("the reseed is %+v", reseed)
	}
	u.eventually("health", func() bool { return u.try(line("status")...).status == exitOK })
	path := filepath.Join(t.TempDir(), "tail.json")
	u.expect(exitOK, line("salvage export east.orders "+path)...).mentions("Wrote 2 records")
	text, err := os.ReadFile(path)
	var exported exportedRecord
	if first, _, _ := strings.Cut(string(text), "\n"); err != nil || json.Unmarshal([]byte(first), &exported) != nil ||
		exported.Topic != away.Topic || exported.Term != 1 || string(exported.Key) != "3" || len(exported.Headers) > 0 {
		t.Fatalf("the export is %s, %v", text, err)
	}
	u.expect(exitOK, line("salvage replay orders --yes")...).mentions("Put 1 record back in orders (back already: 0, held back: 1)")
	u.expect(exitOK, line("history")...).mentions("mirror-accept", "stray", "mirror-reseed", "salvage-replay")
}
