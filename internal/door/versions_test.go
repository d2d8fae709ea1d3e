package door

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTheManualListsTheRequestsThatAreServed(t *testing.T) {
	manual, err := os.ReadFile("../../docs/clients.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "\n## Requests\n")
	section, _, _ = strings.Cut(section, "\n## ")
	// A row has names, and then their versions. Kafka writes Id where kmsg writes ID.
	listed := map[string]string{}
	for line := range strings.Lines(section) {
		if cells := strings.Split(line, "|"); len(cells) > 3 && strings.ContainsAny(cells[2], "0123456789") {
			for name := range strings.SplitSeq(cells[1], ",") {
				listed[strings.ToLower(strings.TrimSpace(name))] += strings.TrimSpace(cells[2])
			}
		}
	}
	unserved := maps.Clone(listed)
	for _, r := range apiVersions().ApiKeys {
		name, want := kmsg.NameForKey(r.ApiKey), fmt.Sprint(r.MinVersion)
		if r.ApiKey == kmsg.AlterPartitionAssignments.Int16() {
			name = "AlterPartitionReassignments" // as Kafka calls it
		}
		if r.MaxVersion > r.MinVersion {
			want += fmt.Sprint("–", r.MaxVersion)
		}
		if got := listed[strings.ToLower(name)]; got != want {
			t.Errorf("docs/clients.md gives %s the versions %q, and the door %s", name, got, want)
		}
		delete(unserved, strings.ToLower(name))
	}
	if len(unserved) > 0 {
		t.Errorf("docs/clients.md lists requests that are not served: %v", unserved)
	}
}
