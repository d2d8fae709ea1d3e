package wan

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/lab"
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(b)
	return b
}

// eachDirection runs a test from the client to the server, and then the other way.
func eachDirection(t *testing.T, test func(r rig, from, to string, sender, receiver *net.TCPConn)) {
	t.Run("up", func(t *testing.T) {
		r := newRig(t, 0)
		client, server := r.connect(eastToWest)
		test(r, "east", "west", client, server)
	})
	t.Run("down", func(t *testing.T) {
		r := newRig(t, 0)
		client, server := r.connect(eastToWest)
		test(r, "west", "east", server, client)
	})
}

func TestBytesKeepTheirOrderThroughChangingFaults(t *testing.T) {
	r := newRig(t, 4*time.Millisecond)
	client, server := r.connect(eastToWest)
	var tasks errgroup.Group
	var echo []byte
	tasks.Go(func() error {
		_, err := io.Copy(server, server)
		return errors.Join(err, server.Close())
	})
	tasks.Go(func() (err error) {
		echo, err = io.ReadAll(client)
		return err
	})
	rng := rand.New(rand.NewPCG(1, 2))
	faults := []Link{{}, {Drop: true}, {BytesPerSecond: 300_000}, {ExtraDelay: 9 * time.Millisecond}}
	data := noise(3 << 20)
	for rest := data; len(rest) > 0; {
		r.set("east", "west", faults[rng.IntN(len(faults))])
		r.set("west", "east", faults[rng.IntN(len(faults))])
		n := min(len(rest), 1+rng.IntN(60_000))
		r.send(client, string(rest[:n]))
		rest = rest[n:]
	}
	r.must(client.CloseWrite())
	r.mend()
	if r.must(tasks.Wait()); !bytes.Equal(echo, data) {
		t.Fatalf("the %d bytes that came back are not the %d sent", len(echo), len(data))
	}
	r.awaitOpen(0)
}

func TestEachWayTakesHalfAndConnectingTakesARoundTrip(t *testing.T) {
	const rtt = 60 * time.Millisecond
	r := newRig(t, rtt)
	var client, server net.Conn
	r.takesAtLeast(2*rtt, func() { client, server = r.connect(eastToWest) })
	r.takesAtLeast(rtt/2, func() { r.passes(client, server) })
	r.takesAtLeast(rtt/2, func() { r.passes(server, client) })
}

// The clock here is synctest's, so the times are exact.
func TestDelaysOverlapAndTheThrottleKeepsItsRate(t *testing.T) {
	for want, l := range map[time.Duration]Link{
		15 * time.Millisecond:   {},
		1015 * time.Millisecond: {BytesPerSecond: 25 * readBytes},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, way := newPipe(new(atomic.Int64)), newDirection(15*time.Millisecond)
			way.set(l)
			p.way.Store(way)
			began := time.Now()
			p.fill(t.Context(), bytes.NewReader(make([]byte, 25*readBytes)))
			if _, err := p.drain(t.Context(), io.Discard, began); err != nil || time.Since(began) != want {
				t.Errorf("%+v: 25 chunks took %v (%v), want %v", l, time.Since(began), err, want)
			}
		})
	}
}

// A few bytes wait behind the bulk of other connections, but only behind as much as the queue holds.
func TestAThrottleIsOneBoundedQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rate, senders = 1 << 20, 3
		way := newDirection(0)
		way.set(Link{BytesPerSecond: rate})
		send := func(size int) time.Duration {
			p, began := newPipe(new(atomic.Int64)), time.Now()
			p.way.Store(way)
			go p.fill(t.Context(), bytes.NewReader(make([]byte, size)))
			if _, err := p.drain(t.Context(), io.Discard, began); err != nil {
				t.Error(err)
			}
			return time.Since(began)
		}
		var bulk sync.WaitGroup
		for range senders {
			bulk.Go(func() {
				if took := send(rate); took < senders*time.Second-2*queueLimit || took > senders*time.Second+turn {
					t.Errorf("one of %d senders of a second's worth took %v", senders, took)
				}
			})
		}
		time.Sleep(time.Second)
		if took := send(100); took < queueLimit || took > queueLimit+(senders+1)*turn {
			t.Errorf("a few bytes took %v, and the queue holds %v", took, queueLimit)
		}
		bulk.Wait()
	})
}

