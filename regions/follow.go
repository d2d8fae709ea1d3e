package regions

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// A running server takes up changes to the list of servers, and to nothing else. The list says only where
// servers are and whom to trust. What a promise rests on is in etcd, so hosts may take it up in any order.

// lookEvery is how often the file is read. A change counts once two looks agree, so that one in the
// middle of a copy does not.
const lookEvery = time.Second

// follower is shared by all copies of one server's topology.
type follower struct {
	name    string
	present atomic.Pointer[listing]
	vet     atomic.Pointer[func(gone []Broker) error]
	// unapplied is nil while the server runs on all of its file.
	unapplied atomic.Pointer[string]
}

type listing struct {
	regions    []Region
	superseded chan struct{}
}

// Following is the topology for the named server, whose lookups answer from the list that it last took up.
// Two lookups may therefore disagree: see [Topology.Now]. The field Regions stays as it was loaded.
func (t *Topology) Following(name string) *Topology {
	following := *t
	following.follower = &follower{name: name}
	following.follower.present.Store(&listing{t.Regions, make(chan struct{})})
	return &following
}

// Sites lists every site, as of now.
func (t *Topology) Sites() []Region {
	if t.follower == nil {
		return t.Regions
	}
	return t.follower.present.Load().regions
}

// Now is the topology as it is, and does not change.
func (t *Topology) Now() *Topology {
	if t.follower == nil {
		return t
	}
	now := *t
	now.Regions, now.follower = t.Sites(), nil
	return &now
}

// Changed is closed when the list of servers next changes. Take it before the lookups that it is to cover.
func (t *Topology) Changed() <-chan struct{} {
	if t.follower == nil {
		return nil
	}
	return t.follower.present.Load().superseded
}

// Vet names who may refuse a list that lacks some of the present brokers.
func (t *Topology) Vet(vet func(gone []Broker) error) {
	if t.follower != nil {
		t.follower.vet.Store(&vet)
	}
}

// TakeUp replaces the list of servers with next's, or changes nothing and says why. It is for one goroutine.
func (t *Topology) TakeUp(next *Topology) error {
	f, now := t.follower, t.Now()
	own := func(t *Topology) (s Server, listeners []string) {
		s, _ = find("server", f.name, t.Servers()) // If it is not there, it has no Node.
		for _, l := range s.Listeners {
			listeners = append(listeners, l.Address, l.Listen)
		}
		return s, listeners
	}
	was, wasAt := own(now)
	is, isAt := own(next)
	gone := slices.DeleteFunc(now.Brokers(), func(old Broker) bool {
		return slices.ContainsFunc(next.Brokers(), func(b Broker) bool { return b.ID == old.ID && b.Region == old.Region })
	})
	switch {
	case next.Group != t.Group:
		return fmt.Errorf("it is for the group %s, and this is %s; put this group's file back", next.Group, t.Group)
	case (next.Security == nil) != (t.Security == nil) || !slices.Equal(next.ExternalEtcd, t.ExternalEtcd):
		return errors.New("it adds or removes `security`, or changes `external_etcd`; restart the server, or put the file back")
	case reflect.DeepEqual(next.Regions, now.Regions):
		return nil
	case t.Paired() || next.Paired():
		return errors.New("it changes the regions of a group with `kind: kafka`; restart the server")
	case was.Node == nil: // It is no server.
	case is.Node == nil:
		return fmt.Errorf("it does not list %s; stop this server, or put its entry back", f.name)
	case *is.Node != *was.Node || is.DataDir != was.DataDir || !slices.Equal(isAt, wasAt) || slices.ContainsFunc(gone, func(b Broker) bool { return b.Name == f.name }):
		return fmt.Errorf("it changes the entry of %s itself; restart this server", f.name)
	}
	if vet := f.vet.Load(); vet != nil && len(gone) > 0 {
		if err := (*vet)(gone); err != nil {
			return err
		}
	}
	close(f.present.Swap(&listing{next.Regions, make(chan struct{})}).superseded)
	return nil
}

