package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
	"github.com/holdfast/holdfast/regions"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "holdfast.yaml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// closed is an address that refuses connections, and that nothing else can take meanwhile.
func closed(t *testing.T) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	check(t, err)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	check(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	check(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

// silent is an address that takes connections, and never reads them.
func silent(t *testing.T) string {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { ln.Close() })
	return ln.Addr().String()
}

// fill replaces each @ with an address.
func fill(t *testing.T, text string, address func(*testing.T) string) string {
	for strings.Contains(text, "@") {
		text = strings.Replace(text, "@", address(t), 1)
	}
	return text
}

// findings are each "level check subject: detail".
type findings struct {
	*testing.T
	lines []string
}

func findingsOf(t *testing.T, r Report) findings {
	t.Helper()
	f, counts := findings{T: t}, map[Level]int{}
	for _, found := range r.Findings {
		f.lines = append(f.lines, fmt.Sprintf("%s %s %s: %s", found.Level, found.Check, filepath.Base(found.Subject), found.Detail))
		if counts[found.Level]++; (found.Remedy == "") != (found.Level == OK) {
			t.Errorf("%+v should have a remedy unless it is ok", found)
		}
	}
	if r.Failures != counts[Failure] || r.Warnings != counts[Warning] {
		t.Errorf("%d failures and %d warnings are counted, of %v", r.Failures, r.Warnings, counts)
	}
	return f
}

func examine(t *testing.T, c Config) findings {
	t.Helper()
	if c.Timeout == 0 {
		c.Timeout = testgroup.Patience
	}
	report, err := Examine(t.Context(), c)
	check(t, err)
	return findingsOf(t, report)
}

func (f findings) count(prefix string, want int) findings {
	f.Helper()
	if got := len(slices.DeleteFunc(slices.Clone(f.lines), func(line string) bool { return !strings.HasPrefix(line, prefix) })); got != want {
		f.Errorf("%d findings begin with %q, want %d, in:\n%s", got, prefix, want, strings.Join(f.lines, "\n"))
	}
	return f
}

func (f findings) has(prefixes ...string) findings {
	f.Helper()
	for _, prefix := range prefixes {
		f.count(prefix, 1)
	}
	return f
}

func TestARunningGroup(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, EtcdAtEachSite: true, Secure: true})
	folder, servers := trust.Folder(g.Topology.Security.Certificates), len(g.Topology.Servers())
	marshalled, err := g.Topology.Marshal()
	check(t, err)
	text := string(marshalled)
	file := save(t, text)
	east, west := g.Topology.Brokers()[0], g.Topology.Brokers()[1]

	for _, name := range []string{"viewer", "admin", "east-etcd"} {
		t.Run("as "+name, func(t *testing.T) {
			examine(t, Config{File: file, Certificate: folder.Certificate(name)}).
				count("failure reach", 0).count("failure certificates", 0).count("failure sites", 0).
				count("ok reach", servers).count("ok clock", servers).count("ok sites", 6).
				has(`warning certificates 127.0.0.1: a server's folder of certificates also has "private/ admin.key"`,
					"ok certificates west-etcd: the certificate that it presents is good").
				measured("disk", 5).measured("open_files", servers)
		})
	}
	t.Run("with no role, or no certificate", func(t *testing.T) {
		g.As("alice")
		for _, name := range []string{"alice", "nobody"} {
			examine(t, Config{File: file, Certificate: folder.Certificate(name)}).
				has("failure certificates yours").count("failure", 1).count("ok reach", servers).count("ok clock", 0)
		}
	})
	t.Run("with addresses mixed up", func(t *testing.T) {
		examine(t, Config{File: save(t, strings.NewReplacer(east.Link, west.Link, west.Link, east.Link).Replace(text))}).count("failure reach", 2).
			has(`failure reach east-broker-1: answers with the certificate of "west-broker-1" (link `)
	})
	t.Run("with a reader that the servers do not know", func(t *testing.T) {
		examine(t, Config{File: save(t, strings.Replace(text, "- viewer", "- alice", 1)), Certificate: folder.Certificate("alice")}).
			count("failure reach", servers).has("failure reach east-etcd: refuses you")
	})
	t.Run("with another group's authorities", func(t *testing.T) {
		other := save(t, strings.Replace(text, string(folder), "certs", 1))
		topology, err := regions.Load(other)
		check(t, err)
		check(t, topology.Issuer().Found())
		examine(t, Config{File: other}).count("failure certificates", servers).
			has("failure certificates east-mirror-1: the certificate that it presents is refused: its signer")
	})
	t.Run("as an external etcd", func(t *testing.T) {
		external := *g.Topology
		external.Regions = slices.Clone(external.Regions)
		for i := range external.Regions {
			external.Regions[i].Etcd = nil
		}
		external.ExternalEtcd = g.Topology.EtcdEndpoints()[:1]
		text, err := external.Marshal()
		check(t, err)
		// Only a server is told that there are two more members.
		for name, members := range map[string]string{"admin": "1 of 1", east.Name: "3 of 3"} {
			examine(t, Config{File: save(t, string(text)), Certificate: folder.Certificate(name)}).count("failure reach", 0).
				has("ok reach "+external.ExternalEtcd[0], "ok certificates "+external.ExternalEtcd[0],
					"warning sites east: whether etcd keeps its quorum without it cannot be known: "+members)
		}
	})
	t.Run("with a certificate near its end, an open key and a server down", func(t *testing.T) {
		g.Stop("west-mirror-1", "east-mirror-1")
		check(t, folder.IssueServer("east-mirror-1", []string{"127.0.0.1"}, 20*time.Minute))
		check(t, os.Chmod(trust.KeyFile(folder.Certificate(west.Name)), 0o644))
		g.Run("east-mirror-1")
		var f findings
		for deadline := time.Now().Add(testgroup.Patience); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
			if f = examine(t, Config{File: file}); slices.ContainsFunc(f.lines, func(l string) bool { return strings.HasPrefix(l, "ok reach east-mirror-1") }) {
				break
			}
		}
		f.count("failure reach", 1).count("failure certificates", 1).has("failure reach west-mirror-1: refuses connections",
			"warning certificates east-mirror-1: the certificate that it presents expires on", "failure certificates west-broker-1: its key is open")
	})
}

