package page

import (
	"time"

	"github.com/holdfast/holdfast/failover/internal/trend"
	"github.com/holdfast/holdfast/internal/decide"
)

// Tone is how much something should worry the reader. The words beside it always say the same.
type Tone string

// The tones.
const (
	Plain   Tone = ""
	Good    Tone = "good"
	Warning Tone = "warning"
	Bad     Tone = "bad"
)

// Remark is words with a tone.
type Remark struct {
	Text string `json:"text"`
	Tone Tone   `json:"tone"`
}

// Overview is all of the page but its tables and the runbook.
type Overview struct {
	Group string `json:"group"`
	// Now is by the controller's clock, as At is. The browser's may be wrong.
	Now time.Time `json:"now"`
	At  time.Time `json:"at"`

	Headline Remark   `json:"headline"`
	Facts    []Fact   `json:"facts"`
	Problems []string `json:"problems"`
	// Next is nil if nothing needs doing.
	Next *Advice `json:"next"`

	Regions     []Region     `json:"regions"`
	Links       []Link       `json:"links"`
	Controllers []Controller `json:"controllers"`

	Samples []trend.Sample `json:"samples"`
	// SampleSeconds is the time between two, unless the controller was held up.
	SampleSeconds float64 `json:"sample_seconds"`
	// Unplotted says, by a field of the samples, why this group has none of it.
	Unplotted map[string]string `json:"unplotted"`

	// History has the latest entries, newest first. Earlier counts the rest.
	History []Event `json:"history"`
	Earlier int     `json:"earlier"`
}

// Fact answers one question.
type Fact struct {
	Label string `json:"label"`
	Remark
}

// Advice is a status's.
type Advice struct {
	Text    string `json:"text"`
	Command string `json:"command"`
	Runbook string `json:"runbook"`
}

// Region is one box of the map.
type Region struct {
	Name string `json:"name"`
	// Role is empty if it is unknown.
	Role string `json:"role"`
	// Cluster is false for a site that holds no records.
	Cluster bool     `json:"cluster"`
	Notes   []Remark `json:"notes"`
	Nodes   []Node   `json:"nodes"`
}

// Node is a server of any role.
type Node struct {
	Name  string `json:"name"`
	Role  string `json:"role"`
	Zone  string `json:"zone"`
	State Remark `json:"state"`
}

// Link is one direction of mirroring.
type Link struct {
	From  string `json:"from"`
	To    string `json:"to"`
	State Remark `json:"state"`
}

// Controller is one that serves the page.
type Controller struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Self    bool   `json:"self"`
}

// Event is an entry of the history.
type Event struct {
	decide.Entry
	// Cost is set for a promotion.
	Cost string `json:"cost,omitempty"`
}
