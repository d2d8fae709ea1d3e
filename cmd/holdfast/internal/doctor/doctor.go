// Package doctor examines a deployment from wherever it is run, and changes nothing. It needs no server
// to be up, and no more than a reader's certificate.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// Level is how bad a finding is.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Warning is for what works today, or cannot be known.
	Warning Level = "warning"
	// Failure is for what does not work, or would not in the disaster that the group is for.
	Failure Level = "failure"
)

// Check is a kind of finding.
type Check string

// The checks.
const (
	File         Check = "file"
	Security     Check = "security"
	Sites        Check = "sites"
	Certificates Check = "certificates"
	Reach        Check = "reach"
	Disk         Check = "disk"
	Store        Check = "store"
	Clock        Check = "clock"
	OpenFiles    Check = "open_files"
)

// Checks are in the order of a report.
var Checks = []Check{File, Security, Sites, Certificates, Reach, Disk, Store, Clock, OpenFiles}

// Finding is what one check says of one server, site, file or setting.
type Finding struct {
	Level   Level  `json:"level"`
	Check   Check  `json:"check"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	// Remedy is empty only for OK.
	Remedy string `json:"remedy,omitempty"`
}

// Report has every finding.
type Report struct {
	Failures int       `json:"failures"`
	Warnings int       `json:"warnings"`
	Findings []Finding `json:"findings"`
}

// Config says what to examine.
type Config struct {
	// File is the configuration's path.
	File string
	// Certificate is the caller's, or empty for the admin's.
	Certificate string
	// Timeout is how long anything has to answer. All are asked at once.
	Timeout time.Duration
	// Probe says why an Apache Kafka cluster cannot be used.
	Probe func(context.Context, kafka.Endpoint) error
}

// exam is one run. What the others answered is all gathered before any of it is judged.
type exam struct {
	Config
	topology *regions.Topology
	// unknown is set if the servers would not answer this caller.
	unknown     bool
	authorities authorities

	hosts  hosts
	visits []*visit
	etcd   externalEtcd
	kafkas []kafkaCluster
	stores []storeVisit

	report Report
}

// Examine has a report even for a file that is not valid, which is its only error.
func Examine(ctx context.Context, c Config) (Report, error) {
	e := &exam{Config: c}
	var err error
	if e.topology, err = regions.Load(c.File); err != nil {
		e.add(Failure, File, c.File, "correct it; nothing else was checked", "%v", err)
		return e.report, err
	}
	e.ok(File, c.File, "the group %s, with %d servers at %d sites", e.topology.Group, len(e.topology.Servers()), len(e.topology.Regions))
	e.identify()
	e.gather(ctx)

	e.judgeSettings()
	e.judgeSites()
	e.judgeFiles()
	for _, v := range e.visits {
		e.judgeServer(v)
	}
	e.judgeExternalEtcd()
	e.judgeKafkas()
	e.judgeStores()
	e.judgeHosts()
	slices.SortStableFunc(e.report.Findings, func(a, b Finding) int { return slices.Index(Checks, a.Check) - slices.Index(Checks, b.Check) })
	return e.report, nil
}

// identify goes on without a certificate, since much can be told without one.
func (e *exam) identify() {
	security := e.topology.Security
	if security == nil {
		return
	}
	e.authorities = readAuthorities(e.topology.Identity())
	path := cmp.Or(e.Certificate, e.topology.Identity().Certificate)
	const remedy = "name a reader's, an operator's or a server's certificate with --cert; until then, running servers' disks, clocks and limits are not checked"
	as, err := e.topology.As(path)
	if err != nil {
		e.unknown = true
		config := e.topology.Identity().Config
		config.Certificate = path
		_, cause := trust.New(config).Self()
		e.add(Failure, Certificates, "yours", remedy, "%v", cmp.Or(cause, err))
		return
	}
	self, _ := as.Identity().Self() // As has asked the same.
	if e.topology, e.unknown = as, self.Role < trust.Reader; e.unknown {
		e.add(Failure, Certificates, "yours", remedy, "%s is for %s", path, self)
		return
	}
	if chain, err := auth.ReadCertificates(path); err == nil && expiresSoon(chain[0]) {
		e.add(Warning, Certificates, "yours", issueRemedy, "%s expires on %s", path, moment(chain[0].NotAfter))
		return
	}
	e.ok(Certificates, "yours", "%s is for %s", path, self)
}

func (e *exam) gather(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	var asking sync.WaitGroup
	asking.Go(func() { e.hosts = resolve(ctx, hostsOf(e.topology)) })
	asking.Go(func() { e.etcd = e.askExternalEtcd(ctx) })
	asking.Go(func() { e.kafkas = e.askKafkas(ctx) })
	asking.Go(func() { e.stores = e.askStores(ctx) })
	for _, server := range e.topology.Servers() {
		v := &visit{Server: server}
		e.visits = append(e.visits, v)
		asking.Go(func() { e.pay(ctx, v) })
	}
	asking.Wait()
	maps.Copy(e.hosts, e.etcd.hosts)
}

// add leaves out what has been said already, as of a host that has several servers.
func (e *exam) add(level Level, check Check, subject, remedy, format string, args ...any) {
	f := Finding{Level: level, Check: check, Subject: subject, Detail: fmt.Sprintf(format, args...), Remedy: remedy}
	if slices.Contains(e.report.Findings, f) {
		return
	}
	switch e.report.Findings = append(e.report.Findings, f); level {
	case Failure:
		e.report.Failures++
	case Warning:
		e.report.Warnings++
	}
}

func (e *exam) ok(check Check, subject, format string, args ...any) {
	e.add(OK, check, subject, "", format, args...)
}
