package metadata

import (
	"encoding/json"
	"fmt"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
)

// Every key is its era's root followed by a decide.Key, and every value is
//
//	{"version": 1, "value": <the record as JSON>}
const formatVersion = 1

type envelope[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

func encode(value any) (string, error) {
	data, err := json.Marshal(envelope[any]{Version: formatVersion, Value: value})
	return string(data), err
}

// decode refuses what it does not know: acting on part of the state could break a promise.
func decode(key decide.Key, data []byte) (any, error) {
	// Every process reads thousands of these in a failover, so one that is sound takes a single pass.
	if key.Under(decide.PartitionsPrefix) {
		if e, err := unmarshal[envelope[*decide.Partition]](data); err == nil && e.Version == formatVersion && e.Value != nil {
			return *e.Value, nil
		}
	}
	var e envelope[json.RawMessage]
	if err := json.Unmarshal(data, &e); err != nil {
		return nil, fmt.Errorf("%w: %q is not a Holdfast record: %w", errUnreadable, key, err)
	}
	if e.Version != formatVersion {
		return nil, fmt.Errorf("%w: %q has format version %d, and this release reads %d; run the release that wrote it",
			errUnreadable, key, e.Version, formatVersion)
	}
	value, err := decodeValue(key, e.Value)
	if err != nil {
		return nil, fmt.Errorf("%w: %q: %w", errUnreadable, key, err)
	}
	return value, nil
}

func decodeValue(key decide.Key, data []byte) (any, error) {
	switch {
	case key == decide.ReignKey:
		return unmarshal[decide.Reign](data)
	case key == decide.ElectedKey:
		return unmarshal[decide.Elected](data)
	case key == decide.SessionsKey:
		return unmarshal[decide.Sessions](data)
	case key == eraName:
		return unmarshal[decide.Era](data)
	case key == decide.LineageKey:
		return unmarshal[decide.Lineage](data)
	case key == decide.DrainKey:
		return unmarshal[decide.Drain](data)
	case key == decide.PauseKey:
		return unmarshal[decide.Pause](data)
	case key == decide.OperationKey:
		return unmarshal[decide.Operation](data)
	case key.Under(decide.WebhooksPrefix):
		return unmarshal[decide.Cursor](data)
	case key.Under(decide.HistoryPrefix):
		return unmarshal[decide.Entry](data)
	case key.Under(decide.UsersPrefix):
		return unmarshal[decide.User](data)
	case key.Under(decide.ACLsPrefix):
		return unmarshal[acl.Binding](data)
	case key == decide.ACLTallyKey:
		return unmarshal[decide.ACLTally](data)
	case key.Under(decide.QuotasPrefix):
		return unmarshal[decide.Quota](data)
	case key.Under(decide.BrokersPrefix):
		return unmarshal[decide.Broker](data)
	case key.Under(decide.PostingsPrefix):
		return unmarshal[decide.Posting](data)
	case key.Under(decide.TopicsPrefix):
		topic, err := unmarshal[decide.Topic](data)
		return &topic, err
	case key.Under(decide.PartitionsPrefix):
		return unmarshal[decide.Partition](data)
	case key.Under(decide.ExceptionsPrefix):
		return unmarshal[decide.Exception](data)
	case key.Under(decide.StrandedPrefix):
		return unmarshal[decide.Stranded](data)
	}
	return nil, errUnknownKey
}

func unmarshal[T any](data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}
