package simulation

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	storm          = 40 * time.Second
	calm           = 60 * time.Second
	standbyTimeout = 3 * time.Second
	linkTimeout    = 2 * time.Second
	maxPartitions  = 2
	// clusterSize leaves a broker for replicas to move to.
	clusterSize = 4
)

var (
	regions = []string{"east", "west", "south"}
	norm    = decide.Norm{Replicas: 3, MinInSync: 2}
)

// world is one run.
type world struct {
	rng    *rand.Rand
	now    decide.Tick
	events events
	order  int
	log    func(...any)

	// How hostile this run is, as probabilities. Each run draws its own, and some are 0, because
	// one kind of fault at full strength hides the bugs that need another.
	loss, lateWrites, lateViews, lateMessages, slowSyncs float64
	// Only a run that is operated has topics other than sync, and a person who may act at any time.
	operated bool
	// In one that is regrouped, that person also adds and removes regions, of which a run has two or three.
	regrouped bool
	regions   []string
	policy    decide.StandbyPolicy

	etcd          *records
	etcdAwayUntil decide.Tick
	// wanCutUntil is by pair of regions, with a bit for each.
	wanCutUntil [8]decide.Tick
	watchers    []*watcher
	brokers     []*broker
	controllers []*controller
	ledgers     map[stream.Partition]*ledger
	// held has, by a batch's value, a bit for each region that has ever had it.
	held   map[int64]int
	serial int64
	// calmSerial is the last serial number before the final writes.
	calmSerial int64
	counts     counts
}

type counts struct{ faults, promotions, drops, acked, setAside, gaps, switchovers, rescues, yields, moves, added, removed int }

func newWorld(seed uint64, log func(...any)) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), log: log, etcd: &records{}, ledgers: make(map[stream.Partition]*ledger)}
	for _, p := range []*float64{&w.loss, &w.lateWrites, &w.lateViews, &w.lateMessages, &w.slowSyncs} {
		*p = []float64{0, 0.01, 0.05, 0.3}[w.rng.IntN(4)]
	}
	w.lateMessages /= 4
	w.slowSyncs /= 4
	w.operated, w.held = w.chance(0.5), make(map[int64]int)
	w.policy = decide.StandbyPolicy{Timeout: standbyTimeout, Block: w.chance(0.15)}
	w.regions, w.regrouped = regions[:2+w.rng.IntN(2)], w.operated && w.chance(0.5)
	var clusters []decide.Cluster
	for _, region := range w.regions {
		cluster := decide.Cluster{Region: region}
		for range clusterSize {
			b := &broker{w: w, id: stream.BrokerID(len(w.brokers)), region: region}
			b.wipe()
			b.watcher = watcher{view: w.view(), seen: b.observe}
			w.brokers, w.watchers = append(w.brokers, b), append(w.watchers, &b.watcher)
			cluster.Brokers = append(cluster.Brokers, b.id)
		}
		clusters = append(clusters, cluster)
	}
	// Two controllers act at once, on different views: safety may not rest on there being one.
	for range 1 + w.rng.IntN(2) {
		c := &controller{w: w, planner: decide.Controller{Clusters: clusters, Norm: norm, CoolDown: 2 * time.Second, PreferAfter: time.Second, Started: w.clock()}}
		c.planner.Block, c.planner.Place = w.policy.Block, w.place
		c.watcher = watcher{view: w.view(), seen: c.wake}
		w.controllers, w.watchers = append(w.controllers, c), append(w.watchers, &c.watcher)
	}
	w.commit(decide.Found("cluster", w.founders()...))
	w.createTopic()
	for _, b := range w.brokers {
		b.start()
	}
	return w
}

func (w *world) createTopic() {
	t := &decide.Topic{MinInSync: 2, Mirroring: w.anyMirroring(), Replicas: w.oneMore(nil)}
	t.ID[0] = byte(len(w.view().Topics()) + 1)
	t.Name = fmt.Sprint("topic-", t.ID[0])
	for i := range int32(maxPartitions) {
		w.ledgers[stream.Partition{Topic: t.ID, Index: i}] = &ledger{}
	}
	w.commit(decide.CreateTopic(w.view(), t))
}

// oneMore places another partition.
func (w *world) oneMore(old map[string][][]stream.BrokerID) map[string][][]stream.BrokerID {
	all := make(map[string][][]stream.BrokerID)
	for r, region := range w.regions {
		if old == nil || old[region] != nil {
			all[region] = append(slices.Clone(old[region]), w.anyReplicas(r))
		}
	}
	return all
}

func (w *world) stormy() bool          { return w.now < storm }
func (w *world) clock() time.Time      { return time.Unix(1e9, 0).Add(w.now) }
func (w *world) chance(p float64) bool { return w.rng.Float64() < p }
func (w *world) next() int64           { w.serial++; return w.serial }
func (w *world) anyBroker() *broker    { return w.brokers[w.rng.IntN(len(w.brokers))] }
func (w *world) anyRegion() []*broker {
	return w.brokers[clusterSize*w.rng.IntN(len(w.regions)):][:clusterSize]
}

// upTo favours short times, and now and then gives a long one.
func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.rng.Int64N(int64(limit)>>w.rng.IntN(5))) + 1
}

func (w *world) delay(late float64) time.Duration {
	if w.stormy() && w.chance(late) {
		return w.upTo(10 * time.Second)
	}
	return w.upTo(40 * time.Millisecond)
}

func (w *world) trace(what ...any) {
	if w.log != nil {
		w.log(append([]any{w.now.Round(time.Microsecond)}, what...)...)
	}
}

// violation is what a broken promise panics with.
type violation string

func (w *world) fail(format string, args ...any) {
	panic(violation(fmt.Sprintf("at %v: ", w.now) + fmt.Sprintf(format, args...)))
}

type event struct {
	at    decide.Tick
	order int
	do    func()
}

type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || (e[i].at == e[j].at && e[i].order < e[j].order)
}
func (e *events) Push(x any) { *e = append(*e, x.(*event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (w *world) at(when decide.Tick, do func()) {
	w.order++
	heap.Push(&w.events, &event{when, w.order, do})
}

func (w *world) after(d time.Duration, do func()) { w.at(w.now+d, do) }

func (w *world) runUntil(end decide.Tick) {
	for len(w.events) > 0 && w.events[0].at <= end {
		e := heap.Pop(&w.events).(*event)
		w.now = e.at
		e.do()
	}
	w.now = end
}
