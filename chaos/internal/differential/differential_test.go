//go:build compat

package differential

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const defaultSeeds = 12

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds each kind of sequence gets")
)

// leastPairs is how many pairs of an API and an error code a whole run must compare. It catches
// sequences that have stopped reaching what they are written to reach.
const leastPairs = 150

// aboutUsers are compared by package rights, between brokers that have security.
var aboutUsers = []kmsg.Key{
	kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs,
	kmsg.DescribeClientQuotas, kmsg.AlterClientQuotas, kmsg.DescribeUserSCRAMCredentials, kmsg.AlterUserSCRAMCredentials,
}

var kinds = map[string]func(*sequence){
	"topics":       playTopics,
	"moves":        playMoves,
	"records":      playRecords,
	"groups":       playGroups,
	"transactions": playTransactions,
}

func TestSameAnswersAsKafka(t *testing.T) {
	p := startPair(t)
	played := 0
	for _, kind := range sortedKeys(kinds) {
		t.Run(kind, func(t *testing.T) {
			for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					played++
					kinds[kind](p.sequence(t, kind, seed))
				})
			}
		})
	}
	t.Log(p.tally)
	if t.Failed() || *firstSeed != 1 || played < defaultSeeds*len(kinds) {
		return
	}
	if n := p.tally.pairs(); n < leastPairs {
		t.Errorf("only %d pairs were compared, want at least %d", n, leastPairs)
	}
	for _, api := range p.served {
		if p.tally.codes[api] == nil && !slices.Contains(aboutUsers, api) {
			t.Errorf("Holdfast serves %s, and no sequence sends it", api.Name())
		}
	}
	for i, a := range allowances() {
		if !p.tally.used[i] {
			t.Errorf("no request needed this allowance: %+v", a)
		}
	}
}

func (p *pair) sequence(t *testing.T, kind string, seed uint64) *sequence {
	s := &sequence{pair: p, Rand: rand.New(rand.NewPCG(seed, 0)), t: t, seed: seed, began: time.Now()}
	s.prefix = fmt.Sprintf("%s-%s-%d-", namespace, kind, seed)
	t.Cleanup(func() {
		// A sequence that failed may have left an answer unread.
		p.kafka.close()
		p.holdfast.close()
		if t.Failed() && len(s.steps) > 0 {
			t.Log(s.story())
		}
	})
	return s
}
