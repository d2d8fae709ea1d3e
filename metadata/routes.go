package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
)

// The routes by which controllers and brokers read etcd for a [relay].
const (
	viewPath        = "/internal/v1/etcd/view"
	quorumPath      = "/internal/v1/etcd/quorum"
	memberPath      = "/internal/v1/etcd/member"
	heldPath        = "/internal/v1/etcd/held"
	memberParameter = "endpoint"
)

const (
	// maxViews is how many views a server reads or sends at once. More wait their turn.
	maxViews = 16
	// watchGrace is how long the watch has to show a quorum's revision, before etcd is read afresh.
	watchGrace = 100 * time.Millisecond
)

// withheld never leaves the servers: credentials, and what no command reads from a view.
var withheld = []decide.Key{decide.UsersPrefix, decide.ACLsPrefix, decide.QuotasPrefix, decide.WebhooksPrefix}

// holding is the view that the asker has.
type holding struct {
	era      decide.Era
	cluster  string
	revision stream.Revision
}

func holdingOf(v *View) holding { return holding{v.Era(), v.ClusterID(), v.Revision()} }

func (h holding) query() url.Values {
	return url.Values{"era_term": {fmt.Sprint(h.era.Term)}, "era_id": {h.era.ID}, "cluster": {h.cluster}, "revision": {fmt.Sprint(h.revision)}}
}

// askersHolding takes a figure that it cannot read for 0, which is an asker that has nothing.
func askersHolding(r *http.Request) holding {
	query := r.URL.Query()
	term, _ := strconv.ParseInt(query.Get("era_term"), 10, 32)
	revision, _ := strconv.ParseInt(query.Get("revision"), 10, 64)
	return holding{decide.Era{Term: stream.Term(term), ID: query.Get("era_id")}, query.Get("cluster"), stream.Revision(revision)}
}

// viewAnswer has all of a view's records if it is Whole, and otherwise those put since the asker's.
type viewAnswer struct {
	Version  int             `json:"version"`
	Era      decide.Era      `json:"era"`
	Cluster  string          `json:"cluster"`
	Revision stream.Revision `json:"revision"`
	Whole    bool            `json:"whole"`
	// Count is how many records the whole would have.
	Count   int          `json:"count"`
	Records []sentRecord `json:"records"`
}

type sentRecord struct {
	Key      decide.Key      `json:"key"`
	Revision stream.Revision `json:"revision"`
	Value    json.RawMessage `json:"value"`
}

// MarshalJSON runs once the status has been sent, so the asker hears early that this server will answer.
func (c changes) MarshalJSON() ([]byte, error) {
	v, since := c.view, c.since
	a := viewAnswer{Version: formatVersion, Era: v.Era(), Cluster: v.ClusterID(), Revision: v.Revision()}
	a.Whole = since.cluster == "" || since.cluster != a.Cluster || since.era != a.Era
	if !a.Whole && since.revision >= a.Revision {
		return json.Marshal(a)
	}
	for r := range v.Under("") {
		if slices.ContainsFunc(withheld, r.Key.Under) {
			continue
		}
		if a.Count++; a.Whole || r.Revision > since.revision {
			value, err := encode(r.Value)
			if err != nil {
				return nil, err
			}
			a.Records = append(a.Records, sentRecord{r.Key, r.Revision, json.RawMessage(value)})
		}
	}
	return json.Marshal(a)
}

// changes encodes as a [viewAnswer].
type changes struct {
	view  *View
	since holding
}

