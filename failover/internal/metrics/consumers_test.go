package metrics

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/failover/internal/consumers"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/serve"
)

func TestGroupsMetricsAreBoundedWhateverTheirNames(t *testing.T) {
	group := func(name, topic string) consumers.GroupLag {
		return consumers.GroupLag{Group: name, Records: new(int64(2)), Partitions: []consumers.PartitionLag{{PartitionName: reach.PartitionName{Topic: topic}, Records: new(int64(2))}}}
	}
	lag := consumers.ConsumerLag{Groups: []consumers.GroupLag{group("a", "orders"), group("a", "orders"), group("a", "refunds"), group("\xff", "orders"), group("\xfe", "orders")}}
	for i := range maxGroupSeries {
		lag.Groups = append(lag.Groups, group(fmt.Sprint("b", i), "orders"))
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(serve.Measured(func(to chan<- prometheus.Metric) { scrape(to).consumers(&lag) }))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, f := range families {
		var sum float64
		for _, m := range f.Metric {
			sum += m.Gauge.GetValue()
		}
		got += fmt.Sprintf("%s: %d series add up to %v\n", f.GetName(), len(f.Metric), sum)
	}
	// No group has committed. 3 groups and 4 partitions are over the limits.
	const want = `holdfast_group_lag_complete: 1 series add up to 1
holdfast_group_lag_records: 5000 series add up to 10000
holdfast_group_omitted: 2 series add up to 7
holdfast_group_overall_lag_records: 5000 series add up to 10002
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
