package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/door"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/wire"
)

// table has the handler of each request, by key. The versions are in internal/door, which answers
// ApiVersions and SASL by itself.
func table() (byKey [kmsg.MaxKey + 1]route) {
	for _, r := range []route{
		serves((*Server).handleProduce),
		serves((*Server).handleFetch),
		serves((*Server).handleListOffsets),
		serves((*Server).handleMetadata),
		serves((*Server).handleOffsetCommit),
		serves((*Server).handleOffsetFetch),
		serves((*Server).handleFindCoordinator),
		serves((*Server).handleJoinGroup),
		serves((*Server).handleHeartbeat),
		serves((*Server).handleLeaveGroup),
		serves((*Server).handleSyncGroup),
		serves((*Server).handleDescribeGroups),
		serves((*Server).handleListGroups),
		serves((*Server).handleCreateTopics),
		serves((*Server).handleDeleteTopics),
		serves((*Server).handleDeleteRecords),
		serves((*Server).handleInitProducerID),
		serves((*Server).handleOffsetForLeaderEpoch),
		serves((*Server).handleAddPartitionsToTxn),
		serves((*Server).handleAddOffsetsToTxn),
		serves((*Server).handleEndTxn),
		serves((*Server).handleWriteTxnMarkers),
		serves((*Server).handleTxnOffsetCommit),
		serves((*Server).handleDescribeACLs),
		serves((*Server).handleCreateACLs),
		serves((*Server).handleDeleteACLs),
		serves((*Server).handleDescribeConfigs),
		serves((*Server).handleAlterConfigs),
		serves((*Server).handleDescribeLogDirs),
		serves((*Server).handleCreatePartitions),
		serves((*Server).handleDeleteGroups),
		serves((*Server).handleElectLeaders),
		serves((*Server).handleIncrementalAlterConfigs),
		serves((*Server).handleAlterPartitionReassignments),
		serves((*Server).handleListPartitionReassignments),
		serves((*Server).handleOffsetDelete),
		serves((*Server).handleDescribeClientQuotas),
		serves((*Server).handleAlterClientQuotas),
		serves((*Server).handleDescribeUserSCRAMCredentials),
		serves((*Server).handleAlterUserSCRAMCredentials),
		serves((*Server).handleDescribeCluster),
		serves((*Server).handleDescribeProducers),
		serves((*Server).handleDescribeTransactions),
		serves((*Server).handleListTransactions),
	} {
		byKey[r.key] = r
	}
	return byKey
}

// route is a row of the table.
type route struct {
	key    int16
	handle func(*Server, context.Context, *call, kmsg.Request) reply
}

// serves makes the row of a handler, whose request type gives the key.
//
// A handler runs in its connection's reader, in the order of arrival, so it does what must be
// ordered and leaves waiting to its reply. Its context lasts until the connection ends.
func serves[R kmsg.Request](handle func(*Server, context.Context, *call, R) reply) route {
	var none R
	return route{none.Key(), func(s *Server, ctx context.Context, c *call, req kmsg.Request) reply {
		return handle(s, ctx, c, req.(R))
	}}
}

// reply finishes a response when its turn comes, and may wait until the handler's context ends. It
// is called exactly once, even if the connection has closed, unless describesAtLength lists it.
// A nil reply sends nothing.
type reply = door.Reply

// ready is the reply of a handler that has nothing to wait for.
func ready(resp kmsg.Response) reply { return door.Ready(resp) }

// call is what a handler knows of a request besides its body.
type call struct {
	conn     *conn
	frame    *wire.Frame
	clientID string
	arrived  time.Time
	caller
}

// caller is who a request is from. Without security, everyone is an anonymous member.
type caller struct {
	// principal is as ACLs spell it.
	principal string
	// role comes only with a certificate.
	role trust.Role
}

// maxWait bounds the timeouts that clients ask for.
const maxWait = 5 * time.Minute

// deadline is when a timeout of the request ends. It counts from arrival, so that the waits of
// pipelined requests do not add up.
func (c *call) deadline(millis int32) time.Time {
	return c.arrived.Add(min(time.Duration(millis)*time.Millisecond, maxWait))
}
