package main

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/trust"
)

// messages fails unless every line of a log is JSON.
func (r result) messages() (all string) {
	r.t.Helper()
	for line := range strings.Lines(r.stderr) {
		var entry struct{ Time, Level, Msg, Error string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" {
			r.t.Fatalf("not a JSON entry: %s", line)
		}
		all += strings.Join([]string{entry.Level, entry.Msg, entry.Error}, " ") + "\n"
	}
	return all
}

func TestAServersLogAndProfiles(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Secure: true})
	g.Wipe("etcd")
	config, err := g.Topology.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	u := newUser(t)
	u.saves("holdfast.yaml", string(config))
	u.env = []string{configVariable + "=holdfast.yaml", logFormatVariable + "=json", logLevelVariable + "=debug"}
	status := func(as, path string) int {
		refusal := &serve.Refusal{}
		body, err := serve.Open(t.Context(), g.As(as).Identity(), g.Topology.EtcdMembers()[0].HTTP, path, nil)
		if err == nil {
			body.Close()
			return http.StatusOK
		}
		errors.As(err, &refusal)
		return refusal.Status
	}
	start := func(flags ...string) *foreground {
		f := u.begins(append([]string{"etcd", "--name", "etcd"}, flags...)...)
		u.eventually("etcd is ready", func() bool { return status("viewer", serve.ReadyPath) == http.StatusOK })
		return f
	}
	const heap = serve.ProfilePath + "heap"

	profiled := start("--pprof")
	if operator, reader := status("admin", heap), status("viewer", heap); operator != http.StatusOK || reader != http.StatusForbidden {
		t.Errorf("a profile gives %d to an operator, and %d to a reader", operator, reader)
	}
	var version build
	u.expect(exitOK, "version", "-o", "json").decode(&version)
	certificate := trust.Folder(g.Topology.Security.Certificates).Certificate("etcd")
	pair, err := tls.LoadX509KeyPair(certificate, trust.KeyFile(certificate))
	if err != nil {
		t.Fatal(err)
	}
	metrics := g.AwaitSample("etcd", "etcd_server_has_leader", 1)
	metrics.Want(map[string]float64{
		`holdfast_build_info{version="` + version.Version + `"}`:                      1,
		`holdfast_server_info{group="test",name="etcd",region="witness",role="etcd"}`: 1,
		"holdfast_certificate_expiry_timestamp_seconds":                               float64(pair.Leaf.NotAfter.Unix()),
	})
	metrics.WantDocumented([]string{"Every server"})
	if second := u.expect(exitFailed, "etcd", "--name", "etcd").messages(); !strings.HasPrefix(second, "ERROR stopped ") {
		t.Errorf("a server that cannot start logged %q", second)
	}
	if log := profiled.interrupt().messages(); !strings.Contains(log, "DEBUG etcd: ") {
		t.Errorf("etcd's own messages are not in:\n%s", log)
	}

	quiet := start("--log-level", "error")
	if got := status("admin", heap); got != http.StatusNotFound {
		t.Errorf("without --pprof, a profile gives %d", got)
	}
	if log := quiet.interrupt().messages(); strings.Contains(log, "DEBUG ") || strings.Contains(log, "INFO ") {
		t.Errorf("--log-level error gave:\n%s", log)
	}
}
