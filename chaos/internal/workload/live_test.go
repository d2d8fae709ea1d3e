package workload

import (
	"context"
	"encoding/binary"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/internal/testgroup"
)

func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testgroup.Patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func startOnOneBroker(t *testing.T) (*testgroup.Group, *Workload) {
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	w, err := Start(t.Context(), Config{Bootstrap: g.Bootstrap(), Rate: minWindow * producers * partitions, Impatient: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	until(t, "service", func() bool { return w.RecoveryAfter(0).Complete() })
	return g, w
}

func TestAnOutageBuildsABoundedBacklogAndRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	g, w := startOnOneBroker(t)
	g.Stop("east-broker-1")
	const bound = minWindow * producers * partitions
	until(t, "full windows", func() bool { return w.InFlight() >= bound })
	g.Run("east-broker-1")
	back := w.Now()
	until(t, "service", func() bool { return w.RecoveryAfter(back).Complete() })
	if err := w.ReadsAfresh(t.Context(), g.Bootstrap()); err != nil {
		t.Error(err)
	}

	h, err := w.Finish(t.Context(), g.Bootstrap())
	if err != nil {
		t.Fatal(err)
	}
	v := history.Check(h)
	if len(v.Anomalies) > 0 || v.Unacked > 0 || v.Acked != w.Acked() || v.CommitsAcked != w.Commits() || w.Consumed() < v.Acked {
		t.Errorf("the verdict is %+v, with %d records consumed", v, w.Consumed())
	}
	for _, s := range h.Sends {
		if _, inFlight := h.SendsAt(s.Sent); inFlight > bound {
			t.Fatalf("%d records were waiting at once", inFlight)
		}
	}
}

func TestWhatGoesWrongIsRecorded(t *testing.T) {
	t.Parallel()
	g, w := startOnOneBroker(t)
	connect := func(name string, options ...kgo.Opt) *client {
		c, err := w.connect(name, options...)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}

	// A commit whose answer is lost is retried inside the client.
	var cut atomic.Bool
	c := connect("unlucky", kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return cutAfterCommit{conn, &cut}, err
	}))
	commits := func() []history.Commit {
		w.mu.Lock()
		defer w.mu.Unlock()
		return slices.DeleteFunc(slices.Clone(w.history.Commits), func(c history.Commit) bool {
			return !c.Acked || !strings.HasPrefix(c.Group, "side-99-")
		})
	}
	w.writers.start(func(ctx context.Context) { w.commitAside(ctx, c, 99) })
	until(t, "a stray commit", func() bool { return slices.ContainsFunc(commits(), func(c history.Commit) bool { return c.Stray }) })
	until(t, "a plain commit", func() bool { return slices.ContainsFunc(commits(), func(c history.Commit) bool { return !c.Stray }) })

	// A fresh reader notices a record that is not where it was acknowledged, and one that nobody sent.
	w.endSend(w.beginSend(0, 0, 0), history.Position{}, nil)
	if err := w.ReadsAfresh(t.Context(), g.Bootstrap()); err == nil || !strings.Contains(err.Error(), "partition 0 offset 0 was not served") {
		t.Errorf("with a record missing, a fresh read returned %v", err)
	}
	stranger := &kgo.Record{Topic: DefaultTopic, Value: []byte("stranger")}
	if err := connect("stranger").ProduceSync(t.Context(), stranger).FirstErr(); err != nil {
		t.Fatal(err)
	}
	until(t, "a later record", func() bool { return w.ackedEnds()[stranger.Partition] > stranger.Offset })
	if err := w.ReadsAfresh(t.Context(), g.Bootstrap()); err == nil || !strings.Contains(err.Error(), "nobody sent") {
		t.Errorf("with a stranger's record, a fresh read returned %v", err)
	}

	h, err := w.Finish(t.Context(), g.Bootstrap())
	if err != nil {
		t.Fatal(err)
	}
	if v := history.Check(h); v.Count(history.Lost) != 1 || v.Count(history.Phantom) != 1 || v.Count(history.CommitLost) != 0 {
		t.Errorf("the verdict is %+v", v)
	}
}

func TestAGroupWhoseOffsetIsOutOfRangeComplains(t *testing.T) {
	t.Parallel()
	_, w := startOnOneBroker(t)
	// A rebalance undoes the move, so it is made again until it shows.
	var moved time.Time
	until(t, "a complaint", func() bool {
		if time.Since(moved) > 2*time.Second {
			moved = time.Now()
			for _, c := range w.clients {
				if strings.HasPrefix(c.name, "member") {
					c.SetOffsets(map[string]map[int32]kgo.EpochOffset{DefaultTopic: {0: {Epoch: -1, Offset: 1 << 40}}})
				}
			}
		}
		return w.complained()
	})
	w.Close()
	if got := w.finished(history.Final{}).Complaints[0]; !strings.Contains(got.Text, "OFFSET_OUT_OF_RANGE") {
		t.Errorf("the complaint is %+v", got)
	}
}

// cutAfterCommit closes the first connection that carries a commit, before the answer.
type cutAfterCommit struct {
	net.Conn
	done *atomic.Bool
}

func (c cutAfterCommit) Write(request []byte) (int, error) {
	if int16(binary.BigEndian.Uint16(request[4:])) == kmsg.OffsetCommit.Int16() && !c.done.Swap(true) {
		defer c.Close()
	}
	return c.Conn.Write(request)
}
