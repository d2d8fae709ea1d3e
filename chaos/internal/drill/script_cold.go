package drill

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/regions"
)

const (
	// localShare is how many times its local retention the topic of cold-storage holds.
	localShare = 20
	// fullBatch is the most that the drills' producers put in one.
	fullBatch = megabyte
)

var offloading = regions.Policy{Standby: impatient.Standby, Storage: regions.StoragePolicy{CleanEvery: 500 * time.Millisecond}}

// coldStorage writes far more than the brokers keep, and reads it back through the loss of a store, a disk and a zone.
func coldStorage(r *run) {
	total := int64(r.config.HistoryMB) * megabyte
	local := total / localShare / bulkPartitions
	segment := max(local/2, fullBatch)
	topic := r.newArchive("archive", "remote.storage.enable=true", fmt.Sprint("local.retention.bytes=", local), fmt.Sprint("segment.bytes=", segment))
	defer topic.close()
	// Whole segments go, and only while the rest is no less than the retention.
	most := bulkPartitions * (local + segment + fullBatch)
	r.figure("local_retention_bytes", bulkPartitions*local)
	r.awaitHealth()
	r.extend(topic, total/2)
	r.awaitOffloaded(topic, most, east, west)

	r.inject(faultStoreStop, r.stores[east].Kill, "stopped the object store of %s", east)
	stopped, waiting := time.Now(), r.replay(topic)
	r.extend(topic, total/4)
	r.sleep(r.config.Duration - time.Since(stopped))
	r.awaitService()
	if least, _ := r.localBytes(topic, r.brokers(east)); least < total/4 {
		r.must(fmt.Errorf("a broker of %s holds %d bytes of %s, though %d were written while its store was down", east, least, topic.name, total/4))
	}
	r.figure("store_outage_ms", time.Since(stopped).Milliseconds())
	r.repair(func() error { return r.stores[east].Start(r.ctx) }, "started the object store of %s, whose brokers had kept all that was written meanwhile", east)
	waiting()
	r.expectNeverDropped()
	r.extend(topic, total-topic.bytes())
	r.figure("local_bytes", r.awaitOffloaded(topic, most, east, west))
	r.figure("replay_ms", r.replay(topic)().Milliseconds())
	r.expectFoundByTime(topic)

	// This replica has never held the old records, and may lead after the promotion.
	r.wipe(r.one(r.brokers(west)))
	r.restore()
	r.inject(faultStoreStop, r.stores[east].Kill, "stopped the object store of %s, and deleted its objects", east)
	r.wipe(r.servers.In(east))
	r.expectFailover()
	r.must(r.stores[east].Wipe())
	r.figure("replay_after_failover_ms", r.replay(topic)().Milliseconds())
	r.expectFoundByTime(topic)

	r.repair(func() error { return r.stores[east].Start(r.ctx) }, "started an empty object store for %s", east)
	r.mend()
	began := time.Now()
	r.awaitStatus(transferLimit(total), deploy.Healthy)
	r.figure("refill_ms", time.Since(began).Milliseconds())
	r.step("%s has been sent the whole log, and is in sync", east)
	r.awaitOffloaded(topic, most, east)
	r.expectVerified()
	r.figure("written_bytes", topic.bytes())
	r.expectCollected(topic)
}

func (r *run) localBytes(a *archive, brokers deploy.Processes) (least, most int64) {
	for i, p := range brokers {
		bytes, err := p.TopicBytes(a.id)
		r.must(err)
		if most = max(most, bytes); i == 0 || bytes < least {
			least = bytes
		}
	}
	return least, most
}

// awaitOffloaded waits until no broker of the regions holds more than a limit of the topic, and returns the most that one does.
func (r *run) awaitOffloaded(a *archive, limit int64, names ...string) (largest int64) {
	for _, region := range names {
		var held, stored int64
		r.await(transferLimit(a.bytes()), func() (err error) {
			if _, held = r.localBytes(a, r.brokers(region)); held > limit {
				return fmt.Errorf("a broker of %s holds %d bytes of %s, and should hold at most %d", region, held, a.name, limit)
			}
			stored, err = r.storedBytes(region)
			return err
		})
		r.step("of %d MB, a broker of %s holds at most %d MB, and its store %d MB", a.bytes()/megabyte, region, held/megabyte, stored/megabyte)
		largest = max(largest, held)
	}
	return largest
}

// expectCollected deletes the topic, and requires that its objects go.
func (r *run) expectCollected(a *archive) {
	ctx, cancel := context.WithTimeout(r.ctx, stallLimit)
	defer cancel()
	deleted, err := kadm.NewClient(a.client).DeleteTopic(ctx, a.name)
	r.must(errors.Join(err, deleted.Err))
	for _, region := range []string{east, west} {
		r.await(2*recoveryLimit, func() error {
			bytes, err := r.storedBytes(region)
			if err == nil && bytes > 0 {
				err = fmt.Errorf("the store of %s still holds %d bytes of a deleted topic", region, bytes)
			}
			return err
		})
	}
	r.step("deleted %s, and both stores are empty", a.name)
}
