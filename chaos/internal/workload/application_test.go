package workload

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/kafka"
)

func TestAnApplicationClosesWhileATransactionWaitsForALostCluster(t *testing.T) {
	t.Parallel()
	lost, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	var waiting atomic.Bool
	lost.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		lost.KeepControl()
		if r.(*kmsg.ProduceRequest).TransactionID == nil {
			return nil, nil, false
		}
		waiting.Store(true)
		return nil, kgo.ErrClientClosed, true // Any error drops the connection.
	})
	c := Cluster{kafka.Endpoint{Bootstrap: lost.ListenAddrs()}, DefaultTopic}
	a, err := StartApplication(context.Background(), ApplicationConfig{Active: c, Standby: c, Group: DefaultTopic, Rate: 100, Transactions: true})
	if err != nil {
		t.Fatal(err)
	}
	until(t, "a transaction's records to be sent", waiting.Load)
	lost.Close()
	var closed atomic.Bool
	go func() {
		a.Close()
		closed.Store(true)
	}()
	until(t, "the clients to close", closed.Load)
}
