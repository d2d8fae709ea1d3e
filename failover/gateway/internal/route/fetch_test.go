package route_test

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover/gateway/internal/route"
	"github.com/holdfast/holdfast/internal/batch"
)

// fetching reads partitions 0, 1 and so on from the offsets, and waits for longer than any test does.
func fetching(topic string, offsets ...int64) *kmsg.FetchRequest {
	req, t := kmsg.NewPtrFetchRequest(), kmsg.FetchRequestTopic{Topic: topic}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 1<<20
		t.Partitions = append(t.Partitions, p)
	}
	req.Version, req.MinBytes, req.MaxWaitMillis, req.Rack, req.Topics = 12, 1, 240_000, "east", []kmsg.FetchRequestTopic{t}
	return req
}

// ends has the offset after each partition's records, or 0. None may have an error, or name a broker.
func (r rig) ends(resp kmsg.Response) (ends []int64) {
	r.t.Helper()
	for i, p := range resp.(*kmsg.FetchResponse).Topics[0].Partitions {
		if p.Partition != int32(i) || p.ErrorCode != 0 || p.PreferredReadReplica != -1 || p.CurrentLeader.LeaderID != -1 {
			r.t.Fatalf("in place %d is %+v", i, p)
		}
		ends = append(ends, 0)
		for rest := p.RecordBatches; len(rest) > 0; {
			h, err := batch.ParseHeader(rest)
			r.check(err)
			ends[i], rest = int64(h.End()), rest[h.Size:]
		}
	}
	return ends
}

func stalledFetch(r rig) {
	r.create("stalled", 2)
	r.write("stalled", 1, 0, 1)
	r.taps[2].stall(r.t)
	s, before := r.session(), r.taps[2].asked.Load()
	resp := ask[*kmsg.FetchResponse](s, fetching("stalled", 0, 0))
	r.want("the first fetch", r.ends(resp), []int64{1, 0})
	r.want("a watermark that is not known", resp.Topics[0].Partitions[1].HighWatermark, int64(-1))

	for offset := int64(1); offset < 4; offset++ {
		r.write("stalled", 1, 0)
		r.want("a later fetch", r.ends(ask[kmsg.Response](s, fetching("stalled", offset, 0))), []int64{offset + 1, 0})
	}
	r.taps[2].resume()
	resp = ask[*kmsg.FetchResponse](s, fetching("stalled", 4, 0))
	r.want("the fetch after the stall", r.ends(resp), []int64{0, 1})
	r.want("a watermark that was heard", resp.Topics[0].Partitions[0].HighWatermark, int64(4))
	r.want("the requests to the stalled broker", r.taps[2].asked.Load()-before, int64(1))

	r.taps[2].stall(r.t)
	brief := fetching("stalled", 4, 0)
	brief.MaxWaitMillis = 10
	r.want("a fetch whose time is up", r.ends(ask[kmsg.Response](r.session(), brief)), []int64{0, 0})
}

func seekingFetch(r rig) {
	r.create("sought", 2)
	r.write("sought", 1, 0, 1)
	s := r.session()
	// This leaves a long poll at the end of partition 1.
	r.want("before the seek", r.ends(ask[kmsg.Response](s, fetching("sought", 0, 1))), []int64{1, 0})
	r.want("after it", r.ends(ask[kmsg.Response](s, fetching("sought", 1, 0))), []int64{0, 1})

	code := func(req *kmsg.FetchRequest, i int) error {
		return kerr.ErrorForCode(ask[*kmsg.FetchResponse](s, req).Topics[0].Partitions[i].ErrorCode)
	}
	r.want("past the end", code(fetching("sought", 1, 9), 1), kerr.OffsetOutOfRange)
	r.want("no such partition", code(fetching("sought", 1, 1, 0), 2), kerr.UnknownTopicOrPartition)
	ahead := fetching("sought", 9)
	ahead.Topics[0].Partitions[0].CurrentLeaderEpoch = 1 << 30
	r.want("an epoch that the leader has not seen", code(ahead, 0), kerr.UnknownLeaderEpoch)

	opening := fetching("sought", 0)
	opening.SessionEpoch = 0
	r.want("the session", ask[*kmsg.FetchResponse](s, opening).SessionID, int32(0))
	opening.SessionID, opening.SessionEpoch = 7, 1
	r.want("an incremental fetch", ask[*kmsg.FetchResponse](s, opening).ErrorCode, kerr.FetchSessionIDNotFound.Code)
}

