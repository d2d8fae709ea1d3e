package metadata

import (
	"errors"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// FuzzDecode holds that a value in etcd is either refused as unreadable, or is a record that a view
// can hold and that is the same after being written again.
func FuzzDecode(f *testing.F) {
	id := stream.TopicID{1}
	name := decide.Key("east/" + stream.Partition{Topic: id}.String())
	member := decide.Member{Broker: 1, Session: 2}
	for key, value := range map[decide.Key]any{
		decide.ReignKey:                decide.Reign{ClusterID: "c", Term: 2, Active: "west"},
		decide.ElectedKey:              decide.Elected{Name: "east-controller"},
		decide.ACLTallyKey:             decide.ACLTally{Count: 1},
		decide.ACLsPrefix + "digest":   acl.Deny(acl.Everyone, kmsg.ACLOperationAlterConfigs, acl.TransactionalID("t")),
		decide.SessionsKey:             decide.Sessions{Last: 7},
		decide.BrokersPrefix + "1":     decide.Broker{Session: 2, Live: true, Disk: 1 << 63, Damaged: map[string]stream.Session{"p": 1}},
		decide.TopicsPrefix + "t":      &decide.Topic{ID: id, Name: "t", MinInSync: 1, Replicas: map[string][][]stream.BrokerID{"east": {{1, 2}}}},
		decide.PartitionsPrefix + name: decide.Partition{Leader: member, ISR: []decide.Member{member}, Term: 1},
		decide.ExceptionsPrefix + name: decide.Exception{Reason: decide.ReasonSilent},
	} {
		text, err := encode(value)
		if err != nil {
			f.Fatal(err)
		}
		if got, err := decode(key, []byte(text)); err != nil || !reflect.DeepEqual(got, value) {
			f.Fatalf("%s came back as %+v, %v", text, got, err)
		}
		f.Add(string(key), []byte(text))
	}
	for _, text := range []string{`{"version":2,"value":{}}`, `{"version":1}`, `{"version":1,"value":null}`, ""} {
		f.Add(string(decide.ReignKey), []byte(text))
	}

	f.Fuzz(func(t *testing.T, name string, data []byte) {
		key := decide.Key(name)
		value, err := decode(key, data)
		if err != nil {
			if !errors.Is(err, errUnreadable) {
				t.Fatalf("%v would be retried for ever", err)
			}
			return
		}
		text, err := encode(value)
		if err != nil {
			t.Fatal(err)
		}
		again, err := decode(key, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if second, err := encode(again); err != nil || second != text {
			t.Errorf("%s came back as %s, %v", text, second, err)
		}
		held := emptySnapshot(decide.Era{}).with(1, []decide.Record{{Key: key, Revision: 1, Value: value}}).Get(key)
		if held.Value == nil || !reflect.DeepEqual(held.Value, value) {
			t.Errorf("a view holds %+v as %+v", value, held)
		}
	})
}
