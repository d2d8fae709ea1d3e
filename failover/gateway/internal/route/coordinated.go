package route

// The requests that go whole to one coordinator. The protocol has clients repeat them whenever a coordinator
// changes, so the gateway may too.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

// The topics whose leaders coordinate.
const groups, transactions = stream.OffsetsTopic, stream.TransactionsTopic

func coordinated[A kmsg.Response](c *call, topic, key string, once bool, code func(A) int16) (kmsg.Response, error) {
	return c.whole(once,
		func(a *atlas) *peer { return a.coordinator(topic, key) },
		func(resp kmsg.Response) bool { return notCoordinating(code(resp.(A))) })
}

func (c *call) joinGroup(req *kmsg.JoinGroupRequest) (kmsg.Response, error) {
	return coordinated(c, groups, req.Group, repeatable, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
}

func (c *call) syncGroup(req *kmsg.SyncGroupRequest) (kmsg.Response, error) {
	return coordinated(c, groups, req.Group, repeatable, func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
}

func (c *call) heartbeat(req *kmsg.HeartbeatRequest) (kmsg.Response, error) {
	return coordinated(c, groups, req.Group, repeatable, func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode })
}

func (c *call) leaveGroup(req *kmsg.LeaveGroupRequest) (kmsg.Response, error) {
	return coordinated(c, groups, req.Group, repeatable, func(r *kmsg.LeaveGroupResponse) int16 { return r.ErrorCode })
}

func (c *call) offsetDelete(req *kmsg.OffsetDeleteRequest) (kmsg.Response, error) {
	return coordinated(c, groups, req.Group, once, func(r *kmsg.OffsetDeleteResponse) int16 { return r.ErrorCode })
}

func (c *call) txnOffsetCommit(req *kmsg.TxnOffsetCommitRequest) (kmsg.Response, error) {
	return coordinated(c, groups, req.Group, repeatable, func(r *kmsg.TxnOffsetCommitResponse) int16 {
		for _, t := range r.Topics {
			for _, p := range t.Partitions {
				if notCoordinating(p.ErrorCode) {
					return p.ErrorCode
				}
			}
		}
		return 0
	})
}

func (c *call) initProducerID(req *kmsg.InitProducerIDRequest) (kmsg.Response, error) {
	if req.TransactionalID == nil {
		return c.atHome(repeatable)
	}
	return coordinated(c, transactions, *req.TransactionalID, repeatable, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
}

func (c *call) addPartitionsToTxn(req *kmsg.AddPartitionsToTxnRequest) (kmsg.Response, error) {
	return coordinated(c, transactions, req.TransactionalID, repeatable, func(r *kmsg.AddPartitionsToTxnResponse) int16 {
		// The coordinator adds all or none, so its code is every partition's.
		for _, t := range r.Topics {
			if len(t.Partitions) > 0 {
				return t.Partitions[0].ErrorCode
			}
		}
		return 0
	})
}

func (c *call) addOffsetsToTxn(req *kmsg.AddOffsetsToTxnRequest) (kmsg.Response, error) {
	return coordinated(c, transactions, req.TransactionalID, repeatable, func(r *kmsg.AddOffsetsToTxnResponse) int16 { return r.ErrorCode })
}

func (c *call) endTxn(req *kmsg.EndTxnRequest) (kmsg.Response, error) {
	return coordinated(c, transactions, req.TransactionalID, repeatable, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
}
