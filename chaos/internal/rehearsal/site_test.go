package rehearsal

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
)

// The sites. East is active at first.
const east, west, witness = "east", "west", "witness"

// site is a story's deployment, and what its cases have written there.
type site struct {
	*deploy.Deployment
	binary string
	// written has, for each topic, the acknowledged records that it must hold.
	written map[string][]string
	records int
	// kafka has the clusters of a pair, by region. Its Deployment has only a folder.
	kafka map[string]*kafkaSite
}

func build(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", binary, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	return binary
}

func start(t *testing.T, binary string, s story) *site {
	base, reservation, err := deploy.ReservePorts()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reservation.Close() })
	d, err := deploy.Up(t.Context(), deploy.Options{
		Dir: t.TempDir(), Executable: binary, BasePort: base, Tied: true, Failpoints: true, Policy: s.policy, Secure: s.secure, Gateways: s.gateways,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		d.Close()
		if err := d.Processes.Kill(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			showLogs(t, d.Processes)
		}
	})
	return &site{Deployment: d, binary: binary, written: map[string][]string{}}
}

func showLogs(t *testing.T, ps deploy.Processes) {
	const tail = 2000
	for _, p := range ps {
		log, _ := os.ReadFile(p.LogFile()) // What could be read is all there is to show.
		t.Logf("the log of %s ends:\n%s", p.Name, log[max(len(log)-tail, 0):])
	}
}

// await waits for a status, without using up a command of the page.
func (o *operator) await(what string, is func(failover.Status) bool) failover.Status {
	o.Helper()
	s, err := o.Await(o.Context(), patience, func(s failover.Status) error {
		if !is(s) {
			return fmt.Errorf("gave up waiting until %s: %+v", what, s)
		}
		return nil
	})
	o.must(err)
	return s
}

func (o *operator) awaitHealth() failover.Status {
	o.Helper()
	return o.await("all is well", func(s failover.Status) bool { return s.Healthy })
}

// awaitLogged waits until one of the processes has logged the text.
func (o *operator) awaitLogged(ps deploy.Processes, text string) {
	o.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		for _, p := range ps {
			n, err := p.Logged(text)
			if o.must(err); n > 0 {
				return
			}
		}
	}
	o.Fatalf("none of %v has logged %q", ps, text)
}

// wantActive checks the term too, which shows that there was no other promotion.
func (o *operator) wantActive(region string, term int) {
	o.Helper()
	if s := o.await("etcd answers", func(failover.Status) bool { return true }); s.Active != region || s.Term != term {
		o.Fatalf("%s is active in term %d, want %s in term %d", s.Active, s.Term, region, term)
	}
}

// write has a topic acknowledge so many records that are like no others, and returns them.
func (o *operator) write(topic string, n int) []string {
	o.Helper()
	first := o.records
	o.records += n
	o.do(fmt.Sprintf("seq -f record-%%g %d %d | holdfast produce %s", first, o.records-1, topic))
	var values []string
	for i := first; i < o.records; i++ {
		values = append(values, fmt.Sprint("record-", i))
	}
	o.written[topic] = append(o.written[topic], values...)
	return values
}

// wantRecords checks that a topic of one partition holds just what was written, in order, and takes more.
func (o *operator) wantRecords(topic string) {
	o.Helper()
	o.write(topic, 1)
	o.wantHolds(topic)
}

func (o *operator) wantHolds(topic string) {
	o.Helper()
	want := o.written[topic]
	out := o.shell(fmt.Sprintf("holdfast consume %s --from-beginning --max %d", topic, len(want)))
	if got := strings.Fields(out.stdout); !slices.Equal(got, want) {
		o.Fatalf("%s holds %q, want %q\n%s", topic, got, want, out.stderr)
	}
}
