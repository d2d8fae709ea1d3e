//go:build compat

package clients

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/regions"
)

const (
	topic      = "orders"
	partitions = 3
)

// reader is a sarama consumer of every partition, from the start. It keeps what it was given.
type reader struct {
	mu     sync.Mutex
	read   map[position]*sarama.ConsumerMessage
	faults []string
}

func newConfig() *sarama.Config {
	c := sarama.NewConfig()
	c.Consumer.Return.Errors, c.Consumer.Retry.Backoff = true, 250*time.Millisecond
	return c
}

func startReader(t *testing.T, bootstrap []string, topic string) *reader {
	consumer, err := sarama.NewConsumer(bootstrap, newConfig())
	must(t, err)
	r := &reader{read: map[position]*sarama.ConsumerMessage{}}
	t.Cleanup(func() { consumer.Close() })
	for p := range int32(partitions) {
		var pc sarama.PartitionConsumer
		until(t, func() (err error) {
			pc, err = consumer.ConsumePartition(topic, p, sarama.OffsetOldest)
			return err
		})
		var reading sync.WaitGroup
		t.Cleanup(func() { pc.AsyncClose(); reading.Wait() })
		reading.Go(func() {
			for range pc.Errors() { // It retries these. One that ends it shows as records never read.
			}
		})
		reading.Go(func() {
			for m := range pc.Messages() {
				r.mu.Lock()
				if at := (position{p, m.Offset}); r.read[at] == nil {
					r.read[at] = m
				} else {
					r.faults = append(r.faults, fmt.Sprintf("%v was given twice", at))
				}
				r.mu.Unlock()
			}
		})
	}
	return r
}

func (r *reader) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.read)
}

// upToEnd waits until the reader has each partition's last record, and returns all that it has.
func (r *reader) upToEnd(t *testing.T, client sarama.Client, topic string) map[position]*sarama.ConsumerMessage {
	for p := range int32(partitions) {
		until(t, func() error {
			end, err := client.GetOffset(topic, p, sarama.OffsetNewest)
			r.mu.Lock()
			defer r.mu.Unlock()
			if err == nil && end > 0 && r.read[position{p, end - 1}] == nil {
				err = fmt.Errorf("sarama has not reached offset %d of partition %d of %s", end-1, p, topic)
			}
			return err
		})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.faults) > 0 {
		t.Fatal(r.faults)
	}
	return r.read
}

// sendNumbers has librdkafka send the numbers from 0, each as its own key, until finish is called. That
// returns how many it was given, and what it printed, once it has had all of them acknowledged.
func sendNumbers(t *testing.T, bootstrap []string) (finish func() (int, string)) {
	cmd := peers.Kcat(t, "-b", strings.Join(bootstrap, ","), "-P", "-t", topic, "-K", ":", "-E", "-vv", "-X", "enable.idempotence=true")
	var printed bytes.Buffer
	cmd.Stderr = &printed
	lines, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	var stop atomic.Bool
	sent := make(chan int, 1)
	go func() {
		n := 0
		for ; !stop.Load(); n++ {
			if _, err := io.WriteString(lines, fmt.Sprintf("%d:%[1]d\n", n)); err != nil {
				break // Its exit status says why.
			}
			time.Sleep(time.Millisecond)
		}
		lines.Close()
		sent <- n
	}()
	return func() (int, string) {
		stop.Store(true)
		n := <-sent
		if err := cmd.Wait(); err != nil {
			t.Fatalf("kcat: %v\n%s", err, delivered.ReplaceAllString(printed.String(), ""))
		}
		return n, printed.String()
	}
}

var delivered = regexp.MustCompile(`% Message delivered to partition (\d+) \(offset (\d+)\).*\n`)

