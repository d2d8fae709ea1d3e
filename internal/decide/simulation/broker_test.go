package simulation

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// broker is a disk, and the process that runs on it, if any.
type broker struct {
	watcher
	w      *world
	id     stream.BrokerID
	region string

	disk    stream.DiskID
	logs    map[stream.Partition]*diskLog
	damaged []stream.Partition
	// lossUntold is set from a loss of data until etcd knows of it.
	lossUntold bool

	// run is 0 while no process runs, and session until it has registered.
	run      int64
	session  stream.Session
	replicas []*replica

	isolatedUntil, slanderedUntil decide.Tick
}

func (b *broker) self() decide.Member { return decide.Member{Broker: b.id, Session: b.session} }

func (b *broker) log(p stream.Partition) *diskLog {
	if b.logs[p] == nil {
		b.logs[p] = &diskLog{}
	}
	return b.logs[p]
}

// after runs do later, unless this process has died by then.
func (b *broker) after(d time.Duration, do func()) {
	run := b.run
	b.w.after(d, func() {
		if b.run == run {
			do()
		}
	})
}

func (b *broker) start() {
	if b.run != 0 {
		return
	}
	b.run = b.w.next()
	// A start needs a quorum's view, and the broker does nothing until its registration has landed.
	b.after(max(b.w.etcdAwayUntil, b.w.now)-b.w.now+b.w.delay(0), func() {
		b.empty()
		write, registered := decide.Register(b.w.view(), b.id, b.disk, b.damaged)
		b.lossUntold, b.damaged = false, nil
		b.w.commit(write)
		b.session, b.view = registered.Session, b.w.view()
		b.observe()
		b.w.linksChanged()
	})
}

// crash loses any part of what was not synced.
func (b *broker) crash() {
	if b.run == 0 {
		return
	}
	for _, r := range b.replicas {
		r.resign()
		synced := len(r.log.below(r.log.durable))
		r.log.cut(r.log.batches[:synced+b.w.rng.IntN(len(r.log.batches)-synced+1)].end())
		r.log.durable = r.log.end()
	}
	b.run, b.session, b.replicas = 0, 0, nil
	b.w.after(b.w.delay(0), b.w.linksChanged)
}

func (b *broker) wipe() {
	b.crash()
	b.disk, b.logs, b.damaged, b.lossUntold = stream.DiskID(b.w.next()), make(map[stream.Partition]*diskLog), nil, true
}

func (b *broker) damage(p stream.Partition) {
	b.crash()
	b.log(p).cut(b.log(p).batches[:len(b.log(p).batches)/2].end())
	b.damaged, b.lossUntold = append(b.damaged, p), true
}

func (b *broker) replica(p stream.Partition) *replica {
	for _, r := range b.replicas {
		if r.copy.ID == p {
			return r
		}
	}
	return nil
}

func (b *broker) observe() {
	if b.session == 0 {
		return
	}
	if b.view.Outdated(b.region, b.id) {
		b.crash()
		b.start()
		return
	}
	for c := range b.view.Copies(b.region) {
		if !slices.Contains(c.Replicas, b.id) {
			b.discard(c)
			continue
		}
		r := b.replica(c.ID)
		if r == nil {
			r = &replica{b: b, w: b.w, log: b.log(c.ID)}
			b.replicas = append(b.replicas, r)
		}
		r.observe(c)
	}
}

// replica does with package decide what the broker's own replica does, without the goroutines.
type replica struct {
	w    *world
	b    *broker
	log  *diskLog
	copy decide.Copy
	seat decide.Seat

	leader  *decide.Leader
	active  bool
	feeds   []*feed
	visible stream.Offset
	ticking bool

	intake  *wire
	taken   decide.Offer
	syncing bool
}

func (r *replica) epoch() stream.Epoch { return r.copy.Epoch(r.seat.Term) }

func (r *replica) observe(c decide.Copy) {
	v := r.b.view
	if v.Seat(c) != r.seat {
		r.resign()
	}
	r.copy, r.seat = c, v.Seat(c)
	switch {
	case r.leader != nil:
		r.leader.Observe(v, c, r.w.now)
		r.feedFollowers()
		r.feedStandbys()
	case c.Leader == r.b.self():
		r.leader = decide.NewLeader(v, c, r.log.describe(), r.w.policy, r.w.now)
		r.active, r.visible = c.Region == v.Reign().Active, 0
		r.w.trace("broker", r.b.id, "leads", c.Topic.Name, r.seat, "from", r.log.end())
		if r.active {
			r.w.began(r)
		}
		r.feedFollowers()
		r.feedStandbys()
		r.open()
	}
	r.step()
}

