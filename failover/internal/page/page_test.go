package page

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/runbooks"
)

// manyTopics are the worst way to have 10,000 partitions.
func manyTopics() http.Handler {
	var l Listing[Topic]
	for i := range 10_000 {
		l.Rows = append(l.Rows, Topic{Name: fmt.Sprintf("Orders-%04d", i), Protection: "sync", Partitions: 1})
	}
	return serve.JSON(func(r *http.Request) (any, error) {
		return search(r, func(context.Context) (Listing[Topic], error) { return l, nil })
	})
}

func get(handler http.Handler, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
	return w
}

func TestABrowserIsSentOnePageOfWhatMatches(t *testing.T) {
	topics := manyTopics()
	for query, want := range map[string]string{
		"":                         "15 of 10000 from Orders-0000",
		"page=2":                   "15 of 10000 from Orders-0030",
		"page=9223372036854775807": "10 of 10000 from Orders-9990",
		"q=+oRDERS-12&page=1":      "15 of 100 from Orders-1215",
		"q=.*":                     "0 of 0",
	} {
		var e excerpt[Topic]
		if err := json.Unmarshal(get(topics, query).Body.Bytes(), &e); err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintf("%d of %d", len(e.Rows), e.Matches)
		if len(e.Rows) > 0 {
			got += " from " + e.Rows[0].Name
		}
		if got != want {
			t.Errorf("?%s gives %s, not %s", query, got, want)
		}
	}
	for _, query := range []string{"page=-1", "page=x", "q=" + strings.Repeat("x", maxSearchBytes+1)} {
		if w := get(topics, query); w.Code != http.StatusBadRequest {
			t.Errorf("?%.20s gives %d", query, w.Code)
		}
	}
}

func TestAGroupIsFoundByAnyOfItsTopicsAndListsTheFurthestBehindFirst(t *testing.T) {
	groups := Listing[Group]{Rows: []Group{NewGroup("billing", "Stable", nil, []Partition{
		{Topic: "a"}, {Topic: "b", Lag: new(int64(0))}, {Topic: "c", Lag: new(int64(7))}, {Topic: "unnamed", Lag: new(int64(3))},
	})}}
	if found := find(groups, "unnamed", 0); found.Matches != 1 || found.Rows[0].MoreTopics != 1 {
		t.Errorf("found %+v", found)
	}
	var order []string
	for _, p := range partitionsOf(groups, "billing").Rows {
		order = append(order, p.Topic)
	}
	if got := strings.Join(order, " "); got != "c unnamed b a" {
		t.Errorf("the order is %s", got)
	}
}

func BenchmarkSearchOf10000Topics(b *testing.B) {
	topics := manyTopics()
	for b.Loop() {
		b.ReportMetric(float64(get(topics, "q=orders").Body.Len()), "B/answer")
	}
}

func (p prose) String() string {
	text := p.Text
	if p.Kind == "runbook" {
		text = "holdfast runbook " + text
	}
	for _, child := range p.Children {
		text += child.String()
	}
	return text
}

func TestARunbookLosesOnlyItsMarkup(t *testing.T) {
	markup := regexp.MustCompile("(?m)^\\d+\\. |[-#|`*\\\\\\s]")
	for _, source := range runbooks.All() {
		tree, err := runbook(source.Name)
		if got, want := markup.ReplaceAllString(tree.String(), ""), markup.ReplaceAllString(source.Text, ""); err != nil || got != want {
			t.Errorf("%s: %v\n got %s\nwant %s", source.Name, err, got, want)
		}
	}
}

func TestEveryFileHasAType(t *testing.T) {
	files, err := fs.ReadDir(assets, "assets")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		w := httptest.NewRecorder()
		if sendFile(w, file.Name()); w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" {
			t.Errorf("%s: %d, %v", file.Name(), w.Code, w.Header())
		}
	}
}
