// Package kafka reaches any cluster that speaks Kafka's protocol as an ordinary client does, through
// franz-go. It reads and writes whole batches, which franz-go's consumer and producer would take apart.
//
// franz-go repeats a request to a coordinator, so those are all safe to repeat. It never repeats one to a
// named broker, as Produce and Fetch are here. Nothing resets an offset: one out of range is an error.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// ClientID is what every client of this package calls itself.
const ClientID = "holdfast-mirror"

const (
	// RetryAfter is the pause before a request is sent again.
	RetryAfter = 100 * time.Millisecond
	// requestLimit is how long a broker may take over a request, and franz-go over its retries.
	requestLimit = 5 * time.Second
	// maxResponseBytes has room for a batch of the largest size that a broker takes by default.
	maxResponseBytes = 128 << 20
)

// Endpoint is how to reach a cluster.
type Endpoint struct {
	// Name is what messages call the cluster: its region, or else its addresses.
	Name      string
	Bootstrap []string
	// Options are for TLS and SASL.
	Options []kgo.Opt
	// Principal is who the cluster takes us for, as its ACLs spell it, or empty if that is unknown.
	Principal string
	// Unnamed means that Name is only a role, such as "source", which other clusters have too.
	Unnamed bool
}

// Cluster is a set of connections to a cluster. It is safe for concurrent use, but Kafka answers one
// request of a connection at a time: whoever makes fetches wait needs a Cluster of their own.
type Cluster struct {
	Endpoint
	Client *kgo.Client
	Admin  *kadm.Client
}

// Open connects on first use.
func Open(e Endpoint, more ...kgo.Opt) (*Cluster, error) {
	if e.Name == "" {
		e.Name = strings.Join(e.Bootstrap, ",")
	}
	// Later versions raise a producer's epoch at each transaction, or name topics only by id.
	versions := kversion.Tip()
	for key, version := range map[kmsg.Key]int16{
		kmsg.InitProducerID: 4, kmsg.AddPartitionsToTxn: 3, kmsg.AddOffsetsToTxn: 3, kmsg.TxnOffsetCommit: 3, kmsg.EndTxn: 3,
		kmsg.OffsetCommit: 8, kmsg.OffsetFetch: 8,
	} {
		versions.SetMaxKeyVersion(key.Int16(), version)
	}
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(e.Bootstrap...), kgo.ClientID(ClientID), kgo.MaxVersions(versions), kgo.DisableClientMetrics(),
		// franz-go puts this in place of the acks of every Produce request, even one that it has not built.
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.MetadataMinAge(RetryAfter), kgo.RetryBackoffFn(func(int) time.Duration { return RetryAfter }),
		kgo.RetryTimeout(requestLimit), kgo.RequestTimeoutOverhead(requestLimit), kgo.BrokerMaxReadBytes(maxResponseBytes),
	}, e.Options, more)...)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", e.Name, err)
	}
	return &Cluster{e, client, kadm.NewClient(client)}, nil
}

// Close ends the connections.
func (c *Cluster) Close() { c.Client.Close() }

// Passing reports whether an error is of the network or of an election, and so may pass by itself.
func Passing(err error) bool {
	var code *kerr.Error
	return !errors.As(err, &code) || code.Retriable || code == kerr.ConcurrentTransactions
}

// Pause waits for so long, and reports whether ctx is still live.
func Pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// Persist repeats an attempt for as long as its error is Passing, and ctx lives.
func Persist(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		if err == nil || !Passing(err) || !Pause(ctx, RetryAfter) {
			return err
		}
	}
}

// Refusal is the error for a broker's code, with its message if it sent one. It is nil for code 0.
func Refusal(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil && *message != "" {
		return fmt.Errorf("%s: %w", *message, err)
	}
	return err
}
