//go:build compat

package streams

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/testgroup"
)

const (
	patience = 2 * time.Minute
	// stride is how many more words must be counted between two events.
	stride = 1000
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, bootstrap []string, options ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(bootstrap...), kgo.MetadataMinAge(250*time.Millisecond))...)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func deployment(t *testing.T, binary string) *deploy.Deployment {
	if out, err := exec.Command("go", "build", "-o", binary, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	base, reservation, err := deploy.ReservePorts()
	must(t, err)
	t.Cleanup(func() { reservation.Close() })
	d, err := deploy.Up(t.Context(), deploy.Options{
		Dir: t.TempDir(), Executable: binary, BasePort: base, Tied: true, RTT: 30 * time.Millisecond, Gateways: testgroup.GatewaysAsked(),
	})
	must(t, err)
	t.Cleanup(func() {
		d.Close()
		must(t, d.Processes.Kill())
	})
	return d
}

// application is one run of Count.java, with a state folder of its own.
type application struct {
	cmd   *exec.Cmd
	ended chan struct{}
}

func startApplication(t *testing.T, bootstrap []string) *application {
	a := &application{peers.Java(t, "testdata/Count.java", strings.Join(bootstrap, ","), t.TempDir()), make(chan struct{})}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	a.cmd.Stdout, a.cmd.Stderr = log, log
	must(t, a.cmd.Start())
	go func() {
		_ = a.cmd.Wait() // It is never meant to end but by a kill.
		close(a.ended)
	}()
	t.Cleanup(func() {
		<-a.ended
		if printed, _ := os.ReadFile(log.Name()); log.Close() == nil && t.Failed() {
			t.Logf("the application printed:\n%s", printed[max(0, len(printed)-64<<10):])
		}
	})
	return a
}

// until waits for a check to pass, for as long as the application runs.
func (a *application) until(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; {
		err := check()
		if err == nil || time.Now().After(deadline) {
			must(t, err)
			return
		}
		select {
		case <-a.ended:
			t.Fatalf("the application has ended (%v), and %v", a.cmd.ProcessState, err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// feed sends words until finish is called. That returns how often each was sent, once all are acknowledged.
func feed(t *testing.T, c *kgo.Client) (finish func() map[string]int) {
	ctx, stop := context.WithCancel(t.Context())
	sent, outcome := map[string]int{}, kgo.AbortingFirstErrPromise(c)
	var feeding sync.WaitGroup
	feeding.Go(func() {
		rng := rand.New(rand.NewPCG(1, 0))
		for n := 0; ctx.Err() == nil; n++ {
			word := fmt.Sprint("word-", rng.IntN(1+rng.IntN(100)))
			sent[word]++
			c.Produce(t.Context(), &kgo.Record{Topic: "words", Key: fmt.Append(nil, n), Value: []byte(word)}, outcome.Promise())
			time.Sleep(2 * time.Millisecond)
		}
	})
	t.Cleanup(func() { stop(); feeding.Wait() })
	return func() map[string]int {
		stop()
		feeding.Wait()
		flushing, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		must(t, c.Flush(flushing))
		must(t, outcome.Err())
		return sent
	}
}

// tally is a read_committed consumer of the counts. Each word's must go 1, 2, 3 and so on.
type tally struct {
	client *kgo.Client
	counts map[string]int
	total  int
}

func newTally(t *testing.T, bootstrap []string) *tally {
	return &tally{counts: map[string]int{}, client: connect(t, bootstrap,
		kgo.ConsumeTopics("counts"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()))}
}

func (y *tally) reaches(t *testing.T, total int) error {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	for ctx.Err() == nil {
		y.client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			word := string(r.Key)
			if y.counts[word]++; string(r.Value) != strconv.Itoa(y.counts[word]) {
				t.Fatalf("partition %d offset %d counts %s to %s, where %d comes next", r.Partition, r.Offset, word, r.Value, y.counts[word])
			}
			y.total++
		})
	}
	if y.total < total {
		return fmt.Errorf("%d words have been counted, and not %d", y.total, total)
	}
	return nil
}

func TestAStreamsCountIsExactThroughAZoneKillAndAFailback(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "holdfast")
	d := deployment(t, binary)
	brokers := d.Processes.With(deploy.Broker)
	east := brokers.InRegion("east").Addresses()
	gateways := d.Processes.With(deploy.Gateway)
	if len(gateways) > 0 {
		east = gateways.Addresses()
	}
	producer := connect(t, east)
	admin := kadm.NewClient(producer)
	created, err := admin.CreateTopics(t.Context(), 4, -1, nil, "words", "counts")
	must(t, errors.Join(err, created.Error()))

	app, finish, live := startApplication(t, east), feed(t, producer), newTally(t, east)
	began := time.Now()
	// What was counted before an event, but not yet read, must not pass for progress after it.
	countsOn := func(event string) {
		t.Helper()
		ends, err := kadm.ListedOffsets{}, error(nil)
		app.until(t, func() error {
			if ends, err = admin.ListEndOffsets(t.Context(), "words"); err != nil {
				return err
			}
			return ends.Error()
		})
		goal := stride
		ends.Each(func(o kadm.ListedOffset) { goal += int(o.Offset) })
		app.until(t, func() error { return live.reaches(t, goal) })
		t.Logf("%4.1f s: %d words counted, after %s", time.Since(began).Seconds(), live.total, event)
	}
	reigns := func(region string, term int, more deploy.Condition) {
		t.Helper()
		_, err := d.Await(t.Context(), patience, func(s failover.Status) error {
			if s.Active != region || s.Term != term {
				return fmt.Errorf("%s is active in term %d, and not %s in term %d", s.Active, s.Term, region, term)
			}
			return more(s)
		})
		must(t, err)
	}
	countsOn("the start")
	for _, gateway := range gateways {
		must(t, deploy.Processes{gateway}.Kill())
		countsOn("the kill of " + gateway.Name)
		must(t, d.Restart(t.Context()))
	}
	reigns("east", 1, deploy.Healthy)

	zone := d.Processes.In("east")
	must(t, zone.Kill())
	reigns("west", 2, func(failover.Status) error { return nil })
	countsOn("the kill of east")

	must(t, d.Spawn(zone))
	reigns("west", 2, deploy.Healthy)
	countsOn("east's return")
	if out, err := exec.Command(binary, "switchover", "--to", "east", "--yes", "--reason", "failback", "--config", filepath.Join(d.Dir, lab.ConfigFile)).CombinedOutput(); err != nil {
		t.Fatalf("switchover: %v\n%s", err, out)
	}
	reigns("east", 3, deploy.Healthy)
	countsOn("the switchover")

	// So far the counts may have lived in the application. Its successor has only the changelog.
	must(t, app.cmd.Process.Kill())
	app = startApplication(t, east)
	countsOn("the application's replacement")

	sent, total := finish(), 0
	for _, n := range sent {
		total += n
	}
	for name, y := range map[string]*tally{"live": live, "fresh": newTally(t, brokers.Addresses())} {
		app.until(t, func() error { return y.reaches(t, total) })
		if !maps.Equal(y.counts, sent) {
			t.Errorf("the %s reader has %v, but the words were %v", name, y.counts, sent)
		}
	}

	const repartition, changelog = "count-by-word-repartition", "count-totals-changelog"
	app.until(t, func() error {
		starts, err := admin.ListStartOffsets(t.Context(), repartition, changelog)
		if err = errors.Join(err, starts.Error()); err == nil && starts[repartition][0].Offset == 0 {
			err = errors.New("the application has not purged its repartition topic")
		}
		return err
	})
	t.Logf("%d words were counted exactly", total)
}
