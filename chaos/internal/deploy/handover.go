package deploy

import (
	"context"
	"encoding/json"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// LedToTheEnd counts the partitions that a broker still led when a controller marked it down, and so
// left to be elected as after a crash. It reads etcd's past, since those elections follow at once.
func (d *Deployment) LedToTheEnd(ctx context.Context, p *Process) (led int, err error) {
	self, err := d.member.Broker(p.Name)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, moveLimit)
	defer cancel()
	client, err := d.dialEtcd(d.Processes.With(Etcd))
	if err != nil {
		return 0, err
	}
	defer client.Close()

	id, root := stream.BrokerID(self.ID), "/holdfast/"+d.member.Group+"/"
	found, err := client.Get(ctx, root+string(decide.BrokerKey(id)))
	if err != nil {
		return 0, err
	}
	broker := struct{ Value decide.Broker }{}
	if len(found.Kvs) == 0 || json.Unmarshal(found.Kvs[0].Value, &broker) != nil || broker.Value.Live {
		return 0, fmt.Errorf("etcd does not say that %s is down", p.Name)
	}
	before, err := client.Get(ctx, root+string(decide.PartitionsPrefix), clientv3.WithPrefix(), clientv3.WithRev(found.Kvs[0].ModRevision-1))
	if err != nil {
		return 0, err
	}
	for _, kv := range before.Kvs {
		var partition struct{ Value decide.Partition }
		if err := json.Unmarshal(kv.Value, &partition); err != nil {
			return 0, fmt.Errorf("read %s: %w", kv.Key, err)
		}
		if partition.Value.Leader.Broker == id {
			led++
		}
	}
	return led, nil
}
