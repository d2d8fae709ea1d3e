package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/internal/trust"
)

func TestSnapshotAndRestore(t *testing.T) {
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, Secure: true})
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	u, certificates := newUser(t), trust.Folder(g.Topology.Security.Certificates)
	config, err := g.Topology.Marshal()
	must(errors.Join(err, os.WriteFile(filepath.Join(u.home, "holdfast.yaml"), config, 0o600)))
	u.env = []string{configVariable + "=holdfast.yaml", certificateVariable + "=" + certificates.Certificate("etcd")}
	reach := func(options ...kgo.Opt) *testkafka.Cluster {
		return testkafka.Reach(t, kafka.Endpoint{Name: "test", Bootstrap: g.Bootstrap(), Options: options})
	}
	admin := reach(g.As("admin").KafkaOptions()...)
	authority, err := os.ReadFile(certificates.Certificate(trust.ServersAuthority))
	must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	// sees is what a user who logs in is shown.
	sees := func(name, want string) {
		t.Helper()
		testkafka.Await(t, func() error {
			c := reach(kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(scram.Auth{User: name, Pass: name + "-password"}.AsSha256Mechanism()))
			topics, err := c.Admin.ListTopics(t.Context())
			if got := fmt.Sprint(topics.Names(), err); !strings.Contains(got, want) {
				return fmt.Errorf("%s sees %s, want %s", name, got, want)
			}
			return nil
		})
	}
	mayRead := func(topic string) *kadm.ACLBuilder {
		return kadm.NewACLs().Allow("User:*").AllowHosts("*").Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead)
	}
	const refusal = "SASL_AUTHENTICATION_FAILED"

	for _, name := range []string{"alice", "mallory"} {
		set, err := admin.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: name, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: name + "-password"}})
		must(errors.Join(err, set.Error()))
	}
	for _, topic := range []string{"orders", "secrets", "deleted"} {
		admin.Create(topic, 1, "retention.ms", "86400000")
		_, err = admin.Admin.CreateACLs(t.Context(), mayRead(topic))
		must(err)
	}
	_, err = admin.Admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("alice")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 5e6}},
	}})
	must(err)
	acked := map[string][]string{}
	place := func(r *kgo.Record) string { return fmt.Sprintf("%d=%s", r.Offset, r.Value) }
	write := func(topic string) int64 {
		r := &kgo.Record{Topic: topic, Value: fmt.Append(nil, topic, len(acked[topic]))}
		admin.Produce(r)
		acked[topic] = append(acked[topic], place(r))
		return r.Offset
	}
	write("orders")
	write("deleted")

	u.expect(exitUsage, "etcd", "snapshot", "saved", "--cert", certificates.Certificate("admin")).mentions("a server's certificate")
	u.expect(exitOK, "etcd", "snapshot", "saved").mentions("keys of test", "term 1")
	u.expect(exitFailed, "etcd", "snapshot", "saved").mentions("--force")
	u.expect(exitOK, "etcd", "snapshot", "saved", "--force")
	if info, err := os.Stat(filepath.Join(u.home, "saved")); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the file is %v: %v", info, err)
	}
	saved, err := os.ReadFile(filepath.Join(u.home, "saved"))
	must(err)
	for says, file := range map[string][]byte{
		"cut short": saved[:len(saved)/2], "is not a file of": {}, "checksum": bytes.Replace(saved, []byte("secrets"), []byte("secretz"), 1),
	} {
		must(os.WriteFile(filepath.Join(u.home, "bad"), file, 0o600))
		u.expect(exitFailed, "etcd", "restore", "bad", "--yes").mentions(says)
	}
	must(os.WriteFile(filepath.Join(u.home, "saved"), append([]byte("\ufeff"), bytes.ReplaceAll(saved, []byte("\n"), []byte("\r\n"))...), 0o600))
	u.expect(exitUsage, "etcd", "restore", "saved", "--bring-back", "reign").mentions(`no "reign"`)

	// All that the snapshot does not know: revocations, a new topic, a new term and more records.
	revoked, err := admin.Admin.AlterUserSCRAMs(t.Context(), []kadm.DeleteSCRAM{{User: "mallory", Mechanism: kadm.ScramSha256}}, nil)
	must(errors.Join(err, revoked.Error()))
	_, err = admin.Admin.DeleteACLs(t.Context(), mayRead("secrets"))
	must(err)
	_, err = admin.Admin.DeleteTopic(t.Context(), "deleted")
	must(err)
	admin.Create("later", 1)
	g.AwaitHealth()
	u.expect(exitOK, "switchover", "--to", "west", "--yes")
	write("orders")
	write("later")
	g.AwaitHealth()

	g.Wipe("etcd")
	g.Run("etcd")
	u.expect(exitFailed, "etcd", "snapshot", "empty").mentions("nothing to save")
	u.expect(exitOK, "etcd", "restore", "saved", "--dry-run").mentions("a recovery comes first", "make west active in term 102", "dry run")
	u.expect(exitFailed, "etcd", "restore", "saved", "--yes").mentions("--accept-data-loss")
	u.expect(exitOK, "etcd", "restore", "saved", "--yes", "--accept-data-loss").
		mentions("west is serving", "left out", `"users/mallory"`, `"topics/deleted"`, "quotas: 1 as in the snapshot", "Nothing comes back")
	for _, topic := range []string{"orders", "later"} {
		if offset := write(topic); offset < 1<<40 {
			t.Errorf("%s goes on at %d", topic, offset)
		}
		var got []string
		for _, r := range admin.Read(kafka.End, kafka.Partition{Topic: topic}) {
			got = append(got, place(r))
		}
		if !slices.Equal(got, acked[topic]) {
			t.Errorf("%s holds %v, want %v", topic, got, acked[topic])
		}
	}
	sees("alice", "[orders] <nil>")
	sees("mallory", refusal)

	u.expect(exitFailed, "etcd", "restore", "saved", "--bring-back", "topics").mentions("COMES BACK", "add --yes")
	u.expect(exitOK, "etcd", "restore", "saved", "--bring-back", "topics", "--yes", "--reason", "a slip").mentions("Brought back topics: 1.")
	u.expect(exitOK, "etcd", "restore", "saved", "--bring-back", "topics", "--yes").mentions("Nothing comes back")
	u.expect(exitOK, "history").mentions("restore", "a slip")
	u.expect(exitOK, "topic", "describe", "deleted").mentions("86400000")
	sees("alice", "[deleted orders] <nil>")
	sees("mallory", refusal)

	// With every disk gone, the snapshot is all there is.
	for _, s := range g.Topology.Servers() {
		g.Stop(s.Name)
	}
	g.Wipe("etcd", "east-broker-1", "west-broker-1")
	g.Run("etcd")
	u.expect(exitFailed, "etcd", "restore", "saved", "--yes").mentions("start the brokers and a controller")
	for _, s := range g.Topology.Servers() {
		g.Run(s.Name)
	}
	u.eventually("a new group", func() bool { return u.try("status").status == exitOK })
	u.expect(exitOK, "etcd", "restore", "saved", "--yes").mentions("founded anew", "Brought back quotas: 1, topics: 3.")
	sees("alice", refusal)
	u.expect(exitOK, "etcd", "restore", "saved", "--yes", "--bring-back", "ACLs,users/alice").mentions("Brought back acls: 3, users: 1.")
	sees("alice", "[deleted orders secrets] <nil>")
	u.expect(exitOK, "etcd", "snapshot", "last")
	if last, err := os.ReadFile(filepath.Join(u.home, "last")); err != nil || !bytes.Contains(last, []byte(`{"count":3}`)) {
		t.Errorf("the tally of ACLs is not 3: %v", err)
	}
	sees("mallory", refusal)
}
