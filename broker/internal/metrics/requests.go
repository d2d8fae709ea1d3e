package metrics

import (
	"reflect"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// requests has the series of each of Kafka's APIs. They appear with its first request, since most are never used.
type requests struct {
	count, errors *prometheus.CounterVec
	seconds       *prometheus.HistogramVec
	byKey         [kmsg.MaxKey + 1]func() *api
}

type api struct {
	name    string
	count   prometheus.Counter
	seconds prometheus.Observer
	// answer is the type of its responses, and codes is where those have error codes.
	answer reflect.Type
	codes  codes
}

func newRequests() *requests {
	r := &requests{
		count: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "requests_total", Help: "Kafka requests taken.",
		}, []string{"api"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "errors_total", Help: "Errors given to clients, one for each partition, topic or group that an answer refuses.",
		}, []string{"api", "error"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "request_seconds", Help: "Time from a request's arrival until its answer was ready to send.", Buckets: buckets,
		}, []string{"api"}),
	}
	for key := range int16(len(r.byKey)) {
		r.byKey[key] = sync.OnceValue(func() *api {
			name, answer := kmsg.NameForKey(key), reflect.TypeOf(kmsg.ResponseForKey(key))
			return &api{name, r.count.WithLabelValues(name), r.seconds.WithLabelValues(name), answer, codesOf(answer.Elem())}
		})
	}
	// A rate misses the step by which a series appears, so those that alerts watch start at zero.
	r.byKey[kmsg.Produce]()
	r.byKey[kmsg.Fetch]()
	for _, err := range []*kerr.Error{kerr.KafkaStorageError, kerr.NotEnoughReplicas, kerr.NotLeaderForPartition, kerr.RequestTimedOut} {
		r.errors.WithLabelValues(kmsg.Produce.Name(), err.Message)
	}
	return r
}

// Requested counts a request of an API that the broker serves.
func (m *Broker) Requested(key int16) {
	if !Off.Load() {
		m.requests.byKey[key]().count.Inc()
	}
}

// Answered times a request, and counts the errors in its answer.
func (m *Broker) Answered(resp kmsg.Response, took time.Duration) {
	if Off.Load() {
		return
	}
	key := resp.Key()
	a := m.requests.byKey[key]()
	a.seconds.Observe(took.Seconds())
	if v := reflect.ValueOf(resp); v.Type() == a.answer {
		a.codes.each(v.Elem(), func(code int16) { m.Refused(key, code) })
	}
}

// Refused counts one error. It is for those that no answer carries.
func (m *Broker) Refused(key, code int16) {
	m.requests.errors.WithLabelValues(m.requests.byKey[key]().name, kerr.TypedErrorForCode(code).Message).Inc()
}

// codes says where a struct has error codes, at any depth, so that no handler can forget to count one.
type codes struct {
	fields []int
	lists  []list
}

// list is a field that is a slice of structs with error codes.
type list struct {
	field int
	codes codes
}

func codesOf(t reflect.Type) (c codes) {
	for i := range t.NumField() {
		switch f := t.Field(i); {
		case f.Name == "ErrorCode":
			c.fields = append(c.fields, i)
		case f.Type.Kind() == reflect.Slice && f.Type.Elem().Kind() == reflect.Struct:
			if inner := codesOf(f.Type.Elem()); len(inner.fields)+len(inner.lists) > 0 {
				c.lists = append(c.lists, list{i, inner})
			}
		}
	}
	return c
}

func (c *codes) each(v reflect.Value, found func(code int16)) {
	for _, i := range c.fields {
		if code := v.Field(i).Int(); code != 0 {
			found(int16(code))
		}
	}
	for i := range c.lists {
		items := v.Field(c.lists[i].field)
		for j := range items.Len() {
			c.lists[i].codes.each(items.Index(j), found)
		}
	}
}