func (r *replica) feedFollowers() {
	for _, id := range r.leader.Followers() {
		if !slices.ContainsFunc(r.feeds, func(f *feed) bool { return f.standby == "" && f.follower == id }) {
			r.feeds = append(r.feeds, &feed{r: r, follower: id})
		}
	}
}

func (r *replica) feedStandbys() {
	standbys := r.leader.Standbys()
	r.feeds = slices.DeleteFunc(r.feeds, func(f *feed) bool {
		removed := f.standby != "" && !slices.Contains(standbys, f.standby)
		if removed {
			f.wire = nil
		}
		return removed
	})
	for _, region := range standbys {
		if !slices.ContainsFunc(r.feeds, func(f *feed) bool { return f.standby == region }) {
			r.feeds = append(r.feeds, &feed{r: r, standby: region})
		}
	}
}

func (r *replica) open() {
	for r.leader.Opening() {
		switch owed := decide.Open(r.b.view, r.copy, r.log.describe()); {
		case owed.Cut.SetAside:
			r.cut(owed.Cut)
		case owed.GapTo != 0:
			r.w.trace("broker", r.b.id, "skips", r.copy.Topic.Name, "from", r.log.end(), "to", owed.GapTo)
			r.w.skipped(r)
			if r.log.end() < owed.GapTo-1 {
				r.append(record{base: r.log.end(), end: owed.GapTo - 1, epoch: r.epoch(), value: gapGoesOn})
			}
			r.append(record{base: r.log.end(), end: owed.GapTo, epoch: r.epoch(), value: gapEnds})
		default:
			r.leader.Opened(r.log.describe(), r.w.now)
		}
	}
}

func (r *replica) cut(cut decide.Cut) {
	r.w.trace("broker", r.b.id, "cuts", r.copy.Topic.Name, "from", r.log.end(), "to", cut)
	if r.w.checkCut(r, cut); cut.SetAside {
		r.w.counts.setAside++
	}
	for _, f := range r.feeds {
		f.close()
	}
	if r.log.cut(cut.To); r.leader != nil {
		r.leader.Rewind(r.log.durable, r.log.end(), r.w.now)
	}
	r.w.checkCopies()
}

func (r *replica) resign() {
	for _, f := range r.feeds {
		f.wire = nil
	}
	r.endIntake()
	r.leader, r.feeds, r.taken = nil, nil, decide.Offer{}
}

func (r *replica) append(records ...record) {
	if last := len(r.log.batches) - 1; last >= 0 && records[0].epoch < r.log.batches[last].epoch {
		r.w.fail("broker %d appends epoch %d after %d", r.b.id, records[0].epoch, r.log.batches[last].epoch)
	}
	r.log.batches = append(r.log.batches, records...)
	for _, added := range records {
		r.w.held[added.value] |= bit(r.b.region)
	}
	if r.leader != nil {
		r.leader.Appended(r.log.end(), r.w.now)
	}
	r.step()
}

func (r *replica) step() {
	if end, cuts := r.log.end(), r.log.cuts; r.log.durable < end && !r.syncing {
		r.syncing = true
		r.b.after(r.w.delay(r.w.slowSyncs), func() {
			if r.syncing = false; cuts == r.log.cuts {
				r.log.durable = end
			}
			if r.leader != nil {
				r.leader.Synced(r.log.durable, r.w.now)
			}
			r.step()
		})
	}
	r.acknowledge()
	if r.leader == nil {
		return
	}
	for _, f := range r.feeds {
		f.step()
	}
	if r.active && r.leader.Visible() > r.visible {
		r.visible = r.leader.Visible()
		r.w.shown(r)
	}
	if !r.ticking && !r.leader.Quiet() {
		r.ticking = true
		r.b.after(r.w.upTo(time.Second), r.tick)
	}
}

func (r *replica) tick() {
	if r.ticking = false; r.leader == nil {
		return
	}
	if write, ok := r.leader.Propose(r.w.now); ok {
		r.w.submit(&r.b.watcher, write)
	}
	r.step()
}
