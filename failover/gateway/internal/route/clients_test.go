package route_test

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
)

// clients takes a transactional producer and a group through the real gateways, the loss of one, and a failover.
func clients(r rig) {
	const topic, partitions, group = "orders", 6, "readers"
	producer := r.client(r.Gateways(), kgo.TransactionalID("writer"))
	admin := kadm.NewClient(producer)
	// An async topic has a gap after the failover.
	_, err := admin.CreateTopic(r.ctx(), partitions, -1, map[string]*string{"holdfast.protection": new("async")}, topic)
	r.check(err)
	consumer := r.client(r.Gateways(), kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group), kgo.DisableAutoCommit(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(time.Minute))

	ends := make([]int64, partitions)
	round := func(r rig, name string) {
		var want, got []string
		for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
			r.check(producer.BeginTransaction())
			var records []*kgo.Record
			for p := range int32(partitions) {
				records = append(records, &kgo.Record{Topic: topic, Partition: p, Value: fmt.Append(nil, name, p, commit)})
				if commit {
					want = append(want, string(records[p].Value))
				}
			}
			r.check(producer.ProduceSync(r.ctx(), records...).FirstErr())
			r.check(producer.EndTransaction(r.ctx(), commit))
		}
		for ctx := r.ctx(); len(got) < len(want); {
			fetches := consumer.PollFetches(ctx)
			r.check(fetches.Err())
			fetches.EachRecord(func(record *kgo.Record) {
				got, ends[record.Partition] = append(got, string(record.Value)), record.Offset+1
			})
		}
		slices.Sort(got)
		r.want("the records", got, want)
		r.check(consumer.CommitUncommittedOffsets(r.ctx()))
		r.want("the commit", r.committed(group, topic), ends[0])
	}

	r.run("work", func(r rig) {
		round(r, "first")
		listed, err := admin.ListTransactions(r.ctx(), nil, nil)
		r.check(err)
		described, err := admin.DescribeTransactions(r.ctx(), "writer", "nobody")
		r.check(err)
		if _, known := listed["writer"]; !known || described["writer"].Err != nil || !errors.Is(described["nobody"].Err, kerr.TransactionalIDNotFound) {
			r.t.Errorf("the transactions are listed as %v, and described as %v", listed, described)
		}
	})

	r.run("read their own writes", func(r rig) {
		s := r.session()
		for i := range 5 {
			value := fmt.Sprint(1_000_000 + i)
			answers, err := s.pipeline(
				&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
					ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
					Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "max.message.bytes", Value: &value}},
				}}},
				&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
					{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{"max.message.bytes"}},
				}})()
			r.check(err)
			r.want("the setting", *answers[1].(*kmsg.DescribeConfigsResponse).Resources[0].Configs[0].Value, value)
		}
	})

	r.run("carry on when a gateway stops", func(r rig) {
		gateways := r.Topology.Gateways()
		r.Stop(gateways[1].Name)
		r.AwaitSample(gateways[0].Name, "holdfast_gateway_pool_nodes", 1)
		round(r, "second")
	})

	r.run("carry on through a failover", func(r rig) {
		r.create("kept", 2)
		r.write("kept", 1, 0, 1)
		r.Await("protection", func(s failover.Status) bool { return s.Protected })
		v := r.store.View()
		stale := int32(v.Route(v.Topic("kept"), 0).Epoch)
		poll := fetching("kept", 1, 1)
		poll.Topics[0].Partitions[0].CurrentLeaderEpoch = stale
		r.taps[1].stall(r.t)
		r.taps[2].stall(r.t)
		polled := r.session().pipeline(poll)
		held := r.session().pipeline(listing("kept", stale, 0, 1))
		commits := r.session().pipeline(committing("held", "kept", 1), committing("held", "kept", 2))
		r.until("the commits to land", func() bool { return r.committed("held", "kept") == 2 })
		before := slices.Clone(ends)

		r.Stop("east-broker-1", "east-broker-2")
		r.direct = r.client(r.Bootstrap()[2:])
		answers, err := held()
		r.check(err)
		for _, p := range answers[0].(*kmsg.ListOffsetsResponse).Topics[0].Partitions {
			if p.ErrorCode != 0 || p.Offset != 1 || p.LeaderEpoch <= stale {
				r.t.Errorf("a request that was held got %+v", p)
			}
		}
		answers, err = commits()
		r.check(err)
		for _, resp := range answers {
			r.check(kerr.ErrorForCode(resp.(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode))
		}
		r.want("the last commit", r.committed("held", "kept"), int64(2))
		r.write("kept", 1, 0)
		answers, err = polled()
		r.check(err)
		r.want("the long poll with a stale epoch", r.ends(answers[0]), []int64{2, 0})
		validated := ask[*kmsg.OffsetForLeaderEpochResponse](r.session(), &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: "kept", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: stale, LeaderEpoch: stale}}},
		}}).Topics[0].Partitions[0]
		r.want("the stale epoch's end", []int64{int64(validated.ErrorCode), validated.EndOffset}, []int64{0, 1})

		round(r, "third")
		if ends[0] < before[0]+100 {
			r.t.Errorf("the offsets went from %d to %d, so there was no gap to cross", before[0], ends[0])
		}
	})
}
