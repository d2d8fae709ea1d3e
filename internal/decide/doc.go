// Package decide makes the decisions that the promises rest on: what is committed and what may be
// acknowledged, who is in the ISR, which standby is in sync, who leads, and when to promote.
//
// Nothing here does I/O, reads a clock or draws a random number. A decision takes a [View] of etcd,
// which may be stale, and returns a [Write], whose guards make it harmless if it was. No decision
// uses the outcome of a write: one that timed out may still land, so only a later view counts.
// Time decides when something is tried, never whether it is safe.
package decide
