package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// JoinRequest asks for a place in a group's next generation.
type JoinRequest struct {
	Group  string
	Member Member // with no ID for a new member, and for a static one that has restarted
	// RequireMemberID makes a new dynamic member fetch its id first and then join with it, so that one
	// which retries does not join twice.
	RequireMemberID bool
	// CanSkipAssignment says that the client heeds Joined.SkipAssignment.
	CanSkipAssignment bool
	ClientID          string
	ClientHost        string
	SessionTimeout    time.Duration
	RebalanceTimeout  time.Duration // the session timeout, unless positive
	ProtocolType      string
	Protocols         []Protocol // most preferred first
}

// Joined is a member's place in a generation. With MEMBER_ID_REQUIRED it holds only the MemberID.
type Joined struct {
	MemberID     string
	Generation   int32
	ProtocolType string
	Protocol     string
	Leader       string
	Members      []Subscription // for the leader only
	// SkipAssignment tells a leader that has restarted that the generation has its assignment (KIP-814).
	SkipAssignment bool
}

// Subscription is a member's metadata for the generation's protocol.
type Subscription struct {
	Member
	Metadata []byte
}

// profile gives a new member freshID.
func (r JoinRequest) profile(freshID string) profile {
	p := profile{
		id: r.Member.ID, instanceID: r.Member.InstanceID, clientID: r.ClientID, clientHost: r.ClientHost,
		sessionTimeout: r.SessionTimeout, rebalanceTimeout: r.RebalanceTimeout, protocols: r.Protocols,
	}
	if p.id == "" {
		p.id = freshID
	}
	if p.rebalanceTimeout <= 0 {
		p.rebalanceTimeout = p.sessionTimeout
	}
	return p
}

// join answers the ticket when the member's generation is known. A new member gets freshID.
func (g *group) join(now time.Time, t ticket, r JoinRequest, freshID string) {
	p := r.profile(freshID)
	if err := g.admit(r, &p); err != nil {
		g.out.joins = append(g.out.joins, answer[Joined]{ticket: t, err: err})
		return
	}
	if r.Member.ID == "" && p.static() {
		g.joinStatic(now, t, r, p)
		return
	}
	if r.Member.ID == "" && r.RequireMemberID {
		if g.promised == nil {
			g.promised = map[string]time.Time{}
		}
		g.promised[p.id] = now.Add(p.sessionTimeout)
		g.out.joins = append(g.out.joins, answer[Joined]{t, Joined{MemberID: p.id}, kerr.MemberIDRequired})
		return
	}

	m := g.member(p.id)
	if m == nil {
		delete(g.promised, p.id)
		m = g.add(p, r.ProtocolType)
	} else if g.repeatsJoin(m, r.Protocols) {
		m.heard(now)
		g.out.joins = append(g.out.joins, answer[Joined]{ticket: t, value: g.joined(m)})
		return
	}
	g.answerJoin(m, Joined{}, kerr.RebalanceInProgress) // an earlier try, which the client gave up
	p.instanceID = m.instanceID                         // which a request may leave out
	p.assignment = m.assignment                         // which it holds until the next generation begins
	m.profile, m.joining = p, t
	g.rebalance(now)
	g.completeJoin(now)
}

func (g *group) add(p profile, protocolType string) *member {
	m := &member{profile: p}
	g.members, g.protocolType = append(g.members, m), protocolType
	return m
}

func (g *group) admit(r JoinRequest, p *profile) error {
	size, others := p.size(), len(g.promised)
	for _, m := range g.members {
		if !p.replaces(m) {
			size, others = size+m.size(), others+1
		}
	}
	var stranger error
	if _, promised := g.promised[p.id]; r.Member.ID != "" && (!promised || p.static()) {
		_, stranger = g.identify(r.Member)
	}
	switch {
	case r.SessionTimeout < minSessionTimeout || r.SessionTimeout > maxSessionTimeout:
		return kerr.InvalidSessionTimeout
	case len(r.Protocols) > maxProtocols, len(r.ProtocolType) > maxIDBytes, len(p.instanceID) > maxIDBytes,
		slices.ContainsFunc(r.Protocols, func(p Protocol) bool { return len(p.Name) > maxIDBytes }):
		return kerr.InvalidRequest
	case stranger != nil:
		return stranger
	case r.ProtocolType == "", len(g.members) > 0 && r.ProtocolType != g.protocolType, len(g.shared(p)) == 0:
		return kerr.InconsistentGroupProtocol
	case r.Member.ID == "" && others >= maxMembers, size > maxMemberBytes:
		return kerr.GroupMaxSizeReached
	}
	return nil
}

