//go:build compat

package differential

import (
	"fmt"
	"math/rand/v2"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// namespace begins the name of every topic, group and transactional id that a sequence makes.
const namespace = "seq"

// sequence is one seeded run of requests. It acts as a client of Kafka, and Holdfast gets a copy of
// all that it sends. Its choices depend on the seed and on Kafka's answers, never on an id or a clock.
type sequence struct {
	*pair
	*rand.Rand
	t      *testing.T
	seed   uint64
	prefix string
	began  time.Time
	// remarks say what is special about the next request. An allowed difference may require one.
	remarks []string
	steps   []string
}

// name makes a name the sequence's own.
func (s *sequence) name(short string) string { return s.prefix + short }

func (s *sequence) oneIn(n int) bool { return s.IntN(n) == 0 }

func pick[T any](s *sequence, options ...T) T { return options[s.IntN(len(options))] }

// refused is the remark that a request gets if Kafka answers it with an error.
const refused = "refused"

func (s *sequence) remark(text string) { s.remarks = append(s.remarks, text) }

// twists are ways to make a request wrong or unusual, by name.
type twists map[string]func()

// twist applies one of them to one request in n, and reports whether it did.
func (s *sequence) twist(n int, all twists) bool {
	if !s.oneIn(n) {
		return false
	}
	name := pick(s, sortedKeys(all)...)
	s.remark(name)
	all[name]()
	return true
}

// add appends an element that has the protocol's defaults.
func add[T any, P interface {
	*T
	Default()
}](list *[]T) *T {
	*list = append(*list, *new(T))
	element := &(*list)[len(*list)-1]
	P(element).Default()
	return element
}

// versioned gives a request one of the versions that both brokers serve, from least up.
func versioned[R kmsg.Request](s *sequence, req R, least int16) R {
	served, ok := s.versions[req.Key()]
	if !ok {
		s.t.Fatalf("the brokers have no version of %s in common", kmsg.NameForKey(req.Key()))
	}
	least = max(least, served.least)
	req.SetVersion(least + int16(s.IntN(int(served.most-least)+1)))
	return req
}

func (s *sequence) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// exchange is a request on its way through both brokers.
type exchange struct {
	req             kmsg.Request
	remarks         []string
	step            int
	kafka, holdfast *conn
	theirs, ours    kmsg.Response
}

// send compares the answers to a request, and returns Kafka's, which is blank if it hung up.
func send[R kmsg.Response](s *sequence, req kmsg.Request) R {
	s.t.Helper()
	e := s.begin(req, s.kafka, s.holdfast)
	s.collect(e)
	return s.judge(e).(R)
}

// check is send for a request whose answer the sequence does not need.
func (s *sequence) check(req kmsg.Request) {
	s.t.Helper()
	send[kmsg.Response](s, req)
}

// park sends a request that is answered only after later ones, on connections of its own.
func (s *sequence) park(req kmsg.Request) *exchange {
	kafka, holdfast := &conn{address: s.kafka.address}, &conn{address: s.holdfast.address}
	s.t.Cleanup(kafka.close)
	s.t.Cleanup(holdfast.close)
	return s.begin(req, kafka, holdfast)
}

func (s *sequence) begin(req kmsg.Request, kafka, holdfast *conn) *exchange {
	s.t.Helper()
	e := &exchange{req: req, remarks: s.remarks, step: len(s.steps), kafka: kafka, holdfast: holdfast}
	s.steps = append(s.steps, fmt.Sprintf("%s v%d %q %s", kmsg.NameForKey(req.Key()), req.GetVersion(), s.remarks, sketch(reflect.ValueOf(req))))
	s.remarks = nil
	translated, err := s.ids.forHoldfast(req)
	s.must(err)
	s.must(kafka.write(req))
	s.must(holdfast.write(translated))
	return e
}

func (s *sequence) collect(e *exchange) {
	s.t.Helper()
	var err error
	if e.theirs, err = e.kafka.read(e.req); err != nil {
		s.must(fmt.Errorf("step %d, from Kafka: %w", e.step, err))
	}
	if e.ours, err = e.holdfast.read(e.req); err != nil {
		s.must(fmt.Errorf("step %d, from Holdfast: %w", e.step, err))
	}
	s.narrow(e.theirs)
	s.narrow(e.ours)
	s.ids.learn(e.theirs, e.ours)
}

func (s *sequence) judge(e *exchange) kmsg.Response {
	s.t.Helper()
	theirs, ours := s.flatten(e.theirs, e.kafka), s.flatten(e.ours, e.holdfast)
	api := kmsg.Key(e.req.Key())
	codes, remarks := s.tally.count(api, theirs), e.remarks
	if s.steps[e.step] += fmt.Sprint(" → ", codes); codes[0] != noError {
		remarks = append(remarks, refused)
	}
	for _, d := range compare(theirs, ours) {
		if i := slices.IndexFunc(allowances(), func(a allowance) bool { return a.covers(api, remarks, d) }); i >= 0 {
			s.tally.used[i] = true
			continue
		}
		if s.t.Fail(); s.tally.isNews(api, e.remarks, d) {
			s.t.Errorf("step %d, %s\n  DIFFERS at %s", e.step, s.short(s.steps[e.step]), s.short(d.String()))
		}
		if d.parts() && changes(api) {
			s.t.FailNow()
		}
	}
	if e.theirs == nil {
		return e.req.ResponseKind()
	}
	return e.theirs
}

// changes reports whether a request can change what later ones are told.
func changes(api kmsg.Key) bool {
	return !slices.ContainsFunc([]string{"Describe", "List", "Find", "Fetch", "Metadata", "OffsetF", "Heartbeat", "Elect"},
		func(reading string) bool { return strings.HasPrefix(api.Name(), reading) })
}

func (s *sequence) short(text string) string { return strings.ReplaceAll(text, s.prefix, "") }

func (s *sequence) story() string {
	var b strings.Builder
	fmt.Fprintf(&b, "To repeat this: go test -tags compat ./chaos/internal/differential -run %s -seed %d -seeds 1\n",
		path.Dir(s.t.Name()), s.seed)
	for i, step := range s.steps {
		fmt.Fprintf(&b, "%4d %s\n", i, s.short(step))
	}
	return b.String()
}

// await repeats a request that changes nothing until the answer of each broker meets a condition, and
// compares nothing. It is for what a broker finishes after it has answered.
func await[R kmsg.Response](s *sequence, what string, req kmsg.Request, met func(R) bool) {
	s.t.Helper()
	awaitOf(s, s.kafka, what+" in Kafka", req, met)
	awaitOf(s, s.holdfast, what+" in Holdfast", req, met)
}

func awaitOf[R kmsg.Response](s *sequence, c *conn, what string, req kmsg.Request, met func(R) bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		resp, err := c.ask(req)
		if s.must(err); resp != nil && met(resp.(R)) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s: %+v", what, resp)
		}
	}
}

// move is something that a sequence does, with how often it does it.
type move struct {
	weight int
	do     func()
}

func (s *sequence) play(n int, moves ...move) {
	var deck []func()
	for _, m := range moves {
		deck = append(deck, slices.Repeat([]func(){m.do}, m.weight)...)
	}
	for range n {
		pick(s, deck...)()
	}
}
