package board

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/regions"
)

func TestTheHeadlineIsGreenOnlyIfNothingNeedsDoing(t *testing.T) {
	now := time.Now()
	history := []decide.Entry{{Term: 2, At: now, Action: decide.ActionAutomatic, Stranding: &decide.Stranding{}}}
	unprotected := func(s *status.Status, verdict status.Verdict) {
		s.Protected, s.Failover.Verdict, s.Problems = false, verdict, []string{"west cannot take over"}
	}
	for want, change := range map[string]func(*status.Status){
		"good Protected: west can take over with no loss":    func(*status.Status) {},
		"good Protected: west can take over with no loss of": func(s *status.Status) { s.Unmirrored = &status.Unmirrored{Topics: 1} },
		"good Protected: west can take over, but async":      func(s *status.Status) { s.Failover.Verdict = status.VerdictAsync },
		"good Serving: east is the only region":              func(s *status.Status) { s.Protected, s.Failover.Target = false, "" },
		"warning Protected: west can take over with no loss": func(s *status.Status) { s.Problems = []string{"a broker is down"} },
		"warning Protected: west can take over":              func(s *status.Status) { s.Pause = &decide.Pause{} },
		"warning Protected":                                  func(s *status.Status) { s.Salvage = &status.PendingSalvage{Ranges: 1} },
		"warning Moving: a switchover to west": func(s *status.Status) {
			s.Operation = &status.OperationStatus{Action: decide.ActionSwitchover, To: "west"}
		},
		"warning Not protected: east is serving, but west is":     func(s *status.Status) { unprotected(s, status.VerdictOutOfSync) },
		"warning Failed over: east is serving":                    func(s *status.Status) { unprotected(s, status.VerdictImpossible); s.Term = 2 },
		"warning Not protected: east is serving, but west cannot": func(s *status.Status) { unprotected(s, status.VerdictImpossible); s.Term, s.At = 2, now.Add(newsLife) },
		"bad Not serving":  func(s *status.Status) { s.Serving, s.Problems = false, []string{"no leader"} },
		"bad Acks stopped": func(s *status.Status) { unprotected(s, status.VerdictImpossible); s.AcksStopped = new(true) },
		"bad Unknown":      func(s *status.Status) { *s = status.Status{Problems: []string{"no quorum"}} },
	} {
		s := status.Status{At: now, Active: "east", Term: 1, Serving: true, Protected: true, Failover: status.Readiness{Target: "west", Verdict: status.VerdictSafe}}
		change(&s)
		o := overview(&regions.Topology{}, s, history)
		if got := string(o.Headline.Tone) + " " + o.Headline.Text; !strings.HasPrefix(got, want) || (o.Next == nil) != strings.HasPrefix(want, "good") {
			t.Errorf("got %q with advice %v; want %q", got, o.Next, want)
		}
	}
}

func TestEachStandbyHasItsOwnLink(t *testing.T) {
	s := status.Status{
		Active:  "east",
		Regions: []status.RegionStatus{{Name: "east", Role: "active"}, {Name: "west", Role: "standby"}, {Name: "south", Role: "standby"}, {Name: "north", Role: "outside"}},
		Mirror:  []status.MirrorLag{{Standby: "west", Partitions: 3, Unlinked: 3}, {Standby: "south", Partitions: 3}},
	}
	var got []string
	for _, l := range linksOf(&regions.Topology{}, s) {
		got = append(got, l.To+" "+l.State.Text)
	}
	if want := "west not linked, south in sync"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
