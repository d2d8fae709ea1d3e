// Package status says how a cluster group is, what a failover would cost, and what to do next. [Ask] reads etcd,
// a survey asks every server, and a judge, which does no I/O, makes the report of what they found.
//
// It changes nothing, and takes a bounded time whoever is down. What could not be measured is nil, never 0.
// Without a quorum of etcd it calls no group protected, and marks what it knows as last seen.
package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// AskLimit is how long each of Ask's two rounds of questions may take.
	AskLimit = 1500 * time.Millisecond
	// readLimit replaces it for the first round while etcd is seen to have a quorum.
	readLimit = 15 * time.Second
)

// Ask reads etcd and asks every server. When etcd cannot be read it returns the reason, and a
// Status with what the servers said.
func Ask(ctx context.Context, g *reach.Group) (Status, error) {
	g = &reach.Group{Topology: g.Topology.Now(), Store: g.Store, Running: g.Running}
	began := time.Now()
	s := Status{Group: g.Topology.Group, At: began.UTC(), Problems: []string{}, Regions: []RegionStatus{}}
	s.Failover.StrandAsync = g.Topology.Policy.Failover.StrandAsync
	var addresses []string
	for _, b := range g.Topology.Brokers() {
		addresses = append(addresses, b.Address)
	}
	s.Bootstrap = strings.Join(addresses, ",")

	err := readEtcd(ctx, g)
	v := g.Store.View()
	if err == nil && v.Term() == 0 {
		err = reach.ErrNotFounded
	}
	if err != nil {
		v = nil
	}
	j := judge{topology: g.Topology, s: &s, found: survey(ctx, g, v, &s)}
	if v != nil {
		j.withView(v)
	} else {
		j.withoutView(err)
	}
	if errors.Is(err, metadata.ErrUnavailable) {
		err = fmt.Errorf("%w; see holdfast runbook etcd-quorum-loss", err)
	}
	s.Healthy, s.AgeSeconds = len(s.Problems) == 0, tally.Seconds(time.Since(began))
	return s, err
}

// readEtcd gives up after askLimit, unless some member shows a quorum. A large group takes longer than
// that to read, and must not be reported as having none.
func readEtcd(ctx context.Context, g *reach.Group) error {
	ctx, giveUp := context.WithTimeout(ctx, readLimit)
	defer giveUp()
	doubt := time.AfterFunc(AskLimit/3, func() {
		probing, stop := context.WithTimeout(ctx, AskLimit*2/3)
		defer stop()
		if !slices.ContainsFunc(g.Store.Members(probing), func(m metadata.MemberHealth) bool { return m.Healthy }) {
			<-probing.Done()
			giveUp()
		}
	})
	defer doubt.Stop()
	return g.Store.Refresh(ctx)
}

func (s *Status) problem(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}
