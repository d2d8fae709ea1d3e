package failover

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/serve"
)

func TestAnAnswerIsSharedAndStandsInOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finds, takes := 0, time.Second
		answer := share(t.Context(), statusReuse, func(context.Context) int {
			time.Sleep(takes)
			finds++
			return finds
		})
		want := func(got *int, wanted int) {
			t.Helper()
			if (got == nil) != (wanted == 0) || (got != nil && *got != wanted) {
				t.Errorf("the answer is not number %d", wanted)
			}
		}
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { want(answer.get(t.Context()), 1) })
		}
		callers.Wait()
		want(answer.get(t.Context()), 1)
		time.Sleep(time.Minute)
		want(promptly(answer), 2)

		takes = 20 * time.Second
		time.Sleep(statusReuse)
		began := time.Now()
		if want(promptly(answer), 2); time.Since(began) != briefWait {
			t.Errorf("a scrape with a recent answer waited %v", time.Since(began))
		}
		time.Sleep(takes + standInLife)
		want(promptly(answer), 0)
		want(answer.get(t.Context()), 4)
	})
}

func TestGroupsMetricsAreBoundedWhateverTheirNames(t *testing.T) {
	group := func(name, topic string) GroupLag {
		return GroupLag{Group: name, Records: new(int64(2)), Partitions: []PartitionLag{{PartitionName: PartitionName{Topic: topic}, Records: new(int64(2))}}}
	}
	lag := ConsumerLag{Groups: []GroupLag{group("a", "orders"), group("a", "orders"), group("a", "refunds"), group("\xff", "orders"), group("\xfe", "orders")}}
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
