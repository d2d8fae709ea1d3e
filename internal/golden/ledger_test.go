package golden

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/testkafka"
)

const ledgerPages = int32(ledger.Notes) + 1

var orders = kafka.Partition{Topic: "orders"}

// ledgerRecord is a line of ledger.jsonl: the last record of a key.
type ledgerRecord struct {
	Page  int32           `json:"page"`
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

func connect(t *testing.T) (east, west *testkafka.Cluster, l *ledger.Ledger) {
	east, west = testkafka.Start(t, "east"), testkafka.Start(t, "west")
	pair, err := ledger.Connect(t.Context(), east.Endpoint, west.Endpoint)
	check(t, err)
	t.Cleanup(pair.Close)
	return east, west, pair.Target
}

// writeLedger has a worker copy transactions, so that the offsets differ, and then promotes the target.
func writeLedger(t *testing.T) (file, said []byte) {
	east, west, l := connect(t)
	ctx := t.Context()
	east.Create(orders.Topic, 1)
	producer := east.NewClient(kgo.TransactionalID("payments"))
	for i, commit := range []kgo.TransactionEndTry{true, false, true, true, true} {
		check(t, errors.Join(producer.BeginTransaction(), producer.ProduceSync(ctx, testkafka.Numbered(orders, 2*i, 2*i+2)...).FirstErr(), producer.EndTransaction(ctx, commit)))
	}
	east.Commit("billing", orders, 7)
	stop := testkafka.Go(t, func(ctx context.Context, logger *slog.Logger) error {
		return copying.Run(ctx, copying.Config{Source: east.Endpoint, Target: west.Endpoint, Name: "worker", Logger: logger, Standing: true, FromOrigin: true})
	})
	west.AwaitCommitted("billing", orders, 3)
	var copied *ledger.Copy
	testkafka.Await(t, func() (err error) {
		if err = l.Sync(ctx); err == nil {
			copied, err = l.Copy(orders)
		}
		if err == nil && (copied == nil || copied.Done.Source != east.Edge(kafka.End, orders)) {
			err = errors.New("the copy is behind")
		}
		return err
	})
	stop()
	// A worker stores a chunk only once it has far more runs.
	check(t, l.Hold(ctx, ledger.LaneOf(orders), "worker", func(pen *ledger.Pen) error {
		runs, head := offsetmap.Runs(slices.Collect(copied.Recent.All())), copied.Head
		head.Recent = runs[1:].Pack()
		return pen.Write(ctx, head.PutChunk(runs[:1].Pack()), head.Record())
	}))
	check(t, l.Edit(ctx, "admin", func() ([]ledger.Record, error) {
		reign, err := l.Reign()
		entry := decide.Entry{Seq: 1, Term: 2, Operation: 1, At: time.Now().UTC(), Action: decide.ActionFailover, Who: "admin", Outcome: decide.Done, From: "east", To: "west"}
		return []ledger.Record{reign.Promote(l.Self).Record(), ledger.Entry{Entry: entry}.Record()}, err
	}))
	check(t, errors.Join(lane.Seal(ctx, l, "admin"), l.Sync(ctx)))

	var lines bytes.Buffer
	for page := range ledgerPages {
		all := west.Read(kafka.Stable, kafka.Partition{Topic: l.Topic(), Index: page})
		for i, r := range all {
			if r.Value != nil && !slices.ContainsFunc(all[i+1:], func(later *kgo.Record) bool { return bytes.Equal(later.Key, r.Key) }) {
				check(t, json.NewEncoder(&lines).Encode(ledgerRecord{page, string(r.Key), r.Value}))
			}
		}
	}
	return lines.Bytes(), describeLedger(t, l).bytes()
}

func describeLedger(t *testing.T, l *ledger.Ledger) (tr transcript) {
	reign, reignErr := l.Reign()
	history, historyErr := ledger.History(l)
	c, err := l.Copy(orders)
	check(t, errors.Join(reignErr, historyErr, err))
	tr.add("reign began in %s, and has %s in term %d", reign.Origin, reign.All.Active, reign.All.Term)
	for _, e := range history {
		tr.add("history %d %s from %s to %s by %s", e.Seq, e.Action, e.From, e.To, e.Who)
	}
	tr.add("head %s from %s done=%v sealed=%t chunks=%d", c.Partition, c.Source, c.Done, c.Sealed, len(c.Stored))
	for offset := range c.Done.Source + 1 {
		tr.add("forward %d is %d", offset, c.Map().Forward(offset))
	}
	for offset := range c.Done.Target + 1 {
		tr.add("backward %d is %d", offset, c.Map().Backward(offset))
	}
	return tr
}

// openLedger puts a release's records in a cluster, with one text in them replaced.
func openLedger(t *testing.T, release, old, replacement string) (l *ledger.Ledger, stored []ledgerRecord) {
	_, west, l := connect(t)
	west.Create(l.Topic(), ledgerPages)
	var all []*kgo.Record
	for line := range strings.Lines(strings.ReplaceAll(string(readFile(t, release, "ledger.jsonl")), old, replacement)) {
		var r ledgerRecord
		check(t, json.Unmarshal([]byte(line), &r))
		stored, all = append(stored, r), append(all, &kgo.Record{Topic: l.Topic(), Partition: r.Page, Key: []byte(r.Key), Value: r.Value})
	}
	west.Produce(all...)
	return l, stored
}

func reread[T any](l *ledger.Ledger, table, name string) (any, error) {
	return ledger.Table[T](table).Get(l, name)
}

var tables = map[string]func(l *ledger.Ledger, table, name string) (any, error){
	"reign": reread[ledger.Reign], "entry": reread[ledger.Entry], "head": reread[ledger.Head], "runs": reread[offsetmap.Chunk],
	"pulse": reread[ledger.Pulse], "topic": reread[ledger.Topic], "topics": reread[ledger.TopicsNote], "acls": reread[ledger.ACLsNote],
	"groups": reread[ledger.GroupsNote], "group-pass": reread[ledger.GroupPass],
}

func testLedger(t *testing.T, release string) {
	l, stored := openLedger(t, release, "", "")
	check(t, l.Sync(t.Context()))
	describeLedger(t, l).mustMatch(t, readFile(t, release, "ledger.txt"))
	for _, r := range stored {
		table, name, _ := strings.Cut(r.Key, " ")
		if read := tables[strings.Split(table, "/")[0]]; read != nil {
			value, err := read(l, table, name)
			check(t, err)
			again, err := json.Marshal(map[string]any{"version": 1, "value": value})
			check(t, err)
			mustKeep(t, r.Key, r.Value, again)
		}
	}

	l, _ = openLedger(t, release, `{"version":1,`, `{"version":99,`)
	refused(t, "a ledger's record", l.Sync(t.Context()), "version 99")
	// The first byte of a chunk is its format, and base64 writes 1 as AQ.
	l, _ = openLedger(t, release, `"value":"AQ`, `"value":"Yw`)
	check(t, l.Sync(t.Context()))
	_, err := l.Copy(orders)
	refused(t, "an offset map", err, "format 99")
}
