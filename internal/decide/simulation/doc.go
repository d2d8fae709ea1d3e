// Package simulation drives package decide's state machines together, on one goroutine and a
// made-up clock, through stale views, lost and late messages, late etcd writes, wrong probes,
// crashes and wiped disks, with two regions or three, which come and go. A seed fixes a whole run, so a failure replays exactly:
//
//	go test ./internal/decide/simulation -seed 1234 -v
//
// It is all test code. -seeds sets how many seeds to run.
package simulation
