package api

// InitProducerId, v0 to v4.
//
// Every broker serves it, without etcd. As in Kafka, a producer that asks again gets a new id rather
// than a new epoch. Transactional ids are refused.

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

// A producer id is a term, a session and a count within that session. Sessions are unique in the
// cluster group, so no two brokers of any region issue the same id.
const (
	countBits   = 28
	sessionBits = 22
)

func (s *Server) handleInitProducerID(_ context.Context, _ *call, req *kmsg.InitProducerIDRequest) reply {
	id, err := int64(0), refuse(kerr.UnsupportedVersion, noTransactions)
	if req.TransactionalID == nil {
		if id, err = producerID(s.cfg.Metadata.View().Term(), s.cfg.Session, s.producers.Add(1)-1); err != nil {
			s.cfg.Logger.Error("cannot issue a producer id", "error", err)
		}
	}
	if err != nil {
		return ready(&kmsg.InitProducerIDResponse{ErrorCode: errorCode(err), ProducerID: -1, ProducerEpoch: -1})
	}
	return ready(&kmsg.InitProducerIDResponse{ProducerID: id})
}

func producerID(term stream.Term, session stream.Session, count int64) (int64, error) {
	switch {
	case term < 0 || term > stream.MaxTerm:
		return 0, fmt.Errorf("term %d does not fit in a producer id", term)
	case session < 0 || session >= 1<<sessionBits:
		return 0, fmt.Errorf("session %d does not fit in a producer id", session)
	case count >= 1<<countBits:
		return 0, fmt.Errorf("this process has issued all its %d producer ids; restart the broker", 1<<countBits)
	}
	return int64(term)<<(sessionBits+countBits) | int64(session)<<countBits | count, nil
}
