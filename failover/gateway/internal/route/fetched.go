package route

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/wire"
)

// unreadLimit is how long a client may leave records unread while others wait for their room.
const unreadLimit = 5 * time.Second

// ErrUnread is why such a client's connection is closed.
var ErrUnread = fmt.Errorf("other consumers wait for the room that its records hold, and it has not read them for %s", unreadLimit)

// Fetched is a Fetch response whose records are still where their brokers' answers were read to.
type Fetched struct {
	kmsg.FetchResponse
	// records has an element for each partition, in order.
	records []wire.Records
	rooms   []*room
}

// Client is a connection, as the door has it.
type Client interface {
	Send(wire.Answer) error
	Expel(reason error)
}

func (f *Fetched) add(topic string, answer kmsg.FetchResponseTopicPartition) {
	if n := len(f.Topics); n == 0 || f.Topics[n-1].Topic != topic {
		f.Topics = append(f.Topics, kmsg.FetchResponseTopic{Topic: topic})
	}
	t := &f.Topics[len(f.Topics)-1]
	t.Partitions, f.records = append(t.Partitions, answer), append(f.records, nil)
	if len(answer.RecordBatches) > 0 {
		f.records[len(f.records)-1] = batches(answer.RecordBatches)
	}
}

// Send writes the response without copying its records, and then gives back their room. It must be called exactly once.
func (f *Fetched) Send(to Client, correlationID int32) error {
	defer f.release()
	if i := slices.IndexFunc(f.rooms, func(r *room) bool { return r.charged > 0 }); i >= 0 {
		defer watchUnread(to, f.rooms[i].of)()
	}
	return to.Send(wire.EncodeFetch(correlationID, &f.FetchResponse, f.records))
}

func (f *Fetched) release() {
	for _, r := range f.rooms {
		r.release()
	}
	f.Topics, f.records, f.rooms = nil, nil, nil
}

func watchUnread(client Client, within *budget) (stop func()) {
	var sent atomic.Bool
	timer := time.AfterFunc(unreadLimit, func() {
		for ; !sent.Load(); time.Sleep(keepStep) {
			if within.spent() {
				client.Expel(ErrUnread)
				return
			}
		}
	})
	return func() {
		sent.Store(true)
		timer.Stop()
	}
}

type batches []byte

func (b batches) Len() int { return len(b) }

func (b batches) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(b)
	return int64(n), err
}
