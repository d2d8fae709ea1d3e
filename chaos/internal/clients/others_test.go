//go:build compat

package clients

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/chaos/internal/peers"
)

// The settings of docs/clients.md. Those of the Go clients are in their drivers.
var (
	javaSettings = []string{
		"request.timeout.ms=3000", "socket.connection.setup.timeout.ms=1000", "socket.connection.setup.timeout.max.ms=2000",
		"reconnect.backoff.ms=1000", "metadata.max.age.ms=3000",
	}
	librdkafkaSettings = []string{
		"enable.idempotence=true", "socket.timeout.ms=3000", "socket.connection.setup.timeout.ms=2000",
		"topic.metadata.refresh.interval.ms=3000", "reconnect.backoff.max.ms=1000",
	}
	kafkaPythonSettings = []string{"request_timeout_ms=3000", "reconnect_backoff_max_ms=1000"}
	kafkajsSettings     = []string{
		"requestTimeout=3000", "retry.maxRetryTime=500", "producer.retry.retries=120", "producer.metadataMaxAge=3000",
		"consumer.sessionTimeout=6000", "consumer.heartbeatInterval=1000", "consumer.maxWaitTimeInMs=500",
	}
)

var everyClient = slices.Concat(goClients, []client{
	{name: "java", start: scripted(peers.Java, "Driver.java", javaSettings), logsIn: true, idempotent: true, commits: true, aborts: true, sendsOffsets: true},
	{name: "confluent-kafka", start: scripted(peers.Python, "drive_confluent.py", librdkafkaSettings), logsIn: true, idempotent: true, commits: true, aborts: true, sendsOffsets: true},
	{name: "kcat", start: startKcat, logsIn: true, idempotent: true, terse: true, commits: true},
	{name: "kafka-python", start: scripted(peers.Python, "drive_kafka_python.py", kafkaPythonSettings), idempotent: true, commits: true, aborts: true, sendsOffsets: true},
	{name: "kafkajs", start: scripted(peers.Node, "drive_kafkajs.js", kafkajsSettings), onlySeeds: true, commits: true, aborts: true, sendsOffsets: true},
})

func TestEveryClient(t *testing.T) { onHoldfast(t, everyClient) }

// This shows that what the other tests excuse in a client, it also does on Apache Kafka.
func TestEveryClientReadsTheSameFromKafka(t *testing.T) {
	c := connect(t, peers.StartKafka(t, "log.cleaner.backoff.ms=200", "log.initial.task.delay.ms=0"))
	c.apache = true
	reading(t, c, everyClient)
}

func TestTheManualGivesTheSettingsThatAreTested(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/clients.md")
	must(t, err)
	for _, setting := range slices.Concat(javaSettings, librdkafkaSettings, kafkaPythonSettings, kafkajsSettings) {
		if !strings.Contains(string(manual), "`"+setting+"`") {
			t.Errorf("docs/clients.md does not give %s", setting)
		}
	}
}
