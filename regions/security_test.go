package regions

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func secured(keys string) string { return smallest + "security: {certificates: certs, " + keys + "}\n" }

// onBroker adds keys to the broker, from line 8 on.
func onBroker(text string, keys ...string) string {
	return strings.Replace(text, "id: 0", strings.Join(append([]string{"id: 0"}, keys...), "\n        "), 1)
}

func TestSecuritysProblems(t *testing.T) {
	for _, c := range [][]string{
		{edit(":9092", "10.0.0.1:9092"), "8: b1 would listen on 10.0.0.1:9092, beyond loopback"},
		{edit(":9100", "east-1.example:9100") + "insecure: false", "10: b1 would listen on east-1.example:9100, beyond loopback"},
		{onBroker(smallest, "listen: 0.0.0.0"), "8: b1 would listen on 0.0.0.0:9092, beyond loopback"},
		{onBroker(smallest, `link_listen: "[::]:1"`), "8: b1 would listen on [::]:1, beyond loopback"},
		{edit(":9092", "a:1") + "insecure: maybe", `14: insecure is "maybe"`},
		{edit(":9092", "a:1") + "securty: {certificates: certs}", `14: unknown key "securty" in the file; did you mean "security"?`},
		{edit(":9092", "a:1") + "security: true", "14: security needs keys"},
		{smallest + "security: false", "14: security needs keys"},
		{smallest + "security:\n#  certificates: certs", "14: security needs keys"},
		{smallest + "security:\ncertificates: certs", "14: security needs keys", "15: unknown key \"certificates\" in the file (it is a key of `security:`)"},
		{smallest + "security: {}", "14: security has no certificates"},
		{smallest + "security: [certs]", "14: security must be `key: value` pairs"},
		{smallest + "security: {certificates: ~/certs}", "14: certificates is not expanded"},
		{smallest + "security: {certificates: data/b1/certs}", "14: certificates is within the data_dir of b1"},
		{secured("") + "insecure: true", "15: the file has both security and `insecure: true`"},
		{secured("ca_file: one.pem, users_ca_file: /etc/x/../one.pem"), "14: one file has both"},
		{secured("users_ca_file: certs/ca.pem"), "14: one file has both"},
		{secured("ca_file: certs/users-ca.pem"), "14: one file has both"},
		{secured("etcd_ca_file: a.pem, etcd_cert_file: b.pem"), "14: etcd_ca_file is only for an external etcd", "14: etcd_cert_file is only"},
		{secured("operators: []"), "14: operators is empty"},
		{secured("operators: [ann, Ann]"), "14: operator or reader Ann is already used on line 14"},
		{secured("operators: ann,\n readers: ann"), "15: operator or reader ann is already used on line 14"},
		{secured("readers: admin"), "14: admin is the operator"},
		{secured(`operators: [User:ann, CN=bob, "*", "a\nb"]`), `14: "User:ann" is not a`, `14: "CN=bob" is not a`, `14: "*" is not a`, `14: "a\nb" is not a`},
		{secured("readers: " + strings.Repeat("a", 65)), `14: "aaa`},
		{secured("readers: CA"), `14: "CA" is also the name of an authority`},
		{secured("readers: B1"), `6: "b1" is also the name of an authority or a user`},
		{strings.Replace(secured(""), "name: c1", "name: users-ca", 1), `12: "users-ca" is also`},
		{secured(`super_users: [ann, "User:*", "User:a,User:b"]`), `14: super user "ann"`, `14: super user "User:*"`, `14: super user "User:a,User:b"`},
		{secured("super_users: [User:CN=ann,O=Example]"), `14: super user "O=Example" is not one principal`},
		{secured("super_users: User:a;User:a"), `14: super user "User:a" is listed twice`},
	} {
		refuses(t, c[0], c[1:]...)
	}
}

