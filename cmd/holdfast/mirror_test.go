package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func hostsOf(c *testkafka.Cluster) string { return strings.Join(c.Bootstrap, ",") }

func (u user) saves(name, text string) {
	u.Helper()
	if err := os.WriteFile(filepath.Join(u.home, name), []byte(text), 0o600); err != nil {
		u.Fatal(err)
	}
}

// unusedAddress is on loopback.
func (u user) unusedAddress() string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		u.Fatal(err)
	}
	defer ln.Close()
	return ln.Addr().String()
}

// foreground is a command that runs until it is interrupted.
type foreground struct {
	u              user
	cmd            *exec.Cmd
	stdout, stderr *os.File
}

func (u user) begins(args ...string) *foreground {
	f := &foreground{u: u, cmd: u.command(args...)}
	for _, at := range []**os.File{&f.stdout, &f.stderr} {
		file, err := os.CreateTemp(u.home, "output")
		if err != nil {
			u.Fatal(err)
		}
		*at = file
		u.Cleanup(func() { file.Close() })
	}
	f.cmd.Stdout, f.cmd.Stderr = f.stdout, f.stderr
	if err := f.cmd.Start(); err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() {
		// It has ended already, unless the test has failed.
		_, _ = f.cmd.Process.Kill(), f.cmd.Wait()
	})
	return f
}

func (f *foreground) output() result {
	stdout, _ := os.ReadFile(f.stdout.Name())
	stderr, _ := os.ReadFile(f.stderr.Name())
	return result{t: f.u.T, stdout: string(stdout), stderr: string(stderr)}
}

func (f *foreground) shows(texts ...string) {
	f.u.Helper()
	testkafka.Await(f.u, func() error {
		r := f.output()
		for line := range strings.Lines(r.stdout) {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
				return nil
			}
		}
		return fmt.Errorf("no line has %q in:\n%s%s", texts, r.stdout[max(0, len(r.stdout)-2000):], r.stderr)
	})
}

func (f *foreground) interrupt() result {
	f.u.Helper()
	if err := f.cmd.Process.Signal(os.Interrupt); err != nil {
		f.u.Fatal(err)
	}
	if err := f.cmd.Wait(); err != nil {
		f.u.Errorf("%v after SIGINT:\n%s", err, f.output().stderr)
	}
	return f.output()
}

func TestMirrorByFlagsShowsProgressAndGoesOn(t *testing.T) {
	t.Parallel()
	u, east, west := newUser(t), testkafka.Start(t, "east"), testkafka.Start(t, "west")
	orders, copied := kafka.Partition{Topic: "orders", Index: 1}, kafka.Partition{Topic: "east.orders", Index: 1}
	for _, topic := range []string{"orders", "orders-test", "clicks"} {
		east.Create(topic, 2)
	}
	east.Produce(testkafka.Numbered(orders, 0, 1200)...)
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 1, 7, -1)
	for _, group := range []string{"billing", "scratch"} {
		if err := east.Admin.CommitAllOffsets(t.Context(), group, offsets); err != nil {
			t.Fatal(err)
		}
	}
	args := []string{
		"mirror", "--from", hostsOf(east), "--to", hostsOf(west), "--interval", "100ms", "--prefix", "east.",
		"--topics", "orders.*", "--exclude-topics", ".*-test", "--exclude-groups", "scratch",
	}
	first := u.begins(args...)
	first.shows("1 topic, 2 partitions, 1,200 records copied", " 0 behind, 1 group, no faults")
	first.interrupt().mentions("Stopped after copying 1,200 records")

	east.Produce(testkafka.Numbered(orders, 1200, 1205)...)
	http := u.unusedAddress()
	second := u.begins(append(args, "-o", "json", "--http", http)...)
	second.shows(`"copied":5,`)
	var served progressLine
	if err := serve.Ask(t.Context(), nil, http, "/progress", nil, &served); err != nil || served.Copied != 5 {
		t.Errorf("/progress has %+v, %v", served, err)
	}
	metrics := testgroup.ScrapeAt(t, nil, http)
	metrics.Want(map[string]float64{"holdfast_mirror_copied_records_total": 5, "holdfast_mirror_connected": 1})
	metrics.WantDocumented([]string{"Every server", "A pair's workers"}, "holdfast_server_info", "holdfast_config_unapplied", "holdfast_certificate_expiry_timestamp_seconds")
	if n := len(west.Read(kafka.End, copied)); n != 1205 {
		t.Errorf("the target has %d records", n)
	}

	// What is behind comes from the stored head, which trails the count: its first 0 may be the last worker's.
	// A head that has the fault is newer than the copy.
	west.Produce(testkafka.Numbered(copied, 0, 1)...)
	const fault = `"subject":"east.orders partition 1","cause":"foreign"`
	second.shows(`"copied":5,"behind":0,`, fault)
	testgroup.ScrapeAt(t, nil, http).Want(map[string]float64{"holdfast_mirror_behind_records": 0, "holdfast_mirror_faults": 1})
	east.Produce(testkafka.Numbered(orders, 1205, 1208)...)
	second.shows(`"copied":5,"behind":3,`, fault)
	testgroup.ScrapeAt(t, nil, http).Want(map[string]float64{"holdfast_mirror_behind_records": 3, "holdfast_mirror_faults": 1})
	for line := range strings.Lines(second.interrupt().stdout) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	u.expect(exitFailed, "mirror", "--from", hostsOf(west), "--to", hostsOf(east)).mentions("loop")
	u.expect(exitFailed, "mirror", "--from", hostsOf(east), "--to", hostsOf(west)).mentions(`prefix "east."`)
}

