package main

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/testkafka"
)

// checkBench finds the brokers by itself.
func (u user) checkBench() {
	var r chaos.BenchResult
	u.expect(exitOK, "bench", "latency", "--rate", "100", "--ramp", "0s", "--duration", "1s", "-p", "2", "-o", "json").decode(&r)
	if r.Ack == nil || r.Delivery == nil || r.Servers == nil || r.Servers.PeakMB == 0 {
		u.Errorf("the result is %+v", r)
	}
	if topics := u.expect(exitOK, "topic", "list").stdout; strings.Contains(topics, lab.BenchPrefix) {
		u.Errorf("a scratch topic is left:\n%s", topics)
	}
}

func TestBenchOfAMirror(t *testing.T) {
	t.Parallel()
	u, east, west := newUser(t), testkafka.Start(t, "east"), testkafka.Start(t, "west")
	args := []string{"bench", "mirror", "--from", hostsOf(east), "--to", hostsOf(west), "-p", "1", "-r", "1", "--backlog-mb", "2", "--batch-bytes", "20000"}
	u.expect(exitFailed, append(args, "--", "false")...).mentions("the mirror ended (exit status 1) before")
	// A hundred batches, one at a time, then last long enough to be timed.
	west.Fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		west.Fake.KeepControl()
		west.Fake.SleepControl(func() { time.Sleep(20 * time.Millisecond) })
		return nil, nil, false
	})
	u.expect(exitOK, args...).mentions("Rate", "Mirror", "CPU s/GB")
	for _, c := range []*testkafka.Cluster{east, west} {
		if topics, err := c.Admin.ListTopics(t.Context()); err != nil || len(topics) > 0 {
			t.Errorf("%s has %v (%v)", c.Name, topics.Names(), err)
		}
	}

	// No ledger is left to refuse the other direction. A real pair's is not touched.
	worker := u.begins("mirror", "--from", hostsOf(west), "--to", hostsOf(east), "--interval", "100ms")
	worker.shows("0 topics", "patterns match no topic")
	worker.interrupt()
	u.expect(exitFailed, args...).mentions("a pair already")
}

func TestBadUsageOfBench(t *testing.T) {
	for args, message := range map[string]string{
		"bench":                                    "choose consume, latency",
		"bench produce orders":                     "out of place",
		"bench recovery kill 1":                    "recovery -- COMMAND",
		"bench recovery":                           "the command that causes the fault",
		"bench produce --producers 0":              "--producers is 0",
		"bench produce --producers 2000":           "--buffer-mb is 64; choose from 1 to 4",
		"bench produce --record-bytes 2000000":     "raise --batch-bytes",
		"bench produce --compression brotli":       "gzip, lz4, none",
		"bench produce --topic t -p 3":             "is for a scratch topic",
		"bench produce --bootstrap kafka":          "--bootstrap",
		"bench produce --properties p":             "goes with --bootstrap",
		"bench latency --bootstrap a:1 --config c": "one or the other",
		"bench consume --tail":                     "--topic",
		"bench mirror --from a:1":                  "name both clusters",
	} {
		newUser(t).expect(exitUsage, strings.Fields(args)...).mentions(message)
	}
}
