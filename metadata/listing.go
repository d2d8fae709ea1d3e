package metadata

import (
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// mayForget refuses a list of servers that lacks a broker with replicas: nobody would probe it, or stream to it.
// That covers a whole region too, which has replicas for as long as it is in the group.
func (s *Store) mayForget(gone []regions.Broker) error {
	v := s.View()
	if v.Revision() == 0 {
		return errors.New("it lacks some brokers, and etcd has not said yet whether they hold replicas")
	}
	for _, b := range gone {
		for c := range v.Copies(b.Region) {
			if slices.Contains(c.Replicas, stream.BrokerID(b.ID)) {
				return fmt.Errorf("it lacks %s, broker %d of %s, which holds replicas; put it back, and first drain it with `holdfast rebalance` "+
					"or remove its region with `holdfast standby remove`", b.Name, b.ID, b.Region)
			}
		}
	}
	return nil
}
