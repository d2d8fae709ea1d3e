package golden

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

func TestEveryReleasesDataOpens(t *testing.T) {
	releases, err := os.ReadDir("testdata")
	if check(t, err); len(releases) == 0 {
		t.Fatal("testdata is empty")
	}
	for _, release := range releases {
		for name, test := range map[string]func(*testing.T, string){
			"group": testGroup, "without etcd": testRecovery, "snapshot": testSnapshot, "ledger": testLedger, "raised versions": testRaised,
		} {
			t.Run(release.Name()+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(t, filepath.Join("testdata", release.Name()))
			})
		}
	}
}

func everyServer(regions.Server) bool { return true }

// mustBeWhole holds that no broker has mended its folder from the other's.
func (g *group) mustBeWhole() {
	for _, b := range g.Topology.Brokers() {
		if damaged, _ := filepath.Glob(filepath.Join(b.DataDir, "*", "aside", "*", "*.damaged")); len(damaged) > 0 {
			g.t.Errorf("%s has set aside %v", b.Name, damaged)
		}
	}
	if n := g.Logged("damaged") + g.Logged("corrupt") + g.Logged("cannot load"); n > 0 {
		g.t.Errorf("%d lines of the log tell of damage", n)
	}
}

func testGroup(t *testing.T, release string) {
	g := start(t, options(func(topology *regions.Topology) { unpack(t, release, topology, everyServer) }))
	g.describe().mustMatch(t, readFile(t, release, "group.txt"))

	// Every partition of the transactions' topic has to load for this to list.
	testkafka.Await(t, func() error {
		_, err := g.Admin.ListTransactions(t.Context(), nil, nil)
		return err
	})
	g.Produce(records("plain", "today=1")...)
	g.mustBeWhole()
}

// testRecovery reads the brokers' copies of the metadata.
func testRecovery(t *testing.T, release string) {
	o := options(func(topology *regions.Topology) {
		unpack(t, release, topology, func(s regions.Server) bool { return s.Role == "broker" || s.Role == objectStore })
	})
	o.OnlyEtcd = true
	g := start(t, o)
	for _, s := range g.Topology.Servers() {
		g.Run(s.Name)
	}
	client, err := failover.NewClient(g.member())
	check(t, err)
	defer client.Close()
	var plan failover.RecoveryPlan
	testkafka.Await(t, func() (err error) {
		if plan, err = client.PlanRecovery(t.Context(), failover.RecoveryRequest{To: "west", Who: "test"}); err == nil && plan.Etcd == "" {
			err = fmt.Errorf("no etcd: %s", plan.NoEtcd)
		}
		return err
	})
	_, err = client.Recover(t.Context(), plan, func(string) {})
	check(t, err)
	g.AwaitHealth()
	// A reader knows that it has all only by a record after the gap.
	var marks []*kgo.Record
	for _, topic := range g.snapshot().Topics() {
		for i := range int32(topic.Partitions()) {
			if !stream.IsInternal(topic.Name) {
				marks = append(marks, &kgo.Record{Topic: topic.Name, Partition: i, Key: []byte("recovered")})
			}
		}
	}
	g.Produce(marks...)
	old := slices.DeleteFunc(g.describe(), func(line string) bool {
		return strings.Contains(line, `key="recovered"`) || strings.Contains(line, " "+decide.ActionRecover+" term=")
	})
	old.mustMatch(t, readFile(t, release, "group.txt"), "reign", "end")
	g.mustBeWhole()
}

// testSnapshot also covers every field of etcd's values.
func testSnapshot(t *testing.T, release string) {
	file := readFile(t, release, "snapshot.json")
	snapshot, err := metadata.ReadSnapshot(bytes.NewReader(file))
	check(t, err)
	again, err := snapshot.Marshal()
	check(t, err)
	var before, after struct{ Snapshot json.RawMessage }
	check(t, json.Unmarshal(file, &before))
	check(t, json.Unmarshal(again, &after))
	mustKeep(t, "snapshot", before.Snapshot, after.Snapshot)
}

// mustKeep holds that JSON which was decoded and encoded again has lost nothing, as it would by a
// field's new name. It may have gained fields.
func mustKeep(t *testing.T, what string, before, after []byte) {
	t.Helper()
	var trees [2]any
	for i, data := range [][]byte{before, after} {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		check(t, decoder.Decode(&trees[i]))
	}
	var compare func(path string, was, is any)
	compare = func(path string, was, is any) {
		switch was := was.(type) {
		case map[string]any:
			is, _ := is.(map[string]any)
			for key, value := range was {
				compare(path+"."+key, value, is[key])
			}
		case []any:
			if is, _ := is.([]any); len(is) == len(was) {
				for i := range was {
					compare(fmt.Sprint(path, ".", i), was[i], is[i])
				}
				return
			}
			t.Errorf("%s was %v, and is %v", path, was, is)
		default:
			if was != is {
				t.Errorf("%s was %v, and is %v", path, was, is)
			}
		}
	}
	compare(what, trees[0], trees[1])
}
