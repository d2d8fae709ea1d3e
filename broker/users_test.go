package broker_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	kafkagoplain "github.com/segmentio/kafka-go/sasl/plain"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/textfile"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

var saslMechanisms = []auth.Mechanism{auth.Plain, auth.Scram256, auth.Scram512}

// userGroup is a secure group in which User:root is a super user.
type userGroup struct {
	*testgroup.Group
	admin *kadm.Client
	// anonymous trusts the brokers, and has no certificate.
	anonymous *tls.Config
}

func startUserGroup(t *testing.T) userGroup {
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, EtcdAtEachSite: true, Secure: true, Adjust: func(t *regions.Topology) {
		t.Security.SuperUsers = []string{"User:root"}
	}})
	pem, err := textfile.Read(trust.Folder(g.Topology.Security.Certificates).Certificate(trust.ServersAuthority))
	check(t, err)
	roots, err := auth.Store{Data: pem}.Authorities()
	check(t, err)
	client, err := kgo.NewClient(g.As("admin").KafkaOptions(kgo.SeedBrokers(g.Bootstrap()...))...)
	check(t, err)
	t.Cleanup(client.Close)
	host, _, _ := net.SplitHostPort(g.Bootstrap()[0])
	return userGroup{g, kadm.NewClient(client), &tls.Config{RootCAs: roots, ServerName: host}}
}

// set returns once every broker knows the password.
func (g userGroup) set(t *testing.T, user, password string) {
	t.Helper()
	results, err := g.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{
		{User: user, Mechanism: kadm.ScramSha256, Password: password}, {User: user, Mechanism: kadm.ScramSha512, Password: password},
	})
	check(t, errors.Join(err, results.Error()))
	for _, address := range g.Bootstrap() {
		for deadline := time.Now().Add(testgroup.Patience); g.client(t, address, auth.Plain, user, password).Ping(t.Context()) != nil; {
			if time.Now().After(deadline) {
				t.Fatalf("%s does not learn of %s", address, user)
			}
		}
	}
}

func (g userGroup) client(t *testing.T, address string, m auth.Mechanism, user, password string, more ...kgo.Opt) *kgo.Client {
	login := auth.Credentials{Login: &auth.Login{Mechanism: m, User: user, Password: auth.Secret(password)}}
	client, err := kgo.NewClient(append(append(login.Options(), kgo.SeedBrokers(address), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		return (&tls.Dialer{Config: g.anonymous}).DialContext(ctx, network, address)
	})), more...)...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

// dial connects to east's broker, with a certificate if one is named.
func (g userGroup) dial(t *testing.T, certificate string) (conn net.Conn) {
	var err error
	if certificate == "" {
		conn, err = tls.Dial("tcp", g.Bootstrap()[0], g.anonymous)
	} else {
		conn, err = g.As(certificate).Identity().Dial(t.Context(), g.Bootstrap()[0])
	}
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(testgroup.Patience)))
	return conn
}

func askOn[R kmsg.Response](conn net.Conn, req kmsg.Request) (none R, _ error) {
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)); err != nil {
		return none, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return none, err
	}
	body, resp := make([]byte, size), req.ResponseKind()
	if _, err := io.ReadFull(conn, body); err != nil {
		return none, err
	}
	if body = body[4:]; resp.IsFlexible() {
		body = body[1:]
	}
	return resp.(R), resp.ReadFrom(body)
}