func TestSaramaAndLibrdkafkaThroughAPromotionThatStrandsRecords(t *testing.T) {
	d := deployment(t, 30*time.Millisecond, regions.Policy{Standby: regions.StandbyPolicy{Timeout: time.Hour}})
	brokers := d.Processes.With(deploy.Broker)
	east := entrances(d, brokers.InRegion("east"))
	admin, err := sarama.NewClusterAdmin(east, newConfig())
	must(t, err)
	must(t, admin.CreateTopic(topic, &sarama.TopicDetail{
		NumPartitions: partitions, ReplicationFactor: 3, ConfigEntries: map[string]*string{"holdfast.protection": new("async")},
	}, false))
	admin.Close()
	await := func(condition deploy.Condition) {
		t.Helper()
		_, err := d.Await(t.Context(), patience, condition)
		must(t, err)
	}
	await(deploy.Healthy)

	consumer, finish := startReader(t, east, topic), sendNumbers(t, east)
	readsOn := func() {
		t.Helper()
		goal := consumer.count() + 1000
		until(t, func() error {
			if n := consumer.count(); n < goal {
				return fmt.Errorf("sarama has stopped at %d records", n)
			}
			return nil
		})
	}
	readsOn()
	killGateways(t, d, readsOn)
	must(t, d.Impair(t.Context(), "east", "west", deploy.Link{Drop: true}))
	must(t, d.Impair(t.Context(), "west", "east", deploy.Link{Drop: true}))
	readsOn()
	zone := d.Processes.In("east")
	must(t, zone.Kill())
	await(func(s failover.Status) error {
		if s.Active != "west" {
			return fmt.Errorf("%s is active", s.Active)
		}
		return nil
	})
	readsOn()
	must(t, d.Heal(t.Context()))
	must(t, d.Spawn(zone))
	until(t, func() error { _, err := d.Salvaged(t.Context()); return err })
	readsOn()
	sent, printed := finish()

	client, err := sarama.NewClient(brokers.Addresses(), newConfig())
	must(t, err)
	defer client.Close()
	read := consumer.upToEnd(t, client, topic)
	log := startReader(t, brokers.Addresses(), topic).upToEnd(t, client, topic)
	copies := startReader(t, brokers.Addresses(), topic+".salvaged").upToEnd(t, client, topic+".salvaged")

	// held is the value of every offset that was ever used, wherever it is now.
	held, times := map[position]string{}, map[string]int{}
	for at, m := range log {
		held[at] = string(m.Value)
		if times[held[at]]++; read[at] == nil || !bytes.Equal(read[at].Value, m.Value) {
			t.Fatalf("sarama skipped %v", at)
		}
	}
	strandedReads := 0
	for _, m := range copies {
		at := position{m.Partition, -1}
		for _, h := range m.Headers {
			if string(h.Key) == "holdfast.origin.offset" {
				at.offset, err = strconv.ParseInt(string(h.Value), 10, 64)
				must(t, err)
			}
		}
		if _, used := held[at]; used || at.offset < 0 {
			t.Fatalf("%v is the origin of a copy, and holds another record", at)
		}
		held[at] = string(m.Value)
		if times[held[at]]++; read[at] != nil {
			strandedReads++
		}
	}
	for at, m := range read {
		if value, kept := held[at]; kept && value != string(m.Value) {
			t.Fatalf("%v held %s, and now holds %s", at, m.Value, value)
		}
	}
	for n := range sent {
		if found := times[strconv.Itoa(n)]; found != 1 {
			t.Fatalf("record %d is in the two topics %d times", n, found)
		}
	}
	acks := delivered.FindAllStringSubmatch(printed, -1)
	for _, ack := range acks {
		var at position
		if _, err := fmt.Sscan(ack[1]+" "+ack[2], &at.partition, &at.offset); err != nil || held[at] == "" {
			t.Fatalf("librdkafka was told %q, and nothing is there", ack[0])
		}
		delete(held, at) // A second ack at this offset fails.
	}
	if len(acks) != sent || len(times) != sent || strandedReads == 0 {
		t.Fatalf("of %d records, %d were acknowledged and %d are kept; sarama read %d that were stranded", sent, len(acks), len(times), strandedReads)
	}
	t.Logf("%d records acknowledged: %d in the topic, and %d salvaged, of which sarama had read %d", sent, len(log), len(copies), strandedReads)
}
