package groups

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
)

// maxTopics is how many an exception names. With more it is about the whole group.
const maxTopics = 20

// finding is why a group does not follow in one topic of the target or, with no topic, at all.
type finding struct {
	group, topic string
	reason       ledger.GroupReason
	message      string
}

// findings are those of one pass.
type findings struct {
	all map[finding]bool
	// unsure has the topics with a finding that may pass within moments, or "" for any.
	unsure map[string]bool
}

func (f findings) add(group, topic string, reason ledger.GroupReason, format string, args ...any) {
	f.all[finding{group, topic, reason, fmt.Sprintf(format, args...)}] = true
}

// fail takes an error that says what was being done.
func (f findings) fail(group, topic string, err error) {
	switch {
	case errors.Is(err, kerr.GroupAuthorizationFailed), errors.Is(err, kerr.TopicAuthorizationFailed):
		f.add(group, topic, ledger.GroupDenied, "%v; allow Describe on the group and its topics in the source, and Read in the target", err)
		return
	case errors.Is(err, kerr.UnstableOffsetCommit):
		f.add(group, topic, ledger.GroupPending, "a transaction with its offsets is still open; stop its application, or wait")
	case errors.Is(err, errUnmapped):
		f.add(group, topic, ledger.GroupUnmapped, "%v; see the topic in holdfast status", err)
	default:
		f.add(group, topic, ledger.GroupFailed, "%v", err)
	}
	if kafka.Passing(err) {
		f.unsure[topic] = true
	}
}

// about reports whether a finding in a topic concerns some topics, of which none means all.
func about(topics []string, topic string) bool {
	return len(topics) == 0 || topic == "" || slices.Contains(topics, topic)
}

// list has an exception for each group and reason that it is told to take, in order, up to the limit.
func (f findings) list(takes func(finding) bool) (listed []ledger.GroupException, unlisted int) {
	for _, one := range slices.SortedFunc(maps.Keys(f.all), func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.reason, b.reason), cmp.Compare(a.topic, b.topic), cmp.Compare(a.message, b.message))
	}) {
		if !takes(one) {
			continue
		}
		if n := len(listed); n == 0 || listed[n-1].Group != one.group || listed[n-1].Reason != one.reason {
			listed = append(listed, ledger.GroupException{Group: one.group, Reason: one.reason, Message: one.message})
		}
		e := &listed[len(listed)-1]
		e.Topics = append(e.Topics, one.topic)
	}
	for i := range listed {
		e := &listed[i]
		if e.Topics = slices.Compact(e.Topics); e.Topics[0] == "" || len(e.Topics) > maxTopics {
			e.Topics = nil
		}
	}
	n := min(len(listed), ledger.MaxGroupExceptions)
	return listed[:n], len(listed) - n
}
