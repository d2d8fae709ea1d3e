package drill

import (
	"fmt"
	"strings"
	"time"
)

// Placement says where etcd's leader and the elected controller are when a zone fails.
type Placement string

// The placements. Random is one of the other two, with equal odds.
const (
	InZone    Placement = "in-zone"
	Elsewhere Placement = "elsewhere"
	Random    Placement = "random"
)

const (
	// maxStandbyLag keeps the stopped worker from being replaced, or the standby from being dropped.
	maxStandbyLag = time.Second
	// maxRTT keeps an acknowledgement well within the clients' timeouts.
	maxRTT = 300 * time.Millisecond
	// maxDuration bounds the history, which is held in memory.
	maxDuration = 2 * time.Hour
	// Less history than minHistoryMB could be copied again unnoticed. Six brokers each keep all of it.
	minHistoryMB, maxHistoryMB = 20, 10_000
)

// Config describes one run of a drill.
type Config struct {
	Name string
	// Executable is the holdfast binary.
	Executable string
	// Dir is where the drill makes its folder. Empty means the system's place for temporary files.
	Dir string
	// Seed fixes every choice that the drill makes. It cannot fix how the processes are scheduled.
	Seed uint64
	// RTT is the round trip between any two sites.
	RTT time.Duration
	// Duration is how long a drill that has rounds goes on beginning rounds of faults.
	Duration time.Duration
	Leaders  Placement
	// StandbyLag is how long before the failure one of the standby's mirror workers stops. On loopback
	// the standby is otherwise never behind, and an ack that did not wait for it would go unnoticed.
	// Zero leaves the workers alone.
	StandbyLag time.Duration
	// HistoryMB is how many megabytes failback or cold-storage writes before the zone fails.
	HistoryMB int
	// SeaweedFS is the executable that serves the object stores of cold-storage. Without it they are folders.
	SeaweedFS string
	// ClientDefaults leaves franz-go's MetadataMinAge and retry backoff alone, in place of 250 ms.
	ClientDefaults bool
	// Secure gives the deployment TLS, logins and ACLs.
	Secure bool
	// Gateway takes the clients through two gateways at the witness site.
	Gateway bool
	// MaxRTO fails a drill that recovers more slowly. Zero sets no limit.
	MaxRTO time.Duration
	// Scratch, if set, takes a harmless drill to the clusters that it was planned for.
	Scratch *Scratch
	// OnStep, if set, is told each step as it happens, one at a time.
	OnStep func(Step)
}

// Validate says what is wrong with the configuration, if anything.
func (c Config) Validate() error {
	switch p, known := find(c.Name); {
	case !known:
		var names []string
		for _, p := range plans {
			names = append(names, p.Name)
		}
		return fmt.Errorf("there is no drill named %q; choose from: %s", c.Name, strings.Join(names, ", "))
	case c.Scratch != nil && !p.Harmless:
		return fmt.Errorf("%s runs only on a deployment of its own", c.Name)
	case p.Paired && c.RTT != 0:
		return fmt.Errorf("%s has no proxy between its clusters to delay them; leave out --rtt", c.Name)
	case p.Paired && c.Secure:
		return fmt.Errorf("%s is for Apache Kafka's clusters, whose security is their own; leave out --secure", c.Name)
	case p.Paired && c.Gateway:
		return fmt.Errorf("%s is for Apache Kafka's clusters, which have no gateway; leave out --gateway", c.Name)
	case c.Leaders != InZone && c.Leaders != Elsewhere && c.Leaders != Random:
		return fmt.Errorf("leaders cannot be %q; choose %s, %s or %s", c.Leaders, InZone, Elsewhere, Random)
	case c.StandbyLag < 0 || c.StandbyLag > maxStandbyLag:
		return fmt.Errorf("a standby lag of %v is out of range; choose from 0 to %v", c.StandbyLag, maxStandbyLag)
	case c.RTT < 0 || c.RTT > maxRTT:
		return fmt.Errorf("a round trip of %v is out of range; choose from 0 to %v", c.RTT, maxRTT)
	case c.Duration < time.Second || c.Duration > maxDuration:
		return fmt.Errorf("a duration of %v is out of range; choose from 1s to %v", c.Duration, maxDuration)
	case c.HistoryMB < minHistoryMB || c.HistoryMB > maxHistoryMB:
		return fmt.Errorf("a history of %d MB is out of range; choose from %d to %d", c.HistoryMB, minHistoryMB, maxHistoryMB)
	case c.MaxRTO < 0:
		return fmt.Errorf("an RTO limit of %v is negative; choose a positive one, or 0 for none", c.MaxRTO)
	}
	return nil
}
