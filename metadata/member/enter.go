package member

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"
)

const (
	minPause = 20 * time.Millisecond
	maxPause = 250 * time.Millisecond
	// A wait shorter than this is part of every first start, and not worth a line.
	quietWait = time.Second
	// Each reason for waiting is logged once, up to this many.
	maxReasons = 32
)

// enter starts etcd as soon as that is safe. It returns no server, and no error, if ctx ends first.
func (m *member) enter(ctx context.Context) (*server, error) {
	if m.folder.hasLog {
		return m.start(m.configuredPeers(), "")
	}
	if m.folder.Roster != nil {
		return m.found()
	}
	began, said, renewed := time.Now(), map[string]bool{}, false
	for pause := minPause; ; pause = min(pause+pause/4, maxPause) {
		p := decide(m.EtcdMember, m.folder.Ticket, m.others(), m.survey(ctx))
		var cause error
		switch {
		case ctx.Err() != nil:
			return nil, nil
		case p.found != nil:
			if err := m.folder.setRoster(p.found); err != nil {
				return nil, err
			}
			m.publish(false)
			return m.found()
		case p.replace != nil:
			// The id that the ticket may stand for is about to be removed.
			if !renewed {
				if err := m.folder.newTicket(); err != nil {
					return nil, err
				}
				m.publish(false)
				renewed = true
			}
			var s *server
			if s, cause = m.replace(ctx, p.replace); cause == nil {
				return s, nil
			}
			if err := m.checkPorts(); err != nil {
				return nil, err
			}
			p.waitFor = "a quorum of the other members to give it a new id"
		}
		reason := fmt.Sprint(p.waitFor, cause)
		if !said[reason] && len(said) < maxReasons && time.Since(began) > quietWait && ctx.Err() == nil {
			said[reason] = true
			log := m.log
			if cause != nil {
				log = log.With("cause", cause)
			}
			log.Warn("this etcd member has no data, and is waiting", "for", p.waitFor)
		}
		select {
		case <-ctx.Done():
			return nil, nil
		case <-time.After(pause):
		}
	}
}

// found starts etcd as one of the roster's members. etcd derives the ids of the cluster and its
// members from the token, so no two foundings share any.
func (m *member) found() (*server, error) {
	token := sha256.Sum256(fmt.Append(nil, m.folder.Roster)) // fmt sorts a map's keys
	return m.start(m.configuredPeers(), fmt.Sprintf("%x", token))
}

// configuredPeers lists the members in etcd's form, name=URL: all, or else those of the roster.
func (m *member) configuredPeers() []string {
	peers := []string{m.Name + "=" + m.url(m.Peer).String()}
	for _, other := range m.others() {
		if _, listed := m.folder.Roster[other.Name]; listed || m.folder.Roster == nil {
			peers = append(peers, other.Name+"="+m.url(other.Peer).String())
		}
	}
	return peers
}