func logInOn(t *testing.T, conn net.Conn, user, password string) *kmsg.SASLAuthenticateResponse {
	t.Helper()
	_, err := askOn[kmsg.Response](conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	check(t, err)
	resp, err := askOn[*kmsg.SASLAuthenticateResponse](conn, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
	check(t, err)
	return resp
}

func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	var timeout net.Error
	if _, err := io.Copy(io.Discard, conn); errors.As(err, &timeout) && timeout.Timeout() {
		t.Error("the connection stays open")
	}
}

type saramaSCRAM struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (s *saramaSCRAM) Begin(user, password, actor string) error {
	client, err := s.hash.NewClientUnprepped(user, password, actor)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

func TestUsers(t *testing.T) {
	t.Parallel()
	g := startUserGroup(t)
	east, west := g.Bootstrap()[0], g.Bootstrap()[1]
	const name, password = "zoë, of/accounts", "pässword\u00a0=,secret"
	g.set(t, name, password)
	g.set(t, "root", password)
	g.AwaitLog(`principal="User:CN=admin" host=127.0.0.1 user=root`)

	t.Run("each client logs in by each mechanism", func(t *testing.T) {
		for _, m := range saslMechanisms {
			check(t, g.client(t, east, m, name, password).Ping(t.Context()))
			config := sarama.NewConfig()
			config.Net.TLS.Enable, config.Net.TLS.Config = true, g.anonymous
			s := &config.Net.SASL
			s.Enable, s.Mechanism, s.User, s.Password = true, sarama.SASLMechanism(m), name, password
			s.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient {
				return &saramaSCRAM{hash: map[auth.Mechanism]scram.HashGeneratorFcn{auth.Scram256: scram.SHA256, auth.Scram512: scram.SHA512}[m]}
			}
			for _, s.Version = range []int16{sarama.SASLHandshakeV0, sarama.SASLHandshakeV1} {
				config.ApiVersionsRequest = s.Version == sarama.SASLHandshakeV1
				client, err := sarama.NewClient([]string{east}, config)
				if err != nil {
					t.Fatalf("sarama, with %s and handshake v%d: %v", m, s.Version, err)
				}
				client.Close()
			}
		}
		dialer := kafkago.Dialer{TLS: g.anonymous, SASLMechanism: kafkagoplain.Mechanism{Username: name, Password: password}}
		conn, err := dialer.DialContext(t.Context(), "tcp", east)
		check(t, err)
		defer conn.Close()
		_, err = conn.Brokers()
		check(t, err)
	})

	t.Run("a wrong password and an unknown user get one answer", func(t *testing.T) {
		for _, m := range saslMechanisms {
			wrong, unknown := g.client(t, east, m, name, "not "+password).Ping(t.Context()), g.client(t, east, m, password, password).Ping(t.Context())
			if !errors.Is(wrong, kerr.SaslAuthenticationFailed) || unknown == nil || wrong.Error() != unknown.Error() {
				t.Errorf("%s: %v, and %v", m, wrong, unknown)
			}
		}
		g.AwaitLog("as " + name + ": the password is wrong")
		g.AwaitLog("as an unknown user")
		if g.Logged("secret") > 0 {
			t.Error("the log has a password")
		}
	})

	t.Run("a stranger is hung up on", func(t *testing.T) {
		request := func(req kmsg.Request) string { return string(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)) }
		handshake := func(version int16, m string) string {
			return request(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: m})
		}
		for logged, sent := range map[string]string{
			"Metadata came before authentication (no client":  request(&kmsg.MetadataRequest{}),
			"Metadata came before authentication (SASL is":    handshake(1, "PLAIN") + request(&kmsg.MetadataRequest{}),
			"SASLAuthenticate came before authentication":     request(&kmsg.SASLAuthenticateRequest{}),
			"is not supported; use one of":                    handshake(1, "GSSAPI"),
			"a request of 65536 bytes came before":            "\x00\x01\x00\x00",
			"a request of 131072 bytes came before":           handshake(0, "PLAIN") + "\x00\x02\x00\x00",
			"over 32768 bytes came before":                    strings.Repeat(request(&kmsg.ApiVersionsRequest{}), 3000),
			"the message is not one of the mechanism's":       handshake(0, "SCRAM-SHA-256") + "\x00\x00\x00\x06secret",
			"the authorization id is not the user's own name": handshake(1, "PLAIN") + request(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("root\x00" + name + "\x00" + password)}),
		} {
			conn := g.dial(t, "")
			_, _ = conn.Write([]byte(sent)) // The broker may close before the end.
			wantClosed(t, conn)
			g.AwaitLog(logged)
		}
		plain, err := net.Dial("tcp", east)
		check(t, err)
		defer plain.Close()
		if _, err := askOn[kmsg.Response](plain, &kmsg.ApiVersionsRequest{}); err == nil {
			t.Error("plain text was answered")
		}
		g.AwaitLog("the client speaks plain text")
	})

	t.Run("SASL replaces a certificate's rights, once", func(t *testing.T) {
		conn := g.dial(t, "admin")
		check(t, kerr.ErrorForCode(logInOn(t, conn, name, password).ErrorCode))
		again, err := askOn[*kmsg.SASLHandshakeResponse](conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
		check(t, err)
		listed, err := askOn[*kmsg.DescribeUserSCRAMCredentialsResponse](conn, &kmsg.DescribeUserSCRAMCredentialsRequest{})
		check(t, err)
		altered, err := askOn[*kmsg.AlterUserSCRAMCredentialsResponse](conn, &kmsg.AlterUserSCRAMCredentialsRequest{
			Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "root", Mechanism: 1}},
		})
		check(t, err)
		if denied := kerr.ClusterAuthorizationFailed.Code; again.ErrorCode != kerr.IllegalSaslState.Code || listed.ErrorCode != denied || len(listed.Results) > 0 || altered.Results[0].ErrorCode != denied {
			t.Errorf("got %+v, %+v and %+v", again, listed, altered)
		}
	})

	t.Run("changes are refused for each user alone", func(t *testing.T) {
		req, want := new(kmsg.AlterUserSCRAMCredentialsRequest), map[string]error{"absent": kerr.ResourceNotFound}
		req.Deletions = append(req.Deletions, kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: "absent", Mechanism: 1})
		add := func(user string, mechanism int8, iterations int32, salt, salted int, err error) {
			want[user], req.Upsertions = err, append(req.Upsertions, kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
				Name: user, Mechanism: mechanism, Iterations: iterations, Salt: make([]byte, salt), SaltedPassword: make([]byte, salted),
			})
		}
		for _, user := range []string{"", "CN=admin", "ANONYMOUS", "*", "User:root", "two\nlines", " root", strings.Repeat("x", 256)} {
			add(user, 1, 4096, 16, 32, kerr.UnacceptableCredential)
		}
		add("few", 1, 4095, 16, 32, kerr.UnacceptableCredential)
		add("many", 1, 16385, 16, 32, kerr.UnacceptableCredential)
		add("unsalted", 1, 4096, 0, 32, kerr.UnacceptableCredential)
		add("short", 2, 4096, 16, 32, kerr.UnacceptableCredential)
		add("sha1", 3, 4096, 16, 32, kerr.UnsupportedSaslMechanism)
		add("twice", 1, 4096, 16, 32, nil)
		add("twice", 1, 4096, 16, 32, kerr.DuplicateResource)
		add("fine", 2, 5000, 16, 64, nil)
		conn := g.dial(t, "admin")
		altered, err := askOn[*kmsg.AlterUserSCRAMCredentialsResponse](conn, req)
		check(t, err)
		for _, r := range altered.Results {
			if got := kerr.ErrorForCode(r.ErrorCode); !errors.Is(got, want[r.User]) {
				t.Errorf("%q: %v, want %v", r.User, got, want[r.User])
			}
		}
		listed, err := askOn[*kmsg.DescribeUserSCRAMCredentialsResponse](conn, &kmsg.DescribeUserSCRAMCredentialsRequest{})
		check(t, err)
		if r := listed.Results; len(altered.Results) != len(want) || len(r) != 3 || r[0].User != "fine" || r[0].CredentialInfos[0].Iterations != 5000 {
			t.Errorf("%d of %d were answered, and the users are %+v", len(altered.Results), len(want), r)
		}
	})

	t.Run("a connection ends with its credential", func(t *testing.T) {
		g.set(t, "changed", "first")
		g.set(t, "deleted", "first")
		changed, deleted, kept := g.dial(t, ""), g.dial(t, ""), g.dial(t, "")
		check(t, kerr.ErrorForCode(logInOn(t, changed, "changed", "first").ErrorCode))
		check(t, kerr.ErrorForCode(logInOn(t, deleted, "deleted", "first").ErrorCode))
		check(t, kerr.ErrorForCode(logInOn(t, kept, name, password).ErrorCode))
		g.set(t, "changed", "second")
		results, err := g.admin.AlterUserSCRAMs(t.Context(), []kadm.DeleteSCRAM{{User: "deleted", Mechanism: kadm.ScramSha256}, {User: "deleted", Mechanism: kadm.ScramSha512}}, nil)
		check(t, errors.Join(err, results.Error()))
		check(t, trust.Folder(g.Topology.Security.Certificates).IssueUser("brief", 3*time.Second))
		expiring := g.dial(t, "brief")
		_, err = askOn[kmsg.Response](expiring, &kmsg.MetadataRequest{})
		check(t, err)

		for _, conn := range []net.Conn{changed, deleted, expiring} {
			wantClosed(t, conn)
		}
		_, err = askOn[kmsg.Response](kept, &kmsg.MetadataRequest{})
		check(t, err)
		for _, user := range []string{"changed", "deleted"} {
			if logInOn(t, g.dial(t, ""), user, "first").ErrorCode != kerr.SaslAuthenticationFailed.Code {
				t.Errorf("the old password of %s is taken", user)
			}
		}
	})

	t.Run("users hold after a failover", func(t *testing.T) {
		g.Stop("east-broker-1", "east-controller", "east-etcd")
		g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" })
		for _, m := range saslMechanisms {
			check(t, g.client(t, west, m, name, password).Ping(t.Context()))
		}
		if err := g.client(t, west, auth.Scram512, "deleted", "first").Ping(t.Context()); !errors.Is(err, kerr.SaslAuthenticationFailed) {
			t.Errorf("a deleted user gets %v", err)
		}
	})
}
