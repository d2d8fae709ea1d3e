package main

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/pair/adopt"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func TestAdoptAndVerifyAPair(t *testing.T) {
	t.Parallel()
	u, east, west := newUser(t), testkafka.Start(t, "east"), testkafka.Start(t, "west")
	line := func(words string) []string {
		return append(strings.Fields(words), "--from", strings.Join(east.Bootstrap, ","), "--to", strings.Join(west.Bootstrap, ","))
	}
	now := time.Now()
	write := func(c *testkafka.Cluster, topic string, from, to int) {
		records := testkafka.Numbered(kafka.Partition{Topic: topic}, from, to)
		for _, r := range records {
			r.Timestamp = now
		}
		c.Produce(records...)
	}
	for _, topic := range []string{"orders", "skipping"} {
		east.Create(topic, 1)
		west.Create("A."+topic, 1)
		write(east, topic, 0, 10)
	}
	write(west, "A.orders", 0, 6)
	write(west, "A.orders", 2, 4)
	write(west, "A.skipping", 5, 10)

	u.expect(exitFailed, line("mirror adopt --yes")...).mentions(`give the prefix "A."`, "nothing to take over")
	u.expect(exitFailed, line("mirror adopt order --prefix A.")...).mentions(`no topic "order"`)
	u.expect(exitFailed, line("mirror adopt --prefix A. --dry-run")...).mentions("1 to take over, 1 refused", "offset 0 of source was skipped", "Up to 2", "dry run")
	u.expect(exitFailed, line("verify")...).mentions("nothing has been mirrored")
	var report changed[struct{ Partitions []adopt.Partition }]
	u.expect(exitOK, line("mirror adopt A.orders --prefix A. --yes -o json")...).decode(&report)
	if p := report.Plan.Partitions; !report.Applied || len(p) != 1 || p[0].Resume.Source != 4 || p[0].Duplicates != 4 || p[0].Twice != 2 {
		t.Fatalf("the report is %+v", report)
	}
	u.expect(exitOK, line("verify orders --wait 0s")...).mentions("behind", "4 in source, 8 in target", "lacks up to 6")
	u.expect(exitFailed, line("verify --wait 0s")...).mentions("1 DIFFERENT", "mirror adopt")
	u.expect(exitOK, line("verify --wait 0s --exclude-topics skipping")...).mentions("1 not mirrored")
}
