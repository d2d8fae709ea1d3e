package verify

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/regions"
)

func TestOnlyTheSumsOfTieredLogsGetLonger(t *testing.T) {
	for tiered, want := range map[bool]time.Duration{false: askLimit, true: tieredSumLimit} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(checksum.Answer{Log: &checksum.Log{Tiered: tiered}})
		}))
		t.Cleanup(server.Close)
		var b regions.Broker
		b.HTTP = server.Listener.Addr().String()
		s := newSummer(b, nil)
		if _, err := s.ask(t.Context(), checksum.Question{}); err != nil {
			t.Fatal(err)
		}
		if sum, description := s.limit(checksum.Question{To: 1}), s.limit(checksum.Question{}); sum != want || description != askLimit {
			t.Errorf("tiered %t: a sum gets %v, and a description %v", tiered, sum, description)
		}
	}
}
