package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/regions"
)

// What keeps the screen within 40 lines, however large the group.
const (
	shownZones    = 4
	shownBrokers  = 3
	shownSites    = 3
	shownProblems = 6
)

func statusScreen(s failover.Status) string {
	var p page
	p.line("%s\n", headline(s))
	answerLines(&p, s)
	regionLines(&p, s)
	mirrorLines(&p, s)
	p.line("")
	zoneLines(&p, s)
	controlLines(&p, s)

	// A third cluster's rows take the place of some.
	clusters := len(slices.DeleteFunc(slices.Clone(s.Regions), func(r failover.RegionStatus) bool { return r.Role == "witness" }))
	room := shownProblems - max(clusters-2, 0) - max(len(s.Mirror)-2, 0)
	if slices.ContainsFunc(s.Nodes, func(n failover.NodeStatus) bool { return n.Role == "gateway" }) {
		room-- // for their line
	}
	if listLines(&p, "Problems:", s.Problems, room); len(s.Problems) == 0 {
		p.line("\nNo problems.")
	}
	return p.aligned()
}

func headline(s failover.Status) string {
	if seen := s.LastSeen; seen != nil {
		return fmt.Sprintf("Group %s: etcd cannot be read, so this is POSSIBLY STALE.\nLast seen %s (by %s): %s active in term %d, %s, %s.",
			s.Group, known(seen.AgeSeconds, "at an unknown time", func(age float64) string { return timeSpan(age) + " ago" }), seen.Source,
			seen.Active, seen.Term, either(seen.Serving, "serving", "NOT SERVING"), either(seen.InSync, "standby in sync", "no standby in sync"))
	}
	if s.Active == "" {
		return fmt.Sprintf("Group %s: the active region is UNKNOWN.", s.Group)
	}
	service := either(s.Serving, "serving", "NOT SERVING")
	if s.Serving && s.AcksStopped != nil && *s.AcksStopped {
		service = "with ACKS STOPPED"
	}
	return fmt.Sprintf("Group %s: %s is active in term %d, %s %s %s.", s.Group, s.Active, s.Term, service,
		either(s.Protected && service != "serving", "but", "and"), either(s.Protected, "protected", "NOT PROTECTED"))
}

var readinessWords = map[failover.Verdict]string{
	failover.VerdictSafe:       "SAFE",
	failover.VerdictAsync:      "WITH LOSS",
	failover.VerdictOutOfSync:  "NOT SAFE",
	failover.VerdictImpossible: "NOT POSSIBLE",
	failover.VerdictUnknown:    "UNKNOWN",
}

func answerLines(p *page, s failover.Status) {
	p.line("Fail over now?\t%s: %s", readinessWords[s.Failover.Verdict], s.Failover.Reason)
	switch {
	case s.WouldLose != nil:
		p.line("Would be lost\t%s", strings.Join(exposureLines(*s.WouldLose), "\n\t"))
	case s.Active == "":
		p.line("Would be lost\tUNKNOWN")
	}
	if u := s.Unmirrored; u != nil && u.Topics > 0 {
		p.line("Not mirrored\t%s with %s, lost at any promotion", counted(int64(u.Topics), "topic"), known(u.Records, "an unknown number of records", recordCount))
	}
	adviceLines(p, s.Next)
}

func adviceLines(p *page, next failover.Advice) {
	p.line("Next\t%s", next.Text)
	if next.Command != "" {
		p.line("\t  %s", next.Command)
	}
	if runbook := "holdfast runbook " + next.Runbook; next.Runbook != "" && !strings.HasPrefix(next.Command, runbook) {
		p.line("\tSee %s.", runbook)
	}
}

func exposureLines(e failover.Exposure) []string {
	if e.Partitions == 0 {
		return []string{"nothing of the mirrored topics"}
	}
	var lines []string
	switch {
	case e.Records == nil:
		lines = append(lines, fmt.Sprintf("UNKNOWN: %s of %s at risk not measured%s", grouped(int64(e.Unmeasured)), counted(int64(e.Partitions), "partition"),
			either(e.AtLeast > 0, "; at least "+recordCount(e.AtLeast), "")))
	case *e.Records == 0:
		lines = append(lines, fmt.Sprintf("0 records, in %s at risk", counted(int64(e.Partitions), "partition")))
	default:
		lines = append(lines, fmt.Sprintf("%s, about %s, the last %s of writes", recordCount(*e.Records), byteSize(*e.Bytes), timeSpan(*e.Seconds)))
	}
	if e.RecalledAge != nil {
		lines = append(lines, fmt.Sprintf("as last measured %s ago; more may have been acknowledged since", timeSpan(*e.RecalledAge)))
	}
	return append(lines, known(e.AtMost, "no hard bound is known", func(n int64) string { return "at most " + recordCount(n) + " (the hard bound)" }))
}

