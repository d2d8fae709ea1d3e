// Package drill holds the drills: short scripts, the steps that they share, and the run that gives a
// script a deployment and clients, and judges what those clients saw.
package drill

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/regions"
)

// Option is a setting that only some drills take. Its value is the name of its flag.
type Option string

// The options.
const (
	OptionLeaders    Option = "leaders"
	OptionStandbyLag Option = "standby-lag"
	OptionDuration   Option = "duration"
	OptionHistory    Option = "history-mb"
	OptionSeaweedFS  Option = "seaweedfs"
)

// Info describes a drill.
type Info struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// DefaultRTT is the round trip between sites, in milliseconds, unless the user chooses another.
	DefaultRTT int64    `json:"default_rtt_ms"`
	Options    []Option `json:"options,omitempty"`
	// DefaultDuration, in milliseconds, is set for the drills that take OptionDuration.
	DefaultDuration int64 `json:"default_duration_ms,omitempty"`
	// Paired drills are for clusters that are Apache Kafka. A Harmless one may also run on the user's own.
	Paired   bool `json:"paired,omitempty"`
	Harmless bool `json:"harmless,omitempty"`
}

// plan is a script and the deployment that it needs.
type plan struct {
	Info
	script    func(*run)
	policy    regions.Policy
	wan       bool
	stretched bool
	// regions is how many clusters there are at first, if not two.
	regions int
	// stores gives the regions object stores that the script can stop.
	stores bool
	// rate is the records a second of the usual clients, if not steadyRate.
	rate int
	// bare scripts start their own clients, and leave their faults unmended.
	bare bool
	// strands requires that some of the clients' records be salvaged. Outside a pair it makes their topic async.
	strands bool
}

const (
	wanRTT = 30
	// shortWait is how long acks wait for a standby in the drills that wait for its drop.
	shortWait = 5 * time.Second
	// hastyWait ends before a broker that is cut off hangs up on its clients, which takes 4 to 6 s.
	hastyWait = 2 * time.Second
	// starvedWait is short enough for a partition that is passed over to outwait it.
	starvedWait = 3 * time.Second
	// Brokers reread their logs this often in the drills that damage them. At slowScrub, a reader or a
	// peer nearly always gets to the damage first.
	quickScrub, slowScrub = 2 * time.Second, 15 * time.Second
)

var (
	impatient = regions.Policy{Standby: regions.StandbyPolicy{Timeout: shortWait}}
	hasty     = regions.Policy{Standby: regions.StandbyPolicy{Timeout: hastyWait}}
	scrubbing = regions.Policy{Storage: regions.StoragePolicy{ScrubEvery: slowScrub}}
	restless  = regions.Policy{Standby: impatient.Standby, Storage: regions.StoragePolicy{ScrubEvery: quickScrub}, Failover: regions.FailoverPolicy{CoolDown: shortWait}}
)

