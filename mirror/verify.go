package mirror

import (
	"github.com/holdfast/holdfast/internal/verdict"
	"github.com/holdfast/holdfast/mirror/internal/verify"
	"github.com/holdfast/holdfast/regions"
)

type (
	// Verifier compares the active leaders' logs with each standby's. It changes nothing.
	Verifier = verify.Verifier
	// VerifyOptions shape a pass.
	VerifyOptions = verdict.Options
	// Verification is the outcome of one pass.
	Verification = verdict.Verification
	// Comparison is the outcome for one partition.
	Comparison = verdict.Comparison
	// Verdict is what a comparison found.
	Verdict = verdict.Verdict
)

// The verdicts. The last three make a pass fail.
const (
	Same        = verdict.Same        // The standby has all that the active had committed.
	Behind      = verdict.Behind      // It has a part of that, and nothing else.
	HasTail     = verdict.HasTail     // It has yet to set aside records of an earlier term.
	NotMirrored = verdict.NotMirrored // The topic's protection is none.
	Differs     = verdict.Differs     // The regions hold different things.
	Corrupt     = verdict.Corrupt     // A leader's batch fails that broker's own checks.
	Unchecked   = verdict.Unchecked   // The comparison could not be finished.
)

// NewVerifier connects on first use. The caller closes it.
func NewVerifier(t *regions.Topology) (*Verifier, error) { return verify.New(t) }
