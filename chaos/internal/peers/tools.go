package peers

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

// tools has the main class behind each of the scripts kafka-NAME.sh.
var tools = map[string]string{
	"topics":              "org.apache.kafka.tools.TopicCommand",
	"configs":             "kafka.admin.ConfigCommand",
	"consumer-groups":     "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	"get-offsets":         "org.apache.kafka.tools.GetOffsetShell",
	"delete-records":      "org.apache.kafka.tools.DeleteRecordsCommand",
	"transactions":        "org.apache.kafka.tools.TransactionsCommand",
	"acls":                "org.apache.kafka.tools.AclCommand",
	"reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
	"storage":             "kafka.tools.StorageTool",
}

// Tool runs what kafka-NAME.sh runs, and returns its standard output. If the tool fails, the error
// has all that it printed.
func Tool(t testing.TB, name string, args ...string) (string, error) {
	t.Helper()
	if tools[name] == "" {
		t.Fatalf("no tool is called %q; add its class to the table in package peers", name)
	}
	var out, complaints bytes.Buffer
	cmd := Java(t, tools[name], args...)
	cmd.Stdout, cmd.Stderr = &out, &complaints
	if err := cmd.Run(); err != nil {
		return out.String(), fmt.Errorf("kafka-%s %s: %w\n%s%s", name, strings.Join(args, " "), err, &out, &complaints)
	}
	return out.String(), nil
}
