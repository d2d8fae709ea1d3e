package page

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

var keep = flag.String("keep", "", "write the sample pages, whose figures are made up, to this folder")

// sample is a made-up drill with outages that are evenly spread.
func sample(length, bucket time.Duration, outages int) Page {
	p := Page{
		Drill: "sample", Description: "Kills every process of the active zone under load, and deletes its disks.",
		Command: "holdfast drill random --seed 7 --duration 10m --rtt 30ms", Version: "v1", Seed: 7, RTT: 30 * time.Millisecond,
		Began: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Passed: true,
		Steps: []Step{{-2 * time.Second, "16 processes are up; east is active and protected"}},
	}
	for _, kind := range history.Kinds() {
		p.Checks = append(p.Checks, Check{Name: string(kind), Meaning: kind.Meaning()})
	}
	period := length / time.Duration(outages)
	down, pause := period*2/5, period/5
	p.RTO, p.LongestPause = &pause, pause
	for at := down; at < length; at += period {
		p.Marks = append(p.Marks,
			Mark{at, Fault, "killed all 7 processes in east"}, Mark{at + pause, Repair, "started them again"},
			Mark{at + pause*9/10, Promotion, "west is active"})
		p.Steps = append(p.Steps, Step{at, "killed all 7 processes in east with SIGKILL, and deleted their disks"})
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for at := time.Duration(0); at < length; at += bucket {
		b := history.Bucket{At: at}
		if since := at%period - down; since < 0 || since >= pause {
			b.Acked = int(bucket.Seconds() * (1900 + 200*rng.Float64()))
			b.P50 = time.Duration(40+rng.IntN(8)) * time.Millisecond
			b.P99 = b.P50 + time.Duration(10+rng.IntN(40))*time.Millisecond
			if since >= pause && since < pause+bucket {
				b.Acked, b.P50, b.P99 = 2*b.Acked, pause/2, pause
			}
		}
		p.Timeline, p.Acked = append(p.Timeline, b), p.Acked+b.Acked
	}
	return p
}

func short() Page { return sample(10*time.Second, 100*time.Millisecond, 1) }

func long() Page { return sample(10*time.Minute, time.Second, 20) }

func render(t *testing.T, p Page) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, p); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWhatAPageSays(t *testing.T) {
	failed, unread, mended := long(), short(), short()
	mended.RTOFromRepair = true
	failed.Passed, failed.Lost, failed.Checks[0].Count, failed.RTO = false, 1234, 1234, nil
	failed.Failures = []string{"1234 lost (acknowledged, but not at that offset in the final log): partition 3 offsets 100-1333"}
	unread.Passed, unread.Checks[1].Count = false, 5

	for name, c := range map[string]struct {
		page     Page
		has, not []string
	}{
		"passed": {short(), []string{">Passed<", ">0 records<", ">2.00 s<", short().Command, "<dd>7</dd>", "2 January 2026", history.Lost.Meaning(), "from the fault until"}, []string{"Failed", "Unknown", "from the repair"}},
		"mended": {mended, []string{"from the repair, not the fault, until"}, []string{"from the fault"}},
		"failed": {failed, []string{">Failed<", ">1,234 records<", "offsets 100-1333", "Not measured", ">60</text>"}, []string{"Passed"}},
		"unread": {unread, []string{">Unknown<", "could not be read back"}, []string{">0 records<"}},
		"empty":  {Page{}, []string{">Failed<", ">Unknown<", "Not measured", "Too little"}, []string{">0 records<", ">0 ms<", "0001"}},
		"unjudged": {
			Page{Checks: short().Checks, Timeline: []history.Bucket{{}, {At: time.Second}}, Marks: short().Marks},
			[]string{">Unknown<", ">unknown</td>"}, []string{">0 records<", ">0</td>"},
		},
	} {
		text := render(t, c.page)
		for _, want := range c.has {
			if !strings.Contains(text, want) {
				t.Errorf("the %s page lacks %q", name, want)
			}
		}
		for _, unwanted := range append(c.not, "NaN", "Inf", "ZgotmplZ", "<script", "<link", "src=", "href=", "url(", "@import") {
			if strings.Contains(text, unwanted) {
				t.Errorf("the %s page has %q", name, unwanted)
			}
		}
		if *keep != "" {
			if err := os.WriteFile(filepath.Join(*keep, name+".html"), []byte(text), 0o644); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestTextStaysText(t *testing.T) {
	with := func(text string) string {
		p := short()
		p.Drill, p.Description, p.Command, p.Version, p.Failures = text, text, text, text, []string{text}
		p.Checks, p.Steps = []Check{{text, text, 1}}, []Step{{0, text}}
		p.Marks = []Mark{{0, Fault, text}, {0, MarkKind(text), text}}
		return render(t, p)
	}
	plain, marked := with("plain"), with(`"'></title></svg></pre><b class="x">&amp;{{.Seed}}`)
	for _, special := range []string{"<", ">", `"`, "'"} {
		if got, want := strings.Count(marked, special), strings.Count(plain, special); got != want {
			t.Errorf("the page has %d of %s, and %d with plain text", got, special, want)
		}
	}
	if got, want := strings.Count(marked, "&amp;amp;{{.Seed}}"), strings.Count(plain, "plain"); got != want {
		t.Errorf("the text is shown whole %d times, want %d", got, want)
	}
}

func TestThePlotIsTrueToItsAxes(t *testing.T) {
	const ms = time.Millisecond
	p := newPlot([]history.Bucket{
		{At: 0, Acked: 200, P50: 10 * ms, P99: 100 * ms}, {At: 500 * ms},
		{At: 1000 * ms, Acked: 100, P50: 100 * ms, P99: 1000 * ms}, {At: 1500 * ms, Acked: 1, P50: 10 * ms, P99: 10 * ms},
	}, nil)
	place := func(ticks []tick, label string) float64 {
		for _, tick := range ticks {
			if tick.Label == label {
				return tick.At
			}
		}
		t.Fatalf("no tick of %v says %s", ticks, label)
		return 0
	}
	x := func(label string) float64 { return place(p.Times, label) }
	rate := func(label string) float64 { return place(p.Rate.Ticks, label) }
	latency := func(label string) float64 { return place(p.Latency.Ticks, label) }
	half, last := (x("0")+x("1"))/2, (x("1")+x("2"))/2

	if want := fmt.Sprintf("M%g %gH%gV%gH%gV%gH%g", x("0"), rate("400"), half, rate("0"), x("1"), rate("200"), last); p.RateLine != want {
		t.Errorf("the rate is %s, want %s", p.RateLine, want)
	}
	// The pen is lifted where nothing was acknowledged.
	want := fmt.Sprintf("M%g %gH%gM%g %gH%gV%gH%g", x("0"), latency("100 ms"), half, x("1"), latency("1 s"), last, latency("10 ms"), x("2"))
	if p.P99 != want {
		t.Errorf("p99 is %s, want %s", p.P99, want)
	}
	if len(p.Silences) != 1 || p.Silences[0] != (band{half, x("1") - half}) {
		t.Errorf("the silences are %v", p.Silences)
	}
}

func TestNoMarkCoversAnother(t *testing.T) {
	page := long()
	events := number(page.Marks)
	newPlot(page.Timeline, events)
	for i, a := range events {
		for _, b := range events[:i] {
			if b.At > a.At || math.Abs(a.X-b.X) < markSize && math.Abs(a.Y-b.Y) < markSize {
				t.Errorf("%+v covers %+v, or comes before it", a, b)
			}
		}
	}
}
