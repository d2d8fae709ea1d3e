package decide

import (
	"encoding/hex"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/stream"
)

// Key names a record, or is a prefix of such names. Its first element says the record's type.
type Key string

// The single records, and the prefixes of the others.
const (
	ReignKey    Key = "reign"
	ElectedKey  Key = "elected"
	SessionsKey Key = "sessions"
	DrainKey    Key = "drain"
	LineageKey  Key = "lineage"

	PauseKey       Key = "pause"
	OperationKey   Key = "operation"
	HistoryPrefix  Key = "history/"
	WebhooksPrefix Key = "webhooks/"

	ACLTallyKey  Key = "acl-tally"
	UsersPrefix  Key = "users/"
	ACLsPrefix   Key = "acls/"
	QuotasPrefix Key = "quotas/"

	BrokersPrefix    Key = "brokers/"
	PostingsPrefix   Key = "postings/"
	TopicsPrefix     Key = "topics/"
	PartitionsPrefix Key = "partitions/"
	ExceptionsPrefix Key = "exceptions/"
	StrandedPrefix   Key = "stranded/"
)

// Under reports whether k begins with prefix.
func (k Key) Under(prefix Key) bool { return strings.HasPrefix(string(k), string(prefix)) }

// BrokerKey holds a [Broker].
func BrokerKey(id stream.BrokerID) Key {
	place := &brokerKeys[uint32(id)%uint32(len(brokerKeys))]
	known := place.Load()
	if known == nil || known.id != id {
		known = &brokerKey{id, BrokersPrefix + Key(strconv.Itoa(int(id)))}
		place.Store(known)
	}
	return known.key
}

// brokerKeys saves spelling them out, which a look at one partition would do a dozen times.
var brokerKeys [251]atomic.Pointer[brokerKey]

type brokerKey struct {
	id  stream.BrokerID
	key Key
}

// TopicKey holds a [*Topic].
func TopicKey(name string) Key { return TopicsPrefix + Key(name) }

// PartitionKey holds a [Partition].
func PartitionKey(region string, p stream.Partition) Key {
	return keyOf(PartitionsPrefix, region, p)
}

// ExceptionKey holds the [Exception] for one partition of a standby.
func ExceptionKey(region string, p stream.Partition) Key {
	return keyOf(ExceptionsPrefix, region, p)
}

// BlanketKey holds the [Exception] that covers every partition of a standby, present and future.
func BlanketKey(region string) Key { return exceptionsOf(region) + "all" }

// topicBlanketKey holds the [Exception] that covers every partition of one topic in a standby.
func topicBlanketKey(region string, id stream.TopicID) Key {
	return exceptionsOf(region) + Key(id.String())
}

// keyOf ends in p.String(), and allocates once.
func keyOf(prefix Key, region string, p stream.Partition) Key {
	key := append(append(append(make([]byte, 0, 128), prefix...), region...), '/')
	return Key(strconv.AppendInt(append(hex.AppendEncode(key, p.Topic[:]), '-'), int64(p.Index), 10))
}

func partitionsOf(region string) Key { return PartitionsPrefix + Key(region) + "/" }
func exceptionsOf(region string) Key { return ExceptionsPrefix + Key(region) + "/" }
