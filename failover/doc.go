// Package failover keeps a cluster group in service. [Run] is a controller: it elects partitions' leaders,
// detects the loss of a cluster, and promotes a standby. [Client] and [Pair] are for an operator: they
// report the group's state, and change it on request.
//
// One controller runs at each site, and one of them is elected. None holds a lease or any state:
// every step is a conditional write in etcd, so another may take over at any moment.
//
// # One promotion
//
// From the first failed probe to the first new ack, in order. The files of decide are in the module's
// internal/decide, and do no I/O; the others are under this folder's internal.
//
//  1. detect/probe.go: a broker's link fails, and its circuit breaker opens.
//  2. detect/detector.go: each controller tells the others which brokers it finds down.
//  3. promote/controller.go: the elected controller, or one that takes over from it, hands those reports
//     to decide/controller.go whenever they or etcd change, and writes what that plans.
//  4. decide/liveness.go: a broker that most sites miss is recorded as down. A cluster that then cannot
//     commit writes is lost.
//  5. decide/failover.go: a pause, the policy or the cool-down may hold the failover back. Otherwise
//     it chooses the standby.
//  6. decide/promotion.go: one write checks that the standby is in sync, and raises the term.
//  7. decide/opening.go: no election follows. Each of the standby's leaders sees the new term, which gives
//     it a new epoch, leaves a gap if records may be stranded, and then acknowledges writes.
//  8. canary/canary.go times the first of them, and announce tells the webhooks.
//
// An operator's switchover or failover begins in operate/plan.go and operate/carry.go, is carried out by
// decide/operate.go in place of steps 4 and 5, and ends with the write of promote/proof.go.
//
// # The rest
//
// This package only assembles the parts under internal, each of which says its job: status, consumers,
// operate, rebalance, recovery and pair are behind the clients, and oncall, board, page and metrics are a
// controller's HTTP routes. The gateway is a package of its own.
package failover
