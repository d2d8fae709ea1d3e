package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

// drills holds every script by name.
var drills = map[string]script{
	"zone-loss": zoneLoss,
}

// script does a drill's steps. An error fails the drill, and the history is still judged.
type script func(context.Context, *run) error

// Drills lists the names that Drill takes.
func Drills() []string { return slices.Sorted(maps.Keys(drills)) }

// Placement says where etcd's leader and the elected controller are when a zone fails.
type Placement string

// The placements. Random is one of the other two, with equal odds.
const (
	InZone    Placement = "in-zone"
	Elsewhere Placement = "elsewhere"
	Random    Placement = "random"
)

// DefaultStandbyLag is long enough for thousands of records, and far below any timeout.
const DefaultStandbyLag = 100 * time.Millisecond

// DrillConfig describes one run of a drill.
type DrillConfig struct {
	Name string
	// Executable is the holdfast binary.
	Executable string
	// Dir is where the drill makes its folder. Empty means the system's place for temporary files.
	Dir     string
	Leaders Placement
	// StandbyLag is how long before the failure one of the standby's mirror workers stops. On loopback
	// the standby is otherwise never behind, and an ack that did not wait for it would go unnoticed.
	// Zero leaves the workers alone.
	StandbyLag time.Duration
	// ClientDefaults leaves franz-go's MetadataMinAge and retry backoff alone, in place of 250 ms.
	ClientDefaults bool
	// MaxRTO fails a drill that recovers more slowly. Zero sets no limit.
	MaxRTO time.Duration
	// OnStep, if set, is told each step as it happens.
	OnStep func(Step)
}

// maxStandbyLag keeps the stopped worker from being replaced, or the standby from being dropped.
const maxStandbyLag = time.Second

// Validate says what is wrong with the configuration, if anything.
func (c DrillConfig) Validate() error {
	switch {
	case drills[c.Name] == nil:
		return fmt.Errorf("there is no drill named %q; choose from: %s", c.Name, strings.Join(Drills(), ", "))
	case c.Leaders != InZone && c.Leaders != Elsewhere && c.Leaders != Random:
		return fmt.Errorf("leaders cannot be %q; choose %s, %s or %s", c.Leaders, InZone, Elsewhere, Random)
	case c.StandbyLag < 0 || c.StandbyLag > maxStandbyLag:
		return fmt.Errorf("a standby lag of %v is out of range; choose from 0 to %v", c.StandbyLag, maxStandbyLag)
	case c.MaxRTO < 0:
		return fmt.Errorf("an RTO limit of %v is negative; choose a positive one, or 0 for none", c.MaxRTO)
	}
	return nil
}

// Drill runs a drill on a deployment of its own, whose processes end with it. One that fails keeps
// its folder, with the logs and the history; one that passes leaves nothing. The error is for a drill
// that could not begin or was interrupted, and the report then says so too.
func Drill(ctx context.Context, c DrillConfig) (Report, error) {
	if err := c.Validate(); err != nil {
		return Report{Drill: c.Name, Failures: []string{err.Error()}}, err
	}
	return perform(ctx, c, drills[c.Name])
}

func perform(ctx context.Context, c DrillConfig, steps script) (Report, error) {
	r := &run{config: c, began: time.Now(), report: Report{Drill: c.Name, ClientDefaults: c.ClientDefaults, Failures: []string{}}}
	dir, err := makeFolder(c)
	if err != nil {
		r.fail(err)
		return r.report, err
	}

	r.fail(r.play(ctx, dir, steps))
	if ctx.Err() != nil {
		// An interrupted drill has no verdict, and so no evidence to keep.
		err := errors.Join(errors.New("the drill was interrupted"), os.RemoveAll(dir))
		r.report.Failures = []string{err.Error()}
		return r.report, err
	}
	if len(r.report.Failures) == 0 {
		r.fail(os.RemoveAll(dir))
	}
	if r.report.Passed = len(r.report.Failures) == 0; !r.report.Passed {
		r.report.Evidence = dir
	}
	return r.report, nil
}

func makeFolder(c DrillConfig) (dir string, err error) {
	if c.Dir != "" {
		err = os.MkdirAll(c.Dir, 0o755)
	}
	if err == nil {
		dir, err = os.MkdirTemp(c.Dir, "holdfast-"+c.Name+"-")
	}
	if err != nil {
		return "", fmt.Errorf("make the drill's folder: %w; choose another place with --dir", err)
	}
	return dir, nil
}
