package failover_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// What a browser makes of these answers is for `make ui-test`.
func TestThePagesRoutes(t *testing.T) {
	g := observe(t, testgroup.Options{})
	s, address := shift{t, g.Group}, g.Topology.Controllers()[0].HTTP
	g.topic("orders", 2)
	for path, want := range map[string]string{
		"/":                              "<title>Holdfast</title>",
		"/page/main.js":                  "import",
		"/page/assets":                   "the page has no file",
		"/internal/v1/page/overview":     `"headline":{"text":"Protected: west can take over with no loss","tone":"good"}`,
		"/internal/v1/page/topics?q=ord": `{"name":"orders","protection":"sync","partitions":2,"state":{"text":"healthy"`,
		"/internal/v1/page/runbook?name=zone-loss": `{"kind":"runbook","text":"failback"}`,
	} {
		s.until(func() error {
			if _, answer := s.call(g.Topology, address, http.MethodGet, path, ""); !strings.Contains(answer, want) {
				return fmt.Errorf("%s lacks %s: %s", path, want, answer)
			}
			return nil
		})
	}

	var index map[string]string
	s.must(serve.Ask(t.Context(), nil, address, serve.IndexPath, nil, &index))
	for pattern := range index {
		if path := strings.TrimSuffix(strings.TrimPrefix(pattern, "GET "), "{$}"); path == "/" || strings.Contains(path, "/page/") {
			if status, _ := s.call(g.Topology, address, http.MethodGet, path, "", "Host", "rebound.example"); status != http.StatusForbidden {
				t.Errorf("%s answers a stranger's name with %d", path, status)
			}
		}
	}

	response, err := http.Get(failover.PageAddresses(g.Topology)[0])
	s.must(err)
	defer response.Body.Close()
	if policy := response.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
}
