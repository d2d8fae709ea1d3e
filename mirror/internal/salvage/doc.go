// Package salvage brings a group's stranded records back. Mirror workers copy them from the brokers' tails to
// a salvaged topic, and a person may export them, or replay them into their own topic.
//
// Nothing here remembers what it has written. The partition that takes the copies tells: see [copier].
// Which tails are taken, and when they may go, is package decide's to say.
package salvage
