package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/stream"
)

var partition = stream.Partition{Topic: stream.TopicID{1}}.String()

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mentions(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func record(offset int, epoch stream.Epoch, value string) []byte {
	b := batch.Build(batch.Record{Value: []byte(value)})
	batch.Stamp(b, stream.Offset(offset), epoch)
	return b
}

var sound = [][]byte{record(0, 1, "a"), record(1, 1, "b"), record(2, 1, "c"), record(3, 1, "d")}

// store replaces a broker's log, and begins a second segment at the split.
func store(t *testing.T, p *Process, split int, log ...[]byte) {
	folder := filepath.Join(p.DataDir, partition)
	must(t, errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o755)))
	for base, batches := range map[int][][]byte{0: log[:split], split: log[split:]} {
		must(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%020d.log", base)), slices.Concat(batches...), 0o644))
	}
}

// replicas gives six brokers the same log in different segments, among files that are not segments.
func replicas(t *testing.T) (*Deployment, Processes) {
	d := &Deployment{Processes: describe(newLayout(lab.DefaultBasePort).Topology, t.TempDir())}
	d.policy.Topics.ReplicationFactor = brokersPerRegion
	brokers := d.Processes.With(Broker)
	for i, p := range brokers {
		store(t, p, 1+i%3, sound...)
		must(t, os.MkdirAll(filepath.Join(p.DataDir, "aside", partition), 0o755))
		for _, name := range []string{"journal", "aside/" + partition + "/7-1.log", partition + "/00000000000000000000.summary"} {
			must(t, os.WriteFile(filepath.Join(p.DataDir, name), []byte(p.Name), 0o644))
		}
	}
	must(t, d.CompareReplicas())
	return d, brokers
}

func TestCompareReplicasNamesTheDifference(t *testing.T) {
	d, brokers := replicas(t)
	for want, log := range map[string][][]byte{
		"west-broker-2 differ in the batch at offset 2 (epochs 1 and 1)": {sound[0], sound[1], record(2, 1, "x"), sound[3]},
		"offset 3 (epochs 1 and 2)":                                      {sound[0], sound[1], sound[2], record(3, 2, "d")},
		"ends at offset 4, and west-broker-2 at 3":                       sound[:3],
		"ends at offset 4, and west-broker-2 at 5":                       append(slices.Clone(sound), record(4, 1, "e")),
		"differ in the batch at offset 0":                                sound[1:],
		"offset 3, where 2 comes next":                                   {sound[0], sound[1], sound[3]},
		"west-broker-2 has none of it":                                   {nil},
	} {
		store(t, brokers[4], 1, log...)
		mentions(t, d.CompareReplicas(), want)
	}

	rotten := slices.Clone(sound[1])
	rotten[len(rotten)-1]++
	for _, p := range brokers {
		store(t, p, 1, sound[0], rotten)
	}
	mentions(t, d.CompareReplicas(), "CRC")
	must(t, brokers.Wipe())
	mentions(t, d.CompareReplicas(), "nothing to compare")
}

func onDisk(t *testing.T, p *Process) (log []byte) {
	all, err := p.segments()
	must(t, err)
	for _, s := range all {
		data, err := os.ReadFile(s.path)
		must(t, err)
		log = append(log, data...)
	}
	return log
}

func TestFlipByteChangesOneByteAndIsFound(t *testing.T) {
	d, brokers := replicas(t)
	rng, whole, hit := rand.New(rand.NewPCG(1, 2)), slices.Concat(sound...), map[string]bool{}
	for range 100 {
		damage, err := brokers[0].FlipByte(rng)
		must(t, err)
		hit[damage.File] = true
		at := int(damage.Position)
		if !strings.HasSuffix(damage.File, "0.log") {
			at += len(sound[0])
		}
		got := onDisk(t, brokers[0])
		if got[at] == whole[at] || !bytes.Equal(got[:at], whole[:at]) || !bytes.Equal(got[at+1:], whole[at+1:]) {
			t.Fatalf("%v is not the one change", damage)
		}
		mentions(t, d.CompareReplicas(), damage.Partition)
		store(t, brokers[0], 1, sound...)
	}
	if len(hit) != 2 {
		t.Errorf("only %v was hit", hit)
	}
}

func TestTearTailCutsInsideABatch(t *testing.T) {
	d, brokers := replicas(t)
	rng, size := rand.New(rand.NewPCG(1, 2)), len(sound[0])
	for i := range 100 {
		// The second tear meets the first.
		for range 1 + i%2 {
			before := onDisk(t, brokers[0])
			damage, err := brokers[0].TearTail(rng)
			if len(before) == size+1 && errors.Is(err, ErrNoSegment) {
				break
			}
			must(t, err)
			got := onDisk(t, brokers[0])
			if len(got) >= len(before) || !bytes.HasPrefix(before, got) || len(got)%size == 0 || len(got) != size+int(damage.Position) {
				t.Fatalf("%v left %d of %d bytes", damage, len(got), len(before))
			}
			mentions(t, d.CompareReplicas(), damage.File)
		}
		store(t, brokers[0], 1, sound...)
	}
}

func TestDamageIsRefusedWhereItMakesNoSense(t *testing.T) {
	d, brokers := replicas(t)
	rng := rand.New(rand.NewPCG(1, 2))
	sleeper(t, brokers[0])
	_, err := brokers[0].TearTail(rng)
	mentions(t, err, "while it runs")
	_, err = d.Processes.With(Etcd)[0].FlipByte(rng)
	mentions(t, err, "not a broker")
	must(t, brokers[1:].Wipe())
	for _, damage := range []func(*rand.Rand) (Damage, error){brokers[1].FlipByte, brokers[1].TearTail} {
		if _, err := damage(rng); !errors.Is(err, ErrNoSegment) {
			t.Errorf("got %v from an empty disk", err)
		}
	}
}
