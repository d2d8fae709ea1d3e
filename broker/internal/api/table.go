package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/wire"
)

// table lists the requests that are served, by key. ApiVersions is derived from it.
func table() []route {
	return []route{
		serves(0, 11, (*Server).handleProduce),
		serves(4, 12, (*Server).handleFetch),
		serves(1, 11, (*Server).handleListOffsets),
		serves(0, 12, (*Server).handleMetadata),
		serves(1, 8, (*Server).handleOffsetCommit),
		serves(1, 8, (*Server).handleOffsetFetch),
		serves(0, 4, (*Server).handleFindCoordinator),
		serves(0, 9, (*Server).handleJoinGroup),
		serves(0, 4, (*Server).handleHeartbeat),
		serves(0, 5, (*Server).handleLeaveGroup),
		serves(0, 5, (*Server).handleSyncGroup),
		serves(0, 5, (*Server).handleDescribeGroups),
		serves(0, 5, (*Server).handleListGroups),
		serves(0, 1, (*Server).handleSASLHandshake),
		serves(0, 4, (*Server).handleAPIVersions),
		serves(0, 7, (*Server).handleCreateTopics),
		serves(0, 6, (*Server).handleDeleteTopics),
		serves(0, 2, (*Server).handleDeleteRecords),
		serves(0, 4, (*Server).handleInitProducerID),
		serves(2, 4, (*Server).handleOffsetForLeaderEpoch),
		serves(0, 3, (*Server).handleAddPartitionsToTxn),
		serves(0, 3, (*Server).handleAddOffsetsToTxn),
		serves(0, 3, (*Server).handleEndTxn),
		serves(0, 1, (*Server).handleWriteTxnMarkers),
		serves(0, 3, (*Server).handleTxnOffsetCommit),
		serves(0, 3, (*Server).handleDescribeACLs),
		serves(0, 3, (*Server).handleCreateACLs),
		serves(0, 3, (*Server).handleDeleteACLs),
		serves(0, 4, (*Server).handleDescribeConfigs),
		serves(0, 2, (*Server).handleAlterConfigs),
		serves(0, 4, (*Server).handleDescribeLogDirs),
		serves(0, 2, (*Server).handleSASLAuthenticate),
		serves(0, 3, (*Server).handleCreatePartitions),
		serves(0, 2, (*Server).handleDeleteGroups),
		serves(0, 2, (*Server).handleElectLeaders),
		serves(0, 1, (*Server).handleIncrementalAlterConfigs),
		serves(0, 0, (*Server).handleListPartitionReassignments),
		serves(0, 0, (*Server).handleOffsetDelete),
		serves(0, 1, (*Server).handleDescribeClientQuotas),
		serves(0, 1, (*Server).handleAlterClientQuotas),
		serves(0, 0, (*Server).handleDescribeUserSCRAMCredentials),
		serves(0, 0, (*Server).handleAlterUserSCRAMCredentials),
		serves(0, 2, (*Server).handleDescribeCluster),
		serves(0, 0, (*Server).handleDescribeProducers),
		serves(0, 0, (*Server).handleDescribeTransactions),
		serves(0, 1, (*Server).handleListTransactions),
	}
}

// route is a row of the table.
type route struct {
	key, minVersion, maxVersion int16
	handle                      func(*Server, context.Context, *call, kmsg.Request) reply
}

// serves makes the row of a handler, whose request type gives the key.
//
// A handler runs in its connection's reader, in the order of arrival, so it does what must be
// ordered and leaves waiting to its reply. Its context lasts until the connection ends.
func serves[R kmsg.Request](minVersion, maxVersion int16, handle func(*Server, context.Context, *call, R) reply) route {
	var none R
	return route{none.Key(), minVersion, maxVersion, func(s *Server, ctx context.Context, c *call, req kmsg.Request) reply {
		return handle(s, ctx, c, req.(R))
	}}
}

// reply finishes a response when its turn comes, and may wait until the handler's context ends. It
// is called exactly once, even if the connection has closed, unless describesAtLength lists it.
// A nil reply sends nothing.
type reply func() kmsg.Response

// ready is the reply of a handler that has nothing to wait for.
func ready(resp kmsg.Response) reply { return func() kmsg.Response { return resp } }

// call is what a handler knows of a request besides its body.
type call struct {
	conn     *conn
	frame    *wire.Frame
	clientID string
	arrived  time.Time
	caller
}

// maxWait bounds the timeouts that clients ask for.
const maxWait = 5 * time.Minute

// deadline is when a timeout of the request ends. It counts from arrival, so that the waits of
// pipelined requests do not add up.
func (c *call) deadline(millis int32) time.Time {
	return c.arrived.Add(min(time.Duration(millis)*time.Millisecond, maxWait))
}
