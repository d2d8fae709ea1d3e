package mm2

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/properties"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/regions"
)

const (
	clusters = "clusters = A, B\nA.bootstrap.servers = a1:9092, SSL://a2:9092\nB.bootstrap.servers = b:9092\n"
	oneWay   = clusters + "A->B.enabled = true\n"
	login    = "org.apache.kafka.common.security.plain.PlainLoginModule required username=\"%s\" password=\"hunter2\";\n"
)

// imported also checks that no password is anywhere but in the credentials.
func imported(t *testing.T, text string, o Options) (*Result, *regions.Topology) {
	t.Helper()
	r, err := Import([]byte(text), o)
	if err != nil {
		t.Fatalf("%s\n%v", text, err)
	}
	topology, err := regions.Parse(r.YAML, "holdfast.yaml")
	if shown := fmt.Sprint(string(r.YAML), r.Notes); err != nil || strings.Contains(shown, "hunter") {
		t.Fatalf("%s\n%v", shown, err)
	}
	return r, topology
}

func scopeOf(t *testing.T, text string) scope.Scope {
	t.Helper()
	_, topology := imported(t, text, Options{})
	_, _, s, err := topology.Pair()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func noted(t *testing.T, r *Result, key, why string) {
	t.Helper()
	if !slices.ContainsFunc(r.Notes, func(n Note) bool { return n.Key == key && strings.Contains(n.Why, why) }) {
		t.Errorf("no note on %q says %q: %v", key, why, r.Notes)
	}
}

func TestTheSameTopicsAndGroupsAreChosen(t *testing.T) {
	t.Setenv("TOPICS", "orders")
	names := []string{"orders", "orders.eu", "clicks", "x.replica", "B.orders", "C.B.orders", "heartbeats", "connect-sink", "null"}
	for settings, want := range map[string][2]string{
		"": {"orders orders.eu clicks connect-sink null", "orders orders.eu clicks x.replica B.orders C.B.orders heartbeats null"},
		"topics = clicks\nA->B.topics = ord.{1,3} , null\ngroups =":                                                      {"orders null", ""},
		"topics.blacklist = orders\\\\..*,\\\n  c.*\ngroups = c.*\ngroups.exclude=":                                      {"orders x.replica null", "clicks connect-sink"},
		"topics = ^(?!orders|c).*\ngroups = orders # for now":                                                            {"null", "orders"},
		"topics = ${env:TOPICS}\nB->A.topics = .*\ngroups.blacklist = .*":                                                {"orders", ""},
		"replication.policy.class = x.IdentityReplicationPolicy\ntopics = .*s\nemit.heartbeats.enabled = false\ngroups=": {"orders clicks B.orders C.B.orders heartbeats", ""},
	} {
		s := scopeOf(t, oneWay+settings)
		for i, takes := range []func(string) bool{s.TakesTopic, s.TakesGroup} {
			if got := strings.Join(slices.DeleteFunc(slices.Clone(names), func(n string) bool { return !takes(n) }), " "); got != want[i] {
				t.Errorf("%s\ntakes %q, want %q", settings, got, want[i])
			}
		}
	}
	s := scopeOf(t, oneWay+"sync.topic.acls.enabled = False\nA->B.sync.topic.configs.enabled = false")
	if !s.NoACLs || s.Configs.Takes("retention.ms") || !s.Configs.Takes("cleanup.policy") {
		t.Errorf("%+v", s)
	}
	if s = scopeOf(t, oneWay); s.NoACLs || !s.Configs.Takes("retention.ms") || s.Configs.Takes("min.insync.replicas") {
		t.Errorf("%+v", s)
	}
}

func TestTopicsKeepTheirNames(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                 "A.orders",
		"replication.policy.separator = _": "A_orders",
		"source.cluster.alias = east":      "east.orders",
		"replication.policy.separator =\nsource.cluster.alias =\ntarget.cluster.alias =":          "orders",
		"A->B.replication.policy.class = org.apache.kafka.connect.mirror.LegacyReplicationPolicy": "orders",
	} {
		if got := scopeOf(t, oneWay+settings).Names.Away("orders"); got != want {
			t.Errorf("%s\ngives %s, want %s", settings, got, want)
		}
	}
	if _, topology := imported(t, oneWay+"replication.policy.class = x.Ours", Options{Prefix: new("")}); topology.Mirroring.Rename.Prefix != "" {
		t.Error(topology.Mirroring.Rename)
	}
}

func TestAFlowIsChosen(t *testing.T) {
	const three = oneWay + "clusters = A, B, dc.3\ndc.3.bootstrap.servers = c:9092\nB->A.enabled = true\nA->dc.3.enabled = TRUE \nA->dc.3.topics = x\n"
	r, topology := imported(t, three, Options{Target: "b"})
	if got := fmt.Sprint(r.Source, topology.Regions[0].Bootstrap, r.Target, topology.Regions[1].Bootstrap); got != "A[a1:9092 a2:9092]B[b:9092]" {
		t.Error(got)
	}
	noted(t, r, "B->A.enabled", "active/active")
	noted(t, r, "A->dc.3.enabled", "another flow")
	noted(t, r, "A->dc.3.topics", "another flow")
	if r, _ = imported(t, three, Options{Source: "dc.3", Target: "B"}); r.Source != "dc.3" {
		t.Error(r.Source)
	}
}

