package chaos

import (
	"errors"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

// Report is the outcome of a drill. Scripts rely on its JSON.
type Report struct {
	Drill  string `json:"drill"`
	Passed bool   `json:"passed"`
	// Failures gives every reason for not passing.
	Failures []string `json:"failures"`
	// Evidence is the folder that a failed drill kept.
	Evidence string `json:"evidence,omitempty"`

	// Acked counts the acknowledged records. Unacked ones failed or timed out, and may have landed.
	Acked   int `json:"acked"`
	Unacked int `json:"unacked"`
	// AckedBefore and InFlight count the records as they were at the failure.
	AckedBefore int `json:"acked_before_fault"`
	InFlight    int `json:"in_flight_at_fault"`
	// Lost records were acknowledged, but are not at that offset in the final log.
	Lost       int `json:"lost"`
	Duplicated int `json:"duplicated"`
	Reordered  int `json:"reordered"`
	// Unreadable records were acknowledged, but the final read could not reach them.
	Unreadable   int `json:"unreadable"`
	TwoValues    int `json:"two_values"`
	ReadThenGone int `json:"read_then_gone"`
	Skipped      int `json:"skipped"`
	CommitsAcked int `json:"commits_acked"`
	CommitsLost  int `json:"commits_lost"`
	// Anomalies names the partitions and offsets of everything that the checker found.
	Anomalies []Anomaly `json:"anomalies,omitempty"`

	// RTO is the larger of ProduceRTO, the milliseconds from the failure until every partition had
	// acknowledged a record sent after it, and CommitRTO, the same for a commit of the group. They are
	// nil if that never happened.
	RTO        *int64 `json:"rto_ms"`
	ProduceRTO *int64 `json:"produce_rto_ms"`
	CommitRTO  *int64 `json:"commit_rto_ms"`

	// Leaders is never Random. EtcdLeader and Controller are the leaders just before the failure.
	Leaders        Placement `json:"leaders,omitempty"`
	EtcdLeader     string    `json:"etcd_leader,omitempty"`
	Controller     string    `json:"controller,omitempty"`
	ClientDefaults bool      `json:"client_defaults"`
	// Active and Term are those at the end.
	Active string `json:"active"`
	Term   int    `json:"term"`
	Steps  []Step `json:"steps"`
}

// Anomaly is every case of one broken promise.
type Anomaly = history.Anomaly

// Step is something that a drill did or saw.
type Step struct {
	// At is in milliseconds from the start of the drill.
	At   int64  `json:"at_ms"`
	Text string `json:"text"`
}

func (r *run) record(v history.Verdict) {
	report := &r.report
	report.Acked, report.Unacked, report.CommitsAcked = v.Acked, v.Unacked, v.CommitsAcked
	report.Lost = v.Count(history.Lost)
	report.Duplicated = v.Count(history.Duplicated)
	report.Reordered = v.Count(history.Reordered)
	report.Unreadable = v.Count(history.Unreadable)
	report.TwoValues = v.Count(history.Conflict)
	report.ReadThenGone = v.Count(history.Gone)
	report.Skipped = v.Count(history.Skipped)
	report.CommitsLost = v.Count(history.CommitLost)
	report.Anomalies = v.Anomalies
	for _, a := range v.Anomalies {
		r.fail(errors.New(a.String()))
	}
}
