package metrics

import (
	"strconv"
	"unicode/utf8"

	"github.com/holdfast/holdfast/failover/internal/consumers"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/serve"
)

// A scrape has so many groups, and so many of all their partitions. It takes them in the order of their
// names, so that series do not come and go with the lag.
const (
	maxGroupSeries     = 5000
	maxPartitionSeries = 5000
)

var (
	committedMetric  = serve.Gauge("holdfast_group_committed_offset", "The offset that a consumer group has committed.", "consumer_group", "topic", "partition")
	groupLagMetric   = serve.Gauge("holdfast_group_lag_records", "Records that a consumer group has yet to read.", "consumer_group", "topic", "partition")
	overallLagMetric = serve.Gauge("holdfast_group_overall_lag_records", "Records that a consumer group has yet to read, over all its partitions.", "consumer_group")
	omittedMetric    = serve.Gauge("holdfast_group_omitted", "Groups, and groups' partitions, that are left out for being too many.", "kind")
	completeMetric   = serve.Gauge("holdfast_group_lag_complete", "Whether every coordinator and leader answered, so that no group is missing.")
)

func (s scrape) consumers(lag *consumers.ConsumerLag) {
	if s.flag(completeMetric, lag != nil && len(lag.Problems) == 0); lag == nil {
		return
	}
	// A series that is there twice fails the whole scrape. A group may be on its way between two
	// coordinators, or in both clusters of a pair.
	type row struct {
		group string
		reach.PartitionName
	}
	rows, totals := make(map[row]bool), make(map[string]*int64)
	var names []string
	for _, g := range lag.Groups {
		name := labelOf(g.Group)
		total, seen := totals[name]
		if !seen {
			names, total = append(names, name), new(int64)
		}
		for _, p := range g.Partitions {
			r := row{name, p.PartitionName}
			if rows[r] {
				continue
			}
			if rows[r] = true; len(rows) <= maxPartitionSeries {
				labels := []string{name, labelOf(p.Topic), strconv.Itoa(int(p.Partition))}
				setKnown(s, committedMetric, p.Committed, labels...)
				setKnown(s, groupLagMetric, p.Records, labels...)
			}
			if total != nil && p.Records != nil {
				*total += *p.Records
			}
		}
		if totals[name] = total; g.Records == nil {
			totals[name] = nil
		}
	}
	for _, name := range names[:min(len(names), maxGroupSeries)] {
		setKnown(s, overallLagMetric, totals[name], name)
	}
	s.count(omittedMetric, max(len(names)-maxGroupSeries, 0), "groups")
	s.count(omittedMetric, max(len(rows)-maxPartitionSeries, 0), "partitions")
}

// labelOf quotes a name that is not UTF-8, which Prometheus would refuse.
func labelOf(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}
