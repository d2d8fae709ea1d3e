package member

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/regions"
)

const (
	reportPath    = "/etcd/v1/report"
	reportTimeout = time.Second
)

// report is what a member tells those that have no data.
type report struct {
	Group  string `json:"group"`
	Name   string `json:"name"`
	Ticket string `json:"ticket,omitempty"`
	Roster roster `json:"roster,omitempty"`
	// Empty is whether it has no part in any cluster yet.
	Empty bool `json:"empty"`
	// Running is whether its etcd answers peers, with or without a quorum.
	Running bool `json:"running"`
	// WantsTurn is whether it is defragmenting or starting etcd again, or about to.
	WantsTurn bool `json:"wants_turn,omitempty"`
	// Listed has the members that its file names.
	Listed []string `json:"listed,omitempty"`
}

func (m *member) publish(running bool) {
	f := m.folder
	m.report.Store(&report{
		Group: m.group, Name: m.Name, Ticket: f.Ticket, Roster: f.Roster,
		Empty: !f.hasLog && f.Roster == nil, Running: running,
	})
}

func (m *member) serveReport(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	r := *m.report.Load()
	r.WantsTurn, r.Listed = m.wantsTurn.Load() || m.restarting.Load(), m.listed()
	_ = json.NewEncoder(w).Encode(r) // a reader that misses it asks again
}

// survey asks all the others at once. Those that give no report are left out.
func (m *member) survey(ctx context.Context) map[string]report {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	var (
		asking  sync.WaitGroup
		mu      sync.Mutex
		reports = map[string]report{}
	)
	for _, other := range m.others() {
		asking.Go(func() {
			if r, ok := m.ask(ctx, other); ok {
				mu.Lock()
				defer mu.Unlock()
				reports[other.Name] = r
			}
		})
	}
	asking.Wait()
	return reports
}

func (m *member) ask(ctx context.Context, other regions.EtcdMember) (r report, ok bool) {
	err := serve.Ask(ctx, m.topology.Identity(), other.HTTP, reportPath, nil, &r)
	return r, err == nil && r.Group == m.group && r.Name == other.Name
}
