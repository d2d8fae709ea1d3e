//go:build compat

package clients

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

// console runs Kafka's tools. A command is the tool's name and its arguments. Each pattern must match a
// part of what it prints, in which every run of white space counts as one space.
type console struct {
	*testing.T
	cluster
	// settings is the file of a client that must prove who it is.
	settings string
}

func (c console) try(command string) (string, error) {
	words := strings.Fields(command)
	if c.settings != "" {
		words = append(words, "--command-config", c.settings)
	}
	out, err := peers.Tool(c, words[0], append([]string{"--bootstrap-server", strings.Join(c.bootstrap, ",")}, words[1:]...)...)
	return strings.Join(strings.Fields(out), " "), err
}

func matches(command, out string, patterns []string) (err error) {
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out) {
			err = errors.Join(err, fmt.Errorf("%s printed\n%s\nand nothing like\n%s", command, out, pattern))
		}
	}
	return err
}

func (c console) check(command string, patterns ...string) {
	c.Helper()
	out, err := c.try(command)
	if err == nil {
		err = matches(command, out, patterns)
	}
	if err != nil {
		c.Error(err)
	}
}

func (c console) refused(command string, patterns ...string) {
	c.Helper()
	out, err := c.try(command)
	if err == nil {
		c.Errorf("%s succeeded, and printed %s", command, out)
	} else if err := matches(command, err.Error(), patterns); err != nil {
		c.Error(err)
	}
}

// node matches the id of a leader or a coordinator: one of east's brokers, or else a gateway.
func node() string {
	if testgroup.GatewaysAsked() > 0 {
		return `1\d{6}`
	}
	return "[1-3]"
}

func TestKafkasTools(t *testing.T) {
	d := deployment(t, 0, regions.Policy{})
	group := connect(t, d.Entrances().Addresses()...)
	for name, test := range map[string]func(console){
		"topics": topicsTool, "configs": configsTool, "consumer-groups": groupsTool, "offsets": offsetTools, "transactions": transactionsTool,
		"reassign-partitions": reassignTool,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(console{T: t, cluster: group})
		})
	}
}

func topicsTool(c console) {
	c.check("topics --create --topic made --partitions 2 --replication-factor 3 --config retention.ms=86400000", `^Created topic made\.$`)
	c.refused("topics --create --topic made", "already exists")
	c.check("topics --list --exclude-internal", `\bmade\b`, `^[^_]*$`)
	c.check("topics --alter --topic made --partitions 3", `^$`)
	c.ends(c, "made")
	c.check("topics --describe --topic made",
		`Topic: made TopicId: \S{22} PartitionCount: 3 ReplicationFactor: 3 Configs: \S*retention.ms=86400000`,
		`Partition: 2 Leader: `+node()+` Replicas: [1-3],[1-3],[1-3] Isr: [1-3],[1-3],[1-3]`)
	c.check("topics --describe --topic made --under-replicated-partitions --under-min-isr-partitions --unavailable-partitions", `^$`)
	c.check("topics --delete --topic made", `^$`)
	c.refused("topics --describe --topic made", "does not exist")
}

func reassignTool(c console) {
	if testgroup.GatewaysAsked() > 0 {
		c.Skip("a gateway hides the brokers")
	}
	c.check("topics --create --topic moved --replica-assignment 1:2")
	producer := c.open(c)
	for range 3 { // The first batch goes whatever the throttle.
		writeBatch(c.T, producer, "moved", 0, strings.Repeat("a", 100))
	}
	file := filepath.Join(c.TempDir(), "moves.json")
	must(c, os.WriteFile(file, []byte(`{"version": 1, "partitions": [{"topic": "moved", "partition": 0, "replicas": [3, 2]}]}`), 0o600))
	tool := "reassign-partitions --reassignment-json-file " + file
	c.check(tool+" --execute --throttle 1", "Successfully started partition reassignment for moved-0")
	c.check("reassign-partitions --list", `moved-0: replicas: \S+ adding: 3\. removing: 1\.`)
	c.check(tool+" --cancel", "Successfully cancelled partition reassignment for: moved-0")
	c.check(tool+" --execute --throttle 1000000", "Successfully started")
	c.check("topics --describe --topic moved", "Leader: 3 Replicas: 3,2 Isr: 2,3")
	c.check(tool+" --verify", "moved-0 is completed", "Clearing broker-level throttles", "Clearing topic-level throttles on topic moved")
}

func configsTool(c console) {
	c.create(c, "tuned", 1)
	c.check("configs --alter --topic tuned --add-config cleanup.policy=[compact,delete],retention.ms=3600000", `^Completed updating config for topic tuned\.$`)
	c.check("configs --alter --topic tuned --delete-config retention.ms", "^Completed")
	c.check("configs --describe --topic tuned", `^Dynamic configs for topic tuned are:.* cleanup.policy=compact,delete sensitive=false`)
	c.check("configs --describe --topic tuned --all", " retention.ms=604800000 ", " holdfast.protection=sync ")
	c.refused("configs --alter --topic tuned --add-config retention.hours=1", "InvalidConfigurationException.*retention.hours")
	known, err := c.admin.BrokerMetadata(c.Context())
	must(c, err)
	first := fmt.Sprint(known.Brokers[0].NodeID) // It is 1, or a gateway's.
	c.check("configs --describe --all --broker "+first, "^All configs for broker "+first+" are:", " auto.create.topics.enable=false ")
	c.refused("configs --alter --add-config log.retention.ms=1000 --broker "+first, "holdfast.yaml|configuration file")
}

