// Package replica runs a broker's replicas: it leads or follows each as the view of etcd says,
// streams logs to followers and standbys, and tells the API what may be acknowledged. The decisions
// are package decide's; this package gives them events and carries them out.
//
// # A message's route
//
//  1. A connection reads the request (internal/door, conn.go) and checks its batches (api/00_produce.go).
//  2. append.go stamps a batch and appends it, and log/commit.go syncs it in the background.
//     append_many.go does the same for batches that a gateway has gathered.
//  3. send_schedule.go has a feed for each peer, which now lines up on its link. When link_turns.go
//     gives it a turn, send.go reads the log and writes a frame (internal/link).
//  4. On each follower, receive.go checks the batches and appends them, and acks once they are synced.
//  5. On the leader, acks.go takes that. What the whole ISR has synced is committed.
//  6. Steps 3 to 5 repeat for what is committed, towards the standby's leader, through a mirror
//     worker (mirror/internal/bridge). That leader takes steps 3 to 5 with its own followers, and
//     acks only what it has committed.
//  7. await.go wakes the request, and the connection answers it in its turn.
//
// # Invariants
//
//   - A replica whose view shows another leader or term ends its streams and its leadership before
//     it does anything else (replica.go). That is the fence.
//   - A leader shows and ships nothing until its log is ready for the term (begin_term.go).
//   - A standby is sent only what is committed, so it never has to take any back within a term.
//   - A log is cut only once its streams and readers have ended, and a tail of an earlier term is
//     set aside first (cut.go).
//   - Only the active leader decides how far a log may be cleaned (marks.go).
//
// One mutex guards each replica, with its leadership and its streams. The locks of the manager and of
// the links are taken under it, never around it.
package replica
