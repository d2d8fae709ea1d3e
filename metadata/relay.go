package metadata

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

const (
	// relayAfter is how long one server has to itself before the next is asked too.
	relayAfter = 100 * time.Millisecond
	// verdictLimit outlasts a server's own wait for etcd, and viewLimit is for sending a large view.
	verdictLimit = callTimeout + time.Second
	viewLimit    = 15 * time.Second
	maxViewBytes = 256 << 20
	// relayEvery is how often a running store asks what has changed.
	relayEvery = 100 * time.Millisecond
)

// ErrNotMember refuses what needs etcd itself to a store that has its views from the group's servers.
var ErrNotMember = errors.New("only the group's servers reach etcd; name a server's certificate with --cert")

var errNoRelay = errors.New("no controller or broker answers, and only they read etcd for a user")

// relay reads etcd through the group's servers, for a process that is no member.
type relay struct {
	self   trust.Peer
	caller *serve.Caller
	// servers has the controllers, and then the brokers with their regions taking turns.
	servers []regions.Node
	// quickest is the one that last answered first.
	quickest atomic.Pointer[regions.Node]
}

func newRelay(t *regions.Topology, self trust.Peer) *relay {
	r := &relay{self: self, caller: serve.NewCaller(t.Identity())}
	for _, c := range t.Controllers() {
		r.servers = append(r.servers, c.Node)
	}
	brokers, turns, counts := slices.Clone(t.Brokers()), make(map[string]int), make(map[string]int)
	for _, b := range brokers {
		turns[b.Name] = counts[b.Region]
		counts[b.Region]++
	}
	slices.SortStableFunc(brokers, func(a, b regions.Broker) int { return cmp.Compare(turns[a.Name], turns[b.Name]) })
	for _, b := range brokers {
		r.servers = append(r.servers, b.Node)
	}
	return r
}

// relayed is a server's own words for why it cannot read etcd.
type relayed struct{ *serve.Refusal }

func (relayed) Unwrap() error { return ErrUnavailable }

func (r *relay) ask(ctx context.Context, path string, query url.Values, into any) error {
	_, err := r.first(ctx, r.servers, path, query, into)
	return err
}

// first decodes the first good answer. One site may be cut off from the quorum that the others reach, so
// it fails only once every site has said so, or been silent. Only one answer's body is read.
func (r *relay) first(ctx context.Context, servers []regions.Node, path string, query url.Values, into any) (from regions.Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, viewLimit)
	defer cancel()
	type answer struct {
		from regions.Node
		body io.ReadCloser
		err  error
	}
	answers, decided := make(chan answer), make(chan struct{})
	defer close(decided)
	unasked, quickest := slices.Clone(servers), r.quickest.Load()
	if i := slices.IndexFunc(servers, func(n regions.Node) bool { return quickest != nil && n.Name == quickest.Name }); i > 0 {
		unasked = slices.Insert(slices.Delete(unasked, i, i+1), 0, servers[i])
	}
	var awaited []regions.Node
	hedge, patience := time.NewTicker(relayAfter), time.After(verdictLimit)
	defer hedge.Stop()
	var verdict, distrust error
	for len(unasked)+len(awaited) > 0 {
		if len(unasked) > 0 {
			server := unasked[0]
			unasked, awaited = unasked[1:], append(awaited, server)
			go func() {
				body, err := r.caller.Open(ctx, server.HTTP, path+"?"+query.Encode(), nil)
				select {
				case answers <- answer{server, body, err}:
				case <-decided:
					if err == nil {
						body.Close()
					}
				}
			}()
		}
		select {
		case a := <-answers:
			done := func(n regions.Node) bool { return n.Name == a.from.Name }
			var refusal *serve.Refusal
			switch {
			case a.err == nil:
				r.quickest.Store(&a.from)
				return a.from, readAnswer(a.body, into)
			case serve.Denied(a.err):
				return from, fmt.Errorf("%s refuses: %w", a.from.Name, a.err)
			case errors.As(a.err, &refusal) && refusal.Status == http.StatusServiceUnavailable:
				verdict, done = relayed{refusal}, func(n regions.Node) bool { return n.Region == a.from.Region }
			case errors.As(a.err, new(*tls.CertificateVerificationError)), errors.Is(a.err, trust.ErrStranger):
				distrust = fmt.Errorf("cannot trust %s: %w; check security.ca_file and that server's certificate", a.from.Name, a.err)
			}
			unasked, awaited = slices.DeleteFunc(unasked, done), slices.DeleteFunc(awaited, done)
		case <-hedge.C:
		case <-patience:
			unasked, awaited = nil, nil
		case <-ctx.Done():
			return from, cmp.Or(verdict, fmt.Errorf("%w: %w", ErrUnavailable, ctx.Err()))
		}
	}
	return from, cmp.Or(verdict, distrust, fmt.Errorf("%w: %w", ErrUnavailable, errNoRelay))
}

