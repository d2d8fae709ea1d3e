package runbooks

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

var (
	alertName = regexp.MustCompile(`\bHoldfast[A-Z]\w+`)
	// metricName leaves out a histogram's suffix.
	metricName = regexp.MustCompile(`\b(holdfast_\w+?)(?:_bucket)?\b`)
	// givenWay finds the alerts that a rule gives way to.
	givenWay = regexp.MustCompile(`alertname=~?"Holdfast\(?([\w|]+)`)
)

type rule struct {
	Alert, Expr         string
	Labels, Annotations map[string]string
}

func alerts(t *testing.T) []rule {
	var file struct{ Groups []struct{ Rules []rule } }
	if err := yaml.Unmarshal([]byte(AlertRules), &file); err != nil || len(file.Groups) != 1 {
		t.Fatalf("want one group, since only then are the rules evaluated in order; found %d: %v", len(file.Groups), err)
	}
	return slices.DeleteFunc(file.Groups[0].Rules, func(r rule) bool { return r.Alert == "" })
}

func doc(t *testing.T, name string) string {
	text, err := os.ReadFile("../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAlertsAndPagesNameEachOther(t *testing.T) {
	want, table := map[string][]string{}, doc(t, "monitoring.md")
	for _, a := range alerts(t) {
		name := strings.TrimPrefix(a.Annotations["runbook"], "holdfast runbook ")
		if _, ok := Find(name); !ok || !strings.HasSuffix(a.Annotations["runbook_url"], "/runbooks/"+name+".md") {
			t.Errorf("%s does not link to one runbook that exists: %q", a.Alert, a.Annotations)
		}
		want[name] = append(want[name], a.Alert)
		row := "(?m)^\\| `" + a.Alert + "` \\| " + a.Labels["severity"] + ` \|.*/runbooks/` + name + `\.md\) \|$`
		if !regexp.MustCompile(row).MatchString(table) {
			t.Errorf("docs/monitoring.md has no row for %s with its severity and runbook", a.Alert)
		}
	}
	for _, p := range All() {
		got := slices.Compact(slices.Sorted(slices.Values(alertName.FindAllString(p.Text, -1))))
		if slices.Sort(want[p.Name]); !slices.Equal(got, want[p.Name]) {
			t.Errorf("%s names the alerts %q, and %q link to it", p.Name, got, want[p.Name])
		}
	}
}

// A misspelt name would raise a storm, and a circle would flap.
func TestAlertsGiveWayOnlyToEarlierOnes(t *testing.T) {
	earlier, found := map[string]bool{}, 0
	for _, a := range alerts(t) {
		for _, match := range givenWay.FindAllStringSubmatch(a.Expr, -1) {
			for name := range strings.SplitSeq(match[1], "|") {
				if found++; !earlier["Holdfast"+name] {
					t.Errorf("%s gives way to Holdfast%s, which does not come before it", a.Alert, name)
				}
			}
		}
		earlier[a.Alert] = true
	}
	if found == 0 {
		t.Error("no alert gives way to another")
	}
}

func TestEveryMetricThatIsUsedIsDocumented(t *testing.T) {
	if !json.Valid([]byte(Dashboard)) {
		t.Error("the dashboard is not JSON")
	}
	documented := doc(t, "metrics.md")
	for file, text := range map[string]string{"alerts.yml": AlertRules, "dashboard.json": Dashboard} {
		used := metricName.FindAllStringSubmatch(text, -1)
		if len(used) == 0 {
			t.Errorf("%s uses no metric", file)
		}
		for _, match := range used {
			if !strings.Contains(documented, "`"+match[1]+"`") {
				t.Errorf("%s uses %s, which is not in docs/metrics.md", file, match[1])
			}
		}
	}
}
