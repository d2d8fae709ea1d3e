package api

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/wire"
)

// errorCode is the protocol's code for err, which is 0 for nil.
func errorCode(err error) int16 {
	if err == nil {
		return 0
	}
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return known.Code
	}
	return kerr.UnknownServerError.Code
}

// maxMessageLength keeps a message that quotes a client's text within the protocol's strings.
const maxMessageLength = 1000

// errorMessage is what err says beyond its code, whose stock text clients have themselves.
func errorMessage(err error) *string {
	if err == nil {
		return nil
	}
	text := err.Error()
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		if text == known.Error() {
			return nil
		}
		text = strings.TrimPrefix(strings.TrimSuffix(text, ": "+known.Error()), known.Error()+": ")
	}
	if len(text) > maxMessageLength {
		text = strings.ToValidUTF8(text[:maxMessageLength], "")
	}
	return &text
}

// refuse makes an error that reaches the client as a code and a message.
func refuse(code *kerr.Error, format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), code)
}

// readError gives a failed read of a log a code that clients retry.
func (s *Server) readError(topic string, index int32, err error) error {
	if _, ok := errors.AsType[*kerr.Error](err); ok || err == nil {
		return err
	}
	s.cfg.Logger.Error("cannot read a partition", "topic", topic, "partition", index, "error", err)
	return kerr.KafkaStorageError
}

// maxNames is the most topics or groups that one request may create, delete, describe or look up.
const maxNames = 10_000

// tooManyNames hangs up if n is over maxNames, since even a refusal grows with each name.
func (c *call) tooManyNames(n int) bool {
	if n > maxNames {
		c.conn.HangUp(fmt.Errorf("%w: it has %d names, and the limit is %d; split it", wire.ErrProtocol, n, maxNames))
	}
	return n > maxNames
}

// counted keeps the first item of each key, and counts them all. Kafka refuses what a request names
// twice, and says so once.
func counted[T any, K comparable](items []T, key func(T) K) (first []T, counts map[K]int) {
	counts = make(map[K]int, len(items))
	for _, item := range items {
		if counts[key(item)]++; counts[key(item)] == 1 {
			first = append(first, item)
		}
	}
	return first, counts
}
