package lane

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

func fault(cause ledger.Cause, offsets offsetmap.Span, format string, args ...any) ledger.Fault {
	return ledger.Fault{Cause: cause, Offsets: offsets, Message: fmt.Sprintf(format, args...)}
}

func unreadable(at stream.Offset, err error) ledger.Fault {
	remedy := "it is tried again by itself"
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		remedy = "allow Holdfast's user to Read and Describe the topic"
	case errors.Is(err, kerr.UnsupportedForMessageFormat):
		return fault(ledger.Unreadable, offsetmap.Span{},
			"the source has records in the format of Kafka 0.10 or older at offset %d; they cannot be copied, so let them expire or delete them", at)
	}
	return fault(ledger.Unreadable, offsetmap.Span{}, "the source cannot be read at offset %d (%v); %s", at, err, remedy)
}

func refused(at stream.Offset, err error) ledger.Fault {
	remedy := "it is tried again by itself"
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		remedy = "allow Holdfast's user to Write, Read and Describe the topic"
	}
	return fault(ledger.Refused, offsetmap.Span{}, "the target does not take the records from source offset %d on (%v); %s", at, err, remedy)
}

func tooLarge(at stream.Offset, size int, limit string) ledger.Fault {
	return fault(ledger.Refused, offsetmap.Span{},
		"the record at source offset %d takes %d bytes, and the target's max.message.bytes is %s; raise that, and copying goes on", at, size, limit)
}

func trimmed(p kafka.Partition, s offsetmap.Span) ledger.Fault {
	return fault(ledger.Trimmed, s,
		"offsets %d to %d are lost: the source deleted them before they were copied; go on without them with `holdfast mirror accept %s`", s.From, s.To-1, p.Topic)
}

func diverged(p kafka.Partition, s offsetmap.Span) ledger.Fault {
	return fault(ledger.Diverged, s,
		"the source no longer has offsets %d to %d as they were copied, as after an unclean election; salvage them and go on with `holdfast mirror accept %s`",
		s.From, s.To-1, p.Topic)
}

func foreignWrites(p kafka.Partition, s offsetmap.Span) ledger.Fault {
	return fault(ledger.Foreign, s,
		"someone else has written to the standby, within offsets %d to %d; stop that producer, then salvage its records and go on with `holdfast mirror accept %s`",
		s.From, s.To-1, p.Topic)
}

// shrunk has offsets only where the loss is certain.
func shrunk(p kafka.Partition, s offsetmap.Span) ledger.Fault {
	return fault(ledger.Shrunk, s, "the standby lacks records that the offset map says it has; copy the topic anew with `holdfast mirror reseed %s`", p.Topic)
}

// unequal is a former active whose successor had a Shrunk or Diverged fault, which no worker can mend.
func unequal(p kafka.Partition, end stream.Offset) ledger.Fault {
	return fault(ledger.Shrunk, offsetmap.Span{To: max(1, end)},
		"one cluster had lost copied records before the promotion, and this standby may have their only copy; save what you need of it, then run `holdfast mirror reseed %s`", p.Topic)
}

func recreated(p kafka.Partition) ledger.Fault {
	return fault(ledger.Recreated, offsetmap.Span{},
		"the source's topic has been deleted and created again, and the standby has the old one's records; replace them with `holdfast mirror reseed %s`", p.Topic)
}

func occupied(p kafka.Partition, s offsetmap.Span) ledger.Fault {
	return fault(ledger.Occupied, s,
		"the target has records that Holdfast did not copy; keep MirrorMaker 2's with `holdfast mirror adopt %s`, or delete them with `holdfast mirror reseed %[1]s`", p.Topic)
}
