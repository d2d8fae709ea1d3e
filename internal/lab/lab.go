// Package lab holds the names and limits on which the command and chaos must agree: those of local
// deployments, drills and benchmarks. Scripts rely on the files' names, so those never change.
package lab

import "time"

const (
	// ConfigFile is the configuration in a deployment's folder.
	ConfigFile = "holdfast.yaml"
	// ProcessesFile lists its processes.
	ProcessesFile = "processes.json"
	// DefaultBasePort is below the ephemeral range, where an outgoing connection could take the port
	// of a process that is down.
	DefaultBasePort = 19000
	// MaxBrokers is the most that one region has ports for.
	MaxBrokers = 10
	// MaxRTT leaves etcd's election timeout of 1 s room for several round trips.
	MaxRTT = 300 * time.Millisecond
	// User is a secure deployment's ordinary user. It may do anything with topics, groups and transactions, and
	// nothing with the cluster: with its users, ACLs or quotas.
	User = "app"
	// ErrorPrefix begins the last thing that a failed holdfast command prints, which tells a server's error from its log.
	ErrorPrefix = "holdfast: "

	// BenchPrefix begins the name of every topic and group that a benchmark makes.
	BenchPrefix = "holdfast-bench-"
	// DefaultScratch begins the name of a drill's scratch topic, unless the user chooses otherwise.
	DefaultScratch = "holdfast-drill"
	// ScratchRate is the records a second that a scratch topic gets.
	ScratchRate = 200
)
