package broker_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/broker"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

func TestAPartitionIsInTheCopyBeforeItsFirstAck(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	s := dial(t, g.Bootstrap()[0])
	file := filepath.Join(g.Topology.Brokers()[0].DataDir, "metadata", "copy.json")
	// These come much faster than the copy is saved otherwise.
	for _, topic := range []string{"first", "second", "third"} {
		wantCode(t, "create", s.create(topicSpec(topic, 1)).ErrorCode, nil)
		s.awaitLeader(topic, 0)
		s.wantWritten(produceRequest(topic, batchOf("a")), 0)
		if saved, err := os.ReadFile(file); !bytes.Contains(saved, []byte(`"`+topic+`"`)) {
			t.Fatalf("the copy lacks topic %s: %s, %v", topic, saved, err)
		}
	}

	for added := int32(1); added <= 3; added++ {
		wantCode(t, "grow", s.grow(3, "third", added+1).ErrorCode, nil)
		s.wantWritten(toPartition("third", added, "a"), 0)
		if saved, err := os.ReadFile(file); !bytes.Contains(saved, []byte(`"east":[[1]`+strings.Repeat(",[1]", int(added))+"]")) {
			t.Fatalf("the copy lacks partition %d: %s, %v", added, saved, err)
		}
	}

	g.Stop("east-broker-1")
	saved, err := os.ReadFile(file)
	check(t, err)
	for refusal, edit := range map[string][2]string{"is damaged": {"second", "secund"}, "format version 2": {`"version":1`, `"version":2`}} {
		check(t, os.WriteFile(file, []byte(strings.Replace(string(saved), edit[0], edit[1], 1)), 0o600))
		err := broker.Run(t.Context(), broker.Config{Topology: g.Topology, Name: "east-broker-1", Logger: slog.New(slog.DiscardHandler)})
		if err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want a refusal that says %q", err, refusal)
		}
	}
}

func TestAWipedReplicaIsLackingUntilItIsBackInTheISR(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 3})
	lacking := func() (n int, h decide.Holdings) {
		h = metadata.AskHoldings(t.Context(), g.Topology)[3]
		for _, log := range h.Logs {
			if log.Lacking {
				n++
			}
		}
		return n, h
	}
	// With no leader it cannot catch up, and a restart must not make it forget that.
	g.Stop("east-controller", "east-broker-1", "east-broker-2")
	g.Wipe("east-broker-3")
	for range 2 {
		g.Stop("east-broker-3")
		g.Run("east-broker-3")
		eventually(t, "it to register", func() bool { _, h := lacking(); return h.Disk != 0 && !h.NewDisk })
		if n, h := lacking(); n != h.Backup.Topics[0].Partitions()+h.Backup.Topics[1].Partitions() {
			t.Fatalf("it lacks %d partitions: %+v", n, h)
		}
	}
	g.Run("east-controller", "east-broker-1", "east-broker-2")
	eventually(t, "it to lack nothing", func() bool { n, h := lacking(); return h.Disk != 0 && n == 0 })
}

// To such a broker, every one of its logs would be that of a replica that has moved away.
func TestABrokerUnderAnotherIDOrRegionIsRefusedAndKeepsItsLogs(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	c := newCleaned(t, g, "kept")
	c.write(keyedBatch("a=1"))
	self := g.Topology.Brokers()[0]
	g.Stop(self.Name)
	for refusal, mistake := range map[string]func(*regions.Region){
		"as broker 7 of east":   func(r *regions.Region) { r.Brokers[0].ID = 7 },
		"as broker 1 of east-1": func(r *regions.Region) { r.Name, r.Brokers[0].Region = "east-1", "east-1" },
	} {
		wrong := *g.Topology
		wrong.Regions = slices.Clone(wrong.Regions)
		wrong.Regions[0].Brokers = slices.Clone(wrong.Regions[0].Brokers)
		mistake(&wrong.Regions[0])
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		err := broker.Run(ctx, broker.Config{Topology: &wrong, Name: self.Name, Logger: slog.New(slog.DiscardHandler)})
		if cancel(); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want a refusal that says %q", err, refusal)
		}
		if left := c.onDisk(self); left != "a=1" {
			t.Fatalf("%s, it has left %q of its log", refusal, left)
		}
	}
	g.Run(self.Name)
	c.write(keyedBatch("b=2"))
}
