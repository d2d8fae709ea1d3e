package sasl

import (
	"crypto/pbkdf2"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

type users map[decide.Key]decide.User

func (users) Revision() stream.Revision { return 1 }

func (u users) Get(key decide.Key) decide.Record { return decide.Record{Key: key, Value: u[key]} }

func (u users) Under(decide.Key) iter.Seq[decide.Record] {
	return func(yield func(decide.Record) bool) {
		for _, key := range slices.Sorted(maps.Keys(u)) {
			if !yield(u.Get(key)) {
				return
			}
		}
	}
}

const javaSalt, iterations = "1x9k3mz0q7w2e5r8t4y6u1i3o", 5000

func salted(t *testing.T, password string) []byte {
	key, err := pbkdf2.Key(hashes[auth.Scram512], password, []byte(javaSalt), iterations, 64)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// withAlice has one user, whose password is "right", with only SCRAM-SHA-512.
func withAlice(t *testing.T, decoy string) *Verifier {
	credential, err := NewCredential(auth.Scram512, iterations, []byte(javaSalt), salted(t, "right"))
	if err != nil {
		t.Fatal(err)
	}
	all := users{decide.UserKey("alice"): {Decoy: []byte(decoy), Credentials: map[string]decide.Credential{string(auth.Scram512): credential}}}
	return NewVerifier(func() decide.View { return decide.View{Records: all} })
}

func TestAnUnknownUserHasASteadySaltLikeTheOthers(t *testing.T) {
	challenge := func(decoy, user string) string {
		answer, _, err := withAlice(t, decoy).Begin(string(auth.Scram512)).Step(t.Context(), []byte("n,,n="+user+",r=abc"))
		if err != nil {
			t.Fatal(err)
		}
		_, rest, _ := strings.Cut(string(answer), ",s=")
		encoded, count, _ := strings.Cut(rest, ",")
		salt, _ := base64.StdEncoding.DecodeString(encoded)
		return string(salt) + "," + count
	}
	bob := challenge("key", "bob")
	if !regexp.MustCompile(`^[0-9a-z]{25},i=5000$`).MatchString(bob) || bob != challenge("key", "bob") {
		t.Errorf("bob gets %q, and then %q", bob, challenge("key", "bob"))
	}
	if bob == challenge("key", "carol") || bob == challenge("another group's", "bob") {
		t.Error("the salt does not follow the name and the key")
	}
}

func TestSCRAMTakesOnlyAProofOfItsOwnNonce(t *testing.T) {
	h := hashes[auth.Scram512]
	for name, c := range map[string]struct {
		first, password string
		nonce           func(joint string) string
		want            error
	}{
		"as specified":          {"n,,n=alice,r=abc", "right", func(j string) string { return j }, nil},
		"with an extension":     {"n,,n=alice,r=abc,colour=blue", "right", func(j string) string { return j }, nil},
		"old librdkafka":        {"n,,n=alice,r=abc", "right", func(j string) string { return "abc" + j }, nil},
		"old librdkafka, wrong": {"n,,n=alice,r=abc", "wrong", func(j string) string { return "abc" + j }, ErrWrongPassword},
		"another nonce":         {"n,,n=alice,r=abc", "right", func(string) string { return "abcabc" }, ErrWrongPassword},
		"another user":          {"n,,n=bob,r=abc", "right", func(j string) string { return j }, ErrNoUser},
		"a token":               {"n,,n=alice,r=abc,tokenauth=true", "right", nil, errToken},
		"acting as another":     {"n,a=root,n=alice,r=abc", "right", nil, errOtherActor},
		"channel binding":       {"p=tls-unique,,n=alice,r=abc", "right", nil, errMalformed},
	} {
		e := withAlice(t, "key").Begin(string(auth.Scram512))
		challenge, proof, err := e.Step(t.Context(), []byte(c.first))
		if err == nil && c.nonce != nil {
			last := "c=biws,r=" + c.nonce(strings.Split(string(challenge), ",")[0][2:])
			transcript, secret := []byte(c.first[3:]+","+string(challenge)+","+last), salted(t, c.password)
			key := sign(h, secret, []byte("Client Key"))
			subtle.XORBytes(key, key, sign(h, digest(h, key), transcript))
			var answer []byte
			answer, proof, err = e.Step(t.Context(), []byte(last+",p="+base64.StdEncoding.EncodeToString(key)))
			if want := "v=" + base64.StdEncoding.EncodeToString(sign(h, sign(h, secret, []byte("Server Key")), transcript)); err == nil && string(answer) != want {
				t.Errorf("%s: the broker's own proof is %s", name, answer)
			}
		}
		if !errors.Is(err, c.want) || (proof != nil) != (c.want == nil) {
			t.Errorf("%s: %v and %v, want %v", name, proof, err, c.want)
		}
	}
}

func TestOnlyAPasswordFoundRightSkipsTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := withAlice(t, "key")
		logIn := func(user, password string) <-chan error {
			done := make(chan error, 1)
			go func() {
				_, _, err := v.Begin(string(auth.Plain)).Step(t.Context(), []byte("\x00"+user+"\x00"+password))
				done <- err
			}()
			synctest.Wait()
			return done
		}
		if err := <-logIn("alice", "right"); err != nil {
			t.Fatal(err)
		}
		var taken int64
		for v.hashing.TryAcquire(1) {
			taken++
		}
		wrong, unknown := logIn("alice", "wrong"), logIn("bob", "right")
		if err := <-logIn("alice", "right"); err != nil || len(wrong)+len(unknown) > 0 {
			t.Fatalf("the right password gets %v, or another did not wait", err)
		}
		if v.hashing.Release(taken); !errors.Is(<-wrong, ErrWrongPassword) || !errors.Is(<-unknown, ErrNoUser) {
			t.Error("the others were not refused")
		}
	})
}
