//go:build alerts

package monitoring

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	// speed is how much sooner everything happens than in the files that are shipped.
	speed = 10
	// beat is the time between scrapes, and between evaluations.
	beat = 15 * time.Second / speed
	// patience only keeps a broken build from hanging the test.
	patience = 90 * time.Second
)

// durations matches the intervals, the waits and the windows.
var durations = regexp.MustCompile(`(interval: |for: |\[)(\d+[smh])\b`)

func hasten(t *testing.T, text string) string {
	return durations.ReplaceAllStringFunc(text, func(found string) string {
		parts := durations.FindStringSubmatch(found)
		d, err := time.ParseDuration(parts[2])
		must(t, err)
		return fmt.Sprintf("%s%dms", parts[1], (d / speed).Milliseconds())
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

type prometheus struct {
	address string
	began   time.Time
}

// startPrometheus checks the files as they were printed, and runs on hastened ones.
func startPrometheus(t *testing.T, scrape, rules string) *prometheus {
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yml")
	write := func(scrape, rules string) {
		must(t, os.WriteFile(config, []byte("rule_files: [alerts.yml]\n"+scrape), 0o644))
		must(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(rules), 0o644))
		run(t, "", "promtool", "check", "config", config)
	}
	write(scrape, rules)
	write(hasten(t, scrape), hasten(t, rules))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &prometheus{address: listener.Addr().String(), began: time.Now()}
	must(t, listener.Close())
	var log strings.Builder
	// The timeout ends it even if this program is killed.
	cmd := exec.Command("timeout", "20m", "prometheus", "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", p.address)
	cmd.Stderr = &log
	must(t, cmd.Start())
	t.Cleanup(func() {
		must(t, cmd.Process.Signal(os.Interrupt))
		if err := cmd.Wait(); err != nil || strings.Contains(log.String(), "Evaluating rule failed") {
			t.Errorf("Prometheus ended with %v, and logged:\n%s", err, &log)
		}
	})
	await(t, func() error { return p.get("query", url.Values{"query": {"1"}}, new(any)) })
	return p
}

func await(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(beat / 3) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", patience, err)
		}
	}
}

func (p *prometheus) get(route string, query url.Values, data any) error {
	client := http.Client{Timeout: patience}
	response, err := client.Get("http://" + p.address + "/api/v1/" + route + "?" + query.Encode())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer := struct {
		Error string
		Data  any
	}{Data: data}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		return fmt.Errorf("%s: %s %s", query.Get("query"), response.Status, answer.Error)
	}
	return nil
}

type series struct {
	Metric map[string]string
	// Values are pairs of a time and a number in a string.
	Values [][2]any
}

func (p *prometheus) now(t *testing.T, query string) []series {
	t.Helper()
	var data struct{ Result []series }
	must(t, p.get("query", url.Values{"query": {query}}, &data))
	return data.Result
}

func (p *prometheus) since(t *testing.T, start time.Time, query string) []series {
	t.Helper()
	var data struct{ Result []series }
	must(t, p.get("query_range", url.Values{
		"query": {query}, "start": {start.Format(time.RFC3339Nano)}, "end": {time.Now().Format(time.RFC3339Nano)}, "step": {fmt.Sprint(beat.Seconds() / 2)},
	}, &data))
	return data.Result
}

// alerts leaves out the one that tells of this machine's own disk.
const (
	alerts = `ALERTS{alertname!="HoldfastDiskFilling"}`
	firing = `ALERTS{alertname!="HoldfastDiskFilling", alertstate="firing"}`
)

// names gives alerts in order, as "Unprotected" or, for one of a site, "DiskFull east".
func names(found []series) []string {
	set := map[string]bool{}
	for _, s := range found {
		set[strings.TrimSpace(strings.TrimPrefix(s.Metric["alertname"], "Holdfast")+" "+s.Metric["site"])] = true
	}
	return slices.Sorted(maps.Keys(set))
}

func (p *prometheus) awaitFiring(t *testing.T, want ...string) {
	t.Helper()
	await(t, func() error {
		if got := names(p.now(t, firing)); !slices.Equal(got, want) {
			return fmt.Errorf("%q are firing, want %q", got, want)
		}
		return nil
	})
}

// awaitSettled waits until no alert is pending, but for those that wait for longer than this test runs.
// Whatever the fault would raise has then been raised.
func (p *prometheus) awaitSettled(t *testing.T) {
	t.Helper()
	await(t, func() error {
		pending := p.now(t, alerts+` unless ALERTS{alertstate="firing"} unless ALERTS{alertname="HoldfastBudgetBurning"}`)
		if len(pending) > 0 {
			return fmt.Errorf("%q are pending", names(pending))
		}
		return nil
	})
}
