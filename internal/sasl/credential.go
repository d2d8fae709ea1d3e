package sasl

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"fmt"
	"hash"
	"slices"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/decide"
)

const (
	// These two are Kafka's.
	minIterations, maxIterations = 4096, 16384
	maxSaltBytes                 = 128
)

var hashes = map[auth.Mechanism]func() hash.Hash{auth.Scram256: sha256.New, auth.Scram512: sha512.New}

// NewCredential derives what to store from a password that a client has salted. The mechanism is one of SCRAM's.
func NewCredential(m auth.Mechanism, iterations int, salt, salted []byte) (none decide.Credential, _ error) {
	h := hashes[m]
	switch {
	case iterations < minIterations || iterations > maxIterations:
		return none, fmt.Errorf("%d iterations were asked for; use %d to %d", iterations, minIterations, maxIterations)
	case len(salt) == 0 || len(salt) > maxSaltBytes:
		return none, fmt.Errorf("the salt has %d bytes; use 1 to %d", len(salt), maxSaltBytes)
	case len(salted) != h().Size():
		return none, fmt.Errorf("the salted password has %d bytes, and one for %s has %d", len(salted), m, h().Size())
	}
	return decide.Credential{
		Iterations: iterations, Salt: slices.Clone(salt), StoredKey: storedKey(h, salted), ServerKey: sign(h, salted, []byte("Server Key")),
	}, nil
}

func storedKey(h func() hash.Hash, salted []byte) []byte {
	return digest(h, sign(h, salted, []byte("Client Key")))
}

func digest(h func() hash.Hash, data []byte) []byte {
	d := h()
	d.Write(data)
	return d.Sum(nil)
}

func sign(h func() hash.Hash, key []byte, parts ...[]byte) []byte {
	mac := hmac.New(h, key)
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// decoy makes up a credential that no password fits. It is the same on every broker, and has the count
// and the kind of salt of the group's first user, since each tool that sets passwords has its own.
func decoy(v decide.View, name string, mechanisms []auth.Mechanism) Proof {
	m, model := mechanisms[0], decide.Credential{Iterations: minIterations, Salt: make([]byte, sha256.Size)}
	var key []byte
	for _, first := range v.Users() {
		for _, has := range slices.Concat(mechanisms, []auth.Mechanism{auth.Scram256, auth.Scram512}) {
			if credential, ok := first.Credentials[string(has)]; ok {
				if key, model = first.Decoy, credential; slices.Contains(mechanisms, has) {
					m = has
				}
				break
			}
		}
		break
	}
	salt := sha3.SumSHAKE256(sign(sha256.New, key, []byte(m), []byte(name)), len(model.Salt))
	// Java's salts are numbers in base 36.
	const digits = "0123456789abcdefghijklmnopqrstuvwxyz"
	if !slices.ContainsFunc(model.Salt, func(b byte) bool { return !slices.Contains([]byte(digits), b) }) {
		for i, b := range salt {
			salt[i] = digits[int(b)%len(digits)]
		}
	}
	none := make([]byte, hashes[m]().Size())
	return Proof{mechanism: m, credential: decide.Credential{Iterations: model.Iterations, Salt: salt, StoredKey: none, ServerKey: none}}
}
