package clients

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

// codecs is in the order of their numbers in a batch's attributes.
var codecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// driver makes one client act, and has it tell a journal what happened. It is for one goroutine.
type driver interface {
	// send does not wait for the ack. Each codec has a producer of its own, and is for one partition.
	send(topic string, partition int32, codec, value string) error
	// flush waits until every send has its outcome. No send follows it.
	flush() error
	// join reads committed records as a member of a group, from its offsets or else from the start.
	join(group, topic string) error
	// leave stops the member. Until then, it commits from time to time what it has read.
	leave(group string) error
	// transact writes to partition 0 in a transaction, and gives an offset to the group with the topic's name.
	transact(topic, value string, offset int64, commit bool) error
}

// client says how to start a client, and what it can do on Apache Kafka.
type client struct {
	name string
	// start applies the settings of docs/clients.md if tuned, and otherwise only turns acks on.
	start func(t testing.TB, j *journal, bootstrap []string, tuned bool, as access) driver
	// logsIn means that its driver takes an access, which is as.
	logsIn bool
	as     access
	// idempotent holds with the settings of docs/clients.md.
	idempotent bool
	// terse means that it reports an ack without its value, which its driver infers from the order of the sends.
	terse bool
	// onlySeeds means that it turns to nobody but its bootstrap list once its connections have broken.
	onlySeeds bool
	// blind means that it takes aborted records and markers for data.
	blind bool
	// fragile means that it panics at a batch without records that comes before others. Apache Kafka
	// sends those, and Holdfast does not.
	fragile bool
	// What its driver does in transactions.
	commits, aborts, sendsOffsets bool
}

var goClients = []client{
	{name: "franz-go", start: startFranz, logsIn: true, idempotent: true, commits: true, aborts: true},
	{name: "sarama", start: startSarama, logsIn: true, idempotent: true, commits: true, aborts: true, sendsOffsets: true},
	{name: "kafka-go", start: startKafkaGo, logsIn: true, onlySeeds: true, blind: true, fragile: true},
}

// record is a value at its place.
type record struct {
	position
	value string
}

type position struct {
	partition int32
	offset    int64
}

func (r record) String() string { return fmt.Sprintf("%.16q at %d/%d", r.value, r.partition, r.offset) }

// journal keeps what one client has reported.
type journal struct {
	mu       sync.Mutex
	acks     map[string]ack // by value
	reads    map[string][]read
	failures []string
}

type ack struct {
	offset int64
	when   time.Time
}

type read struct {
	record
	when time.Time
}

func newJournal() *journal { return &journal{acks: map[string]ack{}, reads: map[string][]read{}} }

func (j *journal) acked(value string, offset int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.acks[value] = ack{offset, time.Now()}
}

func (j *journal) read(group string, partition int32, offset int64, value string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.reads[group] = append(j.reads[group], read{record{position{partition, offset}, value}, time.Now()})
}

// failed notes an error that the client gave to the application, and will not retry.
func (j *journal) failed(reason any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.failures = append(j.failures, fmt.Sprint(reason))
}

func (j *journal) ackOf(value string) (ack, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	a, ok := j.acks[value]
	return a, ok
}

func (j *journal) readBy(group string) []read {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.reads[group])
}

// hasRead checks that a group was given just these records, once each.
func (j *journal) hasRead(group string, want []record) error {
	var got []record
	for _, r := range j.readBy(group) {
		got = append(got, r.record)
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("group %s read %d records, %v, not %v", group, len(got), got[:min(len(got), 2*len(want))], want)
	}
	return nil
}

func (j *journal) err() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.failures) == 0 {
		return nil
	}
	return fmt.Errorf("the client gave %d errors, of which the first was: %s", len(j.failures), j.failures[0])
}

// members runs the consumers of a Go client, each until it leaves or the test ends.
type members struct {
	t      testing.TB
	leaves map[string]func() error
}

func newMembers(t testing.TB) members { return members{t, map[string]func() error{}} }

func (m members) run(group string, consume func(context.Context) error) {
	ctx, cancel := context.WithCancel(m.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- consume(ctx) }()
	m.leaves[group] = func() error { cancel(); return <-ended }
}

func (m members) leave(group string) error { return m.leaves[group]() }
