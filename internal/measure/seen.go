package measure

import (
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// SeenPath is a route of brokers and controllers. It answers with a [Seen].
const SeenPath = "/internal/v1/seen"

// Seen is the gist of a view of etcd, for when etcd itself cannot be asked.
type Seen struct {
	Revision stream.Revision `json:"revision"`
	// Term is 0 if the process has never read etcd.
	Term    stream.Term `json:"term"`
	Active  string      `json:"active"`
	Serving bool        `json:"serving"`
	// InSync means that some sync standby had no exception.
	InSync bool `json:"in_sync"`
	// Age is how long ago a member of etcd that had a leader last confirmed the view.
	Age time.Duration `json:"age"`
}

// See sums up a view.
func See(v decide.View, age time.Duration) Seen {
	reign := v.Reign()
	seen := Seen{Revision: v.Revision(), Term: reign.Term, Active: reign.Active, Age: age}
	seen.Serving = len(v.Topics()) > 0 && decide.CanServe(v, reign.Active, v.Live) == nil
	for _, region := range v.Standbys() {
		if _, out := v.AnyException(region); !out && !v.AsyncStandby(region) {
			seen.InSync = true
		}
	}
	return seen
}