func regionLines(p *page, s failover.Status) {
	p.line("\nREGION\tROLE\tBROKERS\tMIRRORS\tPARTITIONS\tLEADERLESS\tSHORT ISR\tOUT OF SYNC")
	for _, r := range s.Regions {
		if r.Role == "outside" {
			p.line("%s\t%s\t%s\t%s\t-\t-\t-\t-", r.Name, r.Role, countUp(s, r.Name, "broker"), countUp(s, r.Name, "mirror"))
		} else if r.InGroup() {
			role := either(r.Mode == regions.Async, "async standby", r.Role)
			p.line("%s\t%s\t%s\t%s\t%d\t%d\t%d\t%s", r.Name, role, countUp(s, r.Name, "broker"), countUp(s, r.Name, "mirror"),
				r.Partitions, r.Leaderless, r.UnderReplicated, either(r.Role == "active", "-", fmt.Sprint(r.OutOfSync)))
		}
	}
	for i, n := range s.Nodes {
		if len(s.Regions) == 0 && n.Role == "broker" && (i == 0 || s.Nodes[i-1].Region != n.Region) {
			p.line("%s\t?\t%s\t%s\t?\t?\t?\t?", n.Region, countUp(s, n.Region, "broker"), countUp(s, n.Region, "mirror"))
		}
	}
}

func countUp(s failover.Status, region, role string) string {
	up, all := 0, 0
	for _, n := range s.Nodes {
		if n.Region == region && n.Role == role {
			all++
			if n.Up {
				up++
			}
		}
	}
	return either(all == 0, "-", fmt.Sprintf("%d/%d up", up, all))
}

func mirrorLines(p *page, s failover.Status) {
	if len(s.Mirror) > 0 {
		p.line("\nMIRROR LAG\tPARTITIONS\tRECORDS\tBYTES\tOLDEST\tUNLINKED\tHELD UP\tFURTHEST BEHIND")
	}
	for _, lag := range s.Mirror {
		// What the silent leaders would add is unknown.
		count := func(n int) string {
			return either(lag.Silent == 0, fmt.Sprint(n), either(n == 0, "?", fmt.Sprint(n, "+")))
		}
		furthest := known(lag.Furthest, either(lag.Unmeasured > 0, "?", "-"), func(n failover.PartitionName) string { return fmt.Sprint(n.Topic, "/", n.Partition) })
		name := either(s.Mirror[0].Standby == s.Mirror[len(s.Mirror)-1].Standby, lag.Protection, lag.Protection+" to "+lag.Standby)
		p.line("%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s", name, lag.Partitions, known(lag.Records, "?", grouped), known(lag.Bytes, "?", byteSize),
			known(lag.Seconds, "?", timeSpan), count(lag.Unlinked), count(lag.Holding), furthest)
	}
}

// zoneLines shows the zones and brokers that are in trouble first.
func zoneLines(p *page, s failover.Status) {
	brokers := slices.DeleteFunc(slices.Clone(s.Nodes), func(n failover.NodeStatus) bool { return n.Role != "broker" })
	slices.SortStableFunc(brokers, func(a, b failover.NodeStatus) int { return cmp.Compare(len(brokerTrouble(b)), len(brokerTrouble(a))) })
	var zones []string
	names := make(map[string][]string)
	for _, b := range brokers {
		if names[b.Zone] == nil {
			zones = append(zones, b.Zone)
		}
		names[b.Zone] = append(names[b.Zone], b.Name+brokerTrouble(b))
	}
	if len(zones) > shownZones {
		defer p.line("Other zones\t%d, which -o json lists", len(zones)-shownZones+1)
		zones = zones[:shownZones-1]
	}
	slices.Sort(zones)
	for _, zone := range zones {
		shown := names[zone][:min(len(names[zone]), shownBrokers)]
		more := len(names[zone]) - len(shown)
		slices.Sort(shown)
		p.line("Zone %s\t%s%s", zone, strings.Join(shown, ", "), either(more > 0, fmt.Sprintf(" and %d more", more), ""))
	}
}

func brokerTrouble(b failover.NodeStatus) string {
	switch r := b.Replicas; {
	case !b.Up:
		return " (DOWN)"
	case r != nil && r.InISR < r.All:
		return fmt.Sprintf(" (in %d/%d ISRs)", r.InISR, r.All)
	}
	return ""
}

