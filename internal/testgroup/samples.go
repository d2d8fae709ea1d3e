package testgroup

import (
	"bufio"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/serve"
)

// Samples are a server's metrics, by their series as it writes them: name{label="value"}.
type Samples map[string]float64

// Are reports whether each of the wanted series is there, with its value.
func (s Samples) Are(wanted Samples) bool {
	for series, value := range wanted {
		if got, has := s[series]; !has || got != value {
			return false
		}
	}
	return true
}

// AwaitSamples returns the first scrape of a server that satisfies the condition. It keeps only Holdfast's own metrics.
func (g *Group) AwaitSamples(server, what string, condition func(Samples) bool) Samples {
	g.t.Helper()
	var address string
	for _, s := range g.Topology.Servers() {
		if s.Name == server {
			address = s.HTTP
		}
	}
	for deadline := time.Now().Add(Patience); ; time.Sleep(50 * time.Millisecond) {
		samples, err := g.samples(address)
		if err == nil && condition(samples) {
			return samples
		}
		if time.Now().After(deadline) {
			g.t.Fatalf("gave up waiting for %s in %s's metrics (%v): %v", what, server, err, samples)
		}
	}
}

func (g *Group) samples(address string) (Samples, error) {
	body, err := serve.Open(g.t.Context(), g.As("viewer").Identity(), address, serve.MetricsPath, nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	samples, lines := make(Samples), bufio.NewScanner(body)
	for lines.Scan() {
		if line := lines.Text(); strings.HasPrefix(line, "holdfast_") {
			space := strings.LastIndexByte(line, ' ')
			if samples[line[:space]], err = strconv.ParseFloat(line[space+1:], 64); err != nil {
				return nil, err
			}
		}
	}
	return samples, lines.Err()
}
