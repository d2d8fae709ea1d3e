package drill

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/chaos/internal/page"
)

// The timeline has about this many points, and none for less than minBucket.
const (
	timelinePoints = 600
	minBucket      = 100 * time.Millisecond
)

// Report is the outcome of a drill. Scripts rely on its JSON.
type Report struct {
	Drill  string `json:"drill"`
	Passed bool   `json:"passed"`
	// Failures gives every reason for not passing.
	Failures []string `json:"failures"`
	// Evidence is the folder that a failed drill kept.
	Evidence string `json:"evidence,omitempty"`
	// Scratch names the topic and the group, if the clusters were not the drill's own.
	Scratch string `json:"scratch,omitempty"`
	Seed    uint64 `json:"seed"`
	// RTT is the round trip between sites, in milliseconds.
	RTT int64 `json:"rtt_ms"`
	// Secure is set if the deployment had TLS, logins and ACLs. Refusals counts the requests that it then had
	// to turn away, and did.
	Secure   bool `json:"secure"`
	Refusals int  `json:"refusals,omitempty"`
	// Gateway is set if the clients went through gateways.
	Gateway bool `json:"gateway,omitempty"`

	Faults       int           `json:"faults"`
	FaultsByKind map[Fault]int `json:"faults_by_kind"`
	Promotions   int           `json:"promotions"`

	// Acked counts the acknowledged records. Unacked ones failed or timed out, and may have landed.
	Acked   int `json:"acked"`
	Unacked int `json:"unacked"`
	// AckedBefore and InFlight count the records as they were at the failure that RTO is of.
	AckedBefore int `json:"acked_before_fault"`
	InFlight    int `json:"in_flight_at_fault"`
	// Lost records were acknowledged, but are not at that offset in the final log.
	Lost       int `json:"lost"`
	Duplicated int `json:"duplicated"`
	Reordered  int `json:"reordered"`
	// Salvaged records were acknowledged and stranded, and are in the salvaged topic. They are not lost.
	Salvaged int `json:"salvaged"`
	// Unreadable records were acknowledged, but the final read could not reach them.
	Unreadable   int `json:"unreadable"`
	TwoValues    int `json:"two_values"`
	ReadThenGone int `json:"read_then_gone"`
	Skipped      int `json:"skipped"`
	// Replayed counts the records that a move gave the group again with no excuse. It is nil outside a pair.
	Replayed     *int `json:"replayed,omitempty"`
	CommitsAcked int  `json:"commits_acked"`
	CommitsLost  int  `json:"commits_lost"`
	// Stranded records were acknowledged, and left behind by a promotion that was allowed to. They
	// are not counted as Lost.
	Stranded        int `json:"stranded,omitempty"`
	CommitsStranded int `json:"commits_stranded,omitempty"`
	// Anomalies names the partitions and offsets of everything that the checker found.
	Anomalies []Anomaly `json:"anomalies,omitempty"`

	// RTO is the larger of ProduceRTO, the milliseconds from the failure until every partition had
	// acknowledged a record sent after it, and CommitRTO, the same for a commit of the group. They are
	// nil if that never happened. Of several failures they describe the slowest to recover from.
	RTO        *int64 `json:"rto_ms"`
	ProduceRTO *int64 `json:"produce_rto_ms"`
	CommitRTO  *int64 `json:"commit_rto_ms"`
	// RTOFromRepair is set if they are timed from a repair, and so leave out how long the fault lasted.
	RTOFromRepair bool `json:"rto_from_repair"`
	// LongestPause is the most milliseconds for which a partition had a record waiting and
	// acknowledged nothing.
	LongestPause int64 `json:"longest_pause_ms"`
	// BrokerPause is the same for a probe that asks every broker without backing off, if one ran.
	BrokerPause *int64 `json:"broker_pause_ms,omitempty"`

	// Figures are what only this drill measures. Each name ends in its unit.
	Figures map[string]int64 `json:"figures,omitempty"`

	// Leaders is never Random. EtcdLeader and Controller are the leaders just before the failure.
	Leaders        Placement `json:"leaders,omitempty"`
	EtcdLeader     string    `json:"etcd_leader,omitempty"`
	Controller     string    `json:"controller,omitempty"`
	ClientDefaults bool      `json:"client_defaults"`
	// Active and Term are those at the end.
	Active string `json:"active"`
	Term   int    `json:"term"`
	Steps  []Step `json:"steps"`

	// page holds what only the HTML page shows. loadBegan is the zero of its clock, from the drill's start.
	page      page.Page
	loadBegan time.Duration
}

// Anomaly is every case of one broken promise.
type Anomaly = history.Anomaly

// Step is something that a drill did or saw.
type Step struct {
	// At is in milliseconds from the start of the drill.
	At   int64  `json:"at_ms"`
	Text string `json:"text"`
}

func (r *run) figure(name string, value int64) {
	if r.report.Figures == nil {
		r.report.Figures = map[string]int64{}
	}
	r.report.Figures[name] = value
}

func (r *run) record(v history.Verdict) {
	report := &r.report
	report.Acked, report.Unacked, report.CommitsAcked = v.Acked, v.Unacked, v.CommitsAcked
	report.Salvaged = v.Salvaged
	report.Lost = v.Count(history.Lost)
	report.Duplicated = v.Count(history.Duplicated)
	report.Reordered = v.Count(history.Reordered)
	report.Unreadable = v.Count(history.Unreadable)
	report.TwoValues = v.Count(history.Conflict)
	report.ReadThenGone = v.Count(history.Gone)
	report.Skipped = v.Count(history.Skipped)
	report.CommitsLost = v.Count(history.CommitLost)
	report.Anomalies = v.Anomalies
	if r.slowest.timed {
		report.AckedBefore, report.InFlight = r.history.SendsAt(r.slowest.began)
	}

	kinds, meaning, pause := history.Kinds(), history.Kind.Meaning, r.history.LongestPause
	if r.pair != nil {
		kinds, meaning, pause = history.PairKinds(), history.Kind.PairMeaning, r.pair.history.LongestPause
	}
	report.page.LongestPause = pause()
	report.LongestPause = report.page.LongestPause.Milliseconds()
	report.page.Timeline = r.history.Timeline(max(minBucket, (r.load.Now() / timelinePoints).Round(minBucket)))
	if r.books != nil {
		kinds = append(kinds, history.BankKinds()...)
	}
	for _, kind := range kinds {
		report.page.Checks = append(report.page.Checks, page.Check{Name: string(kind), Meaning: meaning(kind), Count: v.Count(kind)})
	}
	for _, a := range v.Anomalies {
		r.fail(errors.New(a.String()))
	}
}

// WritePage writes the report as one self-contained HTML page, which names the command that repeats
// the drill and the version of the program that ran it.
func (r Report) WritePage(w io.Writer, command, version string) error {
	p := r.page
	p.Drill, p.Command, p.Version, p.Seed = r.Drill, command, version, r.Seed
	p.Passed, p.Failures, p.Acked, p.Lost = r.Passed, r.Failures, r.Acked, r.Lost
	if r.RTO != nil {
		p.RTO, p.RTOFromRepair = new(time.Duration(*r.RTO)*time.Millisecond), r.RTOFromRepair
	}
	p.Marks = slices.SortedStableFunc(slices.Values(p.Marks), func(a, b page.Mark) int { return cmp.Compare(a.At, b.At) })
	for _, s := range r.Steps {
		p.Steps = append(p.Steps, page.Step{At: time.Duration(s.At)*time.Millisecond - r.loadBegan, Text: s.Text})
	}
	return page.Write(w, p)
}
