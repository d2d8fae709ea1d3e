package trust

import (
	"container/list"
	"fmt"
	"net"
	"sync"
)

// The most connections of each kind that one [Door] has open. Each kind has room of its own, so no
// number of strangers or users keeps a member out.
const (
	// MaxStrangers counts those that have not shown a role yet. One more closes the oldest.
	MaxStrangers = 1024
	// MaxUsers counts readers' and operators', and MaxMembers servers'. One more is refused.
	MaxUsers   = 256
	MaxMembers = 4096
)

// Door counts one listener's connections. Its zero value is ready, and it is safe for concurrent use.
type Door struct {
	mu             sync.Mutex
	strangers      list.List
	users, members int
}

// Visit is one connection's place at a door.
type Visit struct {
	door *Door
	// waiting is set until it is admitted, and count from then on.
	waiting *list.Element
	count   *int
}

// Enter takes a connection that has just been accepted.
func (d *Door) Enter(conn net.Conn) *Visit {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.strangers.Len() >= MaxStrangers {
		Cut(d.strangers.Remove(d.strangers.Front()).(net.Conn))
	}
	return &Visit{door: d, waiting: d.strangers.PushBack(conn)}
}

// Admit counts the connection by its peer's role, the first time that it has one.
func (v *Visit) Admit(p Peer) error {
	d := v.door
	d.mu.Lock()
	defer d.mu.Unlock()
	if v.waiting == nil || p.Role == Nobody {
		return nil
	}
	count, limit, whose := &d.users, MaxUsers, "users"
	if p.Role == Member {
		count, limit, whose = &d.members, MaxMembers, "servers"
	}
	if *count >= limit {
		return fmt.Errorf("this address has %d connections of %s open; try again shortly", limit, whose)
	}
	*count++
	d.strangers.Remove(v.waiting)
	v.waiting, v.count = nil, count
	return nil
}

// Leave is for a connection that has closed.
func (v *Visit) Leave() {
	v.door.mu.Lock()
	defer v.door.mu.Unlock()
	if v.waiting != nil {
		v.door.strangers.Remove(v.waiting)
	} else if v.count != nil {
		*v.count--
	}
	v.waiting, v.count = nil, nil
}
