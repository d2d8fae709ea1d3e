package doctor

import (
	"fmt"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
)

const (
	// fullDisk has no room for a journal and a segment.
	fullDisk = 256 << 20
	// etcdRoom holds etcd's file at its quota, its log, and the copy that defragmenting makes.
	etcdRoom = 5 << 30

	skewWarning = time.Second
	// pairSkew would have a live worker's pulse taken for a dead one's.
	pairSkew = 5 * time.Second

	// A broker gives a quarter of its files to segments, and needs one for each client.
	brokerFiles = 16_000
	serverFiles = 1_000
)

// judgeHosts measures for itself where a server is down and its host is this machine.
func (e *exam) judgeHosts() {
	for _, v := range e.visits {
		report, note := v.own(e.topology.Group), ""
		if report != nil {
			e.judgeClock(v)
		} else if v.down() && e.hosts.here(v.host()) {
			report, note = new(vitals.Take(e.topology.Group, v.Name, v.DataDir, e.identityOf(v.Name))), " (measured here, since it is down)"
			if report.Keys != nil {
				report.Keys.OwnExposed = false // Its file has been judged.
			}
		} else {
			continue
		}
		e.judgeDisk(v, report.Disk, note)
		e.judgeOpenFiles(v, report.MaxOpenFiles, note)
		e.judgeKeys(v, report.Keys)
	}
}

// identityOf is what a server would have on this machine.
func (e *exam) identityOf(name string) *trust.Identity {
	if e.topology.Security == nil {
		return nil
	}
	config := e.topology.Identity().Config
	config.Certificate = trust.Folder(e.topology.Security.Certificates).Certificate(name)
	return trust.New(config)
}

func (e *exam) judgeDisk(v *visit, d *vitals.Disk, note string) {
	if d == nil {
		return
	}
	const remedy = "free some space, or give it a larger disk"
	keep := int64(e.topology.Policy.Storage.KeepFreePercent)
	space := fmt.Sprintf("%.1f GB of %.1f GB is free%s", float64(d.FreeBytes)/1e9, float64(d.TotalBytes)/1e9, note)
	switch {
	case d.Error != "":
		e.add(Warning, Disk, v.Name, "check its data_dir, and who may enter it", "the space is unknown%s: %.200q", note, d.Error)
	case d.TotalBytes == 0:
		e.ok(Disk, v.Name, "its file system has no fixed size%s", note)
	case d.FreeBytes < fullDisk:
		e.add(Failure, Disk, v.Name, remedy, "%s: writes are about to stop", space)
	case v.Role == "etcd" && d.FreeBytes < etcdRoom:
		e.add(Warning, Disk, v.Name, remedy, "%s, and etcd may need %d GiB to grow and to defragment", space, etcdRoom>>30)
	case v.Role == "broker" && d.FreeBytes < d.TotalBytes/100*keep:
		e.add(Warning, Disk, v.Name, remedy, "%s: under %d%%, retention does not wait for a standby that is out of sync", space, keep)
	default:
		e.ok(Disk, v.Name, "%s", space)
	}
}

// judgeClock counts only the skew that the round trip cannot explain.
func (e *exam) judgeClock(v *visit) {
	skew, way := v.vitals.Now.Sub(v.answered), "ahead of"
	if behind := v.asked.Sub(v.vitals.Now); behind > skew {
		skew, way = behind, "behind"
	}
	if skew < skewWarning {
		e.ok(Clock, v.Name, "within %v of this machine's", (max(skew, 0)+v.answered.Sub(v.asked)).Truncate(time.Millisecond)+time.Millisecond)
		return
	}
	level := Warning
	if e.topology.Paired() && skew >= pairSkew {
		level = Failure
	}
	e.add(level, Clock, v.Name, "run NTP on every host, this one included", "at least %v %s this machine's", skew.Truncate(100*time.Millisecond), way)
}

func (e *exam) judgeOpenFiles(v *visit, limit uint64, note string) {
	needed := uint64(serverFiles)
	if v.Role == "broker" {
		needed = brokerFiles
	} else if v.Role == "mirror" && !e.topology.Paired() {
		// It has two links for each pair of an active broker and one of its own cluster's.
		var own, other uint64
		for _, r := range e.topology.Clusters() {
			if r.Name == v.Region {
				own = uint64(len(r.Brokers))
			} else {
				other = max(other, uint64(len(r.Brokers)))
			}
		}
		needed = max(needed, 2*own*other+serverFiles/2)
	}
	const remedy = "raise the hard limit, as with LimitNOFILE=65536 in its unit, and restart it"
	switch {
	case limit == 0:
		e.add(Warning, OpenFiles, v.Name, remedy, "its limit is unknown%s", note)
	case limit < needed:
		e.add(Warning, OpenFiles, v.Name, remedy, "it may open %d files%s, and should have %d", limit, note, needed)
	default:
		e.ok(OpenFiles, v.Name, "it may open %d files%s", limit, note)
	}
}

func (e *exam) judgeKeys(v *visit, keys *vitals.Keys) {
	if keys == nil {
		return
	}
	if keys.OwnExposed {
		e.add(Failure, Certificates, v.Name, exposedRemedy, "its key is open to every user of %s", v.host())
	}
	if len(keys.Strays) > 0 {
		e.add(Warning, Certificates, v.host(), "keep them on a machine that runs no server: whoever breaks into this one could be anyone",
			"a server's folder of certificates also has %.200q", strings.Join(keys.Strays, " "))
	}
}
