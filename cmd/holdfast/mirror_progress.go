package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/serve"
)

// maxFaultLines is how many new faults one report spells out.
const maxFaultLines = 10

// progressLine is one report.
type progressLine struct {
	At time.Time `json:"at"`
	copying.Progress
	PerSecond int64 `json:"records_per_second"`
}

// watcher prints a worker's progress.
type watcher struct {
	output *format
	every  time.Duration
	banner string

	read   func() copying.Progress
	latest atomic.Pointer[progressLine]
}

func (w *watcher) watch(ctx context.Context, read func() copying.Progress) error {
	if w.read == nil {
		fmt.Fprintln(os.Stderr, w.banner)
	}
	w.read = read
	last := progressLine{At: time.Now(), Progress: copying.Progress{Copied: read().Copied}}
	for kafka.Pause(ctx, w.every) {
		line := progressLine{At: time.Now(), Progress: read()}
		line.PerSecond = int64(float64(line.Copied-last.Copied)/line.At.Sub(last.At).Seconds() + 0.5)
		w.latest.Store(&line)
		// Copying goes on even if nobody can read of it.
		if *w.output == formatJSON {
			_ = json.NewEncoder(os.Stdout).Encode(line)
		} else {
			fmt.Print(line.text(last.Faults))
		}
		last = line
	}
	return nil
}

func (w *watcher) answer(*http.Request) (any, error) {
	if line := w.latest.Load(); line != nil {
		return line, nil
	}
	return nil, serve.Refuse(http.StatusServiceUnavailable, "there is no report yet")
}

// text has a further line for each fault that is not among those told before.
func (l progressLine) text(told []copying.Fault) string {
	at := l.At.Format(time.TimeOnly)
	if l.Idle {
		return at + "  nothing to copy: the target has been made active; to copy back, mirror in the other direction\n"
	}
	old, causes := map[copying.Fault]bool{}, []string{}
	for _, f := range told {
		old[f] = true
	}
	var details []string
	for _, f := range l.Faults {
		if !slices.Contains(causes, f.Cause) {
			causes = append(causes, f.Cause)
		}
		if !old[f] {
			details = append(details, fmt.Sprintf("  %s: %s\n", cmp.Or(f.Subject, f.Cause), strings.Join(strings.Fields(f.Message), " ")))
		}
	}
	if more := len(details) - maxFaultLines; more > 0 {
		details = append(details[:maxFaultLines], fmt.Sprintf("  and %d more: see `holdfast status`\n", more))
	}
	faults := "no faults"
	if len(causes) > 0 {
		faults = fmt.Sprintf("%s (%s)", counted(int64(len(l.Faults)), "fault"), strings.Join(causes, ", "))
	} else if l.Topics == 0 {
		faults += "; is the source empty, or do the patterns match no topic's whole name?"
	}
	return fmt.Sprintf("%s  %s, %s, %s copied (%s/s), %s behind, %s, %s\n%s", at, counted(int64(l.Topics), "topic"), counted(int64(l.Partitions), "partition"),
		recordCount(l.Copied), grouped(l.PerSecond), known(l.Behind, "?", grouped), counted(int64(l.Groups), "group"), faults, strings.Join(details, ""))
}
