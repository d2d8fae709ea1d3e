package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/etcddial"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// certificateFolder is where a secure folder has its certificates.
const certificateFolder = "certs"

// issueCertificates signs for the configuration that a new folder is about to get. They appear together or not at all.
func issueCertificates(dir string, config []byte) (err error) {
	t, err := regions.Parse(config, filepath.Join(dir, lab.ConfigFile))
	if err != nil {
		return err
	}
	folder := t.Security.Certificates
	if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s is there without a %s, and may be another group's; move it away, or choose another --dir", regions.ErrInvalid, folder, lab.ConfigFile)
	}
	if t.Security.Certificates, err = os.MkdirTemp(dir, certificateFolder+".new-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.Security.Certificates)) }()
	if err := t.Issuer().Found(); err != nil {
		return err
	}
	return os.Rename(t.Security.Certificates, folder)
}

// asMember is the topology for the harness, which needs etcd and the servers' own routes.
func asMember(t *regions.Topology) (*regions.Topology, error) {
	return t.AsServer(t.Servers()[0].Name, nil)
}

// dialEtcd goes to the members that are given, and to no other.
func (d *Deployment) dialEtcd(members Processes) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints: members.Addresses(), Logger: zap.NewNop(), DialOptions: []grpc.DialOption{etcddial.As(d.member.Identity())},
	})
}

// Dial connects to a broker as the operator.
func (d *Deployment) Dial(ctx context.Context, broker *Process) (net.Conn, error) {
	return d.operator.Identity().Dial(ctx, broker.Address)
}

// Secure reports whether the deployment has security.
func (d *Deployment) Secure() bool { return d.operator.Security != nil }

// Operator is the topology as a command loads it.
func (d *Deployment) Operator() *regions.Topology { return d.operator }

// Authority is the file by which the clients of a secure deployment know its servers.
func (d *Deployment) Authority() string { return d.operator.Identity().ServersAuthority }

// Certificates is the folder of a secure deployment's certificates.
func (d *Deployment) Certificates() trust.Folder {
	return trust.Folder(d.operator.Security.Certificates)
}

// AsOperator lets a Kafka client go by the operator's certificate. It is empty without security.
func (d *Deployment) AsOperator() []kgo.Opt { return d.operator.KafkaOptions() }

// As is a client that has no certificate, and logs in if it has a login. It is plain text without security.
func (d *Deployment) As(login *auth.Login) auth.Credentials {
	if !d.Secure() {
		return auth.Credentials{}
	}
	return auth.Credentials{TLS: d.tls, Login: login}
}

// identify reads who the harness, the operator and the clients are.
func (d *Deployment) identify(t *regions.Topology) (err error) {
	t = t.Following("") // Both take up what Deployment.relist changes.
	if d.member, err = asMember(t); err != nil {
		return err
	}
	if d.operator, err = t.As(""); err != nil || !d.Secure() {
		return err
	}
	authority, err := os.ReadFile(d.Authority())
	d.tls = new(auth.TLS)
	var unreadable error
	d.tls.Authorities, unreadable = auth.Store{Data: authority}.Authorities()
	return cmp.Or(err, unreadable)
}
