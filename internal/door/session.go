package door

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/wire"
)

// Session is what a broker or a gateway does for one connection.
type Session interface {
	// Handle runs in the connection's reader, in the order of arrival, and only for a client that has
	// authenticated. It does what must be ordered, and leaves waiting to its reply. A nil reply sends nothing.
	Handle(context.Context, Request) Reply
	// Pace runs in the reader once a reply is queued, and returns when the next request may be read.
	Pace() error
	// Answer runs in the writer. It encodes a response, the door's own too, and passes it to [Conn.Send].
	Answer(correlationID int32, resp kmsg.Response, arrived time.Time) error
	// Close follows the last reply.
	Close()
}

// Request is one that has been decoded, and who it is from.
type Request struct {
	// Body's records stay valid until the reply has returned, unless the session calls Frame.Handled.
	Body     kmsg.Request
	Frame    *wire.Frame
	ClientID string
	Arrived  time.Time
	// Principal is as ACLs spell it. It changes at most once, if a client with a certificate goes on to SASL.
	Principal string
	// Role comes only with a certificate. Without security, everyone is an anonymous member.
	Role trust.Role
}

// Reply finishes a response when its turn comes, and may wait until the handler's context ends. It is
// called exactly once, even if the connection has closed. A nil response closes the connection.
type Reply func() kmsg.Response

// Ready is the reply of a handler that has nothing to wait for.
func Ready(resp kmsg.Response) Reply { return func() kmsg.Response { return resp } }
