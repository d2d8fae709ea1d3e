package metrics

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/failover/internal/pair"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/regions"
)

var (
	ageMetric       = serve.Gauge("holdfast_status_age_seconds", "How long ago the survey began that this scrape reports.")
	healthyMetric   = serve.Gauge("holdfast_healthy", "Whether holdfast status finds no problem.")
	activeMetric    = serve.Gauge("holdfast_active", "Whether a region is the active one.", "region")
	termMetric      = serve.Gauge("holdfast_term", "The term, which rises at every promotion.")
	protectedMetric = serve.Gauge("holdfast_protected", "Whether a standby could take over now with every acknowledged message of the sync topics.")
	servingMetric   = serve.Gauge("holdfast_serving", "Whether every partition of the active cluster can take writes.")
	stoppedMetric   = serve.Gauge("holdfast_acks_stopped", "Whether on_standby_loss: block holds back acks.")
	pausedMetric    = serve.Gauge("holdfast_failover_paused", "Whether an operator has paused automatic failover.")
	operatingMetric = serve.Gauge("holdfast_operation_in_progress", "Whether a switchover or an operator's failover is under way.")
	quorumMetric    = serve.Gauge("holdfast_etcd_quorum", "Whether etcd has a quorum that this controller reaches.")
	serverMetric    = serve.Gauge("holdfast_server_up", "Whether a server answers this controller.", "name", "role", "region")
	clusterMetric   = serve.Gauge("holdfast_cluster_up", "Whether a cluster of a pair answers this controller.", "region")

	partitionsMetric      = serve.Gauge("holdfast_partitions", "The partitions of a cluster.", "region")
	leaderlessMetric      = serve.Gauge("holdfast_partitions_leaderless", "The partitions that have no leader.", "region")
	underReplicatedMetric = serve.Gauge("holdfast_partitions_under_replicated", "The partitions that have a replica out of the ISR.", "region")
	outOfSyncMetric       = serve.Gauge("holdfast_partitions_out_of_sync", "A standby's partitions that acks do not wait for.", "region")

	lagRecordsMetric = serve.Gauge("holdfast_mirror_lag_records", "Records that the active has committed, and the standby lacks.", "standby", "protection")
	lagBytesMetric   = serve.Gauge("holdfast_mirror_lag_bytes", "Bytes that the active has committed, and the standby lacks.", "standby", "protection")
	lagSecondsMetric = serve.Gauge("holdfast_mirror_lag_seconds", "The age of the oldest record that the standby lacks.", "standby", "protection")
	unmeasuredMetric = serve.Gauge("holdfast_mirror_unmeasured_partitions", "The partitions whose lag is unknown.", "standby", "protection")
	holdingMetric    = serve.Gauge("holdfast_mirror_holding_partitions", "The partitions whose producers wait for the standby.", "standby", "protection")
	faultedMetric    = serve.Gauge("holdfast_mirror_faulted_partitions", "A pair's partitions whose copying has stopped.", "standby")

	exposedRecordsMetric = serve.Gauge("holdfast_exposure_records", "Acknowledged records that a failover would strand now.")
	exposedBytesMetric   = serve.Gauge("holdfast_exposure_bytes", "About how many bytes a failover would strand now.")
	exposedSecondsMetric = serve.Gauge("holdfast_exposure_seconds", "The age of the oldest record that a failover would strand now.")
	salvageMetric        = serve.Gauge("holdfast_salvage_pending_records", "Stranded records that have no protected copy yet.")
	salvageHeldMetric    = serve.Gauge("holdfast_salvage_held_ranges", "Stranded ranges that wait for a person.")
)

