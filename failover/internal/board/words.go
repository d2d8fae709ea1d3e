package board

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/failover/internal/page"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/regions"
)

const (
	// newsLife is how long the headline puts a lack of protection down to the last failover.
	newsLife        = time.Hour
	nothingStranded = "No mirrored record was stranded."
)

func say(tone page.Tone, format string, args ...any) page.Remark {
	return page.Remark{Text: fmt.Sprintf(format, args...), Tone: tone}
}

func grouped(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

func records(n int64) string { return counted(n, "record") }

func overview(t *regions.Topology, s status.Status, history []decide.Entry) page.Overview {
	o := page.Overview{Group: s.Group, At: s.At, Headline: headline(s, history), Problems: s.Problems, Regions: mapOf(t, s), Links: linksOf(t, s)}
	if len(t.Clusters()) == 1 {
		o.Unplotted = map[string]string{"lag": "there is no standby"}
	}
	if s.Active == "" {
		o.Facts = lastSeenFacts(s.LastSeen)
	} else {
		o.Facts = []page.Fact{{Label: "Active region", Remark: say(page.Plain, "%s, term %d", s.Active, s.Term)}}
		if s.Failover.Target != "" {
			o.Facts = append(o.Facts, readinessFact(s.Failover), page.Fact{Label: "A failover would lose", Remark: exposureRemark(s.WouldLose)})
			if u := s.Unmirrored; u != nil && u.Topics > 0 {
				o.Facts = append(o.Facts, page.Fact{Label: "Not mirrored", Remark: say(page.Plain, "%s", tally.HowMany(u.Topics, "topic"))})
			}
			o.Facts = append(o.Facts, automaticFact(s.Pause, automatic(s)))
		}
	}
	conclude(&o, s.Next, s.Pause, s.Operation, s.Salvage)
	return o
}

// conclude adds what waits for a person, and the advice. A page is green only if nothing does.
func conclude(o *page.Overview, next status.Advice, pause *decide.Pause, op *status.OperationStatus, salvage *status.PendingSalvage) {
	if op != nil {
		o.Facts = append(o.Facts, page.Fact{Label: "In progress", Remark: say(page.Warning, "%s to %s by %s: %s", op.Action, op.To, op.Who, op.Step)})
	}
	stranded := salvage != nil && salvage.Ranges > 0
	if stranded {
		o.Facts = append(o.Facts, page.Fact{Label: "Salvage", Remark: say(page.Warning, "%s pending", records(salvage.Records))})
	} else if salvage != nil && salvage.Awaits != "" {
		o.Facts = append(o.Facts, page.Fact{Label: "Salvage", Remark: say(page.Warning, "unknown until %s is back", salvage.Awaits)})
	}
	if len(o.Problems) == 0 && pause == nil && op == nil && !stranded {
		return
	}
	if o.Next = new(page.Advice(next)); o.Headline.Tone == page.Good {
		o.Headline.Tone = page.Warning
	}
}

// headline has a verdict, a colon, and the reason.
func headline(s status.Status, history []decide.Entry) page.Remark {
	target := s.Failover.Target
	switch {
	case s.Active == "":
		return say(page.Bad, "Unknown: %s", s.Failover.Reason)
	case s.Operation != nil:
		return movingHeadline(s.Operation)
	case !s.Serving:
		return say(page.Bad, "Not serving: %s has partitions that cannot take writes", s.Active)
	case s.AcksStopped != nil && *s.AcksStopped:
		return say(page.Bad, "Acks stopped: %s waits for %s", s.Active, target)
	case target == "":
		return say(page.Good, "Serving: %s is the only region, so nothing can take over", s.Active)
	case s.Failover.Verdict == status.VerdictAsync:
		return say(page.Good, "Protected: %s can take over, but async topics may lose their tail", target)
	case s.Protected && s.Unmirrored != nil && s.Unmirrored.Topics > 0:
		return say(page.Good, "Protected: %s can take over with no loss of mirrored topics", target)
	case s.Protected:
		return say(page.Good, "Protected: %s can take over with no loss", target)
	case s.Failover.Verdict == status.VerdictOutOfSync && status.RegionOf(&s, target).Mode == regions.Async:
		return say(page.Warning, "Not protected: %s is serving, but %s is an async standby", s.Active, target)
	case slices.ContainsFunc(history, func(e decide.Entry) bool {
		return e.Stranding != nil && int(e.Term) == s.Term && e.Action != decide.ActionSwitchover && s.At.Sub(e.At) < newsLife
	}):
		return say(page.Warning, "Failed over: %s is serving, but is not protected until %s is in sync", s.Active, target)
	case s.Failover.Verdict == status.VerdictOutOfSync:
		return say(page.Warning, "Not protected: %s is serving, but %s is out of sync", s.Active, target)
	}
	return say(page.Warning, "Not protected: %s is serving, but %s cannot take over", s.Active, target)
}

func movingHeadline(op *status.OperationStatus) page.Remark {
	return say(page.Warning, "Moving: a %s to %s is in progress", op.Action, op.To)
}

func lastSeenFacts(seen *status.LastSeen) []page.Fact {
	if seen == nil {
		return []page.Fact{{Label: "Active region", Remark: say(page.Warning, "unknown")}}
	}
	when := "at an unknown time"
	if seen.AgeSeconds != nil {
		when = fmt.Sprintf("%v ago", time.Duration(*seen.AgeSeconds)*time.Second)
	}
	return []page.Fact{
		{Label: "Active region", Remark: say(page.Warning, "possibly still %s, term %d", seen.Active, seen.Term)},
		{Label: "Last seen", Remark: say(page.Plain, "%s, by %s", when, seen.Source)},
	}
}

var verdicts = map[status.Verdict]page.Remark{
	status.VerdictSafe:       {Text: "Safe"},
	status.VerdictAsync:      {Text: "With loss", Tone: page.Warning},
	status.VerdictOutOfSync:  {Text: "Not safe", Tone: page.Bad},
	status.VerdictImpossible: {Text: "Not possible", Tone: page.Bad},
	status.VerdictUnknown:    {Text: "Unknown", Tone: page.Warning},
}

func readinessFact(r status.Readiness) page.Fact {
	verdict := verdicts[r.Verdict]
	return page.Fact{Label: "Fail over now?", Remark: say(verdict.Tone, "%s: %s", verdict.Text, r.Reason)}
}

func exposureRemark(e *status.Exposure) page.Remark {
	switch {
	case e == nil || (e.Records == nil && e.AtLeast == 0):
		return say(page.Warning, "unknown")
	case e.Partitions == 0:
		return say(page.Plain, "no mirrored record")
	case e.Records == nil || e.Recalled > 0:
		return say(page.Warning, "at least %s", records(e.AtLeast))
	}
	return say(page.Plain, "%s", records(*e.Records))
}

func automatic(s status.Status) string {
	switch {
	case !s.Protected:
		return "not until protected"
	case s.Failover.StrandAsync == regions.Never:
		return "on, unless it could strand records"
	}
	return "on"
}

func automaticFact(pause *decide.Pause, otherwise string) page.Fact {
	f := page.Fact{Label: "Automatic failover", Remark: page.Remark{Text: otherwise}}
	if pause != nil {
		f.Remark = say(page.Warning, "paused by %s: %s", pause.Who, pause.Why)
	}
	return f
}
