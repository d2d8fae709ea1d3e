package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	version = 1
	// maxLinks is how many links one listener has open. One more is closed at once.
	maxLinks = 4096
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
)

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
	open := make(chan struct{}, maxLinks)
	for ctx.Err() == nil {
		socket, err := ln.Accept()
		if err != nil {
			if ctx.Err() == nil {
				logger.Warn("cannot accept a link", "error", err)
				time.Sleep(100 * time.Millisecond) // Such errors, like too many files, pass.
			}
			continue
		}
		select {
		case open <- struct{}{}:
		default:
			socket.Close()
			continue
		}
		handlers.Go(func() {
			defer func() { <-open }()
			defer socket.Close()
			secured, peer, err := as.Accept(ctx, socket)
			if err != nil {
				return
			}
			c := newConn(secured)
			defer context.AfterFunc(ctx, c.Close)()
			if c.answer(self, peer) {
				handle(c)
			}
		})
	}
}

func (c *Conn) answer(self Hello, peer trust.Peer) bool {
	if c.hearHello() != nil {
		return false
	}
	self.To = c.Peer.From
	needs := trust.Member
	if c.Peer.Role == Probe {
		needs = trust.Reader
	}
	switch lack := peer.Lacks(needs); {
	case lack != nil:
		self = Hello{Refusal: lack.Error()}
	case needs == trust.Member && peer.Name != "" && peer.Name != c.Peer.From:
		self = Hello{Refusal: fmt.Sprintf("the certificate is that of %s; a server speaks only in its own name", peer.Name)}
	case c.Peer.Version != version:
		self.Refusal = fmt.Sprintf("it speaks link version %d, not %d; run the same release on both", version, c.Peer.Version)
	case c.Peer.Cluster != self.Cluster:
		self.Refusal = fmt.Sprintf("it belongs to cluster %s, not %s; check the addresses in the configuration", self.Cluster, c.Peer.Cluster)
	case c.Peer.Era != self.Era:
		self.Refusal = fmt.Sprintf("it is in era %q, not %q, for etcd has been recovered; see holdfast runbook etcd-quorum-loss", self.Era, c.Peer.Era)
	case c.Peer.To != self.From:
		self.Refusal = fmt.Sprintf("it is %s, not %s; check the addresses in the configuration", self.From, c.Peer.To)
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
