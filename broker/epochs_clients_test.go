//go:build compat

package broker_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// libsVariable names the folder of Apache Kafka's jars, which is libs in its distribution.
const libsVariable = "KAFKA_LIBS"

// alarming is what a client logs when it has lost its place or its producer, even if it then recovers.
var alarming = regexp.MustCompile(`(?im)^.*(truncation|fatal|out.?of.?order|out.?of.?range|fenced.?instance).*$`)

func TestJavaCarriesOnWhenAFreshRegionIsPromotedAfterManyElections(t *testing.T) {
	libs := os.Getenv(libsVariable)
	if jars, _ := filepath.Glob(filepath.Join(libs, "kafka-tools-*.jar")); libs == "" || len(jars) == 0 {
		t.Fatalf("set %s to the libs folder of Apache Kafka 4.3", libsVariable)
	}
	r := newEpochRun(t)
	tool := func(class string, args ...string) []string {
		return append([]string{
			"java", "-XX:TieredStopAtLevel=1", "-Xmx256M", "-Dlog4j2.level=OFF", "-cp", filepath.Join(libs, "*"), "org.apache.kafka.tools." + class,
			"--bootstrap-server", strings.Join(r.g.Entrances(), ","), "--topic", r.topic,
			"--command-property", "reconnect.backoff.max.ms=100", "--command-property", "retry.backoff.max.ms=100",
		}, args...)
	}
	// With no reset policy, a consumer that finds its log truncated ends instead of moving on.
	r.commitStart()
	r.playPrograms(
		tool("ConsoleProducer", "--timeout", "5", "--command-property", "enable.idempotence=true", "--command-property", "retries=1000000"),
		tool("consumer.ConsoleConsumer", "--group", r.topic, "--command-property", "auto.offset.reset=none", "--command-property", "auto.commit.interval.ms=100"),
		"OffsetFetch")
}

func TestLibrdkafkaCarriesOnWhenAFreshRegionIsPromotedAfterManyElections(t *testing.T) {
	r := newEpochRun(t)
	kcat := func(args ...string) []string {
		// Without -E, kcat itself gives up at a broken connection.
		return append([]string{"kcat", "-E", "-b", strings.Join(r.g.Entrances(), ","), "-X", "reconnect.backoff.max.ms=100"}, args...)
	}
	r.commitStart()
	r.playPrograms(
		kcat("-P", "-t", r.topic, "-X", "enable.idempotence=true"),
		kcat("-u", "-X", "auto.offset.reset=error", "-X", "auto.commit.interval.ms=100", "-G", r.topic, r.topic))
}

func (r *epochRun) commitStart() {
	var start kadm.Offsets
	start.AddOffset(r.topic, 0, 0, -1)
	check(r.t, kadm.NewClient(eagerClient(r.t, r.g)).CommitAllOffsets(r.t.Context(), r.topic, start))
}

// playPrograms plays with a producer that reads lines, and a consumer that prints them.
func (r *epochRun) playPrograms(producerArgs, consumerArgs []string, sources ...string) {
	t := r.t
	producer, consumer := r.program(producerArgs), r.program(consumerArgs)
	in, err := producer.StdinPipe()
	check(t, err)
	out, err := consumer.StdoutPipe()
	check(t, err)
	check(t, producer.Start())
	check(t, consumer.Start())
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			r.consumed(strings.TrimSpace(lines.Text()))
		}
	}()
	r.play(func(value string) {
		// kcat sends nothing until it has read a block of input. A producer that has ended shows as a stall.
		_, _ = fmt.Fprintf(in, "%-256s\n", value)
	}, func() {
		check(t, in.Close())
		defer time.AfterFunc(patience, func() { _ = producer.Process.Kill() }).Stop()
		check(t, producer.Wait())
	}, sources...)
}

// program ends with the test, which then judges what it logged.
func (r *epochRun) program(args []string) *exec.Cmd {
	var log strings.Builder
	cmd := exec.CommandContext(r.t.Context(), args[0], args[1:]...)
	cmd.Stderr = &log
	r.t.Cleanup(func() {
		_ = cmd.Wait() // It was killed, or has been waited for.
		if line := alarming.FindString(log.String()); line != "" {
			r.t.Errorf("%s logged: %s", args[0], line)
		}
		if r.t.Failed() {
			r.t.Logf("the log of %s:\n%s", args[0], &log)
		}
	})
	return cmd
}
