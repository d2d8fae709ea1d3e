//go:build alerts

package monitoring

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// onlyOfPairs are the metrics that a group of Holdfast's own clusters lacks.
var onlyOfPairs = []string{"holdfast_cluster_up", "holdfast_mirror_connected", "holdfast_mirror_faults"}

var selector = regexp.MustCompile(`\bholdfast_\w+(\{[^}]*\})?`)

// checkInputs stands in for the alerts that no fault here raises: their selectors must find real series.
func checkInputs(t *testing.T, p *prometheus, rules string) {
	for _, s := range slices.Compact(slices.Sorted(slices.Values(selector.FindAllString(rules, -1)))) {
		if !slices.Contains(onlyOfPairs, s) && len(p.since(t, p.began, s)) == 0 {
			t.Errorf("the rules use %s, which has never had a value", s)
		}
	}
}

// checkDashboard asks as Grafana would, for the time of the whole test.
func checkDashboard(t *testing.T, p *prometheus, text string) {
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct {
				Expr    string
				Instant bool
			}
		}
	}
	must(t, json.Unmarshal([]byte(text), &dashboard))
	group := ""
	for _, v := range dashboard.Templating.List {
		if parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(v.Query); v.Name == "group" && parts != nil {
			for _, s := range p.now(t, parts[1]) {
				group = s.Metric[parts[2]]
			}
		}
	}
	variables := strings.NewReplacer("$group", group, "$__rate_interval", (4 * beat).String(), "$__range", "1h")
	hasNumber := func(s series) bool {
		return slices.ContainsFunc(s.Values, func(v [2]any) bool { return v[1] != "NaN" })
	}
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries++
			query := variables.Replace(target.Expr)
			if !slices.ContainsFunc(p.since(t, p.began, query), hasNumber) || target.Instant && len(p.now(t, query)) != 1 {
				t.Errorf("%q has no data, or no single value, from %s", panel.Title, query)
			}
		}
	}
	if t.Logf("%d queries of group %q", queries, group); queries == 0 || group == "" {
		t.Error("the dashboard has no query, or finds no group")
	}
}
