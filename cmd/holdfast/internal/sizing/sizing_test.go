package sizing

import (
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var round = Figures{BrokerWrite: 99e6, BrokerMessages: 1e6, BrokerRead: 200e6, BrokerNetwork: 1e9, BrokerDisk: 1e12, BrokerReplicas: 1000, Worker: 50e6, Partition: 10e6, Utilization: 0.5}

// It stores 100 MB a second.
var steady = Load{Rate: 100_000, Peak: 1, Size: 990, Compression: 1, Retention: 3600, Replicas: 3, Standbys: 1, Readers: 1}

func TestPlansWorkedByHand(t *testing.T) {
	for name, c := range map[string]struct {
		change           func(*Load, *Figures)
		brokers          int
		boundBy          string
		workers          int
		gigabits, stored float64
	}{
		// Three brokers' worth of writes and one of reads, at half, and a spare.
		"as it is":     {func(*Load, *Figures) {}, 9, "throughput", 5, 1.6, 0},
		"at its peak":  {func(l *Load, _ *Figures) { l.Peak = 2 }, 17, "throughput", 9, 3.2, 0},
		"compressed":   {func(l *Load, _ *Figures) { l.Compression = 2 }, 8, "throughput", 3, 0.8, 0},
		"no standby":   {func(l *Load, _ *Figures) { l.Standbys = 0 }, 8, "throughput", 0, 0, 0},
		"tiny records": {func(l *Load, _ *Figures) { l.Rate, l.Size = 5e6, 10 }, 33, "throughput", 5, 1.6, 0},
		// 300 TB, on disks that take 0.8.
		"kept long":      {func(l *Load, _ *Figures) { l.Retention = 1e6 }, 377, "disk", 5, 1.6, 0},
		"tiered":         {func(l *Load, _ *Figures) { l.Retention, l.LocalRetention = 1e6, 3600 }, 10, "throughput", 5, 1.6, 100e12},
		"a slow network": {func(_ *Load, f *Figures) { f.BrokerNetwork = 50e6 }, 17, "network", 5, 1.6, 0},
		"partitions":     {func(l *Load, _ *Figures) { l.Partitions = 20_000 }, 61, "partitions", 5, 1.6, 0},
		"a trickle":      {func(l *Load, _ *Figures) { l.Rate = 100 }, 3, "replicas", 2, 0.0016, 0},
	} {
		l, f := steady, round
		c.change(&l, &f)
		p := Size(l, f)
		if p.Brokers != c.brokers || p.BoundBy != c.boundBy || p.Workers != c.workers || math.Abs(p.WAN/1e9-c.gigabits) > 1e-9 || p.ObjectStore != c.stored {
			t.Errorf("%s: %+v", name, p)
		}
	}
	// Five workers bring nine links each, and the other brokers eight.
	if p := Size(steady, round); p.Partitions != 10 || *p.CatchUp != 3600 || p.Limits[0].Used != 53 || len(p.Passed()) > 0 {
		t.Errorf("%+v", p)
	}
}

func TestMoreLoadNeverNeedsLessAndDisksAreNeverOverfull(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := steady
		l.Rate, l.Size, l.Retention = rapid.Float64Range(1e-3, 1e12).Draw(t, "rate"), rapid.Float64Range(1, 1e7).Draw(t, "size"), rapid.Float64Range(1, 1e8).Draw(t, "retention")
		less := Size(l, Defaults)
		*rapid.SampledFrom([]*float64{&l.Rate, &l.Size, &l.Retention, &l.Peak}).Draw(t, "what grows") *= rapid.Float64Range(1, 100).Draw(t, "by")
		more := Size(l, Defaults)
		if more.Brokers < less.Brokers || more.Workers < less.Workers || more.Partitions < less.Partitions || len(more.Passed()) == 0 && more.DiskUsed > fullDisk*Defaults.BrokerDisk {
			t.Fatalf("from %+v to %+v", less, more)
		}
	})
}

// `make bench` rewrites that page.
func TestTheDefaultsFollowTheMeasurements(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	for row, assumed := range map[string]float64{
		`1 KB records, MB/s \|`:                            Defaults.BrokerWrite,
		`100 B records, MB/s \|`:                           Defaults.BrokerMessages * 100,
		`Catching up, MB/s \|`:                             Defaults.BrokerRead * 3,
		`At 30 ms: 1 KB records, MB/s \|[^|]*\| No delay:`: Defaults.Worker * 2,
	} {
		match := regexp.MustCompile(`\n\| ` + row + ` (\d[\d,.]*) `).FindSubmatch(page)
		if match == nil {
			t.Fatalf("no row matches %s", row)
		}
		measured, err := strconv.ParseFloat(strings.ReplaceAll(string(match[1]), ",", ""), 64)
		if err != nil {
			t.Fatal(err)
		}
		// Runs on one machine differ by about a fifth.
		if math.Abs(assumed/1e6/measured-1) > 0.2 {
			t.Errorf("%s is %v, and the defaults take it for %v; change them, and docs/scaling.md", row, measured, assumed/1e6)
		}
	}
}