var plans = []plan{
	{script: zoneLoss, bare: true, Info: Info{
		Name: "zone-loss", Options: []Option{OptionLeaders, OptionStandbyLag},
		Description: "Kill every process in the active zone, and delete its disks",
	}},
	{script: zoneFreeze, Info: Info{
		Name: "zone-freeze", Options: []Option{OptionLeaders},
		Description: "Suspend the active zone, and wake it after the promotion",
	}},
	{script: zoneIsolation, wan: true, policy: hasty, Info: Info{
		Name: "zone-isolation", DefaultRTT: wanRTT, Options: []Option{OptionLeaders},
		Description: "Cut the active zone off from the other sites, but not from its clients",
	}},
	{script: standbyLoss, policy: impatient, Info: Info{
		Name:        "standby-loss",
		Description: "Kill every process in the standby's zone, and delete its disks",
	}},
	{script: standbyThenActive, policy: impatient, Info: Info{
		Name:        "standby-then-active",
		Description: "Lose the standby, acknowledge alone, and then lose the active",
	}},
	{script: standbyBlock, policy: blocking, Info: Info{
		Name:        "standby-block",
		Description: "With on_standby_loss: block, lose the standby and then the active",
	}},
	{script: wanCut, wan: true, policy: impatient, Info: Info{
		Name: "wan-cut", DefaultRTT: wanRTT,
		Description: "Silently drop all traffic between the two regions",
	}},
	{script: wanFlap, wan: true, Info: Info{
		Name: "wan-flap", DefaultRTT: wanRTT,
		Description: "Break and mend the link between the two regions, again and again",
	}},
	{script: etcdOutage, Info: Info{
		Name:        "etcd-outage",
		Description: "Take etcd's quorum away, and restart a broker meanwhile",
	}},
	{script: lastSite, Info: Info{
		Name: "last-site", Options: []Option{OptionLeaders},
		Description: "Destroy the active zone and the witness, and follow the runbook",
	}},
	{script: controllerCrash, Info: Info{
		Name:        "controller-crash",
		Description: "Crash the elected controller at each step of a promotion",
	}},
	{script: brokerLoss, Info: Info{
		Name:        "broker-loss",
		Description: "Kill a broker of each region, with its disk and without",
	}},
	{script: rollingRestart, Info: Info{
		Name:        "rolling-restart",
		Description: "Stop and start every process in turn",
	}},
	{script: diskFull, Info: Info{
		Name:        "disk-full",
		Description: "Fill one broker's disk, then all of the active's, and then fail an fsync",
	}},
	{script: corruption, policy: scrubbing, Info: Info{
		Name:        "corruption",
		Description: "Flip bytes in the logs of running brokers, and tear the tail of a killed one's",
	}},
	{script: powerLoss, Info: Info{
		Name:        "power-loss",
		Description: "Kill every process at once, three times",
	}},
	{script: stretchedZoneLoss, stretched: true, Info: Info{
		Name:        "stretched-zone-loss",
		Description: "Destroy each zone in turn of an active cluster that spans three",
	}},
	{script: switchover, wan: true, Info: Info{
		Name: "switchover", DefaultRTT: wanRTT,
		Description: "Switch over ten times, there and back, with sync and async topics under load",
	}},
	{script: forcedFailover, policy: hasty, Info: Info{
		Name:        "forced-failover",
		Description: "Lose the active while the standby is out of sync, and force the promotion",
	}},
	{script: failback, wan: true, Info: Info{
		Name: "failback", DefaultRTT: wanRTT, Options: []Option{OptionHistory},
		Description: "Bring the old active back with its disks, and count what it copies",
	}},
	{script: starvedLink, wan: true, policy: regions.Policy{Standby: regions.StandbyPolicy{Timeout: starvedWait}}, Info: Info{
		Name: "starved-link", DefaultRTT: wanRTT,
		Description: "Offer the link between the regions twice what it carries, in two priorities",
	}},
	{script: asyncSalvage, wan: true, policy: salvaging, strands: true, Info: Info{
		Name: "async-salvage", DefaultRTT: wanRTT,
		Description: "Cut the WAN under an async topic, kill the active zone, and bring it back",
	}},
	{script: coldStorage, stores: true, policy: offloading, rate: steadyRate / 10, Info: Info{
		Name: "cold-storage", DefaultDuration: 5_000, Options: []Option{OptionHistory, OptionDuration, OptionSeaweedFS},
		Description: "Read a tiered topic back through the loss of its store, of a disk and of the active zone",
	}},
	{script: elastic, rate: steadyRate / 5, Info: Info{
		Name: "elastic", Options: []Option{OptionHistory},
		Description: "Grow both clusters from three brokers to five and back, and count what moves",
	}},
	{script: twoZoneLosses, regions: 3, wan: true, Info: Info{
		Name: "two-zone-losses", DefaultRTT: wanRTT, Options: []Option{OptionLeaders, OptionHistory},
		Description: "Of three regions, destroy the active one, and then its successor",
	}},
	{script: standbyReplace, Info: Info{
		Name: "standby-replace", Options: []Option{OptionHistory},
		Description: "Add a standby to a running group, remove the old one, and destroy the active zone",
	}},
	{script: random, wan: true, policy: restless, Info: Info{
		Name: "random", DefaultRTT: wanRTT, DefaultDuration: 60_000, Options: []Option{OptionDuration},
		Description: "Overlap faults of every kind, chosen by the seed",
	}},
	{script: transactions, wan: true, policy: banking, rate: steadyRate / 5, Info: Info{
		Name: "transactions", DefaultRTT: wanRTT, DefaultDuration: 20_000, Options: []Option{OptionDuration},
		Description: "Run a bank's transfers as transactions, with aborts, under the faults of random",
	}},
	{script: pairWorkers, Info: Info{
		Name: "pair-workers", Paired: true, DefaultDuration: 15_000, Options: []Option{OptionDuration},
		Description: "Kill and suspend the workers between two Kafka clusters, under transactions",
	}},
	{script: pairSwitchover, Info: Info{
		Name: "pair-switchover", Paired: true, Harmless: true,
		Description: "Switch two Kafka clusters over and back; with --config, a scratch topic of your own pair",
	}},
	{script: pairFailover, strands: true, Info: Info{
		Name: "pair-failover", Paired: true,
		Description: "Kill the active Kafka cluster, fail over, salvage its tail when it returns, and fail back",
	}},
}

// List describes every drill.
func List() []Info {
	list := make([]Info, len(plans))
	for i, p := range plans {
		list[i] = p.Info
	}
	return list
}

func find(name string) (plan, bool) {
	i := slices.IndexFunc(plans, func(p plan) bool { return p.Name == name })
	if i < 0 {
		return plan{}, false
	}
	return plans[i], true
}