func TestTwoSourcesByFlagsShareATarget(t *testing.T) {
	t.Parallel()
	u, hub := newUser(t), testkafka.Start(t, "hub")
	for _, name := range []string{"north", "south"} {
		source := testkafka.Start(t, name)
		source.Create("orders", 1)
		source.Produce(testkafka.Numbered(kafka.Partition{Topic: "orders"}, 0, 3)...)
		u.begins("mirror", "--from", hostsOf(source), "--to", hostsOf(hub), "--interval", "100ms", "--prefix", name+".").shows("3 records copied")
	}
}

func TestAFaultIsSpelledOutOnce(t *testing.T) {
	line := progressLine{At: time.Date(2030, 1, 1, 9, 30, 0, 0, time.UTC), PerSecond: 2000, Progress: copying.Progress{
		Topics: 2, Partitions: 3, Copied: 10_000, Faults: []copying.Fault{{Subject: "photos partition 0", Cause: "refused", Message: "too\nlarge"}},
	}}
	summary := "09:30:00  2 topics, 3 partitions, 10,000 records copied (2,000/s), ? behind, 0 groups, 1 fault (refused)\n"
	if first, next := line.text(nil), line.text(line.Faults); first != summary+"  photos partition 0: too large\n" || next != summary {
		t.Errorf("printed\n%s%s", first, next)
	}
}

func TestMirrorSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	u, open := newUser(t), hostsOf(testkafka.Start(t, "open"))
	guarded := hostsOf(testkafka.Start(t, "guarded", kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "mirror", "right")))
	u.saves("wrong.properties", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\nsasl.username=mirror\nsasl.password=hunter2\n")
	u.saves("kerberos.properties", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=GSSAPI\n")
	both := "--from " + open + " --to " + guarded
	for args, want := range map[string]struct {
		status int
		text   string
	}{
		"--from " + open + " --to " + u.unusedAddress(): {exitFailed, "check the host and the port"},
		"--from " + open + " --to " + open:              {exitFailed, "loop"},
		both:                                            {exitFailed, "SASL"},
		both + " --to-properties wrong.properties":      {exitFailed, "password"},
		both + " --to-properties kerberos.properties":   {exitUsage, "GSSAPI is not supported"},
		both + " --to-properties absent.properties":     {exitUsage, "absent.properties"},
		both + " --to-properties=":                      {exitUsage, "is empty"},
		both + " --topics *":                            {exitUsage, "write .* for any text"},
		both + " --groups=":                             {exitUsage, "--groups is empty"},
		both + " --prefix a/":                           {exitUsage, "--prefix"},
		both + " --http 9101":                           {exitUsage, "host:port"},
		both + " --interval 1ms":                        {exitUsage, "at least"},
		both + " --name a":                              {exitUsage, "--name"},
		both + " --config a.yaml":                       {exitUsage, "one or the other"},
		"--from " + open:                                {exitUsage, "name both"},
		"--from 127.0.0.1 --to " + open:                 {exitUsage, `--from "127.0.0.1" is not host:port`},
		"--from u:hunter2@127.0.0.1:1 --to " + open:     {exitUsage, "credentials apart"},
		"": {exitUsage, "--from and --to"},
	} {
		r := u.expect(want.status, strings.Fields("mirror "+args)...)
		if r.mentions(want.text); strings.Contains(r.stdout+r.stderr, "hunter2") {
			t.Errorf("%s printed the password", args)
		}
	}
}

func TestAnImportedPairCopiesAndCommandsFollowTheActiveCluster(t *testing.T) {
	t.Parallel()
	u, west := newUser(t), testkafka.Start(t, "west")
	east := testkafka.Start(t, "east", kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "mm2", `hunter"2`)).
		As("User:mm2", kgo.SASL(scram.Auth{User: "mm2", Pass: `hunter"2`}.AsSha256Mechanism()))
	u.saves("mm2.properties", fmt.Sprintf(`clusters = A, B
A.bootstrap.servers = %s
B.bootstrap.servers = %s
A.security.protocol = SASL_PLAINTEXT
A.sasl.mechanism = SCRAM-SHA-256
A.sasl.jaas.config = org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="mm2" password="hunter\\"2";
A->B.enabled = true
tasks.max = 4
`, hostsOf(east), hostsOf(west)))
	printed := u.expect(exitOK, "import", "mm2", "mm2.properties")
	printed.mentions("kind: kafka", "tasks.max", "--out")
	if strings.Contains(printed.stdout+printed.stderr, "hunter") {
		t.Error("the password was printed")
	}

	u.saves("A.client.properties", "mine")
	u.expect(exitFailed, "import", "mm2", "mm2.properties", "--out", "holdfast.yaml").mentions("A.client.properties exists")
	if err := os.Rename(filepath.Join(u.home, "A.client.properties"), filepath.Join(u.home, "mine")); err != nil {
		t.Fatal(err)
	}
	u.expect(exitOK, "import", "mm2", "mm2.properties", "--out", "holdfast.yaml").mentions("--name B-mirror")
	u.expect(exitFailed, "import", "mm2", "mm2.properties", "--out", "holdfast.yaml").mentions("holdfast.yaml exists")
	if info, err := os.Stat(filepath.Join(u.home, "A.client.properties")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the credentials' file is %v, %v", info, err)
	}

	http := u.unusedAddress()
	u.saves("holdfast.yaml", strings.Replace(printed.stdout, "127.0.0.1:9102", http, 1))
	u.env = []string{configVariable + "=holdfast.yaml"}
	u.expect(exitOK, "topic", "create", "orders", "-p", "1")
	u.typing("one\n").expect(exitOK, "produce", "orders")
	worker := u.begins("mirror", "--name", "B-mirror")
	testkafka.Await(t, func() error {
		copied := kafka.Partition{Topic: "A.orders"}
		if end, err := west.Offset(t.Context(), kafka.End, copied); err != nil || len(west.Read(kafka.End, copied)) != 1 {
			return fmt.Errorf("the copy ends at %d (%w), and the worker says:\n%s", end, err, worker.output().stderr)
		}
		return nil
	})
	if health, err := serve.Open(t.Context(), nil, http, "/healthz", nil); err != nil || health.Close() != nil {
		t.Error(err)
	}
	worker.interrupt()
	u.expect(exitUsage, "recover", "--to", "B", "--accept-data-loss").mentions("Holdfast's own clusters")

	pair, err := ledger.Connect(t.Context(), east.Endpoint, west.Endpoint)
	if err != nil {
		t.Fatal(err)
	}
	defer pair.Close()
	reign := ledger.Reign{Origin: "east", Names: scope.Names{Prefix: "A."}, All: ledger.Seat{Active: "east", Term: 1}}.Promote("west", "orders")
	if err := pair.Target.Learn(t.Context(), "test", reign); err != nil {
		t.Fatal(err)
	}
	u.expect(exitOK, "consume", "A.orders", "--from-beginning", "--max", "1").prints("one\n")
	u.expect(exitOK, "topic", "list").mentions("\norders ")
	if err := pair.Target.Learn(t.Context(), "test", reign.Promote("west")); err != nil {
		t.Fatal(err)
	}
	u.expect(exitOK, "topic", "list").mentions("\nA.orders ")
}
