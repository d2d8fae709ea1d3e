package member

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast/holdfast/regions"
)

const patience = time.Minute

// cluster runs real members in this process.
type cluster struct {
	t        *testing.T
	topology *regions.Topology
	members  []regions.EtcdMember
	stops    map[int]func()
	limits   limits

	mu   sync.Mutex
	logs strings.Builder
}

var ports struct {
	sync.Mutex
	next int
}

// freeAddress stays below the ephemeral range, where an outgoing connection could take the port
// of a member that is down.
func freeAddress(t *testing.T) string {
	ports.Lock()
	defer ports.Unlock()
	for range 1000 {
		ports.next++
		if ln, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 6000+(os.Getpid()*100+ports.next)%2000)); err == nil {
			defer ln.Close()
			return ln.Addr().String()
		}
	}
	t.Fatal("no free port")
	return ""
}

func newCluster(t *testing.T, size int) *cluster {
	t.Parallel()
	c := &cluster{t: t, topology: &regions.Topology{Group: "test"}, stops: map[int]func(){}}
	for i := range size {
		c.topology.Regions = append(c.topology.Regions, regions.Region{Etcd: &regions.EtcdMember{
			Node:   regions.Node{Name: fmt.Sprint("etcd-", i), HTTP: freeAddress(t)},
			Client: freeAddress(t), Peer: freeAddress(t), DataDir: t.TempDir(),
		}})
	}
	c.members = c.topology.EtcdMembers()
	t.Cleanup(func() {
		for i := range c.stops {
			c.stop(i)
		}
		if t.Failed() {
			t.Log(c.logged())
		}
	})
	return c
}

func (c *cluster) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.logs.Write(line)
}

func (c *cluster) logged() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.logs.String()
}

func (c *cluster) run(ctx context.Context, i int) error {
	name := c.members[i].Name
	return Run(ctx, Config{Topology: c.topology, Name: name, limits: c.limits, Logger: slog.New(slog.NewTextHandler(c, nil)).With("node", name)})
}

func (c *cluster) start(members ...int) {
	for _, i := range members {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() {
			if err := c.run(ctx, i); err != nil {
				c.t.Errorf("member %d: %v", i, err)
			}
		})
		c.stops[i] = func() { cancel(); running.Wait() }
	}
}

func (c *cluster) stop(members ...int) {
	for _, i := range members {
		c.stops[i]()
		delete(c.stops, i)
	}
}