// measured counts a check's findings at any level: they depend on the machine.
func (f findings) measured(check string, want int) findings {
	f.Helper()
	if got := len(slices.DeleteFunc(slices.Clone(f.lines), func(line string) bool { return strings.Fields(line)[1] != check })); got != want {
		f.Errorf("%d findings are of %s, want %d", got, check, want)
	}
	return f
}

const oneRegion = `version: 1
group: g
regions:
- name: east
  brokers: [{name: b, id: 1, address: "@", link: "@", http: "@", data_dir: not/yet/b}]
  controller: {name: c, link: "@", http: "@"}
  etcd: {name: e, client: "@", peer: "@", http: "@", data_dir: not/yet/e}
`

func TestBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	const security = "security: {certificates: certs, readers: viewer}"
	for name, c := range map[string]struct {
		spoil func(f trust.Folder, other trust.Folder) error
		want  []string
	}{
		"all well": {func(_, _ trust.Folder) error { return nil }, nil},
		"expired": {func(f, _ trust.Folder) error { return f.IssueServer("b", []string{"127.0.0.1"}, -time.Minute) },
			[]string{"failure certificates b.pem: it expired"}},
		"an expired user": {func(f, _ trust.Folder) error { return f.IssueUser("ann", -time.Minute) }, []string{"warning certificates ann.pem: it expired"}},
		"yours expired": {func(f, _ trust.Folder) error { return f.IssueUser("admin", -time.Minute) },
			[]string{"failure certificates yours", "warning certificates admin.pem: it expired"}},
		"due": {func(f, _ trust.Folder) error { return f.IssueUser("admin", time.Minute) },
			[]string{"warning certificates yours", `warning certificates admin.pem: "admin" expires on`}},
		"another host": {func(f, _ trust.Folder) error { return f.IssueServer("c", []string{"127.0.0.2"}, trust.Lifetime) },
			[]string{"failure certificates c.pem: it does not name the host 127.0.0.1"}},
		"a user's for a server": {func(f, _ trust.Folder) error { return f.IssueUser("c", trust.Lifetime) }, []string{"failure certificates c.pem: its signer"}},
		"another's name":        {func(f, _ trust.Folder) error { return move(f, "c.pem", f, "b.pem") }, []string{`failure certificates b.pem: it is for "c"`}},
		"another's key":         {func(f, _ trust.Folder) error { return move(f, "c.key", f, "b.key") }, []string{"failure certificates b.pem: b.key: the private key is not"}},
		"another group's":       {func(f, other trust.Folder) error { return move(other, "e.pem", f, "e.pem") }, []string{"failure certificates e.pem: its signer"}},
		"no key": {func(f, _ trust.Folder) error { return os.Remove(filepath.Join(string(f), "b.key")) },
			[]string{"warning certificates b: its host is this machine, which lacks"}},
		"open keys": {func(f, _ trust.Folder) error {
			return errors.Join(os.Chmod(filepath.Join(string(f), "b.key"), 0o604), os.Chmod(filepath.Join(string(f), "c.key"), 0o640),
				os.Chmod(filepath.Join(string(f), "private/ca.key"), 0o644), os.Chmod(filepath.Join(string(f), "admin.key"), 0o644))
		}, []string{"failure certificates b.key: this key is open", "failure certificates ca.key", "failure certificates admin.key"}},
		"no authority": {func(f, _ trust.Folder) error { return os.Remove(f.Certificate("ca")) },
			[]string{"failure certificates ca.pem: no such file", "failure certificates yours"}},
		"one authority for both": {func(f, _ trust.Folder) error {
			servers, err := os.ReadFile(f.Certificate("ca"))
			users, usersErr := os.ReadFile(f.Certificate("users-ca"))
			return errors.Join(err, usersErr, os.WriteFile(f.Certificate("users-ca"), append(users, servers...), 0o600))
		}, []string{"failure certificates authorities: one authority signs both", "failure certificates yours"}},
	} {
		t.Run(name, func(t *testing.T) {
			var file string
			var folders [2]trust.Folder
			for i := range folders {
				file = save(t, fill(t, oneRegion, closed)+security)
				topology, err := regions.Load(file)
				check(t, err)
				check(t, topology.Issuer().Found())
				folders[i] = trust.Folder(topology.Security.Certificates)
			}
			check(t, c.spoil(folders[1], folders[0]))
			f := examine(t, Config{File: file}).has(c.want...).has("warning certificates 127.0.0.1: a server's folder").count("failure reach", 3).measured("disk", 2)
			f.lines = slices.DeleteFunc(f.lines, func(line string) bool { return strings.HasPrefix(line, "ok") })
			f.measured("certificates", len(c.want)+1)
		})
	}
}

