package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	version = 1
	// helloLimit is how long a hello may take to arrive, however steadily it trickles in.
	helloLimit = 2 * SilentLimit
)

// Role is what the dialling end wants to be.
type Role string

// The roles.
const (
	// Source offers streams: a leader to its follower, or a worker on behalf of an active broker.
	Source Role = "source"
	// Sink takes streams: a worker on behalf of a standby's broker.
	Sink Role = "sink"
	// Probe only listens for signs of life.
	Probe Role = "probe"
	// Batches is a gateway that forwards its clients' batches.
	Batches Role = "batches"
	// Streams is a gateway that forwards their other requests.
	Streams Role = "streams"
)

var roles = []Role{Source, Sink, Probe, Batches, Streams}

// Hello opens a link, in each direction.
type Hello struct {
	Version int `json:"version"`
	// Cluster is the cluster id. With To, it keeps a wrong address from joining the wrong ends.
	Cluster string `json:"cluster"`
	// Era keeps processes from before a recovery of etcd apart from those after it.
	Era  string `json:"era,omitempty"`
	From string `json:"from"`
	To   string `json:"to"`
	Role Role   `json:"role,omitempty"`
	// Broker and Session name the broker at this end, or the one that a worker speaks for.
	Broker  stream.BrokerID `json:"broker"`
	Session stream.Session  `json:"session,omitempty"`
	// Refusal is set in an answer that ends the link.
	Refusal string `json:"refusal,omitempty"`
}

// ErrRefused means that the other end is not the one that was meant, or speaks another version.
var ErrRefused = errors.New("link refused")

// Dial opens a link. It closes when ctx ends only if the caller arranges that.
func Dial(ctx context.Context, as *trust.Identity, address string, self Hello) (*Conn, error) {
	dialling, cancel := context.WithTimeout(ctx, SilentLimit)
	defer cancel()
	socket, err := as.Dial(dialling, address)
	if err != nil {
		return nil, err
	}
	c := newConn(socket)
	// Servers that share a host are all good for its address.
	if name := trust.ServerName(socket); name != "" && name != self.To {
		c.Close()
		return nil, fmt.Errorf("%w: %s is %s, not %s; check the addresses in the configuration", ErrRefused, address, name, self.To)
	}
	defer context.AfterFunc(ctx, c.Close)()
	if err = c.sayHello(self); err == nil {
		err = c.hearHello()
	}
	if err == nil && c.Peer.Refusal != "" {
		err = fmt.Errorf("%w by %s: %s", ErrRefused, address, c.Peer.Refusal)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Serve calls handle for each link that is meant for self, and closes the link when that returns.
// When ctx ends it closes them all, waits for their handlers, and returns.
func Serve(ctx context.Context, ln net.Listener, as *trust.Identity, self Hello, logger *slog.Logger, handle func(*Conn)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer context.AfterFunc(ctx, func() { ln.Close() })()
	var door trust.Door
	for ctx.Err() == nil {
		socket, err := ln.Accept()
		if err != nil {
			if ctx.Err() == nil {
				logger.Warn("cannot accept a link", "error", err)
				time.Sleep(100 * time.Millisecond) // Such errors, like too many files, pass.
			}
			continue
		}
		visit := door.Enter(socket)
		handlers.Go(func() {
			defer visit.Leave()
			defer socket.Close()
			secured, peer, err := as.Accept(ctx, socket)
			if err != nil {
				if !errors.Is(err, io.EOF) && ctx.Err() == nil { // A check that the port is open is no refusal.
					as.Refused("a link's handshake", socket.RemoteAddr().String(), err)
				}
				return
			}
			c := newConn(secured)
			defer context.AfterFunc(ctx, c.Close)()
			if c.answer(as, self, peer, visit) {
				handle(c)
			}
		})
	}
}

// permit is nil if the peer may be what its hello says.
func (h Hello) permit(peer trust.Peer) error {
	if h.Role == Probe {
		return peer.Lacks(trust.Reader)
	}
	if err := peer.Lacks(trust.Member); err != nil {
		return err
	}
	if peer.Name != "" && peer.Name != h.From {
		return fmt.Errorf("the certificate is that of %s; a server speaks only in its own name", peer.Name)
	}
	return nil
}

func (c *Conn) answer(as *trust.Identity, self Hello, peer trust.Peer, visit *trust.Visit) bool {
	late := time.AfterFunc(helloLimit, c.Close)
	err := c.hearHello()
	if late.Stop(); err != nil {
		if errors.Is(err, errMalformed) {
			as.Refused("a link", c.socket.RemoteAddr().String(), err)
		}
		return false
	}
	self.To = c.Peer.From
	if err = c.Peer.permit(peer); err == nil {
		err = visit.Admit(peer)
	}
	switch {
	case err != nil:
		as.Refused("a link", c.socket.RemoteAddr().String(), err)
		self = Hello{Refusal: err.Error()} // It learns nothing of this end.
	case c.Peer.Version != version:
		self.Refusal = fmt.Sprintf("it speaks link version %d, not %d; run the same release on both", version, c.Peer.Version)
	case c.Peer.Cluster != self.Cluster:
		self.Refusal = fmt.Sprintf("it belongs to cluster %s, not %s; check the addresses in the configuration", self.Cluster, c.Peer.Cluster)
	case c.Peer.Era != self.Era:
		self.Refusal = fmt.Sprintf("it is in era %q, not %q, for etcd has been recovered; see holdfast runbook etcd-quorum-loss", self.Era, c.Peer.Era)
	case c.Peer.To != self.From:
		self.Refusal = fmt.Sprintf("it is %s, not %s; check the addresses in the configuration", self.From, c.Peer.To)
	case !slices.Contains(roles, c.Peer.Role):
		self.Refusal = fmt.Sprintf("it knows no role %.64q; run the same release on both", c.Peer.Role)
	}
	return c.sayHello(self) == nil && self.Refusal == ""
}

func (c *Conn) sayHello(self Hello) error {
	self.Version = version
	data, err := json.Marshal(self)
	if err != nil {
		return err
	}
	return c.Tell(Message{Kind: hello, Data: data})
}

func (c *Conn) hearHello() error {
	m, err := c.receive(maxHello)
	if err != nil {
		return err
	}
	if m.Kind != hello {
		return fmt.Errorf("%w: no hello", errMalformed)
	}
	return json.Unmarshal(m.Data, &c.Peer)
}
