//go:build compat

package clients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/properties"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/trust"
)

var mechanisms = []auth.Mechanism{auth.Plain, auth.Scram256, auth.Scram512}

func TestSecureClients(t *testing.T) {
	d := deployWith(t, deploy.Options{Secure: true, Gateways: testgroup.GatewaysAsked()})
	t.Run("WrongPassword", func(t *testing.T) { wrongPassword(t, d) })
	t.Run("Tools", func(t *testing.T) { securityTools(t, d) })
	t.Run("ZoneKill", func(t *testing.T) { secureZoneKill(t, d) })
}

// secureZoneKill has each client prove who it is in each way, and then kills the active region.
func secureZoneKill(t *testing.T, d *deploy.Deployment) {
	ways := map[string]access{"certificate": byCertificate(t, d, "orders")}
	for _, m := range mechanisms {
		ways[string(m)] = byLogin(t, d, auth.Login{Mechanism: m, User: lab.User, Password: d.Login().Password})
	}
	var clients []client
	for _, c := range everyClient {
		for way, as := range ways {
			if variant := c; c.logsIn {
				variant.name, variant.as = c.name+"-"+way, as
				clients = append(clients, variant)
			}
		}
	}
	brokers := d.Processes.With(deploy.Broker)
	east := connectAs(t, d.AsOperator(), entrances(d, brokers.InRegion("east"))...)
	all := map[string]*traffic{}
	for _, c := range clients {
		east.create(t, c.name, 1)
		bootstrap := east.bootstrap
		if c.onlySeeds {
			bootstrap = entrances(d, brokers)
		}
		started := time.Now()
		tr := startTraffic(t, c, bootstrap, true, c.name, 1)
		if all[c.name] = tr; strings.HasPrefix(c.name, "java") {
			// One machine cannot compile every copy of the driver at once.
			until(t, func() error { return tr.flowsSince(started) })
		}
	}
	awaitFlow(t, all)
	killGateways(t, d, func() { awaitFlow(t, all) })
	_, err := d.Await(t.Context(), patience, deploy.Healthy)
	must(t, err)

	must(t, d.Processes.In("east").Kill())
	killed := time.Now()
	west := connectAs(t, d.AsOperator(), brokers.InRegion("west").Addresses()...)
	forEach(t, clients, func(t *testing.T, c client) { all[c.name].outlives(t, killed, west) })
}

// byLogin amends the files that the deployment wrote, so that those are tested too. A later line wins.
func byLogin(t *testing.T, d *deploy.Deployment, l auth.Login) access {
	a := access{Credentials: d.As(&l), java: d.ClientFiles().Java, librdkafka: d.ClientFiles().Librdkafka}
	if l == *d.Login() {
		return a
	}
	module := "scram.ScramLoginModule"
	if l.Mechanism == auth.Plain {
		module = "plain.PlainLoginModule"
	}
	a.java = save(t, contents(t, a.java), fmt.Sprintf("sasl.mechanism=%s\nsasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;\n",
		l.Mechanism, module, l.User, string(l.Password)))
	a.librdkafka = save(t, contents(t, a.librdkafka), fmt.Sprintf("sasl.mechanism=%s\nsasl.username=%s\nsasl.password=%s\n", l.Mechanism, l.User, string(l.Password)))
	return a
}

// byCertificate issues one that has no role, and gives it its rights by ACLs.
func byCertificate(t *testing.T, d *deploy.Deployment, name string) access {
	must(t, d.Certificates().IssueUser(name, time.Hour))
	must(t, d.Allow(t.Context(), "User:CN="+name))
	certificate := d.Certificates().Certificate(name)
	key := trust.KeyFile(certificate)
	a := access{
		java: save(t, "security.protocol=SSL\nssl.truststore.type=PEM\nssl.keystore.type=PEM\n", properties.Line("ssl.truststore.location", d.Authority()),
			properties.Line("ssl.keystore.location", save(t, contents(t, key), contents(t, certificate)))),
		librdkafka: save(t, fmt.Sprintf("security.protocol=SSL\nssl.ca.location=%s\nssl.certificate.location=%s\nssl.key.location=%s\n", d.Authority(), certificate, key)),
	}
	var err error
	a.Credentials, err = auth.Load(a.java)
	must(t, err)
	return a
}

