package broker_test

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/link"
)

// A worker that is suspended for long finds its link to the standby closed when it wakes. The harder
// case is that the standby has not given it up, so the tap keeps that link alive.
func TestAFrozenWorkerThatWakesAfterItsPartitionHasMovedWritesNothing(t *testing.T) {
	g, east, topic := twoRegions(t, time.Hour)
	id := east.topicID(topic)
	heartbeat := []byte{3: 9, 4: byte(link.Heartbeat), 12: 0}
	var freezing, frozen, delivered atomic.Bool
	wake := make(chan struct{})
	tap(t, g, func(worker, standby *net.TCPConn) {
		if frozen.Load() {
			return
		}
		hungUp := make(chan struct{})
		go func() {
			defer close(hungUp)
			for f := range frames(standby) {
				if !frozen.Load() {
					pass(worker, f)
				}
			}
		}()
		for f := range frames(worker) {
			if !freezing.Load() || !f.appendsTo(id) {
				pass(standby, f)
				continue
			}
			for frozen.Store(true); ; {
				select {
				case <-time.After(link.HeartbeatEvery / 4):
					pass(standby, heartbeat)
				case <-hungUp:
					return
				case <-t.Context().Done():
					return
				case <-wake:
					pass(standby, f)
					err := standby.CloseWrite()
					<-hungUp // The standby reads in order, so it has dealt with the batch by now.
					delivered.Store(err == nil)
					return
				}
			}
		}
	})
	east.wantWritten(produceRequest(topic, batchOf("before")), 1)

	// These batches have no producer id, so only the fence can tell a second copy from a new one.
	freezing.Store(true)
	held := produceRequest(topic, batchOf("held"))
	east.send(held)
	eventually(t, "the worker to freeze with the batch", frozen.Load)
	g.Run(westMirrors[1])
	wantCode(t, "the batch, through the other worker", receive[*kmsg.ProduceResponse](east, held).Topics[0].Partitions[0].ErrorCode, nil)
	east.wantWritten(produceRequest(topic, batchOf("meanwhile")), 3)

	close(wake)
	eventually(t, "the standby to read the stale batch", delivered.Load)
	east.wantWritten(produceRequest(topic, batchOf("after")), 4)
	if g.Logged("cannot take a peer's batches") > 0 {
		t.Error("the stale batch got as far as the standby's log, and broke the other worker's stream")
	}
	g.Wipe("east-broker-1")
	served(t, g, 1, topic).wantLog(topic, "first before held meanwhile after")
}

func TestTwoProducersFromSequenceZeroArriveWholeOverALinkThatKeepsDropping(t *testing.T) {
	const rounds, pipelined = 9, 3
	g, east, topic := twoRegions(t, time.Hour)
	id := east.topicID(topic)
	var dropNext atomic.Bool
	var drops atomic.Int32
	tap(t, g, func(worker, standby *net.TCPConn) {
		var deaf atomic.Bool
		go func() {
			defer worker.Close()
			for f := range frames(standby) {
				if !deaf.Load() {
					pass(worker, f)
				}
			}
		}()
		for f := range frames(worker) {
			if f.appendsTo(id) && dropNext.Swap(false) {
				// In turn the frame is lost, torn, and delivered with its ack lost.
				deaf.Store(true)
				pass(standby, f[:len(f)*int(drops.Add(1)%3)/2])
				return
			}
			pass(standby, f)
		}
	})

	// One connection fixes the order in which the two producers' batches are appended.
	want, last := []string{"first"}, []*kmsg.ProduceRequest(nil)
	for round := range int32(rounds) {
		dropNext.Store(true)
		first := len(want)
		last = nil
		for sequence := round * pipelined; sequence < (round+1)*pipelined; sequence++ {
			for _, producer := range []int64{7, 8} {
				want = append(want, fmt.Sprint(producer, ":", sequence))
				last = append(last, sequenced(topic, producer, 0, sequence, want[len(want)-1]))
				east.send(last[len(last)-1])
			}
		}
		for i, req := range last {
			if got := receive[*kmsg.ProduceResponse](east, req).Topics[0].Partitions[0]; got.ErrorCode != 0 || got.BaseOffset != int64(first+i) {
				t.Fatalf("%s was answered with %+v", want[first+i], got)
			}
		}
	}
	if drops.Load() != rounds {
		t.Fatalf("the link dropped %d times, want %d", drops.Load(), rounds)
	}

	g.Wipe("east-broker-1")
	west := served(t, g, 1, topic)
	for i, retry := range last {
		west.wantWritten(retry, int64(len(want)-len(last)+i))
	}
	west.wantLog(topic, strings.Join(want, " "))
}
