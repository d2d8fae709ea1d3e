// Package forward is how a gateway carries its clients' requests to a broker, over two kinds of link:
// batches for Produce, and streams for the rest. The broker judges and meters each as its [Caller]'s.
package forward

import "github.com/holdfast/holdfast/internal/trust"

// Caller is a client that a gateway has authenticated.
type Caller struct {
	// Principal is as ACLs spell it.
	Principal string `json:"principal"`
	// Role comes only with a certificate. Without security everyone is a member.
	Role trust.Role `json:"role"`
	// Host is the client's address, without the port.
	Host string `json:"host"`
}