func serverLines(p *page, nodes []failover.NodeStatus, etcd []failover.EtcdStatus, elected string) {
	var controllers, members []string
	for _, n := range nodes {
		if n.Role == "controller" {
			controllers = append(controllers, n.Name+either(n.Up, either(n.Name == elected, " (elected)", ""), " (DOWN)"))
		}
	}
	for _, m := range etcd {
		members = append(members, m.Name+either(m.Healthy, either(m.Leader, " (leader)", ""), " (UNHEALTHY)"))
	}
	p.line("Controllers\t%s", strings.Join(controllers, ", "))
	p.line("etcd\t%s", strings.Join(members, ", "))
}

func controlLines(p *page, s failover.Status) {
	serverLines(p, s.Nodes, s.Etcd, s.Controller)
	ago := func(at time.Time) string { return timeSpan(max(s.At.Sub(at).Seconds(), 0)) + " ago" }
	switch {
	case s.Active == "":
		p.line("Auto failover\tnot without etcd")
	case s.Pause != nil:
		p.line("Auto failover\tPAUSED %s by %s: %s", ago(s.Pause.At), s.Pause.Who, s.Pause.Why)
	case s.Failover.Target != "" && !slices.ContainsFunc(s.Regions, func(r failover.RegionStatus) bool { return r.Mode == regions.Sync }):
		p.line("Auto failover\tnot without a sync standby")
	case s.Failover.Target != "":
		p.line("Auto failover\ton%s", either(s.Failover.StrandAsync == "never", ", but not if it could strand async records", ""))
	}
	if op := s.Operation; op != nil {
		p.line("Operation\t%s to %s by %s, IN PROGRESS: %s %s", op.Action, op.To, op.Who, op.Step, ago(op.At))
	}
	p.line("Salvage\t%s", known(s.Salvage, "?", salvageSummary))
	p.line("Bootstrap\t%s", s.Bootstrap)
	gatewayLine(p, s)
	p.line("Measured\t%s, within %s", s.At.Format("2006-01-02 15:04:05 MST"), timeSpan(s.AgeSeconds))
}

// gatewayLine gives the first sites' bootstrap lists.
func gatewayLine(p *page, s failover.Status) {
	var sites []string
	addresses := make(map[string][]string)
	for _, n := range s.Nodes {
		if n.Role != "gateway" || slices.Contains(addresses[n.Region], n.Address) {
			continue
		}
		if addresses[n.Region] = append(addresses[n.Region], n.Address); !slices.Contains(sites, n.Region) {
			sites = append(sites, n.Region)
		}
	}
	var parts []string
	for _, site := range sites[:min(len(sites), shownSites)] {
		shown := addresses[site][:min(len(addresses[site]), shownBrokers)]
		parts = append(parts, fmt.Sprintf("%s %s at %s", site, countUp(s, site, "gateway"), strings.Join(shown, ",")))
	}
	if more := len(sites) - len(parts); len(parts) > 0 {
		p.line("Gateways\t%s%s", strings.Join(parts, "; "), either(more > 0, fmt.Sprintf("; %d more, which -o json lists", more), ""))
	}
}

func salvageSummary(pending failover.PendingSalvage) string {
	var parts []string
	if pending.Ranges > 0 {
		parts = append(parts, fmt.Sprintf("%s PENDING in %s", recordCount(pending.Records), counted(int64(pending.Ranges), "range")))
	}
	if pending.Held > 0 {
		parts = append(parts, fmt.Sprintf("%d held for you", pending.Held))
	}
	if pending.Awaits != "" {
		parts = append(parts, "what "+pending.Awaits+" stranded is not fully known until it is back")
	}
	return cmp.Or(strings.Join(parts, "; "), "none pending")
}

// The words that coloured picks out, in red, yellow and green. Colour adds nothing that they do not say.
var notable = regexp.MustCompile(`\b(?:(NOT [A-Z]+|ACKS STOPPED|DOWN|UNHEALTHY|Problems)|(WITH LOSS|UNKNOWN|POSSIBLY STALE|PAUSED|PENDING|IN PROGRESS)|(SAFE|serving and protected|No problems))\b`)

// coloured comes after alignment, to which escape sequences would look like text.
func coloured(screen string) string {
	return notable.ReplaceAllStringFunc(screen, func(words string) string {
		kind := slices.Index(notable.FindStringSubmatch(words)[1:], words)
		return fmt.Sprintf("\x1b[1;%dm%s\x1b[0m", [...]int{31, 33, 32}[kind], words)
	})
}
