// Package golden tests that this release opens what every earlier one has stored. Each folder in
// testdata was written once, by the code of its day, and never changes. docs/formats.md says how to add one.
//
//	group.tar.gz   the data folders of a group's brokers, object stores and etcd member, as a crash would leave them
//	group.txt      all that the group showed then
//	snapshot.json  a snapshot of its etcd
//	ledger.jsonl   the records of a pair's ledger
//	ledger.txt     what they said
package golden
