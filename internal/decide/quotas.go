package decide

import (
	"fmt"
	"net/url"
	"strings"
)

const (
	// MaxQuotas counts the entities that have a quota.
	MaxQuotas = 5000
	// MaxQuotaNameBytes bounds the user and the client id of one.
	MaxQuotaNameBytes = 512
)

// ErrTooManyQuotas refuses a quota for one more entity.
var ErrTooManyQuotas = fmt.Errorf("a cluster group holds at most %d quotas; remove one, or use a default", MaxQuotas)

// QuotaName is one half of an entity: [Unnamed], [DefaultName], or what [Named] gives.
type QuotaName string

// The halves that are nobody's name.
const (
	// Unnamed makes all users, or all client ids, share the quota.
	Unnamed QuotaName = ""
	// DefaultName gives each its own.
	DefaultName QuotaName = "default"
)

// Named is the half that is one user, or one client id.
func Named(name string) QuotaName { return QuotaName("=" + name) }

// Name is what [Named] was given, if n is of that kind.
func (n QuotaName) Name() (string, bool) { return strings.CutPrefix(string(n), "=") }

// Entity is whom a quota is for.
type Entity struct {
	User   QuotaName `json:"user,omitempty"`
	Client QuotaName `json:"client_id,omitempty"`
}

// QuotaKey holds a [Quota].
func QuotaKey(e Entity) Key {
	return QuotasPrefix + Key(url.PathEscape(string(e.User))+"/"+url.PathEscape(string(e.Client)))
}

// Flow is what a rate limits.
type Flow uint8

// The flows.
const (
	Produced Flow = iota
	Fetched
)

// Rates has bytes a second by [Flow], and 0 for one that is not set.
type Rates [2]int64

// Quota is the rates of one entity.
type Quota struct {
	Entity
	Rates Rates `json:"rates"`
}

// Quota has no rates if the entity has none.
func (v View) Quota(e Entity) Quota { return Quota{e, get[Quota](v, QuotaKey(e)).Rates} }

// Quotas lists them all.
func (v View) Quotas() (all []Quota) {
	for r := range v.Under(QuotasPrefix) {
		all = append(all, r.Value.(Quota))
	}
	return all
}

// HasQuotas reports whether there is any.
func (v View) HasQuotas() bool {
	for range v.Under(QuotasPrefix) {
		return true
	}
	return false
}

// Allowance is the rate that one client is held to.
type Allowance struct {
	// Rate is 0 for no limit.
	Rate int64
	// Rule is the quota that gave it, and Payer is that with its defaults filled in: the clients that share it.
	Rule, Payer Entity
}

// Allowance picks the quota for one flow of a client, in Kafka's order of precedence.
func (v View) Allowance(f Flow, user, clientID string) Allowance {
	// No quota names a longer one, so the rest would only take memory.
	cut := func(name string) QuotaName { return Named(name[:min(len(name), MaxQuotaNameBytes+1)]) }
	users, clients := [...]QuotaName{cut(user), DefaultName, Unnamed}, [...]QuotaName{cut(clientID), DefaultName, Unnamed}
	for _, u := range users {
		for _, c := range clients {
			a := Allowance{Rule: Entity{u, c}}
			if a.Rate = v.Quota(a.Rule).Rates[f]; a.Rate == 0 {
				continue
			}
			if u != Unnamed {
				a.Payer.User = users[0]
			}
			if c != Unnamed {
				a.Payer.Client = clients[0]
			}
			return a
		}
	}
	return Allowance{}
}

// SetQuota gives an entity its rates, or with none removes its record. If v has them already, the write
// changes nothing and only confirms that.
func SetQuota(v View, q Quota) (Write, error) {
	var w Write
	key, old := QuotaKey(q.Entity), v.Quota(q.Entity)
	w.guard(v.Same(key))
	switch {
	case q == old:
		return w, nil
	case q.Rates == Rates{}:
		w.delete(key)
	case old.Rates != Rates{}:
		w.put(key, q)
	case len(v.Quotas()) >= MaxQuotas:
		return w, ErrTooManyQuotas
	default:
		w.once(v)
		w.guard(Guard{Key: QuotasPrefix, Test: NoPutSince, Revision: v.Revision()})
		w.put(key, q)
	}
	w.tell("quota changed", "quota", key, "producer_byte_rate", q.Rates[Produced], "consumer_byte_rate", q.Rates[Fetched])
	return w, nil
}
