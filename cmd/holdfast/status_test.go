package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/failover"
)

var updateScreens = flag.Bool("update-screens", false, "rewrite testdata/status/*.txt from the JSON beside them")

func statusFrom(t *testing.T, path string) (s failover.Status) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Each JSON file is what status printed for a local deployment in that state.
func TestTheStatusScreens(t *testing.T) {
	paths, err := filepath.Glob("testdata/status/*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no statuses: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			got, golden := statusScreen(statusFrom(t, path)), strings.TrimSuffix(path, "json")+"txt"
			if *updateScreens {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(golden); err != nil || got != string(want) {
				t.Errorf("got\n%s\nwant (%v)\n%s", got, err, want)
			}
			painted := coloured(got)
			if painted == got || regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(painted, "") != got {
				t.Errorf("colour changes nothing, or more than colour:\n%q", painted)
			}
		})
	}
}

func TestTheWorstScreenHasFortyLines(t *testing.T) {
	s := statusFrom(t, "testdata/status/active-down.json")
	s.Unmirrored, s.Pause, s.Operation = &failover.Unmirrored{Topics: 1}, &failover.PauseStatus{}, &failover.OperationStatus{}
	for i := range 500 {
		s.Problems = append(s.Problems, "a problem")
		s.Nodes = append(s.Nodes, failover.NodeStatus{Name: fmt.Sprint("b", i), Role: "broker", Region: "west", Zone: fmt.Sprint("z", i%20), Up: i != 499})
	}
	shows := func(want string) {
		if screen := statusScreen(s); strings.Count(screen, "\n") > 40 || !strings.Contains(screen, want) {
			t.Errorf("%d lines, which should have %q:\n%s", strings.Count(screen, "\n"), want, screen)
		}
	}
	shows("b499 (DOWN)")
	for i := range 10 {
		s.Nodes = append(s.Nodes, failover.NodeStatus{Role: "gateway", Region: fmt.Sprint("s", i/2), Address: fmt.Sprint("lb:", i/2), Up: i > 0})
	}
	shows("s0 1/2 up at lb:0; s1 2/2 up at lb:1; s2 2/2 up at lb:2; 2 more")
	s.Regions = append(s.Regions, failover.RegionStatus{Name: "south", Role: "standby", Mode: "async"})
	s.Mirror = append(s.Mirror, failover.MirrorLag{Standby: "south", Protection: "sync"}, failover.MirrorLag{Standby: "south", Protection: "async"})
	shows("async to south")
	shows("async standby")
}

func TestBadUsageOfStatusLagAndOffsets(t *testing.T) {
	for args, message := range map[string]string{
		"status --watch --interval 0s":             "at least",
		"lag a b":                                  "one group name",
		"offsets":                                  "reset or translate",
		"offsets translate --topic t":              "--partition",
		"offsets reset g --to-latest":              "--topic",
		"offsets reset g --topic t":                "one of",
		"offsets reset g --topic t --to-offset -1": "negative",
	} {
		newUser(t).expect(exitUsage, strings.Fields(args)...).mentions(message)
	}
}

func TestTimesToResetTo(t *testing.T) {
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"90m": "10:30:00", "2026-01-31T12:30:00+02:00": "10:30:00",
		"-5m": "above zero", "0": "above zero", "yesterday": "neither", "2026-01-31 09:00": "neither", "2026-01-31T12:00:01Z": "future",
	} {
		at, err := pastTime(text, now)
		got := at.UTC().Format(time.TimeOnly)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestAGroupsNameStaysText(t *testing.T) {
	var p page
	lagPage(&p, failover.ConsumerLag{Groups: []failover.GroupLag{{Group: "a\x1b[2J\tb\n", State: "Empty"}}})
	if got, want := p.aligned(), `Group "a\x1b[2J\tb\n" (no members) has committed nothing.`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