// wipe removes a member's folder, or a path within it.
func (c *cluster) wipe(i int, within string) {
	if err := os.RemoveAll(filepath.Join(c.members[i].DataDir, within)); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) await(what string, try func(context.Context) error) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		err := try(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || c.t.Failed() {
			c.t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

func (c *cluster) awaitLog(text string) {
	c.t.Helper()
	c.await(text, func(context.Context) error {
		if !strings.Contains(c.logged(), text) {
			return errors.New("not logged")
		}
		return nil
	})
}

func (c *cluster) client(i int) *clientv3.Client {
	m, err := newMember(Config{Topology: c.topology, Name: c.members[i].Name, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		c.t.Fatal(err)
	}
	client, err := m.dial(m.Client)
	if err != nil {
		c.t.Fatal(err)
	}
	return client
}

// through retries a request to one member until it succeeds.
func (c *cluster) through(i int, request func(context.Context, *clientv3.Client) error) {
	c.t.Helper()
	c.await(c.members[i].Name, func(ctx context.Context) error {
		client := c.client(i)
		defer client.Close()
		return request(ctx, client)
	})
}

func (c *cluster) put(i int, value string) {
	c.t.Helper()
	c.through(i, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Put(ctx, "key", value)
		return err
	})
}

type identity struct{ cluster, member uint64 }

// expect reads the key through one member, and returns who answered.
func (c *cluster) expect(i int, want string) identity {
	c.t.Helper()
	var r *clientv3.GetResponse
	c.through(i, func(ctx context.Context, client *clientv3.Client) (err error) {
		r, err = client.Get(ctx, "key")
		return err
	})
	got := ""
	if len(r.Kvs) > 0 {
		got = string(r.Kvs[0].Value)
	}
	if got != want {
		c.t.Fatalf("member %d has %q, want %q", i, got, want)
	}
	return identity{r.Header.ClusterId, r.Header.MemberId}
}

func (c *cluster) expectReplaced(i int, value string, old identity) identity {
	c.t.Helper()
	now := c.expect(i, value)
	if now.cluster != old.cluster || now.member == old.member {
		c.t.Fatalf("member %d was %x and is %x; want a new id in the same cluster", i, old, now)
	}
	c.through(i, func(ctx context.Context, client *clientv3.Client) error {
		list, err := client.MemberList(ctx)
		if err == nil && len(list.Members) != len(c.members) {
			c.t.Fatalf("members: %v", list.Members)
		}
		return err
	})
	return now
}

func (c *cluster) get(i int, path string) string {
	c.t.Helper()
	response, err := http.Get("http://" + c.members[i].HTTP + path)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		c.t.Fatalf("%s: %s, %v", path, response.Status, err)
	}
	return string(body)
}

// awaitProbe waits until /readyz says the text.
func (c *cluster) awaitProbe(i int, text string) {
	c.t.Helper()
	c.await("/readyz to say "+text, func(context.Context) error {
		response, err := http.Get("http://" + c.members[i].HTTP + "/readyz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), text) || (text == "ok") != (response.StatusCode == http.StatusOK) {
			return fmt.Errorf("%s: %s", response.Status, body)
		}
		return nil
	})
}

func TestFirstStartAndRestart(t *testing.T) {
	c := newCluster(t, 3)
	c.start(0, 1, 2)
	c.put(0, "kept")
	var before [3]identity
	for i := range before {
		before[i] = c.expect(i, "kept")
	}
	c.awaitProbe(0, "ok")
	if !strings.Contains(c.get(0, "/metrics"), "etcd_server_has_leader") {
		t.Error("/metrics lacks etcd's own")
	}

	// Neither an open watch nor the loss of the quorum may keep a member from letting go of its
	// folder and ports.
	watcher := c.client(2)
	defer watcher.Close()
	<-watcher.Watch(t.Context(), "key", clientv3.WithCreatedNotify())
	c.stop(0, 1, 2)
	c.start(2, 1, 0)
	for i, was := range before {
		if now := c.expect(i, "kept"); now != was {
			t.Errorf("member %d was %x and is %x", i, was, now)
		}
	}
	if strings.Contains(c.logged(), "level=ERROR") {
		t.Error("a healthy run logged errors")
	}
}

func TestWipedMemberReplacesItself(t *testing.T) {
	c := newCluster(t, 3)
	c.start(0, 1, 2)
	c.put(0, "kept")
	ids := []identity{c.expect(0, "kept"), c.expect(1, "kept"), c.expect(2, "kept")}

	c.stop(0)
	c.wipe(0, "")
	c.start(0)
	c.expectReplaced(0, "kept", ids[0])

	// The new member counts towards the quorum that replaces the next, which loses only etcd's files.
	c.stop(1)
	c.wipe(1, "etcd")
	c.start(1)
	c.expectReplaced(1, "kept", ids[1])
}

func TestReplacementCutShort(t *testing.T) {
	for _, step := range []string{"removed", "added"} {
		t.Run(step, func(t *testing.T) {
			c := newCluster(t, 3)
			c.start(0, 1, 2)
			c.put(0, "kept")
			c.expect(1, "kept")
			old := c.expect(2, "kept")
			c.stop(2)
			c.wipe(2, "")
			c.through(0, func(ctx context.Context, client *clientv3.Client) error {
				if list, err := client.MemberList(ctx); err != nil || len(list.Members) == 2 {
					return err
				}
				_, err := client.MemberRemove(ctx, old.member)
				return err
			})
			if step == "added" {
				m := &member{EtcdMember: c.members[2], topology: c.topology}
				c.through(0, func(ctx context.Context, client *clientv3.Client) error {
					added, err := m.changeID(ctx, client)
					if err == nil {
						old.member = added.Member.ID
					}
					return err
				})
			}
			c.start(2)
			c.expectReplaced(2, "kept", old)
		})
	}
}

func TestWipedWhileTheOthersAreDown(t *testing.T) {
	c := newCluster(t, 3)
	c.start(0, 1, 2)
	c.put(0, "kept")
	old := c.expect(0, "kept")
	c.expect(1, "kept")
	c.expect(2, "kept")
	c.stop(0, 1, 2)
	c.wipe(0, "")

	c.start(0)
	c.awaitLog("to answer")
	c.get(0, "/healthz")
	c.awaitProbe(0, "has not started")
	c.start(1)
	c.awaitProbe(1, "no quorum")
	c.awaitLog("a quorum of the other members")
	if _, err := os.Stat(filepath.Join(c.members[0].DataDir, "etcd")); err == nil {
		t.Fatal("etcd ran without a new id")
	}
	if n := strings.Count(c.logged(), "to answer"); n != 1 {
		t.Errorf("said %d times what it waits for", n)
	}
	c.stop(0)
	c.start(0, 2)
	c.expectReplaced(0, "kept", old)
}

func TestWipedMajorityFoundsNothing(t *testing.T) {
	c := newCluster(t, 3)
	c.start(0, 1, 2)
	c.put(2, "kept")
	c.stop(0, 1)
	c.wipe(0, "")
	c.wipe(1, "")
	c.start(0, 1)
	for _, m := range c.members[:2] {
		c.awaitLog("node=" + m.Name + " cause=")
		if _, err := os.Stat(filepath.Join(m.DataDir, "etcd")); err == nil {
			t.Errorf("%s started etcd", m.Name)
		}
	}
}

func TestFoundingOutlivesRestarts(t *testing.T) {
	c := newCluster(t, 3)
	// Member 2 hands in its ticket, and is gone before there is a cluster to take its place in.
	f, err := openFolder(c.members[2].DataDir)
	if err != nil {
		t.Fatal(err)
	}
	late := &member{EtcdMember: c.members[2], topology: c.topology, group: "test", folder: f}
	late.publish(false)
	ln, err := net.Listen("tcp", late.HTTP)
	if err != nil {
		t.Fatal(err)
	}
	stub := &http.Server{Handler: http.HandlerFunc(late.serveReport)}
	defer stub.Close()
	go func() { _ = stub.Serve(ln) }()
	c.start(0, 1)
	c.put(0, "kept")
	stub.Close()

	// It needs no quorum to take that place: it makes one.
	c.stop(1)
	c.start(2)
	c.expect(2, "kept")
}

func TestSingleMember(t *testing.T) {
	c := newCluster(t, 1)
	c.start(0)
	c.put(0, "kept")
	first := c.expect(0, "kept")
	if err := c.run(t.Context(), 0); err == nil || !strings.Contains(err.Error(), "locked by process") {
		t.Errorf("a second run on the folder: %v", err)
	}
	c.stop(0)
	c.start(0)
	c.expect(0, "kept")

	c.stop(0)
	c.wipe(0, "etcd/member/wal")
	if err := c.run(t.Context(), 0); err == nil || !strings.Contains(err.Error(), "not its write-ahead log") {
		t.Errorf("a database without its log: %v", err)
	}
	c.wipe(0, "")
	c.start(0)
	if second := c.expect(0, ""); second.cluster == first.cluster || second.member == first.member {
		t.Errorf("two foundings share an id: %x, %x", first, second)
	}
}

func TestRefusals(t *testing.T) {
	c := newCluster(t, 3)
	m := c.members[0]
	for what, address := range map[string]string{"client": m.Client, "peer": m.Peer, "http": m.HTTP} {
		ln, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		want := fmt.Sprintf("etcd-0's %s address: cannot listen on %s", what, address)
		if err := c.run(t.Context(), 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		ln.Close()
	}
	if err := os.WriteFile(filepath.Join(m.DataDir, "join", "record.json"), []byte(`{"version":2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := c.run(t.Context(), 0); err == nil || !strings.Contains(err.Error(), "format version") {
		t.Errorf("a record of another version: %v", err)
	}
	if err := Run(t.Context(), Config{Topology: c.topology, Name: "nobody"}); !errors.Is(err, regions.ErrInvalid) {
		t.Errorf("an unknown name: %v", err)
	}
}