// growingFetch asks as Java does, which leaves out a partition until it has handed over its records.
func growingFetch(r rig) {
	const size = 100_000
	r.create("growing", 4)
	r.write("growing", size, 1)
	r.write("growing", 1, 0, 3)
	r.taps[2].stall(r.t)
	s, before := r.session(), r.taps[2].asked.Load()
	r.want("the first fetch", r.ends(ask[kmsg.Response](s, fetching("growing", 0, 0))), []int64{1, 0})
	r.taps[2].resume()
	r.until("the late records", func() bool { return r.gauge("answer_bytes") >= size })
	r.want("the fetch of more partitions", r.ends(ask[kmsg.Response](s, fetching("growing", 1, 0, 0, 0))), []int64{0, 1, 0, 0})
	r.want("the requests for them", r.taps[2].asked.Load()-before, int64(1))
	r.want("the next", r.ends(ask[kmsg.Response](s, fetching("growing", 1, 1, 0, 0))), []int64{0, 0, 0, 1})
}

// fairFetch has room for one batch a fetch, and a client that never reorders its partitions or moves on.
func fairFetch(r rig) {
	r.create("fair", 4)
	r.write("fair", 1000, 0, 1, 2, 3)
	s, req, served := r.session(), fetching("fair", 0, 0, 0, 0), make([]int, 4)
	req.MaxBytes = 1500
	r.until("every partition to be served thrice", func() bool {
		ends := r.ends(ask[kmsg.Response](s, req))
		served[slices.Index(ends, 1)]++
		if slices.Sort(ends); ends[2] != 0 {
			r.t.Fatal("a fetch has more than max_bytes")
		}
		return slices.Min(served) >= 3
	})
}

func boundedFetch(r rig) {
	const size = recordBudget * 3 / 4
	r.create("large", 2)
	r.write("large", size, 0)
	r.awaitGauge("answer_bytes", 0)
	poll := r.session().pipeline(fetching("large", 1, 0))

	reply, err := r.session().Handle(r.ctx(), "test", fetching("large", 0))
	r.check(err)
	unsent, err := reply()
	r.check(err)
	next := r.session().pipeline(fetching("large", 0))
	r.awaitGauge("waiting_answers", 1)
	r.want("the bytes held", r.gauge("answer_bytes"), float64(recordBudget))
	r.write("large", 1, 1)
	answers, err := poll()
	r.check(err)
	r.want("a small answer meanwhile", r.ends(answers[0]), []int64{0, 1})
	r.check(unsent.(*route.Fetched).Send(new(received), 0))
	answers, err = next()
	r.check(err)
	r.want("the fetch that waited", r.ends(answers[0]), []int64{1})

	// A busy client's records, which came too late for its last fetch, give way to another's. They are not lost.
	r.taps[1].stall(r.t)
	busy := r.session()
	r.want("the busy client's fetch", r.ends(ask[kmsg.Response](busy, fetching("large", 0, 0))), []int64{0, 1})
	r.taps[1].resume()
	r.awaitGauge("answer_bytes", recordBudget)
	r.want("the other's", r.ends(ask[kmsg.Response](r.session(), fetching("large", 0))), []int64{1})
	// Its next fetch waits a while for them, or the quicker broker would win every time.
	r.taps[1].stall(r.t)
	began := time.Now()
	r.want("the busy client's next", r.ends(ask[kmsg.Response](busy, fetching("large", 0, 0))), []int64{0, 1})
	if took := time.Since(began); took < route.AwaitLimit {
		r.t.Errorf("it waited only %s", took)
	}
	r.taps[1].resume()
	r.want("its last", r.ends(ask[kmsg.Response](busy, fetching("large", 0, 1))), []int64{1, 0})
	r.awaitGauge("answer_bytes", 0)
}