// awaitingRestart names the keys in which next differs from what the server started with.
func (t *Topology) awaitingRestart(next *Topology) (keys []string) {
	store := func(t *Topology) *ObjectStore {
		for _, r := range t.Regions {
			if slices.ContainsFunc(r.Brokers, func(b Broker) bool { return b.Name == t.follower.name }) {
				return r.ObjectStore
			}
		}
		return nil
	}
	later := *next
	later.follower = t.follower
	for key, pair := range map[string][2]any{
		"policy": {t.Policy, next.Policy}, "webhooks": {t.Webhooks, next.Webhooks}, "security": {t.Security, next.Security},
		"mirroring": {t.Mirroring, next.Mirroring}, "object_store": {store(t), store(&later)},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// FollowFile takes up each version of the file until ctx ends. One that is refused is tried again, since
// the reason may pass.
func (t *Topology) FollowFile(ctx context.Context, path string, logger *slog.Logger) {
	look := fileLook{t: t, path: path, logger: logger}
	for {
		select {
		// On the second, so that it shares a wake-up with the links' heartbeats.
		case <-time.After(time.Until(time.Now().Truncate(lookEvery).Add(lookEvery))):
			look.again()
		case <-ctx.Done():
			return
		}
	}
}

type fileLook struct {
	t      *Topology
	path   string
	logger *slog.Logger

	seen []byte
	// settled is set once seen has been taken up, or can never be.
	settled bool
}

func (l *fileLook) again() {
	data, err := readFile(l.path)
	switch {
	case err != nil:
		l.seen, l.settled = nil, false
		l.refuse(err)
		return
	case !bytes.Equal(data, l.seen):
		l.seen, l.settled = data, false
		return
	case l.settled:
		return
	}
	next, err := Parse(data, l.path)
	l.settled = err != nil
	before := l.t.Now()
	if err == nil {
		err = l.t.TakeUp(next)
	}
	if err != nil {
		l.refuse(err)
		return
	}
	if l.settled = true; !reflect.DeepEqual(before.Regions, next.Regions) {
		was, is := before.serverNames(), next.serverNames()
		l.logger.Info("took up the configuration's list of servers", "added", without(is, was), "removed", without(was, is))
	}
	if keys := strings.Join(l.t.awaitingRestart(next), ", "); keys == "" {
		l.t.follower.unapplied.Store(nil)
	} else if l.note("it needs a restart for the changes to " + keys) {
		l.logger.Warn("the configuration has changes that need a restart", "keys", keys)
	}
}

func (l *fileLook) refuse(err error) {
	if l.note("it has refused its changed file: " + err.Error()) {
		l.logger.Error("cannot take up the changed configuration, so the old one stays", "reason", err)
	}
}

// note reports whether the trouble is news.
func (l *fileLook) note(trouble string) bool {
	old := l.t.follower.unapplied.Swap(&trouble)
	return old == nil || *old != trouble
}

// unapplied says why a server does not run on all of its file. It is empty if it does.
func (t *Topology) unapplied() string {
	if t.follower != nil {
		if trouble := t.follower.unapplied.Load(); trouble != nil {
			return *trouble
		}
	}
	return ""
}

// ListDigest is the same for two files that have the same servers in the same places. It leaves out
// the addresses, which may differ by site.
func (t *Topology) ListDigest() string {
	now := t.Now()
	var lines []string
	for _, s := range now.Servers() {
		lines = append(lines, fmt.Sprintln(s.Name, s.Role, s.Region, s.Zone))
	}
	for _, b := range now.Brokers() {
		lines = append(lines, fmt.Sprintln(b.Name, b.ID))
	}
	slices.Sort(lines)
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(lines, ""))))
}

func (t *Topology) serverNames() (names []string) {
	for _, s := range t.Servers() {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}

// Without is the topology less the named servers, and less the sites that then have none.
func (t *Topology) Without(names ...string) *Topology {
	less := *t.Now()
	gone := func(n Node) bool { return slices.Contains(names, n.Name) }
	less.Regions = nil
	for _, r := range t.Sites() {
		r.Brokers = slices.DeleteFunc(slices.Clone(r.Brokers), func(b Broker) bool { return gone(b.Node) })
		r.Mirrors = slices.DeleteFunc(slices.Clone(r.Mirrors), func(m Mirror) bool { return gone(m.Node) })
		r.Gateways = slices.DeleteFunc(slices.Clone(r.Gateways), func(g Gateway) bool { return gone(g.Node) })
		if r.Controller != nil && gone(r.Controller.Node) {
			r.Controller = nil
		}
		if r.Etcd != nil && gone(r.Etcd.Node) {
			r.Etcd = nil
		}
		if len(r.Brokers)+len(r.Mirrors)+len(r.Gateways) > 0 || r.Controller != nil || r.Etcd != nil {
			less.Regions = append(less.Regions, r)
		}
	}
	return &less
}
