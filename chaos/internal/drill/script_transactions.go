package drill

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/history"
	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/regions"
)

// banking is random's policy, with a cleaner that is nearly always at work.
var banking = regions.Policy{
	Standby: restless.Standby, Failover: restless.Failover,
	Storage: regions.StoragePolicy{ScrubEvery: quickScrub, CleanEvery: 500 * time.Millisecond},
}

// transactions runs a bank beside the usual clients, under random's faults. Those never force a
// promotion, so every transaction must stay whole.
func transactions(r *run) {
	bank, err := workload.OpenBank(r.ctx, workload.BankConfig{
		Bootstrap: r.deployment.Entrances().Addresses(), Credentials: r.deployment.AsUser(), Seed: r.config.Seed, ClientDefaults: r.config.ClientDefaults,
	})
	r.must(err)
	r.bank = bank
	r.awaitBank()
	r.findCompacted()
	r.awaitHealth()
	random(r)
}

// awaitBank waits for new commits from all of the bank, if there is one.
func (r *run) awaitBank() {
	if r.bank == nil {
		return
	}
	since := r.bank.Now()
	r.await(recoveryLimit, func() error { return r.bank.Idle(since) })
	r.step("every teller, and a bookkeeper, has committed a new transaction")
}

// judgeBank returns the anomalies of the bank, if there is one.
func (r *run) judgeBank() ([]history.Anomaly, error) {
	if r.bank == nil {
		return nil, nil
	}
	r.step("closing the bank, and reading its books with a fresh client")
	books, err := r.bank.Finish(r.ctx)
	if err != nil {
		return nil, err
	}
	r.books = books
	v := history.CheckBank(books)
	r.figure("committed_transactions", int64(v.Outcomes[history.Committed]))
	r.figure("aborted_transactions", int64(v.Outcomes[history.Aborted]))
	r.figure("unknown_transactions", int64(v.Outcomes[history.Unknown]))
	r.figure("compacted_records", int64(v.Compacted))
	r.step("checked %d committed transactions, %d aborted, and %d of unknown outcome, of which %d had landed; %d balances were compacted away",
		v.Outcomes[history.Committed], v.Outcomes[history.Aborted], v.Outcomes[history.Unknown], v.Landed, v.Compacted)
	if v.Compacted == 0 {
		r.fail(errors.New("no balance was compacted away, so the drill proves nothing of compaction; give it a longer --duration"))
	}
	return v.Anomalies, nil
}
