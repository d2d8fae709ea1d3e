package metadata_test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
)

func TestQuotas(t *testing.T) {
	f := newFixture(t)
	store, _ := f.open()
	f.check(store.Apply(f.ctx, decide.Found("cluster", decide.Region{Name: "east"}, decide.Region{Name: "west"})))
	set := func(e decide.Entity, flow decide.Flow, rate int64) error {
		return store.AlterQuota(f.ctx, e, false, map[decide.Flow]int64{flow: rate})
	}
	entity := func(user, client decide.QuotaName) decide.Entity { return decide.Entity{User: user, Client: client} }
	// The names are those that a careless key would confuse with a default, or with each other.
	user, client, each, all := decide.Named("default"), decide.Named("a/b"), decide.DefaultName, decide.Unnamed

	t.Run("precedence is Kafka's, for each flow apart", func(t *testing.T) {
		order := []decide.Allowance{
			{Rate: 1, Rule: entity(user, client), Payer: entity(user, client)},
			{Rate: 2, Rule: entity(user, each), Payer: entity(user, client)},
			{Rate: 3, Rule: entity(user, all), Payer: entity(user, all)},
			{Rate: 4, Rule: entity(each, client), Payer: entity(user, client)},
			{Rate: 5, Rule: entity(each, each), Payer: entity(user, client)},
			{Rate: 6, Rule: entity(each, all), Payer: entity(user, all)},
			{Rate: 7, Rule: entity(all, client), Payer: entity(all, client)},
			{Rate: 8, Rule: entity(all, each), Payer: entity(all, client)},
		}
		for _, a := range order {
			f.check(set(a.Rule, decide.Produced, a.Rate))
		}
		f.check(set(entity(all, each), decide.Fetched, 9))
		for _, want := range order {
			if got := store.View().Allowance(decide.Produced, "default", "a/b"); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
			if got := store.View().Allowance(decide.Fetched, "default", "a/b"); got.Rate != 9 {
				t.Errorf("fetches get %+v", got)
			}
			f.check(set(want.Rule, decide.Produced, 0))
		}
		if f.check(set(entity(all, each), decide.Fetched, 0)); store.View().HasQuotas() {
			t.Errorf("these are left: %v", store.View().Quotas())
		}
	})

	t.Run("a late copy of a write does not bring a quota back", func(t *testing.T) {
		late, err := decide.SetQuota(store.View().View, decide.Quota{Entity: entity(user, all), Rates: decide.Rates{1, 1}})
		f.check(err)
		f.check(store.Apply(f.ctx, late))
		f.check(store.AlterQuota(f.ctx, entity(user, all), false, map[decide.Flow]int64{decide.Produced: 0, decide.Fetched: 0}))
		if f.check(store.Apply(f.ctx, late)); store.View().HasQuotas() {
			t.Error("it is back")
		}
	})

	t.Run("their number is bounded", func(t *testing.T) {
		numbered := func(i int) decide.Entity { return entity(decide.Named(strconv.Itoa(i)), all) }
		writes := make([]decide.Write, decide.MaxQuotas-1)
		for i := range writes {
			writes[i].Changes = []decide.Change{{Key: decide.QuotaKey(numbered(i)), Value: decide.Quota{Entity: numbered(i), Rates: decide.Rates{1}}}}
		}
		f.check(store.Apply(f.ctx, writes...))
		f.check(set(entity(user, all), decide.Produced, 1))
		if err := set(entity(each, all), decide.Produced, 1); !errors.Is(err, kerr.PolicyViolation) {
			t.Errorf("one more gave %v", err)
		}
		f.check(set(numbered(0), decide.Fetched, 2))
	})
}
