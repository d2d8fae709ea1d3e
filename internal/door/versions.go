package door

import "github.com/twmb/franz-go/pkg/kmsg"

// versions has those of each request that is served. ApiVersions is derived from it.
var versions = [...]*struct{ min, max int16 }{
	kmsg.Produce:                      {0, 11},
	kmsg.Fetch:                        {4, 12},
	kmsg.ListOffsets:                  {1, 11},
	kmsg.Metadata:                     {0, 12},
	kmsg.OffsetCommit:                 {1, 8},
	kmsg.OffsetFetch:                  {1, 8},
	kmsg.FindCoordinator:              {0, 4},
	kmsg.JoinGroup:                    {0, 9},
	kmsg.Heartbeat:                    {0, 4},
	kmsg.LeaveGroup:                   {0, 5},
	kmsg.SyncGroup:                    {0, 5},
	kmsg.DescribeGroups:               {0, 5},
	kmsg.ListGroups:                   {0, 5},
	kmsg.SASLHandshake:                {0, 1},
	kmsg.ApiVersions:                  {0, 4},
	kmsg.CreateTopics:                 {0, 7},
	kmsg.DeleteTopics:                 {0, 6},
	kmsg.DeleteRecords:                {0, 2},
	kmsg.InitProducerID:               {0, 4},
	kmsg.OffsetForLeaderEpoch:         {2, 4},
	kmsg.AddPartitionsToTxn:           {0, 3},
	kmsg.AddOffsetsToTxn:              {0, 3},
	kmsg.EndTxn:                       {0, 3},
	kmsg.WriteTxnMarkers:              {0, 1},
	kmsg.TxnOffsetCommit:              {0, 3},
	kmsg.DescribeACLs:                 {0, 3},
	kmsg.CreateACLs:                   {0, 3},
	kmsg.DeleteACLs:                   {0, 3},
	kmsg.DescribeConfigs:              {0, 4},
	kmsg.AlterConfigs:                 {0, 2},
	kmsg.DescribeLogDirs:              {0, 4},
	kmsg.SASLAuthenticate:             {0, 2},
	kmsg.CreatePartitions:             {0, 3},
	kmsg.DeleteGroups:                 {0, 2},
	kmsg.ElectLeaders:                 {0, 2},
	kmsg.IncrementalAlterConfigs:      {0, 1},
	kmsg.AlterPartitionAssignments:    {0, 1},
	kmsg.ListPartitionReassignments:   {0, 0},
	kmsg.OffsetDelete:                 {0, 0},
	kmsg.DescribeClientQuotas:         {0, 1},
	kmsg.AlterClientQuotas:            {0, 1},
	kmsg.DescribeUserSCRAMCredentials: {0, 0},
	kmsg.AlterUserSCRAMCredentials:    {0, 0},
	kmsg.DescribeCluster:              {0, 2},
	kmsg.DescribeProducers:            {0, 0},
	kmsg.DescribeTransactions:         {0, 0},
	kmsg.ListTransactions:             {0, 1},
}

func serves(key, version int16) bool {
	if key < 0 || int(key) >= len(versions) || versions[key] == nil {
		return false
	}
	return versions[key].min <= version && version <= versions[key].max
}

// Handles reports whether requests with this key reach a [Session].
func Handles(key kmsg.Key) bool {
	own := key == kmsg.ApiVersions || key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate
	return !own && key >= 0 && int(key) < len(versions) && versions[key] != nil
}
