package broker

import (
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/serve"
)

// checksumRoute takes a few calls at once, and each rests for as long as it has worked. So whoever
// asks, and however often, the disk and the processors stay the producers'.
func (b *broker) checksumRoute() http.Handler {
	calls := make(chan struct{}, checksum.MaxCalls)
	return b.inSession(func(s *session, r *http.Request) (any, error) {
		var q checksum.Question
		if err := serve.Decode(r, &q); err != nil {
			return nil, err
		}
		select {
		case calls <- struct{}{}:
			defer func() { <-calls }()
		default:
			return nil, serve.Refuse(http.StatusTooManyRequests, "it is busy with %d other checksums", checksum.MaxCalls)
		}
		began := time.Now()
		answer, err := s.replicas.Checksum(q)
		time.Sleep(time.Since(began))
		if err != nil {
			return nil, serve.Refuse(http.StatusConflict, "%v", err)
		}
		return answer, nil
	})
}