func TestCredentialsComeFromTheStrongestLevel(t *testing.T) {
	r, topology := imported(t, oneWay+"security.protocol = SASL_SSL\nsasl.mechanism = PLAIN\n"+
		"sasl.jaas.config = "+fmt.Sprintf(login, "all")+"A.consumer.sasl.jaas.config = "+fmt.Sprintf(login, "reader")+"A.admin.sasl.jaas.config = "+fmt.Sprintf(login, "admin")+
		"B.ssl.truststore.password = ${file:/run/secrets:trust}\nconfig.providers = file\nB.ssl.keystore.key = line\\nhunter\\\\2\n"+
		"hunter2\npassword=hunter2\nA.sasl.oauthbearer.client.secret = hunter2\nhunter.2\n", Options{})
	for i, want := range []map[string]string{
		{"sasl.jaas.config": `"reader" password="hunter2"`, "security.protocol": "SASL_SSL"},
		{"sasl.jaas.config": `"all"`, "ssl.truststore.password": "${file:/run/secrets:trust}", "config.providers": "file", "ssl.keystore.key": "line\nhunter\\2"},
	} {
		file, err := properties.Parse(r.Credentials[i].Data)
		for key, value := range want {
			if err != nil || !strings.Contains(file[key].Value, value) || !strings.HasSuffix(topology.Regions[i].Properties, r.Credentials[i].Name) {
				t.Errorf("%s has %s=%s, want %s (%v)", r.Credentials[i].Name, key, file[key].Value, value, err)
			}
		}
	}
	noted(t, r, "A.admin.sasl.jaas.config", "one client for the source")
	noted(t, r, "A.sasl.oauthbearer.client.secret", "only PLAIN and SCRAM")
	noted(t, r, "", "no setting")

	r, _ = imported(t, oneWay+"A.security.protocol = SASL_SSL\nA.sasl.mechanism = AWS_MSK_IAM\nB.ssl.key.password = hunter2", Options{})
	noted(t, r, "A.security.protocol", "AWS_MSK_IAM is not supported")
	noted(t, r, "B.ssl.key.password", "none of the new files")
}

func TestAConnectorsFile(t *testing.T) {
	for _, text := range []string{
		"source.cluster.alias=old one\nsource.cluster.bootstrap.servers=a:1\nbootstrap.servers=b:1\nproducer.override.security.protocol=SSL\n" +
			"transforms=x\ntopics=orders\nreplication.policy.class=IdentityReplicationPolicy",
		`{"name": "mm2", "config": {"source.cluster.alias": "old one", "source.cluster.bootstrap.servers": "a:1", "target.cluster.bootstrap.servers": "b:1", "tasks.max": 4,
		"target.cluster.security.protocol": "SSL", "transforms": "x", "topics": "orders", "replication.policy.class": "IdentityReplicationPolicy"}}`,
	} {
		r, topology := imported(t, text, Options{})
		got := fmt.Sprint(r.Source, topology.Regions[0].Bootstrap, topology.Regions[1].Bootstrap, topology.Mirroring.Topics.Include, r.Credentials[0].Name)
		if noted(t, r, "transforms", "unchanged"); got != "old-one[a:1] [b:1] [orders]target.client.properties" {
			t.Error(got)
		}
	}
}

func TestWhatWouldCopyOtherThingsIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "does not name two clusters",
		"{":                                "JSON",
		clusters:                           "no flow is enabled",
		clusters + "A -> B.enabled = true": "no flow is enabled",
		clusters + "A->B.enabled = yes":    "line 4: A->B.enabled must be true or false",
		oneWay + "B->A.enabled = true":     "active/active",
		oneWay + "C.bootstrap.servers = c:1\nA->C.enabled = true":   `["A->B" "A->C"]`,
		"clusters=A,B\nA->B.enabled=true\nA.bootstrap.servers=a:1":  "B.bootstrap.servers",
		oneWay + "B.bootstrap.servers = ${TARGET}":                  "placeholder",
		oneWay + "B.bootstrap.servers = b:1 \\\nB.password=hunter2": "line 5: B.bootstrap.servers must be host:port",
		oneWay + "topics = a, \\\nB.ssl.key.password=hunter2":       "line 5: topics has a pattern, number 2",
		oneWay + "topics = *":                                            "write .* for any text",
		oneWay + "topics.exclude = a, .*(?<!-public)":                    "number 2",
		oneWay + "replication.policy.class = com.example.OurNamesPolicy": "--prefix",
		oneWay + "replication.policy.separator = /":                      "cannot begin a topic's name",
	} {
		if _, err := Import([]byte(text), Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s\n%v; want %q", text, err, want)
		}
	}
}

// FuzzImport holds that the YAML is valid, and has a group's pattern as the text that it was.
func FuzzImport(f *testing.F) {
	f.Add(oneWay+"A.security.protocol=SASL_SSL\nA.sasl.jaas.config="+login, "a: [b] #c")
	f.Add(`{"source.cluster.bootstrap.servers": "a:1", "target.cluster.bootstrap.servers": "b:1"}`, "null")
	f.Add(oneWay+"topics=(?!a).*", "&a\n- !!b |\u00a0c")
	f.Fuzz(func(t *testing.T, text, pattern string) {
		// A provider would read any file that the fuzzer names.
		if strings.Contains(text+pattern, "$") || strings.Contains(text, `\u`) {
			t.Skip()
		}
		if r, err := Import([]byte(text), Options{}); err == nil {
			if _, err := regions.Parse(r.YAML, "holdfast.yaml"); err != nil {
				t.Fatal(err)
			}
		}
		line := properties.Line("groups.exclude", pattern)
		if r, err := Import([]byte(oneWay+line), Options{}); err == nil {
			file, _ := properties.Parse([]byte(line))
			want := scope.Split(trailingComment.ReplaceAllString(file["groups.exclude"].Value, ""))
			if topology, err := regions.Parse(r.YAML, "holdfast.yaml"); err != nil || !slices.Equal(topology.Mirroring.Groups.Exclude, want) {
				t.Fatalf("%q became\n%s%v", want, r.YAML, err)
			}
		}
	})
}
