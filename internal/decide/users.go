package decide

import (
	"bytes"
	"iter"
	"strings"
)

// User is what the group knows of one user of SASL. It has no password, but is secret all the same:
// whoever reads it can guess at passwords without asking a broker.
type User struct {
	// Credentials is by SCRAM mechanism, as Kafka spells it. It is never empty.
	Credentials map[string]Credential `json:"credentials"`
	// Decoy is the key from which brokers make up the salts of users that do not exist. All users have
	// the same one, so those salts are as steady as real ones.
	Decoy []byte `json:"decoy"`
}

// Credential is what RFC 5802 has a server store.
type Credential struct {
	Iterations int    `json:"iterations"`
	Salt       []byte `json:"salt"`
	StoredKey  []byte `json:"stored_key"`
	ServerKey  []byte `json:"server_key"`
}

// Same reports whether both were made from one password, salt and count.
func (c Credential) Same(o Credential) bool {
	return c.Iterations == o.Iterations && bytes.Equal(c.Salt, o.Salt) && bytes.Equal(c.StoredKey, o.StoredKey)
}

// UserKey holds a [User].
func UserKey(name string) Key { return UsersPrefix + Key(name) }

// User is zero if there is none of that name.
func (v View) User(name string) User { return get[User](v, UserKey(name)) }

// Users yields by name.
func (v View) Users() iter.Seq2[string, User] {
	return func(yield func(string, User) bool) {
		for r := range v.Under(UsersPrefix) {
			if !yield(strings.TrimPrefix(string(r.Key), string(UsersPrefix)), r.Value.(User)) {
				return
			}
		}
	}
}

// SetUser gives a user these credentials and no others, or deletes it if there are none. The decoy is
// used only for the group's first user.
func SetUser(v View, name string, credentials map[string]Credential, decoy []byte) (w Write) {
	key := UserKey(name)
	w.guard(v.Same(key))
	if len(credentials) == 0 {
		w.delete(key)
		w.tell("user deleted", "user", name)
		return w
	}
	for _, other := range v.Users() {
		decoy = other.Decoy
		break
	}
	if v.Get(key).Revision == 0 {
		w.guard(Guard{Key: UsersPrefix, Test: NoPutSince, Revision: v.Revision()}) // The users were counted.
		w.once(v)
	}
	w.put(key, User{Credentials: credentials, Decoy: decoy})
	w.tell("user's password set", "user", name)
	return w
}
