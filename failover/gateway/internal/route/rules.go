package route

import "github.com/twmb/franz-go/pkg/kmsg"

// rule is how one kind of request is served.
type rule struct {
	serve func(*call) (kmsg.Response, error)
	// precedesProduce is set if a later Produce of the connection must wait for the answer.
	precedesProduce bool
}

// The values of errand.once.
const repeatable, once = false, true

var (
	homeRead   = rule{serve: func(c *call) (kmsg.Response, error) { return c.atHome(repeatable) }}
	homeChange = rule{serve: func(c *call) (kmsg.Response, error) { return c.atHome(once) }}.beforeProduce()
)

// rules has every request that a broker serves but Produce, and those that the door answers.
var rules = map[kmsg.Key]rule{
	// Home answers, and the pool is put in the brokers' place: disguise.go.
	kmsg.Metadata:        by((*call).metadata),
	kmsg.FindCoordinator: by((*call).findCoordinator),
	kmsg.DescribeCluster: by((*call).describeCluster),
	kmsg.DescribeConfigs: by((*call).describeConfigs),

	kmsg.DescribeACLs:                 homeRead,
	kmsg.DescribeClientQuotas:         homeRead,
	kmsg.DescribeUserSCRAMCredentials: homeRead,
	kmsg.ListPartitionReassignments:   homeRead,

	kmsg.CreateTopics:              homeChange,
	kmsg.DeleteTopics:              homeChange,
	kmsg.CreatePartitions:          homeChange,
	kmsg.AlterConfigs:              homeChange,
	kmsg.IncrementalAlterConfigs:   homeChange,
	kmsg.ElectLeaders:              homeChange,
	kmsg.AlterPartitionAssignments: homeChange,
	kmsg.CreateACLs:                homeChange,
	kmsg.DeleteACLs:                homeChange,
	kmsg.AlterClientQuotas:         homeChange,
	kmsg.AlterUserSCRAMCredentials: homeChange,

	// One coordinator answers: coordinated.go and commits.go.
	kmsg.JoinGroup:          by((*call).joinGroup),
	kmsg.SyncGroup:          by((*call).syncGroup),
	kmsg.Heartbeat:          by((*call).heartbeat),
	kmsg.LeaveGroup:         by((*call).leaveGroup),
	kmsg.OffsetCommit:       by((*call).offsetCommit),
	kmsg.OffsetDelete:       by((*call).offsetDelete),
	kmsg.TxnOffsetCommit:    by((*call).txnOffsetCommit),
	kmsg.InitProducerID:     by((*call).initProducerID).beforeProduce(),
	kmsg.AddPartitionsToTxn: by((*call).addPartitionsToTxn).beforeProduce(),
	kmsg.AddOffsetsToTxn:    by((*call).addOffsetsToTxn),
	kmsg.EndTxn:             by((*call).endTxn).beforeProduce(),

	// Each leader or coordinator answers its part: split.go and fetch.go.
	kmsg.Fetch:                by((*call).fetch),
	kmsg.ListOffsets:          by((*call).listOffsets),
	kmsg.OffsetForLeaderEpoch: by((*call).offsetForLeaderEpoch),
	kmsg.DescribeProducers:    by((*call).describeProducers),
	kmsg.DeleteRecords:        by((*call).deleteRecords).beforeProduce(),
	kmsg.WriteTxnMarkers:      by((*call).writeTxnMarkers).beforeProduce(),
	kmsg.OffsetFetch:          by((*call).offsetFetch),
	kmsg.DescribeGroups:       by((*call).describeGroups),
	kmsg.DeleteGroups:         by((*call).deleteGroups),
	kmsg.DescribeTransactions: by((*call).describeTransactions),

	// All answer: lists.go.
	kmsg.ListGroups:       by((*call).listGroups),
	kmsg.ListTransactions: by((*call).listTransactions),
	kmsg.DescribeLogDirs:  by((*call).describeLogDirs),
}

func by[R kmsg.Request](serve func(*call, R) (kmsg.Response, error)) rule {
	return rule{serve: func(c *call) (kmsg.Response, error) { return serve(c, c.req.(R)) }}
}

func (r rule) beforeProduce() rule {
	r.precedesProduce = true
	return r
}
