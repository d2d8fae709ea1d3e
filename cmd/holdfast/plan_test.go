package main

import (
	"math"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/sizing"
)

func TestThePlansInTheDocsAreWhatItPrints(t *testing.T) {
	text, err := os.ReadFile("../../docs/scaling.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```text\n\\$ holdfast (plan [^\n]*)\n(.*?)```").FindAllStringSubmatch(string(text), -1)
	if len(examples) < 3 {
		t.Fatalf("found %d examples", len(examples))
	}
	for _, example := range examples {
		shown, refusal, refused := strings.Cut(example[2], "holdfast: ")
		status := exitOK
		if refused {
			status = exitFailed
		}
		newUser(t).expect(status, strings.Fields(example[1])...).mentions(strings.TrimSuffix(shown, "…\n"), refusal)
	}
}

func TestAPlanTakesOtherFiguresAndPrintsJSON(t *testing.T) {
	var usual, larger sizing.Plan
	args := strings.Fields("plan --rate 700k --size 100B --retention 7d -o json")
	newUser(t).expect(exitOK, args...).decode(&usual)
	newUser(t).expect(exitOK, append(args, "--broker-disk", "16TB")...).decode(&larger)
	if usual.Brokers != 23 || larger.Brokers != 12 || larger.Figures.BrokerDisk != 16e12 || larger.BoundBy != "disk" {
		t.Errorf("got %+v, and then %+v", usual, larger)
	}
	newUser(t).expect(exitFailed, strings.Fields("plan --rate 999999999999999999G --size 16MB --retention 999999999999999999w --utilization 0.000000000000000001%")...).mentions("the limit is 50,000")
}

func TestQuantities(t *testing.T) {
	for _, c := range []struct {
		kind  dimension
		texts map[string]float64 // zero if it is refused
	}{
		{aMessageRate, map[string]float64{"700k": 7e5, "2M/s": 2e6, "700,000": 7e5, "8.64G/day": 1e5, "2m": 0, "1,5k": 0, "1e6": 0, "0": 0, "-1": 0, "5/": 0, "NaN": 0, "": 0}},
		{aSize, map[string]float64{"100B": 100, "100": 100, "2KB": 2000, " 2 kib ": 2048, "8TB": 8e12, "2Kb": 0, "2K": 0}},
		{aByteRate, map[string]float64{"250MB/s": 250e6, "10Gbit": 1.25e9, "10Gbps": 1.25e9, "10Gb": 0}},
		{aSpan, map[string]float64{"7d": 604800, "1.5h": 5400, "7 days": 604800, "7": 0, "1h30m": 0}},
		{aShare, map[string]float64{"60%": 0.6, "0.6": 0.6}},
	} {
		for text, want := range c.texts {
			var got float64
			if err := (quantity{c.kind, &got}).Set(text); (err != nil) != (want == 0) || math.Abs(got-want) > want*1e-12 {
				t.Errorf("%q as a %s: got %v, %v; want %v", text, c.kind.name, got, err, want)
			}
		}
	}
}

func TestLoadsThatMakeNoSense(t *testing.T) {
	newUser(t).expect(exitUsage, "plan").mentions("--rate, --size and --retention")
	for _, flag := range []string{"--local-retention 8d", "--peak 0.5", "--compression 0.25", "--size 1GB", "--replicas 0", "--standbys 3", "--readers -1", "--utilization 60", "--broker-disk 0"} {
		newUser(t).expect(exitUsage, strings.Fields("plan --rate 700k --size 100B --retention 7d "+flag)...).mentions(strings.Fields(flag)[0])
	}
}