func TestBytesAreCountedBothWays(t *testing.T) {
	r := newRig(t, 0)
	r.connect(eastToWest)
	counts, err := Carried(t.Context(), nil, r.network.Load().HTTP)
	if r.must(err); counts[r.target.Addr().String()] != int64(len("hello"+"ping")) {
		t.Fatalf("counted %v", counts)
	}
}

func TestExtraDelay(t *testing.T) {
	eachDirection(t, func(r rig, from, to string, sender, receiver *net.TCPConn) {
		r.set(from, to, Link{ExtraDelay: glance})
		r.takesAtLeast(glance, func() { r.passes(sender, receiver) })
		r.set(from, to, Link{ExtraDelay: maxExtraDelay})
		r.passes(receiver, sender)
	})
}

func TestAThrottleSlowsOnlyItsDirection(t *testing.T) {
	eachDirection(t, func(r rig, from, to string, sender, receiver *net.TCPConn) {
		r.set(from, to, Link{BytesPerSecond: 1})
		text := string(noise(1000))
		r.send(receiver, text)
		r.expect(sender, text)
		r.set(from, to, Link{BytesPerSecond: 10_000})
		r.takesAtLeast(100*time.Millisecond, func() {
			r.send(sender, text)
			r.expect(receiver, text)
		})
	})
}

func TestConnectionsShareAThrottle(t *testing.T) {
	r := newRig(t, 0)
	client1, server1 := r.connect(eastToWest)
	client2, server2 := r.connect(eastToWest)
	r.set("east", "west", Link{BytesPerSecond: 100_000})
	text := string(noise(10_000))
	r.takesAtLeast(200*time.Millisecond, func() {
		r.send(client1, text)
		r.send(client2, text)
		r.expect(server1, text)
		r.expect(server2, text)
	})
}

func TestADropHoldsDataAndCloses(t *testing.T) {
	eachDirection(t, func(r rig, from, to string, sender, receiver *net.TCPConn) {
		r.set(from, to, Link{Drop: true})
		r.send(sender, "late")
		r.must(sender.CloseWrite())
		r.expectSilence(receiver)
		r.passes(receiver, sender)
		r.connect(witnessToWest)
		r.set(from, to, Link{})
		r.expect(receiver, "late")
		r.expectEnd(receiver, io.EOF)
	})
}

func TestADropHidesACrash(t *testing.T) {
	eachDirection(t, func(r rig, from, to string, sender, receiver *net.TCPConn) {
		r.set(from, to, Link{Drop: true})
		reset(sender)
		for range 2 {
			r.expectSilence(receiver)
			r.send(receiver, "anyone?")
		}
		r.mend()
		if _, err := receiver.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, io.EOF) {
			r.Fatalf("read: %v", err)
		}
		receiver.Close()
		r.awaitOpen(0)
	})
}

func TestADropHangsNewConnections(t *testing.T) {
	eachDirection(t, func(r rig, from, to string, _, _ *net.TCPConn) {
		r.set(from, to, Link{Drop: true})
		patient, impatient := r.dial(eastToWest), r.dial(eastToWest)
		r.send(patient, "patient")
		r.send(impatient, "impatient")
		r.expectSilence(patient)
		r.expectNoConnection()
		r.awaitOpen(3)
		impatient.Close()
		r.awaitOpen(2)
		r.mend()
		r.expect(r.accept(), "patient")
		r.expectNoConnection()
	})
}

func TestADropPushesBack(t *testing.T) {
	r := newRig(t, 0)
	client, server := r.connect(eastToWest)
	r.set("east", "west", Link{Drop: true})
	block, sent := noise(1<<20), 0
	for err := error(nil); !errors.Is(err, os.ErrDeadlineExceeded); {
		// The margin is for the kernel's buffers.
		if r.must(err); sent > window+64<<20 {
			t.Fatalf("the proxy has taken %d bytes", sent)
		}
		r.must(client.SetWriteDeadline(time.Now().Add(4 * glance)))
		var n int
		n, err = client.Write(block)
		sent += n
	}
	client.Close()
	r.mend()
	for ; sent > 0; sent -= len(block) {
		r.expect(server, string(block[:min(sent, len(block))]))
	}
	r.expectEnd(server, io.EOF)
}

