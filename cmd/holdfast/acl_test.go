package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/trust"
)

func TestAPrincipalGetsTheTypeThatItLacks(t *testing.T) {
	for text, want := range map[string]string{
		"alice": "User:alice", "user:a:b": "User:a:b", "Group:staff": "Group:staff", "CN=billing:eu": "User:CN=billing:eu",
	} {
		if got := principalOf(text); got != want {
			t.Errorf("%s is taken for %s, want %s", text, got, want)
		}
	}
}

func TestACLsDecideWhatAUserMayDo(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1, Secure: true})
	admin := newUser(t)
	config, err := g.Topology.Marshal()
	if err == nil {
		err = os.WriteFile(filepath.Join(admin.home, "holdfast.yaml"), config, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	admin.env = []string{configVariable + "=holdfast.yaml"}
	as := func(name string) user {
		g.As(name)
		u := admin.typing("one\n")
		u.env = []string{admin.env[0], certificateVariable + "=" + trust.Folder(g.Topology.Security.Certificates).Certificate(name)}
		return u
	}
	till, viewer := as("till"), as("viewer")
	acl := func(verb string, more ...string) []string {
		return append([]string{"acl", verb, "--principal", "CN=till"}, more...)
	}
	count := func(r result, want int) {
		t.Helper()
		var listed []map[string]string
		if r.decode(&listed); len(listed) != want {
			t.Errorf("got %v, want %d ACLs", listed, want)
		}
	}

	admin.expect(exitOK, "topic", "create", "orders")
	till.expect(exitFailed, "produce", "orders").mentions("TOPIC_AUTHORIZATION_FAILED")
	till.expect(exitFailed, "acl", "list").mentions("allow Describe on the cluster")
	viewer.expect(exitFailed, acl("add", "--producer", "--topic", "orders")...).mentions("allow Alter on the cluster")
	admin.expect(exitOK, acl("add", "--producer", "--topic", "ord", "--prefixed")...).mentions("Added", "User:CN=till", "write", "prefixed")
	admin.expect(exitOK, acl("add", "--producer", "--topic", "ord", "--prefixed")...).mentions("Nothing changed")
	till.expect(exitOK, "produce", "orders")
	count(admin.expect(exitOK, acl("add", "--consumer", "--topic", "clicks", "--group", "a\x1b[2J,b", "-o", "json")...), 3)
	count(viewer.expect(exitOK, "acl", "list", "--topic", "orders", "-o", "json"), 3)
	viewer.expect(exitOK, acl("list")...).mentions(`"a\x1b[2J,b"`)

	admin.expect(exitOK, acl("remove", "--all", "--dry-run")...).mentions("Would remove")
	count(admin.expect(exitOK, acl("remove", "--operation", "WRITE,alter-configs", "--topic", "ord", "--prefixed", "-o", "json")...), 1)
	// One who may write to no topic gets no producer id.
	till.expect(exitFailed, "produce", "orders").mentions("CLUSTER_AUTHORIZATION_FAILED")
	count(admin.expect(exitOK, acl("remove", "--all", "-o", "json")...), 5)
	admin.expect(exitOK, "acl", "list", "-o", "json").prints("[]\n")

	for remedy, args := range map[string][]string{
		"--principal":      {"acl", "remove", "--all"},
		"nothing else":     acl("remove", "--all", "--topic", "orders"),
		"--topic, --group": acl("add", "--operation", "read"),
		"needs --group":    acl("add", "--consumer", "--topic", "orders"),
		"no wildcard":      acl("add", "--producer", "--topic", "ord*"),
		"an IP address":    acl("add", "--producer", "--topic", "orders", "--host", "10.0.0.0/8"),
		"all, read":        acl("add", "--operation", "write", "--group", "billing"),
		"gives no right":   acl("add", "--producer", "--topic", "orders", "--group", "billing"),
		"1 to 1024 bytes":  acl("add", "--producer", "--topic", ""),
	} {
		admin.expect(exitUsage, args...).mentions(remedy)
	}
}