func contents(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func save(t *testing.T, parts ...string) (path string) {
	path = filepath.Join(t.TempDir(), "settings")
	must(t, os.WriteFile(path, []byte(strings.Join(parts, "")), 0o600))
	return path
}

// wrongPassword requires that each client tells its application that the login failed, and of no timeout or broken connection.
func wrongPassword(t *testing.T, d *deploy.Deployment) {
	broker := d.Entrances()[0].Address
	attempts := map[string]struct {
		says string
		try  func(*testing.T, access) error
	}{
		"java": {"SaslAuthenticationException", func(t *testing.T, a access) error {
			_, err := peers.Tool(t, "topics", "--bootstrap-server", broker, "--command-config", a.java, "--list")
			return err
		}},
		"kcat": {"SASL authentication error", func(t *testing.T, a access) error {
			if out, err := peers.Kcat(t, "-F", a.librdkafka, "-L").CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		}},
		"franz-go": {kerr.SaslAuthenticationFailed.Message, func(t *testing.T, a access) error {
			return connectAs(t, a.Options(), broker).open(t).Ping(t.Context())
		}},
		"sarama": {"SASL Authentication failed", func(_ *testing.T, a access) error {
			client, err := sarama.NewClient([]string{broker}, a.forSarama(sarama.NewConfig()))
			if err != nil {
				return err
			}
			return client.Close()
		}},
		"kafka-go": {"SASL Authentication Failed", func(t *testing.T, a access) error {
			mechanism, err := a.forKafkaGo()
			must(t, err)
			conn, err := (&kafka.Dialer{TLS: a.tls(), SASLMechanism: mechanism}).DialContext(t.Context(), "tcp", broker)
			if err != nil {
				return err
			}
			return conn.Close()
		}},
	}
	const wrong = "not-the-password"
	for name, attempt := range attempts {
		for _, m := range mechanisms {
			t.Run(name+"-"+string(m), func(t *testing.T) {
				t.Parallel()
				err := attempt.try(t, byLogin(t, d, auth.Login{Mechanism: m, User: lab.User, Password: wrong}))
				if err == nil || !strings.Contains(err.Error(), attempt.says) || strings.Contains(err.Error(), wrong) {
					t.Errorf("got %v, want an error that says %q", err, attempt.says)
				}
			})
		}
	}
}

// securityTools has kafka-configs and kafka-acls make a user, and give and take its rights. A client then shows that each took effect.
func securityTools(t *testing.T, d *deploy.Deployment) {
	brokers := d.Entrances().Addresses()
	c := console{T: t, cluster: connectAs(t, d.AsOperator(), brokers...), settings: d.ClientFiles().Admin}
	c.create(t, "invoices", 1)
	writes := func(m auth.Mechanism, want error) {
		t.Helper()
		alice := d.As(&auth.Login{Mechanism: m, User: "alice", Password: "alices-secret"}).Options()
		until(t, func() error {
			client := cluster{bootstrap: brokers, credentials: alice}.open(t, kgo.DisableIdempotentWrite())
			defer client.Close()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			err := client.Ping(ctx)
			if err == nil {
				err = client.ProduceSync(ctx, &kgo.Record{Topic: "invoices"}).FirstErr()
			}
			if !errors.Is(err, want) {
				return errors.Join(fmt.Errorf("alice's write by %s should end in %q", m, fmt.Sprint(want)), err)
			}
			return nil
		})
	}

	c.check("configs --alter --user alice --add-config SCRAM-SHA-256=[iterations=8192,password=alices-secret]", "^Completed updating config for user alice")
	writes(auth.Scram256, kerr.TopicAuthorizationFailed)
	writes(auth.Scram512, kerr.SaslAuthenticationFailed)
	c.check("acls --add --allow-principal User:alice --producer --topic inv --resource-pattern-type prefixed", "Adding ACLs for resource .*name=inv, patternType=PREFIXED")
	writes(auth.Scram256, nil)
	writes(auth.Plain, nil)
	c.check("acls --list --topic invoices --resource-pattern-type match",
		`principal=User:alice, host=\*, operation=WRITE, permissionType=ALLOW`, `principal=User:app, host=\*, operation=ALL`)
	c.check("configs --alter --user alice --add-config producer_byte_rate=1048576,consumer_byte_rate=2097152", "^Completed")
	c.check("configs --describe --user alice", "SCRAM-SHA-256=iterations=8192", "producer_byte_rate=1048576", "consumer_byte_rate=2097152")
	c.check("configs --alter --client-defaults --add-config consumer_byte_rate=104857600", "^Completed")
	c.check("configs --describe --entity-type clients", "default client-id are consumer_byte_rate=1.048576E8")
	c.check("configs --alter --user alice --delete-config producer_byte_rate,consumer_byte_rate", "^Completed")
	c.check("acls --remove --force --allow-principal User:alice --producer --topic inv --resource-pattern-type prefixed")
	writes(auth.Scram256, kerr.TopicAuthorizationFailed)
	c.check("configs --alter --user alice --delete-config SCRAM-SHA-256", "^Completed")
	writes(auth.Scram256, kerr.SaslAuthenticationFailed)

	c.settings = d.ClientFiles().Java
	c.check("topics --list", `\binvoices\b`)
	c.refused("acls --add --allow-principal User:app --cluster --operation All", "ClusterAuthorizationException")
	c.refused("configs --alter --user app --add-config SCRAM-SHA-256=[password=another]", "ClusterAuthorizationException")
}