func TestReset(t *testing.T) {
	eachDirection(t, func(r rig, from, to string, sender, receiver *net.TCPConn) {
		client, server := r.connect(witnessToWest)
		r.set(from, to, Link{Reset: true})
		r.expectEnd(sender, syscall.ECONNRESET)
		r.expectEnd(receiver, syscall.ECONNRESET)
		r.expectRefusal(eastToWest)
		r.expectNoConnection()
		r.passes(client, server)
		r.mend()
		r.connect(eastToWest)
	})
}

func TestATargetThatIsDownResets(t *testing.T) {
	r := newRig(t, 0)
	// The port of a connection's near end has no listener, and nothing else can take it.
	down := r.own(net.Dial("tcp", r.target.Addr().String())).LocalAddr().String()
	door := listen(t)
	client := r.own(net.Dial("tcp", door.Addr().String()))
	r.relay(t.Context(), Route{From: "east", To: "west", Target: down}, r.own(door.Accept()))
	r.expectEnd(client, syscall.ECONNRESET)
}

// raftRequest is written by net/http, as etcd's are.
func raftRequest(t *testing.T, peer string) string {
	request, err := http.NewRequest(http.MethodGet, "http://127.0.0.1/raft/stream", nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("X-PeerURLs", "http://"+peer)
	var text strings.Builder
	if err := request.Write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestAPeerIsUnimpairedUntilItNamesItself(t *testing.T) {
	r := newRig(t, 0)
	request := raftRequest(t, r.network.Load().Routes[eastPeer].Listen)
	r.set("east", "west", Link{Drop: true})
	client, server := r.connect(westPeer)
	r.send(client, request)
	r.expectSilence(server)
	r.send(r.dial(westPeer), request)
	r.expectNoConnection()

	r.set("west", "east", Link{Drop: true})
	r.set("east", "west", Link{})
	r.expect(server, request)
	r.send(server, "answer")
	r.expectSilence(client)

	r.set("west", "east", Link{Reset: true})
	r.expectEnd(client, syscall.ECONNRESET)
	client = r.dial(westPeer)
	r.send(client, request)
	r.expectEnd(client, syscall.ECONNRESET)
}

func TestThePeerHeaderMaySpanReads(t *testing.T) {
	text := string(noise(1000)) + raftRequest(t, "127.0.0.1:2000") + raftRequest(t, "127.0.0.1:200")
	var sites []string
	got, err := io.ReadAll(&peerReader{
		Reader: iotest.OneByteReader(strings.NewReader(text)),
		routes: []Route{{Listen: "127.0.0.1:200", To: "east"}, {Listen: "127.0.0.1:2000", To: "west"}},
		found:  func(site string) { sites = append(sites, site) },
	})
	if err != nil || string(got) != text || len(sites) != 1 || sites[0] != "west" {
		t.Fatalf("found %v in %d bytes (%v)", sites, len(got), err)
	}
}

func TestBadControlIsRefused(t *testing.T) {
	r := newRig(t, 0)
	ctx, address := t.Context(), r.network.Load().HTTP
	for want, err := range map[string]error{
		"name two of east, west, witness": Impair(ctx, nil, address, "east", "north", Link{Drop: true}),
		`from "east" to "east"`:           Impair(ctx, nil, address, "east", "east", Link{Drop: true}),
		"negative":                        Impair(ctx, nil, address, "east", "west", Link{Drop: true, BytesPerSecond: -1}),
		"out of range":                    Impair(ctx, nil, address, "east", "west", Link{Drop: true, ExtraDelay: time.Hour}),
		"unknown field":                   control(ctx, nil, http.MethodPut, address, "/links/east/west", []byte(`{"drop": true, "dorp": true}`)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r.connect(eastToWest)
}

func TestBadConfigsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"version 2":       func(c *Config) { c.Version = 2 },
		"out of range":    func(c *Config) { c.RTT = lab.MaxRTT + 1 },
		`"0.0.0.0:1" is`:  func(c *Config) { c.HTTP = "0.0.0.0:1" },
		`":2" is`:         func(c *Config) { c.Routes[0].Listen = ":2" },
		`"elsewhere:3" i`: func(c *Config) { c.Routes[0].Target = "elsewhere:3" },
		"does not join":   func(c *Config) { c.Routes[0].From = "north" },
	} {
		c := Config{Version: Version, HTTP: "127.0.0.1:1", Sites: []string{"east"}, Routes: []Route{{Listen: "127.0.0.1:2", Target: "127.0.0.1:3", To: "east"}}}
		if err := c.Check(); err != nil {
			t.Fatal(err)
		}
		spoil(&c)
		if err := c.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
