package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
)

// These are steps of TestADeploymentsLife.

func (u user) checkWatch() {
	watch := u.command("status", "--watch", "--interval", "100ms", "-o", "json")
	stdout, err := watch.StdoutPipe()
	if err == nil {
		err = watch.Start()
	}
	if err != nil {
		u.Fatal(err)
	}
	lines := bufio.NewScanner(stdout)
	for range 2 {
		var s status
		if lines.Scan(); json.Unmarshal(lines.Bytes(), &s) != nil || s.Active != "east" {
			u.Errorf("a line is %q", lines.Text())
		}
	}
	if err := watch.Process.Signal(os.Interrupt); err != nil {
		u.Fatal(err)
	}
	if err := watch.Wait(); err != nil {
		u.Errorf("the watch ended with %v", err)
	}
	if screen := u.try("status").stdout; strings.Contains(screen, "\x1b") {
		u.Errorf("a pipe got escape sequences: %q", screen)
	}
}

// checkConsumers follows checkRecords, whose group has read the four records of notes.
func (u user) checkConsumers() {
	reset := func(more string) []string { return strings.Fields("offsets reset g --topic notes " + more) }
	u.expect(exitOK, reset("--to-offset 1 --dry-run")...).mentions("skips 0 records and reads 3 again", "dry run")
	u.expect(exitFailed, reset("--to-offset 1")...).mentions("--yes")
	u.expect(exitFailed, reset("--to-offset 5 --yes")...).mentions("from 0 to 4")
	u.expect(exitUsage, reset("--to-earliest --to-latest")...).mentions("one of")
	u.expect(exitOK, "lag").mentions("Group g (no members) has read everything")

	var report changed[failover.ResetPlan]
	if u.expect(exitOK, reset("--to-time 1h --yes -o json")...).decode(&report); !report.Applied || *report.Plan.Partitions[0].Reread != 4 {
		u.Errorf("the report is %+v", report)
	}
	u.expect(exitOK, reset("--to-earliest")...).mentions("there already")
	u.expect(exitOK, "lag", "g").mentions("is 4 records and")
	u.expect(exitFailed, "lag", "absent").mentions(`no group "absent"`)
	u.expect(exitOK, strings.Fields("offsets translate --topic notes --partition 0 --offset 2")...).mentions("stays 2 in term 1")
}

func (u user) checkCommittedReads() {
	must := func(err error) {
		if u.Helper(); err != nil {
			u.Fatal(err)
		}
	}
	var s status
	u.try("status", "-o", "json").decode(&s)
	u.expect(exitOK, "topic", "create", "bank", "--partitions", "1")
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(s.Bootstrap, ",")...), kgo.TransactionalID("bank"),
		kgo.DefaultProduceTopic("bank"), kgo.MetadataMinAge(retryInterval))
	must(err)
	defer client.Close()
	// Each takes two offsets, with its marker.
	for _, value := range []string{"first", "second", "aborted", "last"} {
		must(client.BeginTransaction())
		must(client.ProduceSync(u.Context(), kgo.StringRecord(value)).FirstErr())
		must(client.EndTransaction(u.Context(), value != "aborted"))
	}
	run := func(args string) result { u.Helper(); return u.expect(exitOK, strings.Fields(args)...) }
	run("consume bank --from-beginning --max 3").prints("first\nsecond\nlast\n")
	run("consume bank --from-beginning --max 3 --uncommitted").prints("first\nsecond\naborted\n")

	run("offsets reset teller --topic bank --to-earliest --yes")
	var below kadm.Offsets
	below.AddOffset("bank", 0, 2, -1)
	deleted, err := kadm.NewClient(client).DeleteRecords(u.Context(), below)
	must(errors.Join(err, deleted.Error()))
	run("lag teller").mentions("is 6 records and")
	u.expect(exitFailed, strings.Fields("offsets reset teller --topic bank --to-offset 1 --yes")...).mentions("from 2 to 8")
	run("consume bank --group teller --max 2").prints("second\nlast\n")
	run("lag teller").mentions("has read everything")
}
