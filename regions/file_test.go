package regions

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

const smallest = `version: 1
group: orders
regions:
  - name: east
    brokers:
      - name: b1
        id: 0
        address: :9092
        link: :9093
        http: :9100
        data_dir: data/b1
    controller: {name: c1, link: ":9094", http: ":9101"}
    etcd: {name: e1, client: ":2379", peer: ":2380", http: ":9102", data_dir: data/e1}
`

const path = "/etc/holdfast.yaml"

func edit(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(smallest) }

// documented returns the first block of a kind in the reference page.
func documented(t *testing.T, kind string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(page), "```"+kind+"\n")
	block, _, _ := strings.Cut(rest, "```")
	return block
}

func parse(t *testing.T, text string) *Topology {
	t.Helper()
	topology, err := Parse([]byte(text), path)
	if err != nil {
		t.Fatal(err)
	}
	return topology
}

func TestDefaults(t *testing.T) {
	topology := parse(t, smallest)
	want := Broker{
		Node:    Node{Name: "b1", Zone: "east", Region: "east", HTTP: "127.0.0.1:9100"},
		Address: "127.0.0.1:9092", Link: "127.0.0.1:9093", DataDir: "/etc/data/b1",
	}
	if got, err := topology.Broker("b1"); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	policy := Policy{
		OnStandbyLoss: Continue,
		Topics:        TopicPolicy{Partitions: 1, ReplicationFactor: 1, MinInSyncReplicas: 1, PreferredLeaderAfter: 5 * time.Minute, RebuildAfter: 30 * time.Minute},
		Standby:       StandbyPolicy{Timeout: 10 * time.Second},
		Failover:      FailoverPolicy{CoolDown: time.Minute, StrandAsync: Allow},
		Storage:       StoragePolicy{ScrubEvery: 24 * time.Hour, CleanEvery: 15 * time.Second, KeepFreePercent: 10, JournalMB: 128, TierCacheMB: 128},
		Salvage:       SalvagePolicy{ResendWait: 5 * time.Minute},
		Canary:        CanaryPolicy{Every: 2 * time.Second},
		Gateway:       GatewayPolicy{Linger: time.Millisecond},
	}
	if topology.Policy != policy {
		t.Errorf("got %+v", topology.Policy)
	}
}

func TestRatesHaveUnitsAndAreWrittenBack(t *testing.T) {
	for text, want := range map[string]Rate{"50MB": 50e6, "1.5 GB/s": 15e8, "64KiB": 65536, "12345B": 12345, "20mb": 20e6} {
		topology := parse(t, smallest+"policy: {standby: {catch_up_rate: "+text+"}}")
		data, err := topology.Marshal()
		if got := parse(t, string(data)).Policy.Standby.CatchUpRate; err != nil || got != want {
			t.Errorf("%s is read back as %d (%v), want %d", text, got, err, want)
		}
	}
}

func TestDocumentedExample(t *testing.T) {
	text := documented(t, "yaml")
	topology := parse(t, text)
	if len(topology.Clusters()) != 2 || len(topology.Brokers()) != 6 || len(topology.EtcdEndpoints()) != 3 {
		t.Errorf("got %+v", topology)
	}
	if bare, _, _ := strings.Cut(text, "policy:"); parse(t, bare).Policy != topology.Policy {
		t.Error("the example's policy is not the default")
	}
	_, err := Parse([]byte(strings.NewReplacer("east-b, address", "east-b, addr", "id: 12", "id: 1").Replace(text)), "holdfast.yaml")
	if err == nil || err.Error()+"\n" != documented(t, "text") {
		t.Errorf("the documented errors differ from:\n%v", err)
	}
}

func TestMarshalThenLoad(t *testing.T) {
	want := parse(t, documented(t, "yaml"))
	unset := *want
	unset.Policy = Policy{}
	for _, topology := range []*Topology{want, &unset} {
		data, err := topology.Marshal()
		name := filepath.Join(t.TempDir(), "holdfast.yaml")
		if err := errors.Join(err, os.WriteFile(name, data, 0o600)); err != nil {
			t.Fatal(err)
		}
		if got, err := Load(name); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%v, from\n%s", err, data)
		}
	}
}