func move(from trust.Folder, name string, to trust.Folder, as string) error {
	data, err := os.ReadFile(filepath.Join(string(from), name))
	return errors.Join(err, os.WriteFile(filepath.Join(string(to), as), data, 0o600))
}

func TestSilentServersAreGivenUpOn(t *testing.T) {
	t.Parallel()
	for _, security := range []string{"", "security: {certificates: certs}"} {
		f := examine(t, Config{File: save(t, fill(t, oneRegion, silent)+security), Timeout: time.Second})
		f.count("failure reach", 3).has("failure reach b: accepts connections, and says nothing")
	}
}

func TestWhatServersSayOfTheirHosts(t *testing.T) {
	t.Parallel()
	const gb = 1e9
	for _, c := range []struct {
		change func(*vitals.Report)
		want   []string
	}{
		{func(*vitals.Report) {}, []string{"ok reach b", "ok clock b", "ok disk b: 50.0 GB of 100.0 GB is free", "ok open_files b"}},
		{func(r *vitals.Report) { r.Now = r.Now.Add(time.Hour) }, []string{"warning clock b: at least 59m"}},
		{func(r *vitals.Report) { r.Now = r.Now.Add(-time.Hour) }, []string{"warning clock b: at least 59m"}},
		{func(r *vitals.Report) { r.Disk.FreeBytes = 9 * gb }, []string{"warning disk b: 9.0 GB of 100.0 GB is free: under 10%", "ok disk e"}},
		{func(r *vitals.Report) { r.Disk = &vitals.Disk{TotalBytes: 4 * gb, FreeBytes: 3 * gb} }, []string{"ok disk b", "warning disk e"}},
		{func(r *vitals.Report) { r.Disk.FreeBytes = gb / 10 }, []string{"failure disk b", "failure disk e"}},
		{func(r *vitals.Report) { r.Disk = &vitals.Disk{Error: "broken"} }, []string{"warning disk b: the space is unknown"}},
		{func(r *vitals.Report) { r.MaxOpenFiles = 4096 }, []string{"warning open_files b: it may open 4096 files", "ok open_files c"}},
		{func(r *vitals.Report) { r.List = "another" }, []string{"warning file b: its file lists other servers", "ok reach b"}},
		{func(r *vitals.Report) { r.Unapplied = "it needs a restart" }, []string{`warning file b: "it needs a restart`}},
		{func(r *vitals.Report) { r.Group = "other" }, []string{`failure reach b: answers as "b" of the group "other"`}},
		{func(r *vitals.Report) { r.Name = "e" }, []string{`failure reach b: answers as "e"`, "ok reach e"}},
	} {
		names := []string{"b", "b", "b", "c", "c", "e", "e", "e"}
		text := fill(t, oneRegion, func(t *testing.T) string {
			name := names[0]
			names = names[1:]
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				r := vitals.Report{Group: "g", Name: name, Now: time.Now(), MaxOpenFiles: 65535, Disk: &vitals.Disk{TotalBytes: 100 * gb, FreeBytes: 50 * gb}}
				c.change(&r)
				_ = json.NewEncoder(w).Encode(r)
			}))
			t.Cleanup(server.Close)
			return server.Listener.Addr().String()
		})
		examine(t, Config{File: save(t, text)}).has(c.want...)
	}
}

