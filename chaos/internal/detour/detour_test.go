package detour

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/regions"
)

const (
	// partitions is what `make bench` uses.
	partitions = 12
	// Each figure is the median of so many rounds, in which the two ways take turns.
	rounds = 3
)

var protections = []string{"sync", "none"}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// stage is what `holdfast up --gateway` runs.
type stage struct {
	*deploy.Deployment
	admin  *kadm.Client
	topics int
}

func start(b *testing.B, policy regions.GatewayPolicy) *stage {
	executable := filepath.Join(b.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", executable, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		b.Fatalf("build: %v\n%s", err, out)
	}
	base, reservation, err := deploy.ReservePorts()
	must(b, err)
	b.Cleanup(func() { reservation.Close() })
	d, err := deploy.Up(b.Context(), deploy.Options{
		Executable: executable, Dir: b.TempDir(), BasePort: base, Tied: true, Gateways: 1, Policy: regions.Policy{Gateway: policy},
	})
	must(b, err)
	b.Cleanup(func() {
		d.Close()
		must(b, d.Processes.Kill())
	})
	client, err := kgo.NewClient(kgo.SeedBrokers(d.Processes.With(deploy.Broker).Addresses()...), kgo.MetadataMinAge(50*time.Millisecond))
	must(b, err)
	b.Cleanup(client.Close)
	return &stage{Deployment: d, admin: kadm.NewClient(client)}
}

// topic makes one, and returns the address of each partition's leader.
func (s *stage) topic(b *testing.B, protection string) (name string, leaders []string) {
	s.topics++
	name = fmt.Sprint("load-", s.topics)
	_, err := s.admin.CreateTopic(b.Context(), partitions, -1, map[string]*string{"holdfast.protection": &protection}, name)
	must(b, err)
	for deadline := time.Now().Add(time.Minute); len(leaders) < partitions; time.Sleep(50 * time.Millisecond) {
		described, err := s.admin.Metadata(b.Context(), name)
		must(b, err)
		leaders = nil
		for _, p := range described.Topics[name].Partitions.Sorted() {
			for _, broker := range s.Operator().Brokers() {
				if broker.ID == p.Leader {
					leaders = append(leaders, broker.Address)
				}
			}
		}
		if time.Now().After(deadline) {
			b.Fatalf("%s has only %d leaders", name, len(leaders))
		}
	}
	s.wantHealth(b)
	return name, leaders
}

// wantHealth keeps a round from being measured with a replica or the standby left out.
func (s *stage) wantHealth(b *testing.B) {
	_, err := s.Await(b.Context(), time.Minute, deploy.Healthy)
	must(b, err)
}

func (s *stage) gateway() string { return s.Processes.With(deploy.Gateway)[0].Address }

// cpu is the processor time that the processes of a role have had.
func (s *stage) cpu(b *testing.B, role deploy.Role) (total time.Duration) {
	for _, p := range s.Processes.With(role) {
		process, err := procfs.NewProc(p.PID)
		must(b, err)
		stat, err := process.Stat()
		must(b, err)
		total += time.Duration(stat.CPUTime() * float64(time.Second))
	}
	return total
}

// sockets counts all that the brokers have open, also to each other and to etcd.
func (s *stage) sockets(b *testing.B) (n int) {
	for _, p := range s.Processes.With(deploy.Broker) {
		process, err := procfs.NewProc(p.PID)
		must(b, err)
		targets, err := process.FileDescriptorTargets()
		must(b, err)
		for _, target := range targets {
			if strings.HasPrefix(target, "socket:") {
				n++
			}
		}
	}
	return n
}

func median[T float64 | time.Duration](all []T) T {
	return slices.Sorted(slices.Values(all))[len(all)/2]
}

func millis(d time.Duration) float64 { return d.Seconds() * 1e3 }
