package regions

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
)

// A running server takes up changes to the list of servers, and to nothing else. The list says only where
// servers are and whom to trust. What a promise rests on is in etcd, so hosts may take it up in any order.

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