func TestSomethingElseHasThePort(t *testing.T) {
	t.Parallel()
	text := fill(t, oneRegion, func(t *testing.T) string {
		server := httptest.NewServer(http.NotFoundHandler())
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	})
	examine(t, Config{File: save(t, text)}).has(`failure reach b: does not answer as Holdfast does: "404 Not Found"`)
	examine(t, Config{File: save(t, text+"security: {certificates: certs}")}).has("failure reach b: does not speak TLS")
}

func TestAPairsClusters(t *testing.T) {
	t.Parallel()
	file := save(t, fmt.Sprintf(`version: 1
group: g
regions:
- {name: old, kind: kafka, bootstrap: "%s,%s", sasl: {mechanism: plain, user: u, password_file: password}}
- {name: new, kind: kafka, bootstrap: "%s", tls: {skip_verify: true}}
`, silent(t), closed(t), closed(t)))
	c := Config{File: file, Probe: func(_ context.Context, e kafka.Endpoint) error {
		if e.Name == "new" {
			return errors.New("it is down; start it")
		}
		return nil
	}}
	examine(t, c).has("failure reach old: its credentials cannot be read", "ok sites g: there are no controllers")
	password := filepath.Join(filepath.Dir(file), "password")
	check(t, errors.Join(os.WriteFile(password, []byte("hunter2"), 0o600), os.Chmod(password, 0o644)))
	examine(t, c).count("failure", 2).has("ok reach old", "warning reach old: 127.0.0.1:", "failure reach new: this Kafka cluster cannot be used: it is down",
		"warning security new: its brokers' certificates are not verified", "failure security password: this secret is open")
}
