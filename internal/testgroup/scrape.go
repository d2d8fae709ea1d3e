package testgroup

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// Scrape is one answer of a server's /metrics.
type Scrape struct {
	t    testing.TB
	text []byte
	// samples are by their series, spelt as the answer does: name{label="value"}.
	samples map[string]float64
}

// Scrape asks one of the group's servers.
func (g *Group) Scrape(name string) Scrape {
	g.t.Helper()
	servers := g.Topology.Servers()
	server := servers[slices.IndexFunc(servers, func(s regions.Server) bool { return s.Name == name })]
	return ScrapeAt(g.t, g.As("viewer").Identity(), server.HTTP)
}

// AwaitSample returns the first scrape in which a series has the value.
func (g *Group) AwaitSample(name, series string, want float64) Scrape {
	g.t.Helper()
	return g.AwaitScrape(name, fmt.Sprint(series, " ", want), func(s Scrape) bool { return s.Shows(map[string]float64{series: want}) })
}

// AwaitScrape returns the first scrape that satisfies the condition.
func (g *Group) AwaitScrape(name, what string, condition func(Scrape) bool) Scrape {
	g.t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(20 * time.Millisecond) {
		s := g.Scrape(name)
		if condition(s) {
			return s
		}
		if time.Now().After(deadline) {
			g.t.Fatalf("gave up waiting for %s in %s's metrics:\n%s", what, name, bytes.Join(ownLine.FindAll(s.text, -1), nil))
		}
	}
}

// ScrapeAt asks any server, by its HTTP address.
func ScrapeAt(t testing.TB, as *trust.Identity, address string) Scrape {
	t.Helper()
	body, err := serve.Open(t.Context(), as, address, serve.MetricsPath, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	s := Scrape{t: t, samples: make(map[string]float64)}
	if s.text, err = io.ReadAll(body); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(s.text)) {
		if i := strings.LastIndexByte(line, ' '); line[0] != '#' {
			if s.samples[line[:i]], err = strconv.ParseFloat(strings.TrimSpace(line[i:]), 64); err != nil {
				t.Fatal(err)
			}
		}
	}
	return s
}

// Has reports whether the series is there.
func (s Scrape) Has(series string) bool {
	_, ok := s.samples[series]
	return ok
}

// Value fails the test if the series is not there.
func (s Scrape) Value(series string) float64 {
	s.t.Helper()
	if !s.Has(series) {
		s.t.Fatalf("there is no %s", series)
	}
	return s.samples[series]
}

// Shows reports whether each series is there, with its value.
func (s Scrape) Shows(values map[string]float64) bool {
	for series, want := range values {
		if got, ok := s.samples[series]; !ok || got != want {
			return false
		}
	}
	return true
}

// Want checks the values of series.
func (s Scrape) Want(values map[string]float64) {
	s.t.Helper()
	for series, want := range values {
		if got := s.Value(series); got != want {
			s.t.Errorf("%s is %v, want %v", series, got, want)
		}
	}
}

var (
	ownLine   = regexp.MustCompile(`(?m)^holdfast_.*\n`)
	typeLine  = regexp.MustCompile(`(?m)^# TYPE (holdfast_\w+) (\w+)$`)
	labelName = regexp.MustCompile(`[{,](\w+)="`)
	tableRow  = regexp.MustCompile("(?m)^\\| `(holdfast_\\w+)` \\| (\\w+) \\|([^|]*)\\|")
	word      = regexp.MustCompile(`\w+`)
)

// WantDocumented checks that Holdfast's own metrics keep Prometheus's conventions, and that they are, by name, type
// and labels, those under some headings of docs/metrics.md, but for the ones that the caller knows to be absent.
func (s Scrape) WantDocumented(headings []string, absent ...string) {
	s.t.Helper()
	problems, err := promlint.New(bytes.NewReader(s.text)).Lint()
	if err != nil {
		s.t.Fatal(err)
	}
	for _, p := range problems {
		if strings.HasPrefix(p.Metric, "holdfast_") {
			s.t.Errorf("%s: %s", p.Metric, p.Text)
		}
	}
	documented, served := s.documented(headings), s.served()
	for _, name := range absent {
		delete(documented, name)
	}
	both := maps.Clone(served)
	maps.Copy(both, documented)
	for name := range both {
		if served[name] != documented[name] {
			s.t.Errorf("%s is served as %q, but docs/metrics.md has %q", name, served[name], documented[name])
		}
	}
}

func shape(kind string, labels []string) string {
	slices.Sort(labels)
	return fmt.Sprint(kind, " ", slices.Compact(labels))
}

func (s Scrape) served() map[string]string {
	shapes := make(map[string]string)
	for _, m := range typeLine.FindAllStringSubmatch(string(s.text), -1) {
		var labels []string
		for series := range s.samples {
			if strings.HasPrefix(series, m[1]+"{") || m[2] == "histogram" && strings.HasPrefix(series, m[1]+"_count{") {
				for _, label := range labelName.FindAllStringSubmatch(series, -1) {
					labels = append(labels, label[1])
				}
			}
		}
		shapes[m[1]] = shape(m[2], labels)
	}
	return shapes
}

func (s Scrape) documented(headings []string) map[string]string {
	// A test runs in its package's folder, at some depth.
	path := filepath.Join("docs", "metrics.md")
	page, err := os.ReadFile(path)
	for depth := 0; err != nil && depth < 4; depth++ {
		path = filepath.Join("..", path)
		page, err = os.ReadFile(path)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	shapes := make(map[string]string)
	for section := range strings.SplitSeq(string(page), "\n## ") {
		if heading, _, _ := strings.Cut(section, "\n"); slices.Contains(headings, heading) {
			for _, m := range tableRow.FindAllStringSubmatch(section, -1) {
				shapes[m[1]] = shape(m[2], word.FindAllString(m[3], -1))
			}
		}
	}
	return shapes
}
