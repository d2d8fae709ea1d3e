package doctor

import (
	"context"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/regions"
)

// storeVisit is what a cluster's object store answered to a listing, which changes nothing.
type storeVisit struct {
	regions.Region
	refusal error
}

func (e *exam) askStores(ctx context.Context) (visits []storeVisit) {
	for _, r := range e.topology.Regions {
		if r.ObjectStore != nil {
			visits = append(visits, storeVisit{Region: r})
		}
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	for i := range visits {
		v := &visits[i]
		asking.Go(func() {
			var store objects.Store
			if store, v.refusal = objects.Open(objects.Config(*v.ObjectStore)); v.refusal == nil {
				_, v.refusal = store.Folders(ctx, "")
			}
		})
	}
	return visits
}

// judgeStores fails a store only from a broker's host, since no other need have its folder or its secret.
func (e *exam) judgeStores() {
	for _, v := range e.stores {
		s := v.ObjectStore
		if u, err := url.Parse(s.Endpoint); err == nil && u.Scheme == "http" && beyondLoopback(net.JoinHostPort(u.Hostname(), "80")) {
			e.add(Warning, Security, u.Host, "use https", "the records of tiered topics cross the network to this object store in plain text")
		}
		e.judgeSecret(s.SecretKeyFile)
		here := slices.ContainsFunc(v.Brokers, func(b regions.Broker) bool { return e.hosts.here(hostOf(b.Link)) })
		apart := slices.ContainsFunc(v.Brokers, func(b regions.Broker) bool { return !e.hosts.same(hostOf(b.Link), hostOf(v.Brokers[0].Link)) })
		switch {
		case !here && (v.refusal != nil || s.Folder != ""):
			e.add(Warning, Store, v.Name, "run this on one of its brokers' hosts", "%v cannot be checked from here", s)
		case v.refusal != nil:
			cause, remedy := v.refusal.Error(), "check that it is up, and its endpoint and ca_file"
			if i := strings.LastIndex(cause, "; "); i >= 0 {
				cause, remedy = cause[:i], cause[i+2:]
			}
			e.add(Failure, Store, v.Name, remedy, "%s", cause)
		case s.Folder != "" && apart:
			e.add(Warning, Store, v.Name, "mount one share there on every host, or use S3", "%v can be listed, but whether all the brokers' hosts see the same folder cannot be known", s)
		default:
			e.ok(Store, v.Name, "%v can be listed", s)
		}
	}
}