func TestAPasswordInAnAddressIsNotRepeated(t *testing.T) {
	text, _, _ := strings.Cut(smallest, "    etcd:")
	for _, address := range []string{"https://root:hunter2@etcd:2379", "root:hunter2@etcd:2379"} {
		_, err := Parse([]byte(text+"external_etcd: "+address), path)
		if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "has a user or a password") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestOneStringServesForAList(t *testing.T) {
	text, _, _ := strings.Cut(smallest, "    etcd:")
	topology := parse(t, text+`external_etcd: a:1, b:2,
security:
  certificates: certs
  operators: Ann Lee, bob
  readers: ["Doe, Jo"]
  super_users: User:CN=ann,O=Example; User:bob
  etcd_ca_file: etcd.pem
`)
	want := &Security{
		Certificates: "/etc/certs", EtcdCAFile: "/etc/etcd.pem", Operators: []string{"Ann Lee", "bob"}, Readers: []string{"Doe, Jo"},
		SuperUsers: []string{"User:CN=ann,O=Example", "User:bob"},
	}
	if !reflect.DeepEqual(topology.Security, want) || !slices.Equal(topology.ExternalEtcd, []string{"a:1", "b:2"}) {
		t.Errorf("got %+v and %q", topology.Security, topology.ExternalEtcd)
	}
}

func TestWhereServersListen(t *testing.T) {
	topology := parse(t, onBroker(strings.Replace(secured(""), ":9092", "Kafka.Example.:19092", 1), `listen: "[0::0]"`, `address_listen: ":09092"`))
	for address, want := range map[string]string{"Kafka.Example.:19092": "127.0.0.1:9092", "127.0.0.1:9093": "[::]:9093"} {
		if got := topology.Bind("b1", address); got != want {
			t.Errorf("%s is bound at %s, want %s", address, got, want)
		}
	}
	if b1, _ := find("server", "b1", topology.Servers()); !slices.Equal(b1.Hosts(), []string{"127.0.0.1", "kafka.example", "localhost"}) {
		t.Errorf("its certificate would name %q", b1.Hosts())
	}
	// What is dialled beyond loopback may be a proxy that brings its own security.
	parse(t, onBroker(edit(":9092", "proxy:9092"), "listen: localhost"))
}

func TestBindsAndFoldersOnOneHost(t *testing.T) {
	brokers := func(first, second string) string {
		return "version: 1\ngroup: g\ninsecure: true\nexternal_etcd: e:1\nregions:\n- name: r\n  controller: {name: c, link: c:1, http: c:2}\n  brokers:\n" +
			"  - {name: a, id: 1, " + first + "}\n  - {name: b, id: 2, " + second + "}"
	}
	const a, b = "address: h:1, link: h:2, http: h:3, data_dir: a", "address: h:4, link: h:5, http: h:6, data_dir: b"
	for _, c := range [][]string{
		{brokers(a+", listen: h:1", b), `9: listen "h:1" is not a host`},
		{brokers(a+", http_listen: 0.0.0.0", b+", link_listen: h:65536"), `9: http_listen "0.0.0.0" is not host:port`, `10: link_listen "h:65536"`},
		{brokers(a, b+", link_listen: h:1"), "10: b would listen on h:1, and on the same host a has h:1 for its address, on line 9"},
		{brokers(a, b+", link_listen: 0.0.0.0:2"), "10: b would listen on 0.0.0.0:2, and on the same host a has h:2 for its link"},
		{brokers("address: x:1, link: y:1, http: y:2, data_dir: a, listen: '::'", b), "9: a would listen on [::]:1, and on the same host a has [::]:1"},
		{brokers("address: 127.0.0.1:1, link: 127.0.0.1:2, http: 127.0.0.1:3, data_dir: a, listen: 0.0.0.0",
			"address: 127.0.0.2:1, link: 127.0.0.2:5, http: 127.0.0.2:6, data_dir: b, listen: 0.0.0.0"), "10: b would listen on 0.0.0.0:1"},
		{brokers(a, "address: public:4, link: H.:5, http: h:6, data_dir: a/b"), "10: data_dir /etc/a/b overlaps the one on line 9"},
		{brokers(a, `address: "[fe80::1%eth0]:4", link: h:5, http: h:6, data_dir: b`), `10: address "[fe80::1%eth0]:4" names an interface`},
		{brokers(a, `address: "[::ffff:10.0.0.1]:4", link: 10.0.0.1:4, http: h:6, data_dir: b`), "10: address 10.0.0.1:4 is already used"},
	} {
		refuses(t, c[0], c[1:]...)
	}
	for name, text := range map[string]string{
		"two hosts":      brokers(a+", listen: 0.0.0.0", "address: i:1, link: i:2, http: i:3, data_dir: a, listen: 0.0.0.0"),
		"one front":      brokers(a, "address: h:4, link: i:2, http: i:3, data_dir: a, address_listen: i:1"),
		"two containers": brokers(a+", listen: 0.0.0.0", b+", listen: 0.0.0.0, address_listen: 0.0.0.0:1"),
	} {
		if _, err := Parse([]byte(text), path); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
