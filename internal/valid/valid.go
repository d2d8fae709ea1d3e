// Package valid holds the rules for what people name and write, where more than one folder checks them.
// Every refusal says what is allowed, and wraps an error that its caller's protocol has a code for.
package valid

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// ErrInvalid is regions.ErrInvalid.
var ErrInvalid = errors.New("invalid configuration")

// Errorf wraps ErrInvalid without repeating its words, so that each line can begin with
// file:line, which editors understand.
func Errorf(format string, args ...any) error {
	return refusal{ErrInvalid, fmt.Sprintf(format, args...)}
}

// Refuse gives one of Kafka's error codes a message of ours.
func Refuse(code *kerr.Error, message string) error { return refusal{code, message} }

type refusal struct {
	kind    error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.kind }