func readAnswer(body io.ReadCloser, into any) error {
	defer body.Close()
	// To its end, so that the connection can be kept.
	data, err := io.ReadAll(io.LimitReader(body, maxViewBytes))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return nil
}

// Relayed reports whether the store has its views from the group's servers. It then writes only by [Store.Request].
func (s *Store) Relayed() bool { return s.relay != nil }

// refreshRelayed asks for what has been put since the view. Deletions show only in the count, and it then asks for all.
func (s *Store) refreshRelayed(ctx context.Context) error {
	v := s.View()
	for base := v.records; ; base = emptySnapshot(v.Era()) {
		var a viewAnswer
		if err := s.relay.ask(ctx, viewPath, holdingOf(newView(base)).query(), &a); err != nil {
			return err
		}
		if err := s.meet(a.Era); err != nil {
			return err
		}
		if a.Era != v.Era() || (v.ClusterID() != "" && a.Cluster != v.ClusterID()) {
			return fmt.Errorf("%w: %w", ErrUnavailable, errForeign)
		}
		if a.Revision <= v.Revision() {
			s.heard.Store(new(time.Now()))
			return nil
		}
		if a.Whole {
			base = emptySnapshot(a.Era)
		}
		next, err := a.onto(base)
		if err != nil {
			return err
		}
		if a.Whole || next.count() == a.Count {
			return s.advance(next)
		}
	}
}

// runRelayed is Run.
func (s *Store) runRelayed(ctx context.Context) error {
	for {
		if err := s.Refresh(ctx); fatal(err) || serve.Denied(err) {
			return err
		}
		select {
		case <-time.After(relayEvery):
		case <-ctx.Done():
			return nil
		}
	}
}

// health is that of a member as the site sees it that finds it healthy, if any does.
func (r *relay) health(ctx context.Context, endpoint string, h holding) MemberHealth {
	health, query := MemberHealth{Endpoint: endpoint}, h.query()
	query.Set(memberParameter, endpoint)
	_ = r.ask(ctx, memberPath, query, &health) // Or it is not healthy.
	return health
}

// heldBy is nil if no server reaches the member.
func (r *relay) heldBy(ctx context.Context, endpoint string) *View {
	var a viewAnswer
	if r.ask(ctx, heldPath, url.Values{memberParameter: {endpoint}}, &a) != nil {
		return nil
	}
	held, err := a.onto(emptySnapshot(a.Era))
	if err != nil {
		return nil
	}
	return newView(held)
}

func (a viewAnswer) onto(base *snapshot) (*snapshot, error) {
	if a.Version != formatVersion {
		return nil, fmt.Errorf("%w: the servers send views of version %d, and this release reads %d; run their release", errUnreadable, a.Version, formatVersion)
	}
	records := make([]decide.Record, len(a.Records))
	for i, r := range a.Records {
		value, err := decode(r.Key, r.Value)
		if err != nil {
			return nil, err
		}
		records[i] = decide.Record{Key: r.Key, Revision: r.Revision, Value: value}
	}
	return base.with(a.Revision, records), nil
}

func (s *snapshot) count() (n int) {
	for range s.Under("") {
		n++
	}
	return n
}