// Routes let those who may read, but are no members, see etcd through a running store. Status 503 is this
// site's verdict on etcd.
func (s *Store) Routes() serve.Routes {
	turns := make(chan struct{}, maxViews)
	views := func(read func(*http.Request) (*View, error)) serve.Route {
		return serve.For(trust.Reader, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case turns <- struct{}{}:
				defer func() { <-turns }()
			case <-r.Context().Done():
				serve.Fail(w, serve.Refuse(http.StatusTooManyRequests, "%d views are being sent", maxViews))
				return
			}
			v, err := read(r)
			if err != nil {
				serve.Fail(w, err)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			// An asker that does not read must not keep its turn.
			if rc := http.NewResponseController(w); rc.SetWriteDeadline(time.Now().Add(viewLimit)) == nil && rc.Flush() == nil {
				_ = json.NewEncoder(w).Encode(changes{v, askersHolding(r)}) // The asker finds the answer cut short.
			}
		}))
	}
	return serve.Routes{
		"POST " + giveUpPath: OnCall(s.topology, s.serveGiveUp),

		"GET " + quorumPath: serve.For(trust.Reader, serve.JSON(func(r *http.Request) (any, error) {
			if _, err := s.InTerm(r.Context()); err != nil {
				return nil, serve.Refuse(http.StatusServiceUnavailable, "%v", err)
			}
			return struct{}{}, nil
		})),
		"GET " + viewPath: views(func(r *http.Request) (*View, error) {
			v, err := s.Confirmed(r.Context())
			if err != nil {
				return nil, serve.Refuse(http.StatusServiceUnavailable, "%v", err)
			}
			return v, nil
		}),
		"GET " + heldPath: views(func(r *http.Request) (*View, error) {
			member, err := s.askedMember(r)
			if err != nil {
				return nil, err
			}
			ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
			defer cancel()
			if v := s.heldBy(ctx, member); v != nil {
				return v, nil
			}
			return nil, serve.Refuse(http.StatusServiceUnavailable, "the member does not answer")
		}),
		"GET " + memberPath: serve.For(trust.Reader, serve.JSON(func(r *http.Request) (any, error) {
			member, err := s.askedMember(r)
			if err != nil {
				return nil, err
			}
			ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
			defer cancel()
			h := askersHolding(r)
			if health := s.aside(h.era).health(ctx, member, h); health.Healthy {
				return health, nil
			}
			return nil, serve.Refuse(http.StatusServiceUnavailable, "the member is not healthy")
		})),
	}
}

func (s *Store) askedMember(r *http.Request) (*endpoint, error) {
	if member := at(s.etcd.all(), r.URL.Query().Get(memberParameter)); member != nil {
		return member, nil
	}
	return nil, serve.Refuse(http.StatusNotFound, "this server's configuration has no such member of etcd")
}

// Confirmed is what a command with a new store would read now. Mostly the running view is that already.
func (s *Store) Confirmed(ctx context.Context) (*View, error) {
	v := s.View()
	seen, err := hedged(ctx, s.etcd, func(ctx context.Context, member *endpoint) (sighting, error) {
		seen, _, err := s.look(ctx, member, v.Era(), quorum)
		return seen, err
	})
	if err != nil {
		return nil, err
	}
	if v.Term() > 0 && seen.holds(v.Era(), v.ClusterID()) {
		waiting, cancel := context.WithTimeout(ctx, watchGrace)
		defer cancel()
		if v, err := s.Wait(waiting, func(v *View) bool { return v.Revision() >= seen.revision }); err == nil {
			return v, nil
		}
	}
	fresh := s.aside(decide.Era{})
	err = fresh.Refresh(ctx)
	return fresh.View(), err
}

// CaughtUp waits until a running store's own view has all that a quorum has now, as a decision on it needs.
func (s *Store) CaughtUp(ctx context.Context) (*View, error) {
	confirmed, err := s.Confirmed(ctx)
	if err != nil {
		return nil, err
	}
	v, err := s.Wait(ctx, func(v *View) bool { return v.Revision() >= confirmed.Changed() })
	// The revisions of an etcd that has lost its data, or has been recovered since, do not compare with the view's.
	if err == nil && (v.ClusterID() != confirmed.ClusterID() || v.Era() != confirmed.Era()) {
		return nil, fmt.Errorf("%w: it no longer holds the metadata that this server follows", ErrUnavailable)
	}
	return v, err
}

// aside is an empty store on the same connections, so that no asker moves a server's own view.
func (s *Store) aside(era decide.Era) *Store {
	return (&Store{group: s.group, topology: s.topology, etcd: s.etcd, logger: s.logger}).empty(era)
}

// Ready is nil once a running store shows a founded group, and for as long as it hears from etcd.
func (s *Store) Ready(context.Context) error {
	switch {
	case !s.Reachable():
		return errors.New("it does not hear from a member of etcd that has a leader")
	case s.View().Term() == 0:
		return errors.New("no controller has founded the group yet")
	}
	return nil
}