func (s scrape) group(t *regions.Topology, found *status.Status) {
	s.set(ageMetric, time.Since(found.At).Seconds())
	s.flag(healthyMetric, found.Healthy)
	s.servers(t, found.Nodes, found.Etcd)
	s.flag(quorumMetric, found.Term > 0 || anyHealthy(found.Etcd))

	for _, lag := range found.Mirror {
		setKnown(s, lagRecordsMetric, lag.Records, lag.Standby, lag.Protection)
		setKnown(s, lagBytesMetric, lag.Bytes, lag.Standby, lag.Protection)
		setKnown(s, lagSecondsMetric, lag.Seconds, lag.Standby, lag.Protection)
		s.count(unmeasuredMetric, lag.Unmeasured, lag.Standby, lag.Protection)
		s.count(holdingMetric, lag.Holding, lag.Standby, lag.Protection)
	}
	if found.AcksStopped != nil {
		s.flag(stoppedMetric, *found.AcksStopped)
	}
	if found.Term == 0 {
		return
	}

	for _, region := range t.ClusterNames() {
		s.flag(activeMetric, region == found.Active, region)
	}
	s.reign(found.Term, found.Serving, found.Pause, found.Operation, found.Salvage)
	s.partitions(found.Regions)
	if slices.ContainsFunc(found.Regions, func(r status.RegionStatus) bool { return r.Mode == regions.Sync }) {
		s.flag(protectedMetric, found.Protected)
	}
	if e := found.WouldLose; e != nil {
		setKnown(s, exposedRecordsMetric, e.Records)
		setKnown(s, exposedBytesMetric, e.Bytes)
		setKnown(s, exposedSecondsMetric, e.Seconds)
	}
}

func (s scrape) pair(t *regions.Topology, found *pair.Status) {
	s.set(ageMetric, time.Since(found.At).Seconds())
	s.flag(healthyMetric, found.Healthy)
	s.servers(t, found.Nodes, found.Etcd)
	s.flag(quorumMetric, anyHealthy(found.Etcd))
	for _, region := range found.Regions {
		s.flag(clusterMetric, region.Up, region.Name)
	}
	if found.Holdfast != nil {
		s.partitions(found.Holdfast.Regions)
	}
	if found.Term == 0 {
		return
	}

	for _, region := range found.Regions {
		s.flag(activeMetric, region.Name == found.Active, region.Name)
	}
	s.reign(found.Term, found.Serving, found.Pause, found.Operation, found.Salvage)
	s.flag(protectedMetric, found.Protected)
	for _, flow := range found.Mirror {
		setKnown(s, lagRecordsMetric, flow.Records, flow.To, string(decide.Async))
		if flow.Workers != nil {
			s.count(faultedMetric, flow.Faulted, flow.To)
		}
	}
	if found.WouldLose != nil {
		setKnown(s, exposedRecordsMetric, found.WouldLose.Records)
	}
}

func (s scrape) reign(term int, serving bool, pause *decide.Pause, operation *status.OperationStatus, salvage *status.PendingSalvage) {
	s.count(termMetric, term)
	s.flag(servingMetric, serving)
	s.flag(pausedMetric, pause != nil)
	s.flag(operatingMetric, operation != nil)
	if salvage != nil {
		s.set(salvageMetric, float64(salvage.Records))
		s.count(salvageHeldMetric, salvage.Held)
	}
}

func (s scrape) partitions(all []status.RegionStatus) {
	for _, r := range all {
		if r.InGroup() {
			s.count(partitionsMetric, r.Partitions, r.Name)
			s.count(leaderlessMetric, r.Leaderless, r.Name)
			s.count(underReplicatedMetric, r.UnderReplicated, r.Name)
			s.count(outOfSyncMetric, r.OutOfSync, r.Name)
		}
	}
}

func (s scrape) servers(t *regions.Topology, nodes []status.NodeStatus, etcd []status.EtcdStatus) {
	for _, n := range nodes {
		s.flag(serverMetric, n.Up, n.Name, n.Role, n.Region)
	}
	regionOf := make(map[string]string) // An external member has none.
	for _, m := range t.EtcdMembers() {
		regionOf[m.Name] = m.Region
	}
	for _, m := range etcd {
		s.flag(serverMetric, m.Healthy, m.Name, "etcd", regionOf[m.Name])
	}
}

func anyHealthy(etcd []status.EtcdStatus) bool {
	return slices.ContainsFunc(etcd, func(m status.EtcdStatus) bool { return m.Healthy })
}
