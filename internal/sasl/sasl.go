// Package sasl is a server's side of SASL: PLAIN and SCRAM, both checked against SCRAM's stored keys.
//
// As in Kafka, names and passwords are compared byte for byte, with no normalisation, and a client may
// act only as itself. Until its last step, an exchange for a user that does not exist looks like any
// other. No error quotes a client's message, which may hold a password.
package sasl

import (
	"context"
	"crypto/rand"
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/decide"
)

// The two failures that a client must not be able to tell apart.
var (
	ErrNoUser        = errors.New("there is no such user, or it has no credential for the mechanism")
	ErrWrongPassword = errors.New("the password is wrong")
)

var (
	errMalformed  = errors.New("the message is not one of the mechanism's")
	errOtherActor = errors.New("the authorization id is not the user's own name; leave it empty")
)

// Mechanisms lists those that are served.
func Mechanisms() []string {
	return []string{string(auth.Plain), string(auth.Scram256), string(auth.Scram512)}
}

// Verifier begins exchanges. It is safe for concurrent use.
type Verifier struct {
	view func() decide.View
	// hashing has a place for each password of PLAIN that may be hashed at once.
	hashing *semaphore.Weighted
	// pepper keys the digests in known.
	pepper []byte

	mu sync.Mutex
	// known has a quick digest of each user's password that PLAIN has found right.
	known map[string][]byte
}

// NewVerifier reads users from the latest view. Hashing takes a quarter of the cores, or one.
func NewVerifier(view func() decide.View) *Verifier {
	return &Verifier{
		view: view, hashing: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/4))),
		pepper: []byte(rand.Text()), known: make(map[string][]byte),
	}
}

// Proof is who a client has shown itself to be, and by which credential.
type Proof struct {
	User       string
	mechanism  auth.Mechanism
	credential decide.Credential
}

// Holds reports whether the user still has that credential.
func (p *Proof) Holds(v decide.View) bool {
	return v.User(p.User).Credentials[string(p.mechanism)].Same(p.credential)
}

// Exchange is one attempt to authenticate.
type Exchange interface {
	// Step answers a client's message. The exchange ends with a proof or an error.
	Step(ctx context.Context, message []byte) (answer []byte, _ *Proof, _ error)
	// User is the name that the client gave, if there is such a user. Any other may be a password that
	// was typed in the wrong place.
	User() string
}

// Begin returns nil for a mechanism that is not served.
func (v *Verifier) Begin(mechanism string) Exchange {
	switch m := auth.Mechanism(mechanism); m {
	case auth.Plain:
		return &plainExchange{verifier: v}
	case auth.Scram256, auth.Scram512:
		return newScramExchange(v, m)
	}
	return nil
}

// claim is what an exchange checks a client against. With no User, the credential is a decoy.
type claim struct{ proof Proof }

func (c *claim) User() string { return c.proof.User }

// find takes the user's credential for the first of the mechanisms that it has one for.
func (c *claim) find(v decide.View, name string, mechanisms ...auth.Mechanism) {
	// The decoy is made for everyone, so that the time taken says nothing.
	c.proof = decoy(v, name, mechanisms)
	for _, m := range mechanisms {
		if credential, ok := v.User(name).Credentials[string(m)]; ok {
			c.proof = Proof{User: name, mechanism: m, credential: credential}
			return
		}
	}
}

func (c *claim) verdict(right bool) (*Proof, error) {
	switch {
	case c.proof.User == "":
		return nil, ErrNoUser
	case !right:
		return nil, ErrWrongPassword
	}
	return new(c.proof), nil
}
