package doctor

import (
	"context"
	"crypto/x509"
	"net/url"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/etcddial"
	"github.com/holdfast/holdfast/internal/hostname"
	"github.com/holdfast/holdfast/internal/trust"
)

// externalEtcd is what one answered.
type externalEtcd struct {
	knocks []knock
	// voters has the hosts of each member that has a vote. It is nil if etcd did not list them.
	voters [][]string
	hosts  hosts // of the voters
}

func (e *exam) askExternalEtcd(ctx context.Context) (etcd externalEtcd) {
	addresses := e.topology.ExternalEtcd
	etcd.knocks = make([]knock, len(addresses))
	lists := make([]externalEtcd, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			if etcd.knocks[i] = knockAt(ctx, address, e.topology.Security != nil); etcd.knocks[i].fault == "" && e.mayEnterEtcd() {
				lists[i].voters = votersAt(ctx, address, e.topology.EtcdIdentity())
				lists[i].hosts = resolve(ctx, slices.Concat(lists[i].voters...))
			}
		})
	}
	asking.Wait()
	for _, list := range lists {
		if len(list.voters) > len(etcd.voters) {
			etcd.voters, etcd.hosts = list.voters, list.hosts
		}
	}
	return etcd
}

// mayEnterEtcd is false for a user's certificate.
func (e *exam) mayEnterEtcd() bool {
	self, err := e.topology.Identity().Self()
	return err == nil && self.Role == trust.Member
}

func votersAt(ctx context.Context, address string, as *trust.Identity) (voters [][]string) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"http://" + address}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithNoProxy(), etcddial.As(as)},
	})
	if err != nil {
		return nil
	}
	defer client.Close()
	list, err := client.MemberList(ctx, clientv3.WithSerializable()) // It needs no quorum.
	if err != nil {
		return nil
	}
	for _, m := range list.Members {
		var hosts []string
		for _, address := range slices.Concat(m.PeerURLs, m.ClientURLs) {
			// Many a member also lists loopback, which would place it everywhere.
			if u, err := url.Parse(address); err == nil && (len(hosts) == 0 || !hostname.Loopback(u.Host)) {
				hosts = append(hosts, u.Hostname())
			}
		}
		if !m.IsLearner {
			voters = append(voters, hosts)
		}
	}
	return voters
}

func (e *exam) judgeExternalEtcd() {
	answers := false
	for _, k := range e.etcd.knocks {
		if k.fault != "" {
			e.add(Failure, Reach, k.address, k.remedy, "this member of the external etcd %s", k.fault)
			continue
		}
		answers = true
		if e.ok(Reach, k.address, "this member of the external etcd takes connections"); len(k.chain) > 0 {
			roots, _ := auth.ReadCertificates(e.topology.EtcdIdentity().ServersAuthority) // Without them, that is the finding.
			e.judgePresented(k.address, k, roots, x509.ExtKeyUsageServerAuth)
		}
	}
	if answers && e.mayEnterEtcd() && e.etcd.voters == nil {
		e.add(Failure, Reach, "external_etcd", "check that these are its client ports, whether it wants TLS, and that it trusts the servers' certificates or etcd_cert_file",
			"it takes connections, and does not answer a server's request")
	}
}