func TestUnknownNamesAndFiles(t *testing.T) {
	topology := parse(t, smallest)
	second := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		`no broker is named "c1"; use one of b1`: second(topology.Broker("c1")),
		"use one of c1":                          second(topology.Controller("")),
		"use one of e1":                          second(topology.EtcdMember("x")),
		"the configuration has none":             second(topology.Mirror("x")),
		"missing.yaml: no such file":             second(Load("missing.yaml")),
		".: is a directory":                      second(Load(".")),
		"over the limit of 1 MiB":                second(Parse(make([]byte, maxFileBytes+1), path)),
	} {
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOtherSpellingsReadAlike(t *testing.T) {
	wide := func(order binary.AppendByteOrder, text string) string {
		var b []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			b = order.AppendUint16(b, unit)
		}
		return string(b)
	}
	crlf := strings.ReplaceAll(smallest, "\n", "\r\n")
	want := parse(t, smallest)
	for name, text := range map[string]string{
		"BOM":             "\ufeff" + smallest,
		"CRLF":            crlf,
		"UTF-16LE":        wide(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16BE":        wide(binary.BigEndian, "\ufeff"+smallest),
		"UTF-16, no BOM":  wide(binary.LittleEndian, smallest),
		"capitals":        regexp.MustCompile(`\w+:`).ReplaceAllStringFunc(smallest, strings.ToUpper),
		"no-break spaces": strings.ReplaceAll(smallest, " ", "\u00a0"),
		"markers":         "---\n" + smallest + "---\n",
		"empty values":    smallest + "    mirrors:\npolicy:\nexternal_etcd: []\n",
		"quoted number":   strings.Replace(smallest, "id: 0", `id: "0"`, 1),
		"localhost":       strings.Replace(smallest, ":9092", "LocalHost:9092", 1),
		"merge":           strings.Replace(smallest, "id: 0", "<<: {id: 0, name: overridden}", 1),
	} {
		if got, err := Parse([]byte(text), path); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

// Each mistake must give exactly the listed problems, so that none has echoes.
func TestProblems(t *testing.T) {
	without := func(key string) string {
		return regexp.MustCompile(`(?m)^ *`+key+`:.*\n`).ReplaceAllString(smallest, "")
	}
	const west = `  - name: west
    brokers: [{name: b2, id: 2, address: "w:1", link: "w:2", http: "w:3", data_dir: data/b1}]
`
	const third = `  - name: north
    brokers: [{name: n, id: 99, address: "n:1", link: "n:2", http: "n:3", data_dir: d}]
security:`
	for _, c := range [][]string{
		{"# nothing\n", "1: the file is empty"},
		{"hello", "1: the file must be `key: value` pairs"},
		{smallest + "---\ngroup: b\n", "14: a second YAML document"},
		{edit("        id", "\tid"), "7: this line is indented with a tab"},
		{edit("version", "```yaml\nversion"), "1: this line is a Markdown code fence"},
		{edit("id: 0", "id: 0: 1"), "7: not valid YAML"},
		{edit("orders", "caf\xe9"), "2: byte 0xe9 is not UTF-8"},
		{"&a {<<: *a}", "1: the file has over 100000 values"},
		{edit("version: 1", "version: 2\nnovelty: 1"), "1: version 2 is unknown"},
		{without("version"), "1: the file has no version"},
		{edit("brokers:", "broker:"), `5: unknown key "broker" in an entry of regions; did you mean "brokers"?`},
		{edit("data_dir: data/b1", "dataDir: d"), `11: unknown key "dataDir" in an entry of brokers; did you mean "data_dir"?`},
		{smallest + "colour: red", `14: unknown key "colour" in the file; the keys here are version, group`},
		{smallest + "Group: b", "14: group is already set on line 2"},
		{edit("      - name: b1", "        name: b1"), "5: brokers must be a list"},
		{edit("id: 0", "id: [0]"), "7: id must be a single value"},
		{without("id"), "6: broker b1 has no id"},
		{smallest + "policy: {storage: {scrub_every: 999ms}}", "14: storage.scrub_every 999ms would keep the disks busy"},
		{smallest + "policy: {storage: {clean_every: 0s}}", "14: storage.clean_every 0s would keep the brokers busy"},
		{smallest + "policy: {storage: {journal_mb: 1}}", "14: storage.journal_mb 1 is out of range"},
		{smallest + "policy: {storage: {keep_free_percent: 101}}", "14: storage.keep_free_percent 101 is out of range"},
		{smallest + "policy: {canary: {every: 0s}}", "14: canary.every 0s is out of range"},
		{smallest + "policy: {salvage: {resend_wait: 0s}}", "14: salvage.resend_wait 0s is too short"},
		{edit(`peer: ":2380"`, `peer: ":2380", peer_listen: ":2379"`), "13: e1 would listen on 127.0.0.1:2379, and on the same host e1 has 127.0.0.1:2379 for its client"},
		{edit("id: 0", "id: 1.5"), `7: id "1.5" is not a whole number`},
		{edit("id: 0", "id: -1"), "7: broker id -1 is out of range"},
		{edit("id: 0", "id: 10000"), "7: broker id 10000 is out of range"},
		{edit("orders", "a/b", "name: b1", "name: ..", "name: c1", "name: -c"), `2: group "a/b" is not safe`, `6: name ".."`, `12: name "-c"`},
		{edit("orders", strings.Repeat("a", 64)), "2: group"},
		{edit("name: c1", "name: B1"), "12: name B1 is already used on line 6"},
		{smallest + "  - name: east\n", "14: region name east is already used on line 4"},
		{edit(":9093", "localhost:09092"), "9: address 127.0.0.1:9092 is already used on line 8"},
		{edit(":9092", "9092", ":9093", "a:0", ":9100", "a:65536"), `8: address "9092" is not host:port`, `9: link "a:0" has no valid port`, "10: http"},
		{edit(":9092", "0.0.0.0:1", ":9093", "10.0.0.256:1", ":9100", "http://a:1/"), `8: address "0.0.0.0:1" cannot be dialled`, `9: link "10.0.0.256:1" has no valid host`, `10: http "http://a:1/" is a URL`},
		{edit("data/e1", "data/x/../b1/"), "13: data_dir /etc/data/b1 overlaps the one on line 11"},
		{edit("data/e1", "data"), "13: data_dir /etc/data overlaps"},
		{edit("data/b1", "~/b1"), `11: data_dir "~/b1" is not expanded`},
		{without("etcd"), "1: there is no etcd"},
		{smallest + "external_etcd: [a:1]", "14: etcd is both external and embedded"},
		{without("controller"), "3: no region has a controller"},
		{"version: 1\ngroup: g\nregions: [{name: a}]\nexternal_etcd: [a:1]", "3: no region has brokers", "3: no region has a controller"},
		{smallest + west + "insecure: true", "3: several clusters need at least two controllers", `4: region "east" has no mirror workers`, `14: region "west" has no mirror workers`},
		{smallest + "  - name: w\n    mirrors: [{name: m, http: localhost:1}]", `15: region "w" has mirror workers but no brokers`},
		{strings.Replace(documented(t, "yaml"), "security:", third, 1), `31: region "north" has no mirror workers`, `36: replication_factor 3 needs as many brokers in each cluster, and region "north" has 1`},
		{smallest + clusters(3) + "insecure: true", `4: region "east" has no mirror workers`, `16: region "r3" would be cluster 4, and a group has at most 3`},
		{smallest + "policy: {topics: {partitions: 0, min_insync_replicas: 2}}", "14: partitions 0 is too low", "14: min_insync_replicas 2 is above"},
		{smallest + "policy: {standby: {timeout: 999ms}, failover: {cool_down: 0s}}", "14: standby.timeout 999ms", "14: failover.cool_down 0s"},
		{smallest + "policy: {topics: {partitions: 10001}}", "14: partitions 10001 is more"},
		{smallest + "policy: {topics: {auto_create: yes, preferred_leader_after: 1ms}}", `14: auto_create is "yes"; use true or false`, "14: topics.preferred_leader_after 1ms"},
		{smallest + "policy: {standby: {catch_up_rate: 50}}", `14: catch_up_rate "50" is not a rate`},
		{smallest + "policy: {standby: {catch_up_rate: 400Mb}}", `14: catch_up_rate "400Mb" looks like bits`},
		{smallest + "policy: {standby: {catch_up_rate: 99999999999GB}}", `14: catch_up_rate "99999999999GB" is over`},
		{smallest + "policy: {standby: {catch_up_rate: 0MB}}", "14: standby.catch_up_rate 0B would leave"},
		{smallest + "policy: {standby: {timeout: 10}}", `14: timeout "10" is not a duration`},
	} {
		refuses(t, c[0], c[1:]...)
	}
}

// refuses wants exactly these problems, by their lines and first words.
func refuses(t *testing.T, text string, want ...string) {
	t.Helper()
	_, err := Parse([]byte(text), path)
	if !errors.Is(err, ErrInvalid) {
		t.Errorf("got %v, want %q", err, want)
		return
	}
	got := strings.Split(err.Error(), "\n")
	ok := len(got) == len(want)
	for i := 0; ok && i < len(got); i++ {
		ok = strings.HasPrefix(got[i], path+":"+want[i]) && strings.Contains(got[i], "; ")
	}
	if !ok {
		t.Errorf("got\n%v\nwant %q, each with a remedy", err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(smallest))
	f.Add([]byte(edit("id: 0", "id: 0\n        listen: '::'") + "security: {certificates: certs, readers: 'a, b', super_users: User:c}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		topology, err := Parse(data, path)
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		data, err = topology.Marshal()
		if err != nil || !reflect.DeepEqual(parse(t, string(data)), topology) {
			t.Fatalf("%v: this reads differently:\n%s", err, data)
		}
	})
}

// clusters are more regions, a line each.
func clusters(count int) (lines string) {
	for i := 1; i <= count; i++ {
		lines += strings.ReplaceAll(`  - {name: r#, brokers: [{name: b-#, id: #, address: "h#:1", link: "h#:2", http: "h#:3", data_dir: b}], `+
			`mirrors: [{name: m-#, http: "h#:4"}], controller: {name: c-#, link: "h#:5", http: "h#:6"}}`+"\n", "#", string(rune('0'+i)))
	}
	return lines
}
