package deploy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/lab"
)

func TestASecureDeploymentOverAWAN(t *testing.T) {
	if testing.Short() {
		t.Skip("runs a whole deployment")
	}
	const rtt, patience = 40 * time.Millisecond, time.Minute
	executable := filepath.Join(t.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", executable, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	d, err := Up(ctx, Options{Dir: t.TempDir(), Executable: executable, BasePort: sparePorts(t), Tied: true, RTT: rtt, Secure: true})
	must(t, err)
	defer d.Close()
	defer func() { must(t, d.Processes.Kill()) }()
	await := func(condition Condition) {
		t.Helper()
		_, err := d.Await(ctx, patience, condition)
		must(t, err)
	}

	expectSecretsKept(t, d)
	client, err := kgo.NewClient(append(d.AsUser(), kgo.SeedBrokers(d.Processes.With(Broker).Addresses()...), kgo.DefaultProduceTopic("t"), kgo.ProducerLinger(0))...)
	must(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(ctx, 1, 3, nil, "t")
	must(t, err)
	await(Healthy)
	for range 5 {
		began := time.Now()
		if must(t, client.ProduceSync(ctx, kgo.StringRecord("r")).FirstErr()); time.Since(began) < rtt {
			t.Fatalf("an ack took %v, under the round trip", time.Since(began))
		}
	}

	// The site that has etcd's leader is the hardest to cut off: the others must elect another.
	must(t, d.PlaceLeaders(ctx, Leaders{Etcd: "witness-etcd", Controller: "west-controller"}))
	for _, other := range []string{"east", "west"} {
		must(t, errors.Join(d.Impair(ctx, "witness", other, Link{Drop: true}), d.Impair(ctx, other, "witness", Link{Drop: true})))
	}
	await(func(s failover.Status) error {
		if len(s.Etcd) != 3 || slices.ContainsFunc(s.Etcd, func(m failover.EtcdStatus) bool { return m.Healthy == (m.Name == "witness-etcd") }) {
			return fmt.Errorf("etcd is %+v", s.Etcd)
		}
		return nil
	})
	must(t, d.Heal(ctx))
	await(Healthy)

	// A wiped member replaces itself through the proxy.
	lost := d.Processes.InRegion("witness")
	must(t, errors.Join(lost.Stop(), lost.Wipe(), d.Spawn(d.Processes)))
	await(Healthy)
	if joined, err := lost.With(Etcd)[0].Logged("joined under a new id"); err != nil || joined != 1 {
		t.Errorf("the member joined %d times (%v)", joined, err)
	}
	must(t, d.CompareReplicas())

	again, err := Up(ctx, Options{Dir: d.Dir, Executable: executable, Tied: true})
	must(t, err)
	if again.Close(); *again.Login() != *d.Login() {
		t.Error("a second start changed the user's password")
	}

	if stopped, err := Down(ctx, d.Dir); err != nil || len(stopped) != 17 {
		t.Errorf("Down stopped %v (%v)", stopped, err)
	}
}

// expectSecretsKept requires that the clients' files are their owner's alone, and that no other file has the password.
func expectSecretsKept(t *testing.T, d *Deployment) {
	files := d.ClientFiles()
	for _, path := range []string{files.Password, files.Java, files.Librdkafka, files.Admin} {
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s is %v (%v)", path, info, err)
		}
	}
	for path, want := range map[string]string{files.Java: "User:" + lab.User, files.Librdkafka: "User:" + lab.User, files.Admin: "User:CN=admin"} {
		credentials, err := auth.Load(path)
		must(t, err)
		client, err := kgo.NewClient(append(credentials.Options(), kgo.SeedBrokers(d.Processes.With(Broker).Addresses()...))...)
		must(t, err)
		if err := client.Ping(t.Context()); err != nil || credentials.Principal() != want {
			t.Errorf("%s is for %s (%v)", path, credentials.Principal(), err)
		}
		client.Close()
	}
	public := []string{filepath.Join(d.Dir, lab.ConfigFile), filepath.Join(d.Dir, lab.ProcessesFile)}
	for _, p := range d.Processes {
		public = append(public, p.LogFile(), filepath.Join(d.Dir, p.Config))
	}
	for _, path := range public {
		if text, err := os.ReadFile(path); err != nil || strings.Contains(string(text), string(d.Login().Password)) {
			t.Errorf("%s has the password, or cannot be read (%v)", path, err)
		}
	}
}
