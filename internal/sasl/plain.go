package sasl

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"strings"

	"github.com/holdfast/holdfast/internal/auth"
)

// maxKnown bounds the passwords that are remembered. It is more than a group has users, so only the
// names of deleted ones can reach it.
const maxKnown = 10_000

// plainExchange is RFC 4616.
type plainExchange struct {
	claim
	verifier *Verifier
}

func (e *plainExchange) Step(ctx context.Context, message []byte) ([]byte, *Proof, error) {
	fields := strings.SplitN(string(message), "\x00", 4)
	if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
		return nil, nil, errMalformed
	}
	actor, name, password := fields[0], fields[1], fields[2]
	if actor != "" && actor != name {
		return nil, nil, errOtherActor
	}
	e.find(e.verifier.view(), name, auth.Scram256, auth.Scram512)
	right, err := e.verifier.check(ctx, e.proof, password)
	if err != nil {
		return nil, nil, err
	}
	proof, err := e.verdict(right)
	return nil, proof, err
}

// check hashes a password in its turn, unless it has been found right before. So wrong ones take a
// bounded share of the processor, and do not hold up clients that connect again.
func (v *Verifier) check(ctx context.Context, p Proof, password string) (bool, error) {
	quick := sign(sha256.New, v.pepper, p.credential.StoredKey, []byte(password))
	if v.knows(p.User, quick) {
		return true, nil
	}
	if err := v.hashing.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer v.hashing.Release(1)
	if v.knows(p.User, quick) {
		return true, nil
	}
	h := hashes[p.mechanism]
	salted, err := pbkdf2.Key(h, password, p.credential.Salt, p.credential.Iterations, h().Size())
	if err != nil || !hmac.Equal(storedKey(h, salted), p.credential.StoredKey) {
		return false, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.known) == maxKnown {
		clear(v.known)
	}
	v.known[p.User] = quick
	return true, nil
}

func (v *Verifier) knows(user string, quick []byte) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return hmac.Equal(v.known[user], quick)
}