func groupsTool(c console) {
	c.create(c, "billed", 1)
	writeBatch(c.T, c.open(c), "billed", 0, "abcde")
	member := c.open(c, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("billed"), kgo.ClientID("biller"), kgo.DisableAutoCommit())
	must(c, member.CommitRecords(c.Context(), member.PollRecords(c.Context(), 2).Records()...))

	c.check("consumer-groups --list --state stable", "billing Stable")
	c.check("consumer-groups --describe --group billing", `billing billed 0 2 5 3 biller-\S+ /?127.0.0.1 biller`)
	c.check("consumer-groups --describe --group billing --members --verbose", `billing biller-\S+ /?127.0.0.1 biller 1 .*billed:0`)
	c.check("consumer-groups --describe --group billing --state", `billing 127.0.0.1:\d+ \(`+node()+`\) cooperative-sticky Stable 1`)
	c.check("consumer-groups --delete --group billing", "GroupNotEmptyException")
	member.LeaveGroup()
	c.check("consumer-groups --reset-offsets --group billing --topic billed --shift-by 2 --execute", "billing billed 0 4$")
	c.check("consumer-groups --reset-offsets --group billing --all-topics --to-datetime 2020-01-01T00:00:00.000 --dry-run", "billing billed 0 0$")
	must(c, c.hasCommitted(c.Context(), "billing", "billed", position{0, 4}))
	c.check("consumer-groups --delete-offsets --group billing --topic billed", "billed 0 Successful")
	c.check("consumer-groups --reset-offsets --group billing --topic billed --to-latest --execute", "billing billed 0 5$")
	c.check("consumer-groups --delete --group billing", `Deletion of requested consumer groups \('billing'\) was successful`)
	c.check("consumer-groups --describe --group billing", "does not exist")
}

func offsetTools(c console) {
	c.create(c, "dated", 2)
	producer, noon := c.open(c), time.Now().Add(-time.Hour)
	for _, minutes := range []time.Duration{0, 1, 5, 2} {
		must(c, producer.ProduceSync(c.Context(), &kgo.Record{Topic: "dated", Timestamp: noon.Add(minutes * time.Minute)}).FirstErr())
	}
	c.check("get-offsets --topic dated", "^dated:0:4 dated:1:0$")
	c.check("get-offsets --topic-partitions dated:0 --time max-timestamp", "^dated:0:2$")
	c.check(fmt.Sprint("get-offsets --topic dated --partitions 0 --time ", noon.Add(time.Second).UnixMilli()), "^dated:0:1$")

	file := filepath.Join(c.TempDir(), "offsets.json")
	must(c, os.WriteFile(file, []byte(`{"version": 1, "partitions": [
		{"topic": "dated", "partition": 0, "offset": 3}, {"topic": "dated", "partition": 1, "offset": 9}]}`), 0o600))
	c.check("delete-records --offset-json-file "+file, "partition: dated-0 low_watermark: 3", "partition: dated-1 error: .*OffsetOutOfRangeException")
	c.check("get-offsets --topic dated --time earliest", "^dated:0:3 dated:1:0$")
}

func transactionsTool(c console) {
	c.create(c, "ledger", 1)
	producer := c.open(c, kgo.TransactionalID("teller"), kgo.TransactionTimeout(10*time.Minute))
	must(c, producer.BeginTransaction())
	writeBatch(c.T, producer, "ledger", 0, "ab")
	id, epoch, err := producer.ProducerID(c.Context())
	must(c, err)

	c.check("transactions list", fmt.Sprintf("teller %s %d Ongoing", node(), id))
	c.check("transactions describe --transactional-id teller", fmt.Sprintf(`%s teller %d %d Ongoing 600000 \d+ \d+ ledger-0$`, node(), id, epoch))
	c.check("transactions describe-producers --topic ledger --partition 0", fmt.Sprintf(`%d %d -?\d+ 1 \d+ 0$`, id, epoch))
	c.check("transactions find-hanging --topic ledger --partition 0 --max-transaction-timeout 0", `Duration\(min\)$`)
	c.check("transactions forceTerminateTransaction --transactionalId teller")
	c.check("transactions describe-producers --topic ledger --partition 0", fmt.Sprintf(`%d .* None$`, id))
	if producer.EndTransaction(c.Context(), kgo.TryCommit) == nil {
		c.Error("a transaction was committed after the tool had ended it")
	}
	c.refused("transactions abort --topic ledger --partition 0 --start-offset 0", "Could not find any open transactions starting at offset 0")
}
