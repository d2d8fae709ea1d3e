package regions

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const twoKafkas = `version: 1
group: orders
regions:
  - name: old
    kind: Kafka
    bootstrap: "SASL_SSL://a1:9092, localhost:9093"
    tls: true
    sasl: {mechanism: scram-sha-512, user: mirror, password_file: password}
  - name: new
    kind: kafka
    bootstrap: [b1:9092, b2:9092]
    mirrors: [{name: new-mirror, http: ":9101"}]
mirroring:
  topics: {include: ['orders\..*', "clicks{1,2}"], exclude: .*\.test}
  groups: {exclude: [scratch]}
  configs: {exclude: retention\..*}
  acls: off
  rename: {prefix: old., topics: {clicks: Views}}
`

func TestAPairOfKafkasNeedsNoServers(t *testing.T) {
	folder := t.TempDir()
	topology, err := Parse([]byte(twoKafkas), filepath.Join(folder, "holdfast.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	if !topology.Paired() || len(topology.Clusters()) != 0 || topology.Policy.Failover.FromKafka != Manual {
		t.Errorf("%+v", topology)
	}
	if _, _, _, err := topology.Pair(); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "password_file: no such file") {
		t.Errorf("without the password: %v", err)
	}
	if err := os.WriteFile(filepath.Join(folder, "password"), []byte("\ufeffhunter2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if c, err := topology.Regions[0].Credentials(); err != nil || c.Login.Password != "hunter2" || c.Login.Mechanism != "SCRAM-SHA-512" || c.TLS == nil {
		t.Errorf("%+v, %v", c, err)
	}
	origin, other, s, err := topology.Pair()
	if err != nil || origin.Name != "old" || !slices.Equal(origin.Bootstrap, []string{"a1:9092", "127.0.0.1:9093"}) ||
		origin.Principal != "User:mirror" || other.Principal != "User:ANONYMOUS" || len(other.Options) != 0 {
		t.Errorf("%+v, %+v, %v", origin, other, err)
	}
	if !s.TakesTopic("orders.eu") || s.TakesTopic("orders.test") || s.TakesTopic("my-clicks") || s.TakesGroup("scratch") || s.Configs.Takes("retention.ms") ||
		!s.NoACLs || s.Names.Away("clicks") != "Views" || s.Names.Away("orders.eu") != "old.orders.eu" {
		t.Errorf("%+v", s)
	}
	text, _ := topology.Marshal()
	if again, err := Parse(text, "holdfast.yaml"); err != nil || !reflect.DeepEqual(again, topology) {
		t.Errorf("written and read again: %v\n%s", err, text)
	}
}

const ownCluster = `    brokers: [{name: b, id: 1, address: ":1", link: ":2", http: ":3", data_dir: b}]
    controller: {name: c, link: ":4", http: ":5"}
    etcd: {name: e, client: ":6", peer: ":7", http: ":8", data_dir: e}
`

func TestAPairedHoldfastClusterIsAGroupOfOne(t *testing.T) {
	text := strings.Replace(twoKafkas, "    kind: kafka\n    bootstrap: [b1:9092, b2:9092]\n", ownCluster, 1) + "policy: {failover: {from_kafka: Automatic}}"
	topology, err := Parse([]byte(text), "holdfast.yaml")
	if err != nil {
		t.Fatal(err)
	}
	own, err := topology.endpoint(topology.Sides()[1])
	if err != nil || !slices.Equal(topology.ClusterNames(), []string{"new"}) || !slices.Equal(own.Bootstrap, []string{"127.0.0.1:1"}) || topology.Policy.Failover.FromKafka != Automatic {
		t.Errorf("%+v, %+v, %v", topology, own, err)
	}
}

func TestAPairsMistakes(t *testing.T) {
	unpaired := "version: 1\ngroup: g\nregions:\n  - name: east\n" + ownCluster
	with := func(old, text string) string { return strings.Replace(twoKafkas, old, text, 1) }
	for text, want := range map[string]string{
		unpaired + "mirroring: {acls: off}":                   ":8: mirroring is only for",
		unpaired + "policy: {failover: {from_kafka: manual}}": "from_kafka is only for",
		unpaired + "    bootstrap: a:1":                       "add `kind: kafka`",

		twoKafkas + "policy: {failover: {from_kafka: automatic}}":                           "needs controllers",
		twoKafkas + "webhooks: [{url: 'http://a/', secret_env: A}]":                         "a webhook needs a controller",
		twoKafkas + "policy: {on_standby_loss: block}":                                      "asynchronous",
		with("mirroring:", "  - {name: third, kind: kafka, bootstrap: 'c:1'}\nmirroring:"):  "exactly two clusters",
		with("mirroring:", "    controller: {name: c, link: ':4', http: ':5'}\nmirroring:"): "there is no etcd",
		with("kind: Kafka", "kind: apache"):                                                 "use holdfast or kafka",
		with("b1:9092, b2:9092", ""):                                                        "has no address",
		with("b1:9092", "b1"):                                                               `:11: bootstrap "b1" is not host:port`,
		with("b1:9092", "a1:9092"):                                                          "already used on line 6",
		with("tls: true", "tls:"):                                                           "tls has no value",
		with("tls: true", "tls: {key_file: k}"):                                             "has no cert_file",
		with("tls: true", "properties: p"):                                                  "in one place",
		with("tls: true", "principal: mirror"):                                              "User:mirror",
		with("scram-sha-512", "GSSAPI"):                                                     "GSSAPI is not supported",
		with("password_file: password", "password: hunter2"):                                `unknown key "password"`,
		with("password_file: password", "password_env: hunter2!"):                           "not the name of an environment variable",
		with(", password_file: password", ""):                                               "sasl has no password",
		with(`.*\.test`, `"*.test"`):                                                        ":14: exclude",
		with(`.*\.test`, `"a, b"`):                                                          "make a list",
		with("exclude: [scratch]", "include: []"):                                           "include is empty",
		with("acls: off", "acls: some"):                                                     "use on or off",
		with("prefix: old.", "prefix: __"):                                                  "cannot begin",
		with("clicks: Views", "a: x.y, b: x_y"):                                             "would both become",
		with("clicks: Views", "a: x, a: y"):                                                 "already renamed",
		with("clicks: Views", "a: __consumer_offsets"):                                      "cannot be a mirrored topic's name",
		with("{clicks: Views}", "[clicks]"):                                                 "`old name: new name`",
	} {
		_, err := Parse([]byte(text), "holdfast.yaml")
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v\nwant only %q", err, want)
		}
	}
}

// FuzzPair holds that a file which is accepted can be written, and read again the same.
func FuzzPair(f *testing.F) {
	f.Add(twoKafkas)
	f.Fuzz(func(t *testing.T, text string) {
		topology, err := Parse([]byte(text), "/holdfast.yaml")
		if err != nil {
			return
		}
		written, _ := topology.Marshal()
		if again, err := Parse(written, "/holdfast.yaml"); err != nil || !reflect.DeepEqual(again, topology) {
			t.Fatalf("%v\n%s", err, written)
		}
	})
}

func TestTheDocumentedPairIsValid(t *testing.T) {
	page, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "## Apache Kafka")
	if example := strings.Split(section, "```")[1]; !parse(t, strings.TrimPrefix(example, "yaml")).Paired() {
		t.Error("it is no pair")
	}
}
