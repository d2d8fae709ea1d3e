package sasl

import (
	"context"
	"crypto/hmac"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/xdg-go/scram"

	"github.com/holdfast/holdfast/internal/auth"
)

var errToken = errors.New("delegation tokens are not supported; use a user's own password")

// scramExchange is RFC 5802, without channel binding. Extensions are ignored, but for Kafka's tokenauth.
type scramExchange struct {
	claim
	conversation *scram.ServerConversation
	// first and challenge are the first message of each side.
	first, challenge string
}

func newScramExchange(v *Verifier, m auth.Mechanism) *scramExchange {
	e := new(scramExchange)
	server, _ := scram.HashGeneratorFcn(hashes[m]).NewServer(func(name string) (scram.StoredCredentials, error) { // It never fails.
		e.find(v.view(), name, m)
		c := e.proof.credential
		return scram.StoredCredentials{KeyFactors: scram.KeyFactors{Salt: string(c.Salt), Iters: c.Iterations}, StoredKey: c.StoredKey, ServerKey: c.ServerKey}, nil
	})
	e.conversation = server.NewConversation()
	return e
}

func (e *scramExchange) Step(_ context.Context, message []byte) ([]byte, *Proof, error) {
	answer, err := e.conversation.Step(string(message))
	if e.challenge != "" {
		if !e.conversation.Valid() {
			answer = e.withRepeatedNonce(string(message))
		}
		proof, err := e.verdict(answer != "")
		return []byte(answer), proof, err
	}
	e.first, e.challenge = string(message), answer
	switch actor := e.conversation.AuthzID(); {
	case err != nil:
		return nil, nil, errMalformed
	case actor != "" && actor != e.conversation.Username():
		return nil, nil, errOtherActor
	case slices.Contains(strings.Split(strings.ToLower(e.first), ","), "tokenauth=true"):
		return nil, nil, errToken
	}
	return []byte(answer), nil, nil
}

// withRepeatedNonce checks the last message of librdkafka before 2.6.1, which puts its own nonce before
// the joint one. The proof still covers the broker's nonce, so it cannot be replayed. It returns the
// answer, or nothing if the proof is wrong.
func (e *scramExchange) withRepeatedNonce(last string) string {
	bare, plain := strings.CutPrefix(e.first, "n,,")
	if !plain {
		return ""
	}
	own := strings.Split(bare, ",")[1] // The conversation has parsed it.
	joint, _, _ := strings.Cut(strings.TrimPrefix(e.challenge, "r="), ",")
	signed := "c=biws," + own + joint
	encoded, fits := strings.CutPrefix(last, signed+",p=")
	key, err := base64.StdEncoding.DecodeString(encoded)
	h, c := hashes[e.proof.mechanism], e.proof.credential
	if !fits || err != nil || len(key) != h().Size() {
		return ""
	}
	transcript := []byte(bare + "," + e.challenge + "," + signed)
	subtle.XORBytes(key, key, sign(h, c.StoredKey, transcript))
	if !hmac.Equal(digest(h, key), c.StoredKey) {
		return ""
	}
	return "v=" + base64.StdEncoding.EncodeToString(sign(h, c.ServerKey, transcript))
}
