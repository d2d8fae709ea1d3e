// Package page writes a drill's report as one HTML page that needs nothing else: no script, no font,
// no network.
package page

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

// Page is what a report shows. Every time in it is on the history's clock.
type Page struct {
	Drill, Description, Command, Version string
	Began                                time.Time
	Seed                                 uint64
	RTT                                  time.Duration
	Secure, Gateway, Passed              bool
	Failures                             []string
	Acked, Lost                          int
	// Clusters names them, if they were not the drill's own.
	Clusters string
	// RTO is nil if it was not measured, or if service never returned.
	RTO *time.Duration
	// RTOFromRepair is set if RTO is timed from a repair, and not from the fault.
	RTOFromRepair bool
	LongestPause  time.Duration
	// Checks is empty if the history was never judged.
	Checks   []Check
	Timeline []history.Bucket
	Marks    []Mark
	Steps    []Step
}

// Check is one kind of anomaly, and how many cases of it were found.
type Check struct {
	Name, Meaning string
	Count         int
}

// MarkKind is what happened at a Mark.
type MarkKind string

// The kinds of mark.
const (
	Fault     MarkKind = "fault"
	Repair    MarkKind = "repair"
	Promotion MarkKind = "promotion"
)

// Mark is an event that the plot shows.
type Mark struct {
	At   time.Duration
	Kind MarkKind
	Text string
}

// Step is something that the drill did or saw. One before the clients started has a negative time.
type Step struct {
	At   time.Duration
	Text string
}

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	styleText string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"count": count, "span": span, "clock": clock,
		"style": func() template.CSS { return template.CSS(styleText) },
	}).Parse(pageText))
)

// view is a Page, and what the template cannot work out.
type view struct {
	Page
	// Judged is false if no record was checked, so that a count of zero would say nothing.
	Judged bool
	// Unread counts the acknowledged records of which it is unknown whether they were lost.
	Unread             int
	Faults, Promotions int
	Events             []event
	// Plot is nil if there is nothing to draw.
	Plot *plot
}

// Write writes the whole page, or nothing if it cannot be made.
func Write(w io.Writer, p Page) error {
	v := view{Page: p, Judged: len(p.Checks) > 0 && p.Acked > 0, Events: number(p.Marks)}
	if i := slices.IndexFunc(p.Checks, func(c Check) bool { return c.Name == string(history.Unreadable) }); i >= 0 {
		v.Unread = p.Checks[i].Count
	}
	for _, m := range p.Marks {
		switch m.Kind {
		case Fault:
			v.Faults++
		case Promotion:
			v.Promotions++
		}
	}
	v.Plot = newPlot(p.Timeline, v.Events)

	var out bytes.Buffer
	if err := pageTemplate.Execute(&out, v); err != nil {
		return fmt.Errorf("make the report: %w", err)
	}
	_, err := out.WriteTo(w)
	return err
}

// count writes a number that is not negative with its thousands apart.
func count(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// span writes a length of time to about three figures, and never rounds one down to zero.
func span(d time.Duration) string {
	switch {
	case d > 0 && d < time.Millisecond:
		return fmt.Sprintf("%.2g ms", float64(d)/float64(time.Millisecond))
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// clock writes a moment, in the unit of the plot's axis.
func clock(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }
