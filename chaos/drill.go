package chaos

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/drill"
)

type (
	// DrillInfo describes a drill.
	DrillInfo = drill.Info
	// DrillConfig describes one run of a drill. Its Validate says what is wrong with it.
	DrillConfig = drill.Config
	// Report is the outcome of a drill, as JSON or, by WritePage, as HTML.
	Report = drill.Report
	// Step is something that a drill did or saw.
	Step = drill.Step
	// Scratch is the plan of a drill on a pair that someone runs.
	Scratch = drill.Scratch
)

// PlanScratch changes nothing. It refuses a pair in which a topic and a group whose names begin with stem
// could not be moved there and back.
func PlanScratch(ctx context.Context, file, stem string) (*Scratch, error) {
	return drill.PlanScratch(ctx, file, stem)
}

// DefaultDrillConfig has the settings that all drills share. The standby's lag is long enough for
// thousands of records, and far below any timeout.
func DefaultDrillConfig() DrillConfig {
	return DrillConfig{Leaders: drill.Random, StandbyLag: 100 * time.Millisecond, Duration: time.Minute, HistoryMB: 100}
}

// Drills lists the drills.
func Drills() []DrillInfo { return drill.List() }

// Drill runs a drill on a deployment of its own, whose processes end with it, unless it has a Scratch.
// One that fails keeps its folder, with the logs, the history and the report; one that passes leaves nothing.
// The error is for a drill that could not begin or was interrupted, and the report then says so too.
func Drill(ctx context.Context, c DrillConfig) (Report, error) { return drill.Perform(ctx, c) }
