package main

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/pair/translate"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func TestLagAndOffsetsOfAPair(t *testing.T) {
	t.Parallel()
	u, east, west := newUser(t), testkafka.Start(t, "east"), testkafka.Start(t, "west")
	line := func(words string) []string {
		return append(strings.Fields(words), "--from", strings.Join(east.Bootstrap, ","), "--to", strings.Join(west.Bootstrap, ","))
	}
	home, away := kafka.Partition{Topic: "orders"}, kafka.Partition{Topic: "east.orders"}
	east.Create(home.Topic, 1)
	east.Produce(testkafka.Numbered(home, 0, 100)...)
	var trimmed kadm.Offsets
	trimmed.AddOffset(home.Topic, 0, 30, -1)
	if _, err := east.Admin.DeleteRecords(t.Context(), trimmed); err != nil {
		t.Fatal(err)
	}
	east.Commit("billing", home, 40)
	u.expect(exitOK, line("lag")...).mentions("Group billing in source (no members) is 60 records")
	u.expect(exitFailed, line("offsets translate --topic orders --partition 0 --offset 40")...).mentions("no ledger")

	stop := testkafka.Go(t, func(ctx context.Context, logger *slog.Logger) error {
		return copying.Run(ctx, copying.Config{
			Source: east.Endpoint, Target: west.Endpoint, Scope: scope.Scope{Names: scope.Names{Prefix: "east."}}, Name: "worker", Logger: logger, FromOrigin: true,
		})
	})
	u.eventually("the copy", func() bool { return strings.Contains(u.try(line("lag --region target")...).stdout, "is 60 records") })
	first := stream.Offset(west.Read(kafka.End, away)[0].Offset)
	translates := func(words string, want stream.Offset, match translate.Match) {
		t.Helper()
		var got translate.PairTranslation
		u.expect(exitOK, line("offsets translate -o json --partition 0 "+words)...).decode(&got)
		if got.Translated != int64(want) || got.Match != match || got.Source != "target" {
			t.Errorf("%s gives %+v, not %d (%s)", words, got, want, match)
		}
	}
	translates("--topic orders --offset 47", first+17, translate.MatchExact)
	translates("--topic orders --offset 3", first, translate.MatchDeleted)
	translates("--topic east.orders --region target --offset 20", 50-first, translate.MatchExact)
	u.expect(exitFailed, line("offsets translate --topic orders --partition 0 --offset 101")...).mentions("ends at 100")
	u.expect(exitFailed, line("offsets translate --topic orders --partition 1 --offset 0")...).mentions("nothing is mirrored")
	u.expect(exitUsage, line("lag --region north")...).mentions(`no cluster is named "north"; choose source or target`)
	u.expect(exitFailed, line("lag nobody")...).mentions("no group")

	u.expect(exitFailed, line("offsets reset billing --topic orders --to-offset 29 --yes")...).mentions("from 30 to 100")
	u.expect(exitFailed, line("offsets reset billing --topic east.orders --to-latest --yes")...).mentions("no topic")
	leave := east.Join("billing", home.Topic)
	u.expect(exitFailed, line("offsets reset billing --topic orders --to-latest --yes")...).mentions("live members in source")
	leave()
	u.expect(exitOK, line("offsets reset billing --topic orders --to-time 1h --yes")...).mentions("orders of source", "reads 10 again", "have been reset")
	west.AwaitCommitted("billing", away, first)

	west.Commit("billing", away, first+50)
	u.eventually("the exception", func() bool {
		return strings.Contains(u.expect(exitOK, line("lag billing")...).stdout, "Its offsets in east.orders do not follow: it has a position of its own")
	})
	stop()
	east.Produce(testkafka.Numbered(home, 100, 110)...)
	translates("--topic orders --offset 105", west.Edge(kafka.End, away), translate.MatchAhead)

	pair, err := ledger.Connect(t.Context(), east.Endpoint, west.Endpoint)
	if err != nil {
		t.Fatal(err)
	}
	defer pair.Close()
	survivor := pair.Target
	if err := survivor.Edit(t.Context(), "test", func() ([]ledger.Record, error) {
		reign, err := survivor.Reign()
		return []ledger.Record{reign.Promote(survivor.Self).Record()}, err
	}); err != nil {
		t.Fatal(err)
	}
	if err := lane.Seal(t.Context(), survivor, "test"); err != nil {
		t.Fatal(err)
	}
	translates("--topic orders --offset 105", first+70, translate.MatchStranded)
	u.expect(exitOK, line("offsets reset billing --topic east.orders --to-earliest --yes")...).mentions("east.orders of target", "reads 50 again")
	var lag failover.ConsumerLag
	if u.expect(exitOK, line("lag -o json")...).decode(&lag); len(lag.Groups) != 1 || lag.Groups[0].Region != "target" || *lag.Groups[0].Records != 70 {
		t.Errorf("the lag is %+v", lag)
	}
	east.Fake.Close()
	translates("--topic orders --offset 47", first+17, translate.MatchExact)
}
