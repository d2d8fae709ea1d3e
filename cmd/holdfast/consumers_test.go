package main

import (
	"bufio"
	"encoding/json"
	"os"
	"strings"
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

	var report resetReport
	if u.expect(exitOK, reset("--to-time 1h --yes -o json")...).decode(&report); !report.Applied || *report.Partitions[0].Reread != 4 {
		u.Errorf("the report is %+v", report)
	}
	u.expect(exitOK, reset("--to-earliest")...).mentions("there already")
	u.expect(exitOK, "lag", "g").mentions("is 4 records and")
	u.expect(exitFailed, "lag", "absent").mentions(`no group "absent"`)
	u.expect(exitOK, strings.Fields("offsets translate --topic notes --partition 0 --offset 2")...).mentions("stays 2 in term 1")
}