// shared lists the protocols of p that every other member supports, in p's order.
func (g *group) shared(p *profile) []string {
	var names []string
	for _, protocol := range p.protocols {
		if !slices.ContainsFunc(g.members, func(m *member) bool {
			_, supported := m.subscription(protocol.Name)
			return !supported && !p.replaces(m)
		}) {
			names = append(names, protocol.Name)
		}
	}
	return names
}

// repeatsJoin reports whether the member only missed its answer. The leader of a stable group
// means more by joining: that is how it asks to assign again, as when a topic has grown.
func (g *group) repeatsJoin(m *member, protocols []Protocol) bool {
	return m.sameProtocols(protocols) && (g.state == CompletingRebalance || g.state == Stable && m != g.members[0])
}

// completeJoin starts the next generation if nobody is left to wait for.
func (g *group) completeJoin(now time.Time) {
	late := func(m *member) bool { return g.waitsFor(m) && !g.excuses(now, m) }
	if g.state != PreparingRebalance || slices.ContainsFunc(g.members, late) {
		return
	}
	if len(g.promised) > 0 && len(g.members) > 0 && !g.overdue(now) {
		return // they are about to join, which would cost another rebalance
	}
	if len(g.members) == 0 {
		g.generation++
		g.state, g.protocol, g.assigned, g.deadline, g.emptied = Empty, "", false, time.Time{}, now
		g.store(g.snapshot())
		return
	}
	leader := slices.IndexFunc(g.members, func(m *member) bool { return m.joining != noTicket })
	if leader < 0 || slices.ContainsFunc(g.members, func(m *member) bool { return m.claim != nil }) {
		if g.overdue(now) {
			g.deadline = now.Add(g.rebalanceTimeout())
		}
		return
	}
	g.members[0], g.members[leader] = g.members[leader], g.members[0]
	g.generation++
	g.state, g.protocol, g.assigned, g.deadline = CompletingRebalance, g.vote(), false, now.Add(g.rebalanceTimeout())
	for _, m := range g.members {
		absent := m.joining == noTicket
		if m.assignment, m.synced = nil, absent; !absent {
			m.heard(now)
			g.answerJoin(m, g.joined(m), nil)
		}
	}
}

// vote picks the shared protocol that most members prefer. The leader's order breaks a tie.
func (g *group) vote() string {
	candidates := g.shared(&g.members[0].profile)
	votes := map[string]int{}
	for _, m := range g.members {
		first := slices.IndexFunc(m.protocols, func(p Protocol) bool { return slices.Contains(candidates, p.Name) })
		votes[m.protocols[first].Name]++
	}
	return slices.MaxFunc(candidates, func(a, b string) int { return votes[a] - votes[b] })
}

func (g *group) joined(m *member) Joined {
	leader := g.members[0]
	j := Joined{MemberID: m.id, Generation: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol, Leader: leader.id}
	if m == leader {
		for _, each := range g.members {
			metadata, _ := each.subscription(g.protocol)
			j.Members = append(j.Members, Subscription{Member{each.id, each.instanceID}, metadata})
		}
	}
	return j
}

// answerJoin answers the member's parked JoinGroup, if it has one.
func (g *group) answerJoin(m *member, j Joined, err error) {
	if m.joining != noTicket {
		g.out.joins = append(g.out.joins, answer[Joined]{m.joining, j, err})
		m.joining = noTicket
	}
}
