package main

import "github.com/holdfast/holdfast/failover"

// checkMoves starts a deployment that is down, with east active in term 1.
func (u user) checkMoves() {
	protected := func() {
		u.eventually("the group is protected", func() bool {
			var s status
			u.try("status", "-o", "json").decode(&s)
			return s.Protected
		})
	}
	u.expect(exitOK, "up", "--detach")
	protected()
	u.expect(exitUsage, "switchover", "--to", "north").mentions("east or west")
	u.expect(exitOK, "switchover", "--to", "west", "--dry-run", "--yes").mentions("Plan: switch over from east to west", "dry run")
	u.typing("y\n").expect(exitFailed, "switchover", "--to", "west").mentions("no terminal", "--yes")
	u.expect(exitFailed, "failover", "--to", "west", "--yes").mentions("still serves", "holdfast switchover")
	u.expect(exitOK, "history", "-o", "json").prints("[]\n")

	u.expect(exitOK, "pause", "--reason", "new switches").mentions("is paused")
	u.expect(exitOK, "pause", "--reason", "again").mentions("already paused", "new switches")
	move := []string{"switchover", "--to", "west", "--expect-active", "east", "--yes", "--reason", "100% planned"}
	u.expect(exitOK, move...).mentions("was paused by", "draining", "write acknowledged", "west is active in term 2")
	u.expect(exitOK, move...).mentions("already active")
	u.expect(exitOK, "resume").mentions("on again")

	protected()
	var report struct {
		changed[*failover.Plan]
		Entry *failover.Entry `json:"entry"`
	}
	u.expect(exitOK, "switchover", "--to", "east", "--yes", "-o", "json").decode(&report)
	if report.Plan.From != "west" || report.Entry.Term != 3 || report.Entry.Who != operator() {
		u.Errorf("the plan is %+v, and the entry %+v", report.Plan, report.Entry)
	}
	u.expect(exitOK, "history").mentions("pause: done", "switchover from east to west: done, term 2", "100% planned", "No mirrored record")
	var entries []failover.Entry
	if u.expect(exitOK, "history", "--last", "2", "-o", "json").decode(&entries); len(entries) != 2 || entries[0].Action != "resume" {
		u.Errorf("the last two entries are %+v", entries)
	}

	u.expect(exitUsage, "standby", "add", "north").mentions("east or west")
	u.expect(exitFailed, "standby", "remove", "east", "--yes").mentions("is active")
	u.expect(exitOK, "standby", "remove", "west", "--dry-run").mentions("Plan: remove west", "delete their logs", "nothing fails over")
	u.expect(exitOK, "standby", "add", "west").mentions("already belongs")
	var set changed[failover.StandbyPlan]
	if u.expect(exitOK, "standby", "set", "west", "--mode", "async", "--yes", "-o", "json").decode(&set); !set.Applied || !set.Plan.Changed {
		u.Errorf("the plan is %+v", set.Plan)
	}
	u.expect(exitOK, "standby", "set", "west", "--mode", "sync", "--yes").mentions("Done")
	u.expect(exitOK, "history").mentions("west was made async", "west was made sync")
	protected()
}
