package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	syncLedger, asyncLedger = "bank-sync", "bank-async"
	postingsTopic           = "bank-postings"
	balancesTopic           = "bank-balances"
	keepersGroup            = "bookkeepers"

	// The accounts are dealt to the branches. Each branch has a partition of one ledger, and one
	// each of the postings and the balances.
	ledgerPartitions = 3
	branches         = 2 * ledgerPartitions
	accounts         = 40 * branches

	tellers, keepers = 6, 2
)

var bankTopics = []struct {
	name       string
	partitions int32
	settings   map[string]*string
}{
	{syncLedger, ledgerPartitions, nil},
	{asyncLedger, ledgerPartitions, map[string]*string{stream.ProtectionConfig: new("async")}},
	{postingsTopic, branches, nil},
	{balancesTopic, branches, map[string]*string{
		"cleanup.policy": new("compact"), "segment.bytes": new("2048"), "min.cleanable.dirty.ratio": new("0.01"), "delete.retention.ms": new("1000"),
	}},
}

// shelves lists the partitions of some of the bank's topics, or of all.
func shelves(topics ...string) (list []history.Shelf) {
	for _, t := range bankTopics {
		for p := range t.partitions {
			if len(topics) == 0 || slices.Contains(topics, t.name) {
				list = append(list, history.Shelf{Topic: t.name, Partition: p})
			}
		}
	}
	return list
}

func shelfOf(e history.Entry) history.Shelf {
	branch := e.Account % branches
	switch {
	case e.Role == history.Posting:
		return history.Shelf{Topic: postingsTopic, Partition: branch}
	case e.Role == history.Balance:
		return history.Shelf{Topic: balancesTopic, Partition: branch}
	case branch < ledgerPartitions:
		return history.Shelf{Topic: syncLedger, Partition: branch}
	}
	return history.Shelf{Topic: asyncLedger, Partition: branch - ledgerPartitions}
}

// BankConfig describes a Bank.
type BankConfig struct {
	// Bootstrap is all that the clients are told. It must span the regions, since new ones start at any time.
	Bootstrap []string
	// Credentials are the clients' options for TLS and SASL.
	Credentials []kgo.Opt
	// Seed fixes each client's transfers, and how it ends them.
	Seed uint64
	// ClientDefaults leaves franz-go's MetadataMinAge and retry backoff alone.
	ClientDefaults bool
}

// Bank is the transactional workload: tellers that transfer money, bookkeepers that consume the transfers
// and produce balances exactly once, and an auditor. As in any application, a transactional client that
// is given an error is replaced by a new one with the same id.
type Bank struct {
	*bankRecorder
	config BankConfig
	// open ends every client at once. Before that, tellers and keepers stop between transactions.
	open, tellers, keepers *crew
	// clerk writes no transaction.
	clerk *kgo.Client
}

// OpenBank creates the topics and starts the clients. They run until Finish or Close, or until ctx ends.
func OpenBank(ctx context.Context, config BankConfig) (*Bank, error) {
	b := &Bank{bankRecorder: newBankRecorder(), config: config, open: newCrew(ctx)}
	b.tellers, b.keepers = newCrew(b.open.ctx), newCrew(b.open.ctx)
	if err := b.start(ctx); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Bank) start(ctx context.Context) (err error) {
	if b.clerk, err = kgo.NewClient(b.options("clerk")...); err != nil {
		return err
	}
	b.closeWithBank(b.clerk)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, t := range bankTopics {
		if created, err := kadm.NewClient(b.clerk).CreateTopic(ctx, t.partitions, -1, t.settings, t.name); err != nil {
			return fmt.Errorf("create topic %s: %w %s", t.name, err, created.ErrMessage)
		}
	}

	seeds := rand.New(rand.NewPCG(b.config.Seed, 1))
	hire := func(c *crew, name string, work func(*worker, context.Context)) {
		w := &worker{Bank: b, name: name, rng: rand.New(rand.NewPCG(seeds.Uint64(), 0))}
		c.start(func(ctx context.Context) { work(w, ctx) })
	}
	for i := range tellers {
		hire(b.tellers, fmt.Sprint("teller-", i), (*worker).tell)
	}
	hire(b.tellers, "deserter", (*worker).desert)
	hire(b.tellers, "zombie", (*worker).haunt)
	for i := range keepers {
		hire(b.keepers, fmt.Sprint("bookkeeper-", i), (*worker).keepBooks)
	}
	b.open.start(b.audit)
	return nil
}

// options are those of every client of the bank. An offset that is out of range is an error.
func (b *Bank) options(name string, more ...kgo.Opt) []kgo.Opt {
	options := append(impatientOptions(),
		kgo.SeedBrokers(b.config.Bootstrap...), kgo.ClientID(name), kgo.WithContext(b.open.ctx),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()),
		kgo.ProducerOnDataLossDetected(func(topic string, partition int32) {
			b.complain(name, fmt.Errorf("partition %d of %s has forgotten this producer's records, or refused their sequence", partition, topic))
		}))
	if !b.config.ClientDefaults {
		options = append(options, eagerOptions()...)
	}
	return slices.Concat(options, b.config.Credentials, more)
}

// closeWithBank has a client closed when the bank is, which fails whatever it waits for. The function
// that it returns closes it sooner.
func (b *Bank) closeWithBank(c *kgo.Client) (closeNow func()) {
	closeOnce := sync.OnceFunc(c.Close)
	forget := context.AfterFunc(b.open.ctx, closeOnce)
	return func() {
		forget()
		closeOnce()
	}
}

// Idle names a teller that has committed nothing that it began after a moment on the bank's clock, or
// the bookkeepers if none has. It returns nil if there is none.
func (b *Bank) Idle(since time.Duration) error {
	busy := b.committersAfter(since)
	for i := range tellers {
		if name := fmt.Sprint("teller-", i); !busy[name] {
			return fmt.Errorf("no service: %s has committed no new transaction", name)
		}
	}
	for i := range keepers {
		if busy[fmt.Sprint("bookkeeper-", i)] {
			return nil
		}
	}
	return fmt.Errorf("no service: the %s have committed no new transaction", keepersGroup)
}

// Close stops every client at once. It may be called again.
func (b *Bank) Close() {
	b.seal()
	b.open.stop()
	b.tellers.stop()
	b.keepers.stop()
}
