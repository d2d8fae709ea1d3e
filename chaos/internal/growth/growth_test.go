package growth

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
)

var given = flag.String("holdfast", "", "the binary to run, if not one built from this tree")

const (
	// factor is how much larger the second run is.
	factor = 10
	// noise is how far two runs of the same work may differ. A cost that grew with the square would be 10 times over.
	noise = 1.25
	// patience bounds every step, and is far beyond any target.
	patience = 5 * time.Minute
)

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func executable(b *testing.B) string {
	if *given != "" {
		return *given
	}
	path := filepath.Join(b.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", path, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		b.Fatalf("build: %v\n%s", err, out)
	}
	return path
}

// stage is what `holdfast up` runs.
type stage struct {
	*deploy.Deployment
	b     *testing.B
	costs []cost
}

// onStage gives run a new deployment, and returns the costs that it noted.
func onStage(b *testing.B, executable string, run func(*stage)) []cost {
	base, reservation, err := deploy.ReservePorts()
	must(b, err)
	defer reservation.Close()
	d, err := deploy.Up(b.Context(), deploy.Options{Executable: executable, Dir: b.TempDir(), BasePort: base, Tied: true})
	must(b, err)
	defer func() {
		d.Close()
		must(b, d.Processes.Kill())
		must(b, os.RemoveAll(d.Dir)) // The next run needs the space.
	}()
	s := &stage{Deployment: d, b: b}
	run(s)
	return s.costs
}

func (s *stage) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.Processes.With(deploy.Broker).Addresses()...))...)
	must(s.b, err)
	return client
}

// timed runs one step.
func (s *stage) timed(step func(context.Context) error) time.Duration {
	s.b.Helper()
	ctx, cancel := context.WithTimeout(s.b.Context(), patience)
	defer cancel()
	began := time.Now()
	must(s.b, step(ctx))
	return time.Since(began)
}

// healthy waits until every partition has a leader and a full ISR in both regions, and the standby is in sync.
// A status of thousands of partitions is work too, so it asks for one only a quarter of the time.
func (s *stage) healthy(ctx context.Context) error {
	for {
		asked := time.Now()
		status, err := s.Status(ctx)
		if err == nil {
			err = deploy.Healthy(status)
		}
		if err == nil {
			return nil
		}
		select {
		case <-time.After(3 * time.Since(asked)):
		case <-ctx.Done():
			return err
		}
	}
}

// usage is what some processes have used since they started.
type usage struct {
	// user is the part of cpu outside the kernel.
	cpu, user time.Duration
	// peak is the resident memory of the largest, and read counts files and sockets, cached or not.
	peak, read uint64
}

func (s *stage) usage(of deploy.Processes) (u usage) {
	for _, p := range of.Running() {
		process, err := procfs.NewProc(p.PID)
		must(s.b, err)
		stat, err := process.Stat()
		must(s.b, err)
		status, err := process.NewStatus()
		must(s.b, err)
		io, err := process.IO()
		must(s.b, err)
		u.cpu += time.Duration(stat.CPUTime() * float64(time.Second))
		stat.STime = 0
		u.user += time.Duration(stat.CPUTime() * float64(time.Second))
		u.peak, u.read = max(u.peak, status.VmHWM), u.read+io.RChar
	}
	return u
}

// cost is one figure of a run.
type cost struct {
	name, unit string
	value      float64
	// limit is 0 if only its growth is judged.
	limit float64
	// shown is set if not even that is.
	shown bool
}

func seconds(name string, took, limit time.Duration) cost {
	return cost{name: name, unit: "s", value: took.Seconds(), limit: limit.Seconds()}
}

func megabytes(name string, bytes, limit uint64) cost {
	return cost{name: name, unit: "MB", value: float64(bytes) / 1e6, limit: float64(limit) / 1e6}
}

func (s *stage) note(c cost) {
	s.b.Helper()
	s.costs = append(s.costs, c)
	s.b.Logf("%s: %.2f %s", c.name, c.value, c.unit)
	if c.limit != 0 && c.value > c.limit {
		s.b.Errorf("%s is over its target of %g %s", c.name, c.limit, c.unit)
	}
}

func compare(b *testing.B, small, large []cost) {
	for i, c := range large {
		ratio := c.value / small[i].value
		b.Logf("%-44s %8.2f %8.2f %-2s %5.1f times", c.name, small[i].value, c.value, c.unit, ratio)
		if !c.shown && ratio > factor*noise {
			b.Errorf("%s grew %.1f times, for %d times the size", c.name, ratio, factor)
		}
	}
}
